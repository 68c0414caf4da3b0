"""Running loaded plans: lending them buffers, submitting their commands, and reading results.

One call is one `Run`. A batch is several, with copies in between. For the device thread only.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import wgpu
from numpy.typing import NDArray

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.bindings import Buffers, submit
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.executable import Executable
from webnn_server.app.runtime.native import Command, Copy, Dispatch
from webnn_server.app.runtime.scratch import Scratch, Slot
from webnn_server.app.runtime.slices import COPY_TASK, MOST_DISPATCHES, Slices, SubmitSlicer, Task

Data = Mapping[int, NDArray[np.uint8]]  # the bytes of some buffers, by number


def count_in(data: Data, plan: Plan, name: str) -> int:
    """Return the length that the data gave an output's counted axis."""
    return int(data[plan.outputs[name].count_buffer or 0].view(np.uint32)[0])


def tensor_in(data: Data, plan: Plan, name: str) -> Tensor:
    """Return an output that was read back, without the padding of a counted axis."""
    described = plan.results[name]
    tensor = Tensor.from_bytes(described, data[plan.outputs[name].buffer])
    if described.counted_axis is None:
        return tensor
    before = (slice(None),) * described.counted_axis
    return Tensor(tensor.data_type, tensor.array[(*before, slice(count_in(data, plan, name)))])


class Run:
    """One plan with one call's data. It reads back the `wanted` buffers and the rules' verdict.

    `ports` has the caller's own buffers, by number. All others are scratch.
    """

    def __init__(
        self,
        device: Device,
        executable: Executable,
        plan: Plan,
        feeds: Mapping[str, Tensor],
        ports: Buffers,
        wanted: Collection[int],
    ) -> None:
        self.plan, self.executable = plan, executable
        self.buffers = dict(ports)
        self.dispatches: list[Dispatch] = []
        self._device, self._feeds, sizes = device, feeds, plan.sizes
        self._slots = {n: slot for n, slot in executable.slots.items() if n not in ports}
        self.needs = {slot: sizes[number] for number, slot in self._slots.items()}
        self._read_from = {n: self._slots[n] for n in (*wanted, *plan.verdict_buffers)}
        if not device.shares_host_memory:
            self._read_from = {n: ("staging", rank) for n, (_, rank) in self._read_from.items()}
            self.needs |= {slot: sizes[number] for number, slot in self._read_from.items()}
        self.readable: dict[int, wgpu.GPUBuffer] = {}

    def bind(self, lent: Mapping[Slot, wgpu.GPUBuffer]) -> None:
        """Take the lent buffers, upload the inputs on the host, and make the dispatches."""
        self.buffers |= {number: lent[slot] for number, slot in self._slots.items()}
        self.readable = {number: lent[slot] for number, slot in self._read_from.items()}
        for name, port in self.plan.inputs.items():
            if port.buffer in self._slots and name in self._feeds:
                self._device.write_tensor(self.buffers[port.buffer], self._feeds[name])
        self.dispatches = self.executable.dispatches(self.plan, self.buffers)

    def tasks(self) -> list[Task]:
        """Describe each of `dispatches` for the slicer."""
        plan, parameters = self.plan, self.executable.parameters
        by_step = [Task.of(parameters, at, x, plan.evaluate) for at, x in enumerate(plan.steps)]
        return [by_step[at] for at in plan.order]

    def staging_copies(self) -> list[Copy]:
        sources = ((self.buffers[n], x, self.plan.sizes[n]) for n, x in self.readable.items())
        return [Copy(source, 0, x, 0, size) for source, x, size in sources if source is not x]


class Stretch(NamedTuple):
    """Some of one run's dispatches."""

    run: Run
    places: slice


# Orders the work of some runs, once they have their buffers.
Schedule = Callable[[], Sequence[Stretch | list[Copy]]]


def execute(
    device: Device,
    scratch: Scratch,
    user: Hashable,
    slicer: SubmitSlicer,
    runs: Sequence[Run],
    schedule: Schedule,
    times: list[float] | None = None,
) -> Slices[list[Data]]:
    """Carry out some runs, and return what each has read back. Short work is one submit.

    With `times`, each step's milliseconds are added to it.
    """
    work = sum(run.plan.work for run in runs)
    has_many = any(run.plan.dispatches > MOST_DISPATCHES for run in runs)
    is_long = times is not None or has_many or work > slicer.most_in_one_submit
    needs = {slot: size for run in runs for slot, size in run.needs.items()}
    workspace = yield from scratch.borrow(user, needs, is_long=is_long)
    try:
        for run in runs:
            run.bind(workspace.buffers)
        parts = schedule()
        commands: list[Command] = []
        for part in parts:
            commands += part.run.dispatches[part.places] if isinstance(part, Stretch) else part
        if is_long:
            with scratch.budget.long_job():
                for _ in slicer.run(_tasks(runs, parts), commands, times):
                    yield None
                    for run in runs:  # another call may have run the plan at other sizes
                        run.executable.parameters.set_sizes(run.plan.evaluate)
            commands = []
        submit(device, [*commands, *(copy for run in runs for copy in run.staging_copies())])
        return _read(device, runs, work)
    finally:
        scratch.give_back(workspace)


def _tasks(runs: Sequence[Run], parts: Sequence[Stretch | list[Copy]]) -> list[Task]:
    by_run, tasks = {run: run.tasks() for run in runs}, []
    for x in parts:
        tasks += by_run[x.run][x.places] if isinstance(x, Stretch) else [COPY_TASK] * len(x)
    return tasks


def _read(device: Device, runs: Sequence[Run], work: int) -> list[Data]:
    parts = [(x, run.plan.sizes[number]) for run in runs for number, x in run.readable.items()]
    if not parts:
        device.limit_backlog(work)
    copies = iter(device.read(parts))
    return [{number: next(copies) for number in run.readable} for run in runs]
