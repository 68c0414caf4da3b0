"""resample2d."""

import math
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import add, call, cast, div, mul, sub, test
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import coordinate, fill, take
from webnn_server.ops.operator import FLOATS, Operator
from webnn_server.ops.parameters import Float, PositivePair, UnsignedPair
from webnn_server.ops.schedules.pieces import Piece, by_pieces, in_a_loop, is_too_much
from webnn_server.ops.shapes import along_axis, check_axes, replace_axis
from webnn_server.ops.sizes import MAX_DIMENSION, apply, assume_equal, is_fixed, larger
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape
from webnn_server.shaders.target import Target

Scales = Annotated[tuple[Float, ...], Field(min_length=2, max_length=2)]


def _scaled(size: int, scale: float) -> int:
    if is_fixed(size):
        return math.floor(size * scale)
    numerator, denominator = scale.as_integer_ratio()
    if numerator < 2**22:  # then the product above is exact for every size
        return size * numerator // denominator
    return apply(_scaled, size, scale, limits=(0, math.ceil(MAX_DIMENSION * scale)))


def _centres(places: Value, old: int, new: int) -> Value:
    """Return the centres of some outputs in input elements, times 2 * new: exact, as integers."""
    data_type = DataType.UINT32 if 2 * old * new < 2**32 else DataType.UINT64
    return add(mul(cast(places, data_type), 2 * old), old)


def _nearest(places: Value, old: int, new: int) -> Value:
    return cast(div(sub(_centres(places, old, new), 1), 2 * new), DataType.UINT32)


class _Neighbours(NamedTuple):
    lower: Value
    upper: Value
    weight: Value  # of the upper

    def blend(self, lower: Value, upper: Value) -> Value:
        rest = sub(fill(DataType.FLOAT32, 1), self.weight)
        return add(mul(lower, rest), mul(upper, self.weight))


def _neighbours(places: Value, old: int, new: int) -> _Neighbours:
    centres = _centres(places, old, new)
    scaled = call("min", sub(call("max", centres, new), new), (old - 1) * 2 * new)
    below = div(scaled, 2 * new)
    remainder = sub(scaled, mul(below, 2 * new))
    lower = cast(below, DataType.UINT32)
    upper = add(lower, call("not", test("equal", remainder, 0), result=DataType.UINT32))
    return _Neighbours(lower, upper, div(cast(remainder, DataType.FLOAT32), 2 * new))


def _linear(x: Value, axis: int, new: int) -> Value:
    shape = replace_axis(x.shape, axis, new)
    near = _neighbours(coordinate(shape, axis), x.shape[axis], new)
    return near.blend(take(x, shape, {axis: near.lower}), take(x, shape, {axis: near.upper}))


def _rounded(x: Value, data_type: DataType) -> Value:
    return cast(x if data_type.is_float else call("round_even", x), data_type)


class Resample2d(Operator, name="resample2d"):
    """Resizes two axes. Integers are interpolated as floats and rounded to nearest."""

    operands = {"input": FLOATS.plus(DataType.UINT8, DataType.INT8).at_rank(4)}
    widens = False

    mode: Literal["nearest-neighbor", "linear"] = "nearest-neighbor"
    scales: Scales = (1.0, 1.0)
    sizes: PositivePair | None = None
    axes: UnsignedPair = (2, 3)

    def _new_sizes(self, shape: Shape) -> list[tuple[int, int]]:
        """Return each axis with its new size.

        The second comes first, as the specification blends them.
        """
        scaled = (_scaled(shape[a], s) for a, s in zip(self.axes, self.scales, strict=True))
        return list(zip(self.axes, self.sizes or scaled, strict=True))[::-1]

    def infer(self, input: Descriptor) -> Descriptor:
        check_axes(self.axes, input.rank)
        require(
            all(0 < scale < math.inf for scale in self.scales),
            "scales",
            f"scales is {list(self.scales)}; its items must be finite and greater than 0",
        )
        shape = input.shape
        for axis, size in self._new_sizes(input.shape):
            require(
                shape[axis] or assume_equal(size, 0), "input", f"axis {axis} of the input is empty"
            )
            shape = replace_axis(shape, axis, size)
        return input.with_shape(shape)

    def reference(self, input: Array) -> Array:
        x = input
        for axis, new in self._new_sizes(input.shape):
            old = x.shape[axis]
            at = np.clip((2 * np.arange(new) + 1) * old / (2 * new) - 0.5, 0, old - 1)
            if self.mode == "linear":
                weight = (at % 1).reshape(along_axis(4, axis, new))
                lower, upper = (x.take(end(at).astype(int), axis) for end in (np.floor, np.ceil))
                x = lower * (1 - weight) + upper * weight
            else:
                x = x.take(np.ceil(at - 0.5).astype(int), axis)
        return x if input.dtype.kind == "f" else np.rint(x)

    def lower(self, target: Target, input: Value) -> Value:
        sizes, shape = self._new_sizes(input.shape), input.shape
        for axis, new in sizes:
            shape = replace_axis(shape, axis, new)
        if self.mode != "linear":
            places = {a: _nearest(coordinate(shape, a), input.shape[a], new) for a, new in sizes}
            return take(input, shape, places)
        halfway, size = math.prod(replace_axis(input.shape, *sizes[0])), math.prod(shape)
        tensors = (input.size + size) * input.data_type.bits // 8
        if not in_a_loop(input) and is_too_much(target, 2 * larger(halfway, size), tensors):
            cut = max(self.axes) + 1
            floats = 4 * math.prod(shape[cut:])
            return by_pieces(target, shape, (1,) * cut, floats, partial(self._blend_piece, input))
        x = cast(input, DataType.FLOAT32)
        for axis, new in sizes:
            x = _linear(x, axis, new)
        return _rounded(x, input.data_type)

    def _blend_piece(self, input: Value, piece: Piece) -> Value:
        """Interpolate a piece from the four neighbours of each output, since its inputs may lie far
        apart.
        """
        places = {axis: piece.places(axis) for axis in range(len(piece.starts))}
        rows, columns = (_neighbours(places[a], input.shape[a], piece.whole[a]) for a in self.axes)

        def pixel(row: Value, column: Value) -> Value:
            at = places | dict(zip(self.axes, (row, column), strict=True))
            return cast(take(input, piece.shape, at), DataType.FLOAT32)

        lines = (
            columns.blend(pixel(row, columns.lower), pixel(row, columns.upper))
            for row in (rows.lower, rows.upper)
        )
        return _rounded(rows.blend(*lines), input.data_type)
