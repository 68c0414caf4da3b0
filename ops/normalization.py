"""Batch, instance and layer normalization."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from webnn_server.ops.ir.arithmetic import add, call, div, mul
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import reshape, transpose
from webnn_server.ops.operator import FLOATS, Operator
from webnn_server.ops.parameters import Double, Unsigned, UnsignedList
from webnn_server.ops.reduction import count_along
from webnn_server.ops.schedules.reduction import moment, scaled
from webnn_server.ops.schedules.rows import lies_in_rows, normalize_rows
from webnn_server.ops.shapes import check_axes, check_axis, check_shape
from webnn_server.ops.sizes import same
from webnn_server.ops.tensor import Array, Descriptor, Shape
from webnn_server.shaders.target import Target

_VECTOR = FLOATS.at_rank(1).like("input")


def _standardized(
    x: Value, mean: Value | float, deviation: Value, scale: Value | None, bias: Value | None
) -> Value:
    # Half of each step fits wherever the result does.
    half = div(call("half_gap", x, mean), deviation)
    half = half if scale is None else mul(half, scale)
    return call("twice_plus", half, -0.0 if bias is None else bias)


def normalize(
    target: Target,
    x: Value,
    axes: Shape,
    epsilon: float,
    parameters: Mapping[str, Value],
    *,
    is_centered: bool = True,
    keeps_input: bool = False,
) -> tuple[Value, Value]:
    """Normalize `x` over `axes`.

    Return the result, and `x` or a copy that is cheaper to read. The parameters "scale" and "bias"
    broadcast.
    """
    scale, bias = parameters.get("scale"), parameters.get("bias")
    first = min(axes, default=0)
    varies_by_row = any(
        not same(size, 1) for p in parameters.values() for size in p.shape[: first - x.rank]
    )
    if not varies_by_row and lies_in_rows(target, x, axes):
        keeps_input = keeps_input and x.buffer_bytes <= target.segment_bytes // 2
        options = {"is_centered": is_centered, "keeps_input": keeps_input}
        return normalize_rows(target, x, first, epsilon, scale, bias, **options)
    count = count_along(x, axes)
    mean = moment(target, "mean", x, axes, count) if is_centered else 0.0
    gaps = call("half_gap", x, mean)
    deviation = moment(target, "deviation", gaps, axes, count, scaled(epsilon), squares=True)
    return _standardized(x, mean, deviation, scale, bias), x


class Normalization(Operator):
    """The base of the normalizations.

    Every operand but the input has one axis for each of `parameter_axes`.
    """

    epsilon: Double = 1e-5

    def parameter_axes(self, rank: int) -> Shape:
        raise NotImplementedError

    def statistics_axes(self, rank: int) -> Shape:
        """Return the axes to take the mean and variance over, when those are not operands."""
        return self.parameter_axes(rank)

    def _alignment(self, shape: Shape) -> tuple[list[int], Shape]:
        """Return the transpose and then the shape that make a parameter broadcast to the input."""
        axes = self.parameter_axes(len(shape))
        order = sorted(range(len(axes)), key=axes.__getitem__)
        return order, tuple(size if axis in axes else 1 for axis, size in enumerate(shape))

    def infer(self, input: Descriptor, **parameters: Descriptor) -> Descriptor:
        expected = tuple(input.shape[axis] for axis in self.parameter_axes(input.rank))
        for name, given in parameters.items():
            check_shape(name, given, expected)
        return input

    def reference(self, input: Array, **parameters: Array) -> Array:
        order, shape = self._alignment(input.shape)
        given = {name: x.transpose(order).reshape(shape) for name, x in parameters.items()}
        if not input.size:
            return input
        if "mean" not in given:
            axes = self.statistics_axes(input.ndim)
            given["mean"] = input.mean(axes, keepdims=True)
            given["variance"] = input.var(axes, keepdims=True)
        normal = (input - given["mean"]) / np.sqrt(given["variance"] + self.epsilon)
        return normal * given.get("scale", 1) + given.get("bias", 0)

    def lower(self, target: Target, input: Value, **parameters: Value) -> Value:
        order, shape = self._alignment(input.shape)
        given = {name: reshape(transpose(x, order), shape) for name, x in parameters.items()}
        if "mean" not in given:
            axes = self.statistics_axes(input.rank)
            return normalize(target, input, axes, self.epsilon, given)[0]
        scale, deviation = given.get("scale"), call("sqrt", add(given["variance"], self.epsilon))
        if scale is not None:  # or a quotient could overflow that a small scale brings back
            deviation, scale = call("lift", deviation, scale), call("lift", scale, scale)
        return _standardized(input, given["mean"], deviation, scale, given.get("bias"))


class BatchNormalization(Normalization, name="batchNormalization"):
    positional = ("input", "mean", "variance")
    operands = {
        "input": FLOATS.from_rank(1),
        **dict.fromkeys(("mean", "variance", "scale", "bias"), _VECTOR),
    }

    axis: Unsigned = 1

    def parameter_axes(self, rank: int) -> Shape:
        check_axis(self.axis, rank)
        return (self.axis,)


class InstanceNormalization(Normalization, name="instanceNormalization"):
    operands = {"input": FLOATS.at_rank(4), "scale": _VECTOR, "bias": _VECTOR}

    layout: Literal["nchw", "nhwc"] = "nchw"

    def parameter_axes(self, rank: int) -> Shape:
        return (self.layout.index("c"),)

    def statistics_axes(self, rank: int) -> Shape:
        return self.layout.index("h"), self.layout.index("w")


class LayerNormalization(Normalization, name="layerNormalization"):
    operands = {"input": FLOATS, "scale": FLOATS.like("input"), "bias": FLOATS.like("input")}

    axes: UnsignedList | None = None

    def parameter_axes(self, rank: int) -> Shape:
        check_axes(self.axes or (), rank)
        return tuple(range(1, rank)) if self.axes is None else self.axes
