"""Matches the swap of halves in a rotary embedding.

As a view it needs no kernel, and the rest then fuses.
"""

import math
from collections.abc import Iterator

from webnn_server.app.compiler.patterns.dataflow import Dataflow, StandIn, operand
from webnn_server.app.graph.model import Node
from webnn_server.ops.ir.arithmetic import call, choose, test
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import coordinate, reshape, reverse
from webnn_server.ops.movement import Concat, Slice
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.sizes import same, same_shape
from webnn_server.shaders.target import Target


class SwapHalves(StandIn):
    name = "swapHalves"

    axis: int
    negates_first: bool

    def lower(self, target: Target, input: Value) -> Value:
        outer = math.prod(input.shape[: self.axis])
        half = input.shape[self.axis] // 2 * math.prod(input.shape[self.axis + 1 :])
        swapped = reverse(reshape(input, (outer, 2, half)), [1])
        if self.negates_first:
            is_first = test("less", coordinate(swapped.shape, 1), 1)
            swapped = choose(is_first, call("neg", swapped), swapped)
        return reshape(swapped, input.shape)


def _cut_from(flow: Dataflow, name: str, axis: int, which: int) -> str | None:
    """Return the operand of which `name` is the first half (`which` is 0) or the second along an
    axis.
    """
    if not (node := flow.maker(name, "slice", "split")):
        return None
    whole, shape = operand(node, "input"), flow.shape(name)
    if isinstance(node.operator, Slice):
        starts = replace_axis((0,) * len(shape), axis, which * shape[axis])
        is_there = same_shape(node.operator.starts, starts) and same_shape(
            node.operator.sizes, shape
        )
    else:
        is_there = len(node.outputs) == 2 and node.outputs[which] == name
    is_half = same_shape(flow.shape(whole), replace_axis(shape, axis, 2 * shape[axis]))
    return whole if is_there and is_half and not same(shape[axis], 0) else None


def swapped_halves(flow: Dataflow, concat: Node) -> Iterator[Node]:
    """Yield a view that could replace a concat of one operand's halves in swapped order."""
    assert isinstance(concat.operator, Concat)
    if len(concat.operand_names) != 2 or not flow.is_float(concat.outputs[0]):
        return
    (first, second), axis = concat.operand_names, concat.operator.axis
    negation = flow.maker(first, "neg")
    whole = _cut_from(flow, operand(negation, "input") if negation else first, axis, 1)
    if whole and whole == _cut_from(flow, second, axis, 0):
        swap = SwapHalves(axis=axis, negates_first=negation is not None)
        yield Node(swap, {"input": whole}, concat.outputs)
