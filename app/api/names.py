"""Routes that name graphs."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from webnn_server.app.api.access import refuse_guest
from webnn_server.app.api.admission import connection_check
from webnn_server.app.api.bodies import json_response, off_loop
from webnn_server.app.api.openapi import EXAMPLE_ID, GraphDescription, NameDocument, NameList, takes
from webnn_server.app.api.services import Provided
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.documents import read_document
from webnn_server.app.store.names import NAME_RULE, check_name


async def _no_guests(request: Request) -> None:
    refuse_guest(request.scope, "list, set or remove names")


async def _new_names(
    request: Request,
    name: Annotated[
        tuple[str, ...], Query(description=f"A name to point at the graph: {NAME_RULE}.")
    ] = (),
) -> tuple[str, ...]:
    """Return the names that an upload asks for, once they are checked."""
    for each in name:
        await _no_guests(request)
        check_name(each)
    return name


router = APIRouter(prefix="/v1", tags=["names"], dependencies=[Depends(_no_guests)])
Name = Annotated[str, Path(description=f"{NAME_RULE}.", examples=["example"])]
NewNames = Annotated[tuple[str, ...], Depends(_new_names)]


@router.get("/names", response_model=NameList)
async def list_names(services: Provided) -> Response:
    return json_response({"names": await asyncio.to_thread(services.catalog.store.live_names)})


# As a path, a name with a slash is told the rule, and not that there is no such route.
@router.put(
    "/names/{name:path}",
    response_model=GraphDescription,
    openapi_extra=takes(NameDocument, {"id": EXAMPLE_ID}, binary=False),
)
async def set_name(name: Name, request: Request, services: Provided) -> Response:
    """Point a name at a stored graph, atomically. Requests under way finish on the old graph."""
    check_name(name)
    text, catalog = await request.body(), services.catalog
    document = await off_loop(
        len(text), lambda: read_document(NameDocument, strict_json.loads(text, services.settings))
    )
    graph_id = await services.resolve(document.id)
    description = await asyncio.to_thread(
        catalog.set_name, name, graph_id, connection_check(request)
    )
    return json_response(description)


@router.delete("/names/{name:path}", status_code=204)
async def remove_name(
    name: Name,
    services: Provided,
    graph_id: Annotated[
        str | None, Query(alias="id", description="Give 409 unless the name points at this id.")
    ] = None,
) -> None:
    """Remove a name. Its graph stays in the store."""
    await asyncio.to_thread(services.catalog.remove_name, name, graph_id)
