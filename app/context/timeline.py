"""A context's requests, checked and carried out in order."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.context import frames
from webnn_server.app.context.frames import CHUNK_BYTES, Frame, ProtocolError, Reply
from webnn_server.app.context.holdings import BuiltGraph, Constant, Cost, Holdings, Memory, Refused
from webnn_server.app.errors import DeviceLostError, GoneError, InvalidError, ServiceError, shown
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.check import check_counts, check_graph, descriptor_fault
from webnn_server.app.graph.documents import DescriptorDocument
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.safetensors import RawTensor
from webnn_server.app.runtime.tensor_buffer import TensorBuffer, device_bytes
from webnn_server.app.service.engine import Engine
from webnn_server.ops.tensor import Descriptor

# One job on the device thread ends after this many requests, so that other clients get a turn.
_REQUESTS_IN_A_TURN = 256
_FATAL = (ProtocolError, GoneError, DeviceLostError)


class Timeline:
    def __init__(self, engine: Engine, memory: Memory) -> None:
        self._engine = engine
        self._holdings = Holdings(engine.limits, memory)
        self._unsubmitted_bytes = 0
        # WPT expects (limit + 1) / 4 floats to be too many, so 4 must divide limit + 1.
        most = engine.max_tensor_bytes
        self.max_tensor_bytes = most if engine.limits.max_tensor_bytes else (most + 1) // 4 * 4 - 1

    async def advance(self, waiting: deque[Frame]) -> list[Reply]:
        """Take some requests from the front of `waiting`, and carry them out as one device job."""
        request, payload = waiting[0]
        if not isinstance(request, frames.Build):
            return await self._engine.run(lambda: self._take_turn(waiting))
        waiting.popleft()
        self._holdings.require_unused(request.graph)
        compiled = await asyncio.to_thread(self._compile, request, payload)
        outcome = await self._engine.run(
            lambda: self._create(
                request.graph, "OperationError", lambda: self._load(request, compiled)
            )
        )
        return [] if request.id is None else [Reply({"id": request.id, **outcome})]

    async def close(self) -> None:
        def free() -> None:
            self._holdings.destroy_all()
            self._engine.device.wait()  # the driver gives memory back only when polled

        await asyncio.shield(self._engine.run(free))

    def _take_turn(self, waiting: deque[Frame]) -> list[Reply]:
        """A write, a dispatch and a read that arrive together share a turn."""
        replies: list[Reply] = []
        moved, has_dispatched = 0, False
        for _ in range(min(len(waiting), _REQUESTS_IN_A_TURN)):
            request, payload = waiting[0]
            is_dispatch = isinstance(request, frames.Dispatch)
            if isinstance(request, frames.Build) or (is_dispatch and has_dispatched):
                break
            waiting.popleft()
            reply = self._carry_out(request, payload)
            if request.id is not None:
                replies.append(Reply({"id": request.id, **reply.header}, reply.payload))
            moved += len(payload) + len(reply.payload)
            has_dispatched |= is_dispatch
            if moved >= CHUNK_BYTES:
                break
        return replies

    def _carry_out(self, request: frames.Request, payload: memoryview) -> Reply:
        match request:
            case frames.Write():
                self._write(request, payload)
            case frames.Dispatch():
                self._dispatch(request)
            case frames.Read():
                return Reply({}, self._read(request))
            case frames.Destroy():
                self._holdings.destroy(request.handle)
            case frames.CreateTensor() | frames.CreateConstant():
                self._holdings.require_unused(request.tensor)
                return Reply(
                    self._create(request.tensor, "UnknownError", lambda: self._allocate(request))
                )
        return Reply({})

    def _create(self, handle: int, error_name: str, create: Callable[[], None]) -> dict[str, Any]:
        """A refusal spares the context. `error_name` is the specification's for this request."""
        try:
            create()
        except _FATAL:
            raise
        except ServiceError as error:
            self._holdings.refuse(handle, error)
            name = error.name if isinstance(error, InvalidError) else error_name
            return {"error": {"name": name, "message": error.detail}}
        return {}

    def _checked(self, document: DescriptorDocument) -> Descriptor:
        descriptor, most = document.to_descriptor(), self.max_tensor_bytes
        if fault := descriptor_fault(descriptor, extensions=False, max_bytes=most):
            raise InvalidError(f"the tensor {fault}")
        return descriptor

    def _allocate(self, request: frames.CreateTensor | frames.CreateConstant) -> None:
        descriptor = self._checked(request.descriptor)
        if isinstance(request, frames.CreateConstant):
            size = descriptor.byte_length  # the zeros take no memory until they are written
            self._holdings.add(
                request.tensor,
                Cost(host_bytes=size),
                lambda: Constant(descriptor, np.zeros(size, np.uint8).data),
            )
            return
        size, engine = device_bytes(descriptor), self._engine

        def create() -> TensorBuffer:
            engine.residency.make_room(size)
            return TensorBuffer(
                engine.device, descriptor, readable=request.readable, writable=request.writable
            )

        self._holdings.add(request.tensor, Cost(device_bytes=size), create)

    def _write(self, request: frames.Write, data: memoryview) -> None:
        target = self._holdings.get(request.tensor)
        if isinstance(target, Refused):
            return
        if isinstance(target, BuiltGraph) or (
            isinstance(target, TensorBuffer) and not target.writable
        ):
            raise ProtocolError(f"the handle {request.tensor} is not writable")
        start, end, size = request.offset, request.offset + len(data), target.descriptor.byte_length
        if start % 8 or end > size or (end % 8 and end < size):
            raise ProtocolError(
                f"a write of bytes {start} to {end} into {size}: it must start at a multiple of 8, "
                "and end at one or at the tensor's end"
            )
        if isinstance(target, Constant):
            target.data[start:end] = data
            return
        target.write(data, start)
        # The driver stages queued writes in memory that no limit counts.
        self._unsubmitted_bytes += len(data) + 4096
        if self._unsubmitted_bytes > 4 * CHUNK_BYTES:
            self._engine.device.handle.queue.submit([])
            self._engine.device.wait()
            self._unsubmitted_bytes = 0

    def _read(self, request: frames.Read) -> memoryview:
        tensor = self._holdings.get_as(TensorBuffer, request.tensor)
        if not tensor.readable:
            raise ProtocolError(f"the handle {request.tensor} is not readable")
        return tensor.read()

    def _bind(self, handles: Mapping[str, int], ports: Mapping[str, Descriptor]) -> dict[str, Any]:
        if handles.keys() != ports.keys():
            raise ProtocolError(f"a dispatch names {shown(list(handles))} for {shown(list(ports))}")
        buffers = {}
        for name, handle in handles.items():
            tensor = self._holdings.get_as(TensorBuffer, handle)
            if tensor.descriptor != ports[name]:
                raise ProtocolError(f"{shown(name)} is {tensor.descriptor}, not {ports[name]}")
            buffers[name] = tensor.buffer
        return buffers

    def _dispatch(self, request: frames.Dispatch) -> None:
        graph = self._holdings.get_as(BuiltGraph, request.graph)
        handles = [*request.inputs.values(), *request.outputs.values()]
        if len(set(handles)) < len(handles):
            raise ProtocolError("a dispatch names one tensor twice")
        inputs = self._bind(request.inputs, graph.inputs)
        self._engine.dispatch(graph.program, inputs, self._bind(request.outputs, graph.outputs))
        self._unsubmitted_bytes = 0

    def _compile(
        self, request: frames.Build, text: memoryview
    ) -> tuple[Graph, Plan] | ServiceError:
        """For a worker thread. A refusal is returned, to be recorded on the device thread."""
        try:
            attached = {}
            for name, handle in request.constants.items():
                constant = self._holdings.get_as(Constant, handle)
                attached[name] = RawTensor.of(constant.descriptor, constant.data)
            document = strict_json.loads(bytes(text), self._engine.limits)
            check_counts(document, self._engine.limits)
            graph = check_graph(document, attached, self.max_tensor_bytes)
            if graph.extensions:
                raise InvalidError("a context takes only WebNN; use extensions over HTTP")
            plan = self._engine.plan(graph)
            self._engine.compile_shaders(plan)
            return graph, plan
        except ServiceError as error:
            return error

    def _load(self, request: frames.Build, compiled: tuple[Graph, Plan] | ServiceError) -> None:
        if isinstance(compiled, ServiceError):
            raise compiled
        graph, plan = compiled
        self._holdings.require_room(Cost(device_bytes=self._engine.bytes_to_load(plan)))
        self._holdings.add(
            request.graph,
            Cost(plan.resident_bytes, plan.host_bytes, len(graph.nodes)),
            lambda: BuiltGraph(
                self._engine.create_program(plan, graph), dict(graph.inputs), dict(graph.outputs)
            ),
        )
