"""What contexts and cached plans may take of the host and of the device."""

import json

import pytest

from tests.polyfill.sockets import raw_context
from tests.service.support import adder, compute, on_device, upload, wait_until
from webnn_server.app.context import handles

MIB = 1 << 20


def create(context, handle, size, op="createTensor"):
    """The refusal's message, if there is one."""
    descriptor = {"dataType": "float32", "shape": [size // 4]}
    return refusal(context.ask(op, tensor=handle, descriptor=descriptor))


def build(context, handle, graph, **members):
    return refusal(context.ask("build", json.dumps(graph).encode(), graph=handle, **members))


def refusal(reply):
    assert "lost" not in reply[0]
    return reply[0].get("error", {}).get("message")


def labelled(label, amount=1):
    graph = adder(amount)
    graph["operators"][0]["arguments"]["options"] = {"label": label}
    return graph


def test_a_built_graph_counts_against_host_memory(serve, engine):
    client = serve(engine, max_host_bytes=4 * MIB)
    with raw_context(client) as context:
        refusals = [
            build(context, handle, labelled("x" * (MIB // 2), handle)) for handle in range(4)
        ]
        assert refusals[:3] == [None] * 3 and "--max-host-bytes" in refusals[3]
    wait_until(lambda: client.services.ledger.total.host_bytes == 0)


def test_refusals_are_short_and_counted(serve, engine, monkeypatch):
    monkeypatch.setattr(handles, "MAX_REFUSED_HANDLES", 2)
    invalid = labelled("x" * MIB)
    invalid["operators"][0]["arguments"]["b"] = "missing"
    with raw_context(serve(engine)) as context:
        for handle in (1, 2, 3):
            assert len(build(context, handle, invalid)) < 1000
            context.send("destroy", handle=handle)
        assert all(build(context, handle, invalid) for handle in (1, 2))
        assert "2 refused handles" in context.ask("build", b"{}", graph=3)[0]["lost"]


def test_the_plans_of_stored_graphs_give_way_by_size(serve):
    client = serve(max_host_bytes=10 * MIB)
    ids = [upload(client, labelled("x" * (MIB // 2), amount)) for amount in range(4)]
    assert on_device(client, *ids) == [False, False, True, True]
    assert compute(client, ids[0]) == [1] * 4


def test_one_clients_contexts_leave_device_memory_for_others(serve):
    client = serve(max_device_bytes=8 * MIB, max_context_bytes=4 * MIB)
    with raw_context(client) as first, raw_context(client) as second:
        assert create(first, 1, 4 * MIB) is None
        assert "--max-device-bytes" in create(second, 1, 4 * MIB)
        assert create(second, 2, 3 * MIB) is None
        assert "--max-device-bytes" in create(second, 3, 4)
        with raw_context(client, "http://localhost:1") as other:
            assert create(other, 1, MIB // 4) is None
        assert compute(client, upload(client, adder(1))) == [2] * 4
    wait_until(lambda: client.services.ledger.total.device_bytes == 0)


@pytest.mark.parametrize(("limit", "fits"), [(3.5 * MIB, True), (2.5 * MIB, False)])
def test_a_constant_counts_once_against_its_context(serve, limit, fits):
    with raw_context(serve(max_context_bytes=int(limit))) as context:
        assert create(context, 1, MIB, "createConstant") is None
        assert (build(context, 2, adder(None, MIB // 4), constants={"k": 1}) is None) == fits
