"""The plans of one graph, each of which serves the sizes that meet its guards."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.graph.feeds import sizes_from_shapes
from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.sizes import Sizes, Trace
from webnn_server.ops.tensor import Descriptor, Shape

MAX_PLANS = 16
_REMEMBERED_SIZES = 32
_NODE_BYTES = 2048


def _outline(graph: Graph) -> Graph:
    """All that checking a call takes. It must not keep a mapped bundle open."""
    if not graph.dimensions:
        return replace(graph, constants={}, nodes=(), descriptors={})
    small = {name: graph.constants[name] for name in graph.shape_constants}
    return replace(
        graph, constants={n: Tensor(x.data_type, x.array.copy()) for n, x in small.items()}
    )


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
                fitting = (each.at(sizes) for each in reversed(self._plans.values()))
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
            if len(self._plans) > MAX_PLANS:
                self._plans.popitem(last=False)
                self._by_sizes.clear()

    def output_shapes(self, shapes: Mapping[str, Shape], max_tensor_bytes: int) -> dict[str, Any]:
        """As JSON, for inputs of these shapes."""
        results = self.results(sizes_from_shapes(shapes, self.outline.inputs), max_tensor_bytes)
        return {name: descriptor.to_json()["shape"] for name, descriptor in results.items()}

    def results(self, sizes: Sizes, max_tensor_bytes: int) -> dict[str, Descriptor]:
        """The outputs at these sizes, without compiling. Sizes that break a rule are refused."""
        plan = self.find(sizes)
        return (
            plan.results
            if plan
            else dict(with_sizes(self.outline, sizes, max_tensor_bytes).outputs)
        )
