"""Which leading axes an operator treats as independent rows.

Along such an axis, each row of the result depends only on the same row of the operands. So several
calls can pool their rows for the operator, and a slice of its rows can be taken before it.
"""

from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import NamedTuple

from webnn_server.app.graph.model import Graph, Node
from webnn_server.app.graph.shape_values import ELEMENTWISE
from webnn_server.ops import indexing, matrix, movement, normalization, reduction
from webnn_server.ops.proposed import Reshaping, ShapeOf
from webnn_server.ops.quantization import Quantization
from webnn_server.ops.resample import Resample2d
from webnn_server.ops.sizes import is_fixed, same
from webnn_server.ops.sliding import Sliding
from webnn_server.ops.tensor import Descriptor
from webnn_server.ops.unary import Identity

RESHAPES = (movement.Reshape, Reshaping)


class Independence(NamedTuple):
    """An operator's independent axes. It needs every operand that is not `aligned` whole."""

    axes: int  # so many of the result's, from the first on
    # By parameter, the result's axis that is the operand's first. An axis of size 1 broadcasts.
    aligned: Mapping[str, int]


NONE = Independence(0, {})


def _count_while(tests: Iterable[bool]) -> int:
    return len(list(takewhile(bool, tests)))


def independence(node: Node, descriptors: Mapping[str, Descriptor]) -> Independence:
    """Analyse a node whose sizes are plain fields. An operator that is not listed has no rows."""
    result = descriptors[node.outputs[0]]
    given = {key: descriptors[x] for key, x in node.operands.items() if isinstance(x, str)}

    def before(*mixed_axes: int) -> Independence:
        return Independence(min((*mixed_axes, result.rank)), {"input": 0})

    match operator := node.operator:
        case _ if isinstance(operator, (*ELEMENTWISE, Identity)):
            return Independence(result.rank, {k: result.rank - x.rank for k, x in given.items()})
        case Quantization():  # a scale may stand for a block of rows
            pairs = zip(given["scale"].shape, result.shape, strict=True)
            axes = _count_while(same(own, 1) or same(own, size) for own, size in pairs)
            return Independence(axes, dict.fromkeys(given, 0))
        case matrix.Matmul() if given["a"].rank == result.rank:
            is_one_matrix = all(same(size, 1) for size in given["b"].shape[:-2])
            return Independence(result.rank - 1, {"a": 0}) if is_one_matrix else NONE
        case matrix.Gemm() if not operator.a_transpose:
            return Independence(1, {"a": 0} | ({"c": 2 - given["c"].rank} if "c" in given else {}))
        case indexing.Gather() if operator.axis == 0:
            return Independence(given["indices"].rank, {"indices": 0})
        case Sliding():
            return before(1)
        case Resample2d():
            return before(*operator.axes)
        case normalization.Normalization():
            rank = result.rank
            return before(*operator.parameter_axes(rank), *operator.statistics_axes(rank))
        case reduction.Reduction():
            return NONE if operator.axes is None else before(*operator.axes)
        case reduction.ArgExtreme() | reduction.AlongAxis():
            return before(operator.axis)
        case movement.Concat():
            return Independence(operator.axis, {"inputs": 0})
        case movement.Transpose() if operator.permutation:
            return before(_count_while(at == x for at, x in enumerate(operator.permutation)))
        case movement.Pad():
            pairs = zip(operator.beginning_padding, operator.ending_padding, strict=True)
            return before(_count_while(same(a, 0) and same(b, 0) for a, b in pairs))
        case _ if isinstance(operator, RESHAPES):
            return before(_count_while(map(same, given["input"].shape, result.shape)))
    return NONE


def has_fixed_fields(node: Node) -> bool:
    fields = (value for _, value in node.operator)
    return all(is_fixed(*x) if isinstance(x, tuple) else is_fixed(x) for x in fields)


def varying_operands(graph: Graph) -> set[str]:
    """Return the operands of a sized graph that may differ from call to call."""
    varying = set(graph.inputs)
    for _, node in graph.live_nodes():
        is_source = node.operator.is_random or isinstance(node.operator, ShapeOf)
        if is_source or not (varying.isdisjoint(node.operand_names) and has_fixed_fields(node)):
            varying.update(node.outputs)
    return varying
