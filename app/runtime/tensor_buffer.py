"""A tensor that stays on the device between dispatches. Only the device thread may call these."""

from webnn_server.app.runtime.device import Access, Device
from webnn_server.ops.tensor import Descriptor
from webnn_server.shaders.storage import buffer_bytes


def device_bytes(descriptor: Descriptor) -> int:
    return buffer_bytes(descriptor.size, descriptor.data_type.bits)


class TensorBuffer:
    """A device tensor, at first all zeros. With `capacity`, its buffer has room to grow."""

    def __init__(
        self,
        device: Device,
        descriptor: Descriptor,
        *,
        readable: bool,
        writable: bool,
        capacity: int = 0,
    ) -> None:
        self.descriptor, self.readable, self.writable = descriptor, readable, writable
        access: Access = "read" if readable else "write" if writable else "device"
        self.buffer = device.create_buffer(capacity or device_bytes(descriptor), access)
        self._device = device

    def write(self, data: memoryview, offset: int) -> None:
        self._device.write(self.buffer, data, offset)

    def read(self) -> memoryview:
        device, size = self._device, device_bytes(self.descriptor)
        if device.shares_host_memory:
            (data,) = device.read([(self.buffer, size)])
        else:
            staging = device.create_buffer(size, "staging")
            try:
                with device.commands() as encoder:
                    encoder.copy_buffer_to_buffer(self.buffer, 0, staging, 0, size)
                (data,) = device.read([(staging, size)])
            finally:
                device.destroy_buffer(staging)
        return data.data[: self.descriptor.byte_length]

    def destroy(self) -> None:
        self._device.destroy_buffer(self.buffer)
