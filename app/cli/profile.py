"""`webnn-server profile`."""

from collections import Counter
from typing import Annotated

import numpy as np
import typer
from rich.table import Column, Table

from webnn_server.app.cli.options import (
    MODEL_HELP,
    AdapterOption,
    DimOption,
    VariantsOption,
    console,
    read_model,
)
from webnn_server.app.compiler.plan import Step
from webnn_server.app.engine.engine import Engine
from webnn_server.app.graph.feeds import sizes_from_settings
from webnn_server.app.graph.samples import sample_feeds
from webnn_server.app.settings import read_settings

RUNS = 5


def _operators(step: Step) -> str:
    return ", ".join(f"{op.name} [{op.label or op.index}]" for op in step.operators)


def profile(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    dim: DimOption = None,
    top: Annotated[int, typer.Option(min=0, help="How many of the slowest kernels to list.")] = 20,
    adapter: AdapterOption = None,
    variants: VariantsOption = None,
) -> None:
    """Time each kernel of a graph on generated inputs."""
    settings = read_settings(adapter=adapter, variants=variants)
    engine = Engine(settings.adapter, settings.variants, tuning=settings.tuning)
    checked = read_model(model, engine.target.max_tensor_bytes)
    sizes = sizes_from_settings(dim or (), checked)
    with engine.holding(checked) as held:
        engine.prepare(held, sizes)  # sizes past a limit are refused before inputs are made
        feeds = sample_feeds(checked, sizes)
        runs = [engine.profile(held, feeds) for _ in range(RUNS)]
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
