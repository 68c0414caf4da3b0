"""How much of the server each client may hold."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from webnn_server.app.engine.callers import CALLER, address_of
from webnn_server.app.engine.fair_queue import FairQueue
from webnn_server.app.errors import BusyError
from webnn_server.app.settings import flag

_PRESENCE_SECONDS = 0.05


class Share:
    """An amount that clients take from, up to the setting named `setting`.

    A client that took it all would lock the others out. So past the limit, a client may still
    take up to an equal part of it, until the total is twice the limit. The last half of that
    margin is kept for other addresses.
    """

    def __init__(self, what: str, setting: str, limit: int) -> None:
        self.total = 0
        self._refusal = (
            f"this would pass the client's share of the {limit:,} {what} ({flag(setting)})"
        )
        self._limit = limit
        self._by_client: Counter[str] = Counter()
        self._by_address: Counter[str] = Counter()
        self._lock = threading.Lock()

    def _admits(self, client: str, amount: int) -> bool:
        total, address = self.total + amount, address_of(client)
        if total <= self._limit:
            return True
        clients = len(self._by_client) + (client not in self._by_client)
        addresses = len(self._by_address) + (address not in self._by_address)
        by_client, by_address = self._by_client[client] + amount, self._by_address[address] + amount
        return total <= 2 * self._limit and (
            by_address * addresses <= self._limit
            or (by_client * clients <= self._limit and by_address <= 1.5 * self._limit)
        )

    def _add(self, client: str, amount: int) -> None:
        self.total += amount
        for held, key in ((self._by_client, client), (self._by_address, address_of(client))):
            held[key] += amount
            if not held[key]:
                del held[key]

    def take(self, client: str, amount: int = 1) -> None:
        with self._lock:
            if amount and not self._admits(client, amount):
                raise BusyError(self._refusal)
            self._add(client, amount)

    def give_back(self, client: str, amount: int = 1) -> None:
        with self._lock:
            self._add(client, -amount)

    @contextmanager
    def hold(self, amount: int = 1) -> Iterator[None]:
        """Hold `amount` for the present caller, or raise `BusyError`."""
        client = CALLER.get().client
        self.take(client, amount)
        try:
            yield
        finally:
            self.give_back(client, amount)


class HardShare(Share):
    """A share with no margin past its limit. Instead, each client must leave some for the next."""

    def _admits(self, client: str, amount: int) -> bool:
        left = self._limit - self.total - amount
        return (
            self._by_client[client] + amount <= 7 * left
            and self._by_address[address_of(client)] + amount <= 15 * left
        )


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


class Turns:
    """Lets a few threads work in all. Those that wait are let in as clients take turns."""

    def __init__(self, count: int) -> None:
        self._count, self._working = count, 0
        self._waiting: FairQueue[threading.Event] = FairQueue()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._working + len(self._waiting)

    def _let_in(self) -> None:
        if self._waiting and self._working < self._count:
            self._working += 1
            self._waiting.get().set()

    @contextmanager
    def hold(self) -> Iterator[None]:
        caller, turn = CALLER.get(), threading.Event()
        with self._lock:
            self._waiting.put(caller, turn)
            self._let_in()
        try:
            while not turn.wait(_PRESENCE_SECONDS):
                caller.require_present()
            caller.require_present()
            yield
        finally:
            with self._lock:
                if turn.is_set():
                    self._working -= 1
                    self._let_in()
                else:
                    self._waiting.remove(caller)
