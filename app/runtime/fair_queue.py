"""A queue in which clients take turns."""

import threading
from collections import deque
from typing import Generic, TypeVar

from app.callers import Caller

T = TypeVar("T")


class FairQueue(Generic[T]):
    """Clients take turns, and so do the callers of one client. A caller's items keep their order.

    Dictionaries keep their order of insertion, so the next in turn is always the first.
    """

    def __init__(self) -> None:
        self._clients: dict[str, dict[Caller, deque[T]]] = {}
        self._length = 0
        self._filled = threading.Condition(threading.Lock())

    def __len__(self) -> int:
        return self._length

    def put(self, caller: Caller, item: T) -> None:
        with self._filled:
            self._clients.setdefault(caller.client, {}).setdefault(caller, deque()).append(item)
            self._length += 1
            self._filled.notify()

    def get(self) -> T:
        """Waits for an item."""
        with self._filled:
            self._filled.wait_for(self.__len__)
            callers = self._clients.pop(next(iter(self._clients)))
            caller = next(iter(callers))
            items = callers.pop(caller)
            item = items.popleft()
            if items:
                callers[caller] = items
            if callers:
                self._clients[caller.client] = callers
            self._length -= 1
            return item

    def remove(self, caller: Caller) -> list[T]:
        with self._filled:
            callers = self._clients.get(caller.client, {})
            items = list(callers.pop(caller, ()))
            if not callers:
                self._clients.pop(caller.client, None)
            self._length -= len(items)
            return items

    def clear(self) -> list[T]:
        with self._filled:
            lanes = [items for callers in self._clients.values() for items in callers.values()]
            self._clients, self._length = {}, 0
            return [item for items in lanes for item in items]
