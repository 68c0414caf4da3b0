"""Compiling a shader before any program needs it. For the device thread only."""

import wgpu

from webnn_server.app.runtime.device import Device
from webnn_server.shaders.kernel import Kernel

_STAND_IN_BYTES = 256


def precompile(device: Device, kernel: Kernel, following: Kernel | None = None) -> None:
    """Compile a kernel's shader, and meanwhile create the pipeline of the `following` one.

    Software drivers compile at the first dispatch, so this dispatches with every parameter zero:
    then there are no threads, and small stand-ins will do for the buffers.
    """
    if not device.pipelines.missing([kernel]):
        return
    pipeline, layout = device.pipelines.get(kernel), device.pipelines.layout(kernel)
    parameters = device.allocate(
        _STAND_IN_BYTES + 16 * len(kernel.parameters), wgpu.BufferUsage.UNIFORM
    )
    written, read = device.create_buffer(_STAND_IN_BYTES), device.create_buffer(_STAND_IN_BYTES)
    try:
        buffers = [parameters, *[written] * len(kernel.writes), *[read] * len(kernel.reads)]
        entries = [{"binding": slot, "resource": buffer} for slot, buffer in enumerate(buffers)]
        with device.commands() as encoder:
            compute = encoder.begin_compute_pass()
            compute.set_pipeline(pipeline)
            compute.set_bind_group(
                0, device.handle.create_bind_group(layout=layout, entries=entries)
            )
            compute.dispatch_workgroups(1)
            compute.end()
        if following is not None:
            device.pipelines.prepare(following)
        device.wait()
    finally:
        for buffer in (parameters, written, read):
            device.destroy_buffer(buffer)
