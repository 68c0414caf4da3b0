"""The polyfill's script."""

from fastapi import APIRouter, Response

from webnn_server.app.context.script import classic_script, module_script

router = APIRouter(tags=["polyfill"])


class ScriptResponse(Response):
    media_type = "text/javascript"


def _served(script: str) -> Response:
    # Without the resource policy, a cross-origin isolated page cannot load the script.
    headers = {"Cross-Origin-Resource-Policy": "cross-origin", "Cache-Control": "no-cache"}
    return ScriptResponse(script, headers=headers)


@router.head("/webnn.js", include_in_schema=False)
@router.get("/webnn.js", response_class=ScriptResponse)
def classic() -> Response:
    """A classic script that gives a page or a worker `navigator.ml`, backed by this server."""
    return _served(classic_script())


@router.head("/webnn.mjs", include_in_schema=False)
@router.get("/webnn.mjs", response_class=ScriptResponse)
def module() -> Response:
    """The same polyfill as an ES module."""
    return _served(module_script())
