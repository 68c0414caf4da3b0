"""Uploading and packing a plan's constants. For the device thread only."""

from collections.abc import Collection, Mapping

import wgpu

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.bindings import Buffers, Parameters, submit
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.native import Dispatch
from webnn_server.app.runtime.slices import Slices, SubmitSlicer, Task

# Wait for the device whenever this much is waiting to be freed.
_BATCH_BYTES = 16 << 20


def fold(
    device: Device,
    plan: Plan,
    wanted: Collection[int],
    given: Buffers,
    data: Mapping[str, Tensor],
) -> Slices[dict[int, wgpu.GPUBuffer]]:
    """Make the `wanted` constants, holding each raw one on the device only while it is needed."""
    steps = plan.setup_for(wanted)
    last_use = {number: at for at, step in enumerate(steps) for number in step.buffers}
    made: dict[int, wgpu.GPUBuffer] = {}

    def create(number: int) -> wgpu.GPUBuffer:
        if number not in made:
            size, name = plan.buffers[number].size, plan.buffers[number].constant
            made[number] = device.create_buffer(size, "device" if name is None else "write")
            if name is not None:
                device.write_tensor(made[number], data[name])
        return made[number]

    # Steps go to the device in batches, since an upload has to wait for all that was submitted.
    batch: list[Dispatch] = []
    spent: list[int] = []  # the buffers that no step after the batch needs

    def run_batch() -> None:
        if batch:
            submit(device, batch)
        for number in spent:
            device.destroy_buffer(made.pop(number))
        batch.clear()
        spent.clear()

    parameters = Parameters(device, [step.kernel for step in steps])
    slicer = SubmitSlicer(device)
    slight_work = slicer.most_in_one_submit
    try:
        parameters.set_sizes(plan.evaluate)
        freed = work = 0
        for at, step in enumerate(steps):
            buffers = {number: given.get(number) or create(number) for number in step.buffers}
            pipeline, group = device.pipelines.get(step.kernel), parameters.bind(at, buffers)
            dispatch = pipeline, group, parameters.grids[at]
            task = Task.of(parameters, at, step, plan.evaluate)
            if task.work > slight_work:
                run_batch()
                yield from slicer.run([task], [dispatch])
            else:
                batch.append(dispatch)
            work += task.work
            for number in step.buffers:
                if last_use[number] == at and plan.buffers[number].role == "setup":
                    freed += made[number].size
                    spent.append(number)
            if freed > _BATCH_BYTES or work > slight_work:
                run_batch()
                device.wait()
                freed = work = 0
                yield None
        run_batch()
        for number in wanted:
            create(number)
        return {number: made.pop(number) for number in wanted}
    finally:
        for buffer in (parameters.buffer, *made.values()):
            device.destroy_buffer(buffer)
