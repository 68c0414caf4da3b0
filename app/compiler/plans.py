"""The plans of one graph, each of which serves the sizes that meet its guards."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from cachetools import LRUCache

from webnn_server.app.compiler.caches import find_caches
from webnn_server.app.compiler.plan import Plan
from webnn_server.app.graph.feeds import sizes_from_shapes
from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.overrides import unambiguous
from webnn_server.ops.sizes import Sizes, Trace, foreseen
from webnn_server.ops.tensor import Shape

MAX_PLANS = 16  # for each part of a graph
_MOST_IN_ALL = 8 * MAX_PLANS
_REMEMBERED_SIZES = 32
_OPERAND_BYTES = 1024


class Plans:
    """The cache of a graph's plans. Any thread may use it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.caches = find_caches(graph)
        # A plan serves only calls that give the same ones of these sizes.
        self._optional_names = {*graph.read_names, *graph.override_names, *self.caches}
        texts = (*graph.descriptors, *(node.operator.label for node in graph.nodes))
        self._graph_bytes = sum(_OPERAND_BYTES + sys.getsizeof(text) for text in texts)
        self._plans: OrderedDict[Trace, Plan] = OrderedDict()  # the last used comes last
        self._by_sizes: LRUCache[frozenset[tuple[str, int]], Plan] = LRUCache(_REMEMBERED_SIZES)
        self._lock = threading.Lock()
        self.host_bytes = self._graph_bytes  # an estimate, without the constants

    def __len__(self) -> int:
        return len(self._plans)

    def __contains__(self, trace: object) -> bool:
        return trace in self._plans

    def compiled_sizes(self) -> list[Sizes]:
        """List the sizes that each plan was compiled at."""
        with self._lock:
            return [trace.sizes for trace in self._plans]

    def keep_only_ports(self) -> None:
        """Forget the operators and constants of a graph that will need no further plan."""
        self.graph = replace(self.graph, constants={}, nodes=(), descriptors={})
        self.host_bytes -= self._graph_bytes
        self._graph_bytes = 0

    def find(self, sizes: Sizes) -> Plan | None:
        """Return a cached plan whose guards accept these sizes. The graph's rules then hold."""
        key, optional = frozenset(sizes.items()), self._optional_names
        with self._lock:
            if (plan := self._by_sizes.get(key)) is None:
                given = sizes.keys() & optional
                fitting = (
                    each.at(sizes)
                    for trace, each in reversed(self._plans.items())
                    if given == trace.sizes.keys() & optional
                )
                if (plan := next(filter(None, fitting), None)) is None:
                    return None
                self._by_sizes[key] = plan
            self._plans.move_to_end(plan.trace)
            return plan

    def add(self, plan: Plan) -> None:
        with self._lock:
            self._plans[plan.trace] = plan
            if evicted := self._plan_to_evict(plan.trace):
                del self._plans[evicted]
                self._by_sizes.clear()
            self.host_bytes = self._graph_bytes + sum(x.host_bytes for x in self._plans.values())

    def _plan_to_evict(self, newest: Trace) -> Trace | None:
        """Return the least recently used plan, if the newest's part or the graph has too many."""
        of_this_part = [trace for trace in self._plans if len(trace.sizes) == len(newest.sizes)]
        if len(of_this_part) > MAX_PLANS:
            return of_this_part[0]
        return next(iter(self._plans)) if len(self._plans) > _MOST_IN_ALL else None

    def output_shapes(
        self,
        shapes: Mapping[str, Shape],
        max_tensor_bytes: int,
        check_wanted: Callable[[], None] = lambda: None,
    ) -> dict[str, Any]:
        """Give the outputs' shapes as JSON, without compiling. A size from the data is null."""
        sizes = sizes_from_shapes(shapes, self.graph)
        if (plan := self.find(sizes)) and not plan.cut:
            return {name: x.to_json()["shape"] for name, x in plan.results.items()}
        part = with_sizes(self.graph, sizes, max_tensor_bytes, check_wanted)
        certain = unambiguous(self.graph, sizes)
        known = part.cut.described if part.cut else part.outputs
        return {
            name: known[name].to_json()["shape"]
            if name in known
            else [
                None if axis == output.counted_axis else foreseen(size, certain)
                for axis, size in enumerate(output.shape)
            ]
            for name, output in self.graph.outputs.items()
        }
