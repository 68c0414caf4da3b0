"""Data types and descriptors."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webnn_server.ops.sizes import depends_on_data, is_fixed, same
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.storage import Format

Array = NDArray[Any]
Shape = tuple[int, ...]

MAX_RANK = 8
MAX_TENSOR_COUNT = 8192


class DataType(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    INT32 = "int32"
    UINT32 = "uint32"
    INT64 = "int64"
    UINT64 = "uint64"
    INT8 = "int8"
    UINT8 = "uint8"
    INT4 = "int4"
    UINT4 = "uint4"
    INT16 = "int16"
    BOOL = "bool"

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy type. On the host, a 4-bit element takes a whole byte."""
        return np.dtype(self.value.replace("int4", "int8"))

    @cached_property
    def bits(self) -> int:
        return 4 if self.value.endswith("int4") else self.numpy.itemsize * 8

    @cached_property
    def is_float(self) -> bool:
        return self.numpy.kind == "f"

    @cached_property
    def is_signed(self) -> bool:
        return self.numpy.kind == "i"

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest value; exact integers for an integer type."""
        if self.is_float:
            return -math.inf, math.inf
        if self.is_signed:
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, 1 if self is DataType.BOOL else (1 << self.bits) - 1

    @cached_property
    def storage(self) -> Format:
        kind = "f" if self is DataType.FLOAT32 else "i" if self.is_signed else "u"
        return Format(self.bits, f"{kind}{max(self.bits, 32)}")

    def convert(self, number: float) -> float:
        """Cast an MLNumber to this type: to the nearest float, or clamped and, as in WPT,
        truncated.
        """
        if self.is_float:
            with np.errstate(over="ignore"):
                return float(self.numpy.type(number))
        low, high = self.bounds
        return 0 if number != number else int(min(max(number, low), high))


def bounds_of(array: Array) -> tuple[float, float]:
    return (DataType.FLOAT32 if array.dtype.kind == "f" else DataType(array.dtype.name)).bounds


@dataclass(frozen=True)
class Descriptor:
    """A tensor's type and shape.

    Where the data decides one size, `counted_axis` names it and `shape` holds its maximum.
    """

    data_type: DataType
    shape: Shape
    counted_axis: int | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_length(self) -> int:
        return ceil_div(self.size * self.data_type.bits, 8)

    @property
    def is_always_empty(self) -> bool:
        return any(same(size, 0) for size in self.shape)

    def admits_shape(self, shape: Shape) -> bool:
        """Return whether a shape has this rank, and these sizes where they are fixed."""
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == self.rank and all(a == b for a, b in pairs if is_fixed(a))

    def with_shape(self, shape: Shape) -> "Descriptor":
        return Descriptor(self.data_type, shape)

    def to_json(self) -> dict[str, Any]:
        shape = [
            size if is_fixed(size) else None if depends_on_data(size) else repr(size)
            for size in self.shape
        ]
        if self.counted_axis is not None:
            shape[self.counted_axis] = None
        return {"dataType": self.data_type.value, "shape": shape}

    def __str__(self) -> str:
        return f"{self.data_type} {list(self.shape)}"
