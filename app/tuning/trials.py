"""Checking workloads under a tuning, and timing one tuning against another."""

import math
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from time import monotonic

from webnn_server.app.compiler.plan import Plan, Step
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.model import Model
from webnn_server.app.errors import DeviceLostError
from webnn_server.app.tuning.workload import Workload
from webnn_server.shaders.tuning import Tuning

FEWEST_ROUNDS = 2
ENOUGH_SECONDS = 0.1  # for each round that is asked for; a slow workload gets fewer rounds
_SHORTEST_MILLISECONDS = 1e-4  # a coarse clock may show none


@dataclass(eq=False)
class Trial:
    """A workload on the device."""

    workload: Workload
    engine: Engine
    model: Model
    kernels: Hashable = field(default_factory=object)  # the same for trials that run the same
    traffic: int = 0  # the bytes of its inputs, weights and outputs
    fault: str | None = None


def _identity(step: Step) -> Hashable:
    return step.kernel.source, repr((step.kernel.parameters, step.kernel.groups))


class Duel:
    """Times two trials in turn. Other work only ever adds time, so a kernel's best counts.

    A kernel that both have counts the same for both, and so adds no noise.
    """

    def __init__(self, holder: Trial, challenger: Trial) -> None:
        self._trials = holder, challenger
        self._best: dict[Hashable, float] = {}
        self._kernels: dict[Trial, list[Hashable]] = {}

    def run(self, rounds: int) -> "Duel":
        end = monotonic() + ENOUGH_SECONDS * rounds
        for done in range(rounds):
            if done >= FEWEST_ROUNDS and monotonic() > end:
                break
            for trial in dict.fromkeys(self._trials):
                timed = trial.engine.profile(trial.model, trial.workload.timed_feeds)
                self._kernels[trial] = [_identity(step) for step, _ in timed]
                for kernel, (_, time) in zip(self._kernels[trial], timed, strict=True):
                    if time > 0:  # a GPU's counter may be reset between two timestamps
                        self._best[kernel] = min(time, self._best.get(kernel, math.inf))
        return self

    def milliseconds(self, trial: Trial) -> float:
        total = sum(self._best.get(kernel, 0) for kernel in self._kernels[trial])
        return max(total, _SHORTEST_MILLISECONDS)

    @property
    def gain(self) -> float:
        holder, challenger = map(self.milliseconds, self._trials)
        return holder / challenger


class Trials:
    """Until it is closed, it changes its engine's target, so nothing else may use that engine."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._target = engine, engine.target
        self._loaded: dict[tuple[Workload, Tuning], Trial] = {}

    def of(self, workload: Workload, tuning: Tuning) -> Trial:
        if (workload, tuning) not in self._loaded:
            self._engine.target = replace(self._target, tuned=tuning)
            self._loaded[workload, tuning] = self._load(workload)
        return self._loaded[workload, tuning]

    def _load(self, workload: Workload) -> Trial:
        trial = Trial(workload, self._engine, self._engine.hold(workload.graph))
        with _noting_faults(trial):
            plan = self._engine.plan(workload.graph, workload.sizes)
            if not plan.cut:  # or its later parts may differ
                trial.kernels = tuple(map(_identity, plan.setup + plan.steps))
                trial.traffic = plan.bytes_of("constant", "input", "output")
            for other in self._loaded.values():
                if (other.workload, other.kernels) == (workload, trial.kernels):
                    return other
            self._check(trial, plan)
        return trial

    def _check(self, trial: Trial, plan: Plan) -> None:
        workload, model, engine = trial.workload, trial.model, self._engine
        model.plans.add(plan)
        outputs = engine.compute(model, workload.checked_feeds)
        if workload.expected is None:
            # A user's graph is held to its first results, but for those that chance decides.
            workload.expected = {x: y for x, y in outputs.items() if y.data_type.is_float}
            for name in workload.wrong_outputs(engine.compute(model, workload.checked_feeds)):
                del workload.expected[name]
        if workload.wrong_outputs(outputs):
            trial.fault = "the result is wrong"
        engine.profile(model, workload.timed_feeds)

    def keep_only(self, tunings: Collection[Tuning]) -> None:
        before = set(self._loaded.values())
        self._loaded = {key: trial for key, trial in self._loaded.items() if key[1] in tunings}
        for trial in before - set(self._loaded.values()):
            self._engine.release(trial.model).result()

    def close(self) -> None:
        self.keep_only(())
        self._engine.target = self._target


@contextmanager
def _noting_faults(trial: Trial) -> Iterator[None]:
    """A driver may refuse a candidate's shader, with an error of any type."""
    try:
        yield
    except DeviceLostError:
        raise
    except Exception as error:
        trial.fault = " ".join(str(error).split())[:300] or type(error).__name__
