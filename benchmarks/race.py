"""One workload on every engine, interleaved, with the results checked."""

import os
import statistics
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from app.compiler.compile import compile_graph
from app.graph.bundle import read_bundle
from benchmarks import peer, synthetic
from benchmarks.contenders import Arrays, Job, child, in_process, over_http
from benchmarks.workloads import Workload, generated
from shaders.target import Target

HTTP, DIRECT, SYSTEM = "ours, HTTP", "ours, in process", "ours, system driver"
WEBGPU, CPU = "ORT WebGPU", "ORT CPU"
ALLOWED_ERROR = 1e-4  # of the largest output


@dataclass(frozen=True)
class Timing:
    warm: float  # seconds, the median
    first: float
    peak_bytes: int


@dataclass(frozen=True)
class Result:
    workload: Workload
    timings: dict[str, Timing]
    peer_nodes_on_cpu: Counter[str]
    memory_ratio: float | None  # intermediate buffers over the most that is alive at once

    def speedup(self, ours: str) -> float:
        return self.timings[WEBGPU].warm / self.timings[ours].warm


def _check(engine: str, got: Arrays, expected: Arrays) -> None:
    for name, values in expected.items():
        allowed = ALLOWED_ERROR * np.abs(values).max()
        np.testing.assert_allclose(
            got[name], values, rtol=0, atol=allowed, err_msg=f"{engine}: {name}"
        )


def _time_engines(job: Job, starter: Job, rounds: int) -> dict[str, Timing]:
    system = {name: value for name, value in os.environ.items() if name != "VK_DRIVER_FILES"}
    starts = {
        CPU: child(peer.cpu),
        WEBGPU: child(peer.webgpu),
        HTTP: over_http(os.environ),
        DIRECT: child(in_process),
        SYSTEM: over_http(system),
    }
    with ExitStack() as stack:
        engines = {name: stack.enter_context(start) for name, start in starts.items()}
        for engine in engines.values():
            engine.load(starter)  # opens the device, which is no part of a model's first result
        firsts = {name: engine.load(job) for name, engine in engines.items()}
        for name, (_, outputs) in firsts.items():
            _check(name, outputs, firsts[CPU][1])
        laps = [{name: engine.run() for name, engine in engines.items()} for _ in range(rounds)]
        return {
            name: Timing(
                statistics.median(lap[name] for lap in laps), firsts[name][0], engine.peak_bytes()
            )
            for name, engine in engines.items()
        }


def race(workload: Workload, target: Target, rounds: int) -> Result:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        job = workload.prepare(Path(folder))
        starter = Workload("starter", generated(synthetic.negation)).prepare(Path(other))
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            on_cpu = pool.submit(peer.nodes_off_webgpu, job).result()
        plan = compile_graph(read_bundle(job.bundle.read_bytes()), target)
        ratio = (
            plan.bytes_of("intermediate") / plan.peak_live_bytes if plan.peak_live_bytes else None
        )
        return Result(workload, _time_engines(job, starter, rounds), on_cpu, ratio)
