"""Sharing buffers between values that are never alive together."""

import bisect
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

# A buffer this many times larger than a value is left for a value that needs it.
MAX_WASTE = 4


class Lifetime(NamedTuple):
    """From the step that first writes a value to the last that reads it."""

    size: int
    first: int
    last: int


def share_buffers(lifetimes: Mapping[int, Lifetime]) -> dict[int, int]:
    """For each value, the value whose buffer it uses. That buffer grows to its largest user.

    Whole buffers are shared, not ranges of one arena, because WebGPU forbids reading and
    writing one buffer in the same dispatch.
    """
    owners: dict[int, int] = {}
    free: list[tuple[int, int]] = []  # size and owner, sorted
    released: dict[int, list[tuple[int, int]]] = defaultdict(list)
    step = 0
    for value, life in sorted(lifetimes.items(), key=lambda item: item[1].first):
        while step < life.first:
            for entry in released.pop(step, ()):
                bisect.insort(free, entry)
            step += 1
        at = bisect.bisect_left(free, (life.size, -1))
        if at == len(free) or free[at][0] > MAX_WASTE * life.size:
            at -= 1  # grow the largest that is too small
        size, owners[value] = free.pop(at) if at >= 0 else (0, value)
        released[life.last].append((max(size, life.size), owners[value]))
    return owners


def peak_live_bytes(lifetimes: Mapping[int, Lifetime]) -> int:
    """The least memory that any sharing could reach."""
    changes: dict[int, int] = defaultdict(int)
    for life in lifetimes.values():
        changes[life.first] += life.size
        changes[life.last + 1] -= life.size
    live = peak = 0
    for step in sorted(changes):
        live += changes[step]
        peak = max(peak, live)
    return peak
