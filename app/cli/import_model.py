"""`webnn-server import`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from webnn_server.app.cli.options import MODEL_HELP, console
from webnn_server.app.engine.sources import local_file, read_graph
from webnn_server.app.errors import InvalidError, StorageError
from webnn_server.app.graph.bundle import write_bundle
from webnn_server.app.graph.model import Graph
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.progress import shown_progress
from webnn_server.app.store import write_atomically


def _write(graph: Graph, output: Path, progress: Callable[[str, int, int], None]) -> None:
    total = sum(tensor.descriptor.byte_length for tensor in graph.constants.values())

    def pieces() -> Iterator[bytes | memoryview]:
        done = 0
        for piece in write_bundle(graph):
            yield piece
            done += len(piece)
            progress("Writing", done, total)

    try:
        write_atomically(output, pieces())
    except OSError as error:
        raise StorageError(f"cannot write {output}: {error.strerror}") from None


def import_model(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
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
    set_: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="INPUT=VALUE",
            help="Make an input a constant: a number that fills it, true, false or a list.",
        ),
    ] = None,
    result: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TENSOR", help="Give this tensor, inner ones too, instead of the outputs."
        ),
    ] = None,
    float64_as_float32: Annotated[
        bool,
        typer.Option(
            "--float64-as-float32", help="Compute the model's float64 arithmetic in float32."
        ),
    ] = False,
) -> None:
    """Convert an ONNX model to a bundle for POST /v1/graphs."""
    choices = Choices.read(dim or [], set_ or [], result or [])
    choices = replace(choices, float64_as_float32=float64_as_float32)
    path = local_file(model)
    if output.exists() and output.samefile(path):
        raise InvalidError(f"the bundle would replace the model, {model}; choose another -o")
    with shown_progress() as progress:
        graph = read_graph(path, choices, progress=progress)
        _write(graph, output, progress)
    megabytes = output.stat().st_size / 1e6
    console.print(f"{output}: {len(graph.nodes)} operators, {megabytes:.1f} MB", soft_wrap=True)
    ports = {"input ": graph.inputs, "optional input": graph.optional, "output": graph.outputs}
    for role, described in ports.items():
        for name, descriptor in described.items():
            sizes = descriptor.to_json()["shape"]
            shape = ", ".join("null" if size is None else str(size) for size in sizes)
            console.print(f"  {role} {name}: {descriptor.data_type} [{shape}]", soft_wrap=True)


COMMAND = "import", import_model
