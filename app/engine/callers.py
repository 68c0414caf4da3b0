"""Who is asking: a client, and one of its requests or sockets."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from webnn_server.app.errors import GoneError


class Client(NamedTuple):
    """What takes turns and has an account. A client can make up origins, but not addresses."""

    address: str = ""
    origin: str = ""

    def __str__(self) -> str:
        return f"{self.address} {self.origin}".strip()


@dataclass(eq=False)
class Caller:
    """One HTTP request, or one context."""

    client: Client = field(default_factory=Client)
    request_id: str = ""
    model: str = ""  # the name or id of the stored model that it used last, for the log
    is_gone: bool = False
    host_bytes: int = 0
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    on_exit: ExitStack = field(default_factory=ExitStack)  # unwound when an HTTP request ends
    on_cancel: Callable[["Caller"], None] | None = None  # set by the scheduler

    @cached_property
    def owner(self) -> Hashable:
        """The key under which what this caller sends may be reused.

        Constants, packed weights, imports and private models are reused only for the owner that
        supplied them, so that neither timing nor a refusal shows what others hold. Unrelated
        pages share the origin "null", so there each caller is an owner by itself.
        """
        return object() if self.client.origin == "null" else self.client

    def cancel(self) -> None:
        """Stop this caller's work: waiting jobs at once, and running work at its next check."""
        self.is_gone = True
        if self.on_cancel:
            self.on_cancel(self)

    def require_present(self) -> None:
        if self.is_gone:
            raise GoneError("the client has gone")


# Tasks, `asyncio.to_thread` and the scheduler's jobs inherit it. Outside a server there is one.
CALLER: ContextVar[Caller] = ContextVar("caller", default=Caller())  # noqa: B039


def require_caller() -> None:
    """Raise `GoneError` if the present caller was cancelled. Long work calls this all along."""
    CALLER.get().require_present()
