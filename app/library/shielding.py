"""Running functions where `KeyboardInterrupt` cannot reach them.

Python raises it in the main thread, between any two instructions. So whatever changes lasting
state runs on another thread, and the caller only hands it over and waits. Both are single
operations in C. `threading.Event`, `Future` and `Thread.start` are avoided on the caller's side,
since an interrupt can leave their inner lock held.
"""

import _thread
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
# How often a thread that waits checks whether it should stop.
POLL_SECONDS = 0.05


class NeverRunError(Exception):
    """The thread that was to run a call has stopped."""


class Signal:
    """A flag that is set once, and that a thread may wait for and be interrupted in."""

    def __init__(self) -> None:
        self.is_set, self._lock = False, threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        self.is_set = True
        self._lock.release()

    def wait(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        # With a timeout, since a signal does not wake a waiting thread on every system.
        while not (self.is_set or should_stop()):
            self._lock.acquire(timeout=POLL_SECONDS)


class ShieldedCall(Generic[T]):
    """A function that another thread runs, whole or not at all, while its caller waits."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.is_abandoned = False
        self._work = [work]
        self._results: list[T] = []
        self._errors: list[BaseException] = []
        self._done = Signal()

    def submit_and_wait(
        self,
        submit: "Callable[[ShieldedCall[T]], object]",
        should_stop: Callable[[], bool] = lambda: False,
    ) -> T:
        """Pass this call to `submit`, and return its result or raise its error.

        If `should_stop` says that no thread will run it, this raises `NeverRunError`.
        """
        try:
            submit(self)
            self._done.wait(should_stop)
        except BaseException:
            self._abandon()
            raise
        if self._results:
            return self._results.pop()
        raise self._errors.pop() if self._errors else NeverRunError

    def run(self) -> None:
        """Run the function, on the other thread, unless the caller has already left."""
        try:
            if not self.is_abandoned:
                self._results.append(self._work.pop()())
        except BaseException as error:  # the caller raises it
            self._errors.append(error)
        if self.is_abandoned:
            self._abandon()
        self._done.set()

    def _abandon(self) -> None:
        """Drop the outcome, which the interrupt's traceback would otherwise keep alive."""
        self.is_abandoned = True
        self._results.clear()
        self._errors.clear()


def start_thread(function: Callable[[], object]) -> None:
    """Start a daemon thread in one step."""
    _thread.start_new_thread(function, ())


def run_shielded(lock: threading.Lock, work: Callable[[], T]) -> T:
    """Run `work` on a new thread that holds `lock`, and return its result."""

    def run(call: ShieldedCall[T]) -> None:
        with lock:
            call.run()

    return ShieldedCall(work).submit_and_wait(lambda call: start_thread(lambda: run(call)))
