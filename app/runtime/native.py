"""The calls that a step makes hundreds of times, made on wgpu's C library directly.

Its Python wrappers take several times as long as the calls themselves.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple, cast

import wgpu
from wgpu.backends.wgpu_native import GPUBindGroup, ffi, lib
from wgpu.backends.wgpu_native._api import libf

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
