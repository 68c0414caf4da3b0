"""The bytes of contexts' constants on the host: held once, and found again by their digest."""

import hashlib
import threading
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache

from webnn_server.app.runtime.weights import REMEMBERED_OWNERS
from webnn_server.ops.tensor import Descriptor

# Asking for a smaller one would save a client next to nothing.
SMALLEST_CACHED = 4 << 10


@dataclass(eq=False)
class Blob:
    """Bytes from a client. Once the server has worked out their digest, they never change."""

    data: memoryview
    digest: bytes | None = None
    owners: deque[Hashable] = field(default_factory=lambda: deque(maxlen=REMEMBERED_OWNERS))

    def freeze(self) -> bytes:
        """Return the digest. It hashes the bytes, so call it from a worker thread."""
        self.digest = self.digest or hashlib.sha256(self.data).digest()
        return self.digest


class ConstantCache:
    """Finds the blobs that are in use, and up to `most_bytes` of those used last."""

    def __init__(self, most_bytes: int) -> None:
        self._all: WeakValueDictionary[bytes, Blob] = WeakValueDictionary()
        self.recent: LRUCache[bytes, Blob] = LRUCache(most_bytes, lambda blob: len(blob.data))
        self._lock = threading.Lock()

    def find(self, owner: Hashable, digest: bytes) -> Blob | None:
        """Return a blob that this owner has sent itself; see `Caller.owner`."""
        with self._lock:
            blob = self._all.get(digest)
            return self._touch(blob) if blob and owner in blob.owners else None

    def add(self, owner: Hashable, blob: Blob) -> Blob:
        """Return the one copy of these bytes. It hashes them, so call it from a worker thread."""
        digest = blob.freeze()
        with self._lock:
            blob = self._all.setdefault(digest, blob)
            if owner not in blob.owners:
                blob.owners.append(owner)
            return self._touch(blob)

    def _touch(self, blob: Blob) -> Blob:
        with suppress(ValueError):  # it is larger than the whole cache
            self.recent[blob.freeze()] = blob
        return blob


class Constant:
    """A context's constant. It stays on the host, since only a graph tells how to pack it."""

    def __init__(self, descriptor: Descriptor, blob: Blob | None) -> None:
        self.descriptor = descriptor
        # The zeros take no memory until they are written.
        self.blob = blob or Blob(np.zeros(descriptor.byte_length, np.uint8).data)

    def write(self, data: memoryview, offset: int) -> None:
        if self.blob.digest:
            self.blob = Blob(np.array(self.blob.data).data)
        self.blob.data[offset : offset + len(data)] = data

    def seal(self, owner: Hashable, cache: ConstantCache) -> Blob:
        """Return its bytes for a graph, where no later write reaches them."""
        self.blob.freeze()
        if len(self.blob.data) >= SMALLEST_CACHED:
            self.blob = cache.add(owner, self.blob)
        return self.blob
