"""resample2d."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import add, call, cast, div, mul, sub, test
from webnn_server.ops.ir.nodes import Position, Value
from webnn_server.ops.ir.views import fill, reshape, take_along
from webnn_server.ops.operator import FLOATS, Operator
from webnn_server.ops.parameters import Float, PositivePair, UnsignedPair
from webnn_server.ops.shapes import along_axis, check_axes, replace_axis
from webnn_server.ops.sizes import MAX_DIMENSION, apply, is_fixed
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


def _centres(old: int, new: int) -> Value:
    """Each output element's centre in input elements, times 2 * new: exact, as integers."""
    data_type = DataType.UINT32 if 2 * old * new < 2**32 else DataType.UINT64
    return add(mul(cast(Position((new,)), data_type), 2 * old), old)


def _nearest(x: Value, axis: int, new: int) -> Value:
    places = div(sub(_centres(x.shape[axis], new), 1), 2 * new)
    return take_along(x, axis, cast(places, DataType.UINT32))


def _linear(x: Value, axis: int, new: int) -> Value:
    old = x.shape[axis]
    scaled = call("min", sub(call("max", _centres(old, new), new), new), (old - 1) * 2 * new)
    below = div(scaled, 2 * new)
    remainder = sub(scaled, mul(below, 2 * new))
    lower = cast(below, DataType.UINT32)
    upper = add(lower, call("not", test("equal", remainder, 0), result=DataType.UINT32))
    weight = reshape(div(cast(remainder, DataType.FLOAT32), 2 * new), along_axis(4, axis, new))
    return add(
        mul(take_along(x, axis, lower), sub(fill(DataType.FLOAT32, 1), weight)),
        mul(take_along(x, axis, upper), weight),
    )


class Resample2d(Operator, name="resample2d"):
    """Integers are interpolated as floats and rounded to nearest."""

    operands = {"input": FLOATS.plus(DataType.UINT8, DataType.INT8).at_rank(4)}
    widens = False

    mode: Literal["nearest-neighbor", "linear"] = "nearest-neighbor"
    scales: Scales = (1.0, 1.0)
    sizes: PositivePair | None = None
    axes: UnsignedPair = (2, 3)

    def _new_sizes(self, shape: Shape) -> list[tuple[int, int]]:
        """Each axis with its new size, the second one first, as the specification blends them."""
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
            require(shape[axis] or size == 0, "input", f"axis {axis} of the input is empty")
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
        is_linear = self.mode == "linear"
        x = cast(input, DataType.FLOAT32) if is_linear else input
        for axis, new in self._new_sizes(input.shape):
            x = (_linear if is_linear else _nearest)(x, axis, new)
        return call("round_even", x) if is_linear and not input.data_type.is_float else x
