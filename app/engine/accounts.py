"""What each client holds of the server, and how much it may."""

import threading
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

from webnn_server.app.engine.callers import CALLER, Client
from webnn_server.app.engine.headroom import Headroom
from webnn_server.app.errors import BusyError
from webnn_server.app.settings import Limits, flag


class Cost(NamedTuple):
    """An amount of each thing that clients compete for."""

    requests: int = 0
    contexts: int = 0
    host_bytes: int = 0
    device_bytes: int = 0


class Quota:
    """One limit that all clients draw on, of which no client can lock the others out.

    With `has_margin`, one client may take it all. Others then still get an equal part, until the
    total is twice the limit; the last half of that margin is kept for other addresses. Without
    it the limit is hard, and each client must leave some for the next.
    """

    def __init__(self, what: str, setting: str, limits: Limits, *, has_margin: bool = True) -> None:
        self.total = 0
        self._limit, self._has_margin = int(getattr(limits, setting)), has_margin
        self._what = f"the {self._limit:,} {what} ({flag(setting)})"
        self._by_client: Counter[Client] = Counter()
        self._by_address: Counter[str] = Counter()

    def require(self, client: Client, amount: int) -> None:
        """Raise `BusyError` unless the client may take `amount` more."""
        limit, total = self._limit, self.total + amount
        by_client = self._by_client[client] + amount
        by_address = self._by_address[client.address] + amount
        if self._has_margin:
            clients = len(self._by_client) + (client not in self._by_client)
            addresses = len(self._by_address) + (client.address not in self._by_address)
            is_fair = by_address * addresses <= limit or (
                by_client * clients <= limit and by_address <= 1.5 * limit
            )
            fits = total <= limit or (total <= 2 * limit and is_fair)
        else:
            fits = by_client <= 7 * (limit - total) and by_address <= 15 * (limit - total)
        if not fits:
            raise BusyError(f"this would pass the client's share of {self._what}")

    def add(self, client: Client, amount: int) -> None:
        self.total += amount
        self._by_client[client] += amount
        self._by_address[client.address] += amount
        if not self._by_client[client]:
            del self._by_client[client]
        if not self._by_address[client.address]:
            del self._by_address[client.address]


class Ledger:
    """The quotas of one server, and its clients' accounts. Any thread may use it."""

    def __init__(self, limits: Limits, headroom: Headroom) -> None:
        self._quotas = (  # in the order of `Cost`
            Quota("requests in progress", "max_queue", limits),
            Quota("open contexts", "max_contexts", limits),
            Quota("bytes of host memory", "max_host_bytes", limits),
            Quota("bytes of device memory", "max_device_bytes", limits, has_margin=False),
        )
        self._headroom = headroom
        self._accounts: WeakValueDictionary[Client, Account] = WeakValueDictionary()
        self._lock = threading.Lock()

    @property
    def total(self) -> Cost:
        return Cost(*(quota.total for quota in self._quotas))

    def account(self) -> "Account":
        """Return the present caller's account. Keep it for as long as anything is charged to it."""
        client = CALLER.get().client
        with self._lock:
            return self._accounts.setdefault(client, Account(self, client))

    def change(self, client: Client, before: Cost, after: Cost) -> None:
        """Replace one cost with another, or raise `BusyError` and change nothing."""
        self._headroom.require_if_large(after.host_bytes - before.host_bytes)
        amounts = zip(self._quotas, before, after, strict=True)
        changes = [(quota, new - old) for quota, old, new in amounts if new != old]
        with self._lock:
            for quota, amount in changes:
                if amount > 0:
                    quota.require(client, amount)
            for quota, amount in changes:
                quota.add(client, amount)

    @contextmanager
    def hold(self, cost: Cost) -> Iterator[None]:
        """Charge the present caller's client for the length of a `with` block."""
        client = CALLER.get().client
        self.change(client, Cost(), cost)
        try:
            yield
        finally:
            self.change(client, cost, Cost())


class Account:
    """The lasting things that one client is charged for. For the device thread only.

    A thing is charged once, however many of the client's contexts hold it.
    """

    def __init__(self, ledger: Ledger, client: Client) -> None:
        self._ledger, self._client = ledger, client
        self._charges: dict[Hashable, tuple[Cost, set[Hashable]]] = {}

    def charge(self, thing: Hashable, cost: Cost, holder: Hashable) -> None:
        """Set the cost of `thing`. If that is refused, its earlier cost stands."""
        before, holders = self._charges.get(thing, (Cost(), set()))
        self._ledger.change(self._client, before, cost)
        holders.add(holder)
        self._charges[thing] = cost, holders

    def refund(self, thing: Hashable, holder: Hashable) -> None:
        """End one holder's claim on `thing`, and the charge with the last claim."""
        cost, holders = self._charges.get(thing, (Cost(), set()))
        holders.discard(holder)
        if thing in self._charges and not holders:
            self._ledger.change(self._client, cost, Cost())
            del self._charges[thing]
