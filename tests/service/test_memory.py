"""The limits follow the machine's memory, and too much work is refused before it runs out."""

import json
from concurrent.futures import ThreadPoolExecutor, wait

import httpx
import numpy as np
import psutil
import pytest

from tests.graphs import call, document, operand
from tests.importer.models import from_text
from tests.polyfill.sockets import raw_context
from tests.servers import running_server
from tests.service.support import BINARY, adder, assert_problem, compute, upload
from webnn_server.app import machine
from webnn_server.app.engine import headroom
from webnn_server.app.settings import SHADER_BYTES, Limits

MIB, GIB = 1 << 20, 1 << 30


@pytest.mark.parametrize(
    ("cgroups", "files"),
    [
        ("0::/\n", {"memory.max": GIB}),
        ("0::/a/b\n", {"a/b/memory.max": "max", "a/memory.max": GIB}),
        ("5:cpu:/\n4:memory:/docker/x\n", {"memory/memory.limit_in_bytes": GIB}),
    ],
    ids=["container", "parent", "v1"],
)
def test_a_containers_limit_is_found(monkeypatch, tmp_path, cgroups, files):
    for name, limit in {"cgroup": cgroups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}".strip() + "\n")
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    assert machine.total_memory.__wrapped__() == GIB


@pytest.mark.parametrize("memory", [2 * GIB, 8 * GIB, 64 * GIB])
def test_the_defaults_add_up_to_less_than_the_memory(memory):
    limits = Limits(max_memory_bytes=memory).for_adapter("CPU")
    host = 2.5 * limits.max_host_bytes  # with the margin for other clients, and the two caches
    total = limits.max_device_bytes + host + limits.max_pipelines * SHADER_BYTES
    assert 0.75 * memory < total < memory - 256 * MIB


def test_a_compile_stops_when_the_memory_runs_out(serve, monkeypatch):
    client = serve(max_memory_bytes=2 * GIB)
    monkeypatch.setattr(headroom, "resident_bytes", lambda pid: 0)
    graph_id = upload(client, adder(1))
    monkeypatch.setattr(headroom, "_MEASUREMENT_SECONDS", 0)
    monkeypatch.setattr(headroom, "resident_bytes", lambda pid: 2 * GIB)
    assert_problem(client.post("/v1/graphs", json=adder(2)), 503, "--max-memory-bytes")
    assert compute(client, graph_id) == [2] * 4
    assert client.delete(f"/v1/graphs/{graph_id}").is_success


def negation(mebibytes):
    return document({"x": operand("float32", [mebibytes << 18], 1)}, call("neg", "y", input="x"))


def large_replies(client, number):
    for mebibytes in 100, 300, 900:
        accept = {"accept": BINARY["content-type"]}
        with client.stream(
            "POST", "/v1/compute", json=negation(mebibytes), headers=accept
        ) as reply:
            for _ in reply.iter_raw():
                pass
            yield reply.status_code


def full_context(client, number):
    """Fill tensors and constants until both are refused."""
    data, descriptor = bytes([number]) * (8 * MIB), {"dataType": "uint8", "shape": [64 * MIB]}
    with raw_context(client, client.headers["origin"]) as context:
        for handle in range(40):
            op = (
                {"op": "createConstant"} if handle % 2 else {"op": "createTensor", "writable": True}
            )
            reply, _ = context.ask(tensor=handle, descriptor=descriptor, **op)
            yield (status := reply.get("error", {}).get("status", 200))
            for offset in range(0, 64 * MIB, len(data)) if status == 200 else ():
                context.ask("write", data, tensor=handle, offset=offset)


def swelling_import(client, number):
    limits = {"a": np.array(number), "b": np.array(4 * 10**7), "c": np.array(1)}
    model = from_text("g () => (y) { y = Range(a, b, c) }", **limits).SerializeToString()
    yield client.post("/v1/imports", files={"model": model}).status_code


def long_json(client, number):
    body = json.dumps(adder(1, 4 * MIB, data=[0.5] * (4 * MIB)))
    yield client.post("/v1/compute", content=body).status_code


def test_in_two_gibibytes_too_much_work_is_refused_and_the_rest_is_done(tmp_path):
    stories, peak = [large_replies, full_context, swelling_import, long_json] * 2, 0

    def tell(number):
        headers = {"origin": f"http://localhost:{number + 1}"}
        with httpx.Client(base_url=server.url, headers=headers, timeout=600) as client:
            return list(stories[number](client, number))

    with (
        running_server(tmp_path, "--max-memory-bytes=2GiB") as server,
        ThreadPoolExecutor(len(stories)) as pool,
    ):
        worker, processes = server.worker_pid, psutil.Process(server.process.pid)
        running = [pool.submit(tell, number) for number in range(len(stories))]
        while wait(running, 0.02).not_done:
            family = [processes, *processes.children(recursive=True)]
            peak = max(peak, sum(machine.resident_bytes(each.pid) for each in family))
        statuses = {status for future in running for status in future.result()}
        assert {200, 413, 503} <= statuses <= {200, 201, 413, 503}
        assert GIB < peak < 2 * GIB
        assert server.worker_pid == worker
        assert compute(server.client, upload(server.client, adder(1))) == [2] * 4
