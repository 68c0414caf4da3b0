"""A graph on the device: an executable for each of its plans. For the device thread only."""

from collections import Counter
from collections.abc import Collection, Container, Hashable, Iterator, Mapping
from contextlib import contextmanager

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.bindings import Buffers
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.executable import Executable
from webnn_server.app.runtime.execution import Data, Run, Stretch, execute
from webnn_server.app.runtime.scratch import Scratch
from webnn_server.app.runtime.slices import Slices
from webnn_server.app.runtime.weights import Weight, Weights
from webnn_server.ops.sizes import Trace

Tensors = Mapping[str, Tensor]


class Program:
    """The loaded plans of one graph. Load and run a plan inside `using`."""

    def __init__(self, device: Device, weights: Weights, scratch: Scratch) -> None:
        self._device, self._weights, self._scratch = device, weights, scratch
        self._executables: dict[Trace, Executable] = {}
        self._uses: Counter[Trace] = Counter()

    def __contains__(self, plan: Plan) -> bool:
        return plan.trace in self._executables

    @property
    def weights(self) -> list[Weight]:
        """List its weights, once for each plan that holds them."""
        return [weight for each in self._executables.values() for weight in each.weights.values()]

    @property
    def own_bytes(self) -> int:
        return sum(each.own_bytes for each in self._executables.values())

    @property
    def is_in_use(self) -> bool:
        return bool(self._uses)

    def weight_bytes(self, with_plan: Plan | None = None) -> int:
        """Add up its distinct weights, as they will be once `with_plan` is loaded too."""
        sizes = {weight.content: weight.buffer.size for weight in self.weights}
        if with_plan:
            constants = with_plan.sizes_by_role["constant"]
            sizes |= {with_plan.buffers[n].content: size for n, size in constants.items()}
        return sum(sizes.values())

    @contextmanager
    def using(self, plan: Plan) -> Iterator[None]:
        """Keep a plan from being unloaded while other jobs run."""
        self._uses[plan.trace] += 1
        try:
            yield
        finally:
            self._uses[plan.trace] -= 1
            if not self._uses[plan.trace]:
                del self._uses[plan.trace]

    def load(self, plan: Plan, constants: Tensors, owner: Hashable, keep: bool) -> Slices[None]:
        """Put a plan and its weights on the device. `owner` and `keep` are as for `Weights`."""
        weights = yield from self._weights.acquire(plan, constants, owner, keep=keep)
        try:
            self._executables[plan.trace] = Executable(self._device, plan, weights)
        except BaseException:
            self._weights.release(weights.values())
            raise

    def unload(self, but: Container[Trace] = ()) -> None:
        """Free every plan that is not in use, and not in `but`."""
        for trace in [x for x in self._executables if x not in but and x not in self._uses]:
            executable = self._executables.pop(trace)
            executable.destroy()
            self._weights.release(executable.weights.values())

    def most_in_one_submit(self, plan: Plan) -> float:
        """Return how much of a loaded plan's work is known to fit in one submit."""
        return self._executables[plan.trace].slicer.most_in_one_submit

    def new_run(
        self, plan: Plan, feeds: Tensors, ports: Buffers, wanted: Collection[int], lane: int = 0
    ) -> Run:
        executable = self._executables[plan.trace].in_lane(lane, plan)
        return Run(self._device, executable, plan, feeds, ports, wanted)

    def run(
        self,
        plan: Plan,
        feeds: Tensors,
        ports: Buffers,
        wanted: Collection[int],
        times: list[float] | None = None,
    ) -> Slices[Data]:
        """Run a loaded plan alone, and refuse the call if it has broken a rule. See `Run`."""
        run = self.new_run(plan, feeds, ports, wanted)
        slicer, whole = run.executable.slicer, [Stretch(run, slice(None))]
        (data,) = yield from execute(
            self._device, self._scratch, self, slicer, [run], lambda: whole, times
        )
        plan.check_verdict(data)
        return data
