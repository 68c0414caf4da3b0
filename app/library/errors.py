"""The exceptions that the library raises."""

from collections.abc import Iterator
from contextlib import contextmanager

from webnn_server.app.errors import ServiceError


class WebNNError(Exception):
    """The base of every error. Its message is the server's."""


class InvalidError(WebNNError, TypeError, ValueError):
    """A graph, a file, an input or an argument breaks a rule. WebNN calls this a TypeError."""


class NotFoundError(WebNNError, LookupError):
    """There is no such file, name or id."""


class LimitError(WebNNError):
    """The request is past one of the limits, which the message names."""


class AccessError(WebNNError):
    """The server refuses the token or the host name."""


class UnavailableError(WebNNError):
    """There is no server or no adapter, or it is too busy for now."""


class ContextLostError(UnavailableError):
    """The context has ended, with its graphs and tensors. Create another."""


_BY_STATUS: dict[int, type[WebNNError]] = {
    400: InvalidError,
    401: AccessError,
    403: AccessError,
    404: NotFoundError,
    413: LimitError,
    422: InvalidError,
    503: UnavailableError,
}


def error_for(status: int, message: str) -> WebNNError:
    """Return the library's exception for a refusal with this HTTP status."""
    return _BY_STATUS.get(status, WebNNError)(message)


@contextmanager
def translated() -> Iterator[None]:
    """Turn the errors of server code that runs in this process into the library's exceptions."""
    try:
        yield
    except ServiceError as error:
        raise error_for(error.status, error.detail) from None
