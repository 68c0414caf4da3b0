"""Merges operators that compute the same thing, such as the mask that every layer builds."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from webnn_server.app.compiler.patterns.dataflow import RESHAPES
from webnn_server.app.graph.model import Graph, Node, needed_for
from webnn_server.ops.proposed import KnownShape, ShapeOf
from webnn_server.ops.sizes import Size, same_shape

# A larger constant is a weight. Equal weights already share their device memory.
LARGEST_COMPARED_BYTES = 1 << 16
_MAY_DO_NOTHING = ("cast", "expand", "identity", *RESHAPES)


def _exactly(field: object) -> Hashable:
    """Return a key that is equal only for identical fields.

    Comparing sizes would record guards, and comparing numbers would take -0.0 for 0.0.
    """
    if isinstance(field, tuple):
        return tuple(map(_exactly, field))
    return id(field) if isinstance(field, Size) else repr(field)


def _first_constants(graph: Graph) -> dict[str, str]:
    """Map each small constant to the first one that equals it."""
    first: dict[Hashable, str] = {}
    names = {}
    for name, tensor in graph.constants.items():
        if name not in graph.descriptors:  # only another part of the graph uses it
            continue
        if tensor.is_filled:
            names[name] = first.setdefault(
                (tensor.descriptor, tensor.array.flat[:1].tobytes()), name
            )
        elif tensor.descriptor.byte_length <= LARGEST_COMPARED_BYTES:
            names[name] = first.setdefault((tensor.descriptor, "digest", tensor.digest), name)
    return names


def _does_nothing(graph: Graph, node: Node) -> bool:
    if node.operator.name not in _MAY_DO_NOTHING:
        return False
    before, after = (graph.descriptors[name] for name in (node.operand_names[0], node.outputs[0]))
    return before.data_type is after.data_type and same_shape(before.shape, after.shape)


def without_repeats(graph: Graph, check_wanted: Callable[[], None]) -> list[tuple[int, Node]]:
    """Return the live nodes, each reading the first of equal operands."""
    names, nodes = _first_constants(graph), []
    first: dict[Hashable, tuple[str, ...]] = {}
    for index, given in graph.live_nodes():
        check_wanted()
        operands: dict[str, str | tuple[str, ...]] = {
            key: names.get(x, x) if isinstance(x, str) else tuple(names.get(n, n) for n in x)
            for key, x in given.operands.items()
        }
        node = replace(given, operands=operands)
        if isinstance(node.operator, ShapeOf):  # which then needs no value inside a pattern
            shape = graph.descriptors[node.operand_names[0]].shape
            node = Node(KnownShape.model_construct(shape=shape), {}, node.outputs)
        nodes.append((index, node))
        if _does_nothing(graph, node):
            names[node.outputs[0]] = node.operand_names[0]
        elif not node.operator.is_random:
            fields = tuple(_exactly(value) for key, value in node.operator if key != "label")
            call = type(node.operator), fields, len(node.outputs), *sorted(operands.items())
            names.update(zip(node.outputs, first.setdefault(call, node.outputs), strict=True))
    return needed_for(graph, nodes)
