"""A context in this process: the server's own timeline, with no socket in between."""

import asyncio
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cache
from typing import NoReturn

from webnn_server.app.cli.options import read_settings
from webnn_server.app.context import frames
from webnn_server.app.context.frames import Frame, Reply
from webnn_server.app.context.holdings import Memory
from webnn_server.app.context.timeline import Timeline
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import NotFoundError, ServiceError
from webnn_server.app.graph.limits import support_limits
from webnn_server.app.library.errors import ContextLostError, UnavailableError, translated
from webnn_server.app.library.transport import Cancellation, Request

_TICK_SECONDS = 5
_STARTING = threading.Lock()


class _Host:
    """One for each adapter, which all the contexts of the process share."""

    def __init__(self, adapter: str | None) -> None:
        settings, self.process = read_settings(adapter=adapter), os.getpid()
        self.engine = Engine(settings.adapter, settings.variants, settings, tuning=settings.tuning)
        self.memory = Memory.within(settings)
        # The caller's thread may be running a loop of its own, as a notebook's is.
        self.loop = asyncio.new_event_loop()
        self.loop.call_soon(self._tick)
        threading.Thread(target=self.loop.run_forever, name="webnn-loop", daemon=True).start()

    def _tick(self) -> None:
        self.engine.free_idle_scratch()
        self.loop.call_later(_TICK_SECONDS, self._tick)


_host = cache(_Host)


async def _nothing_stored(name: str) -> NoReturn:
    raise NotFoundError("only a server has names and ids")


def _with_variables(message: str) -> str:
    """Here a limit has no flag."""
    flags = re.compile(r"--(max(?:-[a-z]+)+)")
    return flags.sub(lambda flag: "WEBNN_" + flag[1].upper().replace("-", "_"), message)


class LocalTransport:
    most_payload_bytes = min_digest_bytes = sys.maxsize

    def __init__(self, adapter: str | None) -> None:
        with _STARTING, translated():
            host = _host(adapter)
        if host.process != os.getpid():
            raise UnavailableError("the device does not survive a fork; use the start method spawn")
        self._loop, self._turn = host.loop, asyncio.Lock()
        self._timeline = Timeline(host.engine, host.memory, _nothing_stored)
        self.limits = support_limits(self._timeline.max_tensor_bytes)

    def exchange(self, requests: Sequence[Request], cancellation: Cancellation) -> list[Reply]:
        waiting = deque(
            Frame(frames.REQUEST.validate_python({"id": 0, **header}), payload)
            for header, payload in requests
        )
        try:
            replies = asyncio.run_coroutine_threadsafe(self._answer(waiting), self._loop).result()
        except ServiceError as error:
            raise ContextLostError(error.detail) from None
        for reply in replies:
            if refusal := reply.header.get("error"):
                refusal["message"] = _with_variables(refusal["message"])
        return replies

    async def _answer(self, waiting: deque[Frame]) -> list[Reply]:
        replies = []
        async with self._turn:  # after Ctrl-C, the last exchange may still be going on
            while waiting:
                with self._timeline.replying:
                    replies += await self._timeline.advance(waiting)
        return replies

    def close(self) -> None:
        async def close() -> None:
            async with self._turn:
                await self._timeline.close()

        closing: Future[None] = asyncio.run_coroutine_threadsafe(close(), self._loop)
        closing.exception()  # a lost device has nothing left to free
