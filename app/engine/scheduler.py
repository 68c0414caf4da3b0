"""The one thread that calls wgpu, and the fair queue of jobs in front of it.

A job is a generator. Each `yield` ends a slice of its work and lets other jobs run; to yield a
future is to sleep until that is done. A cancelled or overdue job gets its error raised at the
`yield`, so its own `finally` blocks free what it holds.

When a job of a group gets its turn, the others of that group go next, so that they can join it.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from operator import is_
from time import monotonic
from typing import Any, TypeVar

from webnn_server.app.engine.callers import CALLER, Caller
from webnn_server.app.engine.fair_queue import FairQueue
from webnn_server.app.engine.metrics import Metrics
from webnn_server.app.errors import BusyError, DeviceLostError, GoneError, TooLargeError
from webnn_server.app.runtime.slices import Slices

T = TypeVar("T")
logger = logging.getLogger("webnn")
_MOST_WORKERS = 1024  # they start only when needed, and each job uses one at a time


@dataclass(eq=False)
class Job:
    slices: Slices[Any]
    caller: Caller
    context: Context
    group: Hashable = None  # the model whose batch it may still join
    is_urgent: bool = False  # once woken, it goes before the queue
    is_out_of_turn: bool = False  # its present slice is not one that the queue has given it
    future: Future[Any] = field(default_factory=Future)
    ready_since: float = field(default_factory=monotonic)
    queue_seconds: float = 0
    device_seconds: float = 0
    has_started: bool = False

    def settle(self, result: Any = None, error: BaseException | None = None) -> None:
        with suppress(InvalidStateError):  # the loss of the device may have failed it already
            if error:
                self.future.set_exception(error)
            else:
                self.future.set_result(result)


class JobLock:
    """A lock that a job may hold across its slices. For the device thread only."""

    def __init__(self) -> None:
        self._released: Future[None] | None = None

    def holding(self, work: Slices[T]) -> Slices[T]:
        """Wait for the lock, and do `work` under it."""
        while self._released:
            yield self._released
        released = self._released = Future()
        try:
            return (yield from work)
        finally:
            self._released = None
            released.set_result(None)


def _log_fault(done: Future[None]) -> None:
    if (error := done.exception()) and not isinstance(error, DeviceLostError):
        logger.error("Internal error", exc_info=error)


def _one_slice(work: Callable[[], T]) -> Slices[T]:
    yield from ()
    return work()


class Scheduler:
    """Runs jobs one slice at a time. A job is stopped once it has had `deadline` seconds."""

    def __init__(self, metrics: Metrics, deadline: float | None = None, max_group: int = 1) -> None:
        self.max_group = max_group
        self.lost: str | None = None  # why the device is lost, once it is
        self._metrics, self._deadline = metrics, deadline
        self._ready: FairQueue[Job] = FairQueue()
        self._next: deque[Job] = deque()  # these go before the queue
        self._jobs: set[Job] = set()  # ready, running or asleep
        self._changed = threading.Condition(threading.Lock())
        self._running: Job | None = None
        self._slice_start = 0.0
        self._is_open = True
        self._workers = ThreadPoolExecutor(_MOST_WORKERS, "work")
        metrics.gauge("queue_length", "Jobs waiting for the device.", self._ready.__len__)
        metrics.gauge("running_job_seconds", "The running job's time so far.", self.running_seconds)
        # A daemon, so that a kernel which never ends cannot keep the process alive.
        self._thread = threading.Thread(target=self._serve, name="device", daemon=True)
        self._thread.start()

    @property
    def running(self) -> Job:
        """For a job: itself."""
        assert self._running
        return self._running

    @property
    def has_peers(self) -> bool:
        """For a job: whether others of its group are about to run."""
        return any(job.group is self.running.group for job in list(self._next))

    def start(self, slices: Slices[T], group: Hashable = None) -> Future[T]:
        """Queue a job for the present caller. Only `Caller.cancel` stops it."""
        job = Job(slices, CALLER.get(), copy_context(), group if self.max_group > 1 else None)
        job.future.set_running_or_notify_cancel()
        job.caller.on_cancel = self._drop_waiting
        self._enqueue(job)
        if job.caller.is_gone:
            self._drop_waiting(job.caller)
        return job.future

    def start_detached(self, slices: Slices[None], *, is_urgent: bool = False) -> Future[None]:
        """Queue a job that takes the present client's turns, but that no caller can cancel."""
        (context := Context()).run(CALLER.set, caller := Caller(CALLER.get().client))
        job = Job(slices, caller, context, is_urgent=is_urgent)
        job.future.set_running_or_notify_cancel()
        job.future.add_done_callback(_log_fault)
        self._enqueue(job)
        return job.future

    def share_time(self, weights: Mapping[Job, int]) -> None:
        """For a job: pass its device time so far to these others, in proportion."""
        seconds, total = self.running_seconds(), sum(weights.values()) or 1
        self.running.device_seconds -= seconds
        for job, weight in weights.items():
            job.device_seconds += seconds * weight / total

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Queue a short function as a job of one slice."""
        return self.start(_one_slice(work))

    def in_background(self, work: Callable[[], T]) -> Future[T]:
        """Start blocking work, such as a compile, on a worker thread."""
        return self._workers.submit(copy_context().run, work)

    def off_device(self, work: Callable[[], T]) -> Slices[T]:
        """For a job: sleep while a worker thread does `work`, and return its result."""
        yield (future := self.in_background(work))
        return future.result()

    def running_seconds(self) -> float:
        """Return the device time of the running job, or 0 if the device is idle."""
        job = self._running
        return job.device_seconds + monotonic() - self._slice_start if job else 0

    def check_for_hang(self, seconds: float) -> None:
        """Give the device up if one slice has run for this long: a kernel cannot be stopped."""
        job = self._running
        if job and monotonic() - self._slice_start > seconds:
            hung = f"held the device for over {seconds:g} s without a pause (--deadline-seconds)"
            job.settle(error=TooLargeError(f"this {hung}"))  # a 503 would invite it again
            self.lose(f"a job {hung}")

    def lose(self, reason: str) -> None:
        """Fail every job, present and future."""
        with self._changed:
            self.lost = self.lost or reason
            jobs = list(self._jobs)  # they stay, since their `finally` blocks would call wgpu
        for job in jobs:
            job.settle(error=DeviceLostError(self.lost))

    def close(self) -> None:
        if self._is_open and not self.lost:
            self.submit(lambda: setattr(self, "_is_open", False)).exception()
            self._thread.join()
        self._workers.shutdown(wait=False)

    def _enqueue(self, job: Job) -> None:
        with self._changed:
            if not (lost := self.lost):
                job.ready_since = monotonic()
                self._jobs.add(job)
                if job.is_urgent:
                    self._next.append(job)
                else:
                    self._ready.put(job.caller.client, job)
                self._changed.notify()
        if lost:
            job.settle(error=DeviceLostError(lost))

    def _drop_waiting(self, caller: Caller) -> None:
        """Fail the caller's jobs that have not started. The others end at their next turn."""
        with self._changed:
            dropped = self._ready.remove(
                caller.client, lambda job: job.caller is caller and not job.has_started
            )
            self._jobs.difference_update(dropped)
        for job in dropped:
            self._metrics.dropped_jobs.inc()
            job.settle(error=GoneError("the client has gone"))

    def _serve(self) -> None:
        while self._is_open and not self.lost:
            self._step()

    def _step(self) -> None:
        """Choose a job, run one slice, and hand it back to the queue or to its caller."""
        job = self._choose()
        job.queue_seconds += monotonic() - job.ready_since
        try:
            awaited = self._run_slice(job)
        except StopIteration as end:
            self._finish(job, result=end.value)
        except BaseException as error:
            self._finish(job, error=self._explain(error))
        else:
            if awaited:
                awaited.add_done_callback(lambda _: self._enqueue(job))
            else:
                self._enqueue(job)

    def _choose(self) -> Job:
        with self._changed:
            self._changed.wait_for(lambda: self._next or self._ready)
            is_out_of_turn = bool(self._next)
            job = self._next.popleft() if self._next else self._ready.take()
            job.has_started, job.is_urgent, job.is_out_of_turn = True, False, is_out_of_turn
            if job.group and self._ready and not is_out_of_turn:
                for peer in self._ready.first(self.max_group - 1, lambda x: x.group is job.group):
                    self._next += self._ready.remove(peer.caller.client, partial(is_, peer))
        return job

    def _run_slice(self, job: Job) -> Future[Any] | None:
        self._slice_start, self._running = monotonic(), job
        try:
            if job.caller.is_gone:
                return job.context.run(job.slices.throw, GoneError("the client has gone"))
            if self._deadline and job.device_seconds > self._deadline:
                overdue = f"this ran on the device for over {self._deadline:g} s"
                error = TooLargeError(f"{overdue} (--deadline-seconds)")
                return job.context.run(job.slices.throw, error)
            return job.context.run(job.slices.send, None)
        finally:
            self._running = None
            job.device_seconds += monotonic() - self._slice_start

    def _finish(self, job: Job, result: Any = None, error: BaseException | None = None) -> None:
        with self._changed:
            self._jobs.discard(job)
        job.caller.seconds["queue"] += job.queue_seconds
        job.caller.seconds["device"] += job.device_seconds
        self._metrics.queue_seconds.observe(job.queue_seconds)
        self._metrics.device_seconds.observe(job.device_seconds)
        job.settle(result, error)

    def _explain(self, error: BaseException) -> BaseException:
        """Translate wgpu's errors, which tell of a lost or full device only in their text."""
        if not type(error).__module__.startswith("wgpu") and type(error) is not RuntimeError:
            return error
        text = str(error).lower()
        if "device is lost" in text:
            self.lose("the driver reports that the device is lost")
            return DeviceLostError(self.lost or "")
        if isinstance(error, MemoryError) or "not enough memory" in text:
            return BusyError("the device is out of memory; --max-device-bytes is too high for it")
        return error
