"""`webnn-server compare`."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from webnn_server.app.cli.options import (
    AdapterOption,
    DimOption,
    VariantsOption,
    connect,
    console,
    read_model,
)
from webnn_server.app.comparison import comparing
from webnn_server.app.comparison.browser import Browser
from webnn_server.app.comparison.function import Function
from webnn_server.app.comparison.inputs import trace_model
from webnn_server.app.comparison.report import Point, Report
from webnn_server.app.comparison.sides import Here, Server, Side
from webnn_server.app.conformance.reports import printable
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import InvalidError, ServiceError, shown
from webnn_server.app.settings import read_settings

DIFFER, CANNOT_COMPARE = 1, 2
_STYLES = {"wrong": "bold red", "refused": "bold yellow", "overflow": "bold yellow", "note": "bold"}


def _check_folder(folder: Path) -> None:
    """Refuse a folder that cannot take the tests now, rather than after the search."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InvalidError(f"-o is {folder}, but {nearest} is not a folder that can be written")


def _side(other: str, token: str | None, stack: ExitStack) -> Side:
    if other == "browser":
        return Browser()
    if other.lower().startswith(("http://", "https://")):
        return Server(other, connect(other, token, "--with"))
    if other.partition(":")[2].isidentifier():
        return stack.enter_context(closing(Function(other)))
    raise InvalidError(
        f"--with is {shown(other)}; it should be browser, an address that starts with http://, "
        "or module:function"
    )


@contextmanager
def _progress(side: Side) -> Iterator[comparing.Watcher]:
    """Show a bar on a terminal, or else a line for each stage, and tell the page too."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)

        def watch(
            stage: str, done: int, total: int | None, points: Callable[[], list[Point]]
        ) -> None:
            if not bar.console.is_terminal and stage != bar.tasks[0].description:
                print(printable(stage), file=sys.stderr)
            bar.tasks[0].total = total
            bar.update(task, description=stage, completed=done)
            if isinstance(side, Browser):
                side.watch(stage, done, total, points)

        yield watch


def _print(report: Report) -> None:
    for section in report.sections:
        console.print(printable(section.title), style=_STYLES[section.kind], soft_wrap=True)
        for line in section.lines:
            console.print(f"  {printable(line)}", soft_wrap=True)
        console.print()
    console.print(printable(report.summary), soft_wrap=True)


@contextmanager
def _exiting_with_two() -> Iterator[None]:
    """Keep the status 1 for a difference, whatever else goes wrong."""
    try:
        yield
    except (ServiceError, OSError) as error:
        print(f"webnn-server: {printable(str(error))}", file=sys.stderr)
        raise typer.Exit(CANNOT_COMPARE) from None
    except Exception:
        traceback.print_exc()
        raise typer.Exit(CANNOT_COMPARE) from None


def compare(
    model: Annotated[
        str, typer.Argument(help="An ONNX file, a bundle, a graph as .json, or an hf:// name.")
    ],
    other: Annotated[
        str,
        typer.Option(
            "--with", metavar="OTHER", help="browser, a server's address, or module:function."
        ),
    ],
    inputs: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.safetensors",
            help="Default: those that were recorded with the model, or else made-up ones.",
        ),
    ] = None,
    dim: DimOption = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where the tests are written.")
    ] = Path("faults"),
    token: Annotated[str | None, typer.Option(help="The token of the other server.")] = None,
    device: Annotated[
        str | None, typer.Option(help="The deviceType of the browser's context: cpu, gpu or npu.")
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port of the browser's page. Default: any.")
    ] = 0,
    adapter: AdapterOption = None,
    variants: VariantsOption = None,
) -> None:
    """Find the operators that another implementation gets wrong, and write a test for each.

    Exits with 0 if the two agree, 1 if they differ, and 2 if it could not compare.
    """
    with _exiting_with_two(), ExitStack() as stack:
        _check_folder(output)
        if (device or port) and other != "browser":
            raise InvalidError("--device and --port are only for --with browser")
        if device not in (None, "cpu", "gpu", "npu"):  # a browser may ignore it silently
            raise InvalidError(f"--device is {shown(device)}; it should be cpu, gpu or npu")
        settings = read_settings(adapter=adapter, variants=variants)
        side = _side(other, token, stack)
        engine = Engine(settings.adapter, settings.variants, tuning=settings.tuning)
        graph = read_model(model, engine.max_tensor_bytes)
        traced, about_inputs = trace_model(graph, Path(model), inputs, dim or ())
        if isinstance(side, Browser):
            stack.enter_context(side.serving(port))
            query = f"?{urlencode({'deviceType': device})}" if device else ""
            print(f"Open this in the browser to compare: {side.link}{query}", flush=True)
            side.wait_for_page()
            print(f"Comparing with {printable(side.identity)}", flush=True)
        with _progress(side) as watch:
            report = comparing.compare(traced, about_inputs, Here(engine), side, output, watch)
        _print(report)
        if isinstance(side, Browser):
            side.show(asdict(report))
    if report.differs:
        raise typer.Exit(DIFFER)


COMMAND = "compare", compare
