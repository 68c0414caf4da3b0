"""Faults cost only what is in flight, and no acknowledged graph is lost."""

import asyncio
import json
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import pytest

from tests.graphs import call, document, operand
from tests.polyfill.sockets import raw_context
from tests.servers import run_command, running_server
from tests.service.holders import Page, expected
from tests.service.support import (
    BINARY,
    adder,
    adder_bundle,
    assert_problem,
    begin_post,
    compute,
    device_held,
    matmul_chain,
    post_compute,
    ramp,
    read_reply,
    sample,
    upload,
    wait_until,
)
from webnn_server.app.conformance.formats import BUILT_IN
from webnn_server.app.service import supervisor

ENDLESS = matmul_chain(2048, 200)
ENDLESS_BOXES = document(
    {
        "input": operand("float32", [1, 64, 1000, 1000], 1),
        "boxes": operand("float32", [500, 4], [0, 0, 1000, 1000] * 500),
        "batchIndices": operand("int32", [500], 0),
    },
    call("roiAlign", "y", input="input", boxes="boxes", batchIndices="batchIndices"),
    extensions=True,
)
NO_WORK_LIMIT = "--max-work=1e18"


def wait_for_new_worker(server, old):
    def is_replaced():
        with suppress(httpx.TransportError):
            return server.client.get("/readyz").is_success and server.worker_pid != old

    wait_until(is_replaced)


def stored_ids(server):
    return {graph["id"] for graph in server.client.get("/v1/graphs").json()["graphs"]}


def is_refused(url):
    address = httpx.URL(url)
    try:
        socket.create_connection((address.host, address.port)).close()
    except ConnectionError:
        return True
    return False


def test_an_abort_during_a_compute_costs_only_that_request(tmp_path):
    with running_server(tmp_path, NO_WORK_LIMIT) as server, ThreadPoolExecutor() as pool:
        client, worker = server.client, server.worker_pid
        graph_id, endless = upload(client, adder(1)), upload(client, ENDLESS)
        doomed = pool.submit(
            client.post, f"/v1/graphs/{endless}/compute", json={"inputs": {"m0": 0}}
        )
        wait_until(lambda: server.metric("webnn_running_job_seconds") > 0.2)
        assert client.get("/healthz").is_success and not doomed.done()
        os.kill(worker, signal.SIGABRT)  # as wgpu does
        assert isinstance(doomed.exception(), httpx.TransportError)
        wait_for_new_worker(server, worker)
        assert compute(client, graph_id) == [2] * 4
        assert stored_ids(server) == {graph_id, endless}


@pytest.mark.parametrize("phase", ["receiving", "storing"])
def test_a_kill_during_an_upload_leaves_the_store_whole(tmp_path, phase):
    weights = ramp(6 << 20)
    bundle = adder_bundle(weights)
    with running_server(tmp_path) as server:
        graph_id, worker = upload(server.client, adder(1)), server.worker_pid
        before = set(tmp_path.iterdir()) - {tmp_path / ".lock"}
        sent = bundle[: len(bundle) // 2] if phase == "receiving" else bundle
        with begin_post(server.url, "/v1/graphs", len(bundle), sent, BINARY):
            # With no pause in this loop, the kill nearly always comes in the middle of the write.
            while phase == "storing" and set(tmp_path.iterdir()) - {tmp_path / ".lock"} == before:
                pass
            os.kill(worker, signal.SIGKILL)
        wait_for_new_worker(server, worker)
        survivors = stored_ids(server)
        assert not list(tmp_path.glob(".partial*"))
        assert compute(server.client, graph_id) == [2] * 4
        retried = upload(server.client, bundle)
        assert survivors - {retried} == {graph_id}


def test_a_job_past_its_deadline_is_stopped_and_nothing_else_is(tmp_path):
    flags = NO_WORK_LIMIT, "--deadline-seconds=2"
    with (
        running_server(tmp_path, *flags) as server,
        raw_context(server.client) as bystander,
        raw_context(server.client) as offender,
    ):
        client, worker, page = server.client, server.worker_pid, Page(bystander)
        graph, endless = page.build(0, 2), upload(client, ENDLESS)
        overdue = client.post(f"/v1/graphs/{endless}/compute", json={"inputs": {"m0": 0}})
        assert_problem(overdue, 413, "--deadline-seconds")

        overdue = client.post("/v1/compute", json=ENDLESS_BOXES)
        assert_problem(overdue, 413, "--deadline-seconds")

        offender.ask("load", graph=1, stored=endless)
        zeros = {"m0": {"dataType": "float32", "shape": [2048, 2048], "repeated": True}}
        reply, _ = offender.ask("compute", bytes(4), graph=1, inputs=zeros, keep={"y": 2})
        assert "--deadline-seconds" in reply["error"]["message"]
        for each in Page(offender, first_handle=2), page:
            np.testing.assert_array_equal(each.run(each.build(0, 2), 2), expected(0, 2))
        np.testing.assert_array_equal(page.run(graph, 2), expected(0, 2))
        assert server.worker_pid == worker


def test_a_slice_that_does_not_return_gives_the_device_up(serve):
    client = serve()
    engine, graph_id = client.services.engine, upload(client, adder(1))
    with device_held(engine), ThreadPoolExecutor() as pool:
        waiting = pool.submit(post_compute, client, graph_id)
        wait_until(lambda: sample(client, "webnn_queue_length"))
        engine.scheduler.check_for_hang(0)
        assert_problem(waiting.result(), 503, "without a pause")
        assert_problem(client.get("/readyz"), 503, "restarting")


def test_what_breaks_after_the_start_does_not_end_the_server(tmp_path):
    suite = tmp_path / "mine.json"
    suite.write_bytes((BUILT_IN / "relu.json").read_bytes())
    with running_server(tmp_path / "store", "--fixtures", suite) as server:
        graph_id, worker = upload(server.client, adder(1)), server.worker_pid
        suite.unlink()
        os.kill(worker, signal.SIGKILL)
        wait_until(lambda: server.log.read_text().count("no .json fixture") >= 2)
        suite.write_text('{"tests": [')
        wait_for_new_worker(server, worker)
        assert compute(server.client, graph_id) == [2] * 4


@pytest.mark.parametrize("launcher", [["setsid"], ["setsid", "nohup"]], ids=["plain", "nohup"])
def test_closing_the_terminal_stops_the_server_but_for_nohup(tmp_path, launcher):
    # The tests themselves may have been started with the signal ignored.
    launcher = ["env", "--default-signal=HUP", *launcher]
    with running_server(tmp_path, launcher=launcher) as server:
        worker, body = server.worker_pid, json.dumps(adder(1, data=1)).encode()
        with begin_post(server.url, "/v1/compute", len(body)) as unfinished:
            assert server.client.get("/healthz").is_success
            os.killpg(server.process.pid, signal.SIGHUP)
            if "nohup" not in launcher:
                wait_until(lambda: is_refused(server.url))
            unfinished.sendall(body)
            assert read_reply(unfinished).is_success
        if "nohup" in launcher:
            with pytest.raises(subprocess.TimeoutExpired):
                server.process.wait(1)
            assert server.worker_pid == worker
        else:
            assert server.process.wait(60) == 0


def test_on_windows_the_worker_avoids_the_proactor_loop(monkeypatch):
    class Server:
        async def serve(self, sockets):
            self.loop = asyncio.get_running_loop()

    monkeypatch.setattr(supervisor.platform, "system", lambda: "Windows")
    supervisor._serve(server := Server(), None)
    assert isinstance(server.loop, asyncio.SelectorEventLoop)


def test_a_lost_device_is_not_ready(serve):
    client = serve()
    engine, graph_id = client.services.engine, upload(client, adder(1))
    engine.submit(engine.device.handle.destroy).result()
    assert_problem(post_compute(client, graph_id), 503, "device is lost")
    assert_problem(client.get("/readyz"), 503, "device is lost")
    assert client.get("/healthz").is_success


def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path):
    # The small disk exists only in the server's own mount namespace.
    script = 'mount -t tmpfs -o size=3m store "$0" && exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    if subprocess.run(["sh", "-c", '"$@"', "-", *launcher, "true"]).returncode:
        pytest.skip("needs user namespaces, to mount a small disk")
    with running_server(tmp_path, launcher=launcher) as server:
        client, worker = server.client, server.worker_pid
        first = upload(client, adder_bundle(ramp(1 << 19)))
        for size in (1 << 19, 1 << 21):  # fails while storing, and while receiving
            response = client.post(
                "/v1/graphs", content=adder_bundle(ramp(size, 1)), headers=BINARY
            )
            assert_problem(response, 507, "No space left")
        small = upload(client, adder(1))
        os.kill(worker, signal.SIGKILL)
        wait_for_new_worker(server, worker)
        assert stored_ids(server) == {first, small}
        assert compute(client, first)[-1] == 1 << 19
        client.delete(f"/v1/graphs/{first}")
        upload(client, adder_bundle(ramp(1 << 19, 1)))


@pytest.mark.parametrize("place", [20, -1], ids=["header", "weights"])
def test_a_corrupt_bundle_is_reported_not_computed(serve, engine, tmp_path, place):
    bundle = adder_bundle(ramp(4))
    uploader, client = serve(engine), serve()
    graph_id, sound = upload(uploader, bundle), upload(uploader, adder(1))
    file = tmp_path / f"{graph_id}.safetensors"
    damaged = bytearray(file.read_bytes())
    damaged[place] ^= 0x80
    file.write_bytes(damaged)
    assert_problem(post_compute(client, graph_id), 409, "corrupt")
    listed = {graph["id"]: "error" in graph for graph in client.get("/v1/graphs").json()["graphs"]}
    assert listed == {sound: False, graph_id: place > 0}
    upload(client, bundle)
    assert compute(client, graph_id) == [1, 2, 3, 4]


def test_sigterm_finishes_what_has_begun_and_refuses_the_rest(tmp_path):
    body = json.dumps(adder(1, data=2)).encode()
    with (
        running_server(tmp_path) as server,
        begin_post(server.url, "/v1/compute", len(body), body[:9]) as connection,
    ):
        wait_until(lambda: server.metric("webnn_requests_in_progress") == 1)
        server.process.terminate()
        wait_until(lambda: is_refused(server.url))
        connection.sendall(body[9:])
        assert read_reply(connection).json()["outputs"]["y"]["data"] == [3] * 4
        assert server.process.wait() == 0
        assert "Traceback" not in server.log.read_text()


def test_a_request_that_outlasts_the_drain_is_told_to_retry(tmp_path):
    with (
        running_server(tmp_path, "--drain-seconds=1") as server,
        begin_post(server.url, "/v1/compute", 100, b"{") as connection,
    ):
        wait_until(lambda: server.metric("webnn_requests_in_progress") == 1)
        server.process.terminate()
        assert_problem(read_reply(connection), 503, "--drain-seconds")
        assert server.process.wait() == 0
        assert "Traceback" not in server.log.read_text()


def test_the_port_is_the_servers_only_while_it_lives(tmp_path):
    with running_server(tmp_path) as server:
        second = run_command("serve", "--port", httpx.URL(server.url).port, "--store", tmp_path)
        assert second.returncode == 1 and "already in use" in second.stderr
        server.process.kill()
        wait_until(lambda: is_refused(server.url))
