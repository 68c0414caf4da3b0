"""Large host buffers, kept for a moment after use: the system zeroes every new page."""

import threading
import time
import weakref
from functools import cache

import numpy as np
from numpy.typing import NDArray

SMALLEST_KEPT = 32 << 20  # malloc itself reuses smaller blocks
KEEP_SECONDS = 10
# By the time of their return. Finalizers run at any point, so there is no lock: `pop` decides.
_spares: dict[float, NDArray[np.uint8]] = {}


def free_spares(older_than: float = 0) -> None:
    for returned in list(_spares):
        if time.monotonic() - returned >= older_than:
            _spares.pop(returned, None)


@cache
def _start_sweeping() -> None:
    def sweep() -> None:
        while True:
            time.sleep(1)
            free_spares(KEEP_SECONDS)

    threading.Thread(target=sweep, name="sweep", daemon=True).start()


def _keep(block: NDArray[np.uint8]) -> None:
    _spares[time.monotonic()] = block


def _take(size: int) -> NDArray[np.uint8]:
    for returned, block in _spares.copy().items():
        if size <= len(block) <= size + size // 4 and _spares.pop(returned, None) is block:
            return block
    free_spares()  # so that they never add to a new block
    _start_sweeping()
    return np.empty(size, np.uint8)


def host_buffer(size: int) -> NDArray[np.uint8]:
    """Allocate bytes, which hold old data as with `np.empty`: hand on only what you write."""
    if size < SMALLEST_KEPT:
        return np.empty(size, np.uint8)
    block = _take(size)
    # Through a memoryview, so that NumPy makes this array, not the block, the base of its views.
    lent = np.frombuffer(block.data, np.uint8, size)
    weakref.finalize(lent, _keep, block)
    return lent
