"""The route that shows what a graph compiles to, without storing it."""

import asyncio
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request, Response

from webnn_server.app.api.bodies import json_response
from webnn_server.app.api.graphs import Dimensions, WithPlans, read_graph
from webnn_server.app.api.openapi import EXAMPLE_GRAPH, takes
from webnn_server.app.api.services import Provided
from webnn_server.app.compiler.plan import Plan
from webnn_server.app.engine.call import Call
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.documents import GraphDocument
from webnn_server.app.graph.feeds import feeds_from_graph, sizes_from_feeds, sizes_from_settings
from webnn_server.app.graph.inference import spell_sizes
from webnn_server.app.graph.model import Graph, Node

router = APIRouter(prefix="/v1", tags=["graphs"])


def _parameters(node: Node) -> list[str]:
    """Return the name of the parameter that each of the node's operands is given as."""
    return [
        parameter if isinstance(names, str) else f"{parameter}[{at}]"
        for parameter, names in node.operands.items()
        for at in range(1 if isinstance(names, str) else len(names))
    ]


def _structure(graph: Graph) -> dict[str, Any]:
    return {
        "inputs": {name: descriptor.to_json() for name, descriptor in graph.inputs.items()},
        "outputs": {name: descriptor.to_json() for name, descriptor in graph.outputs.items()},
        "operands": {name: descriptor.to_json() for name, descriptor in graph.descriptors.items()},
        "operators": [
            {
                "name": node.operator.name,
                "label": node.operator.label,
                "inputs": node.operand_names,
                "outputs": node.outputs,
            }
            for node in graph.nodes
        ],
        "parameters": [_parameters(node) for node in graph.nodes],
    }


def _without_kernel(graph: Graph, plans: Sequence[Plan]) -> list[int] | None:
    """List the operators that need no kernel in a call, or return None if more parts may follow."""
    if plans[-1].cut:
        return None
    named = {each.index for plan in plans for step in plan.steps for each in step.operators}
    return [index for index in range(len(graph.nodes)) if index not in named]


def _planned(
    engine: Engine,
    document: Any,
    graph: Graph,
    settings: Sequence[str],
    is_profiled: bool,
    with_plans: bool,
) -> dict[str, Any]:
    has_data = all(document["inputs"][name].get("data") is not None for name in graph.inputs)
    feeds = {}
    if is_profiled or (graph.is_open and has_data and not settings):
        feeds = feeds_from_graph(document, graph)
        sizes = sizes_from_feeds(feeds, graph)
        if settings and not sizes.items() >= sizes_from_settings(settings, graph).items():
            raise InvalidError(f"dim disagrees with the inputs' data{spell_sizes(sizes)}")
    elif graph.dimensions and not settings:
        engine.planner.check_length(graph)
        return {"plan": None, "withoutKernel": None}
    else:
        sizes = sizes_from_settings(settings, graph)
    if not is_profiled:
        plan = engine.plan(graph, sizes)
        return {"plan": plan.to_json(), "withoutKernel": _without_kernel(graph, [plan])}
    call = engine.start(Call(engine.new_model(graph), sizes, feeds, is_profiled=True)).result()
    return {
        "plan": call.parts[0][0].to_json(),
        "withoutKernel": _without_kernel(graph, [plan for plan, _ in call.parts]),
        "profile": call.profile_to_json(with_plans=with_plans),
    }


@router.post("/inspect", openapi_extra=takes(GraphDocument, EXAMPLE_GRAPH))
async def inspect(
    request: Request,
    services: Provided,
    profile: bool = False,
    dim: Dimensions = (),
    plans: WithPlans = False,
) -> Response:
    """Check and compile a graph, and give its descriptors, operators and plan. Nothing is kept.

    Named dimensions take their sizes from `dim` or from the inputs' data; with neither, the plan
    is null. With `profile`, the graph is also run on that data, for each kernel's time.
    """
    document, graph = await read_graph(request, services)

    def describe() -> Response:
        planned = _planned(services.engine, document, graph, dim, profile, plans)
        return json_response(_structure(graph) | planned)

    return await asyncio.to_thread(describe)
