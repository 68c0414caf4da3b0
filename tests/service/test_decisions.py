"""Sizes that the data decides, through each route and through a context."""

import json

import numpy as np
import pytest
import safetensors.numpy

from tests.device.test_decisions import branch, predicted_length
from tests.graphs import call, document, operand
from tests.polyfill.sockets import raw_context
from tests.service.holders import Page, post
from tests.service.support import assert_problem, compute, post_compute, upload

MIB = 1 << 20
LENGTH = predicted_length("float32", extensions=True)


def test_a_stored_graph_reads_a_size_back(serve, engine):
    graph_id = upload(serve(engine), LENGTH)
    client, path = serve(engine), f"/v1/graphs/{graph_id}"  # another replica, from the store
    assert client.get(path).json()["outputs"]["y"]["shape"] == [None]
    shapes = client.post(f"{path}/shapes", json={"inputs": {"x": [2]}})
    assert shapes.json() == {"outputs": {"y": [None]}}
    assert compute(client, graph_id, [1, 3]) == [0, 3, 6, 9]
    assert compute(client, graph_id, [1, -3]) == []

    assert client.get(f"{path}/plan?dim=n=2").json()["reads"] == ["total"]
    rest = client.get(f"{path}/plan?dim=n=2&dim=total=9").json()
    assert "reads" not in rest and rest["operands"]["y"]["shape"] == [9]
    kernels = client.post(f"{path}/profile", json={"inputs": {"x": [1, 3]}}).json()["kernels"]
    assert {"reduceSum", "mul"} <= {each["name"] for k in kernels for each in k["operators"]}


def test_a_stored_graph_with_weights_branches_on_a_boolean(serve, engine):
    graph = document(
        {"x": operand("float32", [2]), "flag": operand("uint8", [])}
        | {"w": operand("float32", [2], [3, 4], constant=True)},
        call("mul", "product", a="x", b="w"),
        branch("y", "flag", "product", "x"),
        extensions=True,
    )
    client = serve(engine)
    path = f"/v1/graphs/{upload(client, graph)}/compute"
    for flag, expected in ((True, [3, 4]), (False, [1, 1])):
        feeds = safetensors.numpy.save({"x": np.ones(2, np.float32), "flag": np.array(flag)})
        assert post(client, path, feeds).tolist() == expected


def test_a_graph_that_is_not_stored_reads_a_size_back(serve, engine):
    client = serve(engine)
    graph = LENGTH | {"inputs": LENGTH["inputs"] | {"x": operand("float32", [2], [1, 2])}}
    assert client.post("/v1/compute", json=graph).json()["outputs"]["y"]["data"] == [0, 2, 4]
    inspected = client.post("/v1/inspect?profile=true", json=graph).json()
    assert inspected["plan"]["reads"] == ["total"]
    assert len(inspected["profile"]["kernels"]) > len(inspected["plan"]["kernels"])


@pytest.mark.parametrize(
    ("limit", "status", "words"),
    [
        ({"max_work": 1e7}, 413, "--max-work"),
        ({"max_context_bytes": MIB}, 413, "--max-context-bytes"),
        ({"max_tensor_bytes": MIB}, 422, "maxTensorByteLength"),
        ({"max_json_values": 1000}, 413, "--max-json-values"),
    ],
)
def test_the_limits_are_checked_again_with_the_size_that_is_read(serve, limit, status, words):
    client = serve(**limit)
    graph_id = upload(client, LENGTH)
    for _ in ("before a plan serves that size", "and after"):
        assert_problem(post_compute(client, graph_id, [1, 3e6]), status, words)
        assert compute(client, graph_id, [1, 2]) == [0, 2, 4]
    assert client.services.engine.device.live_bytes < MIB


def built(context, graph):
    reply, _ = context.ask("build", json.dumps(graph).encode(), graph=100)
    assert reply["outputs"]["y"]["shape"] == [None]
    return 100


def dispatched(page, graph, length, **inputs):
    tensors = {name: page.tensor(*np.shape(values)) for name, values in inputs.items()}
    for name, values in inputs.items():
        page.context.send("write", np.array(values, np.float32).tobytes(), tensor=tensors[name])
    y = page.tensor(length)
    page.context.send("dispatch", graph=graph, inputs=tensors, outputs={"y": y})
    header, data = page.context.ask("read", tensor=y)
    return header.get("error", {}).get("message") or np.frombuffer(data, np.float32).tolist()


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (LENGTH, [0, 2, 4, 6, 8]),
        (
            document({"x": operand("float32", [3])}, call("unique", ["y"], input="x"))
            | {"extensions": True},
            [1, 2],
        ),
    ],
)
def test_a_context_needs_outputs_of_the_size_that_results(serve, engine, graph, expected):
    with raw_context(serve(engine)) as context:
        page, handle = Page(context), built(context, graph)
        assert f"not float32 [{len(expected)}]" in dispatched(page, handle, 3, x=[2, 1, 2])
        assert dispatched(page, handle, len(expected), x=[2, 1, 2]) == expected


def test_a_context_branches_on_a_tensor(serve, engine):
    graph = document(
        {"x": operand("float32", [2]), "flag": operand("float32", [])},
        call("cast", "test", input="flag", dataType="uint8"),
        call("tile", "twice", input="x", repetitions=[2]),
        branch("y", "test", "twice", "x"),
        extensions=True,
    )
    with raw_context(serve(engine)) as context:
        page, handle = Page(context), built(context, graph)
        for flag in (0, 1, 0):
            assert dispatched(page, handle, 2 + 2 * flag, x=[1, 2], flag=flag) == [1, 2] * (
                1 + flag
            )
