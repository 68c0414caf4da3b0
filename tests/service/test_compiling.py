"""The limit on compiled shaders, and compiles whose client has gone."""

import json
import threading

import pytest

from tests.graphs import call, document, operand
from tests.service.support import (
    adder,
    assert_problem,
    begin_post,
    compute,
    upload,
    wait_until,
)
from webnn_server.app.engine import planner, runner
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.graph.inference import Inference

FUNCTIONS = ("abs", "neg", "floor", "ceil", "sign", "relu", "sqrt")


def with_shaders(count):
    """Each result has a shader of its own."""
    steps = [call(name, name, input="x") for name in FUNCTIONS[: count - 1]]
    steps.append(call("add", "y", a="x", b="x"))
    outputs = [step["outputs"] for step in steps]
    return document({"x": operand("float32", [4], 1)}, *steps, outputs=outputs)


def misses(client):
    labels = {"cache": "pipelines", "event": "miss"}
    return client.services.engine.metrics.registry.get_sample_value("webnn_cache_total", labels)


def test_a_graph_never_evicts_its_own_shaders_and_one_with_too_many_is_refused(serve):
    client = serve(max_pipelines=6)
    full, other = upload(client, with_shaders(6)), upload(client, adder(1))
    assert compute(client, other) == [2] * 4
    assert compute(client, full) == [2] * 4
    before = misses(client)
    assert compute(client, full, 2) == [4] * 4
    assert misses(client) == before
    assert len(client.services.engine.device.pipelines) == 6
    assert_problem(client.post("/v1/graphs", json=with_shaders(7)), 413, "--max-pipelines")


@pytest.mark.parametrize("path", ["/v1/compute", "/v1/graphs"])
@pytest.mark.parametrize(
    ("module", "phase", "shaders"), [(planner, "compile_graph", 0), (runner, "precompile", 1)]
)
def test_a_compile_stops_when_its_client_has_gone(serve, monkeypatch, path, module, phase, shaders):
    client, callers = serve(), []
    engine, work = client.services.engine, getattr(module, phase)
    plan, started, ended = engine.planner.compile, threading.Event(), threading.Event()
    before, plans = len(engine.device.pipelines), []

    def noting_caller(*arguments):
        callers.append(CALLER.get())
        plans.append(plan(*arguments))
        return plans[-1]

    def once_gone(*arguments, **options):
        started.set()
        wait_until(lambda: callers[0].is_gone)
        try:
            return work(*arguments, **options)
        finally:
            ended.set()

    monkeypatch.setattr(engine.planner, "compile", noting_caller)
    monkeypatch.setattr(module, phase, once_gone)
    body = json.dumps(with_shaders(8)).encode()
    with begin_post(client.base_url, path, len(body), body):
        wait_until(started.is_set)
    wait_until(lambda: ended.is_set() and not client.services.ledger.total.requests)
    monkeypatch.undo()
    assert len(plans) == shaders
    assert compute(client, upload(client, adder(1))) == [2] * 4
    assert len(engine.device.pipelines) <= before + shaders + 1


@pytest.mark.parametrize(
    ("route", "passes"),
    [("/v1/graphs", 0), ("/v1/compute", 0), ("/v1/compute", 2), ("compute", 0), ("shapes", 0)],
)
def test_a_check_stops_when_its_client_has_gone(serve, monkeypatch, route, passes):
    """A graph with named dimensions is gone through several times before it is lowered."""
    client, length, inferred, infer = serve(), 20, [], Inference.of_node
    steps = [call("neg", f"v{at + 1}", input=f"v{at}") for at in range(length)]
    graph = document({"v0": operand("float32", ["n"], [4, 4])}, *steps, outputs=[f"v{length}"])
    path, body = route, json.dumps(graph).encode()
    if not route.startswith("/"):
        path, body = f"/v1/graphs/{upload(client, graph)}/{route}", b'{"inputs": {"v0": [4]}}'

    def once_gone(*arguments, **operands):
        inferred.append(caller := CALLER.get())
        wait_until(lambda: len(inferred) <= passes * length or caller.is_gone)
        return infer(*arguments, **operands)

    monkeypatch.setattr(Inference, "of_node", once_gone)
    with begin_post(client.base_url, path, len(body), body):
        wait_until(lambda: len(inferred) > passes * length)
    wait_until(lambda: not client.services.ledger.total.requests)
    assert len(inferred) == passes * length + 1
