"""A bound on how many threads do one kind of work at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.fair_queue import FairQueue

_CANCEL_CHECK_SECONDS = 0.05


class Slots:
    """A semaphore at which clients take turns, and which a cancelled caller stops waiting for."""

    def __init__(self, count: int) -> None:
        self._count, self._working = count, 0
        self._waiting: FairQueue[threading.Event] = FairQueue()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._working + len(self._waiting)

    def _admit_next(self) -> None:
        if self._waiting and self._working < self._count:
            self._working += 1
            self._waiting.take().set()

    @contextmanager
    def hold(self) -> Iterator[None]:
        caller, admitted = CALLER.get(), threading.Event()
        with self._lock:
            self._waiting.put(caller.client, admitted)
            self._admit_next()
        try:
            while not admitted.wait(_CANCEL_CHECK_SECONDS):
                caller.require_present()
            caller.require_present()
            yield
        finally:
            with self._lock:
                if admitted.is_set():
                    self._working -= 1
                    self._admit_next()
                else:
                    self._waiting.remove(caller.client, lambda event: event is admitted)
