"""The plans of one graph, each of which serves the sizes that meet its guards."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.graph.feeds import sizes_from_shapes
from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.sizes import Sizes, Trace, foreseen
from webnn_server.ops.tensor import Shape

MAX_PLANS = 16  # for each part of a graph
_MOST_IN_ALL = 8 * MAX_PLANS
_REMEMBERED_SIZES = 32
_NODE_BYTES = 2048


def _outline(graph: Graph) -> Graph:
    """All that checking a call takes. It must not keep a mapped bundle open."""
    if not graph.is_open:
        return replace(graph, constants={}, nodes=(), descriptors={})
    small = {name: graph.constants[name] for name in graph.shape_constants}
    return replace(
        graph, constants={n: Tensor(x.data_type, x.array.copy()) for n, x in small.items()}
    )


def one_too_many(traces: Sequence[Trace]) -> Trace | None:
    """The plan that gives way to the last of these, which are in the order of their use."""
    of_this_part = [trace for trace in traces if len(trace.sizes) == len(traces[-1].sizes)]
    if len(of_this_part) > MAX_PLANS:
        return of_this_part[0]
    return traces[0] if len(traces) > _MOST_IN_ALL else None


class Plans:
    def __init__(self, graph: Graph) -> None:
        self.outline = _outline(graph)
        texts = (*self.outline.descriptors, *(node.operator.label for node in self.outline.nodes))
        self._outline_bytes = sum(_NODE_BYTES // 2 + sys.getsizeof(text) for text in texts)
        self._outline_bytes += sum(x.array.nbytes for x in self.outline.constants.values())
        self._plans: OrderedDict[Trace, Plan] = OrderedDict()
        self._by_sizes: OrderedDict[frozenset[tuple[str, int]], Plan] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._plans)

    @property
    def host_bytes(self) -> int:
        with self._lock:
            return self._outline_bytes + sum(plan.host_bytes for plan in self._plans.values())

    def find(self, sizes: Sizes) -> Plan | None:
        """It is quick. The graph's rules hold wherever some plan's guards do."""
        key = frozenset(sizes.items())
        with self._lock:
            plan = self._by_sizes.pop(key, None)
            if plan is None or plan.trace not in self._plans:
                read = sizes.keys() & self.outline.read_names.keys()
                fitting = (
                    each.at(sizes)
                    for trace, each in reversed(self._plans.items())
                    if read == trace.sizes.keys() & self.outline.read_names.keys()
                )
                plan = next(filter(None, fitting), None)
            if plan:
                self._plans.move_to_end(plan.trace)
                self._by_sizes[key] = plan
                if len(self._by_sizes) > _REMEMBERED_SIZES:
                    self._by_sizes.popitem(last=False)
            return plan

    def add(self, plan: Plan) -> None:
        with self._lock:
            self._plans[plan.trace] = plan
            if spare := one_too_many(list(self._plans)):
                del self._plans[spare]
                self._by_sizes.clear()

    def output_shapes(
        self,
        shapes: Mapping[str, Shape],
        max_tensor_bytes: int,
        check_wanted: Callable[[], None] = lambda: None,
    ) -> dict[str, Any]:
        """As JSON, for inputs of these shapes, without compiling. The data decides what is null."""
        sizes = sizes_from_shapes(shapes, self.outline.inputs)
        if (plan := self.find(sizes)) and not plan.cut:
            return {name: x.to_json()["shape"] for name, x in plan.results.items()}
        part = with_sizes(self.outline, sizes, max_tensor_bytes, check_wanted)
        known = part.cut.described if part.cut else part.outputs
        return {
            name: known[name].to_json()["shape"]
            if name in known
            else [
                None if axis == output.counted_axis else foreseen(size, sizes)
                for axis, size in enumerate(output.shape)
            ]
            for name, output in self.outline.outputs.items()
        }
