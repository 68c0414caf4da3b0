"""What one context holds, by handle, and the budget that it draws on."""

from dataclasses import dataclass
from typing import TypeVar

from app.callers import CALLER, Share
from app.context.frames import ProtocolError
from app.errors import ServiceError
from app.runtime.program import Program
from app.runtime.tensor_buffer import TensorBuffer
from app.settings import Limits
from ops.tensor import Descriptor

MAX_HANDLES = 1 << 18


@dataclass
class Constant:
    """It stays on the host, because each graph folds and lays out its own copy on the device."""

    descriptor: Descriptor
    data: memoryview


@dataclass
class BuiltGraph:
    program: Program
    inputs: dict[str, Descriptor]
    outputs: dict[str, Descriptor]


@dataclass
class Refused:
    """Stands for what could not be created, since requests for it may be on their way."""

    error: ServiceError


@dataclass(frozen=True)
class Cost:
    device_bytes: int = 0
    host_bytes: int = 0
    operators: int = 0


Held = TensorBuffer | Constant | BuiltGraph | Refused
Kind = TypeVar("Kind", TensorBuffer, Constant, BuiltGraph)
_NOUNS = {TensorBuffer: "a tensor", Constant: "a constant", BuiltGraph: "a graph"}


class Holdings:
    """Change it only on the device thread."""

    def __init__(self, limits: Limits, host_bytes: Share) -> None:
        self._limits, self._host_bytes = limits, host_bytes
        self._client = CALLER.get().client
        self._held: dict[int, tuple[Held, Cost]] = {}
        self._bytes = self._operators = 0

    def require_unused(self, handle: int) -> None:
        if handle in self._held:
            raise ProtocolError(f"the handle {handle} is in use")
        if len(self._held) >= MAX_HANDLES:
            raise ProtocolError(f"a context may hold {MAX_HANDLES} tensors and graphs")

    def require_room(self, cost: Cost) -> None:
        size = self._bytes + cost.device_bytes + cost.host_bytes
        self._limits.require("max_context_bytes", size, "the context would hold {} bytes")
        count = self._operators + cost.operators
        self._limits.require("max_operators", count, "the context would hold {} operators")

    def add(self, handle: int, held: Held, cost: Cost) -> None:
        if cost.host_bytes:
            self._host_bytes.take(self._client, cost.host_bytes)
        self._held[handle] = held, cost
        self._bytes += cost.device_bytes + cost.host_bytes
        self._operators += cost.operators

    def get(self, handle: int) -> Held:
        if handle not in self._held:
            raise ProtocolError(f"this context has no handle {handle}")
        return self._held[handle][0]

    def get_as(self, kind: type[Kind], handle: int) -> Kind:
        held = self.get(handle)
        if isinstance(held, Refused):
            raise type(held.error)(held.error.detail)
        if not isinstance(held, kind):
            raise ProtocolError(f"the handle {handle} is not {_NOUNS[kind]}")
        return held

    def destroy(self, handle: int) -> None:
        held = self.get(handle)
        _, cost = self._held.pop(handle)
        self._bytes -= cost.device_bytes + cost.host_bytes
        self._operators -= cost.operators
        if cost.host_bytes:
            self._host_bytes.give_back(self._client, cost.host_bytes)
        if isinstance(held, TensorBuffer):
            held.destroy()
        elif isinstance(held, BuiltGraph):
            held.program.destroy()

    def destroy_all(self) -> None:
        for handle in list(self._held):
            self.destroy(handle)
