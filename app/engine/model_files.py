"""The files of `serve --model`: stored, named and warmed before the first request."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from webnn_server.app.engine.catalog import Catalog
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.imports import Importer, ImportKey
from webnn_server.app.engine.sources import local_file, mapped
from webnn_server.app.engine.warming import warm
from webnn_server.app.errors import NotFoundError, ServiceError, UnreadableError
from webnn_server.app.graph.bundle import is_bundle, read_bundle
from webnn_server.app.importer.choices import Choices
from webnn_server.app.settings import HUB_PREFIX, ModelFile
from webnn_server.app.store.base import CorruptBundleError

logger = logging.getLogger("webnn")


@contextmanager
def _about(model: ModelFile) -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise type(error)(f"--model {model.name}={model.source}: {error.detail}") from None


def _regular_file(source: str) -> Path:
    if source.startswith(HUB_PREFIX):
        logger.info("Fetching %s", source)
    if not (path := local_file(source)).is_file():
        raise UnreadableError("it is not a file; give an ONNX file or a bundle")
    return path


def _store(path: Path, engine: Engine, catalog: Catalog, importer: Importer) -> str:
    """Store a bundle or an ONNX file, and return the graph's id."""
    if not is_bundle(bundle := mapped(path)):
        if report := importer.cached(key := ImportKey.of_file(path)):
            with suppress(NotFoundError, CorruptBundleError):
                return catalog.open(report.graph_id).id
        logger.info("Importing %s", path)
        report, bundle = importer.run(key, path, Choices())
        report.require_success()
    return str(catalog.add(read_bundle(bundle, engine.max_tensor_bytes))["id"])


def store_files(
    models: Sequence[ModelFile], engine: Engine, catalog: Catalog, importer: Importer
) -> None:
    """Store each file under its name. No name is moved unless every file is good."""
    paths, ids = {}, {}
    for model in models:  # a mistyped path need not wait for the others' imports
        with _about(model):
            paths[model] = _regular_file(model.source)
    for model in models:
        with _about(model):
            ids[model] = _store(paths[model], engine, catalog, importer)
    for model, graph_id in ids.items():
        with _about(model):
            catalog.set_name(model.name, graph_id)


def warm_names(models: Sequence[ModelFile], engine: Engine, catalog: Catalog) -> None:
    """Warm whatever each name points at now. After a restart, that may be nothing."""
    for name, _ in models:
        try:
            is_warm = warm(engine, catalog, name)
        except ServiceError as error:
            logger.warning("Model %s is not loaded: %s", name, error.detail)
        else:
            state = (
                "is ready" if is_warm else "accepts none of the sizes tried; a call will load it"
            )
            logger.info("Model %s %s", name, state, extra={"fields": {"model": name}})
