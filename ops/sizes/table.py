"""Evaluates many sizes of which few differ.

A model's layers repeat them, and each token needs them all.
"""

from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

from webnn_server.ops.sizes.size import Size
from webnn_server.ops.sizes.trace import Evaluation

Key = TypeVar("Key")


class SizeTable(Generic[Key]):
    def __init__(self, sizes: Mapping[Key, int]) -> None:
        self._sizes, self._fixed_total = dict(sizes), 0
        self._keys: dict[Size, list[Key]] = {}
        for key, size in sizes.items():
            if isinstance(size, Size):
                self._keys.setdefault(size, []).append(key)
            else:
                self._fixed_total += size

    def at(self, evaluate: Evaluation) -> dict[Key, int]:
        numbers = self._sizes.copy()
        for size, keys in self._keys.items():
            numbers.update(dict.fromkeys(keys, evaluate(size)))
        return numbers

    def total(self, evaluate: Evaluation) -> int:
        varying = (evaluate(size) * len(keys) for size, keys in self._keys.items())
        return self._fixed_total + sum(varying)


def shape_key(shape: tuple[int, ...]) -> Hashable:
    """Return a key that is equal only for shapes that are the same at every size.

    Equal sizes are one object.

    Comparing it records no guard.
    """
    return tuple(map(id, shape))
