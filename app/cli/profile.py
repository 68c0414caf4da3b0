"""`webnn-server profile`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.table import Column, Table

from webnn_server.app.cli.options import AdapterOption, VariantsOption, console, read_settings
from webnn_server.app.compiler.plan import Step
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.bundle import read_bundle
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.feeds import sizes_from_settings
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.service.engine import Engine
from webnn_server.app.service.loaded import LoadedGraph
from webnn_server.app.store import map_file
from webnn_server.ops.sizes import Sizes, is_fixed

RUNS = 5


def _sample(graph: Graph, name: str, sizes: Sizes) -> Tensor:
    """Floats from 0 to 1; integers are 1, which suits both indices and masks.

    `sizes` may have the elements of an input that decides something.
    """
    data_type = graph.inputs[name].data_type
    shape = [n if is_fixed(n) else sizes[repr(n)] for n in graph.inputs[name].shape]
    values = np.random.default_rng(0).random(shape) if data_type.is_float else np.ones(shape)
    array = np.array(values, data_type.numpy)
    for at, element in enumerate(graph.readings.get(name, ())):
        array.flat[at] = sizes.get(element, array.flat[at])
    return Tensor(data_type, array)


def _operators(step: Step) -> str:
    return ", ".join(f"{op.name} [{op.label or op.index}]" for op in step.operators)


def profile(
    graph: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="A bundle, or a graph as .json.")
    ],
    dim: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=SIZE", help="The size of a named dimension. Repeatable."),
    ] = None,
    top: Annotated[int, typer.Option(min=0, help="How many of the slowest kernels to list.")] = 20,
    adapter: AdapterOption = None,
    variants: VariantsOption = None,
) -> None:
    """Time each kernel of a graph on generated inputs."""
    settings = read_settings(adapter=adapter, variants=variants)
    engine = Engine(settings.adapter, settings.variants)
    limit = engine.target.max_tensor_bytes
    with graph.open("rb") as file:
        if graph.suffix.lower() == ".json":
            checked = check_graph(strict_json.loads(file.read()), max_tensor_bytes=limit)
        else:
            checked = read_bundle(map_file(file), limit)
    loaded = LoadedGraph(engine, checked)
    sizes = sizes_from_settings(dim or (), checked)
    loaded.plan(sizes)  # sizes past a limit are refused before inputs are made
    feeds = {name: _sample(checked, name, sizes) for name in checked.inputs}
    runs = [loaded.profile(feeds) for _ in range(RUNS)]
    medians = np.median([[time for _, time in run] for run in runs], axis=0)
    timed = sorted(zip(medians, (step for step, _ in runs[0]), strict=True), key=lambda x: -x[0])
    total = sum(time for time, _ in timed) or 1

    numbers = Column("ms", justify="right"), Column("Share", justify="right")
    kernels = Table(*numbers, "Kernel", Column("Operators", overflow="fold"), box=None)
    for time, step in timed[:top]:
        kernels.add_row(f"{time:.3f}", f"{time / total:.1%}", step.kernel.name, _operators(step))
    kinds: Counter[str] = Counter()
    for time, step in timed:
        kinds[step.kernel.name] += time
    summary = ", ".join(f"{name} {time:.1f}" for name, time in kinds.most_common())
    console.print(kernels, f"{len(timed)} kernels, {total:.1f} ms: {summary}", sep="\n")


COMMAND = "profile", profile
