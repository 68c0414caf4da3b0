"""The one thread that calls wgpu, and the queue in front of it.

A job that pauses keeps its thread, asleep, and a new one serves the queue until the job's next
turn. So there is always one device thread, though not always the same.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar

from webnn_server.app.engine.callers import CALLER, Caller
from webnn_server.app.engine.fair_queue import FairQueue
from webnn_server.app.engine.metrics import Metrics
from webnn_server.app.errors import BusyError, DeviceLostError, GoneError, TooLargeError

T = TypeVar("T")


@dataclass
class Job:
    work: Callable[[], Any]
    caller: Caller
    future: Future[Any] = field(default_factory=Future)
    queued_at: float = field(default_factory=monotonic)
    started_at: float = 0  # later by the length of each pause
    resumed: threading.Event | None = None

    @property
    def has_paused(self) -> bool:
        return self.resumed is not None

    @property
    def seconds(self) -> float:
        """On the device so far, if it is running."""
        return monotonic() - self.started_at

    def settle(self, result: Any = None, error: BaseException | None = None) -> None:
        # It may have been cancelled, or failed by the loss of the device while it ran.
        with suppress(InvalidStateError):
            if error:
                self.future.set_exception(error)
            else:
                self.future.set_result(result)


class DeviceThread:
    def __init__(self, metrics: Metrics) -> None:
        self.lost: str | None = None  # why, once it is
        self._metrics = metrics
        self._queue: FairQueue[Job] = FairQueue()
        self._running: Job | None = None
        self._is_open = True
        self._losing = threading.Lock()
        metrics.gauge("queue_length", "Jobs waiting for the device.", self._queue.__len__)
        metrics.gauge("running_job_seconds", "The age of the job on the device.", self._job_age)
        self._start_serving()

    @property
    def running(self) -> Job:
        """For the job itself."""
        assert self._running
        return self._running

    @property
    def has_waiting(self) -> bool:
        return len(self._queue) > 0

    def submit(self, work: Callable[[], T]) -> Future[T]:
        job = Job(work, CALLER.get())
        with self._losing:
            if self.lost:
                job.settle(error=DeviceLostError(self.lost))
            else:
                self._queue.put(job.caller, job)
        return job.future

    def pause(self) -> None:
        """For the running job: others take their turns, but not its caller's later jobs."""
        job, paused_at = self.running, monotonic()
        with self._losing:
            if self.lost:
                raise DeviceLostError(self.lost)
            job.resumed, self._running = threading.Event(), None
            self._queue.put(job.caller, job, is_first=True)
        self._start_serving()
        job.resumed.wait()
        job.started_at += monotonic() - paused_at
        self._thread, self._running = threading.current_thread(), job
        if self.lost:
            raise DeviceLostError(self.lost)
        job.caller.require_present()

    def drop(self, caller: Caller) -> None:
        """Fail the jobs that `caller` has waiting. Those it submits later still run."""
        # One that has paused ends itself in its turn, giving back what it holds.
        for job in self._queue.remove(caller, is_kept=lambda job: job.has_paused):
            self._metrics.dropped_jobs.inc()
            job.settle(error=GoneError("the client has gone"))

    def enforce_deadline(self, seconds: float) -> None:
        running = self._running
        if running and running.seconds > seconds:
            overdue = f"ran on the device for over {seconds:g} s (--deadline-seconds)"
            # Not a 503, which would invite the client to do it again.
            running.settle(error=TooLargeError(f"this {overdue}"))
            self.lose(f"a job {overdue}")

    def lose(self, reason: str) -> None:
        """Fail the running job, those that wait and all later ones."""
        with self._losing:
            self.lost = self.lost or reason
            running = self._running
            jobs = self._queue.clear() + ([running] if running else [])
        for job in jobs:
            job.settle(error=DeviceLostError(self.lost))

    def close(self) -> None:
        if self._is_open and not self.lost:
            self.submit(lambda: setattr(self, "_is_open", False)).exception()
            self._thread.join()

    def _job_age(self) -> float:
        running = self._running
        return running.seconds if running else 0

    def _start_serving(self) -> None:
        # A daemon, so that a kernel which never ends cannot keep the process alive.
        self._thread = threading.Thread(target=self._serve, name="device", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while self._is_open and self._take_turn(self._queue.get()):
            pass

    def _take_turn(self, job: Job) -> bool:
        """Gives whether this is still the device thread."""
        if job.resumed:
            job.resumed.set()
            return False
        if job.future.set_running_or_notify_cancel():
            self._run(job)
        else:
            self._metrics.dropped_jobs.inc()
        return True

    def _run(self, job: Job) -> None:
        job.started_at, self._running = monotonic(), job
        result = error = None
        try:
            result = job.work()
        except BaseException as raised:
            error = self._explain(raised)
        self._running = None
        waited, worked = job.started_at - job.queued_at, job.seconds
        job.caller.seconds["queue"] += waited
        job.caller.seconds["device"] += worked
        self._metrics.queue_seconds.observe(waited)
        self._metrics.device_seconds.observe(worked)
        job.settle(result, error)

    def _explain(self, error: BaseException) -> BaseException:
        """wgpu tells of a lost device and of exhausted memory only in the text of later errors."""
        if not type(error).__module__.startswith("wgpu") and type(error) is not RuntimeError:
            return error
        text = str(error).lower()
        if "device is lost" in text:
            self.lose("the driver reports that the device is lost")
        elif isinstance(error, MemoryError) or "not enough memory" in text:
            return BusyError("the device is out of memory; --max-device-bytes is too high for it")
        return error
