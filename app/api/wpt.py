"""Routes that serve and run test suites."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Response

from app.api.bodies import json_response
from app.api.services import Provided, Services
from app.conformance.cases import Suite
from app.conformance.formats import read_suite
from app.conformance.implementations import InProcess
from app.conformance.runner import run_case
from app.errors import NotFoundError, shown

router = APIRouter(prefix="/v1/wpt", tags=["wpt"])
SuiteName = Annotated[str, Path(examples=["max"])]


async def _load(services: Services, name: str) -> Suite:
    if name not in services.suites:
        raise NotFoundError(f"no suite is named {shown(name)}; GET /v1/wpt lists them")
    return await asyncio.to_thread(read_suite, services.suites[name], name)


@router.get("")
async def list_suites(services: Provided) -> Response:
    suites = [await _load(services, name) for name in services.suites]
    return json_response({"suites": [{"name": s.name, "tests": len(s.cases)} for s in suites]})


@router.get("/{suite}")
async def get_suite(suite: SuiteName, services: Provided) -> Response:
    """The suite in WPT's graph format, whatever its file's, with every expected value filled in."""
    cases = (await _load(services, suite)).cases
    return await asyncio.to_thread(lambda: json_response({"tests": [c.to_json() for c in cases]}))


@router.post("/{suite}/run")
async def run_suite(suite: SuiteName, services: Provided) -> Response:
    """Run the suite on this server."""
    engine, cases = InProcess(services.engine), (await _load(services, suite)).cases
    verdicts = [await asyncio.to_thread(run_case, case, engine) for case in cases]
    return json_response({"subtests": [verdict.to_json() for verdict in verdicts]})
