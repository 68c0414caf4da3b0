"""Names over HTTP. tests/deploy/test_names.py has what each kind of store promises."""

import errno
import hashlib
import json
import threading
from http.client import HTTPConnection

import pytest

from tests.graphs import call, document, operand
from tests.importer.models import from_text
from tests.service.support import (
    adder,
    adder_bundle,
    assert_problem,
    begin_post,
    compute,
    post_compute,
    ramp,
    read_reply,
    upload,
    wait_until,
)
from webnn_server.app.store import open_store

GUEST = {"origin": "https://demo.example"}


@pytest.fixture
def client(serve, engine):
    return serve(engine, allow_origin=[GUEST["origin"]])


def named(client, name, graph):
    response = client.post("/v1/graphs", params={"name": name}, json=graph)
    assert response.status_code == 201, response.text
    assert name in response.json()["names"]
    return response.json()["id"]


def point(client, name, graph_id, **more):
    return client.put(f"/v1/names/{name}", json={"id": graph_id}, **more)


def names(client):
    return client.get("/v1/names").json()["names"]


def test_a_name_is_removed_only_from_the_graph_that_the_request_gives(client):
    old, new = named(client, "moved", adder(1)), named(client, "moved", adder(2))
    assert_problem(client.delete(f"/v1/names/moved?id={old}"), 409, f"another graph, {new}")
    assert names(client) == {"moved": new}
    assert client.delete(f"/v1/names/moved?id={new}").status_code == 204
    assert_problem(client.delete(f"/v1/names/moved?id={new}"), 404, "no graph has the name")


def test_a_name_works_wherever_an_id_does(client):
    graph_id = named(client, "Add-1.0_b", adder(1))
    for method, route, body in (
        ("GET", "", None),
        ("GET", "/plan", None),
        ("GET", "/bundle", None),
        ("POST", "/compute", {"inputs": {"x": 1}}),
        ("POST", "/shapes", {"inputs": {"x": [4]}}),
    ):
        by_name, by_id = (
            client.request(method, f"/v1/graphs/{key}{route}", json=body)
            for key in ("Add-1.0_b", graph_id)
        )
        assert (by_name.status_code, by_name.content) == (200, by_id.content)
    assert client.post("/v1/graphs/Add-1.0_b/profile", json={"inputs": {"x": 1}}).is_success
    assert point(client, "alias", "Add-1.0_b").json()["names"] == ["Add-1.0_b", "alias"]
    assert client.get("/v1/graphs").json()["graphs"] == [client.get("/v1/graphs/alias").json()]
    assert client.delete("/v1/graphs/alias?name=Add-1.0_b").status_code == 204
    assert_problem(post_compute(client, "Add-1.0_b"), 404, "no graph has the name 'Add-1.0_b'")
    assert client.post("/v1/graphs", json=adder(1)).json()["names"] == []


def test_deleting_needs_every_name_of_the_graph(client):
    graph_id = named(client, "mine", adder(1))
    assert named(client, "theirs", adder(1)) == graph_id
    for target in ("mine", graph_id, f"{graph_id}?name=mine", "mine?name=mine&name=unrelated"):
        refusal = client.delete(f"/v1/graphs/{target}")
        assert_problem(refusal, 409, "?name=mine&name=theirs")
        assert refusal.json()["names"] == ["mine", "theirs"]
    assert compute(client, "mine") == compute(client, "theirs") == [2] * 4
    unrelated = named(client, "unrelated", adder(2))
    assert client.delete(f"/v1/graphs/{graph_id}?name=mine&name=theirs&name=unrelated").is_success
    assert names(client) == {"unrelated": unrelated}
    assert client.delete("/v1/graphs/unrelated").is_success
    assert client.get("/v1/graphs").json() == {"graphs": []}


def naming_request(client, route):
    """A request that would point `prod` at another graph, and the store's last step before that."""
    if route == "name":
        body = {"id": upload(client, adder(2))}
        return client.build_request("PUT", "/v1/names/prod", json=body), "entry"
    if route == "import":
        model = from_text("g (float[n] x) => (y) { y = Neg(x) }").SerializeToString()
        return client.build_request("POST", "/v1/imports?name=prod", files={"model": model}), "put"
    # After a body this large, the server has stopped reading the socket.
    graph = document({"x": operand("float32", ["n"])}, call("neg", "y", input="x"))
    body = json.dumps(graph) + " " * (1 << 20 if route == "large graph" else 0)
    return client.build_request("POST", "/v1/graphs?name=prod", content=body), "put"


@pytest.mark.parametrize("route", ["graph", "large graph", "import", "name"])
def test_no_name_moves_for_a_client_that_has_gone(client, route, monkeypatch):
    live, store = named(client, "prod", adder(1)), client.services.catalog.store
    request, step = naming_request(client, route)
    monkeypatch.setattr("webnn_server.app.api.admission._WATCH_AFTER_SECONDS", 3600)
    connection, has_left = HTTPConnection(request.url.host, request.url.port), threading.Event()
    proceed, is_sent = getattr(store, step), threading.Event()

    def leave_then_proceed(*arguments):
        is_sent.wait()
        connection.close()
        has_left.set()
        return proceed(*arguments)

    monkeypatch.setattr(store, step, leave_then_proceed)
    target = request.url.raw_path.decode()
    connection.request(request.method, target, request.read(), request.headers)
    is_sent.set()
    wait_until(lambda: has_left.is_set() and not client.services.ledger.total.requests)
    assert names(client) == {"prod": live}


@pytest.mark.parametrize("step", ["get", "_write"])
def test_an_upload_outlasts_a_deletion_by_another_server(client, tmp_path, step, monkeypatch):
    graph_id, stored_names = upload(client, adder(1)), client.services.catalog.store.names
    proceed = getattr(stored_names, step)

    def delete_then_proceed(*arguments):
        monkeypatch.undo()
        open_store(str(tmp_path)).delete(graph_id)
        return proceed(*arguments)

    monkeypatch.setattr(stored_names, step, delete_then_proceed)
    assert named(client, "m", adder(1)) == graph_id
    assert names(client) == {"m": graph_id}
    assert compute(client, "m") == [2] * 4


def test_replicas_agree_at_once(client, serve, engine):
    other, first = serve(engine), named(client, "m", adder(1))
    assert compute(other, "m") == [2] * 4
    second = named(client, "m", adder(2))
    assert (compute(other, "m"), names(other)) == ([3] * 4, {"m": second})
    assert point(other, "m", first).status_code == 200
    assert compute(client, "m") == [2] * 4
    assert other.delete("/v1/names/m").status_code == 204
    assert_problem(post_compute(client, "m"), 404, "no graph has the name")
    assert_problem(client.delete("/v1/names/m"), 404, "no graph has the name")
    assert compute(client, first) == [2] * 4


def test_a_request_under_way_finishes_on_the_old_graph(client, monkeypatch):
    named(client, "m", adder(1))
    catalog, begun = client.services.catalog, []
    find, body = catalog.find, json.dumps({"inputs": {"x": 1}}).encode()
    monkeypatch.setattr(catalog, "find", lambda key: (begun.append(key), find(key))[1])
    with begin_post(client.base_url, "/v1/graphs/m/compute", len(body), body[:5]) as connection:
        wait_until(lambda: begun)
        named(client, "m", adder(10))
        connection.sendall(body[5:])
        assert read_reply(connection).json()["outputs"]["y"]["data"] == [2] * 4
    assert compute(client, "m") == [11] * 4


@pytest.mark.parametrize("name", ["", "-a", ".a", "a b", "a/b", "a\0", "é", "a" * 64, "!a"])
def test_a_bad_name_is_refused_before_anything_is_stored(client, name):
    response = client.post("/v1/graphs", params={"name": name}, json=adder(1))
    assert_problem(response, 422, "1 to 63 of")
    assert client.get("/v1/graphs").json() == {"graphs": []}
    assert_problem(point(client, name.replace("\0", "%00"), "0" * 64), 422, "1 to 63 of")


def test_a_refused_change_leaves_the_name_as_it_was(client):
    graph_id = named(client, "a" * 63, adder(1))
    assert_problem(point(client, "a" * 63, "0" * 64), 404, "no graph has the id")
    assert_problem(point(client, "a" * 63, 7), 422, "/id is 7")
    assert client.post("/v1/graphs", params={"name": "a" * 63}, json={}).status_code == 422
    assert names(client) == {"a" * 63: graph_id}


@pytest.mark.parametrize("size", [4, 600_000])
def test_the_bundle_is_the_stored_file(client, size):
    graph_id = upload(client, adder_bundle(ramp(size)))
    response = client.get(f"/v1/graphs/{graph_id}/bundle")
    assert hashlib.sha256(response.content).hexdigest() == graph_id
    assert response.headers["content-length"] == str(len(response.content))


@pytest.mark.parametrize("origin", [GUEST["origin"], "http://localhost:1"])
def test_a_guest_page_computes_by_name_and_can_neither_learn_nor_change_names(client, origin):
    graph_id, unnamed = named(client, "secret", adder(1)), upload(client, adder(2))
    assert point(client, "public", graph_id).is_success
    client.headers["origin"] = origin
    assert compute(client, "public") == [2] * 4
    for told in (
        client.get("/v1/graphs/public"),
        client.get(f"/v1/graphs/{graph_id}"),
        client.post("/v1/graphs", json=adder(1)),
        client.get("/metrics"),
    ):
        assert told.is_success and "secret" not in told.text
    for refused in (
        client.get("/v1/names"),
        client.get("/v1/usage"),
        point(client, "public", unnamed),
        client.delete("/v1/names/public"),
        client.delete("/v1/names/absent"),
        client.post("/v1/graphs?name=public", json=adder(3)),
        *(client.delete(f"/v1/graphs/{key}") for key in ("public", graph_id)),
        client.delete("/v1/graphs/public?name=secret"),
        *(client.get(f"/v1/graphs/{key}/bundle") for key in ("public", graph_id)),
        client.get("/v1/graphs/public/plan"),
        client.post(f"/v1/graphs/{graph_id}/profile", json={"inputs": {"x": 1}}),
    ):
        assert_problem(refused, 403, "a page from another origin may not")
        assert "secret" not in refused.text
    assert client.get(f"/v1/graphs/{unnamed}/bundle").is_success
    assert client.get(f"/v1/graphs/{unnamed}/plan").is_success
    assert client.delete(f"/v1/graphs/{unnamed}").is_success
    del client.headers["origin"]
    assert names(client) == {"public": graph_id, "secret": graph_id}
    assert len(client.get("/v1/graphs").json()["graphs"]) == 1


def test_a_name_in_use_outlasts_an_outage_which_lets_no_guest_delete(client, monkeypatch):
    graph_id = named(client, "m", adder(1))
    assert compute(client, "m") == [2] * 4

    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(client.services.catalog.store.names, "_read", fail)
    assert compute(client, "m") == [2] * 4
    assert_problem(post_compute(client, "other"), 503, "the store cannot be read")
    assert_problem(client.delete(f"/v1/graphs/{graph_id}", headers=GUEST), 503, "cannot be read")
