"""A graph evaluated by the NumPy reference: the oracle for tests, never a compute result."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from webnn_server.app.graph.feeds import sizes_from_feeds, sizes_read
from webnn_server.app.graph.inference import call_refusal, with_sizes
from webnn_server.app.graph.iterations import Iterations
from webnn_server.app.graph.model import Graph, Loop, Node
from webnn_server.app.graph.node_reference import evaluate_node
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.errors import ArgumentError

# Is told of each operator that ran, with the operands known so far and its results.
Observer = Callable[[Node, Mapping[str, Tensor], Sequence[Tensor]], None]


def evaluate(
    graph: Graph, feeds: Mapping[str, Tensor], observe: Observer = lambda *_: None
) -> dict[str, Tensor]:
    """Compute a graph's outputs, part by part."""
    known, sizes = {**graph.constants, **feeds}, sizes_from_feeds(feeds, graph)
    while True:
        part = with_sizes(graph, sizes)
        for index, node in part.live_nodes():
            try:
                results = evaluate_node(node, known.__getitem__, part.descriptors)
            except ArgumentError as error:  # the data breaks a rule
                raise call_refusal(node.operator, part.place_of(index), error, sizes) from None
            observe(node, known, results)
            known.update(zip(node.outputs, results, strict=False))
        if part.cut is None:
            return {name: known[name] for name in graph.outputs}
        sizes |= sizes_read(part.cut.readings, known)
        for name, count in part.cut.counts.items():
            sizes[count] = known[name].array.shape[part.outputs[name].counted_axis or 0]
        for loop in part.cut.loops:
            sizes |= _run_loop(loop, graph.body_of(loop), known, observe)


def _run_loop(
    loop: Loop, body: Graph, known: dict[str, Tensor], observe: Observer
) -> dict[str, int]:
    """Add a loop's results to `known`, and return the sizes that it has decided."""
    run, history = Iterations(loop, known), []
    while run.goes_on:
        history.append(evaluate(body, run.inputs(), observe))
        run.advance(history[-1])
    results = list(run.state)
    for name, described in zip(loop.end.listed("rows"), run.rows, strict=True):
        parts = [each[name].array for each in history]
        joined = np.concatenate(parts) if parts else np.zeros(described.shape)
        results.append(Tensor(described.data_type, joined.astype(described.data_type.numpy)))
    known.update(zip(loop.end.outputs, results, strict=True))
    return run.sizes()
