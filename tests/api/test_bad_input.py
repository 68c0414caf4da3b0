import json

import numpy as np
import onnx.parser
import pytest
import safetensors.numpy

from tests.api.test_graphs import BINARY, MAX, create, identity_of
from tests.graphs import call, document, operand

X = {"x": operand("float32", [2, 3], 0)}


def problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()


@pytest.mark.parametrize(
    ("graph", "pointer", "cause"),
    [
        ([], "", "should be an object"),
        ({"inputs": {}}, "", "lacks 'operators'"),
        (document(X, call("rellu", "y", input="x")), "/operators/0/name", "did you mean relu?"),
        (document(X, call("Relu", "y", input="x")), "/operators/0/name", "did you mean relu?"),
        (document(X, call("MAX_POOL", "y", input="x")), "/operators/0/name", "mean maxPool2d?"),
        (
            document(X, call("elu", "y", input="x", options={"alfa": 1})),
            "/operators/0/arguments/options/alfa",
            "allowed: label, alpha",
        ),
        (
            document(X, call("elu", "y", input="x", options={"alpha": "big"})),
            "/operators/0/arguments/options/alpha",
            "alpha is 'big'",
        ),
        (document(X, call("softmax", "y", input="x")), "/operators/0/arguments", "axis is missing"),
        (
            document(X, call("softmax", "y", input="x", axis=1.5)),
            "/operators/0/arguments/axis",
            "axis is 1.5",
        ),
        (
            document(X, call("reshape", "y", input="x", newShape=[6, -1])),
            "/operators/0/arguments/newShape/1",
            "newShape[1] is -1",
        ),
        (
            document(X, call("relu", "y", input="z"), call("relu", "z", input="x")),
            "/operators/0/arguments/input",
            "'z' is not an input",
        ),
        (document(X, call("relu", "x", input="x")), "/operators/0/outputs", "'x' is defined twice"),
        (
            document(X, call("relu", ["y", "z"], input="x")),
            "/operators/0/outputs",
            "it must have 1",
        ),
        (
            document(X, call("relu", "y", input="x"), outputs=["z"]),
            "/outputs/0",
            "no operator gives",
        ),
        (
            document(X, call("relu", "y", input="x"), outputs=["x"]),
            "/outputs/0",
            "through identity",
        ),
        (
            document(X, call("logicalNot", "y", a="x")),
            "/operators/0/arguments/a",
            "a is float32; allowed: uint8",
        ),
        (document(X, call("cosh", "y", input="x")), "/operators/0/name", '"extensions": true'),
        (
            document(X, call("cast", "y", input="x", dataType="bool")),
            "/operators/0/outputs",
            '"extensions": true',
        ),
        (identity_of("int16", [1], 0), "/inputs/x/descriptor", '"extensions": true'),
        (identity_of("float32", [0], []), "/inputs/x/descriptor", '"extensions": true'),
        (identity_of("float64", [1], 0), "/inputs/x/descriptor/dataType", "'float64'"),
        (identity_of("float32", [1] * 9, 0), "/inputs/x/descriptor", "rank 9"),
        (identity_of("float32", [2**30], 0), "/inputs/x/descriptor", "maxTensorByteLength"),
        (identity_of("float32", [2]), "/inputs/x", "has no data"),
        (identity_of("float32", [2], [1, 2, 3]), "/inputs/x/data", "has 3 values"),
        (identity_of("float32", [2, 2], [[1], [2, 3, 4]]), "/inputs/x/data", "depth 1"),
        (identity_of("uint8", [2], [1, 256]), "/inputs/x/data", "value 1 is 256"),
        (identity_of("int4", [1], [8]), "/operators/0/arguments/input", "input is int4"),
        (identity_of("int32", [1], [1.5]), "/inputs/x/data", "value 0 is 1.5"),
        (identity_of("int32", [1], ["NaN"]), "/inputs/x/data", "holds integers"),
        (identity_of("int64", [1], [2.0**60]), "/inputs/x/data", "as a decimal string"),
        (identity_of("float16", [1], [1e5]), "/inputs/x/data", "ends at ±65504"),
        (identity_of("float32", [2], [1, None]), "/inputs/x/data", "value 1 is null"),
        (identity_of("float32", [1], [True]), "/inputs/x/data", "value 0 is true"),
    ],
)
def test_an_invalid_graph_gets_its_place_and_cause(client, graph, pointer, cause):
    error = problem(client.post("/v1/compute", json=graph), 422)
    assert (error["name"], error["pointer"]) == ("TypeError", pointer)
    assert cause in error["detail"]


def test_a_detail_starts_with_the_label(client):
    graph = document(
        X | {"m": operand("float32", [4])},
        call("max", "y", a="x", b="m", options={"label": "attn_mask"}),
    )
    detail = problem(client.post("/v1/graphs", json=graph), 422)["detail"]
    assert detail == "[attn_mask] max: shapes [2, 3] and [4] do not broadcast"


@pytest.mark.parametrize("body", [b"", b'{"inputs": ', b"\xff\xfe\xfd", b"{'inputs': {}}"])
def test_broken_json_is_unreadable(client, body):
    assert "JSON" in problem(client.post("/v1/graphs", content=body), 400)["detail"]


def test_broken_json_is_quoted_where_it_breaks(client):
    detail = problem(client.post("/v1/graphs", content=b"{\n// note\n}"), 400)["detail"]
    assert "line 2 column 1" in detail
    assert "found '// note" in detail


@pytest.mark.parametrize("number", ["1e999", "-1e999", "1" + "0" * 400])
def test_a_number_that_no_type_holds_is_not_taken_as_infinity(client, number):
    body = json.dumps(identity_of("float32", [1], [7.5])).replace("7.5", number)
    assert "no type holds" in problem(client.post("/v1/compute", content=body), 422)["detail"]


def test_a_name_in_another_unicode_form_is_explained(client):
    composed, decomposed = "\u00f6", "o\u0308"
    inputs = {composed: operand("float32", [1], 0)}
    stored = create(client, document(inputs, call("relu", "y", input=composed)))
    for path, body in [
        ("/v1/graphs", document(inputs, call("relu", "y", input=decomposed))),
        ("/v1/graphs", document(X, call("relu", composed, input="x"), outputs=[decomposed])),
        (f"{stored}/compute", {"inputs": {decomposed: [1]}}),
    ]:
        assert "Unicode normalization" in problem(client.post(path, json=body), 422)["detail"]


def test_an_input_defined_twice_is_refused(client):
    twice = json.dumps(MAX).replace('"floor": {', '"x": {')
    assert (
        "'x' is defined twice" in problem(client.post("/v1/graphs", content=twice), 422)["detail"]
    )


@pytest.mark.parametrize(
    ("inputs", "pointer", "cause"),
    [
        ({}, "/inputs", "'x', float32 [2, 3], has no data"),
        ({"x": 0, "floor": 0}, "/inputs/floor", "no input 'floor'"),
        ({"x": [1]}, "/inputs/x", "needs 6"),
        ({"x": operand("int32", [2, 3], 0)}, "/inputs/x/descriptor", "takes float32 [2, 3]"),
    ],
)
def test_wrong_inputs_get_their_place_and_cause(client, inputs, pointer, cause):
    error = problem(client.post(f"{create(client, MAX)}/compute", json={"inputs": inputs}), 422)
    assert error["pointer"] == pointer
    assert cause in error["detail"]


def test_every_truncation_of_a_safetensors_file_is_unreadable(client):
    whole, path = safetensors.numpy.save({"x": np.zeros((2, 3), np.float32)}), create(client, MAX)
    for length in range(len(whole)):
        for route in f"{path}/compute", "/v1/graphs":
            response = client.post(route, content=whole[:length], headers={"content-type": BINARY})
            assert "safetensors" in problem(response, 400)["detail"]


@pytest.mark.parametrize(
    ("tensors", "metadata", "cause"),
    [
        ({}, None, "metadata key 'graph'"),
        ({}, {"graph": json.dumps(MAX), "format": "2"}, "format is '2'"),
        ({"stray": np.zeros(1, np.float32)}, {"graph": json.dumps(MAX)}, "'stray'"),
    ],
)
def test_a_file_that_is_no_bundle_says_why(client, tensors, metadata, cause):
    body = safetensors.numpy.save(tensors, metadata)
    response = client.post("/v1/graphs", content=body, headers={"content-type": BINARY})
    assert cause in problem(response, 422)["detail"]


@pytest.mark.parametrize("route", ["/v1/graphs", "/v1/compute"])
@pytest.mark.parametrize("producer", ["", ', producer_name: ""', ', producer_name: "pytorch"'])
def test_an_onnx_file_is_told_where_to_go(client, route, producer):
    text = f"<ir_version: 8{producer}> g (float[2] x) => (float[2] y) {{ y = Relu(x) }}"
    model = onnx.parser.parse_model(text).SerializeToString()
    kinds = BINARY, "application/json", "application/x-www-form-urlencoded"
    requests = [{"content": model, "headers": {"content-type": kind}} for kind in kinds]
    for request in *requests, {"content": model}, {"files": {"model": model}}:
        detail = problem(client.post(route, **request), 400)["detail"]
        assert all(x in detail for x in ("an ONNX file", "/v1/imports", "webnn-server import"))


def test_a_bundle_that_begins_like_an_onnx_file_is_read(client):
    whole, start = safetensors.numpy.save({}, {"graph": json.dumps(MAX)}), b"\x08\x08\x12"
    body = start.ljust(8, b"\0") + whole[8:].ljust(int.from_bytes(start, "little"))
    response = client.post("/v1/graphs", content=body, headers={"content-type": BINARY})
    assert response.status_code == 201


@pytest.mark.parametrize("path", ["/v1/nothing", "/v1/graphs/..%2F..", "/v1/graphs/abc/plan"])
def test_unknown_paths_are_problems_too(client, path):
    assert problem(client.get(path), 404)["name"] == "NotFoundError"
