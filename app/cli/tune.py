"""`webnn-server tune`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from webnn_server.app.cli.options import (
    MODEL_HELP,
    AdapterOption,
    DimOption,
    TuningOption,
    VariantsOption,
    console,
    read_model,
)
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.tuning_cache import TuningCache
from webnn_server.app.errors import InvalidError, ServiceError, shown
from webnn_server.app.graph.assignments import split_assignment
from webnn_server.app.graph.feeds import sizes_from_settings
from webnn_server.app.graph.model import Graph
from webnn_server.app.settings import read_settings
from webnn_server.app.tuning.probes import HARDWARE_SCALE, PROBES, SOFTWARE_SCALE, probe
from webnn_server.app.tuning.search import Result, Search, mean_gain
from webnn_server.app.tuning.trials import Trials
from webnn_server.app.tuning.workload import Workload
from webnn_server.shaders.tuning import Tuning

USUAL_SIZE = 128
# Summing in another order may change a float16 or quantized network's outputs by this fraction.
BUNDLE_TOLERANCE = 0.02


def _bundle(engine: Engine, path: str, dims: Sequence[str]) -> Workload:
    try:
        graph = read_model(path, engine.target.max_tensor_bytes)
        names = {x: split_assignment(x, graph.dimensions)[0] for x in dims}
        known = {*graph.dimensions, *graph.hinted_axes, *graph.read_names}
        given = [x for x in dims if names[x] in known]
        guessed = _usual_sizes(graph, set(names.values()))
        sizes = sizes_from_settings([*given, *guessed], graph)
    except ServiceError as error:
        raise InvalidError(f"{path}: {error.detail}") from None
    if guessed:
        console.print(f"{Path(path).name}: assuming {' '.join(f'--dim {x}' for x in guessed)}")
    # Made-up inputs need not meet the graph's rules on data.
    return Workload(Path(path).name, replace(graph, rules=()), sizes, BUNDLE_TOLERANCE)


def _usual_sizes(graph: Graph, given: set[str]) -> list[str]:
    """Guess a NAME=SIZE for each dimension that was not given. A first axis is a batch of 1."""
    batches = {repr(described.shape[0]) for described in graph.inputs.values() if described.rank}
    return [f"{x}={1 if x in batches else USUAL_SIZE}" for x in graph.dimensions if x not in given]


def _bundles(engine: Engine, paths: Sequence[str], dims: Sequence[str]) -> list[Workload]:
    bundles = [_bundle(engine, path, dims) for path in paths]
    for setting in dims:
        if not any(split_assignment(setting, x.sizes)[0] in x.sizes for x in bundles):
            raise InvalidError(f"--dim is {shown(setting)}; it should be a bundle's NAME=SIZE")
    return bundles


def _choices(defaults: Tuning, best: Tuning) -> Table:
    table = Table("Choice", "Default", "Tuned", box=None)
    for field, default in defaults:
        value = getattr(best, field)
        table.add_row(field, str(default), "the same" if value == default else str(value))
    return table


def _gains(results: Sequence[Result]) -> Table:
    """Tabulate each workload's time before and after tuning.

    GFLOP/s counts operations by the operators' definitions, whatever the method. GB/s counts each
    input, weight and output once.
    """
    numbers = "Default ms", "Tuned ms", "Gain", "GFLOP/s", "GB/s"
    table = Table("Workload", *(Column(head, justify="right") for head in numbers), box=None)
    for workload, before, after, traffic in results:
        rates = (f"{n / after / 1e6:.2f}" if n else "" for n in (workload.operations, traffic))
        default, gain = (f"{before:.3f}", f"{before / after:.2f}×") if before else ("fails", "")
        table.add_row(workload.name, default, f"{after:.3f}", gain, *rates)
    return table


def _progress_bar() -> Progress:
    label = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), label
    return Progress(*columns, console=Console(stderr=True), refresh_per_second=1)


def tune(
    model: Annotated[
        list[str] | None, typer.Argument(help=f"Models to tune for. {MODEL_HELP}")
    ] = None,
    dim: DimOption = None,
    adapter: AdapterOption = None,
    variants: VariantsOption = None,
    tuning: TuningOption = None,
) -> None:
    """Time the candidate kernels on this device, and keep the quickest for `serve`."""
    settings = read_settings(adapter=adapter, variants=variants, tuning=tuning)
    engine = Engine(settings.adapter, settings.variants, settings)
    device, defaults = engine.device, engine.target.default_tuning
    if not device.has_timestamps:
        raise ServiceError(f"tuning needs timestamp queries, which {device.adapter} lacks")
    cache = TuningCache(settings.tuning, device.adapter, engine.target.variants)
    cache.require_writable()
    bundles = _bundles(engine, model or (), dim or ())
    console.print(f"Tuning the {engine.target.variants} kernels on {device.adapter}")
    with _progress_bar() as bar:
        task = bar.add_task("preparing", total=1)

        def show(label: str, done: float) -> None:
            bar.update(task, description=label, completed=done)

        scale = SOFTWARE_SCALE if device.adapter.is_software else HARDWARE_SCALE
        search = Search(Trials(engine), defaults, [probe(x, scale) for x in PROBES], show)
        results = search.run(bundles)
        show("done", 1)
    cache.save(search.best)
    for label, fault in search.rejected.items():
        console.print(f"Rejected {label}, on {fault}")
    gain = mean_gain(results)
    console.print(_choices(defaults, search.best), "", _gains(results))
    console.print(f"\nMean gain {gain:.2f}×. Saved in {cache.path}", soft_wrap=True)


COMMAND = "tune", tune
