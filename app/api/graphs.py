"""Routes that compile and compute graphs."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response

from app.api.bodies import is_binary, json_response, off_loop, spooled_body, tensors_response
from app.api.openapi import (
    EXAMPLE_GRAPH,
    EXAMPLE_ID,
    EXAMPLE_INPUTS,
    GIVES_TENSORS,
    GraphDescription,
    GraphList,
    takes,
)
from app.api.services import Provided, Services
from app.compiler.plan import Plan
from app.graph import safetensors, strict_json
from app.graph.bundle import open_bundle
from app.graph.check import check_graph
from app.graph.documents import ComputeDocument, GraphDocument
from app.graph.feeds import feeds_from_binary, feeds_from_graph, feeds_from_json
from app.graph.model import Graph
from app.graph.tensors import Tensor

router = APIRouter(prefix="/v1", tags=["graphs"])
GraphId = Annotated[str, Path(alias="id", examples=[EXAMPLE_ID])]


async def _read_graph(request: Request, services: Services) -> tuple[Any, Graph]:
    binary = is_binary(request)
    body = await (spooled_body(request) if binary else request.body())

    def read() -> tuple[Any, Graph]:
        document, attached = open_bundle(body) if binary else (strict_json.loads(body), None)
        return document, check_graph(document, attached, services.engine.target.max_tensor_bytes)

    return await asyncio.to_thread(read)


async def _read_feeds(request: Request, plan: Plan) -> dict[str, Tensor]:
    body, inputs = (
        await request.body(),
        {name: port.descriptor for name, port in plan.inputs.items()},
    )
    if is_binary(request):
        return await off_loop(
            len(body), lambda: feeds_from_binary(safetensors.read(body)[0], inputs)
        )
    return await off_loop(len(body), lambda: feeds_from_json(strict_json.loads(body), inputs))


@router.post(
    "/graphs/{id}/compute",
    responses=GIVES_TENSORS,
    openapi_extra=takes(ComputeDocument, EXAMPLE_INPUTS),
)
async def compute(graph_id: GraphId, request: Request, services: Provided) -> Response:
    """Run a stored graph. `Content-Type` and `Accept` choose JSON or safetensors."""
    program = await services.catalog.program(graph_id)
    feeds = await _read_feeds(request, program.plan)
    return await tensors_response(
        request, await services.engine.run(lambda: program.compute(feeds))
    )


@router.post("/compute", responses=GIVES_TENSORS, openapi_extra=takes(GraphDocument, EXAMPLE_GRAPH))
async def compute_once(request: Request, services: Provided) -> Response:
    """Run a graph whose inputs all carry `data`. Nothing is kept."""
    document, graph = await _read_graph(request, services)
    outputs = await asyncio.to_thread(
        lambda: services.engine.compute_once(graph, feeds_from_graph(document, graph))
    )
    return await tensors_response(request, outputs)


@router.post(
    "/graphs",
    status_code=201,
    response_model=GraphDescription,
    openapi_extra=takes(GraphDocument, EXAMPLE_GRAPH),
)
async def create_graph(request: Request, services: Provided) -> Response:
    """Compile and store a graph or a bundle. The same content always gets the same id."""
    _, graph = await _read_graph(request, services)
    description = await services.catalog.add(graph)
    response = json_response(description, 201)
    response.headers["location"] = f"/v1/graphs/{description['id']}"
    return response


@router.get("/graphs", response_model=GraphList)
async def list_graphs(services: Provided) -> Response:
    return json_response({"graphs": await services.catalog.describe_all()})


@router.get("/graphs/{id}", response_model=GraphDescription)
async def describe_graph(graph_id: GraphId, services: Provided) -> Response:
    return json_response(await services.catalog.describe(graph_id))


@router.delete("/graphs/{id}", status_code=204)
async def delete_graph(graph_id: GraphId, services: Provided) -> None:
    await services.catalog.delete(graph_id)


@router.get("/graphs/{id}/plan")
async def show_plan(graph_id: GraphId, services: Provided) -> Response:
    """The kernels in order, with their WGSL and the operators fused into each, and the memory."""
    program = await services.catalog.program(graph_id)
    return await asyncio.to_thread(lambda: json_response(program.plan.to_json()))


@router.post("/graphs/{id}/profile", openapi_extra=takes(ComputeDocument, EXAMPLE_INPUTS))
async def profile(graph_id: GraphId, request: Request, services: Provided) -> Response:
    """Run a stored graph as `compute` does, and give each kernel's time instead of the outputs."""
    program = await services.catalog.program(graph_id)
    feeds = await _read_feeds(request, program.plan)
    times = await services.engine.run(lambda: program.profile(feeds))
    return json_response(program.plan.profile_to_json(times))
