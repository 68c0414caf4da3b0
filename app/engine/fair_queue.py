"""A queue in which clients take turns."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from webnn_server.app.engine.callers import Caller, address_of

T = TypeVar("T")


class _Lane(Generic[T]):
    """Items in order, or lanes that take turns. The first in the dictionary is the next."""

    def __init__(self) -> None:
        self.items: deque[T] = deque()
        self.lanes: dict[Hashable, _Lane[T]] = {}

    def __bool__(self) -> bool:
        return bool(self.items or self.lanes)

    def put(self, path: Sequence[Hashable], item: T, *, is_first: bool) -> None:
        if path:
            self.lanes.setdefault(path[0], _Lane()).put(path[1:], item, is_first=is_first)
        elif is_first:
            self.items.appendleft(item)
        else:
            self.items.append(item)

    def take(self) -> T:
        if self.items:
            return self.items.popleft()
        key = next(iter(self.lanes))
        lane = self.lanes.pop(key)
        item = lane.take()
        if lane:
            self.lanes[key] = lane
        return item

    def remove(self, path: Sequence[Hashable], is_kept: Callable[[T], bool]) -> list[T]:
        if not path:
            removed = [item for item in self.items if not is_kept(item)]
            self.items = deque(filter(is_kept, self.items))
            return removed
        if (lane := self.lanes.get(path[0])) is None:
            return []
        items = lane.remove(path[1:], is_kept)
        if not lane:
            del self.lanes[path[0]]
        return items


def _path(caller: Caller) -> Sequence[Hashable]:
    return address_of(caller.client), caller.client, caller


class FairQueue(Generic[T]):
    """Addresses take turns, then their clients, then the callers, whose items keep their order."""

    def __init__(self) -> None:
        self._root: _Lane[T] = _Lane()
        self._length = 0
        self._filled = threading.Condition(threading.Lock())

    def __len__(self) -> int:
        return self._length

    def put(self, caller: Caller, item: T, *, is_first: bool = False) -> None:
        """`is_first` puts it before the caller's other items."""
        with self._filled:
            self._root.put(_path(caller), item, is_first=is_first)
            self._length += 1
            self._filled.notify()

    def get(self) -> T:
        """Waits for an item."""
        with self._filled:
            self._filled.wait_for(self.__len__)
            self._length -= 1
            return self._root.take()

    def remove(self, caller: Caller, is_kept: Callable[[T], bool] = lambda _: False) -> list[T]:
        with self._filled:
            items = self._root.remove(_path(caller), is_kept)
            self._length -= len(items)
            return items

    def clear(self) -> list[T]:
        with self._filled:
            length, self._length = self._length, 0
            return [self._root.take() for _ in range(length)]
