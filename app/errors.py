"""Every error that a client can be given."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar
from unicodedata import normalize

Path = tuple[str | int, ...]


def json_pointer(path: Path) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def shown(value: object) -> str:
    """A client's value as it appears in a message: quoted, and cut short."""
    text = json.dumps(value) if value is None or isinstance(value, bool) else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def lookalike_hint(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name, where a known one looks the same."""
    composed = normalize("NFC", name)
    if any(normalize("NFC", other) == composed for other in known):
        return "; a known name differs only in Unicode normalization, and names must match exactly"
    return ""


class ServiceError(Exception):
    """`path` leads to the part of the request at fault."""

    status: ClassVar[int] = 500
    name: ClassVar[str] = "OperationError"
    title: ClassVar[str] = "The operation failed"
    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, detail: str, path: Path = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.path = path

    def without_traceback(self) -> "ServiceError":
        """Return a copy to keep or to raise again. A traceback would keep a whole graph alive."""
        return type(self)(self.detail)

    def to_problem(self) -> dict[str, Any]:
        """Describe the error as an RFC 9457 problem document."""
        return {
            "type": "about:blank",
            "title": self.title,
            "status": self.status,
            "detail": self.detail,
            "name": self.name,
            "pointer": json_pointer(self.path),
        }


class UnreadableError(ServiceError):
    status, name, title = 400, "DataError", "Unreadable body"


class UnauthorizedError(ServiceError):
    status, name, title = 401, "NotAllowedError", "A token is required"
    headers = {"www-authenticate": "Bearer"}


class ForbiddenError(ServiceError):
    status, name, title = 403, "SecurityError", "Not allowed"


class NotFoundError(ServiceError):
    status, name, title = 404, "NotFoundError", "Not found"


class StalledError(ServiceError):
    status, name, title = 408, "TimeoutError", "The client stalled"
    headers = {"connection": "close"}

    @classmethod
    def after(cls, seconds: float) -> "StalledError":
        return cls(f"the body paused for {seconds:g} s (--stall-seconds)")


class TooLargeError(ServiceError):
    status, name, title = 413, "QuotaExceededError", "Past a limit"


class InvalidError(ServiceError):
    status, name, title = 422, "TypeError", "Invalid graph or inputs"


class GoneError(ServiceError):
    """Only the log sees this: nobody is left to tell."""

    status, name, title = 499, "AbortError", "The client has gone"


class MissingExtraError(ServiceError):
    status, name, title = 501, "NotSupportedError", "Not installed"


class BusyError(ServiceError):
    status, name, title = 503, "QuotaExceededError", "Busy"


class DeviceLostError(ServiceError):
    status, name, title = 503, "InvalidStateError", "The device is lost"
    headers = {"retry-after": "5"}


class NoAdapterError(ServiceError):
    status, name, title = 503, "NotSupportedError", "No usable adapter"


class StoreUnavailableError(ServiceError):
    status, name, title = 503, "OperationError", "The store cannot be read"


class StorageError(ServiceError):
    status, name, title = 507, "QuotaExceededError", "The store cannot be written"


@contextmanager
def within(*prefix: str | int) -> Iterator[None]:
    """Errors raised inside refer to a part of the request under `prefix`."""
    try:
        yield
    except ServiceError as error:
        error.path = (*prefix, *error.path)
        raise
