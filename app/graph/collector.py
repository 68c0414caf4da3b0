"""Making Python's garbage collector run rarely while a large graph or plan is built."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# New objects between two collections. Python's default is 700, or 2,000 in later versions.
_RARE_THRESHOLD = 100_000
_building = threading.Lock()


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Raise the collector's threshold within a block, or as a decorator within a function.

    Such work makes many objects that nearly all stay alive, so collections would find little.
    The threshold is the whole process's: of blocks that overlap, only the first changes it.
    """
    if not _building.acquire(blocking=False):
        yield
        return
    usual, *older = gc.get_threshold()
    try:
        gc.set_threshold(usual and max(usual, _RARE_THRESHOLD), *older)  # 0 turns it off
        yield
    finally:
        gc.set_threshold(usual, *older)
        _building.release()
