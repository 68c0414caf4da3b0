"""Who may call: the Host, the Origin and the token, for HTTP and for the socket."""

import hmac
import re
from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from webnn_server.app.api.bodies import JSON_LENGTH
from webnn_server.app.api.paths import route_path
from webnn_server.app.api.problems import problem_response
from webnn_server.app.errors import ForbiddenError, ServiceError, UnauthorizedError, shown
from webnn_server.app.settings import Settings, is_loopback

PROBES = ("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready")
# These carry no user's data. A route that is not listed needs the token.
_PUBLIC = {"/", "/webnn.js", "/webnn.mjs", "/onnxruntime.mjs", "/docs", "/openapi.json", *PROBES}
_SOCKET_TOKEN = "bearer."
_LOCALHOST = re.compile(r"^(127\.0\.0\.1|\[::1\])(?=:|$)")  # its other spellings


def is_public(path: str) -> bool:
    """Return whether a path is served without the token."""
    return path in _PUBLIC or path.startswith(("/console/", "/docs/static/"))


def is_guest(scope: Scope) -> bool:
    """Return whether the caller is an allowed page that this server did not serve itself."""
    return "is_guest" in scope


def refuse_guest(scope: Scope, action: str) -> None:
    """Raise `ForbiddenError` if the caller is a guest page. `action` ends the message."""
    if is_guest(scope):
        raise ForbiddenError(f"a page from another origin may not {action}")


@lru_cache(64)
def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


@lru_cache(64)
def _is_outward(address: str) -> bool:
    """Return whether other machines may reach this local address.

    A Unix socket has a path in place of an address, and counts as local.
    """
    if not _is_address(address):
        return False
    parsed = ip_address(address)
    unmapped = parsed.ipv4_mapped if isinstance(parsed, IPv6Address) else None
    return not (unmapped or parsed).is_loopback


def _is_own_loopback_page(origin: str, headers: Headers) -> bool:
    """Return whether a page on a loopback origin came from this server, not from another port."""
    # A proxy may rewrite Host, but passes on this header, which a page's scripts cannot set.
    if headers.get("sec-fetch-site") == "same-origin":
        return True
    page, server = origin.partition("://")[2], headers.get("host", "").lower()
    return _LOCALHOST.sub("localhost", page) == _LOCALHOST.sub("localhost", server)


def _offered_tokens(scope: Scope, headers: Headers) -> list[str]:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return ([token.strip()] if scheme.lower() == "bearer" else []) + [
        protocol.removeprefix(_SOCKET_TOKEN)
        for protocol in scope.get("subprotocols", ())
        if protocol.startswith(_SOCKET_TOKEN)
    ]


class Access:
    """Middleware that checks a request's Host, Origin and token, and answers CORS preflights."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._token = settings.token.get_secret_value().encode() if settings.token else None
        # Only allowed origins get this far. The token comes after: a preflight carries none.
        self._cors = CORSMiddleware(
            self._require_token,
            allow_origin_regex=".*",
            allow_methods=["GET", "HEAD", "POST", "PUT", "DELETE"],
            allow_headers=[
                "Authorization",
                "Content-Encoding",
                "Content-Type",
                "X-Request-ID",
                JSON_LENGTH,
            ],
            allow_private_network=True,
            expose_headers=[
                "Location",
                "Retry-After",
                "Server-Timing",
                "X-Request-ID",
                JSON_LENGTH,
            ],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        try:
            self._check_source(scope)
        except ServiceError as error:
            return await problem_response(error, scope)(scope, receive, send)
        return await self._cors(scope, receive, send)

    def _is_known_host(self, name: str) -> bool:
        """Return whether a Host header's name is known to mean this server.

        An IP address always is: DNS rebinding needs a name.
        """
        allowed = self._settings.allow_host
        return is_loopback(name) or name in allowed or "*" in allowed or _is_address(name)

    def _check_source(self, scope: Scope) -> None:
        """Refuse a request from a host or an origin that is not allowed, and mark guest pages."""
        # Another ASGI server may listen elsewhere than the settings say.
        address = (scope.get("server") or ("",))[0]
        is_local = is_loopback(self._settings.host) and not _is_outward(address)
        if not (is_local or self._token or self._settings.no_auth):
            raise ForbiddenError(
                f"this connection arrived on {address}, which is not loopback, and the server has "
                "no token; start it with WEBNN_TOKEN, or with WEBNN_NO_AUTH=1 to let anyone in"
            )
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        name = _host_name(f"//{host}")
        # Away from loopback the server cannot know its own names unless it is told them.
        if (is_local or self._settings.allow_host) and not self._is_known_host(name):
            raise ForbiddenError(
                f"the Host {shown(host)} is not this server; if it is, start it with --allow-host"
            )
        if origin is None:
            return
        if is_loopback(_host_name(origin)):
            if not _is_own_loopback_page(origin, headers):
                scope["is_guest"] = True
            return
        is_own_page = origin.partition("://")[2] == host.lower()
        if is_own_page and (self._token or self._is_known_host(name)):
            return
        if not {origin, "*"}.intersection(self._settings.allow_origin):
            raise ForbiddenError(
                f"pages from {shown(origin)} may not call this server; "
                f"start it with {'--allow-host' if is_own_page else '--allow-origin'} to let them"
            )
        scope["is_guest"] = True

    async def _require_token(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._token and not is_public(route_path(scope)):
            offered = _offered_tokens(scope, Headers(scope=scope))
            if not any(hmac.compare_digest(token.encode(), self._token) for token in offered):
                error = UnauthorizedError(
                    "the token is wrong"
                    if offered
                    else "send the server's token as `Authorization: Bearer TOKEN`, "
                    "or on a socket as the subprotocol `bearer.TOKEN`"
                )
                return await problem_response(error, scope)(scope, receive, send)
        return await self._app(scope, receive, send)
