"""The wgpu device, its buffers and its pipelines. Only the device thread may call these.

Every use of a private part of wgpu is here or in `native`, so its version is held to one minor.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import wgpu
from numpy.typing import NDArray
from wgpu.backends.wgpu_native import lib

from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.adapters import Adapter
from webnn_server.app.runtime.copying import copy_bytes
from webnn_server.app.runtime.host_memory import host_buffer
from webnn_server.app.runtime.native import mapped_for_reading, write_buffer
from webnn_server.app.runtime.pipelines import Pipelines
from webnn_server.shaders.target import Target, Variants
from webnn_server.shaders.templates import ENVIRONMENT

# Below this size, queueing a write is quicker than waiting for a mapping.
SMALLEST_MAPPED_WRITE = 1 << 16
# The driver holds a copy of each queued write until it is done, in memory that no limit counts.
MOST_STAGED_BYTES = 16 << 20
_STAGING_OVERHEAD = 4096
# Submitted work is waited for once it adds up to this much: a few milliseconds on either kind.
_MOST_BACKLOG = {"software": 5e7, "hardware": 5e9}
_MOST_UNRECLAIMED_BYTES = 16 << 20
_OPTIONAL_FEATURES = ("subgroup", "timestamp-query", "shader-int64")
_SHARED_MEMORY = "mappable-primary-buffers"
_OLDER_MESA = re.compile(r"Mesa 2[0-4]\.")
_Usage = wgpu.BufferUsage
Access = Literal["device", "write", "read", "staging"]


def _lacks_avx512() -> bool:
    lacking = np.show_config(mode="dicts")["SIMD Extensions"].get("not found", ())
    return "X86_V4" in lacking or "AVX512_SKX" in lacking  # the name depends on NumPy's version


class Device:
    def __init__(self, adapter: Adapter, variants: Variants | None, max_pipelines: int) -> None:
        """`variants` forces one set of kernels, and the way of moving data that goes with it."""
        self.adapter = adapter
        self.live_bytes = 0
        self._has_queued_writes = False
        self._staged_bytes = self._backlog = self._unreclaimed_bytes = 0
        variants = variants or ("cpu" if adapter.is_software else "gpu")
        offered, limits = adapter.handle.features, adapter.handle.limits
        self.shares_host_memory = (
            adapter.is_software and variants == "cpu" and _SHARED_MEMORY in offered
        )
        features = [name for name in _OPTIONAL_FEATURES if name in offered]
        wanted: list[Any] = [*features, _SHARED_MEMORY] if self.shares_host_memory else features
        self.handle = adapter.handle.request_device_sync(required_features=wanted)
        self.has_timestamps = "timestamp-query" in features
        self.pipelines = Pipelines(self.handle, max_pipelines)
        self._rehearse_write()
        self.target = Target(
            variants,
            self._subgroup_size() if adapter.is_software and "subgroup" in features else None,
            limits["max-storage-buffer-binding-size"],
            adapter.max_bindings,
            limits["max-buffer-size"],
            has_int64="shader-int64" in features,
            has_slow_loads=adapter.is_software and bool(_OLDER_MESA.search(adapter.driver)),
            has_few_registers=adapter.is_software and _lacks_avx512(),
            has_subgroups="subgroup" in features,
            rounds_correctly=adapter.name.startswith("llvmpipe"),
        )

    def _rehearse_write(self) -> None:
        """Write once. wgpu's first write parses C declarations, which would delay a first call."""
        buffer = self.create_buffer(16)
        self.write(buffer, bytes(16))
        self.destroy_buffer(buffer)

    def _subgroup_size(self) -> int | None:
        """Measure the subgroup size with a shader, or return None if no tile suits it.

        Adapters report only a range, and hardware may pick another size for each shader.
        """
        module = self.handle.create_shader_module(
            code=ENVIRONMENT.get_template("kernels/subgroup_size.wgsl").render()
        )
        pipeline = self.handle.create_compute_pipeline(layout="auto", compute={"module": module})
        result = self.create_buffer(16)
        group = self.handle.create_bind_group(
            layout=pipeline.get_bind_group_layout(0), entries=[{"binding": 0, "resource": result}]
        )
        with self.commands() as encoder:
            compute = encoder.begin_compute_pass()
            compute.set_pipeline(pipeline)
            compute.set_bind_group(0, group)
            compute.dispatch_workgroups(1)
            compute.end()
        size = int(np.frombuffer(self.handle.queue.read_buffer(result), np.uint32)[0])
        self.destroy_buffer(result)
        return size if size in (4, 8, 16) else None

    @contextmanager
    def commands(self) -> Iterator[wgpu.GPUCommandEncoder]:
        """Give a command encoder, and submit it when the block ends."""
        encoder = self.handle.create_command_encoder()
        yield encoder
        self.handle.queue.submit([encoder.finish()])
        self._has_queued_writes = False

    def _submit_writes(self) -> None:
        """Flush queued writes: no mapping waits for them, and a destroyed target would abort."""
        if self._has_queued_writes:
            self.handle.queue.submit([])
            self._has_queued_writes = False

    def wait(self) -> None:
        self._submit_writes()
        self.handle._poll_wait()  # the public promise costs a thread hop
        self._staged_bytes = self._backlog = self._unreclaimed_bytes = 0

    def limit_backlog(self, work: int) -> None:
        """Count work that nobody waits for, and wait once there is more than a little of it.

        Otherwise it would pile up in the driver, out of the scheduler's reach.
        """
        self._backlog += work
        if self._backlog > _MOST_BACKLOG["software" if self.adapter.is_software else "hardware"]:
            self.wait()

    def reclaim(self) -> None:
        """Have the driver free destroyed buffers, if they are many. It does so only when polled."""
        if self._unreclaimed_bytes > _MOST_UNRECLAIMED_BYTES:
            self.wait()

    def timestamp_period(self) -> float:
        """Return the nanoseconds in a tick. wgpu-py has no wrapper for this."""
        return float(lib.wgpuQueueGetTimestampPeriod(self.handle.queue._internal))

    def allocate(self, size: int, usage: int) -> wgpu.GPUBuffer:
        buffer = self.handle.create_buffer(size=size, usage=usage)
        self.live_bytes += size
        return buffer

    def create_buffer(self, size: int, host_access: Access = "device") -> wgpu.GPUBuffer:
        """Create a storage buffer, which the host maps directly where that costs no speed."""
        if host_access == "staging":
            return self.allocate(size, _Usage.MAP_READ | _Usage.COPY_DST)
        usage = _Usage.STORAGE | _Usage.COPY_SRC | _Usage.COPY_DST
        if self.shares_host_memory:
            usage |= {"device": 0, "write": _Usage.MAP_WRITE, "read": _Usage.MAP_READ}[host_access]
        return self.allocate(size, usage)

    def destroy_buffer(self, buffer: wgpu.GPUBuffer) -> None:
        """Free a buffer. Any later use of it aborts the process, so drop every reference."""
        self._submit_writes()
        buffer.destroy()
        self.live_bytes -= buffer.size
        self._unreclaimed_bytes += buffer.size

    def write_tensor(self, buffer: wgpu.GPUBuffer, tensor: Tensor) -> None:
        """Write a host tensor. A large one that repeats one value is never expanded whole."""
        size, bits = tensor.descriptor.byte_length, tensor.data_type.bits
        if size <= MOST_STAGED_BYTES or not tensor.is_filled:
            self.write(buffer, tensor.to_bytes())
            return
        values = np.broadcast_to(tensor.array.flat[:1], MOST_STAGED_BYTES * 8 // bits)
        piece = Tensor(tensor.data_type, values).to_bytes()
        for offset in range(0, size, len(piece)):
            self.write(buffer, piece[: size - offset], offset)

    def write(self, buffer: wgpu.GPUBuffer, data: bytes | memoryview, offset: int = 0) -> None:
        """Write at a multiple of 8, padding the data with zeros to a whole word."""
        if len(data) % 4:
            data = bytes(data) + bytes(-len(data) % 4)
        if buffer.usage & _Usage.MAP_WRITE and len(data) >= SMALLEST_MAPPED_WRITE:
            self._submit_writes()
            buffer.map_sync(wgpu.MapMode.WRITE)
            # write_mapped would copy on one core, holding the GIL.
            copy_bytes(buffer._experimental_get_mapped_range(offset, len(data)), data)
            buffer.unmap()
        elif len(data) <= MOST_STAGED_BYTES:
            self._stage(buffer, data, offset)
        else:
            for at in range(0, len(data), MOST_STAGED_BYTES):
                self._stage(buffer, memoryview(data)[at : at + MOST_STAGED_BYTES], offset + at)

    def _stage(self, buffer: wgpu.GPUBuffer, data: bytes | memoryview, offset: int) -> None:
        if self._staged_bytes and self._staged_bytes + len(data) > MOST_STAGED_BYTES:
            self.wait()
        if len(data):
            write_buffer(self.handle.queue, buffer, offset, data)
            self._has_queued_writes = True
            self._staged_bytes += len(data) + _STAGING_OVERHEAD

    def read(self, parts: Sequence[tuple[wgpu.GPUBuffer, int]]) -> list[NDArray[np.uint8]]:
        """Copy the first bytes of mappable buffers, once all submitted work is done."""
        self._submit_writes()
        copies = [host_buffer(size) for _, size in parts]
        with mapped_for_reading(self.handle, parts) as contents:
            for copy, content in zip(copies, contents, strict=True):
                copy_bytes(copy.data, content)
        return copies
