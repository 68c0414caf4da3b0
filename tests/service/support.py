"""What the tests of the service share."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from contextvars import copy_context
from http.client import HTTPResponse

import httpx
import numpy as np
import safetensors.numpy
import uvicorn

from tests.graphs import call, document, operand
from webnn_server.app.engine.callers import CALLER, Caller, Client

BINARY = {"content-type": "application/octet-stream"}
PATIENCE_SECONDS = 120


def adder(amount, size=4, **x):
    """y = x + amount"""
    inputs = {
        "x": operand("float32", [size], **x),
        "k": operand("float32", [size], amount, constant=True),
    }
    return document(inputs, call("add", "y", a="x", b="k"))


def adder_bundle(weights):
    """y = x + weights"""
    graph = adder(None, weights.size)
    return safetensors.numpy.save({"k": weights}, {"graph": json.dumps(graph)})


def ramp(size, start=0):
    return np.arange(start, start + size, dtype=np.float32)


def matmul_chain(size, length):
    """Its input is one value, so the request is small however long the work."""
    steps = [call("matmul", f"m{i + 1}", a=f"m{i}", b="m0") for i in range(length)]
    inputs = {"m0": operand("float32", [size, size], 1 / size)}
    return document(inputs, *steps, call("reduceMax", "y", input=f"m{length}"))


def upload(client, graph):
    body = {"content": graph, "headers": BINARY} if isinstance(graph, bytes) else {"json": graph}
    response = client.post("/v1/graphs", **body)
    assert response.status_code == 201, response.text
    return response.json()["id"]


def post_compute(client, graph_id, x=1):
    return client.post(f"/v1/graphs/{graph_id}/compute", json={"inputs": {"x": x}})


def compute(client, graph_id, x=1):
    response = post_compute(client, graph_id, x)
    assert response.status_code == 200, response.text
    return response.json()["outputs"]["y"]["data"]


def assert_problem(response, status, words):
    assert (response.status_code, response.json().get("status")) == (status, status), response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert words in response.json()["detail"]
    assert ("retry-after" in response.headers) == (status == 503)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def post_head(path, length, headers=None):
    fields = {"host": "localhost", "content-length": length, **(headers or {})}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode()


def begin_post(url, path, length, start=b"", headers=None):
    """A connection on which only the start of a body has been sent."""
    address = httpx.URL(str(url))
    connection = socket.create_connection((address.host, address.port), PATIENCE_SECONDS)
    connection.sendall(post_head(path, length, headers) + start)
    return connection


def read_reply(connection):
    reply = HTTPResponse(connection)
    reply.begin()
    return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read())


@contextmanager
def served_in_process(app):
    """A client of `app` over loopback, for tests that reach into it. It has no watchdog."""
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=PATIENCE_SECONDS) as client:
                client.services = app.state.services
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def device_held(engine):
    """Keep the device thread busy, as a long compute would."""
    started, release = threading.Event(), threading.Event()
    engine.submit(lambda: (started.set(), release.wait()))
    started.wait()
    try:
        yield
    finally:
        release.set()


def as_caller(caller, action, *arguments):
    """Do an action as that caller, or as a new one of the client with that address and origin."""

    def act():
        CALLER.set(caller if isinstance(caller, Caller) else Caller(Client(*caller.split())))
        return action(*arguments)

    return copy_context().run(act)


def sample(client, name, **labels):
    """Read one metric of a server in this process."""
    return client.services.engine.metrics.registry.get_sample_value(name, labels) or 0


def make_room(engine, size):
    return engine.scheduler.start(engine.residency.make_room(size))


def on_device(client, *graph_ids):
    """Tell which of these stored graphs are loaded."""
    usage = client.get("/v1/usage").json()["graphs"]
    return [usage[graph_id]["deviceBytes"] > 0 for graph_id in graph_ids]
