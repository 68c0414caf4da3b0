"""Benchmarks that need no peer engine: request overhead, unique, and compile time."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import wgpu
from fastapi import FastAPI, Response

from benchmarks.contenders import Client, listening, our_server
from benchmarks.graphs import Json, call, document, operand
from benchmarks.rounds import medians, timed
from webnn_server.app.engine.engine import Engine
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import DataType

JSON = "application/json"
TINY = 24
_TINY_BODY = [json.dumps({"inputs": dict.fromkeys("ab", tuple(range(TINY)))}).encode()]
_BARE_ADD = """
@group(0) @binding(0) var<storage, read_write> data: array<f32>;
@compute @workgroup_size(24)
fn main(@builtin(local_invocation_index) i: u32) { data[i] += data[i + 24u]; }
"""

empty_app = FastAPI()


@empty_app.post("/")
async def _empty() -> Response:
    return Response(b"{}")


def interleaved(tasks: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each task's median, in milliseconds, after one round to warm up."""
    for task in tasks.values():
        task()
    seconds = medians({name: partial(timed, task) for name, task in tasks.items()}, rounds)
    return {name: 1000 * median for name, median in seconds.items()}


def _bare_round_trip(engine: Engine) -> Callable[[], object]:
    """Write, add and read with nothing of ours in between, and every object made beforehand."""
    device, usage = engine.device.handle, wgpu.BufferUsage
    data = np.ones(2 * TINY, np.float32)
    storage = device.create_buffer(
        size=data.nbytes, usage=usage.STORAGE | usage.COPY_DST | usage.COPY_SRC
    )
    staging = device.create_buffer(size=4 * TINY, usage=usage.MAP_READ | usage.COPY_DST)
    module = device.create_shader_module(code=_BARE_ADD)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
    group = device.create_bind_group(
        layout=pipeline.get_bind_group_layout(0), entries=[{"binding": 0, "resource": storage}]
    )

    def round_trip() -> None:
        device.queue.write_buffer(storage, 0, data)
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(1)
        compute.end()
        encoder.copy_buffer_to_buffer(storage, 0, staging, 0, staging.size)
        device.queue.submit([encoder.finish()])
        staging.map_sync("READ_NOSYNC")
        staging.read_mapped()
        staging.unmap()

    return round_trip


def tiny_request(port: int) -> Callable[[], object]:
    """Store an add on a server and check it. Return a function that calls it again."""
    inputs = dict.fromkeys("ab", operand("float32", TINY))
    graph, client = document(inputs, call("add", "y", a="a", b="b")), Client(port)
    created = json.loads(bytes(client.post("/v1/graphs", [json.dumps(graph).encode()], JSON)))
    request = partial(client.post, f"/v1/graphs/{created['id']}/compute", _TINY_BODY, JSON)
    answer = json.loads(bytes(request()))
    np.testing.assert_array_equal(answer["outputs"]["y"]["data"], 2 * np.arange(TINY))
    return request


def request_overhead(engine: Engine) -> str:
    bare_server = [
        sys.executable,
        "-m",
        "uvicorn",
        "--no-access-log",
        "benchmarks.scaling:empty_app",
    ]
    with our_server(os.environ) as (port, _), listening(bare_server, os.environ) as (bare_port, _):
        tasks: dict[str, Callable[[], object]] = {
            "ours": tiny_request(port),
            "route": partial(Client(bare_port).post, "/", _TINY_BODY, JSON),
            "wgpu": _bare_round_trip(engine),
        }
        ms = interleaved(tasks, rounds=1000)
    return (
        f"A {TINY}-element add over loopback takes {ms['ours']:.2f} ms. An empty FastAPI route "
        f"takes {ms['route']:.2f} ms, and a bare wgpu round trip {ms['wgpu']:.2f} ms."
    )


def _unique_tasks(engine: Engine, count: int) -> dict[str, Callable[[], object]]:
    names = ["values", "indices", "inverse", "counts"]
    graph = document({"x": operand("int32", count)}, call("unique", names, input="x"))
    model = engine.hold(check_graph(graph))
    x = np.random.default_rng(0).integers(-count, count, count, np.int32)

    def ours() -> dict[str, Tensor]:
        return engine.compute(model, {"x": Tensor(DataType.INT32, x)})

    for got, expected in zip(ours().values(), np.unique_all(x), strict=True):
        np.testing.assert_array_equal(got.array, expected)
    return {f"ours {count}": ours, f"numpy {count}": lambda: np.unique_all(x)}


def unique_growth(engine: Engine) -> str:
    ms = interleaved(
        {k: v for n in (10**5, 10**6, 10**7) for k, v in _unique_tasks(engine, n).items()}, 5
    )
    small, middle, large = (ms[f"ours {n}"] for n in (10**5, 10**6, 10**7))
    return (
        f"`unique` of 1M int32 with all four outputs takes {middle:.0f} ms, and NumPy "
        f"{ms['numpy 1000000']:.0f} ms. 1M take {middle / small:.1f}× as long as 100,000, and "
        f"10M take {large / middle:.1f}× as long as 1M."
    )


def _deep_graph(operators: int) -> Json:
    calls = []
    for i in range(operators // 5):
        calls += [
            call("matmul", f"p{i}", a=f"x{i}", b="w"),
            call("transpose", f"t{i}", input=f"p{i}"),
            call("gelu", f"g{i}", input=f"t{i}"),
            call("add", f"s{i}", a=f"g{i}", b=f"x{i}"),
            call("softmax", f"x{i + 1}", input=f"s{i}", axis=1),
        ]
    return document(dict.fromkeys(("x0", "w"), operand("float32", 32, 32)), *calls)


def compile_growth(engine: Engine) -> str:
    def compiling(operators: int, times: int) -> Callable[[], object]:
        graph = _deep_graph(operators)

        def load() -> None:
            for _ in range(times):
                engine.prepare(engine.new_model(check_graph(graph)), {})

        return load

    # Laps of equal length meet the machine's other load, and the garbage collector, alike.
    ms = interleaved({"small": compiling(1000, 10), "large": compiling(10_000, 1)}, rounds=2)
    small, large = ms["small"] / 10_000, ms["large"] / 1000
    return (
        f"Checking, compiling and loading 1,000 operators takes {small:.2f} s, and "
        f"10,000 take {large:.2f} s."
    )


def measure_all(engine: Engine) -> list[str]:
    return [measure(engine) for measure in (request_overhead, unique_growth, compile_growth)]
