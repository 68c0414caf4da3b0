"""Tensors that stay on the device."""

from collections.abc import Mapping
from typing import NoReturn

from webnn_server.app.library.errors import InvalidError
from webnn_server.app.library.link import Channel, Handle
from webnn_server.app.library.transport import Request
from webnn_server.app.library.values import MLOperandDataType
from webnn_server.ops.tensor import DataType, Descriptor


class MLTensor:
    """A tensor on the device. It is freed by `destroy()`, or when nothing refers to it."""

    __slots__ = ("__weakref__", "_data_type", "_handle", "_shape", "readable", "writable")

    def __init__(
        self,
        handle: Handle,
        data_type: MLOperandDataType,
        shape: tuple[int, ...],
        readable: bool = True,
        writable: bool = True,
    ) -> None:
        self._handle, self._data_type, self._shape = handle, data_type, shape
        self.readable, self.writable = readable, writable

    @property
    def data_type(self) -> MLOperandDataType:
        """The type of its elements."""
        return self._data_type

    @property
    def shape(self) -> tuple[int, ...]:
        """Its size along each axis."""
        return self._shape

    @property
    def _descriptor(self) -> Descriptor:
        return Descriptor(DataType(self._data_type), self._shape)

    def destroy(self) -> None:
        """Free its memory. A second call does nothing."""
        self._handle.free()

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise InvalidError("an MLTensor is on the device; context.read_tensor gives its values")

    def __repr__(self) -> str:
        return f"<MLTensor {self._descriptor}{', destroyed' * self._handle.is_freed}>"


def new_tensor(channel: Channel, descriptor: Descriptor, usage: Mapping[str, bool]) -> MLTensor:
    """Create a tensor of zeros. `usage` has the keys `readable` and `writable`."""
    described = descriptor.to_json()
    header = {"op": "createTensor", "descriptor": described, "extensions": True, **usage}
    (handle,), _ = channel.create([Request(header)], "tensor")
    return MLTensor(handle, described["dataType"], descriptor.shape, **usage)
