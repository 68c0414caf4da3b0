"""Searches for a device's best tuning, one field at a time, starting from the defaults."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from webnn_server.app.errors import ServiceError
from webnn_server.app.tuning.trials import Duel, Trials
from webnn_server.app.tuning.workload import Workload
from webnn_server.shaders.tuning import Tuning, candidates

ROUNDS, CONFIRMING_ROUNDS = 5, 12
# The speed-up that a candidate needs on one workload. A mean of several needs less.
LEAST_GAIN = 1.04
HOPELESS_GAIN = 0.5  # below this mean speed-up, the remaining workloads are skipped
# The second pass retries this many values of a field, if they reached this part of the best speed.
RUNNERS_UP, RUNNER_UP_SPEED = 2, 0.8

# A callback that takes what is being tried, and how much of the search is done, from 0 to 1.
SearchProgress = Callable[[str, float], None]


class Result(NamedTuple):
    """A workload's time with the default tuning and with the best one."""

    workload: Workload
    before: float | None  # milliseconds, unless the defaults fail
    after: float
    traffic: int


def mean_gain(results: Sequence[Result]) -> float:
    return _geometric_mean([each.before / each.after for each in results if each.before])


def _geometric_mean(gains: Sequence[float]) -> float:
    return statistics.geometric_mean(gains or [1])


class Search:
    """A coordinate search, which keeps a candidate only if it is right and measurably quicker."""

    def __init__(
        self,
        trials: Trials,
        defaults: Tuning,
        probes: Sequence[Workload],
        progress: SearchProgress = lambda *_: None,
        fields: Sequence[str] = tuple(Tuning.model_fields),
    ) -> None:
        self.best = defaults
        self.rejected: dict[str, str] = {}  # candidates, with their faults
        self._trials, self._defaults, self._probes = trials, defaults, probes
        self._progress = progress
        # Each candidate's speed when last tried, relative to the others of its field.
        self._speeds = {field: dict.fromkeys(candidates(field), 1.0) for field in fields}

    def run(self, bundles: Sequence[Workload] = ()) -> list[Result]:
        """Search, leave the winner in `best`, and return each workload's times.

        The probes narrow down the candidates. If there are `bundles`, they decide among the rest.
        """
        for bundle in bundles:
            if fault := self._trials.of(bundle, self._defaults).fault:
                raise ServiceError(f"{bundle.name}: {fault}")
        self._try_each(self._probes, self._other_values, 0, 0.5 if bundles else 0.7)
        if bundles:
            found, self.best = self.best, self._defaults
            self._challenge("the probes' winners", found, bundles, least_gain=1 / LEAST_GAIN)
            self._try_each(bundles, self._runners_up, 0.5, 1)
        elif self.best != self._defaults:  # a later winner may change which earlier value is best
            self._try_each(self._probes, self._runners_up, 0.7, 1)
        self._progress("measuring the gain", 1)
        workloads = (*self._probes, *bundles)
        results = [self._result(workload) for workload in workloads]
        deciding = results[-len(bundles or self._probes) :]
        if all(x.before for x in results) and mean_gain(deciding) < 1:  # the wins were noise
            self.best = self._defaults
            return [result._replace(after=result.before or 0) for result in results]
        return results

    def _other_values(self, field: str) -> list[Any]:
        return [value for value in self._speeds[field] if value != getattr(self.best, field)]

    def _runners_up(self, field: str) -> list[Any]:
        speeds = self._speeds[field]
        close = (
            x
            for x in self._other_values(field)
            if speeds[x] >= RUNNER_UP_SPEED * max(speeds.values())
        )
        return sorted(close, key=lambda value: -speeds[value])[:RUNNERS_UP]

    def _try_each(
        self,
        workloads: Sequence[Workload],
        values_of: Callable[[str], list[Any]],
        start: float,
        end: float,
    ) -> None:
        tried = [(field, value) for field in self._speeds for value in values_of(field)]
        for at, (field, value) in enumerate(tried):
            label, speeds = f"{field} = {value}", self._speeds[field]
            self._progress(label, start + (end - start) * at / len(tried))
            held = speeds[getattr(self.best, field)]
            speeds[value] = held * self._challenge(
                label, self.best.but(**{field: value}), workloads
            )

    def _challenge(
        self,
        label: str,
        challenger: Tuning,
        workloads: Sequence[Workload],
        least_gain: float = LEAST_GAIN,
    ) -> float:
        """Time a candidate against the best so far, and make it the best if it wins.

        Returns its mean speed-up on the workloads whose kernels it changes, or 0 if it is wrong.
        """
        duels: list[Duel] = []
        fixes_a_fault = False

        def wins() -> bool:
            return bool(duels) and gain() ** math.sqrt(len(duels)) > least_gain

        def gain() -> float:
            return _geometric_mean([duel.gain for duel in duels])

        try:
            for workload in workloads:
                if self._reject_if_broken(label, challenger, workload):
                    return 0
                incumbent, other = (self._trials.of(workload, x) for x in (self.best, challenger))
                fixes_a_fault |= bool(incumbent.fault and not other.fault)
                if incumbent is not other and not incumbent.fault:
                    duels.append(Duel(incumbent, other).run(ROUNDS))
                if len(duels) > 1 and gain() < HOPELESS_GAIN and not fixes_a_fault:
                    break
            for duel in duels if wins() else ():
                duel.run(CONFIRMING_ROUNDS)
            if fixes_a_fault or wins():
                if any(self._reject_if_broken(label, challenger, probe) for probe in self._probes):
                    return 0
                self.best = challenger
            return gain()
        finally:
            self._trials.keep_only([self._defaults, self.best])

    def _reject_if_broken(self, label: str, challenger: Tuning, workload: Workload) -> bool:
        """Record and report whether a candidate fails a workload that the best so far passes."""
        held, fault = (self._trials.of(workload, x).fault for x in (self.best, challenger))
        if fault and not held:
            self.rejected[label] = f"{workload.name}: {fault}"
        return bool(fault and not held)

    def _result(self, workload: Workload) -> Result:
        before, after = (self._trials.of(workload, x) for x in (self._defaults, self.best))
        if after.fault:
            raise ServiceError(f"no candidate works for {workload.name}: {after.fault}")
        duel = Duel(after if before.fault else before, after).run(CONFIRMING_ROUNDS)
        time_before = None if before.fault else duel.milliseconds(before)
        return Result(workload, time_before, duel.milliseconds(after), after.traffic)
