import hashlib
import json

import numpy as np
import pytest
import safetensors.numpy

from tests.graphs import call, document, operand
from tests.servers import running_server

BINARY = "application/octet-stream"
FLOOR = operand("float32", [3], [0, 1, 2], constant=True)
MAX = document(
    {"x": operand("float32", [2, 3]), "floor": FLOOR}, call("max", "y", a="x", b="floor")
)
X = [-1, 5, 0, 3, 0, 7]
Y = {"descriptor": {"dataType": "float32", "shape": [2, 3]}, "data": [0, 5, 2, 3, 1, 7]}


def create(client, graph):
    response = client.post("/v1/graphs", json=graph)
    assert response.status_code == 201, response.text
    return f"/v1/graphs/{response.json()['id']}"


def identity_of(data_type, shape, data=None, **more):
    return document(
        {"x": operand(data_type, shape, data)}, call("identity", "y", input="x"), **more
    )


def test_a_graph_is_described_listed_and_deleted(client):
    created = client.post("/v1/graphs", json=identity_of("int8", [7, 5]))
    description, path = created.json(), created.headers["location"]
    assert description["inputs"] == {"x": {"dataType": "int8", "shape": [7, 5]}}
    assert description["outputs"] == {"y": {"dataType": "int8", "shape": [7, 5]}}
    assert client.get(path).json() == description
    assert description in client.get("/v1/graphs").json()["graphs"]
    assert client.delete(path).status_code == 204
    assert description not in client.get("/v1/graphs").json()["graphs"]
    for response in client.get(path), client.delete(path), client.post(f"{path}/compute", json={}):
        assert (response.status_code, response.json()["name"]) == (404, "NotFoundError")


@pytest.mark.parametrize(
    "given", [X, [X[:3], X[3:]], {"data": X}, operand("float32", [2, 3], X)], ids=str
)
def test_inputs_are_bare_data_or_tensors(client, given):
    response = client.post(f"{create(client, MAX)}/compute", json={"inputs": {"x": given}})
    assert response.json() == {"outputs": {"y": Y}}


def test_one_value_fills_a_tensor(client):
    response = client.post(f"{create(client, MAX)}/compute", json={"inputs": {"x": 1.5}})
    assert response.json()["outputs"]["y"]["data"] == [1.5, 1.5, 2] * 2


def test_a_one_shot_compute_keeps_nothing(client):
    before = client.get("/v1/graphs").json()
    response = client.post("/v1/compute", json=identity_of("uint8", [11], 3))
    assert response.json()["outputs"]["y"]["data"] == [3] * 11
    assert client.get("/v1/graphs").json() == before


@pytest.mark.parametrize(
    ("data_type", "data"),
    [
        ("float32", ["NaN", "Infinity", "-Infinity", -0.0, 2.0**-149]),
        ("float16", ["NaN", 65504.0, -0.0, 2.0**-24]),
        ("int64", ["-9223372036854775808", 2**53, "9007199254740993"]),
        ("uint64", ["18446744073709551615", 0]),
    ],
)
def test_values_that_json_cannot_hold_keep_their_spelling(client, data_type, data):
    response = client.post("/v1/compute", json=identity_of(data_type, [len(data)], data))
    assert json.dumps(response.json()["outputs"]["y"]["data"]) == json.dumps(data)


def test_spelling_does_not_change_the_id(client):
    respelled = {
        "operators": [{"outputs": "y", "name": "max", "arguments": [{"p": "x"}, {"q": "floor"}]}],
        "inputs": {
            "floor": operand("float32", [3.0], [0.0, 1.0, 2.0], constant=True),
            "x": operand("float32", [2, 3], X),
        },
        "expectedOutputs": {"y": Y},
    }
    as_saved = b"\xef\xbb\xbf" + json.dumps(respelled, indent=1).replace("\n", "\r\n").encode()
    assert client.post("/v1/graphs", content=as_saved).headers["location"] == create(client, MAX)
    other = {**MAX, "inputs": {**MAX["inputs"], "floor": {**FLOOR, "data": [0, 1, 3]}}}
    assert create(client, other) != create(client, MAX)


@pytest.mark.parametrize("name", ["nchw", "a/b~c", "\0", "*/ }} {{ 1 }}", "__metadata__", "é😀"])
def test_any_string_names_an_operand(client, name):
    graph = document(
        {"x": operand("float32", [2]), name: operand("float32", [2], [1, 2], constant=True)},
        call("add", name * 2, a="x", b=name, options={"label": name}),
    )
    response = client.post(f"{create(client, graph)}/compute", json={"inputs": {"x": [10, 20]}})
    assert response.json()["outputs"][name * 2]["data"] == [11, 22]


@pytest.mark.parametrize("count", [5, 100_001])
@pytest.mark.parametrize(
    "dtype",
    ["float32", "float16", "int32", "uint32", "int64", "uint64", "int8", "uint8", "int16", "bool"],
)
def test_the_safetensors_package_reads_and_writes_our_tensors(client, dtype, count):
    x = (np.arange(count) % 101).astype(dtype)
    response = client.post(
        f"{create(client, identity_of(dtype, [count], extensions=True))}/compute",
        content=safetensors.numpy.save({"x": x}),
        headers={"content-type": BINARY, "accept": BINARY},
    )
    np.testing.assert_array_equal(safetensors.numpy.load(response.content)["y"], x, strict=True)


def test_four_bit_values_travel_two_to_a_byte_low_nibble_first(client):
    scale, zero = operand("float32", [1], 1, constant=True), operand("int4", [1], 0, constant=True)
    graph = document(
        {"x": operand("int4", [3]), "s": scale, "z": zero},
        call("dequantizeLinear", "f", input="x", scale="s", zeroPoint="z"),
        call("quantizeLinear", "q", input="f", scale="s", zeroPoint="z"),
        outputs=["f", "q"],
    )
    response = client.post(
        f"{create(client, graph)}/compute",
        content=safetensors.numpy.save({"x": np.array([0xF1, 0x08], np.uint8)}),
        headers={"content-type": BINARY, "accept": BINARY},
    )
    outputs = safetensors.numpy.load(response.content)
    assert (outputs["f"].tolist(), outputs["q"].tolist()) == ([1, -1, -8], [0xF1, 0x08])


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("*/*", "application/json"),
        (BINARY, BINARY),
        (f"application/json;q=0.5, {BINARY}", BINARY),
        (f"{BINARY};q=0.1, application/json", "application/json"),
        (f"{BINARY};q=0", "application/json"),
    ],
)
def test_accept_chooses_the_reply(client, accept, expected):
    response = client.post(
        "/v1/compute", json=identity_of("int32", [1], 1), headers={"accept": accept}
    )
    assert response.headers["content-type"] == expected


def test_a_bundle_is_the_same_graph_as_its_json(client):
    bare = {**MAX, "inputs": {**MAX["inputs"], "floor": operand("float32", [3], constant=True)}}
    bundle = safetensors.numpy.save({"floor": np.float32([0, 1, 2])}, {"graph": json.dumps(bare)})
    response = client.post("/v1/graphs", content=bundle, headers={"content-type": BINARY})
    assert response.headers["location"] == create(client, MAX)


def test_stored_graphs_are_bundles_that_outlive_the_server(tmp_path):
    with running_server(tmp_path) as first:
        path = create(first.client, MAX)
    (stored,) = tmp_path.glob("*.safetensors")
    assert path.endswith(hashlib.sha256(stored.read_bytes()).hexdigest())
    assert safetensors.numpy.load_file(stored)["floor"].tolist() == [0, 1, 2]
    with running_server(tmp_path) as second:
        response = second.client.post(f"{path}/compute", json={"inputs": {"x": X}})
    assert response.json() == {"outputs": {"y": Y}}


def test_a_size_that_depends_on_the_data_is_null_until_computed(client):
    graph = document(
        {"x": operand("int32", [4])}, call("unique", ["v", "i", "j"], input="x"), extensions=True
    )
    path = create(client, graph)
    shapes = {name: output["shape"] for name, output in client.get(path).json()["outputs"].items()}
    assert shapes == {"v": [None], "i": [None], "j": [4]}
    outputs = client.post(f"{path}/compute", json={"inputs": {"x": [7, 3, 7, 7]}}).json()["outputs"]
    assert outputs["v"] == {"descriptor": {"dataType": "int32", "shape": [2]}, "data": [3, 7]}


def test_the_plan_and_the_profile_name_each_kernels_operators(client):
    graph = document(
        {"x": operand("float32", [64, 64])},
        call("matmul", "p", a="x", b="x", options={"label": "square"}),
        call("exp", "e", input="p"),
        call("neg", "y", input="e"),
    )
    path = create(client, graph)
    plan = client.get(f"{path}/plan").json()
    profile = client.post(f"{path}/profile", json={"inputs": {"x": 0}}).json()
    for kernels in plan["kernels"], profile["kernels"]:
        named = [[(op["name"], op["label"]) for op in kernel["operators"]] for kernel in kernels]
        assert named == [[("matmul", "square")], [("exp", ""), ("neg", "")]]
    assert "exp_f32(" in plan["kernels"][1]["wgsl"]
    assert plan["memory"]["intermediateBytes"] == 64 * 64 * 4
    assert all(kernel["milliseconds"] > 0 for kernel in profile["kernels"])


def test_the_openapi_examples_work(client):
    paths = client.get("/openapi.json").json()["paths"]
    for template in "/v1/compute", "/v1/graphs", "/v1/graphs/{id}/compute":
        operation = paths[template]["post"]
        values = {
            p["name"]: p["schema"]["examples"][0]
            for p in operation.get("parameters", [])
            if p["required"]
        }
        example = operation["requestBody"]["content"]["application/json"]["example"]
        response = client.post(template.format(**values), json=example)
        assert response.is_success, response.text
    assert response.json() == {"outputs": {"y": Y}}
