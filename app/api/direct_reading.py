"""uvicorn's HTTP protocol, extended to read a large body from the socket straight into place.

Its own way copies each piece four times, which costs as much as a light kernel on that data.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from webnn_server.app.errors import StalledError

# The key in a request's scope. Other servers, such as Ray's proxy, do not offer it.
READ_REST = "webnn.read_rest"
ReadRest = Callable[[memoryview, float], Awaitable[int]]


class _Filler(asyncio.BufferedProtocol):
    """Has the connection until `space` is full."""

    def __init__(self, space: memoryview, owner: HttpToolsProtocol) -> None:
        self.filled = 0
        self.has_ended = asyncio.Event()
        self._space, self._owner = space, owner

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._space[self.filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self.filled += nbytes
        if self.filled == len(self._space):
            self._owner.flow.pause_reading()
            self.has_ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._owner.connection_lost(exc)
        self.has_ended.set()

    def resume_writing(self) -> None:
        self._owner.resume_writing()


class DirectReading(HttpToolsProtocol):
    _requests = 0

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._requests += 1
        scope: Any = self.scope
        scope[READ_REST] = partial(self._read_rest, self._requests)

    def _hand_to(self, protocol: asyncio.BaseProtocol) -> None:
        if not self.transport.is_closing():
            self.flow.pause_reading()  # the transport picks its way of reading when it resumes
            self.transport.set_protocol(protocol)
            self.flow.resume_reading()

    async def _read_rest(self, request: int, space: memoryview, stall_seconds: float) -> int:
        """Fill `space`, which is as long as the rest of the body, and give the bytes read.

        That is 0 if the parser already holds some of the rest. Either way, the body's end or
        the client's leaving is then received as usual.
        """
        cycle = self.cycle
        is_ahead = request != self._requests or cycle.body or not cycle.more_body
        if is_ahead or self.transport.is_closing():
            return 0
        filler = _Filler(space, self)
        self._hand_to(filler)
        try:
            while not filler.has_ended.is_set():
                before = filler.filled
                try:
                    await asyncio.wait_for(filler.has_ended.wait(), stall_seconds)
                except TimeoutError:
                    if filler.filled == before:
                        raise StalledError.after(stall_seconds) from None
        finally:
            self._hand_to(self)
            # The parser has not seen those bytes, so it cannot find the next request.
            if filler.filled < len(space):
                cycle.keep_alive = False
            elif not cycle.disconnected:
                self.parser = httptools.HttpRequestParser(self)
                self.on_message_complete()
        return filler.filled
