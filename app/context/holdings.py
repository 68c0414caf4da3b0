"""What one context holds, by handle, and the budget that it draws on."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from webnn_server.app.context.built import BuiltGraph
from webnn_server.app.context.constants import Constant, Remembered
from webnn_server.app.context.frames import ProtocolError
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.quotas import HardShare, Share
from webnn_server.app.errors import ServiceError
from webnn_server.app.runtime.tensor_buffer import TensorBuffer
from webnn_server.app.settings import Limits

MAX_HANDLES = 1 << 18
# These are not charged, so that there is room for one when memory is what was refused.
MAX_REFUSED_HANDLES = 1 << 12
# About what the objects behind any handle take, ours and the driver's.
_HANDLE_HOST_BYTES = 2048


@dataclass
class Refused:
    """Stands for what could not be created, since requests for it may be on their way."""

    error: ServiceError


class Cost(NamedTuple):
    device_bytes: int = 0
    host_bytes: int = 0
    operators: int = 0


Held = TensorBuffer | Constant | BuiltGraph | Refused
Kind = TypeVar("Kind", TensorBuffer, Constant, BuiltGraph)
_NOUNS = {TensorBuffer: "a tensor", Constant: "a constant", BuiltGraph: "a graph"}


@dataclass(frozen=True)
class Memory:
    """What all contexts draw on."""

    host: Share
    device: Share
    remembered: Remembered

    @classmethod
    def within(cls, limits: Limits) -> "Memory":
        return cls(
            Share("bytes of host memory", "max_host_bytes", limits.max_host_bytes),
            HardShare("bytes of device memory", "max_device_bytes", limits.max_device_bytes),
            Remembered(limits.max_host_bytes // 4),
        )


class Holdings:
    """Change it only on the device thread."""

    def __init__(self, limits: Limits, memory: Memory) -> None:
        self._limits, self._memory = limits, memory
        self._client = CALLER.get().client
        self._held: dict[int, tuple[Held, Cost]] = {}
        self._device_bytes = self._operators = self._refused = 0

    def require_unused(self, handle: int) -> None:
        if handle in self._held:
            raise ProtocolError(f"the handle {handle} is in use")
        if len(self._held) >= MAX_HANDLES:
            raise ProtocolError(f"a context may hold {MAX_HANDLES} tensors and graphs")

    def require_room(self, cost: Cost) -> None:
        require = self._limits.require
        size, count = self._device_bytes + cost.device_bytes, self._operators + cost.operators
        for limit in ("max_context_bytes", "max_device_bytes"):
            require(limit, size, "the context would hold {} bytes")
        require("max_operators", count, "the context would hold {} operators")
        require("max_host_bytes", cost.host_bytes, "this needs about {} bytes of host memory")

    def add(self, handle: int, cost: Cost, create: Callable[[], Held]) -> None:
        """`create` runs only once the cost is granted."""
        cost = cost._replace(host_bytes=cost.host_bytes + _HANDLE_HOST_BYTES)
        self._change(Cost(), cost)
        try:
            self._held[handle] = create(), cost
        except BaseException:
            self._change(cost, Cost())
            raise

    def recharge(self, handle: int, cost: Cost) -> None:
        """If it is refused, the old cost stands."""
        held, before = self._held[handle]
        cost = cost._replace(host_bytes=cost.host_bytes + _HANDLE_HOST_BYTES)
        self._change(before, cost)
        self._held[handle] = held, cost

    def _change(self, before: Cost, after: Cost) -> None:
        more = Cost(*(new - old for old, new in zip(before, after, strict=True)))
        self.require_room(more._replace(host_bytes=after.host_bytes))
        charges = (self._memory.host, more.host_bytes), (self._memory.device, more.device_bytes)
        with ExitStack() as undo:
            for share, amount in charges:
                if amount > 0:
                    share.take(self._client, amount)
                    undo.callback(share.give_back, self._client, amount)
            undo.pop_all()
        for share, amount in charges:
            share.give_back(self._client, max(-amount, 0))
        self._device_bytes += more.device_bytes
        self._operators += more.operators

    def refuse(self, handle: int, error: ServiceError) -> None:
        if self._refused >= MAX_REFUSED_HANDLES:
            raise ProtocolError(f"a context may hold {MAX_REFUSED_HANDLES} refused handles")
        # A copy, since the traceback would keep a whole graph alive.
        self._held[handle] = Refused(type(error)(error.detail)), Cost()
        self._refused += 1

    def get(self, handle: int) -> Held:
        if handle not in self._held:
            raise ProtocolError(f"this context has no handle {handle}")
        return self._held[handle][0]

    def get_as(self, kind: type[Kind], handle: int, *, is_fatal: bool = True) -> Kind:
        """Unless `is_fatal`, a refused handle only repeats its refusal."""
        if isinstance(held := self.get(handle), kind):
            return held
        if isinstance(held, Refused):
            raise (ProtocolError if is_fatal else type(held.error))(held.error.detail)
        raise ProtocolError(f"the handle {handle} is not {_NOUNS[kind]}")

    def destroy(self, handle: int) -> None:
        held = self.get(handle)
        _, cost = self._held.pop(handle)
        self._change(cost, Cost())
        self._refused -= isinstance(held, Refused)
        if isinstance(held, TensorBuffer):
            held.destroy()
        elif isinstance(held, BuiltGraph):
            held.program.destroy()

    def rename(self, handles: Mapping[int, int]) -> None:
        """All at once, from old to new. The costs go along."""
        self._held.update({new: self._held.pop(old) for old, new in handles.items()})

    def destroy_all(self) -> None:
        for handle in list(self._held):
            self.destroy(handle)
