"""The tensors that converters work with, and the calls of WebNN operators that give them."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol

import numpy as np
from pydantic.alias_generators import to_camel

from webnn_server.app.graph.model import as_list
from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.problems import NO_STRINGS
from webnn_server.ops import OPERATORS
from webnn_server.ops.loops import LOOP_OPERATORS
from webnn_server.ops.sizes import is_fixed, same, same_shape
from webnn_server.ops.tensor import Array, DataType, Shape

# Equal constants up to this many elements become one operand.
SHARED_CONSTANT_SIZE = 2**16


class UnsupportedError(Exception):
    """A node cannot be expressed in WebNN. The message says why."""


class DataDependentError(UnsupportedError):
    """A node can be converted only if some inputs, named in `tensors`, are constants."""

    def __init__(self, reason: str, tensors: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.tensors = tuple(tensors)


class InvalidNodeError(UnsupportedError):
    """A node breaks the ONNX standard."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


# The WebNN type that carries each ONNX type in which WebNN cannot compute. See element_types.py.
CARRIERS = {
    **dict.fromkeys(("int16", "uint16", "int2", "uint2"), "int32"),
    **dict.fromkeys(("float64", "bfloat16", "float4_e2m1fn", "float8_e8m0fnu"), "float32"),
    **dict.fromkeys(("float6_e2m3fn", "float6_e3m2fn", "float8_e5m2", "float8_e4m3fn"), "float32"),
    **dict.fromkeys(("float8_e5m2fnuz", "float8_e4m3fnuz"), "float32"),
}


@cache
def is_carried(dtype: np.dtype[Any]) -> bool:
    return dtype.name in CARRIERS


@cache
def webnn_type(dtype: np.dtype[Any]) -> DataType:
    """Return the WebNN type that holds an ONNX one. WebNN holds booleans as uint8."""
    require(dtype.kind not in "OSU", NO_STRINGS)
    name = {**CARRIERS, "bool": "uint8"}.get(dtype.name, dtype.name)
    require(name in list(DataType), f"WebNN has no type {name}")
    return DataType(name)


class Emitter(Protocol):
    """The graph under construction, as its values use it. `Draft` implements this."""

    label: str  # of the operators that are added next
    float64_as_float32: bool  # whether the user accepts float32 in its place

    def constant(self, array: Array) -> "OnnxValue":
        """Return a constant. It joins the graph only once an operator uses it."""

    def packed(self, data_type: DataType, shape: Shape, data: Array) -> "OnnxValue":
        """Return a constant from its bytes, which are never unpacked. Equal ones are shared."""

    def filled(self, element: Array, shape: Sequence[int]) -> "OnnxValue":
        """Return a tensor with one element everywhere. Its shape may be open."""

    def sizes(self, sizes: int | Sequence[int] | Array) -> "OnnxValue":
        """Return an int64 tensor of sizes, which may be open."""

    def operand(self, value: "OnnxValue") -> str:
        """Return the name of a value's operand, adding it to the graph if it has none yet."""

    def call(self, operator: str, arguments: dict[str, Any], count: int) -> list["OnnxValue"]:
        """Add a WebNN operator with these JSON arguments, and return its `count` results."""

    def on_one_side(self) -> AbstractContextManager[None]:
        """Return a context for converting one side of a branch, which only some calls take."""

    def read(self, value: "OnnxValue") -> Array:
        """Return a value's elements as sizes, which each call reads back if it must."""


@dataclass(frozen=True)
class Float64Source:
    """What is known of a float64 tensor beyond its carrier, whose elements may be rounded."""

    fits_float32: bool  # nothing was rounded
    convert: Callable[[Any], "OnnxValue"]  # applies a `Conversion` to the exact elements


@dataclass(eq=False)
class OnnxValue:
    """A tensor of the model, with its ONNX type.

    If its data is known on import, that is in `array`. If it is arithmetic on open sizes, `sizes`
    has its elements as numbers and expressions.
    """

    draft: Emitter
    dtype: np.dtype[Any]
    shape: Shape
    operand: str | None = None  # a constant has none until an operator uses it
    array: Array | None = None
    sizes: Array | None = None
    origin: tuple[str, dict[str, Any]] | None = (
        None  # the operator that gives it, and its arguments
    )

    as_output: "OnnxValue | None" = None  # what stands for it among a graph's outputs
    float64: Float64Source | None = None

    @property
    def data_type(self) -> DataType:
        return webnn_type(self.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_empty(self) -> bool:
        """Whether it has no elements, whatever the open sizes are."""
        return same(self.size, 0)

    @property
    def is_single(self) -> bool:
        return same(self.size, 1)

    def elements(self) -> list[Any]:
        """Return the elements as numbers or open sizes.

        An element that the data decides may be any number of its type, even a negative one.
        """
        known = self.sizes if self.array is None else self.array
        known = self.draft.read(self) if known is None else known
        return list(known.ravel().tolist())

    def arguments_of(self, operator: str) -> dict[str, Any] | None:
        """Return the arguments of the call that gave this value, if that was `operator`."""
        return self.origin[1] if self.origin and self.origin[0] == operator else None

    def like(self, data: Any) -> "OnnxValue":
        """Return a constant, or an open size, in this value's type."""
        if not is_fixed(data):
            return self.draft.sizes(data).cast(self.data_type)
        return self.draft.constant(np.asarray(data).astype(self.dtype))

    def full(self, number: float, shape: Sequence[int]) -> "OnnxValue":
        return self.draft.filled(np.array(number, self.dtype), shape)

    def reshape(self, *sizes: int) -> "OnnxValue":
        """Return the same elements in another shape, in which one size may be -1."""
        rest = math.prod(size for size in sizes if not same(size, -1))
        shape = tuple(
            self.size // (1 if same(rest, 0) else rest) if same(size, -1) else size
            for size in sizes
        )
        if same_shape(shape, self.shape):
            return self
        if not is_fixed(*shape):
            return self._reshape_open(shape)
        if self.array is not None and self.size <= SHARED_CONSTANT_SIZE:
            return self.draft.constant(self.array.reshape(shape))
        return emit("reshape", self, shape)

    def _reshape_open(self, shape: Shape) -> "OnnxValue":
        """Reshape to open sizes, preferring operators that need no arithmetic on sizes."""
        if axes := _added_ones(self.shape, shape):
            return emit("unsqueeze", self, axes)
        if axes := _added_ones(shape, self.shape):
            return emit("squeeze", self, axes=axes)
        for axis in range(self.rank + 1):
            if same_shape(shape, (math.prod(self.shape[:axis]), math.prod(self.shape[axis:]))):
                return emit("reshapeTo2d", self, axis=axis)
        return emit("reshape", self, shape)

    def along(self, axis: int, rank: int) -> "OnnxValue":
        """Reshape a vector so that it broadcasts along one axis of a tensor of this rank."""
        return self.reshape(*(self.size if other == axis else 1 for other in range(rank)))

    def expand(self, shape: Sequence[int]) -> "OnnxValue":
        return self if same_shape(tuple(shape), self.shape) else emit("expand", self, shape)

    def transpose(self, *order: int) -> "OnnxValue":
        is_same = order == tuple(range(self.rank))
        return self if is_same else emit("transpose", self, permutation=order)

    def narrow(self, axis: int, start: int, size: int, stride: int = 1) -> "OnnxValue":
        """Slice `size` elements from `start` along one axis, keeping every `stride`-th."""
        if same_shape((start, size, stride), (0, self.shape[axis], 1)):
            return self
        starts, sizes, strides = [0] * self.rank, list(self.shape), [1] * self.rank
        starts[axis], sizes[axis], strides[axis] = start, size, stride
        return emit("slice", self, starts, sizes, strides=strides)

    def take(self, indices: Array, axis: int) -> "OnnxValue":
        return emit("gather", self, indices.astype(np.int32), axis=axis)

    def cast(self, data_type: DataType) -> "OnnxValue":
        is_same = data_type == self.data_type
        return self.carrier() if is_same else emit("cast", self, data_type.value)

    def carrier(self) -> "OnnxValue":
        """Return the same elements in the WebNN type that carries this value's type."""
        if not is_carried(self.dtype):
            return self
        dtype, operand = self.data_type.numpy, self.draft.operand(self)
        with np.errstate(over="ignore"):
            array = None if self.array is None else self.array.astype(dtype)
        return replace(self, dtype=dtype, operand=operand, array=array, float64=None)

    def __add__(self, other: Any) -> "OnnxValue":
        return emit("add", self, other)

    def __sub__(self, other: Any) -> "OnnxValue":
        return emit("sub", self, other)

    def __mul__(self, other: Any) -> "OnnxValue":
        return emit("mul", self, other)

    def __truediv__(self, other: Any) -> "OnnxValue":
        return emit("div", self, other)

    def __neg__(self) -> "OnnxValue":
        return emit("neg", self)

    def __lt__(self, other: Any) -> "OnnxValue":
        return emit("lesser", self, other)

    def __gt__(self, other: Any) -> "OnnxValue":
        return emit("greater", self, other)


class Container(OnnxValue):
    """A sequence or an optional. It has no operand of its own: its `parts` hold it."""

    def __init__(self, draft: Emitter, dtype: np.dtype[Any], parts: Sequence[OnnxValue]) -> None:
        super().__init__(draft, dtype, ())
        self.parts = list(parts)

    def with_parts(self, parts: Sequence[OnnxValue]) -> "Container":
        """Return a value of the same form, which other tensors hold."""
        raise NotImplementedError


def _added_ones(short: Shape, long: Shape) -> list[int]:
    """Return the axes of size 1 that turn `short` into `long`, or [] if none do."""
    rest, axes = list(short), []
    for axis, size in enumerate(long):
        if rest and same(size, rest[0]):
            rest.pop(0)
        else:
            axes.append(axis)
    return axes if not rest and all(same(long[axis], 1) for axis in axes) else []


def _leaves(argument: Any) -> Iterable[Any]:
    return np.asarray(argument, object).flat


def emit_many(name: str, count: int, *positional: Any, **options: Any) -> list[OnnxValue]:
    """Call a WebNN operator. A number in place of an operand takes the other operands' type.

    An open size among the arguments makes it a call of the operator's `…Dynamic` form.
    """
    kind = OPERATORS.get(name) or LOOP_OPERATORS[name]
    given = dict(zip(kind.positional, positional, strict=True))
    given |= {to_camel(key): value for key, value in options.items() if value is not None}
    candidates = sorted(given, key=lambda key: key == "condition")
    model = next(x for key in candidates for x in as_list(given[key]) if isinstance(x, OnnxValue))
    draft, arguments = model.draft, dict(given)
    if dynamic := OPERATORS.get(f"{name}Dynamic"):
        sizes = {key: given[key] for key in dynamic.size_operands if key in given}
        if not all(is_fixed(*_leaves(each)) for each in sizes.values()):
            kind = dynamic
            arguments |= {key: draft.sizes(each) for key, each in sizes.items()}

    def spell(key: str, value: Any) -> Any:
        if key not in kind.operands:
            require_fixed(*_leaves(value))
            return value if key == "openAxes" else np.asarray(value).tolist()
        if isinstance(value, list):
            return [draft.operand(item) for item in value]
        if isinstance(value, np.ndarray):
            value = draft.constant(value)
        return draft.operand(value if isinstance(value, OnnxValue) else model.like(value))

    spelled = {key: spell(key, value) for key, value in arguments.items()}
    required = {key: spelled.pop(key) for key in kind.positional}
    results = draft.call(kind.name, required | {"options": spelled}, count)
    return [replace(result, origin=(name, given)) for result in results]


def emit(name: str, *positional: Any, **options: Any) -> OnnxValue:
    return emit_many(name, 1, *positional, **options)[0]


def where(condition: OnnxValue, chosen: OnnxValue | float, other: OnnxValue | float) -> OnnxValue:
    return emit("where", condition, chosen, other)


def concat(parts: Iterable[OnnxValue], axis: int) -> OnnxValue:
    first, *others = parts
    return emit("concat", [first, *others], axis) if others else first
