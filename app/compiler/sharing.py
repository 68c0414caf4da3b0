"""Splits a graph for batching: into what several calls can share, and what each runs for itself.

Calls share the products and convolutions with constant weights, and the operators with independent
rows that lie between those. The shared graph has all their rows along its first axis.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from webnn_server.app.compiler.rows import (
    RESHAPES,
    has_fixed_fields,
    independence,
    varying_operands,
)
from webnn_server.app.graph.model import Graph, Node, as_list, needed_for, unused_name
from webnn_server.app.graph.shape_values import ELEMENTWISE
from webnn_server.ops.convolution import Convolution
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import reshape
from webnn_server.ops.matrix import Product
from webnn_server.ops.movement import Movement
from webnn_server.ops.proposed import ShapeOf
from webnn_server.ops.sizes import Size, Sizing, is_fixed, quotient, same, same_shape
from webnn_server.ops.tensor import Descriptor, Shape
from webnn_server.ops.unary import Identity
from webnn_server.shaders.target import Target

WEIGHTED = Product | Convolution
_MOST_ATTEMPTS = 8


class Handoff(NamedTuple):
    """A tensor that passes between the two graphs."""

    port: str  # its name in the member's plan
    byte_length: int  # of the member's rows


@dataclass(frozen=True)
class BatchSplit:
    """What a member's plan leaves to the shared graph. Its sizes are that plan's expressions."""

    shared: Graph
    key: bytes  # equal for equal shared graphs
    sent: Mapping[str, Handoff]  # by the shared graph's input
    received: Mapping[str, Handoff]  # by its output
    rows: Mapping[str, int]  # the shared graph's dimensions that add up over the members
    extents: Mapping[str, int]  # and those that must be equal in all members, as a picture's sides


class _ReshapeRows(Movement):
    """Gives each row a new shape, however many rows there are."""

    name = "reshape"

    row_shape: Shape

    def infer(self, input: Descriptor) -> Descriptor:
        return input.with_shape((input.shape[0], *self.row_shape))

    def lower(self, target: Target, input: Value) -> Value:
        return reshape(input, (input.shape[0], *self.row_shape))


def _row_axes(shape: Shape, rows: int) -> int:
    """Return how many leading axes make up so many rows, or 0 if none do."""
    return next((n for n in range(1, len(shape) + 1) if same(math.prod(shape[:n]), rows)), 0)


class _Splitter:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.varying = graph, varying_operands(graph)
        self.nodes = {at: x for at, x in graph.live_nodes() if not isinstance(x.operator, ShapeOf)}
        self.readers = Counter(x for node in self.nodes.values() for x in node.operand_names)
        self.banned: set[int] = set()

    def row_operands(self, node: Node) -> list[str]:
        return [name for name in node.operand_names if name in self.varying]

    def choose_shared(self) -> dict[int, int]:
        """Return the places of the nodes to share, each with its number of rows."""
        own_rows = ((at, self._own_rows(node)) for at, node in self.nodes.items())
        weighted = {at: count for at, count in own_rows if count is not None}
        pictures = [at for at in weighted if isinstance(self.nodes[at].operator, Convolution)]
        # Only equal pictures can share a convolution, so that must not hold up a larger model.
        others = weighted.keys() - pictures
        is_convolutional = self._weight_count(set(pictures)) >= self._weight_count(others)
        shared: dict[int, int] = {}
        tried: set[str] = set()
        for at in [*pictures, *sorted(others)] if is_convolutional else weighted:
            if at not in shared and _identity(rows := weighted[at]) not in tried:
                tried.add(_identity(rows))
                may_vary = is_convolutional and at in pictures
                shared |= dict.fromkeys(self._region(rows, shared.keys(), may_vary), rows)
        return shared

    def _own_rows(self, node: Node) -> int | None:
        """Return the number of rows of a product or a convolution, if its weights are constant."""
        if not isinstance(node.operator, WEIGHTED) or len(self.row_operands(node)) != 1:
            return None
        axes = independence(node, self.graph.descriptors).axes
        return math.prod(self.graph.descriptors[node.outputs[0]].shape[:axes]) if axes else None

    def _weight_count(self, places: Set[int]) -> int:
        names = {name for at in places for name in self.nodes[at].operand_names} - self.varying
        return sum(self.graph.descriptors[name].size for name in names)

    def _region(self, rows: int, taken: Set[int], may_vary: bool) -> set[int]:
        """Find the nodes with so many rows that have weights, or lie between two that have."""
        fitting = {
            at: node
            for at, node in self.nodes.items()
            if at not in taken and at not in self.banned and self._fits(node, rows, may_vary)
        }
        after, made = {}, set[str]()
        for at, node in fitting.items():
            if isinstance(node.operator, WEIGHTED) or not made.isdisjoint(node.operand_names):
                after[at] = node
                made.update(node.outputs)
        region, needed = set(), set()
        for at, node in reversed(after.items()):
            if isinstance(node.operator, WEIGHTED) or node.outputs[0] in needed:
                region.add(at)
                needed.update(node.operand_names)
        # A bias or an activation behind a product costs it nothing, and adds no handoff.
        made = {after[at].outputs[0] for at in region}
        for at, node in after.items():
            (source, *others) = self.row_operands(node)
            is_epilogue = isinstance(node.operator, ELEMENTWISE) and not others
            if is_epilogue and source in made and self.readers[source] == 1:
                region.add(at)
                made.update(node.outputs)
        return region

    def _fits(self, node: Node, rows: int, may_vary: bool) -> bool:
        """Tell whether a node treats so many rows apart, and reads nothing else of one call's."""
        descriptors, own = self.graph.descriptors, self.row_operands(node)
        shape = descriptors[node.outputs[0]].shape
        axes = _row_axes(shape, rows)
        if not (own and axes) or any(same(size, 0) for size in shape):
            return False
        if not self.graph.outputs.keys().isdisjoint(own):  # the caller decides an output's layout
            return False
        for sizes in (descriptors[name].shape for name in (*own, *node.outputs)):
            if not (lead := _row_axes(sizes, rows)) or not (may_vary or is_fixed(*sizes[lead:])):
                return False
        if isinstance(node.operator, RESHAPES):
            return is_fixed(*shape[axes:])
        independent = independence(node, descriptors)
        if axes > independent.axes or not has_fixed_fields(node):
            return False
        for key, names in node.operands.items():
            first = independent.aligned.get(key)
            for name in [names] if isinstance(names, str) else names:
                sizes = descriptors[name].shape
                if name in self.varying:
                    if first != 0 or not same_shape(sizes[:axes], shape[:axes]):
                        return False
                elif first is not None and not _broadcasts(node, sizes[: max(axes - first, 0)]):
                    return False
        return True

    def handoffs(self, shared: Mapping[int, int]) -> tuple[dict[str, int], dict[str, int]]:
        """Return the tensors that the shared graph takes and gives, each with a node beside it."""
        made = {self.nodes[at].outputs[0]: at for at in sorted(shared)}
        sent = {
            name: at
            for at in sorted(shared)
            for name in self.row_operands(self.nodes[at])
            if name not in made
        }
        own = (x for at, node in self.nodes.items() if at not in shared for x in node.operand_names)
        wanted = {*own, *self.graph.outputs}
        return sent, {name: at for name, at in made.items() if name in wanted}


def _broadcasts(node: Node, leading_sizes: Shape) -> bool:
    """Tell whether a constant operand is the same for all rows, and may stay one row."""
    return not isinstance(node.operator, Movement) and all(size == 1 for size in leading_sizes)


def _identity(size: int) -> str:
    return f"#{id(size)}" if isinstance(size, Size) else str(size)


def _shared_graph(
    splitter: _Splitter, shared: Mapping[int, int], sent: Mapping[str, int], outputs: list[str]
) -> tuple[Graph, dict[str, int], dict[str, int]]:
    """Return the shared graph, with the member's size for each of its rows and its extents."""
    graph, sizing = splitter.graph, Sizing()
    names: dict[str, str] = {}
    sizes: dict[str, dict[str, int]] = {"rows": {}, "extent": {}}

    def named(kind: str, size: int) -> int:
        name = names.setdefault(kind + _identity(size), f"{kind}{len(names)}")
        sizes[kind][name] = size
        return sizing.named(name)

    def row_shape(name: str, rows: int) -> Shape:
        shape = graph.descriptors[name].shape
        axes = _row_axes(shape, rows)
        return (1,) * (axes - 1) + shape[axes:]

    def described(name: str, rows: int) -> Descriptor:
        inner = (n if is_fixed(n) else named("extent", n) for n in row_shape(name, rows))
        return graph.descriptors[name].with_shape((named("rows", rows), *inner))

    def in_rows(at: int, node: Node) -> Node:
        if at in shared and isinstance(node.operator, RESHAPES):
            shape = row_shape(node.outputs[0], shared[at])
            return replace(node, operator=_ReshapeRows.model_construct(row_shape=shape))
        return node

    inputs = {name: described(name, shared[at]) for name, at in sent.items()}
    part = Graph(inputs, {}, (), {x: graph.descriptors[x] for x in outputs}, {}, extensions=True)
    nodes = tuple(in_rows(*each) for each in needed_for(part, list(splitter.nodes.items())))
    used = {name for node in nodes for name in node.operand_names}
    constants = {name: tensor for name, tensor in graph.constants.items() if name in used}
    descriptors = {name: tensor.descriptor for name, tensor in constants.items()} | inputs
    for node in nodes:
        results = node.operator.infer(**node.arguments(descriptors.__getitem__))
        descriptors.update(zip(node.outputs, as_list(results), strict=False))
    results_by_name = {name: descriptors[name] for name in outputs}
    part = Graph(inputs, constants, nodes, results_by_name, descriptors, extensions=True)
    return part, sizes["rows"], sizes["extent"]


def split_for_batching(graph: Graph) -> tuple[Graph, BatchSplit | None]:
    """Return one member's part of a sized graph, and the rest. With nothing to share, no rest."""
    splitter, descriptors = _Splitter(graph), dict(graph.descriptors)
    for _ in range(_MOST_ATTEMPTS):
        shared = splitter.choose_shared()
        sent, received = splitter.handoffs(shared)
        if not (unfit := _unfit_handoffs(splitter, shared, sent | received)):
            break
        splitter.banned |= unfit
    if unfit or not received:
        return graph, None
    part, rows, extents = _shared_graph(splitter, shared, sent, list(received))
    nodes, inputs, arriving = list(graph.nodes), dict(graph.inputs), {}
    for name, at in received.items():
        port = unused_name(f"{name} (shared)", descriptors)
        inputs[port] = descriptors[port] = descriptors[name]
        nodes[at] = Node(Identity(), {"input": port}, (name,))
        arriving[name] = Handoff(port, descriptors[name].byte_length)
    leaving = {name: Handoff(name, descriptors[name].byte_length) for name in sent}
    key = hashlib.sha256(ascii((part.inputs, part.nodes, list(received))).encode()).digest()
    outputs = {**graph.outputs, **{name: descriptors[name] for name in sent}}
    member = replace(
        graph, inputs=inputs, nodes=tuple(nodes), outputs=outputs, descriptors=descriptors
    )
    return member, BatchSplit(part, key, leaving, arriving, rows, extents)


def _unfit_handoffs(
    splitter: _Splitter, shared: Mapping[int, int], handoffs: Mapping[str, int]
) -> set[int]:
    """Find the nodes beside a tensor that cannot be copied by rows, or that two regions share."""
    descriptors, unfit = splitter.graph.descriptors, set()
    for name, at in handoffs.items():
        described = descriptors[name]
        row = described.shape[_row_axes(described.shape, shared[at]) :]
        if quotient(math.prod(row) * described.data_type.bits, 32) is None:  # copies move words
            unfit.add(at)
    rows_of: dict[str, int] = {}
    for at in sorted(shared):
        node = splitter.nodes[at]
        for name in (*splitter.row_operands(node), *node.outputs):
            if not same(rows_of.setdefault(name, shared[at]), shared[at]):
                unfit.add(at)
    return unfit
