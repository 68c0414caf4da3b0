"""A queue in which clients take turns."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, zip_longest
from typing import Generic, TypeVar

from webnn_server.app.engine.callers import Client

T = TypeVar("T")


def _in_turns(lanes: Iterable[Iterable[T]]) -> Iterator[T]:
    return (item for turn in zip_longest(*lanes) for item in turn if item is not None)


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

    def first(self, count: int, is_wanted: Callable[[T], bool]) -> list[T]:
        """List up to `count` of the items that `is_wanted` accepts, with clients taking turns."""
        by_address = (
            _in_turns([filter(is_wanted, items) for items in origins.values()])
            for origins in self._lanes.values()
        )
        return list(islice(_in_turns(by_address), count))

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
