"""Reading and writing large files."""

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from webnn_server.app.errors import StoreUnavailableError

PARTIAL_PREFIX = ".partial-"
Pieces = Iterable[bytes | memoryview]
Content = mmap.mmap | bytes


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreUnavailableError(f"the store cannot be read: {error.strerror}") from None


def map_file(file: IO[bytes]) -> Content:
    """Map a file into memory for reading. The mapping stays valid after the file is closed."""
    file.flush()
    is_empty = os.fstat(file.fileno()).st_size == 0
    return b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def write_atomically(path: Path, pieces: Pieces) -> None:
    """Replace a file so that it is either whole or unchanged, even if the process is killed."""
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as folder:
        partial = Path(folder, path.name)
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    """Flush a folder to disk, so that a power cut cannot undo a rename. Windows cannot."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def evict_pages(content: Content) -> None:
    """Take a mapped file's pages out of resident memory. They return when they are read."""
    if isinstance(content, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        content.madvise(mmap.MADV_DONTNEED)
