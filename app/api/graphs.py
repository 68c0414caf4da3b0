"""Routes that compile and compute graphs."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from webnn_server.app.api.access import is_guest, refuse_guest
from webnn_server.app.api.admission import connection_check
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
from webnn_server.app.engine.call import Call
from webnn_server.app.errors import ForbiddenError, InvalidError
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
    chosen_outputs,
    feeds_from_binary,
    feeds_from_graph,
    feeds_from_json,
    sizes_from_settings,
)
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.size_search import accepted_sizes
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.store.base import StillNamedError
from webnn_server.ops.tensor import Descriptor

router = APIRouter(prefix="/v1", tags=["graphs"])
IdOrName = Annotated[str, Path(alias="id", description="An id or a name.", examples=[EXAMPLE_ID])]
Dimensions = Annotated[
    tuple[str, ...], Query(description="NAME=SIZE, once for each named dimension of the graph.")
]
Outputs = Annotated[
    tuple[str, ...], Query(description="An output to give; repeatable. By default, all of them.")
]
WithPlans = Annotated[
    bool, Query(alias="plans", description="Add to the profile the plan of each part that ran.")
]


async def _resolved(id_or_name: IdOrName, services: Provided) -> str:
    """Resolve the URL's id or name. A request does so once, and so keeps to one graph."""
    return await services.resolve(id_or_name)


GraphId = Annotated[str, Depends(_resolved)]


def _forbidden(verb: str) -> ForbiddenError:
    return ForbiddenError(f"a page from another origin may not {verb} a named graph")


async def _refuse_guest_if_named(
    graph_id: str, request: Request, services: Services, verb: str
) -> None:
    """Keep a named graph's content from guests. A name can be guessed, and leads to the id."""
    if not is_guest(request.scope):
        return
    names: list[str] = await asyncio.to_thread(services.catalog.store.names.of, graph_id)
    if names:
        raise _forbidden(verb)


async def _inspected(graph_id: GraphId, request: Request, services: Provided) -> str:
    """Return the graph's id, unless a guest page asks to inspect a named graph.

    Kernels reveal a graph's structure, as its bundle does.
    """
    await _refuse_guest_if_named(graph_id, request, services, "inspect")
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
        with engine.planner.slot():
            if binary:
                document, attached = open_bundle(body, services.settings)
            else:
                document, attached = strict_json.loads(body, services.settings), None
            check_counts(document, services.settings)
            return document, check_graph(
                document, attached, engine.max_tensor_bytes, check_wanted=engine.planner.checkpoint
            )

    return await asyncio.to_thread(read)


async def store_graph(
    graph: Graph, names: Sequence[str], request: Request, services: Services
) -> Response:
    description = await asyncio.to_thread(
        services.catalog.add, graph, names, connection_check(request)
    )
    response = json_response(_as_shown(description, request), 201)
    response.headers["location"] = f"/v1/graphs/{description['id']}"
    return response


def _as_shown(description: dict[str, Any], request: Request) -> dict[str, Any]:
    """Return a graph's description as this caller may see it: a guest page gets no names."""
    return description | {"names": []} if is_guest(request.scope) else description


async def _read_inputs(
    request: Request, services: Services, graph: Graph
) -> tuple[dict[str, Tensor], list[str] | None]:
    """Read a compute's body: its input tensors, and the outputs that it names, if any."""
    limits = services.settings
    if is_binary(request.headers):
        data = await binary_body(request)
        _admit_header(data, services)
        return await off_loop(
            safetensors.header_length(data),
            lambda: (feeds_from_binary(safetensors.read(data, limits)[0], graph), None),
        )
    text = await request.body()

    def read() -> tuple[dict[str, Tensor], list[str] | None]:
        document = strict_json.loads(text, limits)
        return feeds_from_json(document, graph), document.get("outputs")

    return await off_loop(len(text), read)


def _admit_reply(request: Request, services: Services, fetched: Mapping[str, Descriptor]) -> None:
    outputs = fetched.values()
    if not wants_binary(request):
        values = sum(descriptor.size for descriptor in outputs)
        what = f"the reply has {{}} values, so choose `outputs`, or send `Accept: {BINARY}`"
        services.settings.require("max_json_values", values, what)
    services.hold_memory(sum(descriptor.byte_length for descriptor in outputs))


@router.post(
    "/graphs/{id}/compute",
    responses=GIVES_TENSORS,
    openapi_extra=takes(ComputeDocument, EXAMPLE_INPUTS),
)
async def compute(
    graph_id: GraphId, request: Request, services: Provided, outputs: Outputs = ()
) -> Response:
    """Run a stored graph. `Content-Type` and `Accept` choose JSON or safetensors."""
    model = await services.open(graph_id)
    feeds, named = await _read_inputs(request, services, model.graph)
    if outputs and named is not None:
        raise InvalidError("outputs are named both in the query and in the body", ("outputs",))
    call = Call.from_feeds(
        model,
        feeds,
        fetched=chosen_outputs(model.graph.outputs, outputs or named),
        name=services.model_name(),
        admit_reply=partial(_admit_reply, request, services),
    )
    return tensors_response(request, (await services.engine.run(call)).results)


@router.post("/compute", responses=GIVES_TENSORS, openapi_extra=takes(GraphDocument, EXAMPLE_GRAPH))
async def compute_once(request: Request, services: Provided) -> Response:
    """Run a graph whose inputs all carry `data`. Nothing is kept."""
    document, graph = await read_graph(request, services)
    engine = services.engine

    def make_call() -> Call:
        feeds, admit = feeds_from_graph(document, graph), partial(_admit_reply, request, services)
        return Call.from_feeds(engine.new_model(graph), feeds, admit_reply=admit)

    call = await engine.run(await asyncio.to_thread(make_call))
    return tensors_response(request, call.results)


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
    return json_response({"graphs": await asyncio.to_thread(services.catalog.descriptions.of_all)})


@router.get("/graphs/{id}", response_model=GraphDescription)
async def describe_graph(graph_id: GraphId, request: Request, services: Provided) -> Response:
    description = await asyncio.to_thread(services.catalog.descriptions.of, graph_id)
    return json_response(_as_shown(description, request))


@router.get("/graphs/{id}/bundle", response_class=Response, responses=GIVES_BUNDLE)
async def download_bundle(graph_id: GraphId, request: Request, services: Provided) -> Response:
    """Download the bundle as it is stored. Its SHA-256 is the id."""
    await _refuse_guest_if_named(graph_id, request, services, "download")
    bundle = await asyncio.to_thread(services.catalog.store.get, graph_id)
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
    mentioned = () if is_guest(request.scope) else (id_or_name, *name)
    try:
        await asyncio.to_thread(services.catalog.delete, graph_id, mentioned)
    except StillNamedError:
        if is_guest(request.scope):  # who must not learn the names
            raise _forbidden("delete") from None
        raise


@router.post(
    "/graphs/{id}/shapes", openapi_extra=takes(ShapesDocument, EXAMPLE_SHAPES, binary=False)
)
async def compute_shapes(graph_id: GraphId, request: Request, services: Provided) -> Response:
    """The shapes that a compute would give for inputs of these shapes. Nothing runs."""
    plans, text = (await services.open(graph_id)).plans, await request.body()
    planner = services.engine.planner

    def infer() -> Response:
        given = read_document(ShapesDocument, strict_json.loads(text, services.settings)).inputs
        with planner.slot():
            shapes = plans.output_shapes(given, planner.max_tensor_bytes, planner.checkpoint)
        return json_response({"outputs": shapes})

    return await asyncio.to_thread(infer)


@router.get("/graphs/{id}/sizes")
async def suggest_sizes(
    graph_id: GraphId,
    services: Provided,
    dim: Annotated[tuple[str, ...], Query(description="NAME=SIZE: a size to start from.")] = (),
    keep: Annotated[tuple[str, ...], Query(description="A dimension to change last.")] = (),
) -> Response:
    """Sizes for the named dimensions that the graph accepts, or null if the search finds none."""
    graph, planner = (await services.open(graph_id)).graph, services.engine.planner
    wanted = sizes_from_settings(dim, graph, needs_all=False)

    def search() -> Response:
        with planner.slot():
            return json_response({"sizes": accepted_sizes(graph, wanted, keep, planner.checkpoint)})

    return await asyncio.to_thread(search)


@router.get("/graphs/{id}/plan")
async def show_plan(graph_id: InspectedId, services: Provided, dim: Dimensions = ()) -> Response:
    """The kernels in order, with their WGSL and the operators fused into each, and the memory."""
    model = await services.open(graph_id)
    prepare = partial(services.engine.prepare, model, sizes_from_settings(dim, model.graph))
    return await asyncio.to_thread(lambda: json_response(prepare().to_json()))


@router.post("/graphs/{id}/profile", openapi_extra=takes(ComputeDocument, EXAMPLE_INPUTS))
async def profile(
    graph_id: InspectedId, request: Request, services: Provided, with_plans: WithPlans = False
) -> Response:
    """Run a stored graph as `compute` does, and give each kernel's time instead of the outputs."""
    model = await services.open(graph_id)
    feeds, _ = await _read_inputs(request, services, model.graph)
    call = Call.from_feeds(model, feeds, name=services.model_name(), is_profiled=True)
    await services.engine.run(call)
    return await asyncio.to_thread(
        lambda: json_response(call.profile_to_json(with_plans=with_plans))
    )
