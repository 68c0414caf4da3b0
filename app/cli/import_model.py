"""`webnn-server import`."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from webnn_server.app.cli.options import console
from webnn_server.app.errors import InvalidError, ServiceError, StorageError, shown
from webnn_server.app.graph.bundle import write_bundle
from webnn_server.app.graph.model import Graph
from webnn_server.app.store import write_atomically
from webnn_server.ops.sizes import MAX_DIMENSION


def _read_dimensions(flags: list[str]) -> dict[str, int]:
    dimensions: dict[str, int] = {}
    for flag in flags:
        name, _, text = (part.strip() for part in flag.rpartition("="))
        try:
            size = float(text)
        except ValueError:
            size = -1.0
        if not (name and size.is_integer() and 0 <= size <= MAX_DIMENSION):
            raise InvalidError(
                f"--dim is {shown(flag)}; it should be NAME=SIZE, "
                f"with a whole number from 0 to {MAX_DIMENSION}"
            )
        if dimensions.setdefault(name, int(size)) != size:
            raise InvalidError(f"--dim gives {shown(name)} two sizes")
    return dimensions


def _write(graph: Graph, output: Path, progress: Progress) -> None:
    total = sum(tensor.descriptor.byte_length for tensor in graph.constants.values())
    task = progress.add_task("Writing", total=total)

    def pieces() -> Iterator[bytes | memoryview]:
        for piece in write_bundle(graph):
            yield piece
            progress.advance(task, len(piece))

    try:
        write_atomically(output, pieces())
    except OSError as error:
        raise StorageError(f"cannot write {output}: {error.strerror}") from None


def import_model(
    model: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="An ONNX file.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", dir_okay=False, help="The bundle to write.")
    ],
    dim: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=SIZE",
            help="Fix a dimension that the model leaves open. Without it, each call sets the size.",
        ),
    ] = None,
) -> None:
    """Convert an ONNX model to a bundle for POST /v1/graphs."""
    if find_spec("onnx") is None:
        raise ServiceError("import needs the extra `onnx`: in a checkout, pip install -e '.[onnx]'")
    from webnn_server.app.importer.model import convert_model, load_model

    dimensions = _read_dimensions(dim or [])
    if output.exists() and output.samefile(model):
        raise InvalidError(f"the bundle would replace the model, {model}; choose another -o")
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        reading = progress.add_task("Reading", total=None)
        loaded = load_model(model)
        progress.update(reading, total=1, completed=1)
        graph = convert_model(
            loaded,
            dimensions,
            model.parent,
            lambda nodes: progress.track(nodes, description="Converting"),
        )
        _write(graph, output, progress)
    megabytes = output.stat().st_size / 1e6
    console.print(f"{output}: {len(graph.nodes)} operators, {megabytes:.1f} MB", soft_wrap=True)
    for role, described in ("input ", graph.inputs), ("output", graph.outputs):
        for name, descriptor in described.items():
            console.print(f"  {role} {name}: {descriptor}", soft_wrap=True)


COMMAND = "import", import_model
