"""Larger reads from the socket, in front of uvicorn's HTTP protocol.

The event loop reads 256 KB at a time into new bytes, and each read is a turn through the whole
application. This uses only asyncio's interface for protocols, on both sides.
"""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# Each read is parsed before the next begins, so all connections can share it.
_BUFFER = memoryview(bytearray(1 << 20))
# glibc keeps freed memory only up to twice the largest block that it has seen freed. Show it a
# large one, or each of uvicorn's copies of a read would fault in new pages.
bytes(16 * len(_BUFFER))


class LargeReads(asyncio.BufferedProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._http: Any = HttpToolsProtocol(*arguments, **options)

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._http.connection_made(transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return _BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        self._http.data_received(_BUFFER[:nbytes])
        if self._transport.get_protocol() is not self and self._transport.is_reading():
            # A WebSocket has taken over. The transport picks its way of reading when it resumes.
            self._transport.pause_reading()
            self._transport.resume_reading()

    def eof_received(self) -> None:
        self._http.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._http.connection_lost(exc)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()
