"""A plan loaded on the device. Only the device thread may call these."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import wgpu

from webnn_server.app.compiler.plan import Plan, Port, Step
from webnn_server.app.errors import NotFoundError, ServiceError
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.device import Access, Device

_UNIFORM_ALIGNMENT = 256
_MAX_TIMESTAMPS = 4096  # in one query set
# While folding, wait for the device whenever this much is waiting to be freed.
_SETUP_BATCH_BYTES = 16 << 20
_HOST_ACCESS: dict[str, Access] = {"input": "write", "output": "read"}


class UnloadedError(NotFoundError):
    """The program was destroyed while this job waited in the queue."""


class _Dispatch(NamedTuple):
    pipeline: wgpu.GPUComputePipeline
    bindings: wgpu.GPUBindGroup
    grid: tuple[int, int]


def _encode(
    encoder: wgpu.GPUCommandEncoder, dispatches: Iterable[_Dispatch], **options: object
) -> None:
    compute = encoder.begin_compute_pass(**options)
    for pipeline, bindings, grid in dispatches:
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, bindings)
        compute.dispatch_workgroups(*grid)
    compute.end()


class Program:
    """Buffers and bind groups are made once, so a compute is one submit."""

    def __init__(self, device: Device, plan: Plan, constants: Mapping[str, Tensor]) -> None:
        self.plan = plan
        self._device = device
        self._buffers: dict[int, wgpu.GPUBuffer] = {}
        self._auxiliary: list[wgpu.GPUBuffer] = []
        self._readable: dict[int, wgpu.GPUBuffer] = {}
        self._dispatches: list[_Dispatch] | None = None
        try:
            self._fold(constants)
            self._create(
                (n for n, buffer in plan.buffers.items() if buffer.role != "setup"), constants
            )
            slots = self._upload_parameters(plan.steps)
            self._dispatches = [
                self._bind(s, slot) for s, slot in zip(plan.steps, slots, strict=True)
            ]
        except BaseException:
            self.destroy()
            raise

    def _create(self, numbers: Iterable[int], constants: Mapping[str, Tensor]) -> None:
        for number in numbers:
            if number not in self._buffers:
                spec = self.plan.buffers[number]
                access = "write" if spec.constant else _HOST_ACCESS.get(spec.role, "device")
                self._buffers[number] = self._device.create_buffer(spec.size, access)
                if spec.constant:
                    self._device.write(self._buffers[number], constants[spec.constant].to_bytes())

    def _upload_parameters(self, steps: Sequence[Step]) -> list[dict[str, object]]:
        """Put all the steps' parameters in one uniform buffer, and give each one's range."""
        blocks = [np.array(step.kernel.parameters, np.uint32).tobytes() for step in steps]
        blocks = [block + bytes(-len(block) % _UNIFORM_ALIGNMENT) for block in blocks]
        if not blocks:
            return []
        usage = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
        buffer = self._device.allocate(sum(map(len, blocks)), usage)
        self._auxiliary.append(buffer)
        self._device.write(buffer, b"".join(blocks))
        ends = np.cumsum([len(block) for block in blocks]).tolist()
        return [
            {"buffer": buffer, "offset": end - len(block), "size": len(block)}
            for block, end in zip(blocks, ends, strict=True)
        ]

    def _bind(self, step: Step, parameters: dict[str, object]) -> _Dispatch:
        pipeline, layout = self._device.pipeline(step.kernel)
        resources = [parameters] + [
            {
                "buffer": self._buffers[binding.buffer],
                "offset": binding.offset,
                "size": binding.size,
            }
            for binding in step.kernel.writes + step.kernel.reads
        ]
        entries = [
            {"binding": slot, "resource": resource} for slot, resource in enumerate(resources)
        ]
        bindings = self._device.handle.create_bind_group(layout=layout, entries=entries)
        return _Dispatch(pipeline, bindings, step.kernel.grid)

    def _fold(self, constants: Mapping[str, Tensor]) -> None:
        """Run the setup, holding each raw constant on the device only while it is needed."""
        setup = self.plan.setup
        last_use = {number: at for at, step in enumerate(setup) for number in step.buffers}
        freed = 0
        for at, (step, slot) in enumerate(zip(setup, self._upload_parameters(setup), strict=True)):
            self._create(step.buffers, constants)
            with self._device.commands() as encoder:
                _encode(encoder, [self._bind(step, slot)])
            for number in step.buffers:
                if last_use[number] == at and self.plan.buffers[number].role == "setup":
                    freed += self._buffers[number].size
                    self._device.destroy_buffer(self._buffers.pop(number))
            if freed > _SETUP_BATCH_BYTES:
                self._device.wait()
                freed = 0

    def _live_dispatches(self) -> list[_Dispatch]:
        # Touching a destroyed buffer would abort the process.
        if self._dispatches is None:
            raise UnloadedError("the graph has been unloaded")
        return self._dispatches

    def _write(self, feeds: Mapping[str, Tensor]) -> None:
        for name, port in self.plan.inputs.items():
            self._device.write(self._buffers[port.buffer], feeds[name].to_bytes())

    def _stage_for_reading(self, encoder: wgpu.GPUCommandEncoder, number: int) -> wgpu.GPUBuffer:
        buffer = self._buffers[number]
        if self._device.shares_host_memory:
            return buffer
        if number not in self._readable:
            self._readable[number] = self._device.create_staging(buffer.size)
            self._auxiliary.append(self._readable[number])
        encoder.copy_buffer_to_buffer(buffer, 0, self._readable[number], 0, buffer.size)
        return self._readable[number]

    def compute(self, feeds: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """From host tensors to host tensors."""
        dispatches = self._live_dispatches()
        self._write(feeds)
        ports = self.plan.outputs
        numbers = [
            n for port in ports.values() for n in (port.buffer, port.count_buffer) if n is not None
        ]
        with self._device.commands() as encoder:
            _encode(encoder, dispatches)
            readable = [self._stage_for_reading(encoder, number) for number in numbers]
        data = dict(zip(numbers, self._device.read(readable), strict=True))

        def result(port: Port) -> Tensor:
            tensor = Tensor.from_bytes(port.descriptor, data[port.buffer])
            if port.count_buffer is None:
                return tensor
            count = int(data[port.count_buffer].view(np.uint32)[0])
            before = (slice(None),) * (port.descriptor.counted_axis or 0)
            return Tensor(tensor.data_type, tensor.array[(*before, slice(count))])

        return {name: result(port) for name, port in ports.items()}

    def dispatch(
        self, inputs: Mapping[str, wgpu.GPUBuffer], outputs: Mapping[str, wgpu.GPUBuffer]
    ) -> None:
        """From device buffers to device buffers, each of `buffer_bytes`. It does not wait."""
        dispatches = self._live_dispatches()
        with self._device.commands() as encoder:
            for name, port in self.plan.inputs.items():
                own = self._buffers[port.buffer]
                encoder.copy_buffer_to_buffer(inputs[name], 0, own, 0, own.size)
            _encode(encoder, dispatches)
            for name, port in self.plan.outputs.items():
                own = self._buffers[port.buffer]
                encoder.copy_buffer_to_buffer(own, 0, outputs[name], 0, own.size)

    def profile(self, feeds: Mapping[str, Tensor]) -> list[float]:
        """Each step's time on the device, in milliseconds."""
        dispatches, device = self._live_dispatches(), self._device
        if not device.has_timestamps:
            raise ServiceError(f"the adapter has no timestamp queries: {device.adapter}")
        self._write(feeds)
        times: list[float] = []
        for first in range(0, len(dispatches), _MAX_TIMESTAMPS // 2):
            times += self._timed(dispatches[first : first + _MAX_TIMESTAMPS // 2])
        return times

    def _timed(self, dispatches: list[_Dispatch]) -> list[float]:
        device, count = self._device, 2 * len(dispatches)
        queries = device.handle.create_query_set(type="timestamp", count=count)
        resolved = device.allocate(
            8 * count, wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC
        )
        with device.commands() as encoder:
            for at, dispatch in enumerate(dispatches):
                writes = {
                    "query_set": queries,
                    "beginning_of_pass_write_index": 2 * at,
                    "end_of_pass_write_index": 2 * at + 1,
                }
                _encode(encoder, [dispatch], timestamp_writes=writes)
            encoder.resolve_query_set(queries, 0, count, resolved, 0)
        ticks = np.frombuffer(device.handle.queue.read_buffer(resolved), np.int64)
        device.destroy_buffer(resolved)
        times: list[float] = (
            (ticks[1::2] - ticks[0::2]) * device.timestamp_period() / 1e6
        ).tolist()
        return times

    def destroy(self) -> None:
        self._dispatches = None
        # A write still queued for a destroyed buffer would abort the next submit.
        self._device.handle.queue.submit([])
        for buffer in (*self._buffers.values(), *self._auxiliary):
            self._device.destroy_buffer(buffer)
        self._buffers, self._auxiliary, self._readable = {}, [], {}
