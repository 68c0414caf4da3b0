"""A graph on the device: an executable for each of its plans. For the device thread only."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.compiler.plans import one_too_many
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.bindings import Buffers, Dispatch, encode
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.executable import Executable
from webnn_server.app.runtime.scratch import Scratch
from webnn_server.app.runtime.timing import milliseconds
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


class Program:
    """Each method that runs it takes a plan that was loaded, at the sizes of the call."""

    def __init__(self, device: Device, weights: Weights, scratch: Scratch) -> None:
        self.is_in_use = False  # while it makes room, it must not be what gives way
        self._device, self._weights, self._scratch = device, weights, scratch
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

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.is_in_use = True
        try:
            yield
        finally:
            self.is_in_use = False

    def load(self, plan: Plan, constants: Tensors, owner: str, *, keep: bool = True) -> None:
        """`owner` and `keep` are as for `Weights`."""
        if plan in self:
            return
        with self.in_use():
            weights = self._weights.acquire(plan, constants, owner, keep=keep)
        try:
            self._executables[plan.trace] = Executable(self._device, plan, weights)
        except BaseException:
            self._weights.release(weights.values())
            raise
        if spare := one_too_many(list(self._executables)):
            self._unload(spare)

    def _unload(self, trace: Trace) -> None:
        executable = self._executables.pop(trace)
        executable.destroy()
        self._weights.release(executable.weights.values())

    def destroy(self) -> None:
        for trace in list(self._executables):
            self._unload(trace)
        self._scratch.forget(self)

    def _prepare(
        self, plan: Plan, feeds: Tensors, ports: Buffers
    ) -> tuple[list[Dispatch], Buffers, Buffers]:
        """The dispatches, their buffers, and those to read outputs from.

        Inputs and outputs that are not among the caller's `ports` are scratch too.
        """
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
        with self.in_use():
            scratch = self._scratch.borrow(self, needs)
        buffers = {number: scratch[slot] for number, slot in slots.items()} | dict(ports)
        for name, port in plan.inputs.items():
            if port.buffer not in ports:
                self._device.write(buffers[port.buffer], feeds[name].to_bytes())
        staging = {number: scratch[slot] for number, slot in readable.items()}
        return executable.dispatches(plan, buffers), buffers, staging

    def run(self, plan: Plan, feeds: Tensors, ports: Buffers) -> Data:
        """In one submit. It waits only if there are outputs to read, which `ports` leaves out."""
        dispatches, buffers, readable = self._prepare(plan, feeds, ports)
        sizes = {number: plan.sizes[number] for number in readable}
        with self._device.commands() as encoder:
            encode(encoder, dispatches)
            for number, size in sizes.items():
                if readable[number] is not buffers[number]:
                    encoder.copy_buffer_to_buffer(buffers[number], 0, readable[number], 0, size)
        copies = self._device.read([(readable[number], size) for number, size in sizes.items()])
        return dict(zip(sizes, copies, strict=True))

    def compute(
        self, plan: Plan, feeds: Tensors, ports: Buffers | None = None
    ) -> dict[str, Tensor]:
        """To host tensors. `ports` has the inputs that are on the device already."""
        data = self.run(plan, feeds, ports or {})
        return {name: tensor_in(data, plan, name) for name in plan.outputs}

    def profile(self, plan: Plan, feeds: Tensors, ports: Buffers) -> list[float]:
        """Each step's time on the device, in milliseconds."""
        dispatches, _, _ = self._prepare(plan, feeds, ports)
        times = [0.0] * len(plan.steps)
        for at, time in zip(plan.order, milliseconds(self._device, dispatches), strict=True):
            times[at] += time
        return times
