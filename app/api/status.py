"""What the server supports, and whether it is well."""

from fastapi import APIRouter, Response

from app.api.bodies import json_response
from app.api.services import Provided
from app.graph.limits import support_limits

router = APIRouter(tags=["status"])


@router.get("/v1/limits")
async def limits(services: Provided) -> Response:
    """The specification's `MLOpSupportLimits`."""
    return json_response(support_limits(services.engine.target.max_tensor_bytes))


@router.get("/healthz")
async def health() -> Response:
    """The process is answering. This never waits for the device."""
    return json_response({"status": "ok"})


@router.get("/readyz")
async def readiness(services: Provided) -> Response:
    """The device is open, and which adapter it is on."""
    return json_response({"status": "ready", "adapter": services.engine.device.adapter.to_json()})
