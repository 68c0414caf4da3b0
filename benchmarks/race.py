"""One workload on every engine, interleaved, with the results checked."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import ncnn_peer, peer, synthetic
from benchmarks.contenders import Arrays, Contender, Job, child, in_process, over_http
from benchmarks.rounds import medians
from benchmarks.workloads import Workload, generated
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.graph.bundle import read_bundle
from webnn_server.shaders.target import Target

HTTP, DIRECT, SYSTEM = "Ours, HTTP", "Ours, in process", "Ours, system driver"
GPU_SET = "Ours, `gpu` set"
WEBGPU, CPU, NCNN = "ORT WebGPU", "ORT CPU", "ncnn"
SECONDS = 2  # after which an engine leaves a workload's rounds
Starts = Mapping[str, AbstractContextManager[Contender]]


@dataclass(frozen=True)
class Result:
    workload: Workload
    warm: dict[str, float]  # seconds, the median
    first_results: dict[str, float]  # seconds
    peak_bytes: dict[str, int]
    peer_nodes_on_cpu: Counter[str]
    memory_ratio: float | None  # intermediate buffers over the most that is alive at once

    def speedup(self, ours: str, theirs: str = WEBGPU) -> float:
        return self.warm[theirs] / self.warm[ours]


def check_outputs(engine: str, got: Arrays, expected: Arrays, allowed_error: float) -> None:
    for name, values in expected.items():
        allowed = allowed_error * np.abs(values).max()
        np.testing.assert_allclose(
            got[name], values, rtol=0, atol=allowed, err_msg=f"{engine}: {name}"
        )


def _started(stack: ExitStack, starts: Starts) -> dict[str, Contender]:
    with ThreadPoolExecutor() as pool:
        return dict(zip(starts, pool.map(stack.enter_context, starts.values()), strict=True))


def _memory_ratio(job: Job, target: Target) -> float | None:
    plan = compile_graph(read_bundle(job.bundle.read_bytes()), target)
    return plan.bytes_of("intermediate") / plan.peak_live_bytes if plan.peak_live_bytes else None


def _race(
    workload: Workload, lasting: Mapping[str, Contender], starter: Job, target: Target, rounds: int
) -> Result:
    """Race one workload. The engines whose first result or memory counts get fresh processes."""
    with ExitStack() as stack:
        job = workload.prepare(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        others = {name: x for name, x in lasting.items() if name != NCNN or workload.races_ncnn}
        with ThreadPoolExecutor() as pool:  # nothing here is timed
            loading = {name: pool.submit(engine.load, job) for name, engine in others.items()}
            starts = {CPU: child(peer.cpu), WEBGPU: child(peer.webgpu), HTTP: over_http(os.environ)}
            fresh = _started(stack, starts)
        loaded = {name: future.result() for name, future in loading.items()}
        for name, engine in fresh.items():
            engine.load(starter)  # opens the device, which is no part of a model's first result
            loaded[name] = engine.load(job)
        for name, (_, outputs) in loaded.items():
            check_outputs(name, outputs, loaded[CPU][1], workload.allowed_error)
        warm = medians({name: x.run for name, x in (fresh | others).items()}, rounds, SECONDS)
        peak_bytes = {name: engine.peak_bytes() for name, engine in fresh.items()}
        first_results = {name: loaded[name][0] for name in fresh}
        ask = fresh[WEBGPU].ask
        assert ask
        on_cpu = ask(peer.nodes_off_webgpu, job)
        return Result(workload, warm, first_results, peak_bytes, on_cpu, _memory_ratio(job, target))


def race(workloads: Sequence[Workload], target: Target, rounds: int) -> Iterator[Result]:
    system = {name: value for name, value in os.environ.items() if name != "VK_DRIVER_FILES"}
    starts = {
        DIRECT: child(in_process),
        GPU_SET: child(partial(in_process, "gpu")),
        SYSTEM: over_http(system),
        NCNN: child(ncnn_peer.vulkan),
    }
    with ExitStack() as stack:
        lasting = _started(stack, starts)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        starter = Workload("starter", generated(synthetic.negation)).prepare(folder)
        for workload in workloads:
            yield _race(workload, lasting, starter, target, rounds)
