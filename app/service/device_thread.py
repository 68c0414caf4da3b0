"""The one thread that calls wgpu, and the queue in front of it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from webnn_server.app.errors import BusyError, DeviceLostError, GoneError, TooLargeError
from webnn_server.app.service.callers import CALLER, Caller
from webnn_server.app.service.fair_queue import FairQueue
from webnn_server.app.service.metrics import Metrics

T = TypeVar("T")


class _Job(NamedTuple):
    work: Callable[[], Any]
    future: Future[Any]
    caller: Caller
    queued_at: float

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
        self._queue: FairQueue[_Job] = FairQueue()
        self._running: tuple[_Job, float] | None = None
        self._is_open = True
        self._losing = threading.Lock()
        metrics.gauge("queue_length", "Jobs waiting for the device.", self._queue.__len__)
        metrics.gauge("running_job_seconds", "The age of the job on the device.", self._job_age)
        # A daemon, so that a kernel which never ends cannot keep the process alive.
        self._thread = threading.Thread(target=self._serve, name="device", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        job = _Job(work, Future(), CALLER.get(), monotonic())
        with self._losing:
            if self.lost:
                job.settle(error=DeviceLostError(self.lost))
            else:
                self._queue.put(job.caller, job)
        return job.future

    def drop(self, caller: Caller) -> None:
        """Fail the jobs that `caller` has waiting. Those it submits later still run."""
        for job in self._queue.remove(caller):
            self._metrics.dropped_jobs.inc()
            job.settle(error=GoneError("the client has gone"))

    def enforce_deadline(self, seconds: float) -> None:
        running = self._running
        if running and monotonic() - running[1] > seconds:
            overdue = f"ran on the device for over {seconds:g} s (--deadline-seconds)"
            # Not a 503, which would invite the client to do it again.
            running[0].settle(error=TooLargeError(f"this {overdue}"))
            self.lose(f"a job {overdue}")

    def lose(self, reason: str) -> None:
        """Fail the running job, those that wait and all later ones."""
        with self._losing:
            self.lost = self.lost or reason
            running = self._running
            jobs = self._queue.clear() + ([running[0]] if running else [])
        for job in jobs:
            job.settle(error=DeviceLostError(self.lost))

    def close(self) -> None:
        if self._is_open and not self.lost:
            self.submit(lambda: setattr(self, "_is_open", False))
            self._thread.join()

    def _job_age(self) -> float:
        running = self._running
        return monotonic() - running[1] if running else 0

    def _serve(self) -> None:
        while self._is_open:
            self._run(self._queue.get())

    def _run(self, job: _Job) -> None:
        if not job.future.set_running_or_notify_cancel():
            self._metrics.dropped_jobs.inc()
            return
        started = monotonic()
        self._running = job, started
        result = error = None
        try:
            result = job.work()
        except BaseException as raised:
            error = self._explain(raised)
        self._running = None
        waited, worked = started - job.queued_at, monotonic() - started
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
