"""What one context holds, by handle, and what that costs. Change it only on the device thread."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.context.constants import Blob, Constant
from webnn_server.app.context.frames import ProtocolError
from webnn_server.app.context.host import ContextHost
from webnn_server.app.engine.accounts import Cost
from webnn_server.app.engine.model import Model, StoredModel
from webnn_server.app.errors import ServiceError
from webnn_server.app.runtime.device import Access
from webnn_server.app.runtime.slices import Slices
from webnn_server.app.runtime.tensor_buffer import Room, Storage, TensorBuffer, device_bytes
from webnn_server.ops.tensor import Descriptor

MAX_HANDLES = 1 << 18
# These are not charged, so that there is room for one when memory is what was refused.
MAX_REFUSED_HANDLES = 1 << 12
# About what the objects behind any handle take, ours and the driver's.
_HANDLE_HOST_BYTES = 2048


class ContextTensor(TensorBuffer):
    # The refusal of the dispatch that was to write it. Nobody waits for one, so a read tells.
    error: ServiceError | None = None
    output_name: str | None = None  # if a compute kept it
    may_grow = True  # unless it descends from a cache that failed to grow in place


@dataclass(eq=False)
class ContextGraph:
    model: Model
    name: str = ""  # of a stored model
    awaits_recording: bool = False  # it keeps its constants on the host, to be saved with a call


Held = ContextTensor | Constant | ContextGraph
Kind = TypeVar("Kind", ContextTensor, Constant, ContextGraph)
_NOUNS = {ContextTensor: "a tensor", Constant: "a constant", ContextGraph: "a graph"}


def _model_cost(graph: ContextGraph, plan: Plan | None) -> Cost:
    """Estimate what holding a model costs, with `plan` among its plans.

    A stored model's weights are the server's, which may evict them, and its constants are on disk.
    """
    model, host_bytes = graph.model, graph.model.host_bytes
    if plan and plan.trace not in model.plans:
        host_bytes += plan.host_bytes
    if isinstance(model, StoredModel):
        return Cost(host_bytes=host_bytes)
    if model.graph.is_open or len(model.holders) > 1 or graph.awaits_recording:  # it has constants
        constants = model.graph.constants.values()
        host_bytes += sum(x.descriptor.byte_length for x in constants if not x.is_filled)
    return Cost(host_bytes=host_bytes, device_bytes=model.program.weight_bytes(plan))


class Handles:
    def __init__(self, host: ContextHost) -> None:
        self.device_bytes = self.host_bytes = self.operators = 0
        self._engine, self._ledger, self._account = host.engine, host.ledger, host.ledger.account()
        self._held: dict[int, Held] = {}
        self._refused: dict[int, ServiceError] = {}  # requests for them may be on their way
        self._costs: dict[Held, Cost] = {}

    def of_kind(self, kind: type[Kind]) -> list[Kind]:
        return [held for held in self._held.values() if isinstance(held, kind)]

    def require_unused(self, handle: int) -> None:
        if handle in self._held or handle in self._refused:
            raise ProtocolError(f"the handle {handle} is in use")
        if len(self._held) >= MAX_HANDLES:
            raise ProtocolError(f"a context may hold {MAX_HANDLES} tensors and graphs")

    def get(self, handle: int) -> Held | ServiceError:
        """Return what a handle stands for, or the error that refused its creation."""
        if not (found := self._held.get(handle) or self._refused.get(handle)):
            raise ProtocolError(f"this context has no handle {handle}")
        return found

    def get_as(self, kind: type[Kind], handle: int, *, is_fatal: bool = True) -> Kind:
        """Return a held thing of this kind. Unless `is_fatal`, a refusal is only repeated."""
        if isinstance(found := self.get(handle), kind):
            return found
        if isinstance(found, ServiceError):
            raise ProtocolError(found.detail) if is_fatal else found.without_traceback()
        raise ProtocolError(f"the handle {handle} is not {_NOUNS[kind]}")

    def refuse(self, handle: int, error: ServiceError) -> None:
        if len(self._refused) >= MAX_REFUSED_HANDLES:
            raise ProtocolError(f"a context may hold {MAX_REFUSED_HANDLES} refused handles")
        self._refused[handle] = error.without_traceback()

    def add_tensor(
        self, handle: int, descriptor: Descriptor, size: int = 0, *, readable: bool, writable: bool
    ) -> Slices[ContextTensor]:
        """Create a tensor of zeros. With `size`, its buffer has so many bytes."""
        access: Access = "read" if readable else "write" if writable else "device"
        storage = yield from self._allocate(size or device_bytes(descriptor), access, None)
        return self.add_view(handle, descriptor, storage, readable=readable, writable=writable)

    def add_view(
        self,
        handle: int,
        descriptor: Descriptor,
        storage: Storage,
        *,
        readable: bool = True,
        writable: bool = True,
    ) -> ContextTensor:
        """Create a tensor in a storage that is charged for already."""
        device = self._engine.device
        tensor = ContextTensor(device, descriptor, storage, readable=readable, writable=writable)
        self._add(handle, tensor, Cost())
        return tensor

    def share(self, tensor: ContextTensor, storage: Storage) -> None:
        """Make a tensor a view of this storage, giving up its own."""
        if tensor.storage is not storage:
            self._leave(tensor)
            tensor.storage = storage
            storage.tensors.add(tensor)

    def move(self, tensor: ContextTensor, room: Room | None) -> Slices[None]:
        """Copy a kept tensor to a buffer of its own, with this room. A refusal changes nothing."""
        size = device_bytes(tensor.descriptor, room)
        storage = yield from self._allocate(size, "device" if room else "read", room)
        tensor.copy_to(storage.buffer, room)
        self.share(tensor, storage)
        self._engine.device.reclaim()

    def make_dense(self, tensors: Iterable[ContextTensor]) -> Slices[None]:
        """Give each tensor a plain buffer that no other shares, unless it has one."""
        for tensor in tensors:
            if tensor.storage.room:
                yield from self.move(tensor, None)

    def add_constant(self, handle: int, descriptor: Descriptor, blob: Blob | None) -> None:
        self._require_room(host_bytes=descriptor.byte_length)
        self._add(handle, Constant(descriptor, blob), Cost(host_bytes=descriptor.byte_length))

    def add_graph(self, handle: int, graph: ContextGraph) -> None:
        count = self.operators + graph.model.operators
        self._engine.limits.require("max_operators", count, "the context would hold {} operators")
        self.operators = count
        graph.model.holders.add(graph)
        self._add(handle, graph, _model_cost(graph, None))

    def admit_plan(self, graph: ContextGraph, plan: Plan) -> None:
        """Charge for a plan that a graph is about to load."""
        model = graph.model
        if plan not in model.program:
            if not isinstance(model, StoredModel) and not model.graph.is_open:
                peak = plan.bytes_to_make(plan.sizes_by_role["constant"].keys())
                self._require_room(peak - self._costs[graph].device_bytes)
            self._charge(graph, _model_cost(graph, plan))

    def rename(self, handles: Mapping[int, int]) -> None:
        """Move things from old handles to new ones, all at once."""
        self._held.update({new: self._held.pop(old) for old, new in handles.items()})

    def destroy(self, handle: int) -> None:
        if isinstance(self.get(handle), ServiceError):
            del self._refused[handle]
            return
        held = self._held.pop(handle)
        cost = self._costs.pop(held, Cost())
        self.device_bytes -= cost.device_bytes
        self.host_bytes -= cost.host_bytes
        self._account.refund(held, held)
        if isinstance(held, ContextTensor):
            self._leave(held)
        elif isinstance(held, ContextGraph):
            self.operators -= held.model.operators
            self._account.refund(held.model, held)
            self._engine.runner.release(held.model, held)

    def destroy_all(self) -> None:
        for handle in list(self._held):
            self.destroy(handle)

    def _allocate(self, size: int, access: Access, room: Room | None) -> Slices[Storage]:
        """Create a storage, which is charged once for as long as any tensor lives in it."""
        cost, device = Cost(device_bytes=size), self._engine.device
        self._require_room(size)
        with self._ledger.hold(cost):  # evict nothing for what is refused
            yield from self._engine.residency.make_room(size)
        storage = Storage(device, size, access, room)
        try:
            self._account.charge(storage, cost, storage)
        except ServiceError:
            device.destroy_buffer(storage.buffer)
            raise
        self.device_bytes += size
        return storage

    def _leave(self, tensor: ContextTensor) -> None:
        """Take a tensor out of its storage, and free that if it was the last."""
        storage = tensor.storage
        storage.tensors.remove(tensor)
        if not storage.tensors:
            self.device_bytes -= storage.buffer.size
            self._account.refund(storage, storage)
            self._engine.device.destroy_buffer(storage.buffer)

    def _add(self, handle: int, held: Held, cost: Cost) -> None:
        """Hold a new thing, or destroy it if its cost is refused."""
        self._held[handle] = held
        try:
            self._charge(held, cost)
        except ServiceError:
            self.destroy(handle)
            raise

    def _require_room(self, device_bytes: int = 0, host_bytes: int = 0) -> None:
        require, total = self._engine.limits.require, self.device_bytes + device_bytes
        for limit in ("max_device_bytes", "max_context_bytes"):
            require(limit, total, "the context would hold {} bytes")
        require("max_host_bytes", host_bytes, "this needs about {} bytes of host memory")

    def _charge(self, held: Held, cost: Cost) -> None:
        before = self._costs.get(held, Cost())
        self._require_room(cost.device_bytes - before.device_bytes, cost.host_bytes)
        own = cost
        if isinstance(held, ContextGraph):  # the client's other contexts may hold the same model
            self._account.charge(held.model, cost, held)
            own = Cost()
        own = own._replace(host_bytes=own.host_bytes + _HANDLE_HOST_BYTES)
        self._account.charge(held, own, held)
        self._costs[held] = cost
        self.device_bytes += cost.device_bytes - before.device_bytes
        self.host_bytes += cost.host_bytes - before.host_bytes
