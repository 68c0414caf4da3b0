"""Metrics, logs and timings."""

import json
import logging
import re

import pytest

from tests.service.support import adder, assert_problem, compute, post_compute, upload, wait_until
from webnn_server.app.service.logs import LineFormatter


def test_metrics_count_requests_by_route_and_follow_the_device(server, client):
    labels = {"route": "/v1/graphs/{id}/compute", "status": "200"}
    graph_id = upload(client, adder(0.125, 1000))
    before = server.metric("webnn_requests_total", **labels)
    hits = server.metric("webnn_cache_total", cache="graphs", event="hit")
    compute(client, graph_id)
    assert server.metric("webnn_requests_total", **labels) == before + 1
    assert server.metric("webnn_cache_total", cache="graphs", event="hit") == hits + 1
    assert server.metric("webnn_device_seconds_sum") > 0
    loaded = server.metric("webnn_device_bytes")
    client.delete(f"/v1/graphs/{graph_id}")
    assert server.metric("webnn_device_bytes") <= loaded - 8000


def test_a_client_cannot_make_new_series(client):
    client.request("PROPFIND", "/made-up")
    client.get("/v1/graphs/made-up")
    assert not re.search("made-up|PROPFIND", client.get("/metrics").text)


def test_server_timing_has_each_phase(client):
    header = client.post("/v1/compute", json=adder(1, data=1)).headers["server-timing"]
    times = {name: float(time) for name, time in re.findall(r"(\w+);dur=([\d.]+)", header)}
    assert set(times) == {"compile", "queue", "device", "total"}
    assert 0 < times["device"] < times["total"]


@pytest.mark.parametrize(
    ("given", "is_kept"), [("trace-17.a", True), ('a "b"', False), ("", False)]
)
def test_a_request_is_logged_under_its_id(server, client, given, is_kept):
    response = client.get("/v1/graphs/a%0Ab", headers={"x-request-id": given})
    request_id = response.headers["x-request-id"]
    assert request_id and (request_id == given) == is_kept
    wait_until(lambda: request_id in server.log.read_text())
    (line,) = (line for line in server.log.read_text().splitlines() if request_id in line)
    expected = {"method": "GET", "path": "/v1/graphs/a\nb", "status": 404, "request_id": request_id}
    assert expected.items() <= json.loads(line).items()


def test_a_clients_text_stays_on_its_line_in_the_text_log():
    record = logging.makeLogRecord({"msg": "a\nb\x1b", "fields": {"path": "/c\nd"}})
    assert LineFormatter(as_json=False).format(record).endswith(r'a\nb\u001b path="/c\nd"')


def test_an_internal_error_is_logged_and_not_shown(serve, engine, monkeypatch, caplog):
    client = serve(engine)
    monkeypatch.setattr(client.services.catalog, "resolve", lambda _: {}["private"])
    response = post_compute(client, "x")
    assert_problem(response, 500, "X-Request-ID")
    assert response.headers["x-request-id"]
    assert "private" in caplog.text and "private" not in response.text
