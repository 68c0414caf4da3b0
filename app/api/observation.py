"""Each request's id, timings, log line and metrics."""

import logging
import random
import re
from time import monotonic

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from webnn_server.app.api.access import PROBES
from webnn_server.app.api.paths import route_path
from webnn_server.app.engine.callers import CALLER, Caller, Client
from webnn_server.app.engine.metrics import Metrics
from webnn_server.app.errors import GoneError

logger = logging.getLogger("webnn.requests")
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"}
# By monitors and by an open console. A POST to one of them that succeeds gives 201.
_POLLED = {*PROBES, "/metrics", "/v1/usage", "/v1/graphs"}
_REPLY_STARTS = {"http.response.start", "websocket.http.response.start", "websocket.accept"}


def _new_caller(scope: Scope) -> Caller:
    """Identify a request by its address and its origin, so that a browser's pages take turns."""
    headers = Headers(scope=scope)
    address = (scope.get("client") or ("",))[0]
    given = headers.get("x-request-id", "")
    return Caller(
        Client(address, headers.get("origin", "")[:256]),
        given if _REQUEST_ID.fullmatch(given) else f"{random.getrandbits(64):016x}",
    )


class Observation:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        caller, started, status = _new_caller(scope), monotonic(), GoneError.status

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] in _REPLY_STARTS:
                status = message.get("status", 101)
                seconds = {**caller.seconds, "total": monotonic() - started}
                timing = ", ".join(f"{name};dur={1e3 * s:.2f}" for name, s in seconds.items())
                message["headers"] = [
                    *message.get("headers", ()),
                    (b"x-request-id", caller.request_id.encode()),
                    (b"server-timing", timing.encode()),
                ]
            await send(message)

        outer = CALLER.set(caller)
        try:
            return await self._app(scope, receive, send_with_headers)
        finally:
            self._record(scope, caller, status, monotonic() - started)
            CALLER.reset(outer)

    def _record(self, scope: Scope, caller: Caller, status: int, seconds: float) -> None:
        # Labels come from fixed sets: a client must not be able to make new series.
        method, route = scope.get("method", "WS"), getattr(scope.get("route"), "path", "other")
        label = method if method in _METHODS or scope["type"] == "websocket" else "other"
        self._metrics.requests.labels(label, route, status).inc()
        if scope["type"] == "http":
            self._metrics.request_seconds.labels(route).observe(seconds)
        is_routine = route_path(scope) in _POLLED and status == 200
        # The query and the headers that can carry a token are left out.
        fields = {
            "method": method,
            "path": scope["path"][:256],
            "status": status,
            "client": str(caller.client),
            "ms": round(1e3 * seconds, 2),
            **{f"{name}_ms": round(1e3 * s, 2) for name, s in tuple(caller.seconds.items())},
        }
        logger.log(
            logging.DEBUG if is_routine else logging.INFO, "request", extra={"fields": fields}
        )
