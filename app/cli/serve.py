"""`webnn-server serve`."""

import logging

import uvicorn

from app.api.application import create_app
from app.cli.options import with_every_setting
from app.settings import Settings


@with_every_setting
def serve(settings: Settings) -> None:
    """Start the server. Every option is also a WEBNN_* environment variable."""
    logging.basicConfig(format="%(levelname)s:     %(message)s")
    logging.getLogger("webnn").setLevel(logging.INFO)
    uvicorn.run(create_app(settings), host=settings.host, port=settings.port)


COMMAND = "serve", serve
