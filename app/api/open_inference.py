"""The Open Inference Protocol's REST routes, with Triton's binary tensors and configuration."""

import asyncio
import zlib
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response

from webnn_server.app.api.bodies import (
    BINARY,
    JSON_LENGTH,
    JSON_SWELLING,
    binary_body,
    json_response,
    off_loop,
    pieces_response,
)
from webnn_server.app.api.openapi import EXAMPLE_ID, EXAMPLE_INFERENCE, INFERENCE_ERRORS, takes
from webnn_server.app.api.services import Provided, Services
from webnn_server.app.api.status import readiness
from webnn_server.app.engine.call import Call
from webnn_server.app.engine.callers import require_caller
from webnn_server.app.errors import NotFoundError, UnreadableError, shown
from webnn_server.app.graph import oip, strict_json
from webnn_server.app.graph.documents import read_document
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.oip import VERSION, InferenceRequest
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import Descriptor

router = APIRouter(prefix="/v2", tags=["open inference"], responses=INFERENCE_ERRORS)
Name = Annotated[str, Path(description="A graph's name or id.", examples=[EXAMPLE_ID])]
_INFLATED_PIECE = 1 << 20
_JSON_VALUE_BYTES = 24


async def _resolved(name: Name, request: Request, services: Provided) -> str:
    graph_id = await services.resolve(name)
    if (version := request.path_params.get("version", VERSION)) != VERSION:
        raise NotFoundError(f"there is no version {shown(version)}; the only one is '{VERSION}'")
    return graph_id


GraphId = Annotated[str, Depends(_resolved)]


@router.get("/", include_in_schema=False)
@router.get("")
async def server_metadata(request: Request) -> Response:
    described = {"name": request.app.title, "version": request.app.version}
    return json_response(described | {"extensions": ["binary_tensor_data", "model_configuration"]})


@router.get("/health/live")
async def server_live() -> Response:
    """Report that the process is answering, as `/healthz` does."""
    return json_response({"live": True})


@router.get("/health/ready")
async def server_ready(services: Provided) -> Response:
    """Report that the device is open, as `/readyz` does."""
    await readiness(services)
    return json_response({"live": True, "ready": True})


@router.get("/models/{name}/versions/{version}", include_in_schema=False)
@router.get("/models/{name}")
async def model_metadata(name: Name, graph_id: GraphId, services: Provided) -> Response:
    """Describe a graph's inputs and outputs. A size that is not fixed is -1.

    These routes may have `/versions/1` after the name.
    """
    description = await asyncio.to_thread(services.catalog.descriptions.of, graph_id)
    return json_response(oip.metadata(name, description))


@router.get("/models/{name}/versions/{version}/config", include_in_schema=False)
@router.get("/models/{name}/config")
async def model_configuration(name: Name, graph_id: GraphId, services: Provided) -> Response:
    """Describe a graph as Triton's clients expect, with its `metadata` among the `parameters`."""
    description = await asyncio.to_thread(services.catalog.descriptions.of, graph_id)
    model = await services.open(graph_id)
    return json_response(oip.configuration(name, description, model.graph.metadata))


@router.get("/models/{name}/versions/{version}/ready", include_in_schema=False)
@router.get("/models/{name}/ready")
async def model_ready(name: Name, graph_id: GraphId, services: Provided) -> Response:
    """The graph is stored and readable. One with fixed sizes is compiled by this."""
    await readiness(services)
    await services.open(graph_id)
    return json_response({"name": name, "ready": True})


def _inflated(body: bytes | memoryview, services: Services) -> bytearray:
    """Decompress a gzip or deflate body, checking the limits after each piece."""
    inflater, whole, rest = zlib.decompressobj(32 + zlib.MAX_WBITS), bytearray(), memoryview(body)
    try:
        while not inflater.eof:
            require_caller()
            if not (given := inflater.unconsumed_tail):
                given, rest = bytes(rest[:_INFLATED_PIECE]), rest[_INFLATED_PIECE:]
            if not ((piece := inflater.decompress(given, _INFLATED_PIECE)) or given):
                raise zlib.error("it is cut short")
            size = len(whole) + len(piece)
            services.settings.require(
                "max_body_bytes", size, "the body inflates to {} bytes or more"
            )
            services.hold_memory(len(piece))
            whole += piece
    except zlib.error as error:
        raise UnreadableError(f"the body cannot be decompressed: {error}") from None
    return whole


async def _read_body(request: Request, services: Services) -> tuple[memoryview, memoryview]:
    """Read the body, and return its JSON and the tensors' bytes that follow it."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise UnreadableError(f"Content-Encoding is {shown(encoding)}; allowed: gzip, deflate")
    body = memoryview(await binary_body(request))
    if encoding != "identity":
        body = memoryview(await asyncio.to_thread(_inflated, body, services))
    text = request.headers.get(JSON_LENGTH, str(len(body)))
    if not (text.isascii() and text.isdecimal() and len(text) < 20 and int(text) <= len(body)):
        raise UnreadableError(f"{JSON_LENGTH} is {shown(text)}, in a body of {len(body)} bytes")
    length = int(text)
    if JSON_LENGTH in request.headers or encoding != "identity":  # else it was admitted as JSON
        services.settings.require("max_json_bytes", length, "the body's JSON has {} bytes")
        services.hold_memory(length * JSON_SWELLING)
    return body[:length], body[length:]


def _admit_reply(
    services: Services, is_binary: dict[str, bool], outputs: Mapping[str, Descriptor]
) -> None:
    values = sum(outputs[name].size for name, binary in is_binary.items() if not binary)
    what = "the reply has {} values in JSON, so ask for them with the parameter binary_data"
    services.settings.require("max_json_values", values, what)
    size = sum(descriptor.byte_length for descriptor in outputs.values())
    services.hold_memory(size + values * _JSON_VALUE_BYTES)


def _read_request(
    text: memoryview, data: memoryview, graph: Graph, services: Services
) -> tuple[InferenceRequest, dict[str, Tensor]]:
    asked = read_document(InferenceRequest, strict_json.loads(bytes(text), services.settings))
    return asked, asked.feeds(data, graph)


@router.post("/models/{name}/versions/{version}/infer", include_in_schema=False)
@router.post("/models/{name}/infer", openapi_extra=takes(InferenceRequest, EXAMPLE_INFERENCE))
async def infer(name: Name, graph_id: GraphId, request: Request, services: Provided) -> Response:
    """Run a stored graph. With `Inference-Header-Content-Length`, bytes follow the JSON."""
    model = await services.open(graph_id)
    text, data = await _read_body(request, services)
    graph = model.graph
    asked, feeds = await off_loop(len(text), partial(_read_request, text, data, graph, services))
    is_binary = asked.wanted(graph.outputs)
    admit = partial(_admit_reply, services, is_binary)
    call = Call.from_feeds(
        model, feeds, fetched=is_binary, name=services.model_name(), admit_reply=admit
    )
    await services.engine.run(call)

    heading: dict[str, Any] = {"model_name": name, "model_version": VERSION}
    heading |= {} if asked.id is None else {"id": asked.id}
    values = sum(call.results[x].descriptor.size for x, binary in is_binary.items() if not binary)
    write = partial(oip.write_reply, heading, call.results, is_binary, graph.booleans)
    json_pieces, tensors = await off_loop(values, write)
    response = pieces_response(
        request, [*json_pieces, *tensors], BINARY if tensors else "application/json"
    )
    if tensors:
        response.headers[JSON_LENGTH] = str(sum(map(len, json_pieces)))
    return response
