"""Mistakes in a request that could pass unnoticed: keys, the order of arguments, and Accept."""

import re
from itertools import permutations

import pytest

from tests.graphs import document, operand
from tests.service.support import adder, assert_problem, served_in_process, upload
from webnn_server.app.api.access import is_public
from webnn_server.app.api.application import create_app
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.calls import WrittenCall
from webnn_server.app.graph.documents import OperatorDocument
from webnn_server.app.settings import Settings
from webnn_server.ops import OPERATORS

JSON, BINARY = "application/json", "application/octet-stream"


@pytest.fixture(scope="module")
def http(engine, tmp_path_factory):
    settings = Settings(store=str(tmp_path_factory.mktemp("store")))
    with served_in_process(create_app(settings, engine)) as client:
        client.post("/v1/graphs?name=max", json=adder(1)).raise_for_status()  # also a suite's name
        yield client


def operations(http):
    """Each route of the API as a method, a path that exists, and its OpenAPI description."""
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        if not (is_public(path) or path.endswith(".js")):
            for method, operation in methods.items():
                yield method, re.sub(r"{\w+}", "max", path), operation


def test_every_route_refuses_an_unknown_query_key_and_lists_its_own(http):
    routes = list(operations(http))
    assert len(routes) > 20
    for method, path, operation in routes:
        reply = http.request(method, path, params={"names": "x"})
        assert reply.status_code == 422, path
        (listed,) = re.findall(r"the query has 'names'; (?:allowed: ([\w, ]+)|this)", reply.text)
        keys = {each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"}
        assert set(re.findall(r"\w+", listed)) == keys, path


def test_every_json_body_refuses_an_unknown_member(http):
    checked = 0
    for method, path, operation in operations(http):
        if body := operation.get("requestBody", {}).get("content", {}).get(JSON):
            reply = http.request(method, path, json=body["example"] | {"mistyped": 1})
            assert (reply.status_code, "/mistyped is not a known" in reply.text) == (422, True), (
                path
            )
            checked += 1
    assert checked >= 9


@pytest.mark.parametrize(
    "path",
    [
        *("/", "/docs", "/openapi.json", "/console/main.js", "/docs/static/swagger-ui.css"),
        *("/webnn.js", "/webnn.mjs", "/onnxruntime.mjs", "/v1/wpt/max.https.any.js"),
        *("/healthz", "/v2/health/ready"),
    ],
)
def test_pages_scripts_and_probes_take_any_query(http, path):
    assert http.get(f"{path}?token=abc&v=3").is_success


def subtraction(first, second):
    inputs = {"x": operand("float32", [], 5), "y": operand("float32", [], 3)}
    arguments = [{first: "x"}, {"options": {}}, {second: "y"}]
    return document(inputs, {"name": "sub", "arguments": arguments, "outputs": "z"})


def test_a_list_in_another_order_is_refused_with_the_reason(http):
    reply = http.post("/v1/compute", json=subtraction("b", "a"))
    assert_problem(reply, 422, "has b before a, but a list is read by position, as (a, b)")
    assert reply.json()["pointer"] == "/operators/0/arguments/0/b"


@pytest.mark.parametrize("keys", ["ab", "yx", "bc", "aa"])
def test_other_keys_of_a_list_are_only_labels(http, keys):
    assert http.post("/v1/compute", json=subtraction(*keys)).json()["outputs"]["z"]["data"] == [2]


def test_no_operator_takes_its_parameters_in_another_order():
    for name, kind in OPERATORS.items():
        for order in list(permutations(kind.positional))[1:]:
            arguments = [{key: "x"} for key in order]
            with pytest.raises(InvalidError, match="read by position"):
                WrittenCall.read(OperatorDocument(name=name, arguments=arguments, outputs="y"))


@pytest.mark.parametrize(
    ("accept", "given"),
    [
        ("", JSON),
        ("*/*", JSON),
        ("text/html", JSON),
        (f"{BINARY}, {JSON}", JSON),
        (f"{BINARY};q=0", JSON),
        (f"{BINARY};q=0.2, */*;q=0.9", JSON),
        (f"{BINARY}, */*", BINARY),
        (f"{JSON}; q=0.5, {BINARY.upper()}", BINARY),
    ],
)
def test_accept_chooses_the_format(http, accept, given):
    path = f"/v1/graphs/{upload(http, adder(1))}/compute"
    reply = http.post(path, json={"inputs": {"x": 1}}, headers={"accept": accept})
    assert reply.headers["content-type"] == given


def test_a_malformed_accept_is_refused(http):
    headers = {"accept": "octet-stream"}
    reply = http.post("/v1/graphs/max/compute", json={"inputs": {"x": 1}}, headers=headers)
    assert_problem(reply, 400, "Accept is 'octet-stream'")
