"""Limits on each HTTP request, and noticing when its client stalls or disconnects."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from webnn_server.app.api.access import is_public
from webnn_server.app.api.bodies import JSON_LENGTH, JSON_SWELLING, is_binary
from webnn_server.app.api.paths import is_open_inference, route_path
from webnn_server.app.api.problems import problem_response
from webnn_server.app.api.services import Services
from webnn_server.app.api.stalls import StallTimeout
from webnn_server.app.engine.accounts import Cost
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.errors import BusyError, ServiceError, StalledError

logger = logging.getLogger("webnn")
# Most requests end sooner than this, and so are spared the cost of a watcher.
_WATCH_AFTER_SECONDS = 0.02
# A close that has reached the socket takes about five iterations to reach the application.
_ITERATIONS_TO_SEE_A_CLOSE = 16


async def require_connected(request: Request) -> None:
    """Raise `GoneError` if the client has closed its connection. Call it once the body is read.

    The watcher below may not have started, and the server stops reading a socket after a large
    body. So this asks the server to read, and lets the event loop run until it has.
    """
    caller = CALLER.get()
    for _ in range(_ITERATIONS_TO_SEE_A_CLOSE):
        if await request.is_disconnected():
            caller.cancel()
        caller.require_present()
        await asyncio.sleep(0)


def connection_check(request: Request) -> Callable[[], None]:
    """Return `require_connected` for this request, as a function for a worker thread."""
    loop = asyncio.get_running_loop()
    return lambda: asyncio.run_coroutine_threadsafe(require_connected(request), loop).result()


def _is_read_as_json(scope: Scope, headers: Headers) -> bool:
    if is_open_inference(scope):
        return JSON_LENGTH not in headers
    # Elsewhere a form is read as JSON, as any body that is not safetensors is.
    return not (is_binary(headers) or route_path(scope) == "/v1/imports")


class _Exchange:
    """Wraps one request's `receive` and `send`.

    It enforces the limits on the body, times out a stalled client, and notices a disconnect.
    """

    def __init__(self, services: Services, scope: Scope, receive: Receive, send: Send) -> None:
        self.caller, self.has_replied = CALLER.get(), False
        self._services, self._receive, self._send = services, receive, send
        self._headers = Headers(scope=scope)
        self._is_binary = not _is_read_as_json(scope, self._headers)
        self._received = self._admitted = 0
        self._is_body_read = False
        self._watcher: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self._receiving = StallTimeout(services.settings.stall_seconds)
        self._sending = StallTimeout(services.settings.stall_seconds)

    def admit(self) -> None:
        self.caller.on_exit.enter_context(self._services.ledger.hold(Cost(requests=1)))
        length = int(self._headers.get("content-length", 0))
        self._admit_body(length)
        if not length and "transfer-encoding" not in self._headers:
            self._watch_soon()

    def _admit_body(self, length: int) -> None:
        """Check the body's length so far against the limits, and reserve host memory for it."""
        if length <= self._admitted:
            return
        binary, settings = self._is_binary, self._services.settings
        settings.require("max_body_bytes", length, "the body has {} bytes or more")
        if not binary:
            settings.require("max_json_bytes", length, "the JSON body has {} bytes or more")
        self._services.hold_memory((length - self._admitted) * (1 if binary else JSON_SWELLING))
        self._admitted = length

    async def receive(self) -> Message:
        if self._is_body_read:
            return await self._receive()
        if self._watcher:  # there is no body, and the watcher may have consumed the empty message
            self._is_body_read = True
            return {"type": "http.request"}
        try:
            with self._receiving:
                message = await self._receive()
        except TimeoutError:
            raise StalledError.after(self._services.settings.stall_seconds) from None
        self._received += len(message.get("body", b""))
        self._admit_body(self._received)
        if not message.get("more_body"):
            self._is_body_read = True
            self._watch_soon()
        return message

    async def send(self, message: Message) -> None:
        self.has_replied = True
        if not message.get("more_body"):
            return await self._send(message)
        try:
            with self._sending:
                await self._send(message)
        except TimeoutError:
            self.caller.cancel()
        if self.caller.is_gone:
            raise ConnectionAbortedError
        return None

    def _watch_soon(self) -> None:
        def start() -> None:
            self._watcher = asyncio.create_task(self._watch())

        self._watcher = asyncio.get_running_loop().call_later(_WATCH_AFTER_SECONDS, start)

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.caller.cancel()

    def stop_watching(self) -> None:
        self._receiving.close()
        self._sending.close()
        if self._watcher:
            self._watcher.cancel()


def _as_service_error(error: Exception) -> ServiceError:
    if isinstance(error, ServiceError):
        return error
    logger.error("Internal error", exc_info=error)
    if isinstance(error, MemoryError):
        return BusyError("the server is out of memory; --max-host-bytes is too high for it")
    return ServiceError("internal error; the server's log has the cause under this X-Request-ID")


class Admission:
    """Middleware that admits each API request within the limits, and turns errors into replies."""

    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app, self._services = app, services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or is_public(path := route_path(scope)) or path == "/metrics":
            return await self._app(scope, receive, send)
        exchange = _Exchange(self._services, scope, receive, send)
        with ExitStack() as exchange.caller.on_exit:
            try:
                exchange.admit()
                await self._app(scope, exchange.receive, exchange.send)
            except asyncio.CancelledError:
                exchange.caller.cancel()  # or the server would wait for its threads
                if exchange.has_replied:
                    raise
                stopping = BusyError("the server stopped before this was done (--drain-seconds)")
                await problem_response(stopping, scope)(scope, receive, send)
            except Exception as error:
                if not exchange.has_replied:
                    await problem_response(_as_service_error(error), scope)(scope, receive, send)
                elif not exchange.caller.is_gone:
                    raise
            finally:
                exchange.stop_watching()
        return None
