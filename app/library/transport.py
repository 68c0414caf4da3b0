"""The interface between the library and a context, whether on a server or in this process."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from webnn_server.app.context.frames import Reply


class Request(NamedTuple):
    """One frame of docs/protocol.md, without its `id`."""

    header: dict[str, Any]
    payload: memoryview = memoryview(b"")


class Cancellation(NamedTuple):
    """Two checks that a transport polls while it waits. Any thread may call them."""

    # Nobody waits any more. A build, compute or dispatch may be cut short, and answered with a
    # refusal; the other requests must still take effect.
    of_call: Callable[[], bool]
    # The context is being destroyed, so the transport may raise `ContextLostError` at once.
    of_context: Callable[[], bool]


class Transport(Protocol):
    """Carries requests to a context. One thread, never the main one, opens, uses and closes it."""

    limits: dict[str, Any]
    most_payload_bytes: int  # to put in one request
    min_digest_bytes: int  # asking for a smaller constant by its digest saves nothing

    def exchange(self, requests: Sequence[Request], cancellation: Cancellation) -> list[Reply]:
        """Return a reply to each request, or raise `ContextLostError`."""

    def close(self) -> None:
        """End the context, and free all that it holds."""
