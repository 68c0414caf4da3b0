"""Reductions, argMin and argMax, running totals and softmax."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import call, choose, mul, sub, test
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import coordinate, fill, reshape, reverse
from webnn_server.ops.operator import ANY, FLOATS, SUMMABLE, Formula, Operand, Operator
from webnn_server.ops.parameters import Boolean, Unsigned, UnsignedList
from webnn_server.ops.schedules.reduction import (
    extreme_place,
    moment,
    reduce_axes,
    running_log_sum_exp,
    running_product,
    running_sum,
)
from webnn_server.ops.schedules.rows import LONGEST_CHUNKED_ROW, lies_in_rows, softmax_rows
from webnn_server.ops.shapes import check_axes, check_axis
from webnn_server.ops.sizes import MAX_DIMENSION
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape, bounds_of
from webnn_server.shaders.target import Target


def _reduced_shape(shape: Shape, axes: Sequence[int], keep: bool) -> Shape:
    return tuple(1 if a in axes else n for a, n in enumerate(shape) if keep or a not in axes)


def _check_not_empty(input: Descriptor, axes: Sequence[int]) -> None:
    require(
        all(input.shape[axis] for axis in axes),
        "input",
        f"input has shape {list(input.shape)}; an axis of size 0 has no extreme",
    )


def count_along(x: Value, axes: Sequence[int]) -> Value:
    return fill(DataType.FLOAT32, math.prod(x.shape[axis] for axis in axes))


class Reduction(Operator):
    operands = {"input": FLOATS}
    formula: ClassVar[Formula]

    axes: UnsignedList | None = None
    keep_dimensions: Boolean = False

    def _axes(self, rank: int) -> Shape:
        return tuple(range(rank)) if self.axes is None else self.axes

    def _shape(self, shape: Shape) -> Shape:
        return _reduced_shape(shape, self._axes(len(shape)), self.keep_dimensions)

    def infer(self, input: Descriptor) -> Descriptor:
        check_axes(self._axes(input.rank), input.rank)
        return input.with_shape(self._shape(input.shape))

    def reference(self, input: Array) -> Array:
        reduced = type(self).formula(input, self._axes(input.ndim))
        return np.reshape(reduced, self._shape(input.shape))

    def lower(self, target: Target, input: Value) -> Value:
        reduced = self.reduce(target, input, self._axes(input.rank))
        return reshape(reduced, self._shape(input.shape))

    def reduce(self, target: Target, x: Value, axes: Shape) -> Value:
        raise NotImplementedError


class ReduceL1(Reduction, name="reduceL1"):
    operands = {"input": SUMMABLE}
    formula = staticmethod(lambda x, axes: np.abs(x).sum(axes))

    def reduce(self, target: Target, x: Value, axes: Shape) -> Value:
        return reduce_axes(target, "add", call("abs", x), axes)


class ReduceL2(Reduction, name="reduceL2"):
    formula = staticmethod(lambda x, axes: np.sqrt((x * x).sum(axes)))

    def reduce(self, target: Target, x: Value, axes: Shape) -> Value:
        return moment(target, "root", x, axes, squares=True)


class ReduceLogSum(Reduction, name="reduceLogSum"):
    formula = staticmethod(lambda x, axes: np.log(x.sum(axes)))

    def reduce(self, target: Target, x: Value, axes: Shape) -> Value:
        return moment(target, "log", x, axes)


def _log_sum_exp(x: Array, axes: Shape) -> Array:
    peak = x.max(axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(peak), peak, 0)
    return np.log(np.exp(x - shift).sum(axes, keepdims=True)) + shift


class ReduceLogSumExp(Reduction, name="reduceLogSumExp"):
    formula = staticmethod(_log_sum_exp)

    def reduce(self, target: Target, x: Value, axes: Shape) -> Value:
        peak = reduce_axes(target, "max", x, axes)
        total = reduce_axes(target, "add", call("plain_exp", sub(x, peak)), axes)
        return choose(test("is_infinite", peak), peak, call("add", call("log", total), peak))


class Extreme(Reduction):
    operands = {"input": ANY}

    def infer(self, input: Descriptor) -> Descriptor:
        result = super().infer(input)
        if not input.data_type.is_float:
            _check_not_empty(input, self._axes(input.rank))
        return result

    def reduce(self, target: Target, x: Value, axes: Shape) -> Value:
        return reduce_axes(target, self.name.removeprefix("reduce").lower(), x, axes)


class ReduceMax(Extreme, name="reduceMax"):
    formula = staticmethod(lambda x, axes: x.max(axes, initial=bounds_of(x)[0]))


class ReduceMin(Extreme, name="reduceMin"):
    formula = staticmethod(lambda x, axes: x.min(axes, initial=bounds_of(x)[1]))


class ReduceMean(Reduction, name="reduceMean"):
    formula = staticmethod(lambda x, axes: x.sum(axes) / math.prod(x.shape[a] for a in axes))

    def reduce(self, target: Target, x: Value, axes: Shape) -> Value:
        return moment(target, "mean", x, axes, count_along(x, axes))


class ReduceProduct(Reduction, name="reduceProduct"):
    operands = {"input": SUMMABLE}
    formula = staticmethod(lambda x, axes: x.prod(axes))

    def reduce(self, target: Target, x: Value, axes: Shape) -> Value:
        return reduce_axes(target, "mul", x, axes)


class ReduceSum(Reduction, name="reduceSum"):
    operands = {"input": SUMMABLE}
    formula = staticmethod(lambda x, axes: x.sum(axes))

    def reduce(self, target: Target, x: Value, axes: Shape) -> Value:
        return reduce_axes(target, "add", x, axes)


class ReduceSumSquare(Reduction, name="reduceSumSquare"):
    operands = {"input": SUMMABLE}
    formula = staticmethod(lambda x, axes: (x * x).sum(axes))

    def reduce(self, target: Target, x: Value, axes: Shape) -> Value:
        return reduce_axes(target, "add", mul(x, x), axes)


class ArgExtreme(Operator):
    """Gives the first index that holds the extreme. NaN counts as the extreme."""

    positional = ("input", "axis")
    operands = {"input": ANY.from_rank(1)}
    results = {"output": Operand((DataType.INT32, DataType.INT64))}
    kind: ClassVar[str]

    axis: Unsigned
    keep_dimensions: Boolean = False
    output_data_type: DataType = DataType.INT32

    def _shape(self, shape: Shape) -> Shape:
        return _reduced_shape(shape, [self.axis], self.keep_dimensions)

    def infer(self, input: Descriptor) -> Descriptor:
        check_axis(self.axis, input.rank)
        _check_not_empty(input, [self.axis])
        result = Descriptor(self.output_data_type, self._shape(input.shape))
        self.results["output"].check("outputDataType", result)
        return result

    def reference(self, input: Array) -> Array:
        search = input.argmax if self.kind == "max" else input.argmin
        return np.reshape(search(self.axis), self._shape(input.shape))

    def lower(self, target: Target, input: Value) -> Value:
        if input.data_type.bits == 32:
            places = extreme_place(target, self.kind, input, self.axis)
            return reshape(places, self._shape(input.shape))
        # A 64-bit key leaves no room for its place, so the extreme is found first.
        found = test("equal", input, reduce_axes(target, self.kind, input, [self.axis]))
        places = choose(found, coordinate(input.shape, self.axis), MAX_DIMENSION)
        return reshape(reduce_axes(target, "min", places, [self.axis]), self._shape(input.shape))


class ArgMin(ArgExtreme, name="argMin"):
    kind = "min"


class ArgMax(ArgExtreme, name="argMax"):
    kind = "max"


class AlongAxis(Operator):
    positional = ("input", "axis")

    axis: Unsigned

    def infer(self, input: Descriptor) -> Descriptor:
        check_axis(self.axis, input.rank)
        return input


class Cumulative(AlongAxis):
    """Combines each element with all those before it along an axis."""

    operands = {"input": SUMMABLE.from_rank(1)}
    formula: ClassVar[np.ufunc]
    scan: ClassVar[Callable[..., Value]]

    exclusive: Boolean = False
    reversed: Boolean = False

    @property
    def _flipped_axes(self) -> Shape:
        return (self.axis,) if self.reversed else ()

    def reference(self, input: Array) -> Array:
        formula, forward = type(self).formula, np.flip(input, self._flipped_axes)
        totals = formula.accumulate(forward, self.axis)
        if self.exclusive:
            totals = np.delete(np.insert(totals, 0, formula.identity, self.axis), -1, self.axis)
        return np.flip(totals, self._flipped_axes)

    def lower(self, target: Target, input: Value) -> Value:
        forward = reverse(input, self._flipped_axes)
        totals = type(self).scan(target, forward, self.axis, exclusive=self.exclusive)
        return reverse(totals, self._flipped_axes)


class CumulativeSum(Cumulative, name="cumulativeSum"):
    formula = np.add
    scan = staticmethod(running_sum)


class CumulativeProduct(Cumulative, name="cumulativeProduct"):
    is_extension = True
    formula = np.multiply
    scan = staticmethod(running_product)


class CumulativeLogSumExp(Cumulative, name="cumulativeLogSumExp"):
    is_extension = True
    operands = {"input": FLOATS.from_rank(1)}
    formula = np.logaddexp
    scan = staticmethod(running_log_sum_exp)


class Softmax(AlongAxis, name="softmax"):
    operands = {"input": FLOATS.from_rank(1)}

    def reference(self, input: Array) -> Array:
        powers = np.exp(input - input.max(self.axis, keepdims=True, initial=-np.inf))
        return powers / powers.sum(self.axis, keepdims=True)

    def lower(self, target: Target, input: Value) -> Value:
        if lies_in_rows(target, input, [self.axis], LONGEST_CHUNKED_ROW):
            return softmax_rows(target, input, self.axis)
        peak = reduce_axes(target, "max", input, [self.axis])
        # Computing the powers twice costs less than storing them.
        total = reduce_axes(target, "add", call("plain_exp", sub(input, peak)), [self.axis])
        return call("exp_share", sub(input, peak), total)
