"""Sharing one device: turns, busy answers, departed clients and eviction."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from tests.service.support import (
    adder,
    adder_bundle,
    as_caller,
    assert_problem,
    begin_post,
    compute,
    device_held,
    make_room,
    on_device,
    post_compute,
    ramp,
    sample,
    served_in_process,
    upload,
    wait_until,
)
from webnn_server.app.api import graphs
from webnn_server.app.api.application import create_app
from webnn_server.app.engine import catalog, planner
from webnn_server.app.engine.accounts import Quota
from webnn_server.app.engine.callers import CALLER, Client
from webnn_server.app.errors import BusyError
from webnn_server.app.settings import Limits, Settings

MIB = 1 << 20


def order_of_turns(engine, *jobs):
    """Queue a job for each client and label, and return the labels as they ran."""
    ran = []
    with device_held(engine):
        futures = [as_caller(who, engine.submit, partial(ran.append, label)) for who, label in jobs]
    for future in futures:
        future.result()
    return ran


def test_clients_take_turns_and_each_keeps_its_order(engine):
    jobs = [(label[0], label) for label in ("a1", "a2", "a3", "b1", "b2", "c1")]
    assert order_of_turns(engine, *jobs) == ["a1", "b1", "c1", "a2", "b2", "a3"]


def test_many_origins_give_an_address_no_more_turns(engine):
    jobs = [(client, client) for client in ("a 1", "a 2", "a 3", "b 1")]
    assert order_of_turns(engine, *jobs) == ["a 1", "b 1", "a 2", "a 3"]


def take_all(quota, client):
    """Take from a quota until it refuses, and return how much that was."""
    count = 0
    with pytest.raises(BusyError, match="--max-queue"):
        while True:
            quota.require(client, 1)
            quota.add(client, 1)
            count += 1
    return count


def test_a_client_that_takes_everything_cannot_lock_out_the_others():
    quota = Quota("places", "max_queue", Limits(max_queue=4))
    assert [take_all(quota, Client(address)) for address in "abcde"] == [4, 2, 1, 1, 0]
    quota.add(Client("a"), -4)
    quota.add(Client("b"), -2)
    assert take_all(quota, Client("e")) == 2


def test_many_origins_cannot_lock_out_another_address():
    quota = Quota("places", "max_queue", Limits(max_queue=16))
    assert sum(take_all(quota, Client("a", str(origin))) for origin in range(100)) == 24
    assert take_all(quota, Client("b")) == 8


def test_a_full_queue_says_to_retry_and_probes_still_answer(serve, engine):
    client = serve(engine, max_queue=2)
    graph_id = upload(client, adder(1))
    with ThreadPoolExecutor() as pool:
        with device_held(engine):
            waiting = [pool.submit(compute, client, graph_id, x) for x in (1, 2)]
            wait_until(lambda: sample(client, "webnn_queue_length") == 2)
            assert_problem(post_compute(client, graph_id), 503, "--max-queue")
            assert all(client.get(path).is_success for path in ("/healthz", "/readyz", "/metrics"))
            other_page = client.get("/v1/limits", headers={"origin": "http://localhost:1"})
            assert other_page.is_success
        assert [future.result() for future in waiting] == [[2] * 4, [3] * 4]


def test_bodies_in_progress_share_the_host_memory(serve, engine):
    client = serve(engine, max_host_bytes="1MB")
    padded = json.dumps(adder(1, data=1)).ljust(100_000)
    with begin_post(client.base_url, "/v1/compute", len(padded)):
        wait_until(lambda: client.services.ledger.total.host_bytes)
        assert_problem(client.post("/v1/compute", content=padded), 503, "--max-host-bytes")
    wait_until(lambda: not client.services.ledger.total.host_bytes)
    assert client.post("/v1/compute", content=padded).is_success


@pytest.mark.parametrize("is_stored", [True, False])
def test_work_whose_client_has_gone_is_dropped(serve, engine, is_stored):
    client = serve(engine)
    graph = adder(1, data=1)
    path = f"/v1/graphs/{upload(client, graph)}/compute" if is_stored else "/v1/compute"
    body = json.dumps({"inputs": {"x": 1}} if is_stored else graph).encode()
    dropped = sample(client, "webnn_dropped_jobs_total")
    with device_held(engine):
        with begin_post(client.base_url, path, len(body), body):
            wait_until(lambda: sample(client, "webnn_queue_length") == 1)
        wait_until(lambda: client.services.ledger.total.requests == 0)
        assert sample(client, "webnn_queue_length") == 0
    assert sample(client, "webnn_dropped_jobs_total") == dropped + 1


def test_a_client_that_leaves_while_its_body_is_parsed_gets_no_turn(serve, engine, monkeypatch):
    client, parsing = serve(engine), threading.Event()
    path = f"/v1/graphs/{upload(client, adder(1))}/compute"
    read_feeds = graphs.feeds_from_json

    def until_gone(*arguments):
        parsing.set()
        wait_until(lambda: CALLER.get().is_gone)
        return read_feeds(*arguments)

    monkeypatch.setattr(graphs, "feeds_from_json", until_gone)
    body = json.dumps({"inputs": {"x": 1}}).ljust(10_000).encode()
    with device_held(engine):
        with begin_post(client.base_url, path, len(body), body):
            parsing.wait()
        wait_until(lambda: client.services.ledger.total.requests == 0)
        assert sample(client, "webnn_queue_length") == 0


def test_a_slow_compile_holds_up_no_other_graph(serve, engine, monkeypatch):
    client = serve(engine)
    stored = upload(client, adder(1))
    compile_graph, started, release = (
        planner.compile_graph,
        *(threading.Event() for _ in "12"),
    )

    def slow_once(*arguments, **options):
        if not started.is_set():
            started.set()
            release.wait()
        return compile_graph(*arguments, **options)

    monkeypatch.setattr(planner, "compile_graph", slow_once)
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(release.set)
        slow = pool.submit(upload, client, adder(2))
        started.wait()
        assert compute(client, stored) == [2] * 4
        assert compute(client, upload(client, adder(3))) == [4] * 4
        assert len(client.get("/v1/graphs").json()["graphs"]) == 2
        assert client.delete(f"/v1/graphs/{stored}").is_success
        release.set()
        assert compute(client, slow.result()) == [3] * 4


@pytest.mark.parametrize("limit", [{"max_device_bytes": 9 * MIB // 2}, {"max_loaded_graphs": 2}])
def test_the_least_recently_used_graph_leaves_and_comes_back_on_demand(serve, limit):
    client = serve(**limit)
    engine = client.services.engine
    # Each has 1 MiB of weights, and needs 2 MiB more while it runs.
    bundles = [adder_bundle(ramp(MIB // 4, start)) for start in range(3)]
    ids = [upload(client, bundle) for bundle in bundles[:2]]
    compute(client, ids[0])
    ids.append(upload(client, bundles[2]))
    make_room(engine, 2 * MIB).result()
    assert on_device(client, *ids) == [True, False, True]
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda n: compute(client, ids[n % 3])[:2], range(6))
        assert list(answers) == [[1, 2], [2, 3], [3, 4]] * 2
    assert engine.device.live_bytes <= limit.get("max_device_bytes", 5 * MIB) + 4096
    assert sample(client, "webnn_cache_total", cache="graphs", event="eviction") >= 2
    for graph_id in ids:
        client.delete(f"/v1/graphs/{graph_id}")
    assert engine.device.live_bytes == sample(client, "webnn_unused_weight_bytes")


def test_memory_that_contexts_hold_makes_the_server_busy_not_broken(serve):
    client = serve(max_device_bytes=8 * MIB)
    engine = client.services.engine
    small = upload(client, adder(1))
    held = engine.submit(lambda: engine.device.create_buffer(7 * MIB)).result()
    large = upload(client, adder(1, MIB // 4))
    assert_problem(post_compute(client, large), 503, "--max-device-bytes")
    assert on_device(client, small) == [True]
    engine.submit(lambda: engine.device.destroy_buffer(held)).result()
    assert set(compute(client, large)) == {2}
    assert_problem(client.post("/v1/graphs", json=adder(1, 2 * MIB)), 413, "--max-device-bytes")


def test_another_asgi_server_is_given_only_bytes(engine, tmp_path):
    app, kinds = create_app(Settings(store=str(tmp_path)), engine), set()

    async def watched(scope, receive, send):
        await app(scope, receive, lambda m: (kinds.add(type(m.get("body", b""))), send(m))[1])

    watched.state = app.state
    with served_in_process(watched) as client:
        accept = {"accept": "application/octet-stream"}
        reply = client.post("/v1/compute", json=adder(1, MIB, data=1), headers=accept)
    assert len(reply.content) > 4 * MIB and kinds == {bytes}


def test_replicas_see_what_each_other_add_and_delete(serve, engine, monkeypatch):
    monkeypatch.setattr(catalog, "TRUST_SECONDS", 0)
    one, other = serve(engine), serve()
    graph_id = upload(one, adder(5))
    assert compute(other, graph_id) == [6] * 4
    one.delete(f"/v1/graphs/{graph_id}")
    assert_problem(post_compute(other, graph_id), 404, "no graph")
    assert other.services.engine.device.live_bytes == 0
    upload(other, adder(5))
    one.delete(f"/v1/graphs/{graph_id}")
    upload(other, adder(5))  # stored again, although it is still loaded
    assert compute(one, graph_id) == [6] * 4
