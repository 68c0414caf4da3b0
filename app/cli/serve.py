"""`webnn-server serve`."""

import logging
from pathlib import Path
from typing import Annotated

import typer
import uvicorn

from app.api.application import create_app
from app.cli.options import AdapterOption, VariantsOption, read_settings


def serve(
    host: Annotated[
        str | None, typer.Option(help="Address to listen on. Default: 127.0.0.1.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="Default: 8000.")] = None,
    store: Annotated[
        str | None, typer.Option(help="Where graphs are kept. Default: your data folder.")
    ] = None,
    adapter: AdapterOption = None,
    variants: VariantsOption = None,
    fixtures: Annotated[
        list[Path] | None, typer.Option(help="A further folder of test suites. Repeatable.")
    ] = None,
) -> None:
    """Start the server. Every option is also a WEBNN_* environment variable."""
    settings = read_settings(
        host=host, port=port, store=store, adapter=adapter, variants=variants, fixtures=fixtures
    )
    logging.basicConfig(format="%(levelname)s:     %(message)s")
    logging.getLogger("webnn").setLevel(logging.INFO)
    uvicorn.run(create_app(settings), host=settings.host, port=settings.port)


COMMAND = "serve", serve
