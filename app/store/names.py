"""Graphs' names: a small file for each, which holds an id."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from webnn_server.app.errors import InvalidError, NotFoundError, ServiceError, StorageError, shown
from webnn_server.app.store.files import reading

NAMES = "names"
# A name is shorter than an id, so neither can be taken for the other.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
NAME_RULE = "1 to 63 of A-Z, a-z, 0-9 and ._-, starting with a letter or digit"
_CONTENT = re.compile(rb"(?:\xef\xbb\xbf)?\s*([0-9a-f]{64})\s*")
_SUFFIX = ".id"


class NameMovedError(ServiceError):
    status, name, title = 409, "InvalidStateError", "The name points at another graph"


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise InvalidError(f"the name is {shown(name)}; it should be {NAME_RULE}")


def unknown_name(name: str) -> NotFoundError:
    return NotFoundError(f"no graph has the name {shown(name)}")


def _file_of(name: str) -> str:
    """Return a name's file name, in which `A` is `!a`, since some file systems ignore case."""
    if not NAME.fullmatch(name):
        raise unknown_name(name)
    return re.sub("[A-Z]", lambda capital: f"!{capital[0].lower()}", name) + _SUFFIX


def _name_of(file: str) -> str | None:
    name = re.sub("!([a-z])", lambda marked: marked[1].upper(), file.removesuffix(_SUFFIX))
    return name if NAME.fullmatch(name) and _file_of(name) == file else None


def _id_in(content: bytes) -> str | None:
    found = _CONTENT.fullmatch(content)
    return found[1].decode() if found else None


@contextmanager
def _changing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        detail = f"the name {shown(name)} could not be changed: {error.strerror}"
        raise StorageError(detail) from None


class Names(ABC):
    """Maps names to graph ids, without checking that the graphs are stored.

    As in `Store`, methods block and a subclass supplies the operations on files. A file that holds
    no id is ignored.
    """

    def all(self) -> dict[str, str]:
        with reading():
            found = [(_name_of(file), _id_in(text)) for file, text in self._read_all().items()]
        return dict(sorted((name, graph_id) for name, graph_id in found if name and graph_id))

    def of(self, graph_id: str) -> list[str]:
        return [name for name, target in self.all().items() if target == graph_id]

    def get(self, name: str) -> str | None:
        with reading():
            return _id_in(self._read(_file_of(name)))

    def set(self, name: str, graph_id: str) -> None:
        if self.get(name) != graph_id:  # so that a read-only store can be told what it knows
            with _changing(name):
                self._write(_file_of(name), f"{graph_id}\n".encode())

    def remove(self, name: str, graph_id: str | None = None) -> None:
        """Remove a name. With `graph_id`, refuse if the name points at another graph."""
        if not (target := self.get(name)):
            raise unknown_name(name)
        if graph_id is None:
            with _changing(name), suppress(FileNotFoundError):
                self._remove(_file_of(name))
            return
        if target == graph_id:
            self.remove_if_pointing_at(name, graph_id)
        if (target := self.get(name)) not in (None, graph_id):
            raise NameMovedError(
                f"the name {shown(name)} now points at another graph, {target}, so it was kept"
            )

    def remove_if_pointing_at(self, name: str, graph_id: str) -> None:
        """Remove a name, unless it has been pointed at another graph meanwhile."""
        with _changing(name), suppress(FileNotFoundError):
            self._remove(_file_of(name), holding=graph_id.encode())

    @abstractmethod
    def _read_all(self) -> Mapping[str, bytes]: ...

    @abstractmethod
    def _read(self, file: str) -> bytes:
        """Return a file's content, which is empty if there is no such file."""

    @abstractmethod
    def _write(self, file: str, content: bytes) -> None:
        """Replace a file atomically."""

    @abstractmethod
    def _remove(self, file: str, holding: bytes = b"") -> None:
        """Remove a file, but only if it contains `holding` at that moment."""
