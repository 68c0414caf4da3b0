"""The source of every random choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape

T = TypeVar("T")


@dataclass
class Draw:
    """A seeded source of shapes, options and data.

    A `portable` one keeps to what the specification defines, and avoids cancellation in sums.
    """

    random: np.random.Generator
    portable: bool = True
    sizes: Sequence[int] = (1, 2, 2, 3, 3, 4, 5, 7)
    most_elements: int = 24
    _decks: dict[tuple[str, int], list[int]] = field(default_factory=dict)
    _exhausted: set[tuple[str, int]] = field(default_factory=set)

    @property
    def has_dealt_everything(self) -> bool:
        return self._exhausted == set(self._decks)

    def deal(self, topic: str, choices: Sequence[T]) -> T:
        """Pick a choice as from a deck of cards: a topic repeats none until all have come up."""
        deck = topic, len(choices)
        if not self._decks.get(deck):
            self._decks[deck] = self.shuffled(range(len(choices)))
        choice = choices[self._decks[deck].pop()]
        if not self._decks[deck]:
            self._exhausted.add(deck)
        return choice

    def optional(self, topic: str, *choices: T) -> T | None:
        """Deal one of the choices, or leave the argument out."""
        return self.deal(topic, (None, *choices))

    def options(self, **choices: Sequence[Any]) -> dict[str, Any]:
        return {name: self.optional(name, *values) for name, values in choices.items()}

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return [items[at] for at in self.random.permutation(len(items))]

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.integer(0, len(choices) - 1)]

    def integer(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high, endpoint=True))

    def size(self, times: int = 1) -> int:
        """Pick a size whose product with `times` fits `most_elements`. 1 and 2 always may."""
        return self.pick(
            [n for n in self.sizes if n <= max(2, self.most_elements // max(times, 1))]
        )

    def divisor(self, number: int) -> int:
        return self.pick([n for n in range(1, number + 1) if number % n == 0] or [1])

    def shape(self, rank: int, room: float = 1) -> Shape:
        sizes: list[int] = []
        for _ in range(rank):
            fitting = [n for n in self.sizes if n * math.prod(sizes) <= self.most_elements * room]
            sizes.append(self.pick(fitting or [1]))
        return tuple(self.shuffled(sizes))

    def axes(self, rank: int) -> list[int] | None:
        count = {"none": 0, "one": 1, "several": self.integer(2, max(rank - 1, 2)), "all": rank}
        kind = self.optional("axes", *count) if rank > 1 else self.pick([None, "none", "all"])
        return None if kind is None else self.shuffled(range(rank))[: count[kind]]

    def numbers(self, like: Descriptor, low: float, high: float, step: float = 0.125) -> Tensor:
        """Draw multiples of a power of two, whose short sums and products are exact in any type."""
        data_type = like.data_type
        low, high = max(low, data_type.bounds[0]), min(high, data_type.bounds[1])
        if not data_type.is_float:
            kind = np.uint8 if data_type is DataType.BOOL else data_type.numpy
            whole = self.random.integers(math.ceil(low), int(high), like.shape, kind, endpoint=True)
            return tensor(data_type, whole)
        steps = self.random.integers(int(low / step), int(high / step), like.shape, endpoint=True)
        return tensor(data_type, steps * step)

    def among(self, like: Descriptor, choices: Sequence[float]) -> Tensor:
        """Fill a tensor from `choices`, using each at least once if there is room."""
        chosen = np.resize(np.array(self.shuffled(choices), like.data_type.numpy), like.size)
        return tensor(like.data_type, self.random.permutation(chosen).reshape(like.shape))

    def blend(self, usual: Tensor, unusual: Tensor, share: float = 0.3) -> Tensor:
        mask = self.random.random(usual.array.shape) < share
        return tensor(usual.data_type, np.where(mask, unusual.array, usual.array))

    def anything(self, like: Descriptor) -> Tensor:
        """Draw values from the whole range of a type, with many at its edges."""
        data_type = like.data_type
        if not data_type.is_float:
            low, high = data_type.bounds
            edges = [low, low + 1, high - 1, high, 0, 1, 2, -1, 2**31, 2**32, 2**53 + 1]
            special = self.among(like, [n for n in edges if low <= n <= high])
            return self.blend(self.numbers(like, low, high), special)
        limits = np.finfo(data_type.numpy)
        edges = [math.nan, math.inf, -math.inf, 0.0, -0.0, float(limits.max), float(limits.min)]
        usual = self.numbers(like, -16, 16)
        if not self.portable:
            bits = np.frombuffer(self.random.bytes(like.byte_length), data_type.numpy)
            usual = self.blend(usual, tensor(data_type, bits.reshape(like.shape)), 0.6)
            edges += [float(limits.smallest_subnormal), -float(limits.tiny) / 2]
        return self.blend(usual, self.among(like, edges))

    def is_wild(self) -> bool:
        """Decide whether to use data on which implementations may differ."""
        return not self.portable and self.deal("wild", (True, False))


def tensor(data_type: DataType, values: Array) -> Tensor:
    return Tensor(data_type, np.asarray(values).astype(data_type.numpy))
