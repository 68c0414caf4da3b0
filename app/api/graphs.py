"""Routes that compile and compute graphs."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from webnn_server.app.api.access import is_guest, refuse_guest
from webnn_server.app.api.admission import require_connected
from webnn_server.app.api.bodies import (
    BINARY,
    JSON_SWELLING,
    SMALL,
    binary_body,
    bundle_response,
    is_binary,
    json_response,
    off_loop,
    spooled_body,
    tensors_response,
    wants_binary,
)
from webnn_server.app.api.names import NewNames
from webnn_server.app.api.openapi import (
    EXAMPLE_GRAPH,
    EXAMPLE_ID,
    EXAMPLE_INPUTS,
    EXAMPLE_SHAPES,
    GIVES_BUNDLE,
    GIVES_TENSORS,
    GraphDescription,
    GraphList,
    takes,
)
from webnn_server.app.api.services import Provided, Services
from webnn_server.app.compiler.plan import Plan
from webnn_server.app.compiler.plans import Plans
from webnn_server.app.engine.callers import require_caller
from webnn_server.app.engine.computation import Computation
from webnn_server.app.graph import safetensors, strict_json
from webnn_server.app.graph.bundle import open_bundle, refuse_onnx
from webnn_server.app.graph.check import check_counts, check_graph
from webnn_server.app.graph.documents import (
    ComputeDocument,
    GraphDocument,
    ShapesDocument,
    read_document,
)
from webnn_server.app.graph.feeds import (
    feeds_from_binary,
    feeds_from_graph,
    feeds_from_json,
    sizes_from_settings,
)
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor

router = APIRouter(prefix="/v1", tags=["graphs"])
IdOrName = Annotated[str, Path(alias="id", description="An id or a name.", examples=[EXAMPLE_ID])]
Dimensions = Annotated[
    tuple[str, ...], Query(description="NAME=SIZE, once for each named dimension of the graph.")
]
WithPlans = Annotated[
    bool, Query(alias="plans", description="Add to the profile the plan of each part that ran.")
]


async def _resolved(id_or_name: IdOrName, services: Provided) -> str:
    """Resolve the URL's id or name. A request does so once, and so keeps to one graph."""
    return await services.catalog.resolve(id_or_name)


GraphId = Annotated[str, Depends(_resolved)]


async def _inspected(graph_id: GraphId, request: Request, services: Provided) -> str:
    """Return the graph's id, unless a guest page asks to inspect a named graph.

    Kernels reveal a graph's structure, as its bundle does.
    """
    if is_guest(request.scope):
        await services.catalog.refuse_if_named(graph_id, "inspect")
    return graph_id


InspectedId = Annotated[str, Depends(_inspected)]


def _admit_header(body: Any, services: Services) -> None:
    """Hold a safetensors file's header, which is JSON, to the limits on JSON."""
    length = safetensors.header_length(body)
    if SMALL <= length <= len(body):  # if it is longer, the reader says so
        services.settings.require("max_json_bytes", length, "the file's header has {} bytes")
        services.hold_memory(length * JSON_SWELLING)


async def read_graph(request: Request, services: Services) -> tuple[Any, Graph]:
    binary = is_binary(request.headers)
    body = await (spooled_body(request, services.catalog.store) if binary else request.body())
    refuse_onnx(body)
    return await check_body(body, services, binary=binary)


async def check_body(body: Any, services: Services, *, binary: bool) -> tuple[Any, Graph]:
    engine = services.engine
    if binary:
        _admit_header(body, services)

    def read() -> tuple[Any, Graph]:
        with engine.slots.hold():
            if binary:
                document, attached = open_bundle(body, services.settings)
            else:
                document, attached = strict_json.loads(body, services.settings), None
            check_counts(document, services.settings)
            return document, check_graph(
                document, attached, engine.max_tensor_bytes, check_wanted=require_caller
            )

    return await asyncio.to_thread(read)


async def store_graph(
    graph: Graph, names: Sequence[str], request: Request, services: Services
) -> Response:
    description = await services.catalog.add(graph, names, partial(require_connected, request))
    response = json_response(_as_shown(description, request), 201)
    response.headers["location"] = f"/v1/graphs/{description['id']}"
    return response


def _as_shown(description: dict[str, Any], request: Request) -> dict[str, Any]:
    """Return a graph's description as this caller may see it: a guest page gets no names."""
    return description | {"names": []} if is_guest(request.scope) else description


async def _read_feeds(request: Request, services: Services, graph: Graph) -> dict[str, Tensor]:
    inputs, limits = graph.inputs, services.settings
    if is_binary(request.headers):
        data = await binary_body(request)
        _admit_header(data, services)
        return await off_loop(
            safetensors.header_length(data),
            lambda: feeds_from_binary(safetensors.read(data, limits)[0], inputs),
        )
    text = await request.body()
    return await off_loop(
        len(text), lambda: feeds_from_json(strict_json.loads(text, limits), inputs)
    )


async def _read_call(
    graph_id: str, request: Request, services: Services, *, is_profiled: bool = False
) -> tuple[Plans, Computation]:
    plans = await services.catalog.plans(graph_id)
    feeds = await _read_feeds(request, services, plans.outline)
    return plans, Computation.of(services.engine, plans.outline, feeds, is_profiled=is_profiled)


def _admit_reply(request: Request, services: Services, plan: Plan) -> None:
    outputs = plan.results.values()
    if not wants_binary(request):
        values = sum(descriptor.size for descriptor in outputs)
        what = f"the reply has {{}} values, so ask for it with `Accept: {BINARY}`"
        services.settings.require("max_json_values", values, what)
    services.hold_memory(sum(descriptor.byte_length for descriptor in outputs))


@router.post(
    "/graphs/{id}/compute",
    responses=GIVES_TENSORS,
    openapi_extra=takes(ComputeDocument, EXAMPLE_INPUTS),
)
async def compute(graph_id: GraphId, request: Request, services: Provided) -> Response:
    """Run a stored graph. `Content-Type` and `Accept` choose JSON or safetensors."""
    plans, call = await _read_call(graph_id, request, services)
    await services.catalog.call(graph_id, plans, call, partial(_admit_reply, request, services))
    return tensors_response(request, call.results)


@router.post("/compute", responses=GIVES_TENSORS, openapi_extra=takes(GraphDocument, EXAMPLE_GRAPH))
async def compute_once(request: Request, services: Provided) -> Response:
    """Run a graph whose inputs all carry `data`. Nothing is kept."""
    document, graph = await read_graph(request, services)
    engine = services.engine

    def run() -> dict[str, Tensor]:
        call = Computation.of(engine, graph, feeds_from_graph(document, graph))
        return engine.call_once(graph, call, partial(_admit_reply, request, services)).results

    return tensors_response(request, await asyncio.to_thread(run))


@router.post(
    "/graphs",
    status_code=201,
    response_model=GraphDescription,
    openapi_extra=takes(GraphDocument, EXAMPLE_GRAPH),
)
async def create_graph(names: NewNames, request: Request, services: Provided) -> Response:
    """Compile and store a graph or a bundle. The same content always gets the same id."""
    _, graph = await read_graph(request, services)
    return await store_graph(graph, names, request, services)


@router.get("/graphs", response_model=GraphList)
async def list_graphs(request: Request, services: Provided) -> Response:
    refuse_guest(request.scope, "list graphs, only use their ids")
    return json_response({"graphs": await services.catalog.describe_all()})


@router.get("/graphs/{id}", response_model=GraphDescription)
async def describe_graph(graph_id: GraphId, request: Request, services: Provided) -> Response:
    return json_response(_as_shown(await services.catalog.describe(graph_id), request))


@router.get("/graphs/{id}/bundle", response_class=Response, responses=GIVES_BUNDLE)
async def download_bundle(graph_id: GraphId, request: Request, services: Provided) -> Response:
    """Download the bundle as it is stored. Its SHA-256 is the id."""
    bundle = await services.catalog.bundle(graph_id, is_guest=is_guest(request.scope))
    return bundle_response(request, graph_id, bundle)


@router.delete("/graphs/{id}", status_code=204)
async def delete_graph(
    id_or_name: IdOrName,
    graph_id: GraphId,
    request: Request,
    services: Provided,
    name: Annotated[tuple[str, ...], Query(description="A name to delete with the graph.")] = (),
) -> None:
    """Delete a graph and its names. It gives 409 unless the request mentions every name.

    Equal graphs share an id, so another name may be someone else's model.
    """
    await services.catalog.delete(graph_id, {id_or_name, *name}, is_guest=is_guest(request.scope))


@router.post(
    "/graphs/{id}/shapes", openapi_extra=takes(ShapesDocument, EXAMPLE_SHAPES, binary=False)
)
async def compute_shapes(graph_id: GraphId, request: Request, services: Provided) -> Response:
    """The shapes that a compute would give for inputs of these shapes. Nothing runs."""
    plans, text = await services.catalog.plans(graph_id), await request.body()

    def infer() -> Response:
        given = read_document(ShapesDocument, strict_json.loads(text, services.settings)).inputs
        with services.engine.slots.hold():
            shapes = plans.output_shapes(given, services.engine.max_tensor_bytes, require_caller)
        return json_response({"outputs": shapes})

    return await asyncio.to_thread(infer)


@router.get("/graphs/{id}/plan")
async def show_plan(graph_id: InspectedId, services: Provided, dim: Dimensions = ()) -> Response:
    """The kernels in order, with their WGSL and the operators fused into each, and the memory."""
    plans = await services.catalog.plans(graph_id)
    plan = await services.catalog.plan(graph_id, plans, sizes_from_settings(dim, plans.outline))
    return await asyncio.to_thread(lambda: json_response(plan.to_json()))


@router.post("/graphs/{id}/profile", openapi_extra=takes(ComputeDocument, EXAMPLE_INPUTS))
async def profile(
    graph_id: InspectedId, request: Request, services: Provided, with_plans: WithPlans = False
) -> Response:
    """Run a stored graph as `compute` does, and give each kernel's time instead of the outputs."""
    plans, call = await _read_call(graph_id, request, services, is_profiled=True)
    await services.catalog.call(graph_id, plans, call)
    return await asyncio.to_thread(
        lambda: json_response(call.profile_to_json(with_plans=with_plans))
    )
