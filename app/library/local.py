"""A context in this process: the server's own timeline, with no socket in between."""

import os
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from functools import cache

from webnn_server.app.context import frames
from webnn_server.app.context.frames import Frame, Reply
from webnn_server.app.context.host import ContextHost
from webnn_server.app.context.timeline import Timeline
from webnn_server.app.engine.callers import CALLER, Caller
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import GoneError, ServiceError
from webnn_server.app.graph.limits import support_limits
from webnn_server.app.library.errors import ContextLostError, UnavailableError, translated
from webnn_server.app.library.shielding import POLL_SECONDS
from webnn_server.app.library.transport import Cancellation, Request
from webnn_server.app.settings import read_settings

_SWEEP_SECONDS = 5
_STARTING = threading.Lock()
# A cancelled dispatch leaves its error on its outputs, with a message meant for a server's log.
_STOPPED = "the dispatch into this tensor was interrupted; dispatch again"


def _sweep(engine: Engine) -> None:
    while True:
        time.sleep(_SWEEP_SECONDS)
        engine.free_idle_scratch()


@cache
def _host(adapter: str | None) -> tuple[ContextHost, int]:
    """Start the engine that all contexts on an adapter share, and return it with its process."""
    settings = read_settings(adapter=adapter)
    engine = Engine(settings.adapter, settings.variants, settings, settings.tuning)
    threading.Thread(target=_sweep, args=(engine,), name="webnn-sweep", daemon=True).start()
    return ContextHost(engine, settings), os.getpid()


def _with_variables(message: str) -> str:
    """Name a limit's variable in place of its flag, since a library has no flags."""
    flags = re.compile(r"--(max(?:-[a-z]+)+)")
    return flags.sub(lambda flag: "WEBNN_" + flag[1].upper().replace("-", "_"), message)


class LocalTransport:
    most_payload_bytes = min_digest_bytes = sys.maxsize

    def __init__(self, adapter: str | None) -> None:
        with _STARTING, translated():
            host, process = _host(adapter)
        if process != os.getpid():
            raise UnavailableError("the device does not survive a fork; use the start method spawn")
        CALLER.set(Caller())  # this thread serves this context alone
        self._timeline = Timeline(host)
        self.limits = support_limits(host.max_tensor_bytes)

    def exchange(self, requests: Sequence[Request], cancellation: Cancellation) -> list[Reply]:
        waiting = deque(
            Frame(frames.REQUEST.validate_python({"id": 0, **header}), payload)
            for header, payload in requests
        )
        replies = []
        try:
            while waiting:
                # A job that was cancelled before its start has left its requests waiting.
                with self._timeline.replying, suppress(GoneError):
                    replies += self._advance(waiting, cancellation)
        except ServiceError as error:
            raise ContextLostError(error.detail) from None
        for reply in replies:
            if refusal := reply.header.get("error"):
                was_stopped = refusal["status"] == GoneError.status
                refusal["message"] = (
                    _STOPPED if was_stopped else _with_variables(refusal["message"])
                )
        return replies

    def _advance(self, waiting: deque[Frame], cancellation: Cancellation) -> list[Reply]:
        job = self._timeline.advance(waiting)
        while not wait([job], POLL_SECONDS).done:
            if cancellation.of_call():
                caller = CALLER.get()
                CALLER.set(replace(caller))  # the context lives on, with the same totals
                caller.cancel()
                break
        return job.result()

    def close(self) -> None:
        self._timeline.close().exception()  # a lost device has nothing left to free
