"""A graph for repeated use in this process."""

from collections.abc import Mapping

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.compiler.plans import Plans
from webnn_server.app.graph.feeds import sizes_from_feeds
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.service.callers import CALLER
from webnn_server.app.service.engine import Engine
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
        plan = self.plan(sizes_from_feeds(feeds, self._graph))
        return self._engine.submit(lambda: self._program.compute(plan, feeds)).result()

    def profile(self, feeds: Mapping[str, Tensor]) -> list[float]:
        plan = self.plan(sizes_from_feeds(feeds, self._graph))
        return self._engine.submit(lambda: self._program.profile(plan, feeds)).result()

    def close(self) -> None:
        self._engine.submit(self._program.destroy).result()
