"""Operators that only move elements, and so keep every bit."""

import itertools
import math
from dataclasses import replace
from typing import Literal

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir import views
from webnn_server.ops.ir.arithmetic import cast, choose, sub, test
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.windows import pad
from webnn_server.ops.ir.writing import concatenate
from webnn_server.ops.operator import ANY, Operator
from webnn_server.ops.parameters import Boolean, Long, Number, Positive, Unsigned, UnsignedList
from webnn_server.ops.shapes import (
    check_axes,
    check_axis,
    check_broadcasts_to,
    check_one_per_axis,
    replace_axis,
    require_equal,
)
from webnn_server.ops.sizes import may_equal
from webnn_server.ops.tensor import MAX_TENSOR_COUNT, Array, DataType, Descriptor, Shape
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target


class Movement(Operator):
    operands = {"input": ANY}
    widens = False


def _check_count(argument: str, count: int) -> None:
    require(
        1 <= count <= MAX_TENSOR_COUNT,
        argument,
        f"{argument} names {count} tensors; allowed: 1 to {MAX_TENSOR_COUNT}",
    )


class Concat(Movement, name="concat"):
    positional = ("inputs", "axis")
    operands = {"inputs": replace(ANY.from_rank(1), is_list=True)}

    axis: Unsigned

    def infer(self, inputs: list[Descriptor]) -> Descriptor:
        _check_count("inputs", len(inputs))
        first = inputs[0]
        check_axis(self.axis, first.rank)
        others = replace_axis(first.shape, self.axis)
        for index, other in enumerate(inputs):
            message = (
                f"inputs[{index}] is {other}; except along axis {self.axis} it must match {first}"
            )
            require(
                other.data_type is first.data_type and other.rank == first.rank, "inputs", message
            )
            require_equal(replace_axis(other.shape, self.axis), others, "inputs", message)
        total = sum(other.shape[self.axis] for other in inputs)
        return first.with_shape(replace_axis(first.shape, self.axis, total))

    def reference(self, inputs: list[Array]) -> Array:
        return np.concatenate(inputs, self.axis)

    def lower(self, target: Target, inputs: list[Value]) -> Value:
        return concatenate(inputs, self.axis)


class Split(Movement, name="split"):
    positional = ("input", "splits")
    operands = {"input": ANY.from_rank(1)}
    results = {"outputs": ANY.from_rank(1)}
    returns_list = True

    splits: Positive | tuple[Positive, ...]
    axis: Unsigned = 0

    def _pieces(self, shape: Shape) -> list[tuple[int, int]]:
        """Return the start and the size of each piece."""
        sizes = self.splits
        if not isinstance(sizes, tuple):
            sizes = (shape[self.axis] // sizes,) * sizes
        return list(zip(itertools.accumulate(sizes, initial=0), sizes, strict=False))

    def infer(self, input: Descriptor) -> list[Descriptor]:
        check_axis(self.axis, input.rank)
        _check_count("splits", self.splits if isinstance(self.splits, int) else len(self.splits))
        sizes = [size for _, size in self._pieces(input.shape)]
        given = self.splits if isinstance(self.splits, int) else list(self.splits)
        require_equal(
            sum(sizes),
            input.shape[self.axis],
            "splits",
            f"splits is {given}; it must divide up the axis's size, {input.shape[self.axis]}",
        )
        return [input.with_shape(replace_axis(input.shape, self.axis, size)) for size in sizes]

    def reference(self, input: Array) -> list[Array]:
        return np.split(input, [start for start, _ in self._pieces(input.shape)[1:]], self.axis)

    def lower(self, target: Target, input: Value) -> list[Value]:
        return [views.narrow(input, self.axis, *piece) for piece in self._pieces(input.shape)]


class Slice(Movement, name="slice"):
    positional = ("input", "starts", "sizes")

    starts: UnsignedList
    sizes: UnsignedList
    strides: tuple[Positive, ...] | None = None

    @property
    def _steps(self) -> Shape:
        return (1,) * len(self.sizes) if self.strides is None else self.strides

    @property
    def _shape(self) -> Shape:
        return tuple(
            ceil_div(size, step) for size, step in zip(self.sizes, self._steps, strict=True)
        )

    def infer(self, input: Descriptor) -> Descriptor:
        check_one_per_axis("starts", self.starts, input.rank)
        check_one_per_axis("sizes", self.sizes, input.rank)
        check_one_per_axis("strides", self._steps, input.rank)
        for axis, limit in enumerate(input.shape):
            require(
                self.starts[axis] + self.sizes[axis] <= limit,
                "sizes",
                f"starts[{axis}] + sizes[{axis}] is {self.starts[axis]} + {self.sizes[axis]}; "
                f"it must not exceed the axis's size, {limit}",
            )
        return input.with_shape(self._shape)

    def reference(self, input: Array) -> Array:
        ranges = zip(self.starts, self.sizes, self._steps, strict=True)
        return input[tuple(slice(start, start + size, step) for start, size, step in ranges)]

    def lower(self, target: Target, input: Value) -> Value:
        return views.crop(input, self.starts, self._shape, self._steps)


class Pad(Movement, name="pad"):
    positional = ("input", "beginningPadding", "endingPadding")

    beginning_padding: UnsignedList
    ending_padding: UnsignedList
    mode: Literal["constant", "edge", "reflection"] = "constant"
    value: Number = 0

    def infer(self, input: Descriptor) -> Descriptor:
        sides = {"beginningPadding": self.beginning_padding, "endingPadding": self.ending_padding}
        for name, amounts in sides.items():
            check_one_per_axis(name, amounts, input.rank)
            for axis, (amount, size) in enumerate(zip(amounts, input.shape, strict=True)):
                most = {"reflection": size - 1, "edge": math.inf if size else 0}
                require(
                    may_equal(amount, 0) or amount <= most.get(self.mode, math.inf),
                    name,
                    f"{name}[{axis}] is {amount}; in {self.mode} mode it must be less than "
                    f"the axis's size, {size}",
                )
        return input.with_shape(tuple(map(sum, zip(input.shape, *sides.values(), strict=True))))

    def reference(self, input: Array) -> Array:
        widths = list(zip(self.beginning_padding, self.ending_padding, strict=True))
        if not widths:
            return input
        if self.mode == "constant":
            return np.pad(input, widths, constant_values=np.asarray(self.value, input.dtype))
        return np.pad(input, widths, "edge" if self.mode == "edge" else "reflect")

    def lower(self, target: Target, input: Value) -> Value:
        return pad(input, self.beginning_padding, self.ending_padding, self.value, self.mode)


class Reshape(Movement, name="reshape"):
    positional = ("input", "newShape")

    new_shape: UnsignedList

    def infer(self, input: Descriptor) -> Descriptor:
        message = (
            f"newShape is {list(self.new_shape)}; it must hold the input's {input.size} elements "
            f"in at most {ANY.max_rank} dimensions"
        )
        require(len(self.new_shape) <= ANY.max_rank, "newShape", message)
        require_equal(math.prod(self.new_shape), input.size, "newShape", message)
        return input.with_shape(self.new_shape)

    def reference(self, input: Array) -> Array:
        return input.reshape(self.new_shape)

    def lower(self, target: Target, input: Value) -> Value:
        return views.reshape(input, self.new_shape)


class Expand(Movement, name="expand"):
    positional = ("input", "newShape")

    new_shape: UnsignedList

    def infer(self, input: Descriptor) -> Descriptor:
        check_broadcasts_to("input", input.shape, self.new_shape)
        return input.with_shape(self.new_shape)

    def reference(self, input: Array) -> Array:
        return np.broadcast_to(input, self.new_shape)

    def lower(self, target: Target, input: Value) -> Value:
        return views.broadcast(input, self.new_shape)


class Tile(Movement, name="tile"):
    positional = ("input", "repetitions")

    repetitions: UnsignedList

    def _shape(self, shape: Shape) -> Shape:
        return tuple(times * size for times, size in zip(self.repetitions, shape, strict=True))

    def infer(self, input: Descriptor) -> Descriptor:
        check_one_per_axis("repetitions", self.repetitions, input.rank)
        return input.with_shape(self._shape(input.shape))

    def reference(self, input: Array) -> Array:
        return np.tile(input, self.repetitions)

    def lower(self, target: Target, input: Value) -> Value:
        spaced = views.reshape(input, [n for size in input.shape for n in (1, size)])
        repeated = tuple(itertools.chain(*zip(self.repetitions, input.shape, strict=True)))
        return views.reshape(views.broadcast(spaced, repeated), self._shape(input.shape))


class Transpose(Movement, name="transpose"):
    permutation: UnsignedList | None = None

    def _order(self, rank: int) -> Shape:
        return tuple(reversed(range(rank))) if self.permutation is None else self.permutation

    def infer(self, input: Descriptor) -> Descriptor:
        order = self._order(input.rank)
        check_one_per_axis("permutation", order, input.rank)
        check_axes(order, input.rank, "permutation")
        return input.with_shape(tuple(input.shape[axis] for axis in order))

    def reference(self, input: Array) -> Array:
        return input.transpose(self._order(input.ndim))

    def lower(self, target: Target, input: Value) -> Value:
        return views.transpose(input, self._order(input.rank))


class Reverse(Movement, name="reverse"):
    axes: UnsignedList | None = None

    def infer(self, input: Descriptor) -> Descriptor:
        check_axes(self.axes or (), input.rank)
        return input

    def reference(self, input: Array) -> Array:
        return np.flip(input, self.axes)

    def lower(self, target: Target, input: Value) -> Value:
        return views.reverse(input, range(input.rank) if self.axes is None else self.axes)


class Triangular(Movement, name="triangular"):
    operands = {"input": ANY.from_rank(2)}

    upper: Boolean = True
    diagonal: Long = 0

    def reference(self, input: Array) -> Array:
        rows, columns = np.indices(input.shape[-2:])
        above = columns - rows - self.diagonal
        return np.where(above >= 0 if self.upper else above <= 0, input, 0)

    def lower(self, target: Target, input: Value) -> Value:
        matrix = input.shape[-2:]
        rows, columns = (
            views.broadcast(cast(views.coordinate(matrix, axis), DataType.INT32), input.shape)
            for axis in (0, 1)
        )
        above, diagonal = sub(columns, rows), views.fill(DataType.INT32, self.diagonal)
        low, high = (diagonal, above) if self.upper else (above, diagonal)
        return choose(test("less_equal", low, high), input, 0)
