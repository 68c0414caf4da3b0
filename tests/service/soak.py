"""Many HTTP and socket clients against one server, with every answer checked.

python -m tests.service.soak [--seconds 300] [--clients 32]
"""

import json
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from threading import Event

import httpx
import numpy as np
import safetensors.numpy
import typer
from websockets.sync.client import connect

from tests.graphs import operand
from tests.polyfill.sockets import socket_url
from tests.servers import running_server
from tests.service.support import (
    BINARY,
    adder,
    compute,
    matmul_chain,
    upload,
    wait_until,
)
from webnn_server.app.context import frames

SIZES = (6, 20_000)
# Fewer graphs fit than are in use, so that they keep leaving the device and coming back.
FLAGS = ("--max-loaded-graphs=6", "--max-device-bytes=32MiB", "--log-level=warning")
# So few that clients often hold the same one, and so many that the unused ones do not all fit.
WEIGHTS = 150
# These fill for longer than a run lasts, up to limits of their own.
CACHES = ("webnn_unused_weight_bytes", "webnn_remembered_bytes")
MOST_GROWTH = 0.05
SLOWEST_PROBE_SECONDS = 1


def numbers(random, size):
    """Whole numbers, so that every sum is exact."""
    return random.integers(-(10**6), 10**6, size).astype(np.float32)


def shared_weights(random):
    seed = random.integers(random.choice([3, WEIGHTS]))
    return numbers(np.random.default_rng(seed), random.choice(SIZES))


def own_adder(random, size):
    """No other client has its id. Half of these learn their size from each call."""
    graph = adder(None, size)
    graph["operators"][0]["arguments"]["options"] = {"label": str(random.integers(2**62))}
    graph["inputs"]["x"]["descriptor"]["shape"] = [[size], ["size"]][random.integers(2)]
    return json.dumps(graph)


def stored_graph(client, random):
    weights = shared_weights(random)
    text = own_adder(random, weights.size)
    graph_id = upload(client, safetensors.numpy.save({"k": weights}, {"graph": text}))
    path = f"/v1/graphs/{graph_id}"
    try:
        for _ in range(10):
            x = numbers(random, weights.size)
            filled = operand("float32", x.shape, float(x[0]))
            yield np.array_equal(compute(client, graph_id, filled), x[0] + weights)
            x = numbers(random, weights.size)
            feeds, accept = safetensors.numpy.save({"x": x}), {"accept": BINARY["content-type"]}
            reply = client.post(f"{path}/compute", content=feeds, headers=BINARY | accept)
            yield np.array_equal(safetensors.numpy.load(reply.content)["y"], x + weights)
    finally:
        client.delete(path).raise_for_status()


def one_shot(client, random):
    weights, x = numbers(random, SIZES[0]), numbers(random, SIZES[0])
    reply = client.post("/v1/compute", json=adder(weights.tolist(), x.size, data=x.tolist()))
    yield np.array_equal(reply.raise_for_status().json()["outputs"]["y"]["data"], x + weights)


def context(client, random):
    """The socket closes with nothing destroyed, as when a page is left."""
    weights = shared_weights(random)
    descriptor = {"descriptor": {"dataType": "float32", "shape": [weights.size]}}
    with connect(
        socket_url(client), subprotocols=[frames.SUBPROTOCOL], open_timeout=None
    ) as socket:
        socket.recv()
        socket.send(
            frames.encode({"op": "createTensor", "tensor": 1, "writable": True} | descriptor)
            + frames.encode({"op": "createTensor", "tensor": 2, "readable": True} | descriptor)
            + frames.encode({"op": "createConstant", "tensor": 3} | descriptor)
            + frames.encode({"op": "write", "tensor": 3}, weights.tobytes())
            + frames.encode(
                {"op": "build", "graph": 4, "constants": {"k": 3}},
                own_adder(random, weights.size).encode(),
            )
        )
        for request_id in range(1, 21):
            x = numbers(random, weights.size)
            socket.send(
                frames.encode({"op": "write", "tensor": 1}, x.tobytes())
                + frames.encode(
                    {"op": "dispatch", "graph": 4, "inputs": {"x": 1}, "outputs": {"y": 2}}
                )
                + frames.encode({"op": "read", "tensor": 2, "id": request_id})
            )
            ((header, payload),) = frames.split(socket.recv())
            is_ours = json.loads(bytes(header)) == {"id": request_id}
            yield is_ours and bytes(payload) == (x + weights).tobytes()


def long_compute(client, random):
    reply = client.post("/v1/compute", json=matmul_chain(1024, 8)).raise_for_status()
    yield reply.json()["outputs"]["y"]["data"] == [1 / 1024]


def repeat(url, story, seed, stop, pause=0):
    """Counts of (story, is right). Every client gives at least one answer, however slow."""
    answers, random = Counter(), np.random.default_rng(seed)
    # Three origins make three clients of the fair queue.
    headers = {"origin": f"http://localhost:{seed % 3 + 1}"}
    limits = httpx.Limits(keepalive_expiry=1)  # well within the server's 5 s
    with httpx.Client(base_url=url, headers=headers, limits=limits, timeout=600) as client:
        while not (answers and stop.wait(pause)):
            for is_right in story(client, random):
                answers[story.__name__, is_right] += 1
                if stop.is_set():
                    break
    return answers


def soak(server, seconds, clients):
    stop, memory, probes = Event(), [], []
    stories = zip(range(clients), cycle([stored_graph, context] * 3 + [one_shot, context]))
    with ThreadPoolExecutor(clients + 1) as pool:
        running = [pool.submit(repeat, server.url, story, n, stop) for n, story in stories]
        running.append(pool.submit(repeat, server.url, long_compute, 0, stop, pause=10))
        try:
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                is_busy = server.metric("webnn_running_job_seconds") > 0.1
                probe = server.client.get("/healthz").raise_for_status()
                probes += [probe.elapsed.total_seconds()] * is_busy
                memory.append(server.memory() - sum(map(server.metric, CACHES)))
                time.sleep(0.25)
        finally:
            stop.set()
    answers = sum((future.result() for future in running), Counter())
    for gauge in ("contexts", "scratch_bytes", "host_bytes", "queue_length"):
        wait_until(lambda gauge=gauge: server.metric(f"webnn_{gauge}") == 0)
    assert server.metric("webnn_device_bytes") == server.metric("webnn_unused_weight_bytes")
    return answers, memory, probes


def main(seconds: float = 300, clients: int = 32):
    with tempfile.TemporaryDirectory() as store, running_server(store, *FLAGS) as server:
        worker = server.worker_pid
        answers, memory, probes = soak(server, seconds, clients)
        restarts = server.worker_pid != worker
        evictions = server.metric("webnn_cache_total", event="eviction")
    wrong = sum(count for (_, is_right), count in answers.items() if not is_right)
    fifths = [np.median(part) / 2**20 for part in np.array_split(memory, 5)]
    print("Right answers:", {name: n for (name, is_right), n in answers.items() if is_right})
    print(f"Wrong answers: {wrong}. Evictions: {evictions:.0f}. Restarted: {restarts}.")
    print("Resident MiB less the caches, by fifths:", *(f"{size:.0f}" for size in fifths))
    print(
        f"/healthz during long jobs, {len(probes)} times: median {1e3 * np.median(probes):.1f} ms, "
        f"slowest {1e3 * max(probes):.0f} ms"
    )
    has_grown = fifths[-1] > fifths[1] * (1 + MOST_GROWTH)  # the first fifth fills the caches
    raise typer.Exit(int(wrong or restarts or has_grown or max(probes) > SLOWEST_PROBE_SECONDS))


if __name__ == "__main__":
    typer.run(main)
