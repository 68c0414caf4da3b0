"""`python -m benchmarks` runs the benchmarks, and rewrites their tables in docs/performance.md.

The part `release` compares this tree with the last release. It runs only when it is named, and
only prints its result.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import (
    against_release,
    clients,
    compiling,
    generation,
    hybrids,
    kernels,
    operators,
    report,
    scaling,
    sizes,
)
from benchmarks.models import NotExportedError
from benchmarks.race import Result, race
from benchmarks.workloads import WORKLOADS, Workload
from webnn_server.app.engine.engine import Engine

ROUNDS = 9


def _race(engine: Engine, workloads: Sequence[Workload], rounds: int) -> Iterator[Result]:
    for result in race(workloads, engine.target, rounds):
        print(*report.warm_row(result), *report.cold_row(result)[1:], sep=" | ", flush=True)
        if result.workload.races_ncnn:
            print("Against ncnn", *report.ncnn_row(result)[1:], sep=" | ", flush=True)
        yield result


def _against_peer(engine: Engine) -> str:
    results = list(_race(engine, WORKLOADS, ROUNDS))
    report.draw_chart(results)
    versions = (
        f"The versions are ONNX Runtime {version('onnxruntime')}, its "
        f"WebGPU provider {version('onnxruntime-ep-webgpu')} and ncnn {version('ncnn')}."
    )
    return report.markdown(versions, results, scaling.measure_all(engine))


PARTS: dict[str, Callable[[Engine], str]] = {
    "generation": generation.language_model,
    "hybrids": hybrids.hybrid_layers,
    "peer": _against_peer,
    "operators": operators.every_operator,
    "clients": clients.many_clients,
    "kernels": partial(kernels.shares_of_peak, by_kernel=False),
    "sizes": sizes.named_dimensions,
    "chains": compiling.growth_of_chains,
}


def _machine(engine: Engine) -> str:
    processor = Path("/proc/cpuinfo").read_text().partition("model name\t: ")[2].partition("\n")[0]
    adapter = engine.device.adapter
    device = adapter.driver if adapter.is_software else adapter
    return f"Measured on {os.cpu_count()} cores of {processor} with {device}."


def main(
    parts: Annotated[
        list[str] | None,
        typer.Argument(help=f"Any of {', '.join(PARTS)} (by default all), or `release` alone."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(help="Race only the workloads whose name contains this; write no docs."),
    ] = None,
    rounds: Annotated[int, typer.Option(help="With --only.")] = ROUNDS,
) -> None:
    os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"
    if parts == ["release"]:
        print(against_release.speed_ups(WORKLOADS, only or ()))
        return
    if unknown := set(parts or ()) - PARTS.keys():
        raise typer.BadParameter(f"the page has no part {', '.join(sorted(unknown))}")
    engine = Engine()
    if only:
        list(_race(engine, [x for x in WORKLOADS if any(y in x.name for y in only)], rounds))
        return
    for part in parts or PARTS:
        text = f"{_machine(engine)}\n\n{PARTS[part](engine)}\n"
        print(text)
        report.publish(part, text)


if __name__ == "__main__":
    try:
        typer.run(main)
    except NotExportedError as error:
        sys.exit(str(error))
