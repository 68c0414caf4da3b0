"""A context's requests, checked and carried out in order."""

from collections import deque
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any

from webnn_server.app.context import frames
from webnn_server.app.context.calls import Calls
from webnn_server.app.context.constants import Constant
from webnn_server.app.context.frames import CHUNK_BYTES, Frame, ProtocolError, Reply
from webnn_server.app.context.graphs import GraphLoader
from webnn_server.app.context.handles import ContextGraph, ContextTensor, Handles
from webnn_server.app.context.host import ContextHost
from webnn_server.app.engine.accounts import Cost
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.model import Model, StoredModel
from webnn_server.app.errors import InvalidError, ServiceError
from webnn_server.app.graph.check import descriptor_fault
from webnn_server.app.runtime.slices import Slices

# One job ends after this many requests, so that other clients get a turn.
_REQUESTS_IN_A_JOB = 256
_CREATES_TENSOR = frames.CreateTensor | frames.CreateConstant
_CREATES_GRAPH = frames.Build | frames.Load | frames.Import


def _refusal(request: frames.Request, error: ServiceError) -> dict[str, Any]:
    """Describe an error under the name that the specification gives it for this request."""
    name = "UnknownError" if isinstance(request, _CREATES_TENSOR) else "OperationError"
    name = error.name if isinstance(error, InvalidError) else name
    return {"name": name, "message": error.detail, "status": error.status}


class Timeline:
    """One context. `advance` and `close` are for any thread, and the rest for the device's."""

    def __init__(self, host: ContextHost) -> None:
        # It holds the host memory of a job's replies. Unwind it once they are sent.
        self.replying = ExitStack()
        self._host, self._engine, self._caller = host, host.engine, CALLER.get()
        self._handles = Handles(host)
        self._graphs = GraphLoader(host, self._handles)
        self._calls = Calls(host, self._handles, self._admit_reply)
        self._job: Future[list[Reply]] | None = None
        host.usage_reports.add(self._describe)

    def advance(self, waiting: deque[Frame]) -> Future[list[Reply]]:
        """Start a job that takes some requests from the front of `waiting`, and answers them."""
        self._job = self._engine.scheduler.start(self._answer_some(waiting), self._group(waiting))
        return self._job

    def close(self) -> Future[None]:
        """Free all that the context holds, once its last job has ended."""

        def free() -> Slices[None]:
            if self._job and not self._job.done():
                yield self._job
            self.replying.close()
            self._handles.destroy_all()
            self._engine.device.wait()  # the driver gives memory back only when polled

        self._host.usage_reports.discard(self._describe)
        return self._engine.scheduler.start_detached(free())

    def _group(self, waiting: deque[Frame]) -> Model | None:
        """Return the model whose batch the next job may join, if it runs one."""
        requests = (frame.request for frame in islice(waiting, _REQUESTS_IN_A_JOB))
        request = next((x for x in requests if isinstance(x, frames.GraphRequest)), None)
        if isinstance(request, frames.Dispatch | frames.Compute):
            with suppress(ServiceError):  # the job itself reports it
                model = self._handles.get_as(ContextGraph, request.graph).model
                return model if model.may_batch else None
        return None

    def _answer_some(self, waiting: deque[Frame]) -> Slices[list[Reply]]:
        """A write, a dispatch and a read that arrive together share a job."""
        replies: list[Reply] = []
        moved, has_used_graph = 0, False
        for _ in range(min(len(waiting), _REQUESTS_IN_A_JOB)):
            request, payload = waiting[0]
            if isinstance(request, frames.GraphRequest):
                if has_used_graph or (replies and not isinstance(request, frames.Dispatch)):
                    break  # it may take long, and replies that are ready should not wait for it
                has_used_graph = True
            reply = yield from self._answer(*waiting.popleft())
            if request.id is not None:
                replies.append(Reply({"id": request.id, **reply.header}, reply.payload))
            moved += len(payload) + len(reply.payload)
            if moved >= CHUNK_BYTES:
                break
        return replies

    def _answer(self, request: frames.Request, payload: memoryview) -> Slices[Reply]:
        """Carry out one request. A refusal is a reply, but a `ProtocolError` ends the context."""
        created = None
        if isinstance(request, _CREATES_TENSOR | _CREATES_GRAPH):
            created = request.tensor if isinstance(request, _CREATES_TENSOR) else request.graph
            self._handles.require_unused(created)
        findings: dict[str, Any] = {}
        try:
            reply = yield from self._carry_out(request, payload, findings)
        except ProtocolError:
            raise
        except ServiceError as error:
            if created is not None:
                self._handles.refuse(created, error)
            return Reply({"error": _refusal(request, error) | findings})
        reply.header.update(findings)
        return reply

    def _carry_out(
        self, request: frames.Request, payload: memoryview, findings: dict[str, Any]
    ) -> Slices[Reply]:
        match request:
            case frames.Write():
                yield from self._write(request, payload)
            case frames.Dispatch():
                yield from self._calls.dispatch(request)
            case frames.Read():
                return self._read(request)
            case frames.Compute():
                return (yield from self._calls.compute(request, payload))
            case frames.Destroy():
                self._handles.destroy(request.handle)
            case frames.CreateTensor() | frames.CreateConstant():
                return Reply((yield from self._create(request)))
            case frames.Build():
                return Reply((yield from self._graphs.build(request, payload)))
            case frames.Load():
                return Reply((yield from self._graphs.load(request)))
            case frames.Import():
                return Reply((yield from self._graphs.import_model(request, findings)))
            case frames.Shapes():
                return Reply({"outputs": (yield from self._shapes(request))})
            case frames.Usage():
                self._engine.device.wait()
                return Reply(self._usage(self._engine.scheduler.running_seconds()))
        return Reply({})

    def _admit_reply(self, size: int) -> None:
        if size:
            self._engine.limits.require("max_host_bytes", size, "the reply needs {} bytes")
            self.replying.enter_context(self._host.ledger.hold(Cost(host_bytes=size)))

    def _usage(self, running_seconds: float = 0) -> dict[str, Any]:
        """Report the context's totals, including the running job's time."""
        return {
            "dispatches": self._calls.count,
            "multiplications": self._calls.multiplications,
            "deviceSeconds": self._caller.seconds.get("device", 0) + running_seconds,
        }

    def _describe(self) -> dict[str, Any]:
        """Describe the context for `/v1/usage`."""
        handles, graphs = self._handles, self._handles.of_kind(ContextGraph)
        return {
            "client": str(self._caller.client),
            "tensors": len(handles.of_kind(ContextTensor)),
            "graphs": len(graphs),
            "stored": sorted({x.model.id for x in graphs if isinstance(x.model, StoredModel)}),
            "deviceBytes": handles.device_bytes,
            "hostBytes": handles.host_bytes,
            **self._usage(),
        }

    def _shapes(self, request: frames.Shapes) -> Slices[dict[str, Any]]:
        plans = self._handles.get_as(ContextGraph, request.graph, is_fatal=False).model.plans
        most, checkpoint = self._host.max_tensor_bytes, self._engine.planner.checkpoint
        return self._engine.scheduler.off_device(
            lambda: plans.output_shapes(request.inputs, most, checkpoint)
        )

    def _create(
        self, request: frames.CreateTensor | frames.CreateConstant
    ) -> Slices[dict[str, Any]]:
        descriptor = request.descriptor.to_descriptor()
        if fault := descriptor_fault(
            descriptor,
            extensions=request.extensions,
            max_bytes=self._host.max_tensor_bytes,
            may_be_empty=isinstance(request, frames.CreateTensor),  # as a named dimension may
        ):
            raise InvalidError(f"the tensor {fault}")
        if isinstance(request, frames.CreateTensor):
            yield from self._handles.add_tensor(
                request.tensor, descriptor, readable=request.readable, writable=request.writable
            )
            return {}
        known = self._host.constants.find(self._caller.owner, bytes.fromhex(request.digest or ""))
        blob = known if known and len(known.data) == descriptor.byte_length else None
        self._handles.add_constant(request.tensor, descriptor, blob)
        return {"known": blob is not None} if request.digest else {}

    def _write(self, request: frames.Write, data: memoryview) -> Slices[None]:
        target = self._handles.get(request.tensor)
        if isinstance(target, ServiceError):
            return
        if isinstance(target, ContextGraph) or not (
            isinstance(target, Constant) or target.writable
        ):
            raise ProtocolError(f"the handle {request.tensor} is not writable")
        start, end, size = request.offset, request.offset + len(data), target.descriptor.byte_length
        if start % 8 or end > size or (end % 8 and end < size):
            raise ProtocolError(
                f"a write of bytes {start} to {end} into {size}: it must start at a multiple of 8, "
                "and end at one or at the tensor's end"
            )
        if isinstance(target, ContextTensor) and target.storage.room:
            yield from self._unshare(target, start)
        target.write(data, start)
        if end == size and isinstance(target, ContextTensor):
            target.error = None

    def _unshare(self, tensor: ContextTensor, start: int) -> Slices[None]:
        """Give a cache its own buffer before a write from `start`. A refusal spoils the tensor."""
        if tensor.error and start:  # the write's earlier pieces may be lost
            raise tensor.error.without_traceback()
        try:
            yield from self._handles.move(tensor, None)
        except ServiceError as refusal:
            tensor.error = refusal.without_traceback()
            raise

    def _read(self, request: frames.Read) -> Reply:
        tensor = self._handles.get_as(ContextTensor, request.tensor)
        if not tensor.readable:
            raise ProtocolError(f"the handle {request.tensor} is not readable")
        if tensor.error:
            raise tensor.error.without_traceback()
        if tensor.descriptor.byte_length >= CHUNK_BYTES:  # smaller ones end their job before this
            self._admit_reply(tensor.descriptor.byte_length)
        return Reply({}, tensor.read())
