"""Strided index maps: from an element's flat place in a view to its flat place in the source."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from webnn_server.ops.sizes import current, is_multiple, quotient, same, same_shape
from webnn_server.ops.tensor import Shape

StridedDimension = tuple[int, int]  # size, stride


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def collapse(dimensions: Iterable[StridedDimension]) -> tuple[StridedDimension, ...]:
    """Return the fewest dimensions that give the same map."""
    merged: list[StridedDimension] = []
    for size, stride in dimensions:
        if same(size, 1):
            continue
        if merged and same(merged[-1][1], size * stride):
            merged[-1] = merged[-1][0] * size, stride
        else:
            merged.append((size, stride))
    return tuple(merged)


@dataclass(frozen=True)
class Layout:
    """A strided map from a view's flat positions to its source's.

    It is always collapsed, so equal maps compare equal whatever shape they were made from.
    """

    dimensions: tuple[StridedDimension, ...]
    offset: int = 0

    @classmethod
    def of(cls, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> "Layout":
        return cls(collapse(zip(shape, strides, strict=True)), offset)

    @property
    def numbers(self) -> list[int]:
        return [self.offset, *(number for dimension in self.dimensions for number in dimension)]

    @cached_property
    def is_identity(self) -> bool:
        return (
            same(self.offset, 0)
            and all(same(stride, 1) for _, stride in self.dimensions[:1])
            and (len(self.dimensions) <= 1)
        )

    @cached_property
    def has_whole_vec4s(self) -> bool:
        """Whether elements 4q to 4q + 3 always lie along the innermost dimension."""
        return len(self.dimensions) <= 1 or is_multiple(self.dimensions[-1][0], 4)

    @cached_property
    def keeps_vec4s(self) -> bool:
        """Whether every aligned vec4 maps to an aligned vec4."""
        *outer, (_, stride) = self.dimensions or ((1, 1),)
        steps = (self.offset, *(step for _, step in outer))
        return same(stride, 1) and self.has_whole_vec4s and all(is_multiple(n, 4) for n in steps)

    @property
    def place_in_pairs(self) -> int | None:
        """0 or 1 if the map takes the first or the second of each pair of elements, else None."""
        if len(self.dimensions) != 1 or not same(self.dimensions[0][1], 2):
            return None
        return next((place for place in (0, 1) if same(self.offset, place)), None)

    def split(self, shape: Shape) -> list[tuple[StridedDimension, ...]] | None:
        """Return the dimensions that make up each axis of `shape`, if none straddles two axes."""
        remaining = list(self.dimensions)
        groups = []
        for wanted in reversed(shape):
            group: list[StridedDimension] = []
            while not same(wanted, 1):
                if not remaining:
                    return None
                size, stride = remaining.pop()
                if quotient(wanted, size) is None:
                    if (left := quotient(size, wanted)) is None:
                        return None
                    remaining.append((left, stride * wanted))
                    size = wanted
                group.insert(0, (size, stride))
                wanted //= size
            groups.append(tuple(group))
        return groups[::-1]

    def then(self, inner: "Layout") -> "Layout | None":
        """Return this map followed by `inner`, if one layout can express that.

        An index into `inner` is a mixed-radix number. The maps compose when each of our dimensions
        moves a single digit of it, and no digit ever carries.
        """
        if len(inner.dimensions) <= 1:
            step = inner.dimensions[0][1] if inner.dimensions else 0
            scaled = collapse((size, stride * step) for size, stride in self.dimensions)
            return Layout(scaled, inner.offset + self.offset * step)
        radices, steps = zip(*inner.dimensions, strict=True)
        weights = contiguous_strides(radices)
        start, rest = [], self.offset
        for weight in weights:
            start.append(0 if 0 <= rest < weight else rest // weight)
            rest -= start[-1] * weight
        lowest, highest = start.copy(), start.copy()
        pending, composed = list(self.dimensions), []
        while pending:
            size, stride = pending.pop()
            digit = next(d for d, n in enumerate(weights) if quotient(stride, n) is not None)
            move = stride // weights[digit]
            if abs(move) * (size - 1) >= radices[digit]:
                period = quotient(radices[digit], abs(move))
                if period is None or quotient(size, period) is None or digit == 0:
                    return None
                pending.append((size // period, stride * period))
                size = period
            (highest if move > 0 else lowest)[digit] += move * (size - 1)
            composed.append((size, move * steps[digit]))
        if not all(a >= 0 and b < n for a, b, n in zip(lowest, highest, radices, strict=True)):
            return None
        offset = inner.offset + sum(at * step for at, step in zip(start, steps, strict=True))
        return Layout(collapse(reversed(composed)), offset)

    def inverse(self) -> "Layout | None":
        """Return the map back, if this one only permutes the elements of a contiguous source."""
        own_strides = contiguous_strides([size for size, _ in self.dimensions])
        order = sorted(range(len(own_strides)), key=lambda d: -current(self.dimensions[d][1]))
        sizes = [self.dimensions[d][0] for d in order]
        strides = (self.offset, *(self.dimensions[d][1] for d in order))
        if not same_shape(strides, (0, *contiguous_strides(sizes))):
            return None
        return Layout.of(sizes, [own_strides[d] for d in order])
