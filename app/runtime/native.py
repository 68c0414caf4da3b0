"""The calls that a step makes every time, some by the hundred, made on wgpu's C library directly.

Its Python wrappers take several times as long as the calls themselves.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, groupby
from typing import NamedTuple, cast

import wgpu
from wgpu.backends.wgpu_native import GPUBindGroup, ffi, lib
from wgpu.backends.wgpu_native._api import from_c_string_view, libf

# A pipeline, its bind group and its grid. A plain tuple, since a call makes one for each kernel.
Dispatch = tuple[wgpu.GPUComputePipeline, wgpu.GPUBindGroup, tuple[int, int]]


class Copy(NamedTuple):
    """A copy between two buffers, in bytes that are multiples of 4."""

    source: wgpu.GPUBuffer
    source_offset: int
    target: wgpu.GPUBuffer
    target_offset: int
    size: int


Command = Dispatch | Copy


def encode(encoder: wgpu.GPUCommandEncoder, commands: Iterable[Command]) -> None:
    """Encode commands in order. wgpu reports their faults when the encoder is finished."""
    copy, native = lib.wgpuCommandEncoderCopyBufferToBuffer, encoder._internal
    for kind, alike in groupby(commands, type):
        if kind is not Copy:
            encode_pass(encoder, cast(Iterable[Dispatch], alike))
            continue
        for source, start, target, offset, size in cast(Iterable[Copy], alike):
            copy(native, source._internal, start, target._internal, offset, size)


def encode_pass(
    encoder: wgpu.GPUCommandEncoder, dispatches: Iterable[Dispatch], **options: object
) -> None:
    compute = encoder.begin_compute_pass(**options)
    native, no_offsets, current = compute._internal, ffi.NULL, None
    set_group = lib.wgpuComputePassEncoderSetBindGroup
    dispatch = lib.wgpuComputePassEncoderDispatchWorkgroups
    for pipeline, bindings, (across, down) in dispatches:
        if not across:  # a stage that is idle at these sizes
            continue
        if pipeline is not current:
            lib.wgpuComputePassEncoderSetPipeline(native, (current := pipeline)._internal)
        set_group(native, 0, bindings._internal, 0, no_offsets)
        dispatch(native, across, down, 1)
    compute.end()


def bind_group(
    device: wgpu.GPUDevice,
    layout: wgpu.GPUBindGroupLayout,
    ranges: Sequence[tuple[wgpu.GPUBuffer, int, int]],
) -> wgpu.GPUBindGroup:
    """Create a bind group from a buffer, an offset and a size for each binding."""
    entries = ffi.new("WGPUBindGroupEntry[]", len(ranges))
    for slot, (buffer, offset, size) in enumerate(ranges):
        entry = entries[slot]
        entry.binding, entry.buffer, entry.offset, entry.size = slot, buffer._internal, offset, size
    members = {"layout": layout._internal, "entryCount": len(ranges), "entries": entries}
    descriptor = ffi.new("WGPUBindGroupDescriptor *", members)
    return GPUBindGroup("", libf.wgpuDeviceCreateBindGroup(device._internal, descriptor), device)


def write_buffer(
    queue: wgpu.GPUQueue, buffer: wgpu.GPUBuffer, offset: int, data: bytes | memoryview
) -> None:
    """Queue a write of whole words."""
    source = ffi.from_buffer(data)
    libf.wgpuQueueWriteBuffer(queue._internal, buffer._internal, offset, source, len(source))


# By the ticket of each mapping that has been answered: why that failed, or "".
_mapping_faults: dict[int, str] = {}
_tickets = count(1)


@ffi.callback("void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)")  # type: ignore[untyped-decorator]
def _on_mapped(status: int, message: object, ticket: object, _: object) -> None:
    is_mapped = status == lib.WGPUMapAsyncStatus_Success
    fault = "" if is_mapped else f"could not map a buffer: {from_c_string_view(message)}"
    _mapping_faults[int(ffi.cast("uintptr_t", ticket))] = fault


@contextmanager
def mapped_for_reading(
    device: wgpu.GPUDevice, parts: Sequence[tuple[wgpu.GPUBuffer, int]]
) -> Iterator[list[memoryview]]:
    """Wait for all submitted work, and give the first bytes of these buffers until the block ends.

    This thread polls the device itself. wgpu's promises would wake another one for that.
    """
    natives = {next(_tickets): (x._internal, size) for x, size in parts}
    info = ffi.new("WGPUBufferMapCallbackInfo *")
    info.mode, info.callback = lib.WGPUCallbackMode_AllowProcessEvents, _on_mapped
    try:
        for ticket, (native, size) in natives.items():
            info.userdata1 = ffi.cast("void *", ticket)
            libf.wgpuBufferMapAsync(native, lib.WGPUMapMode_Read, 0, size, info[0])
        while not all(ticket in _mapping_faults for ticket in natives):
            libf.wgpuDevicePoll(device._internal, True, ffi.NULL)
        if fault := max(map(_mapping_faults.__getitem__, natives), default=""):
            raise RuntimeError(fault)
        yield [
            memoryview(ffi.buffer(libf.wgpuBufferGetMappedRange(native, 0, size), size))
            for native, size in natives.values()
        ]
    finally:
        for ticket, (native, _) in natives.items():
            if _mapping_faults.pop(ticket, None) == "":
                libf.wgpuBufferUnmap(native)
