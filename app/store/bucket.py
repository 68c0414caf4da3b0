"""A store in an S3 bucket. The endpoint and credentials come from the AWS_* variables."""

import errno
import logging
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from obstore.exceptions import (
    BaseError,
    PermissionDeniedError,
    PreconditionError,
    UnauthenticatedError,
)
from obstore.store import S3Store

from webnn_server.app.errors import StorageError
from webnn_server.app.store.base import USAGE, Entry, Store
from webnn_server.app.store.files import Content, Pieces, map_file
from webnn_server.app.store.names import NAMES, Names
from webnn_server.app.store.usage import Tally

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode

log = logging.getLogger("webnn")
PART_BYTES = 8 << 20


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Turn obstore's errors into `OSError`s.

    Its messages contain the bucket's address, so they go to the log and not to clients.
    """
    try:
        yield
    except FileNotFoundError:
        raise OSError(errno.ENOENT, "the bucket or the object does not exist") from None
    except BaseError as error:
        log.error("the bucket failed: %s", _first_line(error))
        if isinstance(error, PermissionDeniedError | UnauthenticatedError):
            raise OSError(errno.EACCES, "the bucket refused the server's credentials") from None
        raise OSError(errno.EIO, "the bucket failed; the server's log has the cause") from None


@contextmanager
def _as_unlogged_os_errors() -> Iterator[None]:
    """Turn obstore's errors into `OSError`s without logging them.

    This is for notes, which a server with read-only credentials always fails to write.
    """
    try:
        yield
    except BaseError as error:
        raise OSError(errno.EIO, _first_line(error)) from None


def _entry_of(found: "ObjectMeta") -> Entry:
    tag = (found["e_tag"] or "").strip('"')
    return Entry(found["size"], f"{found['size']}-{tag}")


class _BucketNames(Names):
    def __init__(self, objects: S3Store) -> None:
        self._objects = objects
        self._by_tag: dict[str | None, bytes] = {}  # so that a list fetches only what changed

    def _get(self, path: str) -> tuple[str | None, bytes]:
        with suppress(FileNotFoundError), _as_os_errors():
            found = self._objects.get(path)
            return found.meta["e_tag"], bytes(found.bytes())
        return None, b""

    def _read_all(self) -> dict[str, bytes]:
        with _as_os_errors():
            listed = self._objects.list_with_delimiter(NAMES)["objects"]
        known, contents, by_tag = self._by_tag, {}, {}
        for found in listed:
            path, tag = found["path"], found["e_tag"]
            if found["size"]:
                tag, content = (tag, known[tag]) if tag and tag in known else self._get(path)
                contents[path.removeprefix(f"{NAMES}/")] = by_tag[tag] = content
        self._by_tag = by_tag
        return contents

    def _read(self, file: str) -> bytes:
        return self._get(f"{NAMES}/{file}")[1]

    def _write(self, file: str, content: bytes) -> None:
        with _as_os_errors():
            self._objects.put(f"{NAMES}/{file}", content)

    def _remove(self, file: str, holding: bytes = b"") -> None:
        path = f"{NAMES}/{file}"
        tag, content = self._get(path)
        if holding not in content:
            return
        if holding and tag:
            # Only a write can be conditional, so the file is emptied, where the bucket allows it.
            with suppress(BaseError, NotImplementedError):
                with suppress(PreconditionError):
                    self._objects.put(path, b"", mode={"e_tag": tag})
                return
        with _as_os_errors():
            self._objects.delete(path)


class BucketStore(Store):
    def __init__(self, url: str, max_bytes: int | None = None) -> None:
        self._lock = threading.Lock()
        bucket, _, prefix = url.partition("://")[2].partition("/")
        try:
            self._objects = S3Store(
                bucket,
                prefix=prefix.strip("/") or None,
                client_options={
                    "allow_http": True,  # used only if AWS_ENDPOINT_URL asks for it
                    "read_timeout": timedelta(seconds=30),
                    "timeout": timedelta(hours=1),
                },
                # A client is waiting: the library's default would keep trying for three minutes.
                retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=20)},
            )
            next(iter(self._objects.list(chunk_size=1)), None)
        except (BaseError, OSError, ValueError) as error:
            raise StorageError(
                f"cannot use {url} as the store: {_first_line(error)}. The bucket must exist; "
                "check AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ) from None
        super().__init__(_BucketNames(self._objects), max_bytes)

    @contextmanager
    def _writing(self, wait: bool = True) -> Iterator[None]:
        """Lock out this process's other writers.

        S3 has no locks, so each replica can pass the size limit by one bundle.
        """
        if not self._lock.acquire(blocking=wait):
            raise BlockingIOError
        try:
            yield
        finally:
            self._lock.release()

    def _read_tally(self) -> tuple[Tally | None, str | None]:
        with suppress(OSError), _as_unlogged_os_errors():
            found = self._objects.get(USAGE)
            version = found.meta["e_tag"]
            return Tally.parse(bytes(found.bytes())), version
        return None, None

    def _replace_tally(self, usage: Tally, version: str | None) -> bool:
        mode: PutMode = {"e_tag": version} if version else "create"
        with suppress(OSError), _as_unlogged_os_errors():
            self._objects.put(USAGE, bytes(usage), mode=mode)
            return True
        return False

    def _probe(self) -> None:
        with _as_os_errors():
            next(iter(self._objects.list(chunk_size=1)), None)

    def _list(self) -> list[tuple[str, Entry]]:
        with _as_os_errors():
            objects = self._objects.list_with_delimiter()["objects"]
        return [(found["path"], _entry_of(found)) for found in objects]

    def _entry(self, name: str) -> Entry:
        with _as_os_errors():
            return _entry_of(self._objects.head(name))

    def _read_note(self, name: str) -> bytes:
        with _as_unlogged_os_errors():
            return bytes(self._objects.get(name).bytes())

    def _write_note(self, name: str, note: bytes) -> None:
        with _as_unlogged_os_errors():
            self._objects.put(name, note)

    def _read(self, name: str) -> Content:
        with _as_os_errors(), tempfile.TemporaryFile() as file:
            file.writelines(self._objects.get(name).stream(min_chunk_size=PART_BYTES))
            return map_file(file)

    def _read_start(self, name: str, length: int) -> bytes:
        with _as_os_errors():
            return bytes(self._objects.get_range(name, start=0, length=length))

    def _write(self, name: str, pieces: Pieces) -> None:
        parts = (
            bytes(piece[start : start + PART_BYTES])
            for piece in pieces
            for start in range(0, len(piece), PART_BYTES)
        )
        with _as_os_errors():
            self._objects.put(name, parts, chunk_size=PART_BYTES, max_concurrency=4)

    def _remove(self, name: str) -> None:
        self._entry(name)  # S3 deletes a missing object without complaint
        with _as_os_errors():
            self._objects.delete(name)
