"""A graph evaluated by the NumPy reference: the oracle for tests, never a compute result."""

from collections.abc import Mapping

from webnn_server.app.graph.feeds import sizes_from_feeds, sizes_read
from webnn_server.app.graph.inference import call_refusal, with_sizes
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.node_reference import evaluate_node
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.errors import ArgumentError


def evaluate(graph: Graph, feeds: Mapping[str, Tensor]) -> dict[str, Tensor]:
    known, sizes = {**graph.constants, **feeds}, sizes_from_feeds(feeds, graph)
    while True:
        part = with_sizes(graph, sizes)
        for index, node in part.live_nodes():
            try:
                results = evaluate_node(node, known.__getitem__, part.descriptors)
            except ArgumentError as error:  # the data breaks a rule
                raise call_refusal(node.operator, index, error, sizes) from None
            known.update(zip(node.outputs, results, strict=False))
        if part.cut is None:
            return {name: known[name] for name in graph.outputs}
        sizes |= sizes_read(part.cut.readings, known)
        for name, count in part.cut.counts.items():
            sizes[count] = known[name].array.shape[part.outputs[name].counted_axis or 0]
