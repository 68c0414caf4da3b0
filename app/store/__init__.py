"""Where graphs are kept: bundles, each named by the SHA-256 of its content."""

from pathlib import Path

from webnn_server.app.errors import StorageError, shown
from webnn_server.app.store.base import Store, content_id, unknown_graph
from webnn_server.app.store.directory import DirectoryStore
from webnn_server.app.store.files import map_file, write_atomically

__all__ = [
    "DirectoryStore",
    "Store",
    "content_id",
    "map_file",
    "open_store",
    "unknown_graph",
    "write_atomically",
]


def open_store(location: str, max_bytes: int | None = None) -> Store:
    """Open the store in a folder or at s3://BUCKET/PREFIX, or raise a `ServiceError`."""
    scheme, is_url, _ = location.partition("://")
    if not is_url:
        return DirectoryStore(Path(location).expanduser(), max_bytes)
    if scheme.lower() != "s3":
        raise StorageError(f"the store is a folder or an s3:// address, not {shown(scheme)}://")
    try:
        from webnn_server.app.store.bucket import BucketStore
    except ModuleNotFoundError:
        raise StorageError("an s3:// store needs the extra `s3`: pip install -e '.[s3]'") from None
    return BucketStore(location, max_bytes)
