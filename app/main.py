"""The ASGI application, for `uvicorn webnn_server.app.main:app`. WEBNN_* variables set it up."""

from webnn_server.app.api.application import create_app
from webnn_server.app.cli.options import read_settings

app = create_app(read_settings())
