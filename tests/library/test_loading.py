"""Loading files and stored graphs, and how long things live."""

import gc
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import webnn_server as ml
from tests.importer.models import from_text
from tests.servers import free_port
from tests.service.support import adder, adder_bundle, ramp, served_in_process, wait_until
from webnn_server.app.api.application import create_app
from webnn_server.app.runtime.bindings import Parameters
from webnn_server.app.settings import Settings

AFFINE = "g (float[n, 4] x, float[1] k) => (z) { a = Mul(x, w)  y = Add(a, k)  z = Relu(y) }"


def test_an_onnx_file_with_its_external_data(context, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(from_text(AFFINE, w=ramp(4)), path, save_as_external_data=True, size_threshold=0)
    inputs = {"x": np.ones((1, 4), "float32"), "k": [-2]}
    assert context.load(str(path)).compute(inputs)["z"].tolist() == [[0, 0, 0, 1]]
    model = context.load(path, dims={"n": 1}, values={"k": np.float32([-2])}, results=["y"])
    assert model.inputs == {"x": ml.MLOperandDescriptor("float32", (1, 4))}
    assert model.compute({"x": inputs["x"]})["y"].tolist() == [[-2, -1, 0, 1]]


@pytest.mark.parametrize("mask", [[True, False], np.array([True, False])])
def test_truth_values_may_be_set(context, tmp_path, mask):
    text = "g (float[2] x, bool[2] m) => (y) { y = Where(m, x, w) }"
    onnx.save(from_text(text, w=ramp(2)), tmp_path / "model.onnx")
    model = context.load(tmp_path / "model.onnx", values={"m": mask})
    assert model.compute({"x": [7, 8]})["y"].tolist() == [7, 1]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_told_and_spares_the_context(context, place):
    tensor = context.create_tensor("int8", [1])
    if not (child := os.fork()):
        status = 1
        try:
            with pytest.raises(ml.ContextLostError, match="forked"), context:
                context.read_tensor(tensor)
            if not place:
                with pytest.raises(ml.UnavailableError, match="spawn"):
                    ml.create_context()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert context.read_tensor(tensor).tolist() == [0]


def test_a_bundle_and_what_is_none(context, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundle, path = adder_bundle(ramp(5000)), tmp_path / "adder"
    path.write_bytes(bundle)
    for _ in range(2):  # a server knows the weights the second time
        assert np.array_equal(context.load("adder").compute({"x": [1] * 5000})["y"], ramp(5000, 1))
    for content, words in (bundle[:-1], "truncated"), (b"", "not an ONNX model"):
        path.write_bytes(content)
        with pytest.raises(ml.InvalidError, match=words):
            context.load(path)
    for absent in "absent.onnx", "no/such.onnx", "~no-such-user/model.onnx":
        with pytest.raises(ml.NotFoundError, match=f"no file .*{absent}"):
            context.load(absent)


def test_loading_tells_its_progress(context, tmp_path, monkeypatch):
    monkeypatch.setattr("webnn_server.app.library.loading._REPORTED_BYTES", 1)
    path, told = tmp_path / "model.onnx", []
    text = "g (float[3] x) => (z) { y = Mul(x, a)  z = Add(y, b) }"
    onnx.save(from_text(text, a=ramp(3), b=ramp(3, 1)), path)
    model = context.load(path, on_progress=lambda *counts: told.append(counts))
    assert told == [(12, 24), (24, 24)]
    assert model.compute({"x": [2] * 3})["z"].tolist() == [1, 4, 7]


def test_a_stored_graph_by_name_or_id_outlasts_its_deletion(server):
    stored = server.client.post("/v1/graphs?name=library", json=adder(41)).json()["id"]
    with ml.create_context(f"{server.url}/") as context:
        models = [context.load("library"), context.load(stored)]
        server.client.delete("/v1/graphs/library")
        assert [x.compute({"x": [1] * 4})["y"][0] for x in models] == [42, 42]
        with pytest.raises(ml.NotFoundError, match="no graph has the name 'library'"):
            context.load("library")


def test_a_server_that_cannot_be_reached_is_told(server):
    with pytest.raises(ml.UnavailableError, match="no answer from"):
        ml.create_context(f"http://127.0.0.1:{free_port()}")
    with pytest.raises(ml.InvalidError, match="it should be like http://"):
        ml.create_context("localhost:8000")
    with pytest.raises(ml.UnavailableError, match="is it webnn-server's address"):
        ml.create_context(f"{server.url}/v1")


def test_a_servers_client_loads_no_driver(server):
    script = f"""
import sys, webnn_server as ml
ml.MLGraphBuilder(ml.create_context("{server.url}"))
assert not {{"wgpu", "fastapi", "onnx"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.fixture
def reached(engine, tmp_path):
    """A server whose accounts a test can see."""
    with served_in_process(create_app(Settings(store=str(tmp_path)), engine)) as client:
        yield client


def test_what_nothing_refers_to_is_freed_with_no_further_call(reached):
    ledger, context = reached.services.ledger, ml.create_context(str(reached.base_url))
    first, second, last = (context.create_tensor("int8", [1024]) for _ in range(3))
    assert ledger.total.device_bytes == 3072
    first.destroy()
    del second, context
    wait_until(lambda: ledger.total.device_bytes == 1024)
    del first, last
    gc.collect()
    wait_until(lambda: ledger.total.device_bytes == ledger.total.contexts == 0)


def test_a_decoders_step_is_one_message_and_binds_nothing_anew(reached, monkeypatch):
    monkeypatch.setattr("webnn_server.app.library.link.IDLE_SECONDS", 600)
    with ml.create_context(str(reached.base_url)) as context:
        builder, names = ml.MLGraphBuilder(context), [f"cache {n}" for n in range(60)]
        new = builder.input("new", "float32", [1, 4])
        past = {name: builder.input(name, "float32", ["n", 4]) for name in names}
        graph = builder.build({name: builder.concat([x, new], 0) for name, x in past.items()})
        cache, events = dict.fromkeys(names, np.zeros((100, 4), "float32")), []

        def noted(owner, method):
            original = getattr(owner, method)
            monkeypatch.setattr(owner, method, lambda *x: events.append(method) or original(*x))

        for step in range(12):
            if step == 6:
                noted(Parameters, "bind")
                noted(context._link.transport._socket, "send")
            cache = graph.compute({"new": [[step] * 4], **cache}, keep=names)
        assert events == ["send"] * 6
        assert context.read_tensor(cache["cache 59"])[100:, 0].tolist() == list(range(12))
