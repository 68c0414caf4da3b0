"""Which route a request is for, before the router has seen it."""

from starlette.types import Scope


def route_path(scope: Scope) -> str:
    """Return the request's path without the prefix under which the app is mounted."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", "")) or "/"


def is_open_inference(scope: Scope) -> bool:
    return f"{route_path(scope)}/".startswith("/v2/")
