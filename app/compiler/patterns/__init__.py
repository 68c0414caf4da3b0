"""Finds runs of operators that compute one known thing, which then gets one kernel.

A pattern fires only where nothing else needs a value inside it. Its result lies within the sum of
its operators' tolerances, and is NaN where theirs would be, unless one of them merely overflows.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from webnn_server.app.compiler.patterns import attention, gates, norms, rotary
from webnn_server.app.compiler.patterns.dataflow import Dataflow
from webnn_server.app.compiler.patterns.repeats import without_repeats
from webnn_server.app.compiler.patterns.siblings import with_siblings_joined
from webnn_server.app.graph.model import Graph, Node, needed_for
from webnn_server.shaders.target import Target

# By the operator that anchors each pattern. Each yields what might stand in, the best first.
_MATCHERS: dict[str, Callable[[Dataflow, Node], Iterator[Node]]] = {
    "reduceMean": norms.around_mean_square,
    "layerNormalization": norms.with_residual,
    **dict.fromkeys(("erf", "sigmoid", "tanh"), gates.around_curve),
    "concat": rotary.swapped_halves,
}


class Recognised(NamedTuple):
    nodes: list[tuple[int, Node]]  # as `Graph.live_nodes` gives them
    covered: Mapping[int, frozenset[int]]  # the operators that a pattern's node stands for


def recognise(
    graph: Graph, target: Target, check_wanted: Callable[[], None], *, attends: bool = True
) -> Recognised:
    """Return the graph's live nodes, with each pattern replaced by one node."""
    matchers = _MATCHERS | ({"softmax": attention.around_softmax} if attends else {})
    nodes = dict(without_repeats(graph, check_wanted))
    flow = Dataflow(graph, target, dict(nodes))
    covered: dict[int, frozenset[int]] = {}
    taken: set[int] = set()
    for anchor, node in flow.nodes.items():
        check_wanted()
        matcher = matchers.get(node.operator.name)
        for stand_in in matcher(flow, node) if matcher and anchor not in taken else ():
            inner = flow.replaced_by(stand_in)
            if inner and taken.isdisjoint(inner):
                nodes[max(inner)], covered[max(inner)] = stand_in, inner
                taken |= inner
                break
    flow = Dataflow(graph, target, dict(needed_for(graph, list(nodes.items()))))
    return Recognised(with_siblings_joined(graph, flow, covered), covered)
