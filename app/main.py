"""The ASGI application, for `uvicorn webnn_server.app.main:app`. WEBNN_* variables set it up."""

import logging

from webnn_server.app.api.application import create_app
from webnn_server.app.service.logs import configure_logging
from webnn_server.app.settings import read_settings

_settings = read_settings()
configure_logging(_settings)
# We log requests ourselves. uvicorn's lines have the query, and so the polyfill's token.
logging.getLogger("uvicorn.access").disabled = True
app = create_app(_settings)
