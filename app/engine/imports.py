"""Importing ONNX models in child processes, so that a malformed one costs only its request."""

import hashlib
import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from time import monotonic, sleep
from typing import IO, Any, NamedTuple

from cachetools import LRUCache

from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.headroom import Headroom
from webnn_server.app.engine.slots import Slots
from webnn_server.app.errors import (
    BusyError,
    InvalidError,
    MissingExtraError,
    StorageError,
    TooLargeError,
    UnreadableError,
)
from webnn_server.app.importer.choices import Choices
from webnn_server.app.settings import Limits
from webnn_server.app.store import Store, map_file
from webnn_server.app.store.files import Content

logger = logging.getLogger("webnn")
_CHILD = [sys.executable, "-P", "-m", "webnn_server.app.engine.import_child"]
_ERRORS = {error.status: error for error in (UnreadableError, TooLargeError, StorageError)}
_TICK_SECONDS = 0.02
_LOGGED_BYTES = 4096
_CACHED_REPORT_BYTES = 4 << 20  # as JSON


@dataclass(frozen=True)
class Upload:
    """A model and its data, as spans of one open file. Their names never become paths."""

    descriptor: int
    model: slice
    data: Mapping[str, slice]

    def digests(self) -> list[str]:
        """Return the SHA-256 of the model and of each data file."""
        with os.fdopen(os.dup(self.descriptor), "rb") as file:
            content = memoryview(map_file(file))
        return [hashlib.sha256(content[x]).hexdigest() for x in (self.model, *self.data.values())]


@dataclass(frozen=True)
class ImportOrder:
    """What the child process is told."""

    source: Path | Upload
    choices: Choices
    limits: Limits
    is_watched: bool  # on a terminal
    bundle: int  # the descriptors of the files to write
    report: int


@dataclass(frozen=True)
class Report:
    """What the child process tells."""

    size: int  # as JSON
    graph_id: str = ""  # the SHA-256 of the bundle
    status: int | None = None  # with `detail`, of a refusal
    detail: str = ""
    # Of the data files beside a model on disk, by their locations.
    versions: dict[str, str] = field(default_factory=dict)
    # For a program that acts on it: `declared` and `wants`, as in docs/protocol.md.
    findings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: bytes) -> "Report":
        return cls(len(text), **json.loads(text))

    @property
    def needs_choices(self) -> bool:
        return "wants" in self.findings

    def require_success(self) -> None:
        if self.status:
            raise _ERRORS.get(self.status, InvalidError)(self.detail)


class ImportKey(NamedTuple):
    """What makes two imports the same."""

    owner: Hashable  # see `Caller.owner`; none for the server's own files
    digest: str
    path: Path | None = None

    @classmethod
    def of_upload(
        cls, owner: Hashable, digests: Sequence[str], locations: Sequence[str], choices: Choices
    ) -> "ImportKey":
        return cls(owner, _digest(digests, locations, choices))

    @classmethod
    def of_file(cls, path: Path) -> "ImportKey":
        return cls(None, _digest(version("webnn-server"), path, file_version(path)), path)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def require_onnx() -> None:
    if find_spec("onnx") is None:
        raise MissingExtraError(
            "importing needs the extra `onnx`: in a checkout, pip install -e '.[onnx]'"
        )


def file_version(path: Path) -> str:
    """Return a string that changes whenever the file does."""
    with suppress(OSError, ValueError):
        status = path.stat()
        return f"{status.st_size}-{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return ""


class Importer:
    """Runs imports, and caches their reports. Its methods block.

    A report names its bundle, which whoever imported it keeps: in the store, or as a constant.
    """

    def __init__(self, limits: Limits, store: Store, headroom: Headroom) -> None:
        # Without the other settings, of which the token is one.
        self._limits = Limits(**{name: getattr(limits, name) for name in Limits.model_fields})
        self._store, self._headroom = store, headroom
        self.slots = Slots(limits.max_imports)
        self._reports: LRUCache[ImportKey, Report]
        self._reports = LRUCache(_CACHED_REPORT_BYTES, lambda report: report.size)
        self._lock = threading.Lock()

    def cached(self, key: ImportKey) -> Report | None:
        """Return the report of an earlier import that succeeded, or that asked for choices."""
        if not key.path:
            with self._lock:
                return self._reports.get(key)
        with suppress(ValueError, TypeError):  # the note is missing or cut short
            report, folder = Report.parse(self._store.note(key.digest)), key.path.parent
            if all(file_version(folder / x) == then for x, then in report.versions.items()):
                return report
        return None

    def _remember(self, key: ImportKey, report: Report, text: bytes) -> None:
        if key.path and not report.status:  # in the store, so that it outlasts the process
            self._store.keep_note(key.digest, text)
        elif report.needs_choices or not report.status:
            with self._lock, suppress(ValueError):  # it is larger than the whole cache
                self._reports[key] = report

    @contextmanager
    def spooled(self, model: memoryview, data: Mapping[str, memoryview]) -> Iterator[Upload]:
        def span(content: memoryview) -> slice:
            return slice(start := file.tell(), start + file.write(content))

        try:
            with self._store.spool() as file:
                upload = Upload(file.fileno(), span(model), {x: span(data[x]) for x in data})
                file.flush()
                yield upload
        except OSError as error:
            raise StorageError(f"the model could not be received: {error.strerror}") from None

    def run(
        self, key: ImportKey, source: Path | Upload, choices: Choices
    ) -> tuple[Report, Content]:
        """Import a model, and return the report and the bundle, which a refusal leaves empty."""
        require_onnx()
        spool, is_watched = self._store.spool, isinstance(source, Path) and sys.stderr.isatty()
        try:
            with self.slots.hold(), spool() as bundle, spool() as told, spool() as output:
                files = bundle.fileno(), told.fileno()
                order = ImportOrder(source, choices, self._limits, is_watched, *files)
                if code := self._run_child(order, output):
                    raise _stopped(code)
                report = Report.parse(text := map_file(told)[:])
                self._remember(key, report, text)
                return report, b"" if report.status else map_file(bundle)
        except OSError as error:
            raise BusyError(f"the importer could not be run: {error.strerror}") from None

    def _run_child(self, order: ImportOrder, output: IO[bytes]) -> int:
        caller, started, most = CALLER.get(), monotonic(), self._limits.max_import_seconds
        upload = [order.source.descriptor] if isinstance(order.source, Upload) else []
        child = subprocess.Popen(
            _CHILD,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=None if order.is_watched else output,
            pass_fds=[order.bundle, order.report, *upload],
            env=_environment(),
            process_group=0,  # so that it outlasts a Ctrl-C while the server drains
        )
        assert child.stdin
        self._headroom.children.add(child.pid)
        try:
            with suppress(BrokenPipeError):
                pickle.dump(order, child.stdin)
                child.stdin.flush()
            while child.poll() is None and monotonic() - started < most:
                caller.require_present()
                self._headroom.require()
                sleep(_TICK_SECONDS)
            if child.returncode in (None, -signal.SIGALRM):
                raise TooLargeError(f"the import took over {most:g} s (--max-import-seconds)")
            return child.returncode
        finally:
            child.kill()
            child.wait()
            self._headroom.children.discard(child.pid)
            with suppress(BrokenPipeError):
                child.stdin.close()
            caller.seconds["import"] += monotonic() - started
            if said := map_file(output)[-_LOGGED_BYTES:].decode(errors="replace"):
                logger.warning("The importer said: %s", said)


def _environment() -> dict[str, str]:
    """Return the server's environment, without its token and the store's keys."""
    kept = {k: v for k, v in os.environ.items() if not k.upper().startswith(("WEBNN_", "AWS_"))}
    # OpenBLAS sets memory aside for each core, which would count against the limit.
    return kept | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}


def _stopped(code: int) -> InvalidError:
    how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    return InvalidError(
        f"the importer stopped ({how}); the model is malformed, "
        "or it needs more memory than the machine or --max-import-bytes allows"
    )
