"""A context's requests, checked and carried out in order."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.context import frames
from webnn_server.app.context.built import BuiltGraph
from webnn_server.app.context.computes import ComputeJob
from webnn_server.app.context.constants import Constant
from webnn_server.app.context.frames import CHUNK_BYTES, Frame, ProtocolError, Reply
from webnn_server.app.context.graphs import Graphs
from webnn_server.app.context.holdings import Cost, Holdings, Memory, Refused
from webnn_server.app.context.imports import ImportJob
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.computation import Computation
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.imports import Importer
from webnn_server.app.errors import DeviceLostError, GoneError, InvalidError, ServiceError
from webnn_server.app.graph.check import descriptor_fault
from webnn_server.app.runtime.tensor_buffer import TensorBuffer, device_bytes
from webnn_server.app.store.files import Content
from webnn_server.ops.tensor import Descriptor

# One job on the device thread ends after this many requests, so that other clients get a turn.
_REQUESTS_IN_A_TURN = 256
_FATAL = (ProtocolError, GoneError, DeviceLostError)


T = TypeVar("T")
Stored = Callable[[str], Awaitable[Content]]  # finds the bundle that a `load` names


def _attempt(work: Callable[[], T]) -> T | ServiceError:
    """A refusal spares the context, and so is returned."""
    try:
        return work()
    except _FATAL:
        raise
    except ServiceError as error:
        return error


def _told(outcome: dict[str, Any] | ServiceError | None, error_name: str) -> Reply:
    """`error_name` is the specification's for this request."""
    if not isinstance(outcome, ServiceError):
        return Reply(outcome or {})
    name = outcome.name if isinstance(outcome, InvalidError) else error_name
    return Reply({"error": {"name": name, "message": outcome.detail, "status": outcome.status}})


def _addressed(request: frames.Request, reply: Reply) -> list[Reply]:
    return [] if request.id is None else [Reply({"id": request.id, **reply.header}, reply.payload)]


class Timeline:
    def __init__(
        self, engine: Engine, memory: Memory, stored: Stored, importer: Importer | None = None
    ) -> None:
        self._engine, self._memory = engine, memory
        self._stored, self._importer = stored, importer
        self._caller = CALLER.get()
        # Enter it around `advance` and the sending of its replies, whose host memory it holds.
        self.replying = ExitStack()
        self._holdings = Holdings(engine.limits, memory)
        # WPT expects (limit + 1) / 4 floats to be too many, so 4 must divide limit + 1.
        most = engine.max_tensor_bytes
        self.max_tensor_bytes = most if engine.limits.max_tensor_bytes else (most + 1) // 4 * 4 - 1
        self._graphs = Graphs(engine, self._holdings, memory.remembered, self.max_tensor_bytes)

    async def advance(self, waiting: deque[Frame]) -> list[Reply]:
        """Take some requests from the front of `waiting`, and carry them out as one device job."""
        graphs, run = self._graphs, self._engine.run
        request, payload = waiting[0]
        match request:
            case frames.Build():
                self._holdings.require_unused(request.graph)
                built = await asyncio.to_thread(_attempt, partial(graphs.compile, request, payload))
                reply = await run(partial(self._build, request.graph, built, is_known=True))
            case frames.Load():
                reply = await self._load(request.graph, partial(self._stored, request.stored))
            case frames.Import():
                reply = await self._import(request)
            case frames.Compute():
                reply = await self._compute(request, payload)
            case frames.Shapes():
                shapes = await asyncio.to_thread(_attempt, partial(graphs.shapes, request))
                reply = _told(shapes, "OperationError")
            case frames.Dispatch() if not _attempt(partial(graphs.find_plan, request)):
                reply = await self._dispatch_in_parts(request)
            case _:
                return await run(lambda: self._take_turn(waiting))
        waiting.popleft()
        return _addressed(request, reply)

    async def _load(self, handle: int, find_bundle: Callable[[], Awaitable[object]]) -> Reply:
        self._holdings.require_unused(handle)
        built: BuiltGraph | ServiceError
        try:
            built = await asyncio.to_thread(self._graphs.compile_bundle, await find_bundle())
        except _FATAL:
            raise
        except ServiceError as error:
            built = error
        return await self._engine.run(partial(self._build, handle, built, is_known=False))

    async def _import(self, request: frames.Import) -> Reply:
        job = ImportJob(request, self._engine.limits, self._holdings, self._memory)
        reply = await self._load(request.graph, partial(job.run, self._importer))
        reply.header.get("error", reply.header).update(job.findings)
        return reply

    async def _compute(self, request: frames.Compute, payload: memoryview) -> Reply:
        job = ComputeJob(self._engine, self._holdings, self._graphs, request)
        try:
            return await job.run(payload, self._admit_reply)
        except _FATAL:
            raise
        except ServiceError as error:
            await self._engine.run(job.undo)
            return _told(error, "OperationError")

    def _admit_reply(self, size: int) -> None:
        self._engine.limits.require("max_host_bytes", size, "the reply needs {} bytes")
        self.replying.enter_context(self._memory.host.hold(size))

    async def _dispatch_in_parts(self, request: frames.Dispatch) -> Reply:
        with Computation(self._engine, {}, {}) as call:
            new_plan = partial(self._graphs.new_plan, request, call)
            while True:
                plan = await asyncio.to_thread(_attempt, new_plan)
                reply = await self._engine.run(partial(self._dispatch, request, plan, call))
                if call.is_done or "error" in reply.header:
                    return reply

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
            if isinstance(request, frames.GraphRequest) and not isinstance(
                request, frames.Dispatch
            ):
                break
            if isinstance(request, frames.Dispatch):
                if has_dispatched or not (
                    plan := _attempt(partial(self._graphs.find_plan, request))
                ):
                    break
                call = Computation(self._engine, {}, {})
                reply, has_dispatched = self._dispatch(request, plan, call), True
            else:
                reply = self._carry_out(request, payload)
            waiting.popleft()
            replies += _addressed(request, reply)
            moved += len(payload) + len(reply.payload)
            if moved >= CHUNK_BYTES:
                break
        return replies

    def _carry_out(self, request: frames.Request, payload: memoryview) -> Reply:
        match request:
            case frames.Write():
                self._write(request, payload)
            case frames.Read():
                return self._read(request)
            case frames.Usage():
                return self._usage()
            case frames.Destroy():
                self._holdings.destroy(request.handle)
            case frames.CreateTensor() | frames.CreateConstant():
                self._holdings.require_unused(request.tensor)
                outcome = _attempt(partial(self._allocate, request))
                return self._created(request.tensor, outcome, "UnknownError")
        return Reply({})

    def _usage(self) -> Reply:
        """It counts a dispatch that shares its turn."""
        self._engine.device.wait()
        seconds = self._caller.seconds["device"] + self._engine.thread.running.seconds
        graphs = self._graphs
        counts = {"dispatches": graphs.dispatches, "multiplications": graphs.multiplications}
        return Reply({**counts, "deviceSeconds": seconds})

    def _created(
        self, handle: int, outcome: dict[str, Any] | ServiceError, error_name: str
    ) -> Reply:
        if isinstance(outcome, ServiceError):
            self._holdings.refuse(handle, outcome)
        return _told(outcome, error_name)

    def _build(self, handle: int, built: BuiltGraph | ServiceError, *, is_known: bool) -> Reply:
        if isinstance(built, ServiceError):
            return self._created(handle, built, "OperationError")
        outcome = _attempt(partial(self._graphs.build, handle, built, is_known=is_known))
        return self._created(handle, outcome, "OperationError")

    def _dispatch(
        self, request: frames.Dispatch, plan: Plan | ServiceError, call: Computation
    ) -> Reply:
        outcome = _attempt(partial(self._graphs.dispatch, request, plan, call))
        return _told(outcome, "OperationError")

    def _allocate(self, request: frames.CreateTensor | frames.CreateConstant) -> dict[str, Any]:
        descriptor, engine = request.descriptor.to_descriptor(), self._engine
        if fault := descriptor_fault(
            descriptor,
            extensions=request.extensions,
            max_bytes=self.max_tensor_bytes,
            may_be_empty=isinstance(request, frames.CreateTensor),  # as a named dimension may
        ):
            raise InvalidError(f"the tensor {fault}")
        if isinstance(request, frames.CreateConstant):
            return self._add_constant(request, descriptor)
        size = device_bytes(descriptor)

        def create() -> TensorBuffer:
            engine.residency.make_room(size)
            return TensorBuffer(
                engine.device, descriptor, readable=request.readable, writable=request.writable
            )

        self._holdings.add(request.tensor, Cost(device_bytes=size), create)
        return {}

    def _add_constant(
        self, request: frames.CreateConstant, descriptor: Descriptor
    ) -> dict[str, Any]:
        size = descriptor.byte_length
        known = self._memory.remembered.find(
            self._caller.client, bytes.fromhex(request.digest or "")
        )
        content = known if known and len(known.data) == size else None
        self._holdings.add(
            request.tensor, Cost(host_bytes=size), lambda: Constant(descriptor, content)
        )
        return {"known": content is not None} if request.digest else {}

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
            target.write(data, start)
            return
        target.write(data, start)
        if end == size:
            self._graphs.unspoil([target])

    def _read(self, request: frames.Read) -> Reply:
        tensor = self._holdings.get_as(TensorBuffer, request.tensor)
        if not tensor.readable:
            raise ProtocolError(f"the handle {request.tensor} is not readable")
        if error := self._graphs.spoiled.get(tensor):
            return _told(error, "OperationError")
        return Reply({}, tensor.read())
