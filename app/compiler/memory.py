"""Shares buffers between values that are never alive together."""

import bisect
import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

# Searching every larger buffer for a gap would take quadratic time.
MAX_BUFFERS_SEARCHED = 32


class Lifetime(NamedTuple):
    """A value's size, the step that first writes it and the last step that reads it."""

    size: int
    first: int
    last: int


def _is_free(busy: list[tuple[int, int]], life: Lifetime) -> bool:
    before = bisect.bisect_left(busy, (life.last + 1,))
    return before == 0 or busy[before - 1][1] < life.first


def share_buffers(lifetimes: Mapping[int, Lifetime]) -> dict[int, int]:
    """Map each value to the value whose buffer it uses, which is at least as large.

    The largest values are placed first, and smaller ones fill the gaps between them. Whole buffers
    are shared, not ranges of one arena, because WebGPU forbids reading and writing one buffer in
    the same dispatch.
    """
    owners: dict[int, int] = {}
    busy: dict[int, list[tuple[int, int]]] = {}
    largest_first = sorted(lifetimes.items(), key=lambda item: (-item[1].size, item[1].first))
    for _, same_size in itertools.groupby(largest_first, key=lambda item: item[1].size):
        larger = list(itertools.islice(reversed(busy), MAX_BUFFERS_SEARCHED))
        own: list[tuple[int, int]] = []  # buffers of this size, by when they come free
        for value, life in same_size:
            owner = next((other for other in larger if _is_free(busy[other], life)), None)
            if owner is None:
                owner = heapq.heappop(own)[1] if own and own[0][0] < life.first else value
                heapq.heappush(own, (life.last, owner))
            owners[value] = owner
            bisect.insort(busy.setdefault(owner, []), (life.first, life.last))
    return owners


def peak_live_bytes(lifetimes: Iterable[Lifetime]) -> int:
    """Return the least memory that any sharing could reach."""
    changes: dict[int, int] = defaultdict(int)
    for life in lifetimes:
        changes[life.first] += life.size
        changes[life.last + 1] -= life.size
    live = peak = 0
    for step in sorted(changes):
        live += changes[step]
        peak = max(peak, live)
    return peak
