"""Matches products of one input with several weights, such as Q, K and V, and makes them one.

The weights are joined when the graph loads. Whether they are does not depend on the sizes, or on
which results are outputs, so that all of a model's plans and its batches share one packing.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations
from typing import NamedTuple

from webnn_server.app.compiler.patterns.dataflow import Dataflow, StandIn, operand, other_operand
from webnn_server.app.graph.model import Graph, Node
from webnn_server.ops.ir.arithmetic import call, cast, widen
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import narrow, reshape
from webnn_server.ops.ir.writing import concatenate
from webnn_server.ops.matrix import Matmul
from webnn_server.ops.schedules.joining import joined
from webnn_server.ops.sizes import is_fixed
from webnn_server.shaders.target import Target

# The operators that may stand between a constant and its use as a weight.
_DECODING = ("dequantizeLinear", "cast", "mul", "sub", "transpose", "reshape")
# The operators that may stand between the two products of a gated unit and where they meet.
_GATING = ("add", "mul", "cast", "gate", "gelu", "hardSwish", "relu", "sigmoid", "tanh")
_LONGEST_CHAIN = 8
_MOST_JOINED = 8


class JointProduct(StandIn):
    """Several products of one input, each with its bias if all have one.

    With `alternates`, the columns of two weights take turns. A thread then holds both sums that an
    element of a gated unit needs, so the gate can be the product's epilogue.
    """

    name = "products"
    widens = False

    alternates: bool

    def lower(
        self, target: Target, a: Value, weights: list[Value], biases: Sequence[Value] = ()
    ) -> list[Value]:
        def product(weight: Value, bias: Value | None) -> Value:
            sums = cast(Matmul.model_construct().lower(target, a, weight), a.data_type)
            return cast(call("add", widen(sums), widen(bias)), a.data_type) if bias else sums

        leading, widths = a.shape[:-1], [weight.shape[1] for weight in weights]
        fits = 4 * (a.size // a.shape[-1]) * sum(widths) <= target.max_tensor_bytes
        if not fits or not (weight := joined(target, weights, alternates=self.alternates)):
            return [product(x, biases[at] if biases else None) for at, x in enumerate(weights)]
        whole = product(weight, concatenate(biases, 0) if biases else None)
        if self.alternates:
            pairs = reshape(whole, (whole.size // 2, 2))
            return [reshape(narrow(pairs, 1, at, 1), (*leading, widths[0])) for at in range(2)]
        starts = accumulate(widths, initial=0)
        return [narrow(whole, len(leading), *each) for each in zip(starts, widths, strict=False)]


class Siblings(NamedTuple):
    """A `JointProduct`, the nodes that it replaces, and those that must run before it."""

    stand_in: Node
    replaced: frozenset[int]
    decodings: frozenset[int]


class _Finder:
    def __init__(self, graph: Graph, flow: Dataflow) -> None:
        self._flow, self._constants = flow, graph.constants

    def _decoding(self, name: str, longest: int = _LONGEST_CHAIN) -> set[int] | None:
        """Return the nodes that make an operand of constants alone, or None if none do."""
        if name in self._constants:
            return set()
        if not longest or not (node := self._flow.maker(name, *_DECODING)):
            return None
        places = {self._flow.places[name]}
        for each in node.operand_names:
            if (earlier := self._decoding(each, longest - 1)) is None:
                return None
            places |= earlier
        return places

    def _has_one_use(self, name: str) -> bool:
        """Return whether nothing else reads a weight, which would then be held twice."""
        flow = self._flow
        if len(flow.readers[name]) != 1 or name in flow.outputs:
            return False
        node = flow.maker(name, *_DECODING)
        return not node or self._has_one_use(
            max(node.operand_names, key=lambda each: flow.descriptors[each].size)
        )

    def _may_join(self, node: Node) -> bool:
        weight = operand(node, "b")
        shape = self._flow.shape(weight)
        return (
            len(shape) == 2
            and is_fixed(*shape)
            and all(size and size % 4 == 0 for size in shape)
            and self._decoding(weight) is not None
            and self._has_one_use(weight)
        )

    def _gating(self, product: Node) -> set[int]:
        """Return the run of element-wise nodes that alone reads a product."""
        flow, name, places = self._flow, product.outputs[0], set[int]()
        while len(places) < _LONGEST_CHAIN and (node := flow.sole_reader(name, *_GATING)):
            if not flow.are_alike(name, node.outputs[0]):
                break
            name = node.outputs[0]
            places.add(flow.places[name])
        return places

    def _bias(self, product: Node) -> tuple[Node, str] | None:
        flow, (name,) = self._flow, product.outputs
        if (node := flow.sole_reader(name, "add")) and node.outputs[0] not in flow.outputs:
            bias = other_operand(node, name)
            is_vector = bias in self._constants and flow.shape(bias) == flow.shape(name)[-1:]
            if is_vector and flow.maker(node.outputs[0], "add"):  # rather than a norm that keeps it
                return node, bias
        return None

    def _as_one(self, products: Sequence[Node], *, alternates: bool) -> Siblings:
        weights = tuple(operand(node, "b") for node in products)
        operands: dict[str, str | tuple[str, ...]] = {"a": operand(products[0], "a")}
        operands["weights"], last = weights, products
        biased = [found for node in products if (found := self._bias(node))]
        if len(biased) == len(products) and not alternates:
            last, operands["biases"] = [x for x, _ in biased], tuple(x for _, x in biased)
        outputs = tuple(node.outputs[0] for node in last)
        return Siblings(
            Node(JointProduct(alternates=alternates), operands, outputs),
            frozenset(self._flow.places[node.outputs[0]] for node in (*products, *last)),
            frozenset(at for name in weights for at in self._decoding(name) or ()),
        )

    def find(self) -> Iterator[Siblings]:
        by_input = defaultdict(list)
        for node in self._flow.nodes.values():
            if node.operator.name == "matmul" and self._may_join(node):
                by_input[operand(node, "a")].append(node)
        for products in by_input.values():
            for first in range(0, len(products), _MOST_JOINED):
                yield from self._split(products[first : first + _MOST_JOINED])

    def _split(self, products: list[Node]) -> Iterator[Siblings]:
        """Join the two products of each gated unit, and then all the others."""
        others = list(products)
        for a, b in combinations(products, 2):
            if a in others and b in others and self._gating(a) & self._gating(b):
                others = [node for node in others if node is not a and node is not b]
                yield self._as_one((a, b), alternates=True)
        if len(others) > 1:
            yield self._as_one(others, alternates=False)


def with_siblings_joined(
    graph: Graph, flow: Dataflow, covered: dict[int, frozenset[int]]
) -> list[tuple[int, Node]]:
    """Return the nodes with each group of products as one, in the place of its first.

    `covered` gains the operators that each stands for.
    """
    groups = {min(group.replaced): group for group in _Finder(graph, flow).find()}
    replaced = {at for group in groups.values() for at in group.replaced}
    nodes: dict[int, Node] = {}
    for at, node in flow.nodes.items():
        if group := groups.get(at):
            nodes |= {earlier: flow.nodes[earlier] for earlier in sorted(group.decodings)}
            nodes[at], covered[at] = group.stand_in, group.replaced
        elif at not in replaced:
            nodes[at] = node
    return list(nodes.items())
