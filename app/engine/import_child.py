"""The process that imports one model. It reads an order, and writes a bundle and a report."""

import hashlib
import json
import math
import os
import pickle
import resource
import signal
import sys
import threading
import traceback
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import onnx

from webnn_server.app.engine.imports import ImportOrder, Upload, file_version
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
from webnn_server.app.importer.locations import data_locations
from webnn_server.app.importer.model import Progress, convert_model
from webnn_server.app.importer.problems import ChoicesWantedError
from webnn_server.app.importer.progress import shown_progress
from webnn_server.app.store import map_file

_LONGEST_CAUSE = 500


def _exit_with_parent() -> None:
    os.read(0, 1)  # nothing follows the order, so this is the parent's end closing
    os._exit(1)


def _confine(order: ImportOrder) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # The parent keeps the time. This is for an orphan whose threads cannot run.
    signal.alarm(min(math.ceil(order.limits.max_import_seconds) + 1, 2**31 - 1))
    with suppress(OSError):  # if the machine runs out of memory, Linux is to kill us first
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OverflowError):  # the system's own limit is lower
        resource.setrlimit(resource.RLIMIT_DATA, (order.limits.max_import_bytes,) * 2)


def _read(source: Path | Upload) -> tuple[onnx.ModelProto, DataFiles]:
    if isinstance(source, Path):
        return load_model(source), source
    with os.fdopen(source.descriptor, "rb") as file:
        parts = memoryview(map_file(file))
    files = {name: parts[span] for name, span in source.data.items()}
    return load_model(parts[source.model]), files


def _convert(order: ImportOrder, progress: Progress, report: dict[str, Any]) -> Graph:
    """Convert the model, filling `report` on the way, since a refusal reports findings too."""
    progress("Reading", 0, 1)
    model, files = _read(order.source)
    declared = declared_ports(model)
    findings: dict[str, Any] = {"declared": declared}
    report["findings"] = findings
    if isinstance(files, Path):  # from before the data is read
        report["versions"] = {x: file_version(files.parent / x) for x in data_locations(files)}
    try:
        return convert_model(model, order.choices, files, progress)
    except InvalidError as error:
        unranked = {port["name"] for port in declared["inputs"] if port["shape"] is None}
        wants = error.wants if isinstance(error, ChoicesWantedError) else {"dim": [], "set": []}
        wants["rank"] = sorted(unranked - order.choices.ranks.keys())
        if any(wants.values()):
            findings["wants"] = wants
        raise


def _write(graph: Graph, order: ImportOrder) -> str:
    """Write the bundle, and return its SHA-256."""
    digest = hashlib.sha256()
    try:
        with os.fdopen(order.bundle, "wb") as file:
            for piece in write_bundle(graph):
                size = file.tell() + len(piece)
                order.limits.require("max_body_bytes", size, "the bundle has {} bytes or more")
                file.write(piece)
                digest.update(piece)
    except OSError as error:
        raise StorageError(f"the bundle could not be written: {error.strerror}") from None
    return digest.hexdigest()


def _as_service_error(error: Exception, order: ImportOrder) -> ServiceError:
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, MemoryError):
        most = order.limits.max_import_bytes
        return TooLargeError(f"the import needs over {most:,} bytes of memory (--max-import-bytes)")
    traceback.print_exception(error)
    cause = f"{type(error).__name__}: {error}"[:_LONGEST_CAUSE]
    return InvalidError(f"the importer failed on this model, which may be malformed: {cause}")


def _run(order: ImportOrder) -> dict[str, Any]:
    report: dict[str, Any] = {}
    try:
        with shown_progress() if order.is_watched else nullcontext(lambda *_: None) as progress:
            report["graph_id"] = _write(_convert(order, progress, report), order)
    except Exception as error:
        problem = _as_service_error(error, order)
        report |= {"status": problem.status, "detail": problem.detail}
    return report


def main() -> None:
    order: ImportOrder = pickle.load(sys.stdin.buffer)
    _confine(order)
    report = _run(order)
    with os.fdopen(order.report, "w") as file:
        json.dump(report, file)


if __name__ == "__main__":
    main()
