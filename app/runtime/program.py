"""A graph on the device: an executable for each of its plans. For the device thread only."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.compiler.plans import one_too_many
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.bindings import Buffers
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.executable import Executable
from webnn_server.app.runtime.native import Dispatch, encode
from webnn_server.app.runtime.scratch import Needs, Scratch
from webnn_server.app.runtime.slices import Task, Turns
from webnn_server.app.runtime.weights import Weight, Weights
from webnn_server.ops.sizes import Trace

Tensors = Mapping[str, Tensor]
Data = Mapping[int, NDArray[np.uint8]]  # the bytes of some buffers


def count_in(data: Data, plan: Plan, name: str) -> int:
    return int(data[plan.outputs[name].count_buffer or 0].view(np.uint32)[0])


def tensor_in(data: Data, plan: Plan, name: str) -> Tensor:
    described = plan.results[name]
    tensor = Tensor.from_bytes(described, data[plan.outputs[name].buffer])
    if described.counted_axis is None:
        return tensor
    before = (slice(None),) * described.counted_axis
    return Tensor(tensor.data_type, tensor.array[(*before, slice(count_in(data, plan, name)))])


class _Call(NamedTuple):
    executable: Executable
    dispatches: list[Dispatch]
    buffers: Buffers
    readable: Buffers  # those to read outputs from
    borrowed: Needs


class Program:
    """Each method that runs it takes a plan that was loaded, at the sizes of the call."""

    def __init__(self, device: Device, weights: Weights, scratch: Scratch, turns: Turns) -> None:
        self._device, self._weights, self._scratch, self._turns = device, weights, scratch, turns
        self._uses, self._is_unwanted = 0, False
        self._executables: OrderedDict[Trace, Executable] = OrderedDict()

    def __contains__(self, plan: Plan) -> bool:
        return plan.trace in self._executables

    @property
    def weights(self) -> list[Weight]:
        """Once for each time that it holds them."""
        return [weight for each in self._executables.values() for weight in each.weights.values()]

    @property
    def own_bytes(self) -> int:
        return sum(each.own_bytes for each in self._executables.values())

    @property
    def host_bytes(self) -> int:
        return sum(each.host_bytes for each in self._executables.values())

    @property
    def is_in_use(self) -> bool:
        return self._uses > 0

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Nothing of it is freed meanwhile, whether it makes room or lets other jobs run."""
        self._uses += 1
        try:
            yield
        finally:
            self._uses -= 1
            if self._is_unwanted:
                self.destroy()

    def load(self, plan: Plan, constants: Tensors, owner: str, *, keep: bool = True) -> None:
        """`owner` and `keep` are as for `Weights`."""
        if plan in self:
            return
        with self.in_use():
            weights = self._weights.acquire(plan, constants, owner, keep=keep)
            self._is_unwanted = False
        try:
            self._executables[plan.trace] = Executable(self._device, plan, weights)
        except BaseException:
            self._weights.release(weights.values())
            raise
        while not self.is_in_use and (spare := one_too_many(list(self._executables))):
            self._unload(spare)

    def _unload(self, trace: Trace) -> None:
        executable = self._executables.pop(trace)
        executable.destroy()
        self._weights.release(executable.weights.values())

    def destroy(self) -> None:
        self._is_unwanted = self.is_in_use
        if self._is_unwanted:
            return
        for trace in list(self._executables):
            self._unload(trace)
        self._scratch.forget(self)

    def _prepare(self, plan: Plan, feeds: Tensors, ports: Buffers) -> _Call:
        """Inputs and outputs that are not among the caller's `ports` are scratch too."""
        executable = self._executables[plan.trace]
        self._executables.move_to_end(plan.trace)
        slots, sizes = executable.slots, plan.sizes
        if ports:
            slots = {number: slot for number, slot in slots.items() if number not in ports}
        needs = {slot: sizes[number] for number, slot in slots.items()}
        readable = {n: slots[n] for n in plan.sizes_by_role["output"] if n in slots}
        if not self._device.shares_host_memory:
            readable = {number: ("staging", rank) for number, (_, rank) in readable.items()}
            needs |= {slot: sizes[number] for number, slot in readable.items()}
        self._turns.await_room(sum(needs.values()))
        scratch = self._scratch.borrow(self, needs)
        buffers = {number: scratch[slot] for number, slot in slots.items()} | dict(ports)
        for name, port in plan.inputs.items():
            if port.buffer not in ports:
                self._device.write(buffers[port.buffer], feeds[name].to_bytes())
        staging = {number: scratch[slot] for number, slot in readable.items()}
        return _Call(executable, executable.dispatches(plan, buffers), buffers, staging, needs)

    def run(self, plan: Plan, feeds: Tensors, ports: Buffers) -> Data:
        """Short work is one submit, awaited only if there are outputs that `ports` leaves out."""
        with self.in_use():
            call = self._prepare(plan, feeds, ports)
            if plan.work <= call.executable.pace.most_in_one_submit:
                return self._finish(plan, call, call.dispatches)
            with ExitStack() as ending:
                self._run_in_slices(plan, call, ending)
                return self._finish(plan, call, [])

    def _finish(self, plan: Plan, call: _Call, dispatches: list[Dispatch]) -> Data:
        buffers, readable = call.buffers, call.readable
        sizes = {number: plan.sizes[number] for number in readable}
        with self._device.commands() as encoder:
            encode(encoder, dispatches)
            for number, size in sizes.items():
                if readable[number] is not buffers[number]:
                    encoder.copy_buffer_to_buffer(buffers[number], 0, readable[number], 0, size)
        copies = self._device.read([(readable[number], size) for number, size in sizes.items()])
        data = dict(zip(sizes, copies, strict=True))
        plan.check_verdict(data)
        return data

    def _run_in_slices(
        self, plan: Plan, call: _Call, ending: ExitStack, times: list[float] | None = None
    ) -> None:
        """Other jobs may run in between. The call's buffers then last until `ending` is left."""
        borrowed = list(call.borrowed)

        def between() -> None:
            if self._turns.should_pause():
                for buffer in self._scratch.take(self, borrowed):
                    ending.callback(self._device.destroy_buffer, buffer)
                borrowed.clear()
                self._turns.pause()
                call.executable.set_sizes(plan)  # another call may have had other sizes

        tasks = [Task.of(at, step, plan.evaluate) for at, step in enumerate(plan.steps)]
        call.executable.pace.run([tasks[at] for at in plan.order], call.dispatches, between, times)

    def compute(
        self, plan: Plan, feeds: Tensors, ports: Buffers | None = None
    ) -> dict[str, Tensor]:
        """To host tensors. `ports` has the inputs that are on the device already."""
        data = self.run(plan, feeds, ports or {})
        return {name: tensor_in(data, plan, name) for name in plan.outputs}

    def profile(self, plan: Plan, feeds: Tensors, ports: Buffers) -> list[float]:
        """Each step's time on the device, in milliseconds."""
        times = [0.0] * len(plan.steps)
        with self.in_use(), ExitStack() as ending:
            self._run_in_slices(plan, self._prepare(plan, feeds, ports), ending, times)
        return times
