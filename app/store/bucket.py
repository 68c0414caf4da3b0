"""A store in an S3 bucket. The endpoint and credentials come from the AWS_* variables."""

import errno
import logging
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from webnn_server.app.errors import StorageError
from webnn_server.app.store.base import Store
from webnn_server.app.store.files import Content, Pieces, map_file

log = logging.getLogger("webnn")
PART_BYTES = 8 << 20


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """The library's messages have the bucket's address, so they go to the log, not to clients."""
    try:
        yield
    except FileNotFoundError:
        raise OSError(errno.ENOENT, "the bucket or the object does not exist") from None
    except BaseError as error:
        log.error("the bucket failed: %s", _first_line(error))
        if isinstance(error, PermissionDeniedError | UnauthenticatedError):
            raise OSError(errno.EACCES, "the bucket refused the server's credentials") from None
        raise OSError(errno.EIO, "the bucket failed; the server's log has the cause") from None


class BucketStore(Store):
    def __init__(self, url: str, max_bytes: int | None = None) -> None:
        super().__init__(max_bytes)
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

    def _writing(self) -> AbstractContextManager[object]:
        """S3 has no locks, so each replica can pass the size limit by one bundle."""
        return self._lock

    def _list(self) -> list[tuple[str, int]]:
        with _as_os_errors():
            found = self._objects.list_with_delimiter()["objects"]
        return [(entry["path"], entry["size"]) for entry in found]

    def _size(self, name: str) -> int:
        with _as_os_errors():
            return self._objects.head(name)["size"]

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
        self._size(name)  # S3 deletes a missing object without complaint
        with _as_os_errors():
            self._objects.delete(name)
