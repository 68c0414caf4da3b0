"""One copy of each weight, whoever holds it, and no holder at another's mercy."""

from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.device.checks import EFFORT
from tests.polyfill.sockets import raw_context
from tests.service import holders
from tests.service.holders import Page, bundle, compute_stored, digest, expected, weight
from tests.service.support import make_room, upload, wait_until
from webnn_server.app.errors import BusyError
from webnn_server.app.runtime import weights
from webnn_server.app.runtime.device import Device

WEIGHT_BYTES = weight(0).nbytes
HERE, THERE = "http://localhost:1", "http://localhost:2"


def pool(client):
    return client.services.engine.residency.weights


def test_stored_graphs_and_contexts_share_one_copy_and_each_is_charged(serve):
    client = serve()
    ids = {rows: upload(client, bundle(0, rows)) for rows in (1, 5, 40)}
    with raw_context(client, HERE) as first, raw_context(client, THERE) as second:
        for page, rows in ((Page(first), 3), (Page(second), "rows")):
            np.testing.assert_array_equal(page.run(page.build(0, rows), 3), expected(0, 3))
        for rows, graph_id in ids.items():
            np.testing.assert_array_equal(compute_stored(client, graph_id, rows), expected(0, rows))
        assert pool(client).total_bytes == WEIGHT_BYTES
        assert client.services.ledger.total.device_bytes >= 2 * WEIGHT_BYTES


def test_an_unused_weight_stays_until_memory_is_wanted(serve):
    client = serve(max_device_bytes=8 * WEIGHT_BYTES)
    engine = client.services.engine
    for seed in range(3):
        client.delete(f"/v1/graphs/{upload(client, bundle(seed, 1))}")
    assert engine.device.live_bytes == pool(client).idle_bytes == 2 * WEIGHT_BYTES  # a quarter
    make_room(engine, 7 * WEIGHT_BYTES).result()
    assert engine.device.live_bytes == WEIGHT_BYTES


def test_a_single_compute_keeps_nothing(serve):
    client = serve()
    result = holders.post(client, "/v1/compute", bundle(0, 2, data=holders.activations(2).tolist()))
    np.testing.assert_array_equal(result, expected(0, 2))
    assert client.services.engine.device.live_bytes == 0


def test_only_the_origin_that_sent_a_constant_may_ask_for_it(serve, monkeypatch):
    client, made, fold = serve(), [], weights.fold
    monkeypatch.setattr(weights, "fold", lambda *given: (made.append(1), fold(*given))[1])

    def visit(origin):
        """Whether the upload was spared, and whether the packing was."""
        made.clear()
        with raw_context(client, origin) as context:
            page = Page(context)
            constant, was_known = page.constant(weight(0))
            np.testing.assert_array_equal(
                page.run(page.try_build(constant, 2)[0], 2), expected(0, 2)
            )
        return was_known, not made

    upload(client, bundle(0, 2))
    visits = [visit(origin) for origin in (HERE, HERE, THERE, THERE)]
    assert visits == [(False, False), (True, True)] * 2


def test_pages_without_an_origin_cannot_ask_and_guests_see_no_memory(serve):
    client = serve(allow_origin=["null"])
    for _ in range(2):
        with raw_context(client, "null") as context:
            page = Page(context)
            constant, was_known = page.constant(weight(0))
            assert not was_known and "error" not in page.try_build(constant, 1)[1]
    seen = client.get("/metrics", headers={"origin": "null"}).text
    assert "webnn_requests_total" in seen and "_bytes" not in seen
    assert "webnn_weight_bytes" in client.get("/metrics").text


def test_a_claimed_digest_is_never_believed(serve):
    with raw_context(serve()) as context:
        page = Page(context)
        forged, _ = page.constant(weight(1), claimed=digest(weight(0)))
        np.testing.assert_array_equal(page.run(page.try_build(forged, 1)[0], 1), expected(1, 1))
        assert [page.constant(weight(seed))[1] for seed in (0, 1)] == [False, True]
        assert not page.constant(weight(1)[:64], claimed=digest(weight(1)))[1]


def test_writing_a_shared_constant_changes_no_graph_and_no_other_constant(serve):
    with raw_context(serve()) as context:
        page = Page(context)
        written, _ = page.constant(weight(0))
        named, _ = page.try_build(written, "rows")  # it packs its weight at its first dispatch
        context.send("write", weight(1).tobytes(), tensor=written)
        later, _ = page.try_build(written, 2)
        for graph, seed in ((named, 0), (later, 1), (page.build(0, 2), 0)):
            np.testing.assert_array_equal(page.run(graph, 2), expected(seed, 2))


def test_a_dispatch_copies_nothing_and_graphs_share_their_scratch(serve, monkeypatch):
    client = serve()
    engine, commands, copies = client.services.engine, Device.commands, []
    with raw_context(client) as context:
        page = Page(context)
        graphs = [page.build(seed, 64) for seed in range(3)]
        x, y = page.tensor(64, holders.DEPTH), page.tensor(64, holders.COLUMNS)
        with commands(engine.device) as encoder:
            kind = type(encoder)
        monkeypatch.setattr(kind, "copy_buffer_to_buffer", lambda *given: copies.append(given))
        for graph in graphs:
            assert context.ask("dispatch", graph=graph, inputs={"x": x}, outputs={"y": y})[0] == {
                "id": 7
            }
        assert not copies
        assert engine.residency.scratch.total_bytes == 64 * holders.COLUMNS * 4


class Holders(RuleBasedStateMachine):
    """There is room for three stored graphs, and for few weights beyond those of the contexts."""

    seeds, rows = st.integers(0, 3), st.sampled_from([1, 5, "rows"])

    def __init__(self, client):
        super().__init__()
        self.client, self.engine = client, client.services.engine
        self.stored, self.pages, self.built = {}, {}, []
        self.size = 2

    def _page(self, origin):
        if origin not in self.pages:
            stack = ExitStack()
            self.pages[origin] = Page(stack.enter_context(raw_context(self.client, origin))), stack
        return self.pages[origin][0]

    @rule(seed=seeds, rows=rows)
    def store(self, seed, rows):
        self.stored[upload(self.client, bundle(seed, rows))] = seed, rows

    @precondition(lambda self: self.stored)
    @rule(at=st.integers(0, 9))
    def delete(self, at):
        graph_id = list(self.stored)[at % len(self.stored)]
        del self.stored[graph_id]
        assert self.client.delete(f"/v1/graphs/{graph_id}").is_success

    @precondition(lambda self: len(self.built) < 4)
    @rule(origin=st.sampled_from([HERE, THERE]), seed=seeds, rows=rows)
    def build(self, origin, seed, rows):
        self.built.append((origin, self._page(origin).build(seed, rows), seed, rows))

    @precondition(lambda self: self.built)
    @rule(at=st.integers(0, 9))
    def destroy(self, at):
        origin, graph, _, _ = self.built.pop(at % len(self.built))
        self._page(origin).destroy(graph)

    @rule(origin=st.sampled_from([HERE, THERE]), is_lost=st.booleans())
    def end_context(self, origin, is_lost):
        if is_lost:
            assert "lost" in self._page(origin).context.ask("destroy", handle=10**9)[0]
        self._page(origin)
        self.pages.pop(origin)[1].close()
        self.built = [each for each in self.built if each[0] != origin]
        wait_until(lambda: self.client.services.ledger.total.contexts == len(self.pages))

    @rule(seed=seeds)
    def compute_once(self, seed):
        body = bundle(seed, 1, data=holders.activations(1).tolist())
        np.testing.assert_array_equal(
            holders.post(self.client, "/v1/compute", body), expected(seed, 1)
        )

    @rule(weights=st.integers(4, 12))
    def want_memory(self, weights):
        wanted = make_room(self.engine, weights * WEIGHT_BYTES)
        assert wanted.exception() is None or (
            isinstance(wanted.exception(), BusyError) and self.built
        )

    @rule(size=st.sampled_from([0, 1, 2, 7, 33]))
    def resize(self, size):
        self.size = size

    @invariant()
    def every_holder_computes_rightly(self):
        for graph_id, (seed, rows) in self.stored.items():
            rows = self.size if rows == "rows" else rows
            np.testing.assert_array_equal(
                compute_stored(self.client, graph_id, rows), expected(seed, rows)
            )
        for origin, graph, seed, rows in self.built:
            rows = self.size if rows == "rows" else rows
            np.testing.assert_array_equal(self._page(origin).run(graph, rows), expected(seed, rows))
        assert pool(self.client).total_bytes <= 4 * WEIGHT_BYTES

    def teardown(self):
        for _, stack in self.pages.values():
            stack.close()
        for graph_id in self.stored:
            self.client.delete(f"/v1/graphs/{graph_id}")
        services = self.client.services
        wait_until(lambda: services.ledger.total.contexts == services.ledger.total.host_bytes == 0)
        assert services.ledger.total.device_bytes == 0
        assert self.engine.device.live_bytes == pool(self.client).idle_bytes


@pytest.mark.parametrize("variants", ["cpu", "gpu"])
def test_destroying_evicting_or_losing_a_holder_disturbs_no_other(serve, variants):
    client = serve(max_device_bytes=12 * WEIGHT_BYTES, max_loaded_graphs=3, variants=variants)
    steps = settings(max_examples=6 * EFFORT, stateful_step_count=25)
    run_state_machine_as_test(lambda: Holders(client), settings=steps)
    evictions = {"cache": "graphs", "event": "eviction"}
    assert client.services.engine.metrics.registry.get_sample_value("webnn_cache_total", evictions)
