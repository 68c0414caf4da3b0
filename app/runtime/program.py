"""A graph on the device: an executable for each of its plans. For the device thread only."""

from collections import Counter
from collections.abc import Collection, Container, Hashable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.bindings import Buffers
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.executable import Executable
from webnn_server.app.runtime.native import Dispatch, encode
from webnn_server.app.runtime.scratch import Scratch
from webnn_server.app.runtime.slices import Slices, Task
from webnn_server.app.runtime.weights import Weight, Weights
from webnn_server.ops.sizes import Trace

Tensors = Mapping[str, Tensor]
Data = Mapping[int, NDArray[np.uint8]]  # the bytes of some buffers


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


class Program:
    """The loaded plans of one graph. Load and run a plan inside `using`."""

    def __init__(self, device: Device, weights: Weights, scratch: Scratch) -> None:
        self._device, self._weights, self._scratch = device, weights, scratch
        self._executables: dict[Trace, Executable] = {}
        self._uses: Counter[Trace] = Counter()

    def __contains__(self, plan: Plan) -> bool:
        return plan.trace in self._executables

    @property
    def weights(self) -> list[Weight]:
        """List its weights, once for each plan that holds them."""
        return [weight for each in self._executables.values() for weight in each.weights.values()]

    @property
    def own_bytes(self) -> int:
        return sum(each.own_bytes for each in self._executables.values())

    @property
    def is_in_use(self) -> bool:
        return bool(self._uses)

    def weight_bytes(self, with_plan: Plan | None = None) -> int:
        """Add up its distinct weights, as they will be once `with_plan` is loaded too."""
        sizes = {weight.content: weight.buffer.size for weight in self.weights}
        if with_plan:
            constants = with_plan.sizes_by_role["constant"]
            sizes |= {with_plan.buffers[n].content: size for n, size in constants.items()}
        return sum(sizes.values())

    @contextmanager
    def using(self, plan: Plan) -> Iterator[None]:
        """Keep a plan from being unloaded while other jobs run."""
        self._uses[plan.trace] += 1
        try:
            yield
        finally:
            self._uses[plan.trace] -= 1
            if not self._uses[plan.trace]:
                del self._uses[plan.trace]

    def load(self, plan: Plan, constants: Tensors, owner: Hashable, keep: bool) -> Slices[None]:
        """Put a plan and its weights on the device. `owner` and `keep` are as for `Weights`."""
        weights = yield from self._weights.acquire(plan, constants, owner, keep=keep)
        try:
            self._executables[plan.trace] = Executable(self._device, plan, weights)
        except BaseException:
            self._weights.release(weights.values())
            raise

    def unload(self, but: Container[Trace] = ()) -> None:
        """Free every plan that is not in use, and not in `but`."""
        for trace in [x for x in self._executables if x not in but and x not in self._uses]:
            executable = self._executables.pop(trace)
            executable.destroy()
            self._weights.release(executable.weights.values())

    def run(
        self,
        plan: Plan,
        feeds: Tensors,
        ports: Buffers,
        wanted: Collection[int],
        times: list[float] | None = None,
    ) -> Slices[Data]:
        """Run a loaded plan, and read back the `wanted` buffers. Short work is one submit.

        `ports` has the caller's own buffers, by number; all others are scratch. With `times`,
        each step's milliseconds are added to it.
        """
        executable, sizes = self._executables[plan.trace], plan.sizes
        slots = {number: slot for number, slot in executable.slots.items() if number not in ports}
        needs = {slot: sizes[number] for number, slot in slots.items()}
        read = [*wanted, *plan.verdict_buffers]
        staged = {} if self._device.shares_host_memory else {n: executable.slots[n] for n in read}
        needs |= {("staging", rank): sizes[number] for number, (_, rank) in staged.items()}
        is_long = times is not None or plan.work > executable.slicer.most_in_one_submit
        workspace = yield from self._scratch.borrow(self, needs, is_long=is_long)
        try:
            lent = workspace.buffers
            buffers = {number: lent[slot] for number, slot in slots.items()} | dict(ports)
            for name, port in plan.inputs.items():
                if port.buffer not in ports:
                    self._device.write_tensor(buffers[port.buffer], feeds[name])
            dispatches = executable.dispatches(plan, buffers)
            if is_long:
                yield from self._run_in_slices(plan, executable, dispatches, times)
            staging = {number: lent["staging", rank] for number, (_, rank) in staged.items()}
            return self._finish(plan, [] if is_long else dispatches, buffers, staging, read)
        finally:
            self._scratch.give_back(workspace)

    def _run_in_slices(
        self,
        plan: Plan,
        executable: Executable,
        dispatches: list[Dispatch],
        times: list[float] | None,
    ) -> Slices[None]:
        tasks = [Task.of(at, step, plan.evaluate) for at, step in enumerate(plan.steps)]
        with self._scratch.budget.long_job():
            for _ in executable.slicer.run([tasks[at] for at in plan.order], dispatches, times):
                yield None
                executable.set_sizes(plan)  # another call may have run it at other sizes

    def _finish(
        self,
        plan: Plan,
        dispatches: list[Dispatch],
        buffers: Buffers,
        staging: Buffers,
        read: list[int],
    ) -> Data:
        """Submit what is left, and read the buffers numbered in `read`."""
        sizes = plan.sizes
        with self._device.commands() as encoder:
            encode(encoder, dispatches)
            for number, stage in staging.items():
                encoder.copy_buffer_to_buffer(buffers[number], 0, stage, 0, sizes[number])
        if not read:
            self._device.limit_backlog(plan.work)
        readable = {number: staging.get(number) or buffers[number] for number in read}
        copies = self._device.read([(buffer, sizes[n]) for n, buffer in readable.items()])
        data = dict(zip(readable, copies, strict=True))
        plan.check_verdict(data)
        return data
