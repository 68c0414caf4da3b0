"""A graph on the device: an executable for each of its plans. For the device thread only."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import wgpu

from webnn_server.app.compiler.plan import Plan, Role
from webnn_server.app.compiler.plans import MAX_PLANS
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.bindings import Buffers, Dispatch, encode
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.executable import Executable
from webnn_server.app.runtime.scratch import Scratch, Slot
from webnn_server.app.runtime.timing import milliseconds
from webnn_server.app.runtime.weights import Weight, Weights
from webnn_server.ops.sizes import Trace

Tensors = Mapping[str, Tensor]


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
    def _in_use(self) -> Iterator[None]:
        self.is_in_use = True
        try:
            yield
        finally:
            self.is_in_use = False

    def load(self, plan: Plan, constants: Tensors, owner: str, *, keep: bool = True) -> None:
        """`owner` and `keep` are as for `Weights`."""
        if plan in self:
            return
        with self._in_use():
            weights = self._weights.acquire(plan, constants, owner, keep=keep)
        try:
            self._executables[plan.trace] = Executable(self._device, plan, weights)
        except BaseException:
            self._weights.release(weights.values())
            raise
        if len(self._executables) > MAX_PLANS:
            self._unload_oldest()

    def _unload_oldest(self) -> None:
        _, executable = self._executables.popitem(last=False)
        executable.destroy()
        self._weights.release(executable.weights.values())

    def destroy(self) -> None:
        while self._executables:
            self._unload_oldest()
        self._scratch.forget(self)

    def _prepare(
        self, plan: Plan, ports: Buffers | None = None
    ) -> tuple[list[Dispatch], Buffers, Buffers]:
        """The dispatches, their buffers, and those to read outputs from.

        Without `ports` from the caller, inputs and outputs are scratch too.
        """
        executable = self._executables[plan.trace]
        self._executables.move_to_end(plan.trace)
        roles: tuple[Role, ...] = ("intermediate",) if ports else tuple(executable.slots)
        slots = {number: slot for role in roles for number, slot in executable.slots[role].items()}
        sizes = {number: n for role in roles for number, n in plan.sizes_by_role[role].items()}
        readable: dict[int, Slot] = {} if ports else executable.slots["output"]
        if not self._device.shares_host_memory:
            readable = {number: ("staging", rank) for number, (_, rank) in readable.items()}
        needs = {slot: sizes[number] for number, slot in (*slots.items(), *readable.items())}
        with self._in_use():
            scratch = self._scratch.borrow(self, needs)
        buffers = {number: scratch[slot] for number, slot in slots.items()} | dict(ports or {})
        staging = {number: scratch[slot] for number, slot in readable.items()}
        return executable.dispatches(plan, buffers), buffers, staging

    def _write(self, plan: Plan, feeds: Tensors, buffers: Buffers) -> None:
        for name, port in plan.inputs.items():
            self._device.write(buffers[port.buffer], feeds[name].to_bytes())

    def compute(self, plan: Plan, feeds: Tensors) -> dict[str, Tensor]:
        """From host tensors to host tensors, in one submit."""
        dispatches, buffers, readable = self._prepare(plan)
        self._write(plan, feeds, buffers)
        sizes = plan.sizes_by_role["output"]
        with self._device.commands() as encoder:
            encode(encoder, dispatches)
            for number, size in sizes.items():
                if readable[number] is not buffers[number]:
                    encoder.copy_buffer_to_buffer(buffers[number], 0, readable[number], 0, size)
        copies = self._device.read([(readable[number], size) for number, size in sizes.items()])
        data = dict(zip(sizes, copies, strict=True))
        outputs = {}
        for name, port in plan.outputs.items():
            tensor = Tensor.from_bytes(plan.results[name], data[port.buffer])
            if port.count_buffer is not None:
                count = int(data[port.count_buffer].view(np.uint32)[0])
                before = (slice(None),) * (port.descriptor.counted_axis or 0)
                tensor = Tensor(tensor.data_type, tensor.array[(*before, slice(count))])
            outputs[name] = tensor
        return outputs

    def dispatch(self, plan: Plan, tensors: Mapping[str, wgpu.GPUBuffer]) -> None:
        """On the caller's own buffers, one for each input and output. It does not wait."""
        ports = {
            port.buffer: tensors[name] for name, port in {**plan.inputs, **plan.outputs}.items()
        }
        dispatches, _, _ = self._prepare(plan, ports)
        with self._device.commands() as encoder:
            encode(encoder, dispatches)

    def profile(self, plan: Plan, feeds: Tensors) -> list[float]:
        """Each step's time on the device, in milliseconds."""
        dispatches, buffers, _ = self._prepare(plan)
        self._write(plan, feeds, buffers)
        times = [0.0] * len(plan.steps)
        for at, time in zip(plan.order, milliseconds(self._device, dispatches), strict=True):
            times[at] += time
        return times
