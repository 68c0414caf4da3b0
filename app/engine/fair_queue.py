"""A queue in which clients take turns."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from webnn_server.app.engine.callers import Client

T = TypeVar("T")


class FairQueue(Generic[T]):
    """Round robin over addresses, then over each one's origins. A client's items keep their order.

    It has no lock of its own.
    """

    def __init__(self) -> None:
        self._lanes: dict[str, dict[str, deque[T]]] = {}  # the first of each dictionary is next
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def put(self, client: Client, item: T) -> None:
        self._lanes.setdefault(client.address, {}).setdefault(client.origin, deque()).append(item)
        self._length += 1

    def take(self) -> T:
        """Remove the next item, and move its client and its address to the back."""
        origins = self._lanes.pop(address := next(iter(self._lanes)))
        items = origins.pop(origin := next(iter(origins)))
        item = items.popleft()
        if items:
            origins[origin] = items
        if origins:
            self._lanes[address] = origins
        self._length -= 1
        return item

    def remove(self, client: Client, is_wanted: Callable[[T], bool]) -> list[T]:
        """Remove and return those of a client's items that `is_wanted` accepts."""
        origins = self._lanes.get(client.address, {})
        items = origins.get(client.origin, deque())
        removed = list(filter(is_wanted, items))
        for item in removed:
            items.remove(item)
        if removed and not items:
            del origins[client.origin]
            if not origins:
                del self._lanes[client.address]
        self._length -= len(removed)
        return removed
