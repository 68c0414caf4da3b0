"""Bundles on disk, each named by the SHA-256 of its content."""

import hashlib
import mmap
import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from app.errors import NotFoundError, StorageError, shown

_ID = re.compile(r"[0-9a-f]{64}")
_SUFFIX = ".safetensors"
Pieces = Iterable[bytes | memoryview]


def content_id(pieces: Pieces) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def map_file(file: IO[bytes]) -> mmap.mmap | bytes:
    """A file's content without reading it into memory. It outlives the file's closing."""
    file.flush()
    is_empty = os.fstat(file.fileno()).st_size == 0
    return b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def write_atomically(path: Path, pieces: Pieces) -> None:
    """Afterwards the file is whole or as it was, even if the process is killed."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        partial = Path(folder, path.name)
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def unknown_graph(graph_id: str) -> NotFoundError:
    return NotFoundError(f"no graph has the id {shown(graph_id)}; POST it to /v1/graphs first")


class DirectoryStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot use {folder} as the store: {error.strerror}") from None

    def _path(self, graph_id: str) -> Path:
        if not _ID.fullmatch(graph_id):
            raise unknown_graph(graph_id)
        return self.folder / f"{graph_id}{_SUFFIX}"

    def ids(self) -> list[str]:
        return sorted(p.stem for p in self.folder.glob(f"*{_SUFFIX}") if _ID.fullmatch(p.stem))

    def put(self, graph_id: str, pieces: Pieces) -> None:
        try:
            write_atomically(self._path(graph_id), pieces)
        except OSError as error:
            raise StorageError(f"the graph could not be stored: {error.strerror}") from None

    def get(self, graph_id: str) -> mmap.mmap | bytes:
        try:
            with self._path(graph_id).open("rb") as file:
                return map_file(file)
        except FileNotFoundError:
            raise unknown_graph(graph_id) from None

    def delete(self, graph_id: str) -> None:
        try:
            self._path(graph_id).unlink()
        except FileNotFoundError:
            raise unknown_graph(graph_id) from None
