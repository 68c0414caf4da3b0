"""What calls at many sizes may take of the server, stored and in a context."""

import numpy as np
import pytest

from tests.graphs import call, document, operand
from tests.polyfill.sockets import raw_context
from tests.service.holders import COLUMNS, DEPTH, Page, bundle, compute_stored, expected
from tests.service.support import assert_problem, upload, wait_until
from webnn_server.app.compiler.plans import MAX_PLANS
from webnn_server.app.runtime import scratch
from webnn_server.app.service import engine as engine_module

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
    assert compiles(client) == 4  # no rows, one, a few and many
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
    for module in (scratch, engine_module):
        monkeypatch.setattr(module, "IDLE_SECONDS", 0)
    engine.free_idle_scratch()
    wait_until(lambda: engine.device.live_bytes < MIB)
    assert filled(client, graph_id, 2048, 1).json()["outputs"]["y"]["data"] == [1]


@pytest.mark.parametrize(
    ("limit", "status", "words"),
    [
        ({"max_work": 1e6}, 413, "--max-work"),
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


def test_a_context_is_charged_for_the_sizes_in_use(serve):
    client = serve(max_context_bytes=4 * MIB)
    with raw_context(client) as context:
        page = Page(context)
        graph, charged = page.build(0, "rows"), client.services.context_bytes
        for rows in (1000, 10):
            np.testing.assert_array_equal(page.run(graph, rows), expected(0, rows))
            wait_until(lambda rows=rows: charged.total == (DEPTH + rows) * COLUMNS * 4)
        page.tensor(MIB // 2)
        with pytest.raises(AssertionError, match="--max-context-bytes"):
            page.run(graph, 1000)
        np.testing.assert_array_equal(page.run(graph, 10), expected(0, 10))
