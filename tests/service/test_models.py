"""One model for all who may use it: sharing, store outages, warm starts and what is reported."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.graphs import call, document, operand
from tests.polyfill.sockets import raw_context
from tests.servers import running_server
from tests.service.holders import COLUMNS, DEPTH, Page, bundle, compute_stored, expected, weight
from tests.service.support import (
    BINARY,
    adder,
    adder_bundle,
    assert_problem,
    compute,
    on_device,
    ramp,
    sample,
    upload,
    wait_until,
)
from webnn_server.app.engine import catalog
from webnn_server.app.errors import StoreUnavailableError
from webnn_server.app.graph.bundle import write_bundle
from webnn_server.app.graph.check import check_graph
from webnn_server.app.runtime.device import Device
from webnn_server.app.store.base import SIZES_NOTE

COMPILES = "webnn_compile_seconds_count"


def named(client, name, body):
    response = client.post("/v1/graphs", params={"name": name}, content=body, headers=BINARY)
    return response.raise_for_status().json()["id"]


def loaded_page(stack, client, stored, origin=None):
    """Open a context that holds the stored graph as handle 0."""
    context = stack.enter_context(raw_context(client, origin))
    assert "error" not in context.ask("load", graph=0, stored=stored)[0]
    return Page(context)


def test_clients_that_arrive_together_share_one_compile_and_one_copy(serve):
    named(serve(), "m", bundle(0, "rows"))
    client = serve(max_batch=1)  # batches have plans of their own
    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        pages = [loaded_page(stack, client, "m", f"http://localhost:{n + 1}") for n in range(8)]
        for result in pool.map(lambda page: page.run(0, 40), pages):
            np.testing.assert_array_equal(result, expected(0, 40))
        np.testing.assert_array_equal(compute_stored(client, "m", 41), expected(0, 41))
        assert sample(client, COMPILES) == 1
        assert sample(client, "webnn_cache_total", cache="graphs", event="miss") == 1
        assert sample(client, "webnn_weight_bytes") == weight(0).nbytes


@pytest.mark.parametrize(
    ("origins", "compiles"),
    [([None, None], 1), (["http://localhost:1", "http://localhost:2"], 2), (["null", "null"], 2)],
)
def test_a_private_graph_is_shared_only_by_its_own_client(serve, origins, compiles):
    client = serve(allow_origin=["null"])
    with ExitStack() as stack:
        pages = [Page(stack.enter_context(raw_context(client, origin))) for origin in origins]
        first, second = (page.build(0, 2) for page in pages)
        assert sample(client, COMPILES) == compiles
        assert client.services.ledger.total.device_bytes == compiles * weight(0).nbytes
        pages[0].destroy(first)
        np.testing.assert_array_equal(pages[1].run(second, 2), expected(0, 2))


def test_a_context_keeps_a_stored_model_that_is_evicted_or_deleted(serve):
    client = serve(max_loaded_graphs=1)
    graph_id = upload(client, bundle(0, "rows"))
    with ExitStack() as stack:
        page = loaded_page(stack, client, graph_id)
        np.testing.assert_array_equal(page.run(0, 40), expected(0, 40))
        other = upload(client, adder(1))
        np.testing.assert_array_equal(compute_stored(client, graph_id, 40), expected(0, 40))
        assert sample(client, COMPILES) == 2 and on_device(client, other) == [False]
        client.delete(f"/v1/graphs/{graph_id}").raise_for_status()
        np.testing.assert_array_equal(page.run(0, 1), expected(0, 1))
    wait_until(
        lambda: sample(client, "webnn_weight_bytes") == sample(client, "webnn_unused_weight_bytes")
    )


def test_a_context_loads_a_stored_graph_whose_output_is_counted(serve, engine):
    client, unique = serve(engine), call("unique", ["y"], input="x")
    graph_id = upload(client, document({"x": operand("float32", [3])}, unique, extensions=True))
    with ExitStack() as stack:
        context, x = loaded_page(stack, client, graph_id).context, np.float32([2, 1, 2])
        inputs = {"x": {"dataType": "float32", "shape": [3]}}
        reply, _ = context.ask("compute", x.tobytes(), graph=0, inputs=inputs, keep={"y": 1})
        assert reply["kept"] == {"y": [2]}
        assert context.ask("read", tensor=1)[1] == np.float32([1, 2]).tobytes()
    assert compute(client, graph_id, x.tolist()) == [1, 2]


@pytest.mark.parametrize("is_uploader", [True, False])
def test_with_the_store_out_of_reach_a_loaded_model_serves_new_sizes(
    serve, monkeypatch, is_uploader
):
    monkeypatch.setattr(catalog, "TRUST_SECONDS", 0)
    monkeypatch.setattr(catalog, "_LARGEST_COPIED", 0)
    graph_id = named(client := serve(), "m", bundle(0, "rows"))
    client = client if is_uploader else serve()
    compute_stored(client, "m", 40)

    def unreachable(*_):
        raise StoreUnavailableError("the store cannot be read")

    store = client.services.catalog.store
    for holder, method in (store, "get"), (store, "entry"), (store.names, "get"):
        monkeypatch.setattr(holder, method, unreachable)
    with ExitStack() as stack:
        np.testing.assert_array_equal(loaded_page(stack, client, "m").run(0, 1), expected(0, 1))
    for called in "m", graph_id:
        np.testing.assert_array_equal(compute_stored(client, called, 0), expected(0, 0))
    assert sample(client, COMPILES) == 3


def test_a_loaded_bundle_that_changes_on_disk_is_checked_again(serve, monkeypatch, tmp_path):
    monkeypatch.setattr(catalog, "TRUST_SECONDS", 0)
    client = serve()
    graph_id = upload(client, adder_bundle(ramp(1 << 19)))
    with (tmp_path / f"{graph_id}.safetensors").open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"\1")
    assert_problem(client.post(f"/v1/graphs/{graph_id}/compute", json={}), 409, "corrupt")


def noted_sizes(client, graph_id):
    return json.loads(client.services.catalog.store.note(graph_id, SIZES_NOTE) or "[]")


def test_a_model_is_ready_for_the_sizes_that_it_served_before(serve, tmp_path):
    (file := tmp_path / "model").write_bytes(bundle(0, "rows"))
    client = serve(model={"m": file})
    graph_id = client.get("/v1/names").json()["names"]["m"]
    assert on_device(client, graph_id) == [True]
    for rows in 1, 40, 0:
        compute_stored(client, "m", rows)
    wait_until(lambda: len(noted_sizes(client, graph_id)) == sample(client, COMPILES))

    client = serve(model={"m": file})
    misses = {"cache": "pipelines", "event": "miss"}
    before = sample(client, COMPILES), sample(client, "webnn_cache_total", **misses)
    for rows in 1, 40, 0:
        np.testing.assert_array_equal(compute_stored(client, "m", rows), expected(0, rows))
    assert (sample(client, COMPILES), sample(client, "webnn_cache_total", **misses)) == before
    assert sample(client, "webnn_model_calls_total", model="m") == 3


def test_a_model_with_two_names_keeps_its_note_of_sizes(serve, engine, tmp_path):
    (file := tmp_path / "model").write_bytes(bundle(0, "rows"))
    graph_id = upload(client := serve(engine), file.read_bytes())
    client.services.catalog.store.keep_note(graph_id, b'[{"rows": 40}]', SIZES_NOTE)
    client = serve(engine, model={"latest": file, "v1": file})
    assert noted_sizes(client, graph_id) == [{"rows": 40}]


@pytest.mark.parametrize("note", [b"[{", b"[1]", b'[{"rows": -1}, {"other": 2}, {"rows": "x"}]'])
def test_a_damaged_note_of_sizes_does_not_stop_the_start(serve, engine, tmp_path, note):
    (file := tmp_path / "model").write_bytes(bundle(0, "rows"))
    graph_id = upload(client := serve(engine), file.read_bytes())
    client.services.catalog.store.keep_note(graph_id, note, SIZES_NOTE)
    assert on_device(serve(engine, model={"m": file}), graph_id) == [True]


def test_a_restarted_worker_is_warm_and_its_log_names_the_model(tmp_path):
    (file := tmp_path / "model").write_bytes(bundle(0, "rows"))
    with running_server(tmp_path / "store", "--model", f"m={file}") as server:
        os.kill(worker := server.worker_pid, signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{worker}").exists())
        with httpx.Client(base_url=server.url, timeout=120) as client:
            assert "webnn_loaded_graphs 1.0" in client.get("/metrics").text
            compute_stored(client, "m", 2)
        wait_until(lambda: "/compute" in server.log.read_text())
        lines = server.log.read_text().splitlines()
        assert [json.loads(x)["model"] for x in lines if "/compute" in x] == ["m"]


def test_calls_are_counted_under_a_name_that_guests_do_not_see(serve):
    client = serve()
    graph_id, nameless = named(client, "secret", bundle(0, 2)), upload(client, adder(1))
    with ExitStack() as stack:
        loaded_page(stack, client, graph_id).run(0, 2)
        for called in "secret", graph_id:
            compute_stored(client, called, 2)
        compute(client, nameless)
        (context,) = client.get("/v1/usage").json()["contexts"]
    assert sample(client, "webnn_model_calls_total", model="secret") == 3
    assert sample(client, "webnn_model_seconds_count", model="") == 1
    assert "secret" not in client.get("/metrics", headers={"origin": "http://localhost:1"}).text
    told = {"client": "127.0.0.1", "graphs": 1, "stored": [graph_id], "dispatches": 1}
    assert context.items() >= told.items()


@pytest.mark.parametrize("variants", ["cpu", "gpu"])
def test_only_the_outputs_that_are_asked_for_are_read_back(serve, monkeypatch, variants):
    client = serve(variants=variants, max_json_values=1000)
    steps = call("neg", "large", input="x"), call("reduceSum", "small", input="x")
    graph = document(
        {"x": operand("float32", [DEPTH, COLUMNS])}, *steps, outputs=["large", "small"]
    )
    graph_id, body, read, sizes = upload(client, graph), {"inputs": {"x": 1}}, Device.read, []
    monkeypatch.setattr(
        Device,
        "read",
        lambda self, parts: (sizes.extend(n for _, n in parts), read(self, parts))[1],
    )
    path = f"/v1/graphs/{graph_id}/compute"
    assert_problem(client.post(path, json=body), 413, "choose `outputs`")
    for reply in (
        client.post(path, json=body | {"outputs": ["small"]}),
        client.post(f"{path}?outputs=small", json=body),
    ):
        assert {k: x["data"] for k, x in reply.json()["outputs"].items()} == {"small": [32768]}
    with ExitStack() as stack:
        ones = {"x": {"dataType": "float32", "shape": [DEPTH, COLUMNS], "repeated": True}}
        _, data = loaded_page(stack, client, graph_id).context.ask(
            "compute", np.float32(1).tobytes(), graph=0, inputs=ones, outputs=["small"]
        )
    assert data == np.float32(32768).tobytes()
    assert len(sizes) == 3 and max(sizes) <= 16
    assert_problem(client.post(f"{path}?outputs=smal", json=body), 422, "no output 'smal'")
    both = client.post(f"{path}?outputs=small", json=body | {"outputs": ["large"]})
    assert_problem(both, 422, "both in the query and in the body")


def test_a_decoder_that_was_never_called_is_on_the_device(serve, tmp_path):
    inputs = {
        "ids": operand("float32", ["batch", "new"]),
        "mask": operand("float32", ["batch", "total"]),
        "past": operand("float32", ["batch", 2, "old", "width"]),
        "w": operand("float32", [1, 2, 1, 64], list(range(128)), constant=True),
    }
    graph = document(
        inputs,
        call("unsqueeze", "column", input="ids", axes=[1, 3]),
        call("mul", "rows", a="column", b="w"),
        call("concat", "present", inputs=["rows", "past"], axis=2),
        call("unsqueeze", "seen", input="mask", axes=[1, 3]),
        call("mul", "y", a="present", b="seen"),
        outputs=["y", "present"],
    )
    (file := tmp_path / "model").write_bytes(b"".join(write_bundle(check_graph(graph))))
    client = serve(model={"m": file})
    assert on_device(client, client.get("/v1/names").json()["names"]["m"]) == [True]
