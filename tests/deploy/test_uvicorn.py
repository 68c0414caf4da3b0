"""The application under a plain `uvicorn` command."""

import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load, save

from tests.polyfill.sockets import raw_context
from tests.servers import free_port, running_process
from tests.service.support import BINARY, adder, compute, ramp, upload, wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module", params=["webnn_server.app.main:app", "app.main:app"])
def server(request, tmp_path_factory):
    store, port = tmp_path_factory.mktemp("store"), free_port()
    folder = ROOT if request.param == "app.main:app" else store
    command = [sys.executable, "-m", "uvicorn", request.param, "--port", port]
    with running_process(command, port, {"WEBNN_STORE": str(store)}, folder) as running:
        yield running


def test_json_and_large_binary_bodies_are_computed(client):
    assert compute(client, upload(client, adder(1))) == [2] * 4
    x = ramp(3_000_001)
    path = f"/v1/graphs/{upload(client, adder(1, x.size))}/compute"
    headers = BINARY | {"accept": BINARY["content-type"]}
    reply = client.post(path, content=save({"x": x}), headers=headers)
    np.testing.assert_array_equal(load(reply.content)["y"], x + 1)


def test_a_context_keeps_a_tensor(client):
    x = ramp(1 << 18)
    descriptor = {"dataType": "float32", "shape": [x.size]}
    with raw_context(client) as context:
        context.send("createTensor", tensor=1, descriptor=descriptor, readable=True, writable=True)
        context.send("write", x.tobytes(), tensor=1)
        assert context.ask("read", tensor=1)[1] == x.tobytes()


def test_requests_are_logged_without_their_query(server):
    assert server.client.get("/webnn.js?token=secret").is_success
    wait_until(lambda: "/webnn.js" in server.log.read_text())
    assert "secret" not in server.log.read_text()
