"""The most arithmetic and memory traffic that simple shaders reach on a device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import wgpu

from benchmarks.rounds import timed

_WORKGROUP = 256
_BUFFER_BYTES = 128 << 20  # what every device can bind
_BUFFERS = 4  # together they are larger than any cache
_SECONDS = 0.05  # of one submit: long beside its overhead, and short beside a watchdog
_CHAINS, _STEPS, _ITERATIONS = 6, 8, 64
_ARITHMETIC_GROUPS = 1024
_LOADS = 16  # of a vec4, by each thread

_HEAD = f"""
@group(0) @binding(0) var<storage, read_write> data: array<vec4f>;
@compute @workgroup_size({_WORKGROUP})
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {{
"""
# No sum is negative, so nothing is stored. The driver cannot know that.
_TAIL = "if (sum.x + sum.y + sum.z + sum.w < 0.0) { data[thread] = sum; } }"


class Peaks(NamedTuple):
    """What a device does in a second."""

    operations: float  # in float32, two for each multiply-add
    bytes: float


def _arithmetic(multiply_add: str) -> str:
    """Write a shader of independent chains. `multiply_add` spells one step of `x`."""
    chains = [f"x{chain}" for chain in range(_CHAINS)]
    starts = "".join(f"var {x} = data[thread + {at + 2}u];" for at, x in enumerate(chains))
    step = "".join(f"{x} = {multiply_add.format(x=x)};" for x in chains)
    loop = f"for (var i = 0u; i < {_ITERATIONS}u; i++) {{ {step * _STEPS} }}"
    factors = "let a = data[thread]; let b = data[thread + 1u];"
    return f"{_HEAD} {factors} {starts} {loop} let sum = {' + '.join(chains)}; {_TAIL}"


def _reading(across: int, along: int) -> str:
    """Write a shader that sums a buffer, with these steps between threads and between loads."""
    first = f"let first = group.x * {_WORKGROUP * _LOADS}u + thread * {across}u;"
    loads = " + ".join(f"data[first + {load * along}u]" for load in range(_LOADS))
    return f"{_HEAD} {first} let sum = {loads}; {_TAIL}"


def _dispatch_seconds(
    device: wgpu.GPUDevice, source: str, buffers: Sequence[wgpu.GPUBuffer], groups: int
) -> float:
    """Return the best time of one dispatch, among many that take the buffers in turn."""
    module = device.create_shader_module(code=source)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
    layout = pipeline.get_bind_group_layout(0)
    bindings = [
        device.create_bind_group(layout=layout, entries=[{"binding": 0, "resource": buffer}])
        for buffer in buffers
    ]

    def run(count: int) -> float:
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        for at in range(count):
            compute.set_bind_group(0, bindings[at % len(bindings)])
            compute.dispatch_workgroups(groups)
        compute.end()
        commands = encoder.finish()

        def submit_and_wait() -> None:
            device.queue.submit([commands])
            device.queue.read_buffer(buffers[0], 0, 4)

        return timed(submit_and_wait)

    count = len(buffers)
    run(count)  # a software driver compiles the shader here
    while run(count) < _SECONDS:
        count *= 2
    return min(run(count) for _ in range(5)) / count


def measure(device: wgpu.GPUDevice) -> Peaks:
    """Measure both peaks, each as the better of two spellings. For the device thread only."""
    usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
    halves = np.full(_BUFFER_BYTES // 4, 0.5, np.float32)
    buffers = [device.create_buffer_with_data(data=halves, usage=usage) for _ in range(_BUFFERS)]
    computing = min(
        _dispatch_seconds(device, _arithmetic(step), buffers[:1], _ARITHMETIC_GROUPS)
        for step in ("fma({x}, a, b)", "{x} * a + b")
    )
    groups = _BUFFER_BYTES // (16 * _LOADS * _WORKGROUP)
    reading = min(
        _dispatch_seconds(device, _reading(*steps), buffers, groups)
        for steps in ((1, _WORKGROUP), (_LOADS, 1))
    )
    for buffer in buffers:
        buffer.destroy()
    multiply_adds = _ARITHMETIC_GROUPS * _WORKGROUP * _ITERATIONS * _STEPS * _CHAINS * 4
    return Peaks(2 * multiply_adds / computing, _BUFFER_BYTES / reading)
