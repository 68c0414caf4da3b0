"""The console's page and static files, and the API reference."""

from html import escape

from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse

from webnn_server.app.api.bodies import json_response
from webnn_server.app.conformance.script import signatures
from webnn_server.app.errors import NotFoundError, shown
from webnn_server.app.web import CONSOLE_FILES, console_file

router = APIRouter(include_in_schema=False)

_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors")),
    "require-trusted-types-for 'script'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


@router.head("/")
@router.get("/")
def page() -> Response:
    return HTMLResponse(console_file("index.html")[0], headers=_HEADERS)


@router.get("/console/signatures.json")
def operator_signatures() -> Response:
    return json_response(signatures())


@router.get("/console/{name:path}")
def static_file(name: str) -> Response:
    if name not in CONSOLE_FILES or name.endswith(".html"):
        raise NotFoundError(f"the console has no file {shown(name)}; its page is /")
    body, media_type = console_file(name)
    return Response(body, headers=_HEADERS, media_type=media_type)


@router.get("/docs")
def api_reference(request: Request) -> Response:
    root = request.scope.get("root_path", "")
    swagger = get_swagger_ui_html(
        openapi_url=f"{root}/openapi.json",
        title="API reference · webnn-server",
        swagger_js_url=f"{root}/docs/static/swagger-ui-bundle.js",
        swagger_css_url=f"{root}/docs/static/swagger-ui.css",
        swagger_favicon_url=f"{root}/console/icon.svg",
    )
    link = f'<a class="link" href="{escape(root)}/">← Back to the console</a>'
    header = f'<body><nav class="swagger-ui"><p class="wrapper">{link}</p></nav>'
    return HTMLResponse(bytes(swagger.body).decode().replace("<body>", header))
