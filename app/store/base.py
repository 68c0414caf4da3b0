"""What every store promises, whatever holds its files."""

import hashlib
import mmap
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from webnn_server.app.errors import NotFoundError, ServiceError, StorageError, TooLargeError, shown
from webnn_server.app.store.files import Content, Pieces

_SUFFIX = ".safetensors"
_FILE_NAME = re.compile(r"[0-9a-f]{64}\.safetensors")


class CorruptBundleError(ServiceError):
    status, name, title = 409, "DataError", "The stored graph is corrupt"


class StoreUnavailableError(ServiceError):
    status, name, title = 503, "OperationError", "The store cannot be read"


def content_id(pieces: Pieces) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def unknown_graph(graph_id: str) -> NotFoundError:
    return NotFoundError(f"no graph has the id {shown(graph_id)}; POST it to /v1/graphs first")


def _corrupt(graph_id: str) -> CorruptBundleError:
    return CorruptBundleError(
        f"the stored bundle of graph {graph_id} is corrupt: its SHA-256 is not its id; "
        "POST the graph to /v1/graphs again to repair it, or DELETE it"
    )


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreUnavailableError(f"the store cannot be read: {error.strerror}") from None


@contextmanager
def _file_of(graph_id: str) -> Iterator[str]:
    """The file's name. Only a well-formed id ever becomes part of a path."""
    if not _FILE_NAME.fullmatch(graph_id + _SUFFIX):
        raise unknown_graph(graph_id)
    with _reading():
        try:
            yield graph_id + _SUFFIX
        except FileNotFoundError:
            raise unknown_graph(graph_id) from None


class Store(ABC):
    """Every method blocks, may be called from any thread, and fails with a `ServiceError`.

    A subclass supplies the operations on files, which fail with an `OSError`.
    """

    def __init__(self, max_bytes: int | None) -> None:
        self.max_bytes = max_bytes

    def sizes(self) -> dict[str, int]:
        """The bytes of each bundle, by id. Files that are not ours are left alone."""
        with _reading():
            files = sorted(self._list())
        return {name[: -len(_SUFFIX)]: size for name, size in files if _FILE_NAME.fullmatch(name)}

    def ids(self) -> list[str]:
        return list(self.sizes())

    def __contains__(self, graph_id: str) -> bool:
        with suppress(NotFoundError), _file_of(graph_id) as name:
            self._size(name)
            return True
        return False

    def get(self, graph_id: str) -> Content:
        """The bundle, checked against its id."""
        with _file_of(graph_id) as name:
            content = self._read(name)
        if hashlib.sha256(content).hexdigest() != graph_id:
            raise _corrupt(graph_id)
        return content

    def outline(self, graph_id: str) -> Content:
        """The bundle with zeros for its tensors: enough to describe the graph, and unchecked."""
        with _file_of(graph_id) as name:
            size = self._size(name)
            header_end = 8 + int.from_bytes(self._read_start(name, 8), "little") if size else 8
            if header_end > size:
                raise _corrupt(graph_id)
            content = mmap.mmap(-1, size)  # pages that are never touched take no memory
            content.write(self._read_start(name, header_end))
        return content

    def put(self, graph_id: str, pieces: Pieces) -> None:
        """Keeps a bundle, or repairs a corrupt copy. A failure leaves the store as it was."""
        with suppress(NotFoundError, CorruptBundleError):
            self.get(graph_id)
            return
        pieces = list(pieces)
        with _file_of(graph_id) as name:
            try:
                with self._writing():
                    self._check_room(graph_id, sum(memoryview(piece).nbytes for piece in pieces))
                    self._write(name, pieces)
            except OSError as error:
                raise StorageError(f"the graph could not be stored: {error.strerror}") from None

    def delete(self, graph_id: str) -> None:
        with _file_of(graph_id) as name:
            try:
                self._remove(name)
            except FileNotFoundError:
                raise
            except OSError as error:
                raise StorageError(f"the graph could not be deleted: {error.strerror}") from None

    def _check_room(self, graph_id: str, size: int) -> None:
        if self.max_bytes is None:
            return
        used = sum(size for other, size in self.sizes().items() if other != graph_id)
        if used + size > self.max_bytes:
            raise TooLargeError(
                f"the bundle has {size} bytes and the store holds {used}, but --max-store-bytes is "
                f"{self.max_bytes}; DELETE graphs that are no longer needed"
            )

    @abstractmethod
    def _writing(self) -> AbstractContextManager[object]:
        """Keeps other writers out, from measuring the store until the file is written."""

    @abstractmethod
    def _list(self) -> Iterable[tuple[str, int]]: ...

    @abstractmethod
    def _size(self, name: str) -> int: ...

    @abstractmethod
    def _read(self, name: str) -> Content: ...

    @abstractmethod
    def _read_start(self, name: str, length: int) -> bytes: ...

    @abstractmethod
    def _write(self, name: str, pieces: Pieces) -> None:
        """All or nothing."""

    @abstractmethod
    def _remove(self, name: str) -> None: ...
