"""A context on a server, over its WebSocket."""

import asyncio
import itertools
import json
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from webnn_server.app.context import frames
from webnn_server.app.context.frames import Reply
from webnn_server.app.errors import shown
from webnn_server.app.library.errors import (
    AccessError,
    ContextLostError,
    InvalidError,
    LimitError,
    UnavailableError,
    WebNNError,
    error_for,
)
from webnn_server.app.library.shielding import POLL_SECONDS
from webnn_server.app.library.transport import Cancellation, Request
from webnn_server.app.settings import is_loopback

T = TypeVar("T")
_SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}
# Two messages are on their way at once, which must stay within what the server reads ahead.
_MESSAGE_BYTES = 4 << 20
_PING_SECONDS = 60


def _handshake_error(url: str, error: InvalidStatus, *, has_token: bool) -> WebNNError:
    """Return the exception for an HTTP answer that came in place of the WebSocket."""
    status = error.response.status_code
    with suppress(ValueError, LookupError, TypeError):
        detail = json.loads(error.response.body)["detail"]
        if status == 401 and not has_token:
            detail = "the server needs a token: create_context(url, token=...)"
        return error_for(status, f"{url}: {detail}")
    return UnavailableError(
        f"{url} answered {status} to a WebSocket; is it webnn-server's address?"
    )


async def _connect(url: str, token: str | None) -> ClientConnection:
    """Open the socket of a new context on the server at `url`."""
    try:
        parts = urlsplit(url.strip())
        host, _, scheme = parts.hostname, parts.port, _SCHEMES[parts.scheme]
        if not host:
            raise ValueError
    except (ValueError, KeyError, AttributeError):
        message = f"the address is {shown(url)}; it should be like http://localhost:8000"
        raise InvalidError(message) from None
    if not isinstance(token, str | None):
        raise InvalidError(f"the token is {type(token).__name__}; it should be a string")
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise AccessError("the token has characters that no server's token has")
    try:
        return await connect(
            f"{scheme}://{parts.netloc}{parts.path.rstrip('/')}/v1/context",
            subprotocols=[Subprotocol(frames.SUBPROTOCOL)],
            additional_headers={"Authorization": f"Bearer {token}"} if token else {},
            compression=None,
            proxy=None if is_loopback(host) else True,
            ping_interval=_PING_SECONDS,
            ping_timeout=_PING_SECONDS,
            max_size=None,
        )
    except InvalidStatus as error:
        raise _handshake_error(url, error, has_token=bool(token)) from None
    except (OSError, WebSocketException) as error:
        raise UnavailableError(f"no answer from {url}: {error}") from None


def _messages(encoded: Iterator[bytes]) -> Iterator[list[bytes]]:
    """Group frames into messages that are within the protocol's limits."""
    message: list[bytes] = []
    size = 0
    for frame in encoded:
        if message and (size + len(frame) > _MESSAGE_BYTES or len(message) == frames.MAX_FRAMES):
            yield message
            message, size = [], 0
        message.append(frame)
        size += len(frame)
    if message:
        yield message


class RemoteTransport:
    """Carries requests over a WebSocket, which an event loop serves on a thread of its own.

    The threaded client of `websockets` is not used: it reads and writes a TLS socket from two
    threads, which now and then loses the handshake and hangs.
    """

    most_payload_bytes = _MESSAGE_BYTES

    def __init__(self, url: str, token: str | None) -> None:
        self._url, self._ids = url, itertools.count(1)
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="webnn-socket", daemon=True)
        self._thread.start()
        try:
            greeting = self._wait_for(self._open(token), lambda: False)
        except BaseException:
            self.close()
            raise
        self.limits, self.min_digest_bytes = greeting["limits"], greeting["minDigestBytes"]
        self._most_message_bytes = greeting["maxMessageBytes"]

    def exchange(self, requests: Sequence[Request], cancellation: Cancellation) -> list[Reply]:
        """Return a reply to each request. Only closing the socket stops the server's work."""
        for request in requests:
            if len(request.payload) > self._most_message_bytes - frames.MAX_HEADER_BYTES:
                raise LimitError(f"the graph's JSON has {len(request.payload):,} bytes: too many")
        return self._wait_for(self._exchange(requests), cancellation.of_context)

    def close(self) -> None:
        """Close the socket, and stop its thread."""
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())
            if hasattr(self, "_socket"):
                runner.run(self._socket.close())

    def _wait_for(self, step: Coroutine[Any, Any, T], should_stop: Callable[[], bool]) -> T:
        future = asyncio.run_coroutine_threadsafe(step, self._loop)
        while not wait([future], POLL_SECONDS).done:
            if should_stop():
                future.cancel()
                raise ContextLostError("the context has been destroyed")
        return future.result()

    async def _open(self, token: str | None) -> dict[str, Any]:
        """Connect, and return the server's greeting."""
        self._socket = await _connect(self._url, token)
        try:
            return (await self._receive())[0].header
        except ContextLostError as error:
            raise UnavailableError(str(error)) from None

    async def _exchange(self, requests: Sequence[Request]) -> list[Reply]:
        encoded = (frames.encode({"id": next(self._ids), **x.header}, x.payload) for x in requests)
        replies: list[Reply] = []
        chunks: list[memoryview] = []
        sent = 0

        async def receive_up_to(count: int) -> None:
            while len(replies) < count:
                for header, chunk in await self._receive():
                    chunks.append(chunk)
                    if not header.get("more"):
                        replies.append(Reply(header, memoryview(bytearray().join(chunks))))
                        chunks.clear()

        for message in _messages(encoded):
            with suppress(ConnectionClosed):  # receiving reports the reason
                await self._socket.send(b"".join(message))
            await receive_up_to(sent)
            sent += len(message)
        await receive_up_to(sent)
        return replies

    async def _receive(self) -> list[Reply]:
        try:
            message = await self._socket.recv(decode=False)
        except ConnectionClosed:
            raise ContextLostError(f"the connection to {self._url} has ended") from None
        replies = [Reply(frames.decode(header), data) for header, data in frames.split(message)]
        if why := replies[-1].header.get("lost"):
            raise ContextLostError(why)
        return replies
