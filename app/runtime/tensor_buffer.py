"""A tensor that stays on the device between dispatches. Only the device thread may call these."""

import math
from typing import NamedTuple

import wgpu

from webnn_server.app.runtime.bindings import submit
from webnn_server.app.runtime.device import Access, Device
from webnn_server.app.runtime.native import Copy
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.tensor import Descriptor
from webnn_server.shaders.storage import buffer_bytes


class Room(NamedTuple):
    """The layout of a buffer in which a tensor can grow to `capacity` rows along an axis."""

    axis: int
    capacity: int


def device_bytes(descriptor: Descriptor, room: Room | None = None) -> int:
    shape = replace_axis(descriptor.shape, *room) if room else descriptor.shape
    return buffer_bytes(math.prod(shape), descriptor.data_type.bits)


class Storage:
    """A buffer, at first all zeros, and the tensors that live in it.

    Without `room` it holds one tensor, densely. With it, each tensor is the buffer's first rows.
    """

    def __init__(self, device: Device, size: int, access: Access, room: Room | None) -> None:
        self.buffer, self.room = device.create_buffer(size, access), room
        self.tensors: set[TensorBuffer] = set()
        self.used_rows = 0  # no tensor has more


class TensorBuffer:
    """A device tensor. Only one whose storage has no room may be written."""

    def __init__(
        self,
        device: Device,
        descriptor: Descriptor,
        storage: Storage,
        *,
        readable: bool,
        writable: bool,
    ) -> None:
        self.descriptor, self.readable, self.writable = descriptor, readable, writable
        self.storage, self._device = storage, device
        storage.tensors.add(self)

    @property
    def buffer(self) -> wgpu.GPUBuffer:
        return self.storage.buffer

    def write(self, data: memoryview, offset: int) -> None:
        assert not self.storage.room
        self._device.write(self.buffer, data, offset)

    def read(self) -> memoryview:
        device, size = self._device, device_bytes(self.descriptor)
        if self.buffer.usage & wgpu.BufferUsage.MAP_READ and not self.storage.room:
            (data,) = device.read([(self.buffer, size)])
        else:
            staging = device.create_buffer(size, "staging")
            try:
                self.copy_to(staging, None)
                (data,) = device.read([(staging, size)])
            finally:
                device.destroy_buffer(staging)
        return data.data[: self.descriptor.byte_length]

    def copy_to(self, target: wgpu.GPUBuffer, room: Room | None) -> None:
        """Copy the elements to a buffer with this layout. Two rooms must have the same axis."""
        descriptor, own = self.descriptor, self.storage.room
        copies = [Copy(self.buffer, 0, target, 0, device_bytes(descriptor))]
        if either := own or room:
            runs, rows = math.prod(descriptor.shape[: either.axis]), descriptor.shape[either.axis]
            size = descriptor.byte_length // runs
            read, written = (size // rows * x.capacity if x else size for x in (own, room))
            copies = [Copy(self.buffer, n * read, target, n * written, size) for n in range(runs)]
        submit(self._device, copies)
