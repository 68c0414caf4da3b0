"""A store as release 0.1.0 wrote it. Every later release must serve it: never write it again."""

import json
from pathlib import Path

import pytest

from tests.servers import running_server
from webnn_server.app.store import open_store

FOLDER = Path(__file__).with_name("format_1")
(BUNDLE,) = FOLDER.glob("*.safetensors")
GRAPH = f"/v1/graphs/{BUNDLE.stem}"
INPUTS = {"inputs": {"x": [[1, 2, 3], [-4, 5, -6]], "n": [1, -1]}}
EXPECTED = {
    "clamped": [10.5, 12.5, 0, 0],
    "sum": ["9007199254740994", 4],
    "dequantized": [-4, 0.5, 3.5],
    "größen": [-2, 1.5],
    "counts": [1, 2],
}


def compute(server, graph=GRAPH):
    response = server.client.post(f"{graph}/compute", json=INPUTS)
    assert response.is_success, response.text
    return {name: output["data"] for name, output in response.json()["outputs"].items()}


def test_a_stored_bundle_is_listed_computed_and_named_but_never_rewritten(location):
    store = open_store(location)
    store._write(BUNDLE.name, [BUNDLE.read_bytes()])  # the file alone: no notes, tally or names
    before = store.entries()
    with running_server(location) as server:
        (listed,) = server.client.get("/v1/graphs").json()["graphs"]
        assert (listed["id"], listed["names"]) == (BUNDLE.stem, [])
        assert server.client.get("/v1/names").json() == {"names": {}}
        assert compute(server) == EXPECTED
        server.client.put("/v1/names/old", json={"id": BUNDLE.stem})
        assert compute(server, "/v1/graphs/old") == EXPECTED
        assert server.client.get("/v1/graphs/old/bundle").content == BUNDLE.read_bytes()
    assert store.entries() == before


@pytest.mark.parametrize("form", ["bundle", "json"])
def test_the_same_graph_keeps_its_id(client, form):
    binary = {"content-type": "application/octet-stream"}
    if form == "bundle":
        response = client.post("/v1/graphs", content=BUNDLE.read_bytes(), headers=binary)
    else:
        response = client.post("/v1/graphs", json=json.loads((FOLDER / "graph.json").read_bytes()))
    assert response.json()["id"] == BUNDLE.stem


def test_a_damaged_copy_is_reported_until_it_is_uploaded_again(tmp_path):
    content = BUNDLE.read_bytes()
    (tmp_path / BUNDLE.name).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with running_server(tmp_path) as server:
        response = server.client.post(f"{GRAPH}/compute", json=INPUTS)
        assert response.status_code == 409
        assert "its SHA-256 is not its id" in response.json()["detail"]
        server.client.post("/v1/graphs", content=(FOLDER / "graph.json").read_bytes())
        assert compute(server) == EXPECTED
