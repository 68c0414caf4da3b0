"""Refusing query keys that a route does not take, so that a mistyped one is never ignored."""

from collections.abc import Iterator

from fastapi.dependencies.models import Dependant
from fastapi.requests import HTTPConnection

from webnn_server.app.api.access import is_public
from webnn_server.app.errors import InvalidError, shown


def _declared_keys(dependant: Dependant) -> Iterator[str]:
    """Yield the query keys of a route's function and of its dependencies."""
    for dependency in dependant.dependencies:
        yield from _declared_keys(dependency)
    yield from (parameter.alias for parameter in dependant.query_params)


async def refuse_unknown_query_keys(connection: HTTPConnection) -> None:
    """Raise `InvalidError` for a key that the route's signature does not declare.

    Every route depends on this. Pages, scripts and probes take any query, because theirs is read
    in the browser, as the polyfill's `?token=` is, or only serves to get past a cache. So does
    the socket: its URL keeps the query that the polyfill was given, and browsers hide a refusal.
    """
    if connection.scope["type"] != "http" or not connection.scope["query_string"]:
        return
    route = connection.scope["route"]
    if is_public(route.path) or route.path.endswith(".js"):
        return
    declared = dict.fromkeys(_declared_keys(route.dependant))
    for key in connection.query_params:
        if key not in declared:
            allowed = f"allowed: {', '.join(declared)}" if declared else "this route takes no query"
            raise InvalidError(f"the query has {shown(key)}; {allowed}")
