"""The operators of the dynamic shape proposal, which treat shapes as data.

Each `…Dynamic` operator becomes its static twin once the sizes in its operands are worked out.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from webnn_server.ops import movement
from webnn_server.ops.binary import Binary
from webnn_server.ops.errors import ArgumentError, require
from webnn_server.ops.ir import nodes
from webnn_server.ops.ir.arithmetic import add, call, cast, choose, mul, test
from webnn_server.ops.ir.nodes import Position, Value
from webnn_server.ops.ir.views import fill, reshape
from webnn_server.ops.operator import ANY, INDICES, SUMMABLE, Operand, Operator
from webnn_server.ops.parameters import Number, Positive, Unsigned, UnsignedList, UnsignedPair
from webnn_server.ops.resample import Resample2d, Scales
from webnn_server.ops.shapes import check_axes, require_equal
from webnn_server.ops.sizes import (
    MAX_DIMENSION,
    apply,
    has_value,
    is_fixed,
    larger,
    may_equal,
    same_shape,
)
from webnn_server.ops.tensor import MAX_RANK, Array, DataType, Descriptor, Shape
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

_SIZES = INDICES.at_rank(1)
_SCALAR = SUMMABLE.at_rank(0)


def _as_vector(shape: Shape) -> Value:
    axes = Position((len(shape),))
    sizes: Value = fill(DataType.UINT32, shape[0], axes.shape)
    for axis in range(1, len(shape)):
        sizes = choose(test("less", axes, axis), sizes, shape[axis])
    return sizes


class ShapeOf(Operator, name="shape"):
    is_proposed = True
    operands = {"input": ANY}
    results = {"output": Operand((DataType.UINT32,)).at_rank(1)}
    widens = False

    def infer(self, input: Descriptor) -> Descriptor:
        return Descriptor(DataType.UINT32, (input.rank,))

    def reference(self, input: Array) -> Array:
        return np.array(input.shape, np.uint32)

    def lower(self, target: Target, input: Value) -> Value:
        return _as_vector(input.shape)


class KnownShape(Operator):
    """Replaces a `shape` operator once its operand's shape is known."""

    name = "shape"
    operands = {}

    shape: tuple[int, ...]

    def reference(self) -> Array:
        return np.array(self.shape, np.uint32)

    def lower(self, target: Target) -> Value:
        return _as_vector(self.shape)


class ModulusTruncate(Binary, name="modulusTruncate"):
    """Gives the remainder with the sign of `a`. An integer modulo 0 is 0."""

    is_proposed = True
    formula = staticmethod(np.fmod)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return call("modulus_truncate", a, b)


class ModulusFloor(Binary, name="modulusFloor"):
    """Gives the remainder with the sign of `b`. An integer modulo 0 is 0."""

    is_proposed = True
    formula = staticmethod(np.mod)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return call("modulus_floor", a, b)


class Reshaping(movement.Movement):
    is_proposed = True

    def new_shape(self, shape: Shape) -> Shape:
        raise NotImplementedError

    def infer(self, input: Descriptor) -> Descriptor:
        return input.with_shape(self.new_shape(input.shape))

    def reference(self, input: Array) -> Array:
        return input.reshape(self.new_shape(input.shape))

    def lower(self, target: Target, input: Value) -> Value:
        return reshape(input, self.new_shape(input.shape))


class Squeeze(Reshaping, name="squeeze"):
    axes: UnsignedList | None = None

    def new_shape(self, shape: Shape) -> Shape:
        if self.axes is None:
            for axis, size in enumerate(shape):
                require(
                    has_value(size) or not may_equal(size, 1),
                    "axes",
                    f"axis {axis} is {size}, which may or may not be 1, so the result's rank "
                    "would be unknown; give axes",
                )
            return tuple(size for size in shape if size != 1)
        check_axes(self.axes, len(shape))
        for axis in self.axes:
            require_equal(
                shape[axis], 1, "axes", f"axis {axis} has size {shape[axis]}; it must be 1"
            )
        return tuple(size for axis, size in enumerate(shape) if axis not in self.axes)


class Unsqueeze(Reshaping, name="unsqueeze"):
    positional = ("input", "axes")

    axes: UnsignedList

    def new_shape(self, shape: Shape) -> Shape:
        rank, sizes = len(shape) + len(self.axes), iter(shape)
        require(rank <= MAX_RANK, "axes", f"the result has rank {rank}; the most is {MAX_RANK}")
        check_axes(self.axes, rank)
        return tuple(1 if axis in self.axes else next(sizes) for axis in range(rank))


class ReshapeTo2d(Reshaping, name="reshapeTo2d"):
    results = {"output": ANY.at_rank(2)}

    axis: Unsigned = 1

    def new_shape(self, shape: Shape) -> Shape:
        require(self.axis <= len(shape), "axis", f"axis is {self.axis}; allowed: 0 to {len(shape)}")
        return math.prod(shape[: self.axis]), math.prod(shape[self.axis :])


def _float_count(start: float, limit: float, delta: float) -> int:
    """Return the length of a range of floats, or -1 if it has none."""
    steps = (limit - start) / delta if 0 < abs(delta) < math.inf else math.nan
    return math.ceil(min(max(steps, 0), MAX_DIMENSION + 1)) if math.isfinite(steps) else -1


class _Progression(Operator):
    name = "range"
    operands = {"start": _SCALAR, "delta": _SCALAR}

    count: int

    def infer(self, start: Descriptor, delta: Descriptor) -> Descriptor:
        return start.with_shape((self.count,))

    def reference(self, start: Array, delta: Array) -> Array:
        return start + np.arange(self.count).astype(start.dtype) * delta

    def lower(self, target: Target, start: Value, delta: Value) -> Value:
        steps = Position((self.count,))
        if start.data_type.is_float:
            return call("progression", start, delta, steps)
        known = tuple(x.bits for x in (start, delta) if isinstance(x, nodes.Literal))
        if same_shape(known, (0, 1)):
            return cast(steps, start.data_type)  # so cheap that no kernel need store it
        return add(mul(cast(steps, start.data_type), delta), start)


class Range(Operator, name="range"):
    """Gives the numbers from `start` up to, or down to, but not including `limit`."""

    is_proposed = True
    positional = ("start", "limit", "delta")
    operands = {"start": _SCALAR, "limit": _SCALAR.like("start"), "delta": _SCALAR.like("start")}
    results = {"output": SUMMABLE.at_rank(1)}
    size_operands = positional

    def twin(self, data_type: DataType, **values: Sequence[Any]) -> Operator:
        (start,), (limit,), (delta,) = values["start"], values["limit"], values["delta"]
        require(not is_fixed(delta) or delta != 0, "delta", "delta is 0")
        if data_type.is_float:
            count = apply(_float_count, start, limit, delta, limits=(-1, MAX_DIMENSION + 1))
            require(count >= 0, None, "start, limit and delta must be finite, and delta not 0")
        elif not has_value(delta):
            count = apply(_float_count, start, limit, delta)
        else:
            require(delta != 0, "delta", "delta is 0")
            span = ceil_div(limit - start, delta) if delta > 0 else ceil_div(start - limit, -delta)
            count = max(span, 0) if has_value(span) else larger(span, 0)
        return _Progression.model_construct(label=self.label, count=count)


class Dynamic(movement.Movement):
    """An operator that takes sizes as operands. It has the other fields of `static`, its twin."""

    is_proposed = True
    static: ClassVar[type[Operator]]

    def twin(self, data_type: DataType, **values: Sequence[Any]) -> Operator:
        for name, sizes in values.items():
            if not all(0 <= size <= 2**32 - 1 for size in sizes):
                argument = self.static.model_fields[name].alias
                allowed = f"allowed: 0 to {2**32 - 1}"
                raise ArgumentError(f"{argument} is {list(sizes)[:16]}; {allowed}", argument)
        given: dict[str, Any] = dict(self) | {name: tuple(sizes) for name, sizes in values.items()}
        return self.static.model_construct(**given)


class ReshapeDynamic(Dynamic, name="reshapeDynamic"):
    static = movement.Reshape
    positional = static.positional
    operands = {"input": ANY, "newShape": _SIZES}
    size_operands = ("newShape",)


class ExpandDynamic(ReshapeDynamic, name="expandDynamic"):
    static = movement.Expand  # type: ignore[assignment]


class TileDynamic(Dynamic, name="tileDynamic"):
    static = movement.Tile
    positional = static.positional
    operands = {"input": ANY, "repetitions": _SIZES}
    size_operands = ("repetitions",)


class SliceDynamic(Dynamic, name="sliceDynamic"):
    static = movement.Slice
    positional = static.positional
    operands = {"input": ANY, "starts": _SIZES, "sizes": _SIZES}
    size_operands = ("starts", "sizes")

    strides: tuple[Positive, ...] | None = None


class PadDynamic(Dynamic, name="padDynamic"):
    """Pads by amounts that are operands.

    It has `mode` and `value`, which the proposal omits although it calls this a full mirror of
    `pad`.
    """

    static = movement.Pad
    positional = static.positional
    operands = {"input": ANY, "beginningPadding": _SIZES, "endingPadding": _SIZES}
    size_operands = ("beginningPadding", "endingPadding")

    mode: Literal["constant", "edge", "reflection"] = "constant"
    value: Number = 0


class SplitDynamic(Dynamic, name="splitDynamic"):
    static = movement.Split
    positional = static.positional
    operands = {"input": ANY.from_rank(1), "splits": _SIZES}
    results = static.results
    returns_list = True
    size_operands = ("splits",)

    axis: Unsigned = 0


class Resample2dDynamic(Dynamic, name="resample2dDynamic"):
    static = Resample2d
    operands = {**static.operands, "sizes": _SIZES}
    size_operands = ("sizes",)

    mode: Literal["nearest-neighbor", "linear"] = "nearest-neighbor"
    scales: Scales = (1.0, 1.0)
    axes: UnsignedPair = (2, 3)

    def twin(self, data_type: DataType, **values: Sequence[Any]) -> Operator:
        count = len(values.get("sizes", self.axes))
        require(count == 2, "sizes", f"sizes has {count} items; it must have 2")
        return super().twin(data_type, **values)
