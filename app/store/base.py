"""What every store promises, whatever holds its files."""

import errno
import hashlib
import mmap
import re
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import PurePath
from typing import IO, Any, NamedTuple

from webnn_server.app.errors import (
    NotFoundError,
    ServiceError,
    StorageError,
    StoreUnavailableError,
    TooLargeError,
    shown,
)
from webnn_server.app.store.files import Content, Pieces, reading
from webnn_server.app.store.names import Names
from webnn_server.app.store.usage import Tally

# What is in this folder only saves time: it may be missing, stale or impossible to write.
NOTES = ".notes"
USAGE = f"{NOTES}/usage"
SIZES_NOTE = ".sizes"  # the kind of note that lists the sizes which a graph has served
_SUFFIX = ".safetensors"
_FILE_NAME = re.compile(r"[0-9a-f]{64}\.safetensors")
_RESOURCE_ERRORS = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC)
_REMEDY = "POST the graph to /v1/graphs again to repair it, or DELETE it"
_TALLY_ATTEMPTS = 8
# A deletion that is announced for longer than this was abandoned by a server that died.
_DELETION_SECONDS = 30.0
_DELETION_POLL_SECONDS = 0.05


class Entry(NamedTuple):
    size: int
    version: str  # changes whenever the file does


class CorruptBundleError(ServiceError):
    status, name, title = 409, "DataError", "The stored graph is corrupt"


class StillNamedError(ServiceError):
    """A graph was not deleted, because it has names that the request did not mention."""

    status, name, title = 409, "InvalidStateError", "The graph has other names"

    def __init__(self, names: list[str]) -> None:
        query = "&".join(f"name={name}" for name in names)
        super().__init__(
            f"the graph is named {', '.join(names)}, and others may be calling it so. To delete "
            f"it with all its names, add ?{query}; to remove one name, DELETE /v1/names/NAME"
        )
        self.names = names

    def to_problem(self) -> dict[str, Any]:
        return super().to_problem() | {"names": self.names}


def content_id(pieces: Pieces) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def unknown_graph(graph_id: str) -> NotFoundError:
    return NotFoundError(f"no graph has the id {shown(graph_id)}; POST it to /v1/graphs first")


def _corrupt(graph_id: str) -> CorruptBundleError:
    return CorruptBundleError(
        f"the stored bundle of graph {graph_id} is corrupt: its SHA-256 is not its id; {_REMEDY}"
    )


def _file_name(graph_id: str) -> str:
    """Return a bundle's file name. A malformed id is refused, so it never becomes a path."""
    if not _FILE_NAME.fullmatch(graph_id + _SUFFIX):
        raise unknown_graph(graph_id)
    return graph_id + _SUFFIX


def _note_name(graph_id: str) -> str:
    return f"{NOTES}/{_file_name(graph_id).removesuffix(_SUFFIX)}"


def _deletion_marker(graph_id: str) -> str:
    return f"{_note_name(graph_id)}.deleting"


class Store(ABC):
    """Keeps bundles by id, with their names and notes.

    Every method blocks, may be called from any thread, and fails with a `ServiceError`. A subclass
    supplies the operations on files, which fail with an `OSError`.
    """

    def __init__(self, names: Names, max_bytes: int | None) -> None:
        self.names, self.max_bytes = names, max_bytes
        self._has_counted = False

    def entries(self) -> dict[str, Entry]:
        """List the bundles by id, including unreadable ones. Other files are ignored."""
        with reading():
            files = sorted(self._list())
        return {name[: -len(_SUFFIX)]: file for name, file in files if _FILE_NAME.fullmatch(name)}

    def ids(self) -> list[str]:
        return list(self.entries())

    def entry(self, graph_id: str) -> Entry:
        with self._file_of(graph_id) as name:
            return self._entry(name)

    def __contains__(self, graph_id: str) -> bool:
        with reading(), suppress(NotFoundError, FileNotFoundError):
            self._entry(_file_name(graph_id))
            return True
        return False

    def get(self, graph_id: str, *, is_checked: bool = True) -> Content:
        """Read a bundle. Its SHA-256 is checked against its id, unless `is_checked` is off."""
        with self._file_of(graph_id) as name:
            content = self._read(name)
        if is_checked and hashlib.sha256(content).hexdigest() != graph_id:
            raise _corrupt(graph_id)
        return content

    def outline(self, graph_id: str) -> Content:
        """Read only a bundle's header, and return the bundle with zeros for its tensors.

        That is enough to describe the graph. It is not checked against the id.
        """
        with self._file_of(graph_id) as name:
            size = self._entry(name).size
            header_end = 8 + int.from_bytes(self._read_start(name, 8), "little") if size else 8
            if header_end > size:
                raise _corrupt(graph_id)
            content = mmap.mmap(-1, size)  # pages that are never touched take no memory
            content.write(self._read_start(name, header_end))
        return content

    def put(self, graph_id: str, pieces: Pieces) -> None:
        """Store a bundle, or repair a corrupt copy. A failure leaves the store as it was."""
        with suppress(NotFoundError, CorruptBundleError):
            self.get(graph_id)
            return
        name, pieces = _file_name(graph_id), list(pieces)
        size = sum(memoryview(piece).nbytes for piece in pieces)
        try:
            with self._writing():
                usage, version = self._check_room(graph_id, size)
                self._write(name, pieces)
                self._tally_upload(graph_id, size, usage, version)
        except OSError as error:
            culprit = f" ({PurePath(error.filename).name})" if error.filename else ""
            raise StorageError(
                f"the graph could not be stored: {error.strerror}{culprit}"
            ) from None

    def delete(self, graph_id: str, mentioned: Collection[str] = ()) -> None:
        """Delete a graph and its names, unless it has a name that is not in `mentioned`."""
        size = 0
        with suppress(CorruptBundleError):
            size = self.entry(graph_id).size
        with self._announcing_deletion(graph_id):
            names = self.names.of(graph_id)
            if not set(names) <= set(mentioned):
                raise StillNamedError(names)
            self._remove_bundle(graph_id, size)
            for name in names:
                self.names.remove_if_pointing_at(name, graph_id)

    @contextmanager
    def _announcing_deletion(self, graph_id: str) -> Iterator[None]:
        """Leave a marker in the store while a graph is being deleted.

        A bucket has no locks. So a deletion writes this marker and then reads the names, while
        `set_name` writes its name and then reads the marker: at least one sees the other.
        """
        with suppress(OSError):  # a full disk must still allow deleting
            self._write_note(_deletion_marker(graph_id), b"")
        try:
            yield
        finally:
            with suppress(OSError):
                self._remove(_deletion_marker(graph_id))

    def _wait_for_deletion(self, graph_id: str) -> None:
        """Return once no server is deleting this graph."""
        marker, deadline = _deletion_marker(graph_id), time.monotonic() + _DELETION_SECONDS
        with suppress(OSError):  # raised as soon as there is no marker
            while time.monotonic() < deadline:
                self._read_note(marker)
                time.sleep(_DELETION_POLL_SECONDS)
            self._remove(marker)

    def _remove_bundle(self, graph_id: str, size: int) -> None:
        name, usage, version = _file_name(graph_id), None, None
        with ExitStack() as stack:
            with suppress(OSError):  # rather than wait for an upload, leave the tally too high
                stack.enter_context(self._writing(wait=False))
                usage, version = self._read_tally()
            try:
                self._remove(name)
            except FileNotFoundError:
                raise unknown_graph(graph_id) from None
            except OSError as error:
                raise StorageError(f"{name} could not be deleted: {error.strerror}") from None
            if usage:
                self._replace_tally(usage.after_deletion(size), version)
        for kind in "", SIZES_NOTE:
            with suppress(OSError):
                self._remove(_note_name(graph_id) + kind)

    def set_name(self, name: str, graph_id: str) -> None:
        """Point a name at a stored graph. If the graph is gone, the name stays as it was."""
        self.entry(graph_id)
        previous = self.names.get(name)
        self.names.set(name, graph_id)
        self._wait_for_deletion(graph_id)
        if graph_id in self:
            return
        # Another server deleted the graph before it could see this name.
        if previous is None or previous == graph_id:
            self.names.remove_if_pointing_at(name, graph_id)
        elif self.names.get(name) == graph_id:
            self.names.set(name, previous)
        raise unknown_graph(graph_id)

    def live_names(self) -> dict[str, str]:
        """Return the id for each name, leaving out names whose bundle no longer exists."""
        names, stored = self.names.all(), self.entries()
        return {name: graph_id for name, graph_id in names.items() if graph_id in stored}

    def spool(self) -> IO[bytes]:
        """Open a nameless temporary file, which a crash cannot leave behind.

        Unlike the other methods, this one fails with an `OSError`.
        """
        return tempfile.TemporaryFile()

    def note(self, graph_id: str, kind: str = "") -> bytes:
        """Read what `keep_note` saved for this SHA-256. It may be cut short or empty."""
        with suppress(OSError):
            return self._read_note(_note_name(graph_id) + kind)
        return b""

    def keep_note(self, graph_id: str, note: bytes, kind: str = "") -> None:
        """Save a cached result under a SHA-256, if the store can be written."""
        with suppress(OSError):
            self._write_note(_note_name(graph_id) + kind, note)

    @contextmanager
    def _file_of(self, graph_id: str) -> Iterator[str]:
        """Yield a bundle's file name, and turn errors in reading it into `ServiceError`s.

        If the store itself still answers, the fault is reported as that one bundle's.
        """
        name = _file_name(graph_id)
        with reading():
            try:
                yield name
            except FileNotFoundError:
                raise unknown_graph(graph_id) from None
            except OSError as error:
                if error.errno in _RESOURCE_ERRORS:
                    raise
                self._probe()
                raise CorruptBundleError(
                    f"the store's {name} cannot be read: {error.strerror}; {_REMEDY}"
                ) from None

    def _count_others(self, graph_id: str) -> Tally:
        usage = Tally.counted([e.size for other, e in self.entries().items() if other != graph_id])
        self._has_counted = True
        return usage

    def _check_room(self, graph_id: str, size: int) -> tuple[Tally, str | None]:
        """Refuse an upload that would pass the store's limit.

        Return the usage before the upload, and the version of the tally that it was read from.
        """

        def fits(usage: Tally) -> bool:
            return self.max_bytes is None or usage.used + size <= self.max_bytes

        usage, version = self._read_tally()
        if not (usage and self._has_counted and fits(usage)):
            usage = self._count_others(graph_id)
        if not fits(usage):
            raise TooLargeError(
                f"the bundle has {size} bytes and the store holds {usage.used}, but "
                f"--max-store-bytes is {self.max_bytes}; DELETE graphs that are no longer needed"
            )
        return usage, version

    def _tally_upload(self, graph_id: str, size: int, usage: Tally, version: str | None) -> None:
        """Add an upload to the tally. It never fails, since the graph is stored by now."""
        with suppress(OSError, StoreUnavailableError):
            for _ in range(_TALLY_ATTEMPTS):
                if self._replace_tally(usage.after_upload(size), version):
                    return
                tried, (latest, version) = version, self._read_tally()
                if version == tried:  # no other server was in the way: it cannot be written
                    break
                usage = latest or self._count_others(graph_id)
            self._has_counted = False
            self._remove(USAGE)

    @abstractmethod
    def _writing(self, wait: bool = True) -> AbstractContextManager[object]:
        """Lock out other writers, from reading the tally until it is replaced."""

    @abstractmethod
    def _read_tally(self) -> tuple[Tally | None, str | None]:
        """Return the tally, or None if it cannot be trusted, and its version. It never fails."""

    @abstractmethod
    def _replace_tally(self, usage: Tally, version: str | None) -> bool:
        """Write the tally if it is still at `version`, and return whether that succeeded."""

    @abstractmethod
    def _probe(self) -> None:
        """Raise if the store as a whole is out of reach."""

    @abstractmethod
    def _list(self) -> Iterable[tuple[str, Entry]]: ...

    @abstractmethod
    def _entry(self, name: str) -> Entry: ...

    @abstractmethod
    def _read_note(self, name: str) -> bytes: ...

    @abstractmethod
    def _write_note(self, name: str, note: bytes) -> None: ...

    @abstractmethod
    def _read(self, name: str) -> Content: ...

    @abstractmethod
    def _read_start(self, name: str, length: int) -> bytes: ...

    @abstractmethod
    def _write(self, name: str, pieces: Pieces) -> None:
        """Write a file atomically."""

    @abstractmethod
    def _remove(self, name: str) -> None: ...
