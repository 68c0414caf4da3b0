"""Tensors on the host, and their JSON and byte forms."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from webnn_server.app.errors import InvalidError, shown
from webnn_server.ops.parameters import read_number
from webnn_server.ops.tensor import Array, DataType, Descriptor

_LARGEST_EXACT_INTEGER = 2**53


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor in host memory.

    One that repeats a single value is a broadcast array, and takes no memory until its bytes are
    needed.
    """

    data_type: DataType
    array: Array

    @property
    def descriptor(self) -> Descriptor:
        return Descriptor(self.data_type, self.array.shape)

    @property
    def is_filled(self) -> bool:
        """Whether the tensor is stored as one value that is repeated throughout."""
        return self.array.size == 1 or (self.array.size > 1 and not any(self.array.strides))

    @cached_property
    def digest(self) -> bytes:
        """The SHA-256 of the tensor's bytes. A caller that already knows it may fill this cache."""
        return hashlib.sha256(self.to_bytes()).digest()

    @classmethod
    def from_bytes(cls, descriptor: Descriptor, data: Any) -> "Tensor":
        """View a buffer of at least the descriptor's byte length. Only booleans are copied."""
        data_type = descriptor.data_type
        raw: Array = np.frombuffer(
            data, data_type.numpy, descriptor.byte_length // data_type.numpy.itemsize
        )
        if data_type.bits == 4:
            return _PackedTensor(descriptor, raw)
        if data_type is DataType.BOOL:
            raw = raw.view(np.uint8) != 0
        return cls(data_type, raw.reshape(descriptor.shape))

    def to_bytes(self) -> memoryview:
        raw = np.ascontiguousarray(self.array).reshape(-1).view(np.uint8)
        if self.data_type.bits == 4:
            nibbles: Array = np.pad(raw, (0, raw.size % 2)) & 0xF
            return np.asarray(nibbles[0::2] | nibbles[1::2] << 4).data
        return raw.data

    @classmethod
    def from_json(cls, descriptor: Descriptor, data: Any) -> "Tensor":
        """Read JSON data: a flat list, a nested list, or one value that fills the tensor."""
        if not isinstance(data, list):
            element = _elements(descriptor.data_type, [data]).reshape(())
            return cls(descriptor.data_type, np.broadcast_to(element, descriptor.shape))
        flat = _flatten(data, descriptor.shape) if data and isinstance(data[0], list) else data
        if len(flat) != descriptor.size:
            raise InvalidError(f"data has {len(flat)} values; {descriptor} needs {descriptor.size}")
        return cls(
            descriptor.data_type, _elements(descriptor.data_type, flat).reshape(descriptor.shape)
        )

    @classmethod
    def from_wpt(cls, descriptor: Descriptor, data: Any) -> "Tensor":
        """Read JSON data as `from_json` does, but let a 4-bit value be any byte.

        Some of WPT's 4-bit values are out of range.
        """
        as_byte = DataType(descriptor.data_type.replace("int4", "int8"))
        array = cls.from_json(Descriptor(as_byte, descriptor.shape), data).array
        return cls(descriptor.data_type, array)

    def to_json(self, *, compact: bool = False) -> dict[str, Any]:
        """Return `{descriptor, data}`. With `compact`, a filled tensor's data is one value."""
        if compact and self.is_filled:
            data = spell(self.array.flat[:1])[0]
        else:
            data = spell(self.array.ravel())
        return {"descriptor": self.descriptor.to_json(), "data": data}


class _PackedTensor(Tensor):
    """A 4-bit tensor that stays packed until its array is read, as weights never are."""

    def __init__(self, descriptor: Descriptor, packed: Array) -> None:
        object.__setattr__(self, "data_type", descriptor.data_type)
        self._descriptor, self._packed = descriptor, packed

    @cached_property
    def array(self) -> Array:
        high_aligned = np.stack([self._packed << 4, self._packed], axis=1)
        values: Array = (high_aligned >> 4).ravel()[: self._descriptor.size]
        return values.reshape(self._descriptor.shape)

    @property
    def descriptor(self) -> Descriptor:
        return self._descriptor

    @property
    def is_filled(self) -> bool:
        return self._descriptor.size == 1

    def to_bytes(self) -> memoryview:
        raw = self._packed.view(np.uint8)
        if self._descriptor.size % 2 and raw[-1] >> 4:  # the spare nibble must not change the id
            raw = np.append(raw[:-1], raw[-1:] & 0xF)
        return raw.data


def spell_number(number: float) -> float | str:
    """Return a number as strict JSON can hold it: a string if it is huge or not finite."""
    if isinstance(number, int):
        return str(number) if abs(number) > _LARGEST_EXACT_INTEGER else number
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def spell(flat: Array) -> list[Any]:
    """Return a flat array as a list of values for JSON, each as `spell_number` gives it."""
    numbers: list[Any] = (flat.view(np.uint8) if flat.dtype == bool else flat).tolist()
    if flat.dtype.kind == "f":
        for index in np.flatnonzero(~np.isfinite(flat)):
            numbers[index] = spell_number(numbers[index])
    elif flat.itemsize == 8:
        return [spell_number(number) for number in numbers]
    return numbers


def _flatten(nested: list[Any], shape: tuple[int, ...]) -> list[Any]:
    level = [nested]
    for axis, size in enumerate(shape):
        if not all(isinstance(row, list) and len(row) == size for row in level):
            raise InvalidError(
                f"nested data must have shape {list(shape)}, but not every list at depth {axis} "
                f"has {size} items"
            )
        level = [item for row in level for item in row]
    return level


def _element(data_type: DataType, index: int, value: object) -> float:
    """Return one JSON value as a number, or raise if the data type cannot hold it."""

    def refuse(reason: str) -> InvalidError:
        return InvalidError(f"value {index} is {shown(value)}; {reason}")

    if data_type is DataType.BOOL and isinstance(value, bool):
        return value
    try:
        number = read_number(value)
    except ValueError as error:
        raise refuse(str(error)) from None
    if data_type.is_float:
        if math.isfinite(number) and math.isinf(data_type.convert(number)):
            largest = float(np.finfo(data_type.numpy).max)
            raise refuse(f'{data_type} ends at ±{largest:.7g}; write "Infinity" if that is meant')
        return number
    low, high = data_type.bounds
    if not low <= number <= high or number != int(number):
        raise refuse(f"{data_type} holds integers from {low} to {high}")
    if isinstance(number, float) and abs(number) > _LARGEST_EXACT_INTEGER:
        raise refuse("it may have been rounded; write an integer beyond 2^53 as a decimal string")
    return int(number)


def _elements(data_type: DataType, values: list[Any]) -> Array:
    """Convert JSON values to an array of the data type.

    Plain numbers in range are converted together; otherwise each value is checked on its own.
    """
    kinds = set(map(type, values))
    low, high = data_type.bounds
    if data_type.is_float:
        high = float(np.finfo(data_type.numpy).max)
        low, kinds = -high, kinds - {float}
    if not (kinds <= {int} and low <= min(values, default=0) and max(values, default=0) <= high):
        values = [_element(data_type, index, value) for index, value in enumerate(values)]
    return np.array(values, np.float64 if data_type.is_float else data_type.numpy).astype(
        data_type.numpy
    )
