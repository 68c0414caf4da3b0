"""The route that turns an ONNX model into a stored graph."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from webnn_server.app.api.bodies import evict_pages_during_request, spooling
from webnn_server.app.api.forms import receive_form
from webnn_server.app.api.graphs import check_body, store_graph
from webnn_server.app.api.names import NewNames
from webnn_server.app.api.openapi import TAKES_MODEL, GraphDescription
from webnn_server.app.api.services import Provided, Services
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.imports import ImportKey, Upload, require_onnx
from webnn_server.app.errors import NotFoundError
from webnn_server.app.importer.choices import Choices
from webnn_server.app.store.base import CorruptBundleError
from webnn_server.app.store.files import Content

router = APIRouter(prefix="/v1", tags=["graphs"])
Texts = tuple[str, ...]


def _bundle_of(upload: Upload, choices: Choices, services: Services) -> Content:
    """Import a model, unless this client has done so before and its graph is still stored."""
    key = ImportKey.of_upload(CALLER.get().owner, upload.digests(), list(upload.data), choices)
    if report := services.importer.cached(key):
        report.require_success()
        with suppress(NotFoundError, CorruptBundleError):
            return services.catalog.store.get(report.graph_id)
    report, bundle = services.importer.run(key, upload, choices)
    report.require_success()
    return bundle


@router.post(
    "/imports", status_code=201, response_model=GraphDescription, openapi_extra=TAKES_MODEL
)
async def import_model(
    names: NewNames,
    request: Request,
    services: Provided,
    dim: Annotated[Texts, Query(description="NAME=SIZE: fix an open dimension.")] = (),
    sets: Annotated[
        Texts, Query(alias="set", description="INPUT=VALUE: make an input a constant.")
    ] = (),
    result: Annotated[Texts, Query(description="A tensor to give instead of the outputs.")] = (),
    float64_as_float32: Annotated[bool, Query(description="Compute float64 in float32.")] = False,
) -> Response:
    """Convert an ONNX model, then compile and store it as `POST /v1/graphs` does."""
    require_onnx()
    choices, caller = Choices.read(dim, sets, result), CALLER.get()
    choices = replace(choices, float64_as_float32=float64_as_float32)
    with spooling(services.catalog.store, "the model") as file:
        upload = await receive_form(request, file, services.settings)
        bundle = await asyncio.to_thread(_bundle_of, upload, choices, services)
    services.hold_memory(max(len(bundle) - caller.host_bytes, 0))
    evict_pages_during_request(bundle)
    _, graph = await check_body(bundle, services, binary=True)
    return await store_graph(graph, names, request, services)
