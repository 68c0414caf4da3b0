"""The `webnn-server` command, with one module for each subcommand."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from webnn_server.app.discovery import exported
from webnn_server.app.errors import ServiceError


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"webnn-server {version('webnn-server')}")
        raise typer.Exit


def _common_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def create_cli() -> typer.Typer:
    cli = typer.Typer(
        help="WebNN for every client: graphs in over HTTP, computed as WGSL.",
        callback=_common_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name, function in exported(sys.modules[__name__], "COMMAND"):
        cli.command(name)(function)
    return cli


def main() -> None:
    try:
        create_cli()(prog_name="webnn-server")
    except ServiceError as error:
        sys.exit(f"webnn-server: {error.detail}")
