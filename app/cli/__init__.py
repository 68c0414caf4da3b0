"""The `webnn-server` command, with one module for each subcommand."""

import sys

import typer

from app.cli import info, profile, serve, wpt
from app.errors import ServiceError

cli = typer.Typer(
    help="WebNN for every client: graphs in over HTTP, computed as WGSL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(serve.serve)
cli.command()(wpt.wpt)
cli.command()(info.info)
cli.command()(profile.profile)


def main() -> None:
    try:
        cli(prog_name="webnn-server")
    except ServiceError as error:
        sys.exit(f"webnn-server: {error.detail}")
