"""Running the server as a worker process that is replaced whenever it dies.

uvicorn's own supervisor kills a worker that is only busy, and gives up on one that cannot start.
"""

import asyncio
import logging
import multiprocessing
import os
import platform
import signal
import socket
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from time import monotonic, sleep

import uvicorn

from webnn_server.app.errors import ServiceError
from webnn_server.app.service.logs import configure_logging
from webnn_server.app.settings import Settings

logger = logging.getLogger("webnn")
# One long call, such as parsing a large body, keeps the worker from giving a sign of life.
_LEAST_PATIENCE = 60  # seconds
_PULSE_SECONDS = 0.5
_RETRY_SECONDS = 2
# A request takes the interpreter's lock dozens of times, and waits this long for each of them
# while another thread compiles. Python's default is ten times as much.
_SWITCH_SECONDS = 0.0005


def _pulse(supervisor: Connection) -> None:
    """Give signs of life, and exit with the supervisor: an orphan would keep the port."""
    with suppress(OSError):
        while not supervisor.poll(_PULSE_SECONDS):  # it writes nothing, so this is its end closing
            supervisor.send(False)
    os._exit(1)


def _work(
    settings: Settings, listener: socket.socket, supervisor: Connection, is_restart: bool
) -> None:
    threading.Thread(target=_pulse, args=(supervisor,), daemon=True).start()
    if hasattr(signal, "SIGHUP"):  # the supervisor gets it too, and lets requests finish
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from webnn_server.app.api.application import create_app  # the supervisor has no use for it

    configure_logging(settings)
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        app = create_app(settings, is_restart=is_restart)
    except ServiceError as error:
        sys.exit(f"webnn-server: {error.detail}")
    except KeyboardInterrupt:  # importing a --model can take minutes
        return
    app.state.sends_views = True
    # glibc keeps freed memory only up to twice the largest block that it has seen freed. Show it a
    # large one, or each of uvicorn's copies of a body's pieces would fault in new pages.
    bytes(16 << 20)
    config = uvicorn.Config(
        app,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        lifespan="on",
        log_config=None,
        access_log=False,
        ws_per_message_deflate=False,  # compressing tensors costs far more than sending them
        ws_ping_timeout=settings.hang_seconds,  # a socket is not read while its jobs wait
        timeout_graceful_shutdown=settings.drain_seconds,
    )
    config.load()
    supervisor.send(True)
    with suppress(KeyboardInterrupt):  # uvicorn raises the signal again once it has drained
        _serve(uvicorn.Server(config), listener)


def _serve(server: uvicorn.Server, listener: socket.socket) -> None:
    if platform.system() != "Windows":
        server.run([listener])
        return
    # The usual loop there ties a socket to its completion port for good, so no later worker
    # could accept on it.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(server.serve([listener]))


class _WorkerProcess:
    def __init__(self, settings: Settings, listener: socket.socket, *, is_restart: bool) -> None:
        self.has_started = False
        self._patience = max(settings.hang_seconds, _LEAST_PATIENCE)
        self._pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("spawn").Process(
            target=_work, args=(settings, listener, theirs, is_restart)
        )
        self.process.start()
        theirs.close()
        self._heard_at = monotonic()

    def is_well(self) -> bool:
        """Wait a moment for a sign of life, and tell whether there has been one lately."""
        try:
            if self._pipe.poll(_PULSE_SECONDS):
                self.has_started |= self._pipe.recv()
                self._heard_at = monotonic()
        except (EOFError, OSError):
            self.process.join(_RETRY_SECONDS)  # it is exiting, and its exit code tells why
            return False
        return monotonic() - self._heard_at < self._patience

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self._pipe.close()


def listen(settings: Settings) -> socket.socket:
    """Open the port. The supervisor holds it, so connections made during a restart wait."""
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
    stop_signals: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)  # the terminal has closed, and nohup did not start us
    for number in numbers:
        signal.signal(number, lambda number, _: stop_signals.append(number))
    worker, has_served = _WorkerProcess(settings, listener, is_restart=False), False
    while not stop_signals:
        if worker.is_well() or stop_signals:
            continue
        worker.kill()
        has_served |= worker.has_started
        cause = {"fields": {"exit": worker.process.exitcode}}
        if not has_served:  # what stops the first, a crash in the driver included, stops them all
            logger.error("The worker could not start", extra=cause)
            return False
        logger.error("Restarting the worker", extra=cause)
        if not worker.has_started:  # one has run, so the store or the adapter may return
            sleep(_RETRY_SECONDS)
        worker = _WorkerProcess(settings, listener, is_restart=True)
    listener.close()  # while this copy is open, new connections wait instead of being refused
    worker.process.terminate()
    while worker.is_well():
        pass
    worker.kill()
    return True
