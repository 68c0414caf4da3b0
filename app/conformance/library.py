"""Caches the fixture files that the server offers, and reads one again when it changes."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from webnn_server.app.conformance.cases import Suite
from webnn_server.app.conformance.formats import read_suite
from webnn_server.app.errors import NotFoundError, ServiceError


class ChangedError(ServiceError):
    status, name, title = 409, "InvalidStateError", "The suite has changed"


def file_version(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return f"{status.st_mtime_ns:x}-{status.st_size:x}"


@lru_cache(maxsize=8)
def _suite(name: str, path: Path, _: str) -> Suite:
    return read_suite(path, name)


@lru_cache(maxsize=1 << 14)
def _summary(name: str, path: Path, version: str) -> dict[str, Any]:
    try:
        suite = _suite(name, path, version)
    except ServiceError as error:
        return {"name": name, "tests": 0, "extensions": False, "error": error.detail}
    summary = {"name": name, "tests": len(suite.cases), "extensions": suite.uses_extensions}
    return summary | ({"proposed": True} if suite.is_proposed else {})


def load_suite(name: str, path: Path, wanted_version: str | None = None) -> Suite:
    version = file_version(path)
    if wanted_version not in (None, version):
        raise ChangedError(f"{path.name} has changed since that version; fetch the suite again")
    return _suite(name, path, version)


def summarize_suite(name: str, path: Path) -> dict[str, Any]:
    """Return a suite's entry in the list of suites. A broken or removed file has an `error`."""
    return _summary(name, path, file_version(path))


def read_source(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise NotFoundError(f"{path.name}: {error.strerror}") from None
