"""What calls at many sizes may take of the server, stored and in a context."""

import numpy as np
import pytest

from tests.graphs import call, document, operand
from tests.polyfill.sockets import raw_context
from tests.service.holders import COLUMNS, DEPTH, Page, bundle, compute_stored, expected
from tests.service.support import assert_problem, compute, upload, wait_until
from webnn_server.app.compiler.plans import MAX_PLANS
from webnn_server.app.runtime import scratch
from webnn_server.ops.movement import Triangular

MIB = 1 << 20


def compiles(client):
    return client.services.engine.metrics.registry.get_sample_value("webnn_compile_seconds_count")


def filled(client, graph_id, *shape):
    inputs = {"x": operand("float32", shape, 1)}
    return client.post(f"/v1/graphs/{graph_id}/compute", json={"inputs": inputs})


def outer_sum():
    """Its intermediates grow with the square of its input."""
    return document(
        {"x": operand("float32", ["n", 1])},
        call("transpose", "t", input="x"),
        call("matmul", "square", a="x", b="t"),
        call("reduceMax", "y", input="square"),
    )


def test_one_plan_serves_many_sizes_and_one_packing_serves_all_plans(serve):
    client = serve()
    graph_id = upload(client, bundle(0, "rows"))
    for rows in (1, 0, 3, *range(9, 70, 5), 2, 1):
        np.testing.assert_array_equal(compute_stored(client, graph_id, rows), expected(0, rows))
    assert compiles(client) in (3, 4)  # no rows, one, many and, beside a tall tile, a few
    assert client.services.engine.residency.weights.total_bytes == DEPTH * COLUMNS * 4


def test_the_plans_of_a_graph_that_pins_its_size_are_bounded(serve):
    client = serve()
    device, unique = client.services.engine.device, call("unique", ["y"], input="x")
    graph_id = upload(client, document({"x": operand("float32", ["n"])}, unique, extensions=True))
    held = []
    for size in (*range(2, 4 + MAX_PLANS), 2):
        assert filled(client, graph_id, size).json()["outputs"]["y"]["data"] == [1]
        held.append(device.live_bytes - client.services.engine.residency.scratch.total_bytes)
    assert compiles(client) == MAX_PLANS + 3
    assert max(held) < held[0] * (MAX_PLANS + 1)


def test_a_large_call_gives_its_scratch_back_to_a_small_one_or_after_a_while(serve, monkeypatch):
    client = serve()
    engine, graph_id = client.services.engine, upload(client, outer_sum())
    assert filled(client, graph_id, 2048, 1).is_success
    assert engine.device.live_bytes > 16 * MIB
    assert filled(client, graph_id, 100, 1).is_success
    assert engine.device.live_bytes < MIB

    assert filled(client, graph_id, 2048, 1).is_success
    engine.free_idle_scratch()
    assert engine.submit(lambda: engine.device.live_bytes).result() > 16 * MIB
    monkeypatch.setattr(scratch, "IDLE_SECONDS", 0)
    engine.free_idle_scratch()
    wait_until(lambda: engine.device.live_bytes < MIB)
    assert filled(client, graph_id, 2048, 1).json()["outputs"]["y"]["data"] == [1]


@pytest.mark.parametrize(
    ("limit", "status", "words"),
    [
        ({"max_work": 1e7}, 413, "--max-work"),
        ({"max_context_bytes": MIB}, 413, "--max-context-bytes"),
        ({"max_tensor_bytes": MIB}, 422, "maxTensorByteLength"),
    ],
)
@pytest.mark.parametrize("is_planned", [True, False])
def test_a_size_past_a_limit_allocates_nothing_and_spares_the_graph(
    serve, monkeypatch, limit, status, words, is_planned
):
    client = serve(**limit)
    graph_id = upload(client, outer_sum())
    assert not is_planned or filled(client, graph_id, 12, 1).is_success
    with monkeypatch.context() as patch:
        patch.setattr(client.services.engine.device, "allocate", None)
        refusal = filled(client, graph_id, 1000, 1)
    assert_problem(refusal, status, words)
    assert "n = 1000" in refusal.json()["detail"]
    assert filled(client, graph_id, 16, 1).json()["outputs"]["y"]["data"] == [1]


def test_a_refused_dispatch_spoils_its_outputs_and_spares_the_context(serve, engine):
    with raw_context(serve(engine)) as context:
        page = Page(context)
        graph = page.build(0, "rows")
        reply, _ = context.ask("shapes", graph=graph, inputs={"x": [3, DEPTH]})
        assert reply["outputs"] == {"y": [3, COLUMNS]}
        reply, _ = context.ask("shapes", graph=graph, inputs={"x": [3, 1]})
        assert reply["error"]["name"] == "TypeError"

        x, short, later = page.tensor(3, DEPTH), page.tensor(3, DEPTH), page.tensor(3, COLUMNS)
        context.send("dispatch", graph=graph, inputs={"x": x}, outputs={"y": short})
        context.send("dispatch", graph=graph, inputs={"x": short}, outputs={"y": later})
        for tensor in (short, later):
            message = context.ask("read", tensor=tensor)[0]["error"]["message"]
            assert f"not float32 [3, {COLUMNS}] (with rows = 3)" in message
        context.send("write", bytes(3 * DEPTH * 4), tensor=short)
        context.send("dispatch", graph=graph, inputs={"x": short}, outputs={"y": later})
        assert context.ask("read", tensor=later) == ({"id": 7}, bytes(3 * COLUMNS * 4))


def test_a_context_is_charged_for_its_weights_and_each_call_is_held_to_the_limit(serve):
    client = serve(max_context_bytes=4 * MIB)
    with raw_context(client) as context:
        page, ledger = Page(context), client.services.ledger
        graph = page.build(0, "rows")
        for rows in (1000, 10):
            np.testing.assert_array_equal(page.run(graph, rows), expected(0, rows))
            wait_until(lambda: ledger.total.device_bytes == DEPTH * COLUMNS * 4)
        with pytest.raises(AssertionError, match="--max-context-bytes"):
            page.run(graph, 2000)
        np.testing.assert_array_equal(page.run(graph, 10), expected(0, 10))


def sized_by(operands, *steps, extensions=False):
    """`y` has as many ones as the largest element of the last step's result says."""
    operands = {"x": operand("float32", ["n"]), "one": ones("float32", [1]), **operands}
    return document(
        operands,
        call("shape", "n", input="x"),
        *steps,
        call("reduceMax", "most", input=steps[-1]["outputs"]),
        call("reshape", "list", input="most", newShape=[1]),
        call("cast", "size", input="list", dataType="uint32"),
        call("expandDynamic", "y", input="one", newShape="size"),
    ) | {"extensions": extensions}


def ones(data_type, shape):
    return operand(data_type, shape, 1, constant=True)


def additions(data_type, width, length):
    steps = [call("add", f"v{at + 1}", a=f"v{at}", b="step") for at in range(length)]
    first = call("cast", "v0", input="n", dataType=data_type)
    return sized_by({"step": ones(data_type, [width])}, first, *steps)


@pytest.mark.parametrize(
    ("data_type", "width", "length", "is_refused"),
    [
        ("int32", 16, 300, False),
        ("int32", 1000, 4, False),
        ("int32", 1000, 5, True),
        ("float32", 16, 20, False),
        ("float32", 16, 300, True),
        ("float32", 8192, 100, True),
    ],
)
def test_arithmetic_on_shapes_is_bounded(serve, engine, data_type, width, length, is_refused):
    client, graph = serve(engine), additions(data_type, width, length)
    if is_refused:
        assert_problem(client.post("/v1/graphs", json=graph), 422, "too much arithmetic on shapes")
    else:
        assert compute(client, upload(client, graph), [0, 0, 0]) == [1] * (3 + length)


def test_arithmetic_on_constant_shapes_is_bounded_too(serve, engine):
    steps = [call("neg", f"v{at + 1}", input=f"v{at}") for at in range(130)]
    graph = sized_by({"v0": ones("int32", [8192])}, *steps)
    assert_problem(serve(engine).post("/v1/graphs", json=graph), 422, "1048576 elements in all")


def test_the_host_computes_no_layer_for_a_size(serve, engine):
    def pooled(reach, **options):
        window = {"windowDimensions": [2 * reach + 1] * 2, "padding": [reach] * 4}
        pool = call("maxPool2d", "pooled", input="pixel", options=window)
        return sized_by({"pixel": ones("float32", [1, 1, 1, 1])}, pool, **options)

    client = serve(engine)
    refused = client.post("/v1/graphs", json=pooled(1))
    assert_problem(refused, 422, "maxPool2d is not arithmetic on shapes")
    assert compute(client, upload(client, pooled(1, extensions=True)), [0, 0]) == [1]


def test_the_host_makes_no_mask_for_an_empty_operand_with_long_axes(serve, engine, monkeypatch):
    monkeypatch.setattr(Triangular, "reference", None)
    mask = call("triangular", "mask", input="none")
    graph = sized_by({"none": ones("float32", [0, 9000, 9000])}, mask, extensions=True)
    client = serve(engine)
    assert compute(client, upload(client, graph), [0, 0]) == []
