"""Routes that serve, run and judge test suites."""

import asyncio
import pathlib
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field, StrictStr

from webnn_server.app.api.bodies import json_response
from webnn_server.app.api.services import Provided, Services
from webnn_server.app.conformance.cases import Case, Suite
from webnn_server.app.conformance.implementations import InProcess
from webnn_server.app.conformance.judge import Verdict
from webnn_server.app.conformance.library import (
    file_version,
    load_suite,
    read_source,
    summarize_suite,
)
from webnn_server.app.conformance.runner import interrupted, run_case
from webnn_server.app.conformance.script import suite_script
from webnn_server.app.conformance.submissions import Submission, ThrownError, judge_submission
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.errors import DeviceLostError, NotFoundError, shown, within
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.documents import Document, read_document

router = APIRouter(prefix="/v1/wpt", tags=["wpt"])
SuiteName = Annotated[str, Path(examples=["max"])]
Version = Annotated[
    str | None, Query(description="From the list of suites. 409 if the file has changed since.")
]
Filter = Annotated[
    str, Query(alias="filter", description="Only cases whose suite or name contains this.")
]


class Selection(Document):
    tests: list[StrictStr] | None = Field(None, description="The names of the only tests to run.")


def _json_body(schema: dict[str, Any], example: Any, *, required: bool) -> dict[str, Any]:
    content = {"application/json": {"schema": schema, "example": example}}
    return {"requestBody": {"required": required, "content": content}}


def _submission_body() -> dict[str, Any]:
    schema = Submission.model_json_schema()
    del schema["$defs"]
    schema["properties"]["errors"]["additionalProperties"] = ThrownError.model_json_schema()
    return _json_body(schema, {"results": {}}, required=True)


def _find(services: Services, name: str) -> pathlib.Path:
    if name not in services.suites:
        raise NotFoundError(f"no suite is named {shown(name)}; GET /v1/wpt lists them")
    return services.suites[name]


async def _load(services: Services, name: str, version: str | None = None) -> Suite:
    return await asyncio.to_thread(load_suite, name, _find(services, name), version)


def _chosen_cases(services: Services, suite: Suite, text: str, body: bytes) -> list[Case]:
    """Return the cases that match the filter, and that the request's body names if it names any."""
    names = read_document(Selection, strict_json.loads(body or b"{}", services.settings)).tests
    if names is None:
        return suite.matching(text)
    with within("tests"):
        named = {suite.case_named(name).name for name in names}
    return [case for case in suite.matching(text) if case.name in named]


def _subtests(verdicts: list[Verdict]) -> Response:
    return json_response({"subtests": [verdict.to_json() for verdict in verdicts]})


@router.get("")
def list_suites(services: Provided, versions: bool = False) -> Response:
    """List the test suites.

    `extensions` marks a suite that uses what WebNN lacks, which a strict client leaves out.
    `proposed` marks those of them that test the dynamic shape proposal. With `versions`, each has a
    `version`, which changes when its file does.
    """
    suites = [
        ({"version": file_version(path)} if versions else {}) | summarize_suite(name, path)
        for name, path in services.suites.items()
    ]
    return json_response({"suites": suites})


@router.get(
    "/{suite}.https.any.js",
    response_class=Response,
    responses={200: {"content": {"text/javascript": {"schema": {"type": "string"}}}}},
)
async def get_script(suite: SuiteName, services: Provided) -> Response:
    """The suite as a script for a WPT checkout. It needs only testharness.js."""
    script = await asyncio.to_thread(suite_script, await _load(services, suite))
    return Response(script, media_type="text/javascript")


@router.get("/{suite}")
async def get_suite(suite: SuiteName, services: Provided) -> Response:
    """The suite in WPT's graph format, whatever its file's, with every expected value filled in."""
    loaded = await _load(services, suite)
    return await asyncio.to_thread(lambda: json_response(loaded.to_json()))


@router.get("/{suite}/source")
def get_source(suite: SuiteName, services: Provided) -> Response:
    """The suite's file, byte for byte."""
    return Response(read_source(_find(services, suite)), media_type="application/json")


@router.post(
    "/{suite}/run", openapi_extra=_json_body(Selection.model_json_schema(), {}, required=False)
)
async def run_suite(
    suite: SuiteName,
    request: Request,
    services: Provided,
    text: Filter = "",
    version: Version = None,
) -> Response:
    """Run the suite on this server.

    A case that meets a busy or restarting server is `NOTRUN` and `interrupted`. Ask for it again.
    """
    loaded, body = await _load(services, suite, version), await request.body()
    cases = await asyncio.to_thread(_chosen_cases, services, loaded, text, body)
    engine, scheduler, verdicts = InProcess(services.engine), services.engine.scheduler, []
    if scheduler.lost:
        raise DeviceLostError(f"the worker is restarting: {scheduler.lost}")
    # From here on a 503 would invite the client to repeat the very case that hung the device.
    for case in cases:
        CALLER.get().require_present()
        if scheduler.lost:
            verdicts.append(interrupted(case, f"the worker is restarting: {scheduler.lost}"))
        else:
            verdicts.append(await asyncio.to_thread(run_case, case, engine))
    return _subtests(verdicts)


@router.post("/{suite}/check", openapi_extra=_submission_body())
async def check_results(
    suite: SuiteName, request: Request, services: Provided, version: Version = None
) -> Response:
    """Judge a client's own results. A test without one is `NOTRUN`."""
    loaded, body = await _load(services, suite, version), await request.body()
    return await asyncio.to_thread(
        lambda: _subtests(judge_submission(loaded, strict_json.loads(body, services.settings)))
    )
