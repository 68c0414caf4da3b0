"""One call of a graph, from part to part. Most graphs have just one."""

from collections.abc import Mapping
from contextvars import Context
from typing import TYPE_CHECKING, Any

import wgpu

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.errors import GoneError
from webnn_server.app.graph.feeds import sizes_from_feeds, sizes_read
from webnn_server.app.graph.inference import spell_sizes
from webnn_server.app.graph.model import Cut, Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.program import Program, Tensors, count_in, tensor_in
from webnn_server.ops.sizes import Sizes

if TYPE_CHECKING:
    from webnn_server.app.engine.engine import Engine

DeviceTensors = Mapping[str, wgpu.GPUBuffer]


class Computation:
    """Until it `is_done`, find a plan for `sizes` and `advance` with it, inside a `with` block.

    Each part is a job of its own, so others take their turns while the next one compiles.
    """

    def __init__(
        self, engine: "Engine", sizes: Sizes, feeds: Tensors, *, is_profiled: bool = False
    ) -> None:
        self.sizes, self.is_done = sizes, False
        self.results: dict[str, Tensor] = {}
        self.timed: list[tuple[Plan, list[float]]] = []  # with the milliseconds of each step
        self._engine, self._feeds, self._is_profiled = engine, feeds, is_profiled
        self._held: dict[str, wgpu.GPUBuffer] = {}
        self._work = 0
        self._has_cuts = self._is_closed = self._is_advancing = False

    @classmethod
    def of(
        cls, engine: "Engine", graph: Graph, feeds: Tensors, *, is_profiled: bool = False
    ) -> "Computation":
        return cls(engine, sizes_from_feeds(feeds, graph), feeds, is_profiled=is_profiled)

    def __enter__(self) -> "Computation":
        return self

    def __exit__(self, *error: object) -> None:
        self._is_closed = True
        if self._has_cuts and not self.is_done:
            Context().run(self._engine.submit, self._abandon)  # a caller's jobs go when it does

    @property
    def held_bytes(self) -> int:
        return sum(buffer.size for buffer in self._held.values())

    def profile_to_json(self, *, with_plans: bool = False) -> dict[str, Any]:
        parts = [plan.profile_to_json(times) for plan, times in self.timed]
        kernels = [kernel for part in parts for kernel in part["kernels"]]
        profile = {"kernels": kernels, "milliseconds": sum(part["milliseconds"] for part in parts)}
        return profile | (
            {"plans": [plan.to_json() for plan, _ in self.timed]} if with_plans else {}
        )

    def advance(self, plan: Plan, program: Program, tensors: DeviceTensors | None = None) -> None:
        """For the device thread. Outputs outside a context's `tensors` become `results`."""
        self._has_cuts |= plan.cut is not None  # before the test below, for `__exit__` to see
        if self._is_closed:
            raise GoneError("the client has gone")
        self._is_advancing = True
        try:
            with program.in_use():
                self._advance(plan, program, tensors)
        finally:
            self._is_advancing = False
            self._abandon()

    def _abandon(self) -> None:
        """A part that has paused still uses what is held."""
        if self._is_closed and not self._is_advancing:
            self._release()

    def _advance(self, plan: Plan, program: Program, tensors: DeviceTensors | None) -> None:
        if self._has_cuts:
            self._work += plan.work
            what = f"one compute{spell_sizes(plan.evaluate.sizes)} takes about {{}} operations"
            self._engine.limits.require("max_work", self._work, what)
        ports = {}
        if given := {**(tensors or {}), **self._held}:
            ports = {port.buffer: given[x] for x, port in plan.inputs.items() if x in given}
        if self._is_profiled:
            self.timed.append((plan, program.profile(plan, self._feeds, ports)))
        if plan.cut:
            self._run_to_cut(plan, plan.cut, program, ports)
            return
        if tensors is not None:
            self._run_on(tensors, plan, program, ports)
        elif not self._is_profiled:
            self.results = program.compute(plan, self._feeds, ports)
        if self._held:
            self._release()
        self.is_done = True

    def _run_on(
        self, tensors: DeviceTensors, plan: Plan, program: Program, ports: dict[int, wgpu.GPUBuffer]
    ) -> None:
        ports |= {port.buffer: tensors[x] for x, port in plan.outputs.items() if x in tensors}
        if wanted := [name for name in plan.outputs if name not in tensors]:
            data = program.run(plan, self._feeds, ports)
            self._engine.metrics.dispatches.inc()
            self.results = {name: tensor_in(data, plan, name) for name in wanted}
        else:
            self._engine.dispatch(program, plan, self._feeds, ports)

    def _run_to_cut(
        self, plan: Plan, cut: Cut, program: Program, ports: dict[int, wgpu.GPUBuffer]
    ) -> None:
        kept = {x: port.buffer for x, port in plan.outputs.items() if x not in cut.readings}
        sizes = plan.sizes
        self._engine.residency.make_room(sum(sizes[number] for number in kept.values()))
        for name, number in kept.items():
            self._held[name] = ports[number] = self._engine.device.create_buffer(sizes[number])
        data = program.run(plan, self._feeds, ports)
        read = {name: tensor_in(data, plan, name) for name in cut.readings}
        counts = {count: count_in(data, plan, name) for name, count in cut.counts.items()}
        self.sizes = {**plan.evaluate.sizes, **sizes_read(cut.readings, read), **counts}
        self._feeds = {**self._feeds, **read}
        self._release(but=cut.held)

    def _release(self, but: frozenset[str] = frozenset()) -> None:
        if spent := self._held.keys() - but:
            self._engine.device.wait()  # or their memory would outlast the count of it
        for name in spent:
            self._engine.device.destroy_buffer(self._held.pop(name))
