"""A graph for repeated use in this process."""

from collections.abc import Mapping
from functools import partial

from webnn_server.app.compiler.plan import Plan, Step
from webnn_server.app.compiler.plans import Plans
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.computation import Computation
from webnn_server.app.engine.engine import Engine
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.sizes import Sizes


class LoadedGraph:
    """Its methods block, so they are for any thread but the device's."""

    def __init__(self, engine: Engine, graph: Graph) -> None:
        self.plans = Plans(graph)
        self._engine, self._graph = engine, graph
        self._program = engine.residency.new_program()

    def plan(self, sizes: Sizes) -> Plan:
        """Compiled and loaded, if need be."""
        engine, client = self._engine, CALLER.get().client
        plan = engine.find_plan(self.plans, sizes) or engine.add_plan(
            self.plans, self._graph, sizes
        )
        if plan not in self._program:
            engine.submit(lambda: self._program.load(plan, self._graph.constants, client)).result()
        return plan

    def compute(self, feeds: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return self._call(feeds, is_profiled=False).results

    def profile(self, feeds: Mapping[str, Tensor]) -> list[tuple[Step, float]]:
        """Each step that ran, with its milliseconds."""
        parts = self._call(feeds, is_profiled=True).timed
        return [each for plan, times in parts for each in zip(plan.steps, times, strict=True)]

    def _call(self, feeds: Mapping[str, Tensor], *, is_profiled: bool) -> Computation:
        with Computation.of(self._engine, self._graph, feeds, is_profiled=is_profiled) as call:
            while not call.is_done:
                plan = self.plan(call.sizes)
                self._engine.submit(partial(call.advance, plan, self._program)).result()
        return call

    def close(self) -> None:
        self._engine.submit(self._program.destroy).result()
