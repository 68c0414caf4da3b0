"""A browser's own WebNN as a side. A page on loopback runs each graph that a socket brings it."""

import json
import queue
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json
from websockets import ConnectionClosed, Headers, Request, Response
from websockets.sync.server import ServerConnection, serve

from webnn_server.app.comparison.piece import Piece, described
from webnn_server.app.comparison.report import Point
from webnn_server.app.comparison.sides import GRAPH_SECONDS, read_outputs
from webnn_server.app.conformance.runner import RefusedError
from webnn_server.app.conformance.script import signatures
from webnn_server.app.errors import GoneError, ServiceError
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.web import CONSOLE_FILES, console_file

RELOAD_SECONDS = 15
_PICTURE_SECONDS = 0.25


class Browser:
    """`link` is for the user to open. Its secret keeps other pages from reading the model."""

    name = "the browser"

    def __init__(self) -> None:
        self.link = self.identity = ""
        self._secret = secrets.token_urlsafe(16)
        self._arrivals: queue.Queue[ServerConnection] = queue.Queue()
        self._page: ServerConnection | None = None
        self._shown_at, self._has_ended = 0.0, threading.Event()

    def _respond(self, connection: ServerConnection, request: Request) -> Response | None:
        _, secret, name = (*urlsplit(request.path).path.split("/", 2), "", "")[:3]
        name = name or "compare/index.html"
        is_invited = secrets.compare_digest(secret.encode(), self._secret.encode())
        if is_invited and name == "socket":
            return None
        if not (is_invited and name in CONSOLE_FILES):
            return connection.respond(HTTPStatus.NOT_FOUND, "Open the link that compare printed.\n")
        body, media_type = console_file(name)
        headers = {"content-type": media_type, "content-length": str(len(body))}
        headers |= {"connection": "close", "referrer-policy": "no-referrer"}
        return Response(HTTPStatus.OK, "OK", Headers(headers), body)

    def _keep_open(self, connection: ServerConnection) -> None:
        self._arrivals.put(connection)
        self._has_ended.wait()

    @contextmanager
    def serving(self, port: int) -> Iterator[None]:
        options: dict[str, Any] = {"max_size": None, "compression": None, "ping_interval": None}
        try:
            server = serve(
                self._keep_open, "127.0.0.1", port, process_request=self._respond, **options
            )
        except OSError as error:
            raise ServiceError(f"cannot listen on port {port}: {error.strerror}") from None
        with server:
            self.link = f"http://localhost:{server.socket.getsockname()[1]}/{self._secret}/"
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield
            except ServiceError as error:
                self.show({"error": error.detail})
                raise
            finally:
                if self._page:
                    self._page.close()  # which waits until it has read the report
                self._has_ended.set()

    def wait_for_page(self, seconds: float | None = None) -> None:
        """Take the next page that connects. After a reload, it must be the same browser."""
        while True:
            try:
                page = self._arrivals.get(timeout=seconds)
                greeting = json.loads(page.recv(GRAPH_SECONDS))
            except (queue.Empty, TimeoutError):
                raise GoneError("the page was closed before the comparison ended") from None
            except ConnectionClosed:
                continue
            if "error" in greeting:
                raise ServiceError(f"that browser cannot be compared: {greeting['error']}")
            if self.identity in ("", greeting["identity"]):
                self.identity, self._page = greeting["identity"], page
                return self.show({"signatures": signatures()})
            page.close()

    def show(self, message: dict[str, Any]) -> None:
        """Send the page something to show. A page that has gone is noticed at the next graph."""
        with suppress(ConnectionClosed):
            if self._page:
                self._page.send(json.dumps(message))

    def watch(
        self, stage: str, done: int, total: int | None, points: Callable[[], list[Point]]
    ) -> None:
        if time.monotonic() - self._shown_at > _PICTURE_SECONDS:
            picture = [asdict(point) for point in points()]
            self.show(
                {"progress": {"stage": stage, "done": done, "total": total}, "points": picture}
            )
            self._shown_at = time.monotonic()

    def _exchange(self, piece: Piece) -> Any:
        assert self._page
        for tensor in piece.given.values():
            self._page.send(tensor.to_bytes())
        self._page.send(json.dumps({"graph": piece.to_json(described), "order": list(piece.given)}))
        return from_json(self._page.recv(GRAPH_SECONDS))

    def run(self, piece: Piece) -> dict[str, Tensor]:
        while True:
            try:
                result = self._exchange(piece)
                break
            except ConnectionClosed:
                self.wait_for_page(RELOAD_SECONDS)
            except TimeoutError:
                raise ServiceError(f"the page gave no answer in {GRAPH_SECONDS} s") from None
        if error := result.get("error"):
            raise RefusedError(error["name"], error["message"])
        return read_outputs(result["outputs"])
