"""The route that shows what a graph compiles to, without storing it."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response

from webnn_server.app.api.bodies import json_response
from webnn_server.app.api.graphs import read_graph
from webnn_server.app.api.openapi import EXAMPLE_GRAPH, takes
from webnn_server.app.api.services import Provided
from webnn_server.app.graph.documents import GraphDocument
from webnn_server.app.graph.feeds import feeds_from_graph
from webnn_server.app.graph.model import Graph
from webnn_server.app.service.engine import Engine

router = APIRouter(prefix="/v1", tags=["graphs"])


def _structure(graph: Graph) -> dict[str, Any]:
    return {
        "inputs": {name: descriptor.to_json() for name, descriptor in graph.inputs.items()},
        "outputs": {name: descriptor.to_json() for name, descriptor in graph.outputs.items()},
        "operators": [
            {
                "name": node.operator.name,
                "label": node.operator.label,
                "inputs": node.operand_names,
                "outputs": node.outputs,
            }
            for node in graph.nodes
        ],
    }


def _profiled(engine: Engine, document: Any, graph: Graph) -> dict[str, Any]:
    plan, feeds = engine.plan(graph), feeds_from_graph(document, graph)
    engine.compile_shaders(plan)

    def job() -> list[float]:
        program = engine.create_program(plan, graph)
        try:
            return program.profile(feeds)
        finally:
            program.destroy()

    return {"plan": plan.to_json(), "profile": plan.profile_to_json(engine.submit(job).result())}


@router.post("/inspect", openapi_extra=takes(GraphDocument, EXAMPLE_GRAPH))
async def inspect(request: Request, services: Provided, profile: bool = False) -> Response:
    """Check and compile a graph, and give its descriptors, operators and plan. Nothing is kept.

    With `profile`, it is also run on the data that its inputs carry, for each kernel's time.
    """
    document, graph = await read_graph(request, services)

    def describe() -> Response:
        if profile:
            return json_response(_structure(graph) | _profiled(services.engine, document, graph))
        return json_response(_structure(graph) | {"plan": services.engine.plan(graph).to_json()})

    return await asyncio.to_thread(describe)
