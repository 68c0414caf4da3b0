"""Python's and NumPy's values, as tensors and descriptors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from webnn_server.app.errors import shown
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.library.errors import InvalidError, translated
from webnn_server.ops.tensor import Array, DataType, Descriptor

MLOperandDataType = Literal[
    "float32",
    "float16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "int8",
    "uint8",
    "int4",
    "uint4",
    "int16",
    "bool",
]
DataTypeLike = MLOperandDataType | np.dtype[Any] | type[np.generic]


@dataclass(frozen=True)
class MLOperandDescriptor:
    """The data type and the shape of an operand.

    In `shape`, a string is a named dimension, and None is a size that the data decides.
    """

    data_type: MLOperandDataType
    shape: tuple[int | str | None, ...]

    def __str__(self) -> str:
        return f"{self.data_type} {list(self.shape)}"


def descriptor_from_json(described: Mapping[str, Any]) -> MLOperandDescriptor:
    """Convert the protocol's `{dataType, shape}` to a descriptor."""
    return MLOperandDescriptor(described["dataType"], tuple(described["shape"]))


def plain(value: Any) -> Any:
    """Convert NumPy's arrays, numbers and types in an argument to lists, numbers and strings."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [plain(item) for item in value]
    return value


def read_data_type(given: object) -> DataType:
    """Return the data type that a WebNN name or a NumPy type stands for."""
    try:
        return DataType(plain(given))
    except ValueError:
        message = f"the data type is {shown(plain(given))}; allowed: {', '.join(DataType)}"
        raise InvalidError(message) from None


def _as_array(value: ArrayLike, what: str) -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidError(f"{what} is not an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InvalidError(f"{what} is {shown(value)}; it should be an array of numbers")
    return array


def _is_python_value(value: object) -> bool:
    return isinstance(value, list | tuple | range) or type(value) in (bool, int, float)


def implied_data_type(value: ArrayLike, what: str) -> DataType:
    """Return the data type of a constant for which none is given."""
    array = _as_array(value, what)
    if _is_python_value(value):
        return {"f": DataType.FLOAT32, "b": DataType.UINT8}.get(array.dtype.kind, DataType.INT32)
    if array.dtype.name not in list(DataType):
        raise InvalidError(f"{what} is {array.dtype.name}, which WebNN lacks; give a data type")
    return DataType.UINT8 if array.dtype == bool else DataType(array.dtype.name)


def to_tensor(value: ArrayLike, data_type: DataType, what: str, *, casts: bool = False) -> Tensor:
    """Convert a value to a tensor of `data_type`, which may share the value's memory.

    Python's numbers take the type if they fit. An array must have it already, unless `casts` is
    set. `what` names the value in error messages.
    """
    array, wanted = _as_array(value, what), data_type.numpy
    is_bool_for_uint8 = array.dtype == bool and data_type is DataType.UINT8
    if array.dtype.newbyteorder("=") == wanted or is_bool_for_uint8:
        if data_type.bits > 4 or not array.size or _is_in_range(array, data_type):
            return Tensor(data_type, array.astype(wanted, copy=False))
    elif not (casts or _is_python_value(value)):
        raise InvalidError(
            f"{what} is {array.dtype.name}, not {data_type}; convert it with .astype('{wanted}')"
        )
    if data_type.is_float:
        with np.errstate(over="ignore"):
            rounded = array.astype(wanted)
        if np.array_equal(np.isinf(rounded), np.isinf(array)):
            return Tensor(data_type, rounded)
    elif array.dtype.kind != "f" and (not array.size or _is_in_range(array, data_type)):
        return Tensor(data_type, array.astype(wanted))
    # Convert one by one, so that an error names the value and no large integer is rounded.
    numbers = plain(list(np.asarray(value, object).flat))
    try:
        with translated():
            return Tensor.from_json(Descriptor(data_type, array.shape), numbers)
    except InvalidError as error:
        raise InvalidError(f"{what}: {error}") from None


def _is_in_range(integers: Array, data_type: DataType) -> bool:
    low, high = data_type.bounds
    return low <= int(integers.min()) and int(integers.max()) <= high
