"""Running the server as a worker process that is replaced whenever it dies."""

import logging
import multiprocessing
import os
import socket
import sys
import threading
from functools import partial
from time import monotonic

import uvicorn
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess
from uvicorn.supervisors.multiprocess import Process

from webnn_server.app.api.direct_reading import DirectReading
from webnn_server.app.errors import ServiceError
from webnn_server.app.service.logs import configure_logging
from webnn_server.app.settings import Settings

logger = logging.getLogger("webnn")
_LEAST_PATIENCE = 60  # seconds
_RETRY_SECONDS = 2
# A request takes the interpreter's lock dozens of times, and waits this long for each of them
# while another thread compiles. Python's default is ten times as much.
_SWITCH_SECONDS = 0.0005


def _exit_with_supervisor() -> None:
    """An orphan would keep the port."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os._exit(1)


def _create_worker_app(settings: Settings) -> ASGIApp:
    from webnn_server.app.api.application import create_app  # the supervisor has no use for it

    configure_logging(settings)
    threading.Thread(target=_exit_with_supervisor, daemon=True).start()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        return create_app(settings)
    except ServiceError as error:
        print(f"webnn-server: {error.detail}", file=sys.stderr)
        sys.exit(STARTUP_FAILURE)


class _Supervisor(Multiprocess):
    """uvicorn's, made to wait out a worker that is only busy, and to refuse while draining."""

    def __init__(self, config: uvicorn.Config, listener: socket.socket, patience: float) -> None:
        super().__init__(config, [listener])
        self.has_failed = False
        self._patience = patience
        self._answered_at = monotonic()

    def init_processes(self) -> None:
        """What stops the first worker, a crash in the driver included, would stop them all."""
        super().init_processes()
        worker = self.processes[0]
        while worker.process.is_alive() and not worker.is_ready(timeout=1):
            self.handle_signals()
            if self.should_exit.wait(0.05):
                return
        self._answered_at = monotonic()
        if not worker.process.is_alive() and not self.signal_queue:
            logger.error("The worker could not start", extra={"fields": {"exit": worker.exitcode}})
            self.has_failed = True
            self.should_exit.set()

    def keep_subprocess_alive(self) -> None:
        # One long call, such as parsing a large body, keeps the worker from answering. A long
        # timeout would not do: the death of the worker goes unnoticed for as long.
        worker = self.processes[0]
        if self.should_exit.is_set():
            return
        if worker.process.is_alive():
            if worker.ping(timeout=1):
                self._answered_at = monotonic()
            if monotonic() - self._answered_at < self._patience:
                return
        worker.kill()
        worker.join()
        logger.error("Restarting the worker", extra={"fields": {"exit": worker.exitcode}})
        # uvicorn would give up here. But one worker has run, so the store or adapter may return.
        if worker.exitcode == STARTUP_FAILURE:
            self.should_exit.wait(_RETRY_SECONDS)
        self.processes[0] = Process(self.config, self.sockets)
        self.processes[0].start()
        self._answered_at = monotonic()

    def terminate_all(self) -> None:
        # While this copy of the socket is open, new connections wait instead of being refused.
        self.sockets[0].close()
        super().terminate_all()


def listen(settings: Settings) -> socket.socket:
    """The supervisor holds the port, so connections made during a restart wait their turn."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        bound = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ServiceError(f"cannot listen on {settings.host}:{settings.port}: {reason}") from None
    # asyncio turns Nagle's delay off only where the protocol is named.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound.detach())
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # frees the unsent reply of a client that never reads
        milliseconds = min(int(2000 * settings.stall_seconds), 2**31 - 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return listener


def supervise(settings: Settings, listener: socket.socket) -> bool:
    """Serve until told to stop. Gives False if the first worker could not start."""
    configure_logging(settings)
    config = uvicorn.Config(
        partial(_create_worker_app, settings),
        factory=True,
        http=DirectReading,
        lifespan="on",
        log_config=None,
        access_log=False,
        ws_per_message_deflate=False,  # compressing tensors costs far more than sending them
        ws_ping_timeout=settings.deadline_seconds,  # a socket is not read while its jobs wait
        timeout_graceful_shutdown=settings.drain_seconds,
        timeout_worker_healthcheck=1,
    )
    supervisor = _Supervisor(config, listener, max(settings.deadline_seconds, _LEAST_PATIENCE))
    supervisor.run()
    return not supervisor.has_failed
