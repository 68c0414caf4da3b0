"""A store in a folder, which several servers may share."""

import errno
import logging
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock

from webnn_server.app.errors import StorageError
from webnn_server.app.store.base import NOTES, USAGE, Entry, Store
from webnn_server.app.store.files import PARTIAL_PREFIX, Content, Pieces, map_file, write_atomically
from webnn_server.app.store.names import NAMES, Names
from webnn_server.app.store.usage import Tally

log = logging.getLogger("webnn")
_UNREADABLE = Entry(0, "")
_LONGEST_NAME_FILE = 1024


def _entry_at(path: Path | os.DirEntry[str]) -> Entry:
    try:
        status = path.stat()
    except FileNotFoundError:
        if path.is_symlink():
            raise OSError(errno.ENOLINK, "it is a link to nothing") from None
        raise
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would never return
        raise OSError(errno.EINVAL, "it is not a file")
    marks = status.st_size, status.st_mode, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    return Entry(status.st_size, "-".join(map(str, marks)))


def _set_folder_aside(path: Path) -> bool:
    """Rename a folder that stands where a file belongs, and return whether there was one.

    It is not deleted, because its content is not ours.
    """
    if is_folder := not path.is_symlink() and path.is_dir():
        aside = path.rename(f"{path}.stray-{uuid.uuid4().hex[:8]}")
        log.warning("a folder was in the way in the store, and is now %s", aside)
    return is_folder


def _clear_abandoned(folder: Path) -> None:
    """Delete the partial files of writers that died. Call it with the folder's lock held."""
    for abandoned in folder.glob(f"{PARTIAL_PREFIX}*"):
        shutil.rmtree(abandoned, ignore_errors=True)


class _FolderNames(Names):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Lock the names. They have their own lock, since an upload holds the store's for long."""
        self._folder.mkdir(exist_ok=True)
        with FileLock(self._folder / ".lock"):
            _clear_abandoned(self._folder)
            yield

    def _read_all(self) -> dict[str, bytes]:
        try:
            files = [path.name for path in self._folder.iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return {}
        return {file: self._read(file) for file in files if not file.startswith(".")}

    def _read(self, file: str) -> bytes:
        path = self._folder / file
        with suppress(FileNotFoundError):
            if path.is_file():
                with path.open("rb") as opened:
                    return opened.read(_LONGEST_NAME_FILE)
        return b""

    def _write(self, file: str, content: bytes) -> None:
        with self._writing():
            _set_folder_aside(self._folder / file)
            write_atomically(self._folder / file, [content])

    def _remove(self, file: str, holding: bytes = b"") -> None:
        with self._writing():
            if holding in self._read(file):
                (self._folder / file).unlink()


class DirectoryStore(Store):
    def __init__(self, folder: Path, max_bytes: int | None = None) -> None:
        super().__init__(_FolderNames(folder / NAMES), max_bytes)
        self.folder = folder
        self._reported: set[str] = set()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot use {folder} as the store: {error.strerror}") from None
        # A read-only folder can still be served, and a busy one is being tidied by its writer.
        with suppress(OSError), self._writing(wait=False):
            _clear_abandoned(self.folder)

    def spool(self) -> IO[bytes]:
        """Open a temporary file in the store's folder, if that can be written.

        The system's temporary folder may be in memory, or read-only.
        """
        return tempfile.TemporaryFile(dir=self.folder if os.access(self.folder, os.W_OK) else None)

    def _writing(self, wait: bool = True) -> AbstractContextManager[object]:
        return FileLock(self.folder / ".lock", blocking=wait)

    def _read_tally(self) -> tuple[Tally | None, None]:
        """Read the tally, unless someone else has added or removed a file since it was written.

        The tally records the folder's modification time to tell.
        """
        with suppress(OSError):
            tally, _, time = self._read_note(USAGE).partition(b"@")
            (self.folder / USAGE).unlink()  # so that a writer which is killed leaves none
            if time == b"%d" % self.folder.stat().st_mtime_ns:
                return Tally.parse(tally), None
        with suppress(OSError):
            _clear_abandoned(self.folder)
        return None, None

    def _replace_tally(self, usage: Tally, version: str | None) -> bool:
        with suppress(OSError):
            (self.folder / NOTES).mkdir(exist_ok=True)
            status = self.folder.stat()
            with suppress(PermissionError):  # set back, it shows a change in the same clock tick
                os.utime(self.folder, ns=(status.st_atime_ns, status.st_mtime_ns - 1))
            self._write_note(USAGE, b"%b@%d" % (bytes(usage), self.folder.stat().st_mtime_ns))
            return True
        return False

    def _probe(self) -> None:
        with suppress(FileNotFoundError):
            (self.folder / NOTES).lstat()

    def _list(self) -> Iterator[tuple[str, Entry]]:
        with os.scandir(self.folder) as files:
            for file in files:
                try:
                    yield file.name, _entry_at(file)
                except FileNotFoundError:
                    continue  # deleted meanwhile
                except OSError as error:
                    if not file.is_dir(follow_symlinks=False) and file.name not in self._reported:
                        self._reported.add(file.name)
                        log.warning("the store's %r is passed over: %s", file.name, error.strerror)
                    yield file.name, _UNREADABLE

    def _entry(self, name: str) -> Entry:
        return _entry_at(self.folder / name)

    def _open(self, name: str) -> IO[bytes]:
        self._entry(name)
        return (self.folder / name).open("rb")

    def _read(self, name: str) -> Content:
        with self._open(name) as file:
            return map_file(file)

    def _read_start(self, name: str, length: int) -> bytes:
        with self._open(name) as file:
            return file.read(length)

    def _read_note(self, name: str) -> bytes:
        with self._open(name) as file:
            return file.read()

    def _write_note(self, name: str, note: bytes) -> None:
        (self.folder / NOTES).mkdir(exist_ok=True)
        (self.folder / name).unlink(missing_ok=True)
        with (self.folder / name).open("xb") as file:
            file.write(note)

    def _write(self, name: str, pieces: Pieces) -> None:
        _set_folder_aside(self.folder / name)
        write_atomically(self.folder / name, pieces)

    def _remove(self, name: str) -> None:
        if not _set_folder_aside(self.folder / name):
            (self.folder / name).unlink()
