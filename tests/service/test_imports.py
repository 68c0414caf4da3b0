"""POST /v1/imports and `serve --model`."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import onnx
import pytest

from tests.importer.models import from_text
from tests.servers import COMMAND, running_server
from tests.service.support import (
    adder,
    adder_bundle,
    assert_problem,
    begin_post,
    compute,
    ramp,
    upload,
    wait_until,
)
from webnn_server.app.engine import imports
from webnn_server.app.engine.callers import CALLER, Caller, Client
from webnn_server.app.engine.slots import Slots
from webnn_server.app.errors import ServiceError

AFFINE = "g (float[n, 4] x, float[1] k) => (z) { a = Mul(x, w)  y = Add(a, k)  z = Relu(y) }"
ADDER = "g (float[4] x) => (y) { y = Add(x, w) }"
FORM = {"content-type": "multipart/form-data; boundary=b"}
MODEL = {"model": b"not read"}


def saved(folder, text, weights, location="größen.data"):
    """A model's file and its external data's."""
    model, path = from_text(text, w=weights), folder / "model.onnx"
    (folder / location).unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path, folder / location


@pytest.fixture
def stuck(monkeypatch, tmp_path):
    """Stands a process that never ends in for the importer. Gives the pids of those that run."""
    started = tmp_path / "started"
    started.touch()
    monkeypatch.setattr(imports, "_CHILD", ["sh", "-c", f"echo $$ >> {started}; exec sleep 600"])
    return lambda: [int(p) for p in started.read_text().split() if Path("/proc", p).exists()]


def begin_import(client):
    request = httpx.Request("POST", "/", files=MODEL)
    body, kind = request.read(), {"content-type": request.headers["content-type"]}
    return begin_post(client.base_url, "/v1/imports", len(body), body, kind)


def test_an_upload_becomes_a_named_graph(serve, engine, tmp_path_factory):
    client = serve(engine, max_json_bytes=100_000)
    model, data = saved(tmp_path_factory.mktemp("model"), AFFINE, ramp(4))
    parts = [
        ("data", ("unused", bytes(3_000_001))),
        ("model", model.read_bytes()),
        ("data", (data.name, data.read_bytes())),
    ]
    query = {"name": "m", "dim": "n=2", "set": "k=-1", "result": ["y", "a"]}
    response = client.post("/v1/imports", params=query, files=parts)
    assert response.status_code == 201, response.text
    assert response.json() == client.get(response.headers["location"]).json()
    assert (response.json()["names"], list(response.json()["outputs"])) == (["m"], ["y", "a"])
    assert compute(client, "m", 2) == [-1, 1, 3, 5] * 2
    assert_problem(client.post("/v1/compute", files=parts), 413, "--max-json-bytes")


def test_external_data_never_comes_from_a_path(serve, engine, tmp_path_factory, monkeypatch):
    model, data = saved(tmp_path_factory.mktemp("model"), ADDER, ramp(4))
    monkeypatch.chdir(model.parent)
    response = serve(engine).post("/v1/imports", files={"model": (str(model), model.read_bytes())})
    assert_problem(response, 400, f"{data.name!r}; the data files given: none")


def test_a_model_that_needs_too_much_memory_costs_only_its_request(serve, engine):
    client = serve(engine, max_import_bytes="256MiB")
    limits = {"a": np.array(0), "b": np.array(10**8), "c": np.array(1)}
    model = from_text("g () => (y) { y = Range(a, b, c) }", **limits).SerializeToString()
    assert_problem(client.post("/v1/imports", files={"model": model}), 413, "--max-import-bytes")
    assert compute(client, upload(client, adder(1))) == [2] * 4


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ({"content": b"\x08\x08"}, 400, "multipart/form-data"),
        ({"content": b"--b\r\nno header\r\n\r\n", "headers": FORM}, 400, "cannot be read"),
        ({"content": b"--b\r\n", "headers": FORM}, 400, "cut short"),
        ({"files": {"data": ("w", b"")}}, 422, "as the part `model`"),
        ({"files": [("model", b""), ("model", b"")]}, 422, "two parts `model`"),
        ({"files": [("data", ("w", b""))] * 2}, 422, "have the file name 'w'"),
        ({"files": MODEL, "data": {"data": "w"}}, 422, "under its file name"),
        ({"files": MODEL, "data": {"name": "m"}}, 422, "go in the query"),
        ({"files": MODEL, "params": {"dim": "n"}}, 422, "NAME=SIZE"),
        ({"files": MODEL, "params": {"dims": "n=1"}}, 422, "has 'dims'; allowed: name, dim,"),
        ({"files": MODEL, "params": {"name": "-m"}}, 422, "1 to 63"),
        ({"files": {"model": bytes(10_000)}}, 413, "--max-body-bytes"),
        ({"files": MODEL, "params": "name=m", "headers": {"origin": "https://a.b"}}, 403, "names"),
    ],
)
def test_a_bad_request_starts_no_process(serve, engine, monkeypatch, request_, status, words):
    monkeypatch.setattr(imports, "_CHILD", ["false"])
    client = serve(engine, max_body_bytes=10_000, allow_origin="*")
    assert_problem(client.post("/v1/imports", **request_), status, words)


def test_without_the_extra_the_route_names_it(serve, engine, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert_problem(serve(engine).post("/v1/imports", files=MODEL), 501, "the extra `onnx`")


def test_an_import_past_its_time_is_stopped(serve, engine, stuck):
    response = serve(engine, max_import_seconds=0.2).post("/v1/imports", files=MODEL)
    assert_problem(response, 413, "--max-import-seconds")
    assert stuck() == []


def test_a_crash_is_the_models_fault(serve, engine, stuck):
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(serve(engine).post, "/v1/imports", files=MODEL)
        wait_until(stuck)
        os.kill(stuck()[0], signal.SIGKILL)
        assert_problem(reply.result(), 422, "the importer stopped (Killed)")


def test_the_importer_is_not_given_the_servers_secrets(serve, engine, monkeypatch, tmp_path):
    client = serve(engine)
    monkeypatch.setattr(imports, "_CHILD", ["sh", "-c", f"env > {tmp_path}/seen; exit 1"])
    for variable in "WEBNN_TOKEN", "AWS_SECRET_ACCESS_KEY", "OTHER":
        monkeypatch.setenv(variable, "canary")
    client.post("/v1/imports", files=MODEL)
    seen = (tmp_path / "seen").read_text().splitlines()
    assert [line for line in seen if "canary" in line] == ["OTHER=canary"]


def test_imports_wait_their_turn_and_end_with_their_clients(serve, engine, stuck):
    client = serve(engine, max_imports=1)
    slots = client.services.importer.slots
    with begin_import(client) as running:
        wait_until(stuck)
        first = stuck()
        with begin_import(client):
            with begin_import(client):
                wait_until(lambda: len(slots) == 3)
            wait_until(lambda: len(slots) == 2)
            assert stuck() == first
            running.close()
            wait_until(lambda: stuck() not in ([], first))
            assert len(stuck()) == 1
    wait_until(lambda: len(slots) == 0)
    assert stuck() == []


def test_a_client_with_many_waiting_does_not_hold_up_another():
    slots, order, threads = Slots(1), [], []

    def work(client):
        CALLER.set(Caller(Client(client)))
        with slots.hold():
            order.append(client)

    with slots.hold():
        for client in "aaab":
            threads.append(threading.Thread(target=work, args=(client,)))
            threads[-1].start()
            wait_until(lambda: len(slots) == len(threads) + 1)
    for thread in threads:
        thread.join()
    assert order == list("abaa")


def test_a_file_is_imported_again_only_once_it_has_changed(serve, engine, tmp_path_factory):
    model, data = saved(tmp_path_factory.mktemp("model"), ADDER, ramp(4))
    assert compute(serve(engine, model=[f"m={model}"]), "m") == [1, 2, 3, 4]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(imports, "_CHILD", ["false"])
        assert compute(serve(engine, model=[f"again={model}"]), "again") == [1, 2, 3, 4]
    ramp(4, 10).tofile(data)
    client = serve(engine, model=[f"m={model}"])
    assert compute(client, "m") == [11, 12, 13, 14]
    client.delete("/v1/graphs/m")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ServiceError, match="stopped"):
        patch.setattr(imports, "_CHILD", ["false"])
        serve(engine, model=[f"m={model}"])


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "there is no file"), (adder_bundle(ramp(4))[:-1], "it is truncated")],
    ids=["absent", "cut"],
)
def test_a_bad_file_stops_the_start_and_moves_no_name(serve, engine, tmp_path, content, words):
    (tmp_path / "good").write_bytes(adder_bundle(ramp(4)))
    if content:
        (tmp_path / "bad").write_bytes(content)
    with pytest.raises(ServiceError, match=f"--model b={tmp_path}/bad: .*{words}"):
        serve(engine, model={"a": tmp_path / "good", "b": tmp_path / "bad"})
    assert serve(engine).get("/v1/names").json() == {"names": {}}


def test_a_restarted_worker_leaves_the_names_as_they_are(tmp_path):
    (bundle := tmp_path / "bundle").write_bytes(adder_bundle(ramp(4)))
    with running_server(tmp_path / "store", "--model", f"m={bundle}") as server:
        assert compute(server.client, "m") == [1, 2, 3, 4]
        server.client.post("/v1/graphs?name=m", json=adder(7))
        bundle.unlink()
        os.kill(worker := server.worker_pid, signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{worker}").exists())
        with httpx.Client(base_url=server.url, timeout=120) as client:
            assert compute(client, "m") == [8] * 4


def test_ctrl_c_during_the_import_ends_the_server_quietly(tmp_path):
    model, _ = saved(tmp_path, ADDER, ramp(4))
    command = [*COMMAND, "serve", "--port=0", f"--store={tmp_path}/store", f"--model=m={model}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as server:
        assert any("Importing" in line for line in server.stderr)
        os.killpg(server.pid, signal.SIGINT)
        assert (server.stderr.read(), server.wait()) == ("", 0)
