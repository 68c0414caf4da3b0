"""`python -m benchmarks`: every benchmark, in one run."""

import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import report, scaling
from benchmarks.models import NotExportedError
from benchmarks.race import race
from benchmarks.workloads import WORKLOADS
from webnn_server.app.service.engine import Engine


def main(
    only: Annotated[
        list[str] | None,
        typer.Option(help="Run workloads whose name contains this; write no docs."),
    ] = None,
    rounds: int = 9,
) -> None:
    engine, results = Engine(), []
    for workload in WORKLOADS:
        if not only or any(text in workload.name for text in only):
            try:
                results.append(race(workload, engine.target, rounds))
            except NotExportedError as error:
                sys.exit(str(error))
            print(
                *report.warm_row(results[-1]),
                *report.cold_row(results[-1])[1:],
                sep=" | ",
                flush=True,
            )
    if only:
        return
    processor = Path("/proc/cpuinfo").read_text().partition("model name\t: ")[2].partition("\n")[0]
    machine = (
        f"{os.cpu_count()} cores of {processor}; {engine.device.adapter}; "
        f"ONNX Runtime {version('onnxruntime')} with its "
        f"WebGPU provider {version('onnxruntime-ep-webgpu')}."
    )
    text = report.markdown(machine, results, scaling.measure_all(engine))
    print(text)
    report.publish(text, results)


if __name__ == "__main__":
    typer.run(main)
