"""`serve --record`: saves each graph that a context runs, with its first inputs, for `compare`."""

import hashlib
import logging
import shlex
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from webnn_server.app.errors import ServiceError, StorageError
from webnn_server.app.graph import safetensors
from webnn_server.app.graph.bundle import write_bundle
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.settings import Limits
from webnn_server.app.store import write_atomically

logger = logging.getLogger("webnn")
INPUTS_SUFFIX = "inputs.safetensors"
_LEAST_FILE_BYTES = 1 << 18  # what a file counts as, so that their number is bounded too

Content = Callable[[], Iterator[bytes | memoryview]]


def _measure(content: Content) -> tuple[str, int]:
    """Return a short digest of a file's content, and what it counts against the limit."""
    digest, size = hashlib.sha256(), 0
    for piece in content():
        digest.update(piece)
        size += len(piece)
    return digest.hexdigest()[:16], max(size, _LEAST_FILE_BYTES)


class Recorder:
    """Writes files that are named after their content, so nothing is replaced or saved twice."""

    def __init__(self, folder: Path, limits: Limits) -> None:
        self._folder, self._limits, self._lock = folder, limits, threading.Lock()
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"--record {folder}: {error.strerror}") from None
        notice = "Recording: users' data, which is their graphs, weights and inputs, is saved in %s"
        logger.log(max(logging.WARNING, logger.getEffectiveLevel()), notice, folder)

    def _write(self, files: Mapping[Path, tuple[Content, int]]) -> None:
        new = {path: file for path, file in files.items() if not path.exists()}
        held = (
            max(x.stat().st_size, _LEAST_FILE_BYTES) for x in self._folder.glob("*.safetensors")
        )
        total = sum(held) + sum(size for _, size in new.values()) if new else 0
        self._limits.require("max_record_bytes", total, "the recordings would take {} bytes")
        for path, (content, _) in new.items():
            # The folder may be open to others, so a file is private before it appears there.
            with tempfile.TemporaryDirectory(dir=self._folder) as hidden:
                write_atomically(file := Path(hidden, path.name), content())
                file.chmod(0o600)
                file.replace(path)
        for path in files:
            path.touch()  # `compare` takes the inputs that were used last

    def save(self, graph: Graph, feeds: Mapping[str, Tensor]) -> None:
        """Save a call. It blocks. A failure is only logged, since the call itself has succeeded."""
        bundle, inputs = (lambda: write_bundle(graph)), (lambda: safetensors.write(feeds))
        try:
            (graph_id, bundle_bytes), (inputs_id, inputs_bytes) = map(_measure, (bundle, inputs))
            path = self._folder / f"{graph_id}.safetensors"
            beside = self._folder / f"{graph_id}.{inputs_id[:8]}.{INPUTS_SUFFIX}"
            with self._lock:
                self._write({path: (bundle, bundle_bytes), beside: (inputs, inputs_bytes)})
        except (ServiceError, OSError) as error:
            logger.warning("A graph was not recorded: %s", error)
        else:
            command = shlex.join(["webnn-server", "compare", str(path), "--with", "browser"])
            logger.info("Recorded a graph (operators: %d): %s", len(graph.nodes), command)
