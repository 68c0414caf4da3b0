"""What the server supports, and whether it is well."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from webnn_server.app.api.access import is_guest, refuse_guest
from webnn_server.app.api.bodies import json_response
from webnn_server.app.api.services import Provided
from webnn_server.app.errors import DeviceLostError
from webnn_server.app.graph.limits import support_limits

router = APIRouter(tags=["status"])


@router.get("/v1/limits")
async def limits(services: Provided) -> Response:
    """The specification's `MLOpSupportLimits`."""
    return json_response(support_limits(services.engine.max_tensor_bytes))


@router.get("/v1/usage")
async def usage(request: Request, services: Provided) -> Response:
    """What each stored graph and each context holds, and each graph's recent calls."""
    refuse_guest(request.scope, "list graphs, only use their ids")
    graphs = await asyncio.to_thread(services.catalog.usage)
    engine, reports = services.engine, list(services.contexts.usage_reports)
    described = engine.submit(
        lambda: {"contexts": [report() for report in reports], "load": engine.metrics.load.report()}
    )
    return json_response({"graphs": graphs} | await asyncio.wrap_future(described))


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def health() -> Response:
    """The process is answering. This never waits for the device."""
    return json_response({"status": "ok"})


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz")
async def readiness(services: Provided) -> Response:
    """The device is open, and which adapter it is on. 503 once the device is lost."""
    if reason := services.engine.scheduler.lost:
        raise DeviceLostError(f"the worker is restarting: {reason}")
    return json_response({"status": "ready", "adapter": services.engine.device.adapter.to_json()})


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request, services: Provided) -> Response:
    """Prometheus metrics."""
    report = services.engine.metrics
    text = generate_latest(report.for_guests() if is_guest(request.scope) else report.registry)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
