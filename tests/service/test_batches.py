"""Waiting calls of a stored model run together, whichever way they came in."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

import webnn_server as ml
from tests.device.test_independent_rows import batches, together
from tests.device.writer import Writer
from tests.graphs import call, document, operand
from tests.service.support import device_held, sample, upload, wait_until
from webnn_server.app.engine import metrics
from webnn_server.app.engine.callers import Caller
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.program import Program
from webnn_server.ops.tensor import DataType

WIDTH = 64
WEIGHT = np.random.default_rng(0).integers(-9, 9, (WIDTH, WIDTH))
LENGTHS = (1, 2, 5, 7)


def over_http(client, graph_id, stack):
    def compute(x):
        inputs = {"x": operand("float32", x.shape, x.ravel().tolist())}
        reply = client.post(f"/v1/graphs/{graph_id}/compute", json={"inputs": inputs})
        return reply.raise_for_status().json()["outputs"]["y"]["data"]

    return compute


def over_v2(client, graph_id, stack):
    def compute(x):
        given = {"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.ravel().tolist()}
        reply = client.post(f"/v2/models/{graph_id}/infer", json={"inputs": [given]})
        return reply.raise_for_status().json()["outputs"][0]["data"]

    return compute


def in_a_context(client, graph_id, stack):
    graph = stack.enter_context(ml.create_context(str(client.base_url))).load(graph_id)
    return lambda x: graph.compute({"x": x.astype(np.float32)})["y"].ravel().tolist()


def callers(client, stack):
    inputs = {
        "x": operand("float32", ["rows", WIDTH]),
        "w": operand("float32", WEIGHT.shape, WEIGHT.ravel().tolist(), constant=True),
    }
    graph_id = upload(client, document(inputs, call("matmul", "y", a="x", b="w")))
    ways = over_http, over_v2, in_a_context, in_a_context
    return [way(client, graph_id, stack) for way in ways]


def largest_batch_of_a_round(client, computes, seed):
    """Queue one call each, of different lengths, and check every answer."""
    xs = [np.random.default_rng([seed, n]).integers(-9, 9, (n, WIDTH)) for n in LENGTHS]
    before = sample(client, "webnn_batch_size_count")
    with ThreadPoolExecutor(len(xs)) as pool, device_held(client.services.engine):
        answers = [pool.submit(compute, x) for compute, x in zip(computes, xs, strict=True)]
        wait_until(lambda: sample(client, "webnn_queue_length") >= len(xs))
    assert [answer.result() for answer in answers] == [(x @ WEIGHT).ravel().tolist() for x in xs]
    return len(xs) + 1 - (sample(client, "webnn_batch_size_count") - before)


@pytest.mark.parametrize("settings, largest", [({}, len(LENGTHS)), ({"max_batch": 1}, 1)])
def test_calls_from_every_interface_share_a_batch(serve, settings, largest):
    client, sizes = serve(**settings), []
    with ExitStack() as stack:
        computes = callers(client, stack)
        # The first rounds run alone, while the batch's plans compile.
        while len(sizes) < 10 or (max(sizes) < largest and len(sizes) < 500):
            sizes.append(largest_batch_of_a_round(client, computes, len(sizes)))
    assert max(sizes) == largest
    (load,) = client.get("/v1/usage").json()["load"].values()
    assert (load["meanBatchSize"] > 1) == (largest > 1)


def test_a_lone_call_neither_waits_nor_compiles_for_company(serve):
    client = serve()
    with ExitStack() as stack:
        compute = callers(client, stack)[0]
        compute(WEIGHT[:2])
        compiles = sample(client, "webnn_compile_seconds_count")
        assert all(compute(WEIGHT[:2]) == (WEIGHT[:2] @ WEIGHT).ravel().tolist() for _ in range(5))
    assert sample(client, "webnn_compile_seconds_count") == compiles
    assert sample(client, "webnn_batch_size_sum") == sample(client, "webnn_batch_size_count") == 6


def test_the_load_is_of_recent_calls_only(monkeypatch):
    load = metrics.RecentLoad()
    for now, seconds, batch_size in (0, 9, 9), (8, 0.001, 1), (9, 0.002, 4), (11, 0.5, 4):
        monkeypatch.setattr(metrics, "monotonic", lambda now=now: now)
        load.add("id", seconds, batch_size)
    figures = {"callsPerSecond": 0.3, "medianMilliseconds": 2, "meanBatchSize": 3}
    assert load.report() == {"id": figures}
    monkeypatch.setattr(metrics, "monotonic", lambda: 22)
    assert load.report() == {}


def ones(*shape):
    return Tensor(DataType.FLOAT32, np.ones(shape, np.float32))


def test_a_call_with_one_row_but_much_other_work_runs_alone(engine, monkeypatch):
    monkeypatch.setattr(Program, "most_in_one_submit", lambda *_: 2e7)  # whatever the machine
    w = Writer(np.random.default_rng(0), x=[1, WIDTH], z=["n", 1])
    pairs = w.sin(input=w.add(a="z", b=w.transpose(input="z")))
    graph = w.finish(w.matmul(a="x", b=w.weight(WIDTH, WIDTH)), w.reduceMax(input=pairs))
    feeds = [{"x": ones(1, WIDTH), "z": ones(n, 1)} for n in (8, 1200, 8)]
    with engine.holding(graph) as model:
        for _ in range(8):  # enough for every plan of a batch to be compiled
            before = batches(engine)
            calls = together(engine, model, feeds, [Caller() for _ in feeds])
            assert all(each.result().results for each in calls)
    assert batches(engine) - before == 2
