"""The files of `serve --model`, stored and named before the first request."""

import asyncio
import json
import logging
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from webnn_server.app.engine.catalog import Catalog
from webnn_server.app.engine.imports import Importer, file_version
from webnn_server.app.errors import NotFoundError, ServiceError, UnreadableError
from webnn_server.app.graph.bundle import is_bundle, read_bundle
from webnn_server.app.importer.choices import Choices
from webnn_server.app.settings import ModelFile
from webnn_server.app.store import content_id, map_file
from webnn_server.app.store.base import CorruptBundleError
from webnn_server.app.store.files import Content

logger = logging.getLogger("webnn")
T = TypeVar("T")


@contextmanager
def _about(model: ModelFile) -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise type(error)(f"--model {model.name}={model.path}: {error.detail}") from None


def _content(path: Path) -> Content:
    try:
        if path.exists() and not path.is_file():
            raise UnreadableError("it is not a file; give an ONNX file or a bundle")
        with path.open("rb") as file:
            return map_file(file)
    except OSError as error:
        raise UnreadableError(f"it cannot be read: {error.strerror}") from None


def _wait_for(work: Coroutine[Any, Any, T]) -> T:
    """uvicorn and Ray build the application inside a running loop, so this takes another."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


def _imported_before(path: Path, note: bytes, catalog: Catalog) -> str | None:
    with suppress(ValueError, NotFoundError, CorruptBundleError):
        graph_id, versions = json.loads(note)
        if all(file_version(path.parent / file) == then for file, then in versions.items()):
            _wait_for(catalog.plans(graph_id))
            return str(graph_id)
    return None


def _store(model: ModelFile, catalog: Catalog, importer: Importer, max_tensor_bytes: int) -> str:
    def add(bundle: Content) -> str:
        return str(_wait_for(catalog.add(read_bundle(bundle, max_tensor_bytes)))["id"])

    if is_bundle(content := _content(model.path)):
        return add(content)
    state = version("webnn-server"), str(model.path), file_version(model.path)
    key = content_id([json.dumps(state).encode()])
    if graph_id := _imported_before(model.path, catalog.store.note(key), catalog):
        return graph_id
    logger.info("Importing %s", model.path)
    imported = importer.run(model.path, Choices())
    graph_id = add(imported.bundle)
    catalog.store.keep_note(key, json.dumps([graph_id, imported.report.versions]).encode())
    return graph_id


def serve_files(
    models: Sequence[ModelFile], catalog: Catalog, importer: Importer, max_tensor_bytes: int
) -> None:
    """It blocks. No name is moved unless every file is good."""
    ids = {}
    for model in models:  # a mistyped path need not wait for the others' imports
        with _about(model):
            _content(model.path)
    for model in models:
        with _about(model):
            ids[model] = _store(model, catalog, importer, max_tensor_bytes)
    for model, graph_id in ids.items():
        with _about(model):
            _wait_for(catalog.set_name(model.name, graph_id))
        logger.info("Model %s is ready", model.name, extra={"fields": {"id": graph_id}})
