"""Noticing a client that pauses too long within a body or a reply."""

import asyncio
from time import monotonic
from types import TracebackType
from typing import Any


class StallTimeout:
    """A reusable `asyncio.timeout`, entered once for each piece of a body.

    All pieces share one timer, because setting a timer costs about as much as copying a piece.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds, self._since, self._has_expired = seconds, 0.0, False
        self._waiter: asyncio.Task[Any] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        self._waiter, self._since = asyncio.current_task(), monotonic()
        if not self._timer:
            self._check_after(self._seconds)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and self._has_expired:
            self._has_expired = False
            if not waiter.uncancel() and kind is asyncio.CancelledError:
                raise TimeoutError from error

    def _check_after(self, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(seconds, self._check)

    def _check(self) -> None:
        self._timer = None
        if not self._waiter:
            return
        left = self._since + self._seconds - monotonic()
        if left > 0:
            self._check_after(left)
        else:
            self._has_expired = True
            self._waiter.cancel()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
