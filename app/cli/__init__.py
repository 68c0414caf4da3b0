"""The `webnn-server` command, with one module for each subcommand."""

import sys

import typer

from app.discovery import exported
from app.errors import ServiceError


def main() -> None:
    cli = typer.Typer(
        help="WebNN for every client: graphs in over HTTP, computed as WGSL.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name, function in exported(sys.modules[__name__], "COMMAND"):
        cli.command(name)(function)
    try:
        cli(prog_name="webnn-server")
    except ServiceError as error:
        sys.exit(f"webnn-server: {error.detail}")
