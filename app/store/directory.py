"""A store in a folder, which several servers may share."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from webnn_server.app.errors import StorageError
from webnn_server.app.store.base import Store
from webnn_server.app.store.files import PARTIAL_PREFIX, Content, Pieces, map_file, write_atomically


class DirectoryStore(Store):
    def __init__(self, folder: Path, max_bytes: int | None = None) -> None:
        super().__init__(max_bytes)
        self.folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot use {folder} as the store: {error.strerror}") from None
        # A read-only folder can still be served, and a busy one is being tidied by its writer.
        with suppress(OSError), self._writing(wait=False):
            pass

    @contextmanager
    def _writing(self, wait: bool = True) -> Iterator[None]:
        """The lock dies with its process, so a partial file found under it was abandoned."""
        with FileLock(self.folder / ".lock", blocking=wait):
            for abandoned in self.folder.glob(f"{PARTIAL_PREFIX}*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            yield

    def _list(self) -> Iterator[tuple[str, int]]:
        with os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):  # deleted meanwhile
                    yield entry.name, entry.stat().st_size

    def _size(self, name: str) -> int:
        return (self.folder / name).stat().st_size

    def _read(self, name: str) -> Content:
        with (self.folder / name).open("rb") as file:
            return map_file(file)

    def _read_start(self, name: str, length: int) -> bytes:
        with (self.folder / name).open("rb") as file:
            return file.read(length)

    def _write(self, name: str, pieces: Pieces) -> None:
        write_atomically(self.folder / name, pieces)

    def _remove(self, name: str) -> None:
        (self.folder / name).unlink()
