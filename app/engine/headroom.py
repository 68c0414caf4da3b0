"""Refusing work before the server's real memory reaches `--max-memory-bytes`.

Quotas bound what the server can count beforehand. This covers the rest by measuring it: compiles,
imports, and whatever the allocator and the driver keep.
"""

import os
from time import monotonic

from webnn_server.app.errors import BusyError
from webnn_server.app.machine import resident_bytes

# Left for the supervisor, the kernel's buffers and what is allocated between two measurements.
_MARGIN_BYTES = 192 << 20
_SMALL_BYTES = 1 << 20
_MEASUREMENT_SECONDS = 0.01


class Headroom:
    """The memory that is left beside this process and its `children`. Any thread may use it."""

    def __init__(self, limit: int) -> None:
        self.children: set[int] = set()  # their process ids
        self._limit = limit
        self._used, self._measured_at = 0, 0.0

    def fits(self, size: int = 0) -> bool:
        """Tell whether `size` more bytes fit. A small amount is held against a recent measure."""
        if size >= _SMALL_BYTES or monotonic() - self._measured_at > _MEASUREMENT_SECONDS:
            self._used = sum(map(resident_bytes, (os.getpid(), *self.children)))
            self._measured_at = monotonic()
        return self._used + size + _MARGIN_BYTES <= self._limit

    def require(self, size: int = 0) -> None:
        """Raise `BusyError` unless `size` more bytes fit."""
        if not self.fits(size):
            raise BusyError(
                f"this does not fit in the server's memory just now: {self._used:,} of "
                f"{self._limit:,} bytes are in use (--max-memory-bytes)"
            )

    def require_if_large(self, size: int) -> None:
        """As `require`, but let small amounts pass, so that a full server can still be emptied."""
        if size >= _SMALL_BYTES:
            self.require(size)
