"""The process that imports one model. It reads a `Job` and writes a bundle and a report."""

import json
import math
import os
import pickle
import resource
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import onnx

from webnn_server.app.cli.import_model import shown_progress
from webnn_server.app.engine.imports import Job, Upload, file_version
from webnn_server.app.errors import (
    InvalidError,
    ServiceError,
    StorageError,
    TooLargeError,
)
from webnn_server.app.graph.bundle import write_bundle
from webnn_server.app.graph.model import Graph
from webnn_server.app.importer.declared import declared_ports
from webnn_server.app.importer.files import DataFiles, load_model
from webnn_server.app.importer.model import Progress, convert_model
from webnn_server.app.importer.problems import ChoicesWantedError
from webnn_server.app.store import map_file

_LONGEST_CAUSE = 500


def _exit_with_parent() -> None:
    os.read(0, 1)  # nothing follows the job, so this is the parent's end closing
    os._exit(1)


def _confine(job: Job) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # The parent keeps the time. This is for an orphan whose threads cannot run.
    signal.alarm(min(math.ceil(job.limits.max_import_seconds) + 1, 2**31 - 1))
    with suppress(OSError):  # if the machine runs out of memory, Linux is to kill us first
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OverflowError):  # the system's own limit is lower
        resource.setrlimit(resource.RLIMIT_DATA, (job.limits.max_import_bytes,) * 2)


def _data_locations(message: Any) -> Iterator[str]:
    if isinstance(message, onnx.TensorProto):
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _data_locations(inner)


def _read(source: Path | Upload) -> tuple[onnx.ModelProto, DataFiles]:
    if isinstance(source, Path):
        return load_model(source), source
    with os.fdopen(source.descriptor, "rb") as file:
        parts = memoryview(map_file(file))
    files = {name: parts[span] for name, span in source.data.items()}
    return load_model(parts[source.model]), files


def _convert(job: Job, progress: Progress, report: dict[str, Any]) -> Graph:
    """It fills `report` as it goes, since a refusal is reported with what was found."""
    progress("Reading", 0, 1)
    model, files = _read(job.source)
    declared = declared_ports(model.graph)
    findings: dict[str, Any] = {"declared": declared}
    report["findings"] = findings
    if isinstance(files, Path):  # from before the data is read
        locations = {location.replace("\\", "/") for location in _data_locations(model)}
        report["versions"] = {name: file_version(files.parent / name) for name in locations}
    try:
        return convert_model(model, job.choices, files, progress)
    except InvalidError as error:
        unranked = {port["name"] for port in declared["inputs"] if port["shape"] is None}
        wants = error.wants if isinstance(error, ChoicesWantedError) else {"dim": [], "set": []}
        wants["rank"] = sorted(unranked - job.choices.ranks.keys())
        if any(wants.values()):
            findings["wants"] = wants
        raise


def _write(graph: Graph, job: Job) -> None:
    try:
        with os.fdopen(job.bundle, "wb") as file:
            for piece in write_bundle(graph):
                size = file.tell() + len(piece)
                job.limits.require("max_body_bytes", size, "the bundle has {} bytes or more")
                file.write(piece)
    except OSError as error:
        raise StorageError(f"the bundle could not be written: {error.strerror}") from None


def _as_service_error(error: Exception, job: Job) -> ServiceError:
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, MemoryError):
        most = job.limits.max_import_bytes
        return TooLargeError(f"the import needs over {most:,} bytes of memory (--max-import-bytes)")
    traceback.print_exception(error)
    cause = f"{type(error).__name__}: {error}"[:_LONGEST_CAUSE]
    return InvalidError(f"the importer failed on this model, which may be malformed: {cause}")


def _run(job: Job) -> dict[str, Any]:
    report: dict[str, Any] = {}
    try:
        with shown_progress() if job.is_watched else nullcontext(lambda *_: None) as progress:
            _write(_convert(job, progress, report), job)
    except Exception as error:
        problem = _as_service_error(error, job)
        report |= {"status": problem.status, "detail": problem.detail}
    return report


def main() -> None:
    job: Job = pickle.load(sys.stdin.buffer)
    _confine(job)
    report = _run(job)
    with os.fdopen(job.report, "w") as file:
        json.dump(report, file)


if __name__ == "__main__":
    main()
