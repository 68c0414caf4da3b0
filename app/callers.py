"""Who is asking, and how much of the server each may hold."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from app.errors import BusyError, GoneError
from app.settings import flag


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


class Share:
    """An amount that clients take from, up to the setting named `setting`.

    A client that took it all would lock the others out. So past the limit, a client may still
    take up to an equal part of it, until the total is twice the limit.
    """

    def __init__(self, what: str, setting: str, limit: int) -> None:
        self.total = 0
        self._refusal = f"the server is at its limit of {limit:,} {what} ({flag(setting)})"
        self._limit = limit
        self._held: Counter[str] = Counter()
        self._lock = threading.Lock()

    def take(self, client: str, amount: int = 1) -> None:
        with self._lock:
            total, held = self.total + amount, self._held[client] + amount
            clients = len(self._held) + (client not in self._held)
            if total > self._limit and (held * clients > self._limit or total > 2 * self._limit):
                raise BusyError(self._refusal)
            self.total, self._held[client] = total, held

    def give_back(self, client: str, amount: int = 1) -> None:
        with self._lock:
            self.total -= amount
            self._held[client] -= amount
            if not self._held[client]:
                del self._held[client]

    @contextmanager
    def hold(self, amount: int = 1) -> Iterator[None]:
        """Hold `amount` for the present caller, or raise `BusyError`."""
        client = CALLER.get().client
        self.take(client, amount)
        try:
            yield
        finally:
            self.give_back(client, amount)


class Slots:
    """Lets each client have a few threads at work. The rest wait, and hold up no other client."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._semaphores: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._lock = threading.Lock()

    @contextmanager
    def hold(self) -> Iterator[None]:
        caller = CALLER.get()
        with self._lock:
            slots = self._semaphores.setdefault(caller.client, threading.Semaphore(self._count))
        with slots:
            caller.require_present()
            yield
