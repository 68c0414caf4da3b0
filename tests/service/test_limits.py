"""Each limit refuses by name, before it allocates: the workers here have a memory cap."""

import json
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import parse_headers

import numpy as np
import pytest
import safetensors.numpy

from tests.graphs import call, document, operand
from tests.servers import running_server
from tests.service.support import (
    BINARY,
    adder,
    adder_bundle,
    assert_problem,
    begin_post,
    compute,
    matmul_chain,
    post_head,
    ramp,
    read_reply,
    upload,
    wait_until,
)

HEADROOM = 384 << 20
GIB_OF_FLOATS = 1 << 28
TIGHT = {
    "max-body-bytes": "8MiB",
    "max-json-bytes": "1MiB",
    "max-json-values": 50_000,
    "max-json-depth": 12,
    "max-operators": 50,
    "max-primitives": 200,
    "max-tensor-bytes": "16MiB",
    "max-work": 1e9,
    "max-context-bytes": "40MiB",
    "max-host-bytes": "12MiB",
    "max-store-bytes": "3MiB",
    "stall-seconds": 2,
}


@contextmanager
def capped_server(store, *flags):
    """The kernel refuses the worker's allocations beyond what it has now and the headroom."""
    with running_server(store, *flags) as server:
        graph_id = upload(server.client, adder(1))
        compute(server.client, graph_id)
        worker, cap = server.worker_pid, server.memory("VmData") + HEADROOM
        resource.prlimit(worker, resource.RLIMIT_DATA, (cap, cap))
        yield server
        assert server.worker_pid == worker
        assert compute(server.client, graph_id) == [2] * 4
        wait_until(lambda: server.metric("webnn_host_bytes") == 0)
        wait_until(lambda: server.metric("webnn_requests_in_progress") == 0)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    with capped_server(tmp_path_factory.mktemp("store"), "--max-memory-bytes=24GiB") as server:
        yield server


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    flags = (f"--{name}={value}" for name, value in TIGHT.items())
    with capped_server(tmp_path_factory.mktemp("store"), *flags) as server:
        yield server


def chain(name, length, size=4):
    steps = (call(name, f"x{i + 1}", input=f"x{i}") for i in range(length))
    return document({"x0": operand("float32", [size], 1)}, *steps)


def summed(count, size):
    """Many filled inputs and a tiny output."""
    inputs = {f"x{i}": operand("float32", [size], 1) for i in range(count)}
    sums = [call("reduceSum", f"y{i}", input=f"x{i}") for i in range(count)]
    return document(inputs, *sums, outputs=[each["outputs"] for each in sums])


def recurrent(steps):
    """A gru that resets before its product, which takes several kernels for each step."""
    inputs = {
        "x": operand("float32", [steps, 1, 1], 1),
        "w": operand("float32", [1, 3, 1], 1),
    }
    arguments = {"input": "x", "weight": "w", "recurrentWeight": "w"}
    arguments["options"] = {"resetAfter": False}
    return document(inputs, call("gru", ["y"], **arguments, steps=steps, hiddenSize=1))


@pytest.mark.parametrize(
    ("graph", "status", "limit"),
    [
        (lambda: chain("relu", 1, 2**31 - 1), 422, "maxTensorByteLength"),
        (lambda: adder(1, 2**31 - 1, data=1), 422, "maxTensorByteLength"),
        (lambda: chain("relu", 100_001), 413, "--max-operators"),
        (lambda: summed(24, GIB_OF_FLOATS // 4), 413, "--max-context-bytes"),
        (lambda: matmul_chain(8192, 100), 413, "--max-work"),
        (lambda: recurrent(10**7), 413, "--max-work"),
    ],
    ids=["input", "constant", "operators", "memory", "work", "steps"],
)
def test_the_defaults_refuse_a_small_request_for_a_great_deal(usual, graph, status, limit):
    body = json.dumps(graph())
    for path in ("/v1/compute", "/v1/graphs"):
        held = usual.held_bytes()
        assert_problem(usual.client.post(path, content=body), status, limit)
        assert usual.held_bytes() == held


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        (lambda: "[" * 1_000_000, "--max-json-depth"),
        (lambda: "[" + "[]," * 9_000_000 + "[]]", "--max-json-values"),
        (lambda: json.dumps(chain("relu", 1, GIB_OF_FLOATS // 4)), "Accept: application/octet"),
    ],
    ids=["depth", "values", "reply"],
)
def test_the_defaults_refuse_json_that_would_swell(usual, body, limit):
    assert_problem(usual.client.post("/v1/compute", content=body()), 413, limit)


@pytest.mark.parametrize(("headers", "limit"), [(BINARY, "--max-body"), ({}, "--max-json-bytes")])
def test_a_long_body_is_refused_before_it_is_sent(usual, headers, limit):
    length = 5 << 30 if headers else 1 << 30
    with begin_post(usual.url, "/v1/graphs", length, headers=headers) as connection:
        assert_problem(read_reply(connection), 413, limit)


def test_memory_that_the_system_refuses_is_a_clear_error(usual):
    graph_id = upload(usual.client, adder(1))
    path = f"/v1/graphs/{graph_id}/compute"
    with begin_post(usual.url, path, 2 << 30, headers=BINARY) as connection:
        assert_problem(read_reply(connection), 503, "--max-host-bytes")


@pytest.mark.parametrize(
    ("graph", "status", "limit"),
    [
        (adder(1, 60_000, data=[1] * 60_000), 413, "--max-json-values"),
        (adder(1, 60_000, data=1), 413, "--max-json-values"),
        (chain("relu", 51), 413, "--max-operators"),
        (recurrent(100), 413, "--max-primitives"),
        (adder(1, (4 << 20) + 1, data=1), 422, "maxTensorByteLength is 16777216"),
        (matmul_chain(1024, 1), 413, "--max-work"),
        (summed(3, 4 << 20), 413, "--max-context-bytes"),
    ],
    ids=["values", "reply", "operators", "primitives", "tensor", "work", "memory"],
)
def test_each_limit_on_a_graph_can_be_set(tight, graph, status, limit):
    assert_problem(tight.client.post("/v1/compute", json=graph), status, limit)


def test_a_graph_at_the_limits_is_served(tight):
    assert tight.client.post("/v1/compute", json=chain("relu", 50)).is_success
    assert tight.client.get("/v1/limits").json()["maxTensorByteLength"] == 16 << 20


def test_brackets_in_a_name_are_not_nesting(tight):
    graph = adder(1, data=1)
    graph["operators"][0]["arguments"]["options"] = {"label": '\\"' + "[{" * 50 + "\\"}
    assert tight.client.post("/v1/compute", json=graph).is_success


@pytest.mark.parametrize(("depth", "status"), [(12, 422), (13, 413)])
def test_the_depth_limit_is_exact(tight, depth, status):
    body = "[[]," + "[" * (depth - 1) + "]" * depth
    assert tight.client.post("/v1/compute", content=body).status_code == status


def test_the_graph_in_a_bundle_has_the_same_limits(tight):
    for text, limit in (
        ("[" * 99, "--max-json-depth"),
        (json.dumps(chain("relu", 51)), "--max-op"),
        (json.dumps(chain("relu", 1)).ljust(2 << 20), "--max-json-bytes"),
    ):
        bundle = safetensors.numpy.save({}, {"graph": text})
        assert_problem(tight.client.post("/v1/graphs", content=bundle, headers=BINARY), 413, limit)


@pytest.mark.parametrize(("headers", "limit"), [(BINARY, "--max-body"), ({}, "--max-json-bytes")])
def test_a_body_of_unstated_length_is_counted_as_it_comes(tight, headers, limit):
    chunks = (bytes(1 << 16) for _ in range(200))
    assert_problem(tight.client.post("/v1/graphs", content=chunks, headers=headers), 413, limit)


def test_a_reply_counts_against_host_memory(tight):
    accept = {"accept": BINARY["content-type"]}
    response = tight.client.post("/v1/compute", json=chain("relu", 1, 4 << 20), headers=accept)
    assert_problem(response, 413, "--max-host-bytes")


def test_a_full_store_refuses_until_a_graph_is_deleted(tight):
    first, second = (adder_bundle(ramp(1 << 19, start)) for start in (0, 1))
    before, graph_id = tight.held_bytes(), upload(tight.client, first)
    loaded = tight.held_bytes()
    assert loaded - before >= 4 << 19  # or the refusal below would have nothing to keep out
    refused = tight.client.post("/v1/graphs", content=second, headers=BINARY)
    assert_problem(refused, 413, "--max-store-bytes")
    assert tight.held_bytes() == loaded
    tight.client.delete(f"/v1/graphs/{graph_id}")
    upload(tight.client, second)


def test_a_stalled_body_gives_up_its_place(tight):
    with begin_post(tight.url, "/v1/compute", 100, b"{") as connection:
        assert_problem(read_reply(connection), 408, "--stall-seconds")


def test_a_large_body_that_stalls_or_breaks_off_gives_up_its_place(tight):
    path = f"/v1/graphs/{upload(tight.client, adder(1))}/compute"
    with begin_post(tight.url, path, 4 << 20, bytes(2 << 20), BINARY) as connection:
        assert_problem(read_reply(connection), 408, "--stall-seconds")
    begin_post(tight.url, path, 4 << 20, bytes(2 << 20), BINARY).close()
    wait_until(lambda: tight.metric("webnn_requests_total", status="400"))
    wait_until(lambda: tight.metric("webnn_host_bytes") == 0)


def test_large_bodies_sent_back_to_back_stay_apart(usual):
    size = 1 << 19
    path = f"/v1/graphs/{upload(usual.client, adder(1, size))}/compute"
    bodies = [safetensors.numpy.save({"x": ramp(size, start)}) for start in range(3)]
    headers = BINARY | {"accept": BINARY["content-type"]}
    head = post_head(path, len(bodies[0]), headers)
    with (
        begin_post(usual.url, path, len(bodies[0]), headers=headers) as connection,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(connection.sendall, head.join(bodies))
        replies = connection.makefile("rb")
        for start in range(3):
            assert b" 200 " in replies.readline()
            reply = replies.read(int(parse_headers(replies)["content-length"]))
            np.testing.assert_array_equal(safetensors.numpy.load(reply)["y"], ramp(size, start + 1))


def test_a_reply_that_is_never_read_gives_up_its_place(tight):
    body = json.dumps(chain("relu", 1, 11 << 18)).encode()
    accept = {"accept": BINARY["content-type"]}
    with begin_post(tight.url, "/v1/compute", len(body), body, accept) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        assert tight.metric("webnn_host_bytes") >= 11 << 20
        wait_until(lambda: tight.metric("webnn_host_bytes") == 0)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_large_tensors_cross_whole_in_every_form(usual, is_chunked):
    weights = ramp(1_200_001)
    bundle = adder_bundle(weights)

    def post(path, body, **headers):
        content = iter([body]) if is_chunked else body
        return usual.client.post(path, content=content, headers=BINARY | headers)

    path = f"{post('/v1/graphs', bundle).headers['location']}/compute"
    feeds = safetensors.numpy.save({"x": weights})
    binary = post(path, feeds, accept=BINARY["content-type"]).content
    np.testing.assert_array_equal(safetensors.numpy.load(binary)["y"], 2 * weights)
    np.testing.assert_array_equal(post(path, feeds).json()["outputs"]["y"]["data"], 2 * weights)


@pytest.mark.parametrize("spare", [0x00, 0xF0])
def test_a_packed_constant_is_the_same_graph_as_its_json(usual, spare):
    def graph(data):
        inputs = {
            "q": operand("int4", [3], data, constant=True),
            "zero": operand("int4", [1], 0, constant=True),
            "x": operand("float32", [1]),
        }
        return document(
            inputs, call("dequantizeLinear", "y", input="q", scale="x", zeroPoint="zero")
        )

    packed = np.array([0x7F, 0x08 | spare], np.uint8)
    bundle = safetensors.numpy.save({"q": packed}, {"graph": json.dumps(graph(None))})
    graph_id = upload(usual.client, bundle)
    assert compute(usual.client, graph_id, 2) == [-2, 14, -16]
    assert graph_id == upload(usual.client, graph([-1, 7, -8]))
