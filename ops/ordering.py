"""The extensions whose results are places in their input: `argSort` and `nonZero`."""

import numpy as np

from webnn_server.ops.ir.arithmetic import call, cast, mul, sub, test
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import fill, reshape, transpose
from webnn_server.ops.ir.writing import concatenate
from webnn_server.ops.operator import ANY, Operand, Operator
from webnn_server.ops.parameters import Boolean, Unsigned
from webnn_server.ops.schedules.sorting import order_of, true_places
from webnn_server.ops.shapes import check_axis
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape
from webnn_server.shaders.target import Target

PLACES = Operand((DataType.INT64,))


def coordinates(places: Value, shape: Shape) -> list[Value]:
    """Split flat places into one int64 value for each axis."""
    found = []
    for size in reversed(shape[1:]):
        rest = call("div", places, size)
        found.append(sub(places, mul(rest, size)))
        places = rest
    return [cast(each, DataType.INT64) for each in (places, *reversed(found))]


def stable_order(numbers: Array, axis: int, *, descending: bool) -> Array:
    ranks = np.unique(numbers, return_inverse=True)[1].reshape(numbers.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


class ArgSort(Operator, name="argSort"):
    """Gives the indices that sort an axis.

    Equal elements keep their order, and NaN counts as the greatest.
    """

    is_extension = True
    operands = {"input": ANY.from_rank(1)}
    results = {"output": PLACES.from_rank(1)}

    axis: Unsigned = 0
    descending: Boolean = False

    def infer(self, input: Descriptor) -> Descriptor:
        check_axis(self.axis, input.rank)
        return Descriptor(DataType.INT64, input.shape)

    def reference(self, input: Array) -> Array:
        return stable_order(input, self.axis, descending=self.descending)

    def lower(self, target: Target, input: Value) -> Value:
        axes = [*(axis for axis in range(input.rank) if axis != self.axis), self.axis]
        lines = transpose(input, axes)
        rows = reshape(lines, (lines.size // lines.shape[-1], lines.shape[-1]))
        order = reshape(order_of(target, rows, descending=self.descending), lines.shape)
        return transpose(order, [axes.index(axis) for axis in range(input.rank)])


class NonZero(Operator, name="nonZero"):
    """Gives the indices of the elements that are not 0, in row-major order: a row for each axis,
    and a column for each element.
    """

    is_extension = True
    operands = {"input": ANY.from_rank(1)}
    results = {"output": PLACES.at_rank(2)}

    def infer(self, input: Descriptor) -> Descriptor:
        return Descriptor(DataType.INT64, (input.rank, input.size), counted_axis=1)

    def reference(self, input: Array) -> Array:
        return np.stack(np.nonzero(input))

    def lower(self, target: Target, input: Value) -> list[Value]:
        if not input.size:
            return [fill(DataType.INT64, 0, (input.rank, 0)), fill(DataType.UINT32, 0)]
        places, count = true_places(target, test("not", test("equal", input, 0)))
        return [concatenate(coordinates(reshape(places, (1, input.size)), input.shape), 0), count]
