"""Who is asking."""

from collections import defaultdict
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field

from webnn_server.app.errors import GoneError


@dataclass(eq=False)
class Caller:
    """One HTTP request or one socket. Callers with the same `client` share one turn."""

    client: str = ""
    request_id: str = ""
    is_gone: bool = False
    host_bytes: int = 0
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    holdings: ExitStack = field(default_factory=ExitStack)  # given back when the request ends

    def require_present(self) -> None:
        if self.is_gone:
            raise GoneError("the client has gone")


# Tasks and `asyncio.to_thread` inherit it. Outside a server, all work has one caller.
CALLER: ContextVar[Caller] = ContextVar("caller", default=Caller())  # noqa: B039


def require_caller() -> None:
    """For long work to call all along, so that it stops once nobody waits for it."""
    CALLER.get().require_present()


def address_of(client: str) -> str:
    """A client can make up origins, but not addresses."""
    return client.partition(" ")[0]
