"""The life of one context's socket."""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from functools import cache
from typing import Protocol

from webnn_server.app.context import frames
from webnn_server.app.context.constants import SMALLEST_CACHED
from webnn_server.app.context.frames import CHUNK_BYTES, MAX_MESSAGE_BYTES, Frame, Reply
from webnn_server.app.context.host import ContextHost
from webnn_server.app.context.timeline import Timeline
from webnn_server.app.engine.accounts import Cost
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.headroom import Headroom
from webnn_server.app.errors import GoneError, ServiceError
from webnn_server.app.graph.limits import support_limits

logger = logging.getLogger("webnn")
# More than the polyfill sends ahead, so that its pongs and its closing are always seen at once.
MAX_WAITING_BYTES = 12 << 20
_MESSAGE_OVERHEAD = 64
# Parsing more headers than this would hold up the event loop. Bulk data has few.
_QUICK_HEADER_BYTES = 1 << 16


class Socket(Protocol):
    """A connection for binary messages. It raises `GoneError` once the client has gone."""

    async def receive(self) -> bytes: ...
    async def send(self, message: bytes) -> None: ...


class Inbox:
    """Messages that wait for their turn. When it or the memory is full, reading pauses."""

    def __init__(self, headroom: Headroom) -> None:
        self._headroom = headroom
        self._messages: deque[bytes] = deque()
        self._bytes = 0
        self._error: Exception | None = None
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()

    async def fill_from(self, socket: Socket) -> None:
        """Read messages until the socket ends."""
        try:
            while True:
                message = await socket.receive()
                self._messages.append(message)
                self._bytes += len(message) + _MESSAGE_OVERHEAD
                self._has_news.set()
                while self._is_full():
                    self._has_room.clear()
                    await self._has_room.wait()
        except Exception as error:  # `take` raises it
            self._error = error
            self._has_news.set()

    def _is_full(self) -> bool:
        is_memory_short = self._bytes >= CHUNK_BYTES and not self._headroom.fits()
        return self._bytes > MAX_WAITING_BYTES or is_memory_short

    def check_open(self) -> None:
        if self._error:
            raise self._error

    async def take(self) -> list[Frame]:
        """Return the next message's frames, with those of the small messages behind it."""
        while not self._messages:
            self.check_open()
            self._has_news.clear()
            await self._has_news.wait()
        taken: list[Frame] = []
        size = 0
        while self._messages and size < _QUICK_HEADER_BYTES:
            message = self._messages.popleft()
            size += len(message)
            self._bytes -= len(message) + _MESSAGE_OVERHEAD
            if len(message) > CHUNK_BYTES + _QUICK_HEADER_BYTES:
                taken += await asyncio.to_thread(frames.parse, message)
            else:
                taken += frames.parse(message)
        self._has_room.set()
        return taken


@cache
def _greeting(max_tensor_bytes: int, is_software: bool) -> bytes:
    limits = support_limits(max_tensor_bytes)
    sizes = {"maxMessageBytes": MAX_MESSAGE_BYTES, "minDigestBytes": SMALLEST_CACHED}
    devices = ["cpu" if is_software else "gpu"]
    return frames.encode({"id": 0, "limits": limits, "devices": devices, **sizes})


async def _send_replies(socket: Socket, replies: list[Reply]) -> None:
    message = b""
    for reply in replies:
        for frame in reply.frames():
            if message and len(message) + len(frame) > CHUNK_BYTES:
                await socket.send(message)
                message = b""
            message += frame
    if message:
        await socket.send(message)


async def _converse(socket: Socket, host: ContextHost, timeline: Timeline) -> None:
    caller, inbox = CALLER.get(), Inbox(host.engine.headroom)

    async def listen() -> None:
        await inbox.fill_from(socket)
        caller.cancel()

    await socket.send(_greeting(host.max_tensor_bytes, host.engine.device.adapter.is_software))
    listener = asyncio.create_task(listen())
    try:
        while True:
            waiting = deque(await inbox.take())
            while waiting:
                inbox.check_open()
                replies = await asyncio.wrap_future(timeline.advance(waiting))
                with timeline.replying:
                    await _send_replies(socket, replies)
    except GoneError:
        inbox.check_open()  # the listener knows why the queued job was dropped
        raise
    finally:
        listener.cancel()
        caller.cancel()


async def serve_context(socket: Socket, host: ContextHost) -> None:
    """Answer a socket until its context ends, and free all that it held."""
    try:
        with host.ledger.hold(Cost(contexts=1)):
            timeline = Timeline(host)
            try:
                await _converse(socket, host, timeline)
            finally:
                await asyncio.wrap_future(timeline.close())
    except GoneError:
        return
    except ServiceError as error:
        reason = error.detail
        logger.info("A context ended: %r", reason)
    except Exception:
        reason = "internal error; the server's log has the cause"
        logger.exception("A context failed")
    with suppress(GoneError):
        await socket.send(frames.encode({"lost": reason}))
