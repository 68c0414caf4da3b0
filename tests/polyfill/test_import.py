"""A context's `import`: whom it remembers a model for, and its limits."""

import hashlib
from functools import partial

import numpy as np
import pytest

import webnn_server as ml
from tests.importer.models import from_text
from tests.polyfill.sockets import raw_context
from tests.servers import run_command, running_server

FILE, GRAPH = 1, 2
MODEL = from_text(
    "g (float[n] x) => (float[n] y) { y = Mul(x, factor) }", factor=np.float32(3.25)
).SerializeToString()
DIGEST = hashlib.sha256(MODEL).hexdigest()


def ask(context, model, **members):
    reply, _ = context.ask("import", graph=GRAPH, model=model, **members)
    context.send("destroy", handle=GRAPH)
    return reply.get("error", reply)


def upload(context, content, choices=(), **members):
    descriptor = {"dataType": "uint8", "shape": [len(content)]}
    context.send("createConstant", tensor=FILE, descriptor=descriptor, **members)
    context.send("write", content, tensor=FILE)
    reply = ask(context, FILE, **dict(choices))
    context.send("destroy", handle=FILE)
    return reply


def test_a_model_is_known_only_to_its_sender_and_never_stored(server):
    stored = server.client.get("/v1/graphs").json()
    with (
        raw_context(server.client, "http://localhost:1") as sender,
        raw_context(server.client, "http://localhost:1") as second_tab,
        raw_context(server.client, "http://localhost:2") as other,
    ):
        assert ask(sender, DIGEST)["status"] == 404
        reply = upload(sender, MODEL, digest="0" * 64)  # the server does its own hashing
        assert reply["inputs"] == {"x": {"dataType": "float32", "shape": ["n"]}}
        assert ask(second_tab, DIGEST) == ask(second_tab, DIGEST.upper()) == reply
        for context, digest, choices in (
            (other, DIGEST, {}),
            (sender, "0" * 64, {}),
            (sender, DIGEST, {"dim": ["n=2"]}),
        ):
            assert ask(context, digest, **choices)["status"] == 404
        other.send("import", id=1, graph=GRAPH, model=DIGEST, data={"weights": FILE})
        assert "some by digest" in other.receive()[0]["lost"]
    assert server.client.get("/v1/graphs").json() == stored


def test_the_limits_of_imports_hold_and_the_context_lives(tmp_path):
    flags = "--max-body-bytes", 1000, "--max-import-seconds", 0.01
    with running_server(tmp_path, *flags) as limited, raw_context(limited.client) as context:
        assert "--max-body-bytes" in upload(context, bytes(1001))["message"]
        assert "--max-import-seconds" in upload(context, MODEL)["message"]
        assert ask(context, DIGEST)["status"] == 404


def test_every_way_in_takes_the_flag_for_float64(server, tmp_path):
    path, bundle = tmp_path / "model.onnx", tmp_path / "bundle"
    path.write_bytes(from_text("g (double[2] x) => (y) { y = Neg(x) }").SerializeToString())
    flag, content = "--float64-as-float32", path.read_bytes()

    assert flag in run_command("import", path, "-o", bundle).stderr
    assert run_command("import", path, "-o", bundle, flag).returncode == 0

    post = partial(server.client.post, "/v1/imports", files={"model": content})
    assert flag in post().json()["detail"]
    assert post(params={"float64_as_float32": "true"}).status_code == 201

    with raw_context(server.client) as context:
        assert flag in upload(context, content)["message"]
        assert "outputs" in upload(context, content, {"float64AsFloat32": True})

    with ml.create_context(str(server.client.base_url)) as context:
        with pytest.raises(ml.InvalidError, match=flag):
            context.load(path)
        graph = context.load(path, float64_as_float32=True)
        assert graph.compute({"x": [1, 2]})["y"].tolist() == [-1, -2]
