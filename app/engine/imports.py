"""Importing ONNX models in child processes, so that a malformed one costs only its request."""

import json
import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from time import monotonic, sleep
from typing import IO, Any

from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.quotas import Turns
from webnn_server.app.errors import (
    BusyError,
    InvalidError,
    MissingExtraError,
    ServiceError,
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


@dataclass(frozen=True)
class Upload:
    """Parts that lie one after another in an open file. Their names never become paths."""

    descriptor: int
    model: slice
    data: Mapping[str, slice]


@dataclass(frozen=True)
class Job:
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
    status: int | None = None  # with `detail`, of a refusal
    detail: str = ""
    # Of the data files beside a model on disk, by their locations.
    versions: dict[str, str] = field(default_factory=dict)
    # For a program that acts on it: `declared` and `wants`, as in docs/protocol.md.
    findings: dict[str, Any] = field(default_factory=dict)

    @property
    def error(self) -> ServiceError | None:
        return _ERRORS.get(self.status, InvalidError)(self.detail) if self.status else None

    @property
    def needs_choices(self) -> bool:
        return "wants" in self.findings


@dataclass(frozen=True)
class Imported:
    bundle: Content
    report: Report


def require_onnx() -> None:
    if find_spec("onnx") is None:
        raise MissingExtraError(
            "importing needs the extra `onnx`: in a checkout, pip install -e '.[onnx]'"
        )


def file_version(path: Path) -> str:
    """It changes whenever the file does."""
    with suppress(OSError, ValueError):
        status = path.stat()
        return f"{status.st_size}-{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return ""


class Importer:
    def __init__(self, limits: Limits, store: Store) -> None:
        # Without the other settings, of which the token is one.
        self._limits = Limits(**{name: getattr(limits, name) for name in Limits.model_fields})
        self._store = store
        self.turns = Turns(limits.max_imports)

    def run(self, source: Path | Upload, choices: Choices) -> Imported:
        """It blocks, and gives up once the caller has gone."""
        imported = self.attempt(source, choices)
        if error := imported.report.error:
            raise error
        return imported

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

    def attempt(self, source: Path | Upload, choices: Choices) -> Imported:
        """As `run`, but the report tells if the importer refused the model."""
        require_onnx()
        spool, is_watched = self._store.spool, isinstance(source, Path) and sys.stderr.isatty()
        try:
            with self.turns.hold(), spool() as bundle, spool() as report, spool() as output:
                job = Job(
                    source, choices, self._limits, is_watched, bundle.fileno(), report.fileno()
                )
                if code := self._run_child(job, output):
                    raise _stopped(code)
                text = map_file(report)[:]
                told = Report(len(text), **json.loads(text))
                return Imported(b"" if told.error else map_file(bundle), told)
        except OSError as error:
            raise BusyError(f"the importer could not be run: {error.strerror}") from None

    def _run_child(self, job: Job, output: IO[bytes]) -> int:
        caller, started, most = CALLER.get(), monotonic(), self._limits.max_import_seconds
        upload = [job.source.descriptor] if isinstance(job.source, Upload) else []
        child = subprocess.Popen(
            _CHILD,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=None if job.is_watched else output,
            pass_fds=[job.bundle, job.report, *upload],
            env=_environment(),
            process_group=0,  # so that it outlasts a Ctrl-C while the server drains
        )
        assert child.stdin
        try:
            with suppress(BrokenPipeError):
                pickle.dump(job, child.stdin)
                child.stdin.flush()
            while child.poll() is None and monotonic() - started < most:
                caller.require_present()
                sleep(_TICK_SECONDS)
            if child.returncode in (None, -signal.SIGALRM):
                raise TooLargeError(f"the import took over {most:g} s (--max-import-seconds)")
            return child.returncode
        finally:
            child.kill()
            child.wait()
            with suppress(BrokenPipeError):
                child.stdin.close()
            caller.seconds["import"] += monotonic() - started
            if said := map_file(output)[-_LOGGED_BYTES:].decode(errors="replace"):
                logger.warning("The importer said: %s", said)


def _environment() -> dict[str, str]:
    """The server's, without its token and the store's keys."""
    kept = {k: v for k, v in os.environ.items() if not k.upper().startswith(("WEBNN_", "AWS_"))}
    # OpenBLAS sets memory aside for each core, which would count against the limit.
    return kept | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}


def _stopped(code: int) -> InvalidError:
    how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    return InvalidError(
        f"the importer stopped ({how}); the model is malformed, "
        "or it needs more memory than the machine or --max-import-bytes allows"
    )
