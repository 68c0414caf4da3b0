"""The Open Inference Protocol, with Triton's own client."""

import ast
import gzip
import json

import numpy as np
import pytest
import tritonclient.http as triton
from numpy.testing import assert_array_equal
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.graphs import call, document, operand
from tests.importer.models import from_text
from tests.service.support import adder, assert_problem, served_in_process, upload
from webnn_server.app.api.application import create_app
from webnn_server.app.graph.bundle import read_bundle
from webnn_server.app.settings import Settings

TOKEN = {"Authorization": "Bearer s3cret"}
ARRAYS = {
    "half": np.array([[0.1, -np.inf, np.nan]] * 2, "float16"),
    "long": np.array([2**63 - 1, -1]),
    "mask": np.array([True, False, True]),
    "nibbles": np.array([-8, 0, 7], "int8"),
}
RESULTS = {
    "same": ARRAYS["half"],
    "größte": np.array(2**63 - 1),
    "flags": ARRAYS["mask"],
    "wide": np.array([-8, 0, 7], "float32"),
    "narrow": ARRAYS["nibbles"],
    "places": np.array([[0, 2]]),
}
MIXED = document(
    {
        "half": operand("float16", ["n", 3]),
        "long": operand("int64", ["n"]),
        "mask": operand("uint8", [3]),
        "nibbles": operand("int4", [3]),
        "one": operand("float32", [1], 1, constant=True),
        "zero": operand("int4", [1], 0, constant=True),
    },
    call("identity", "same", input="half"),
    call("reduceMax", "größte", input="long"),
    call("cast", "flags", input="mask", dataType="bool"),
    call("dequantizeLinear", "wide", input="nibbles", scale="one", zeroPoint="zero"),
    call("quantizeLinear", "narrow", input="wide", scale="one", zeroPoint="zero"),
    call("nonZero", "places", input="mask"),
    outputs=list(RESULTS),
    extensions=True,
)
X = {"name": "x", "shape": [4], "datatype": "FP32", "data": [1, 2, 3, 4]}
X_AS_BYTES = X | {"data": None, "parameters": {"binary_data_size": 16}}


@pytest.fixture(scope="module")
def http(engine, tmp_path_factory):
    limits = {"max_json_bytes": 8192, "max_json_values": 2000, "max_body_bytes": "3MiB"}
    settings = Settings(store=str(tmp_path_factory.mktemp("store")), token="s3cret", **limits)
    with served_in_process(create_app(settings, engine)) as client:
        client.headers.update(TOKEN)
        for name, graph in {"mixed": MIXED, "add": adder(1), "large": adder(1, 400_000)}.items():
            client.post("/v1/graphs", params={"name": name}, json=graph).raise_for_status()
        yield client


@pytest.fixture
def client(http):
    with triton.InferenceServerClient(http.base_url.netloc.decode()) as client:
        yield client


def infer(client, model, arrays, is_binary=lambda name: True, **options):
    inputs = []
    for name, array in arrays.items():
        given = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        inputs.append(given.set_data_from_numpy(array, binary_data=is_binary(name)))
    return client.infer(model, inputs, headers=dict(TOKEN), **options)


def test_only_the_health_routes_need_no_token(client):
    assert client.is_server_live() and client.is_server_ready()
    assert not client.is_model_ready("add")
    with pytest.raises(InferenceServerException, match=r"\[401\] send the server's token"):
        client.get_server_metadata()
    extensions = client.get_server_metadata(TOKEN)["extensions"]
    assert extensions == ["binary_tensor_data", "model_configuration"]
    assert client.is_model_ready("add", "1", TOKEN)
    assert not client.is_model_ready("add", "2", TOKEN)
    assert not client.is_model_ready("absent", headers=TOKEN)


def test_metadata_has_minus_one_for_each_open_size(client):
    described = client.get_model_metadata("mixed", headers=TOKEN)
    assert (described["name"], described["versions"]) == ("mixed", ["1"])
    assert described["inputs"][0] == {"name": "half", "datatype": "FP16", "shape": [-1, 3]}
    assert described["outputs"][-1] == {"name": "places", "datatype": "INT64", "shape": [1, -1]}


@pytest.mark.parametrize("version", ["", "1"])
def test_the_configuration_has_the_ports_of_the_metadata(client, version):
    config = client.get_model_config("mixed", version, TOKEN)
    described = client.get_model_metadata("mixed", version, TOKEN)
    assert (config["name"], config["max_batch_size"], config["parameters"]) == ("mixed", 0, {})
    assert config["input"][0] == {"name": "half", "data_type": "TYPE_FP16", "dims": [-1, 3]}
    for side in "input", "output":
        ports = [(x["name"], x["data_type"].removeprefix("TYPE_"), x["dims"]) for x in config[side]]
        assert ports == [(x["name"], x["datatype"], x["shape"]) for x in described[f"{side}s"]]
    for model, asked, headers, status in (
        ("mixed", "2", TOKEN, 404),
        ("absent", version, TOKEN, 404),
        ("mixed", version, None, 401),
    ):
        with pytest.raises(InferenceServerException, match=rf"\[{status}\]"):
            client.get_model_config(model, asked, headers)


def test_the_configuration_has_an_onnx_files_metadata_as_a_python_literal(client, http):
    model = from_text("g (float[1, 3] images) => (output0) { output0 = Relu(images) }")
    notes = {"stride": "32", "names": repr({0: "piéton", 1: "it's"}), "metadata": '"\\\n'}
    for key, value in notes.items():
        model.metadata_props.add(key=key, value=value)
    stored = http.post("/v1/imports", files={"model": model.SerializeToString()}).json()["id"]
    bundle = http.get(f"/v1/graphs/{stored}/bundle").content
    assert read_bundle(bundle).metadata == notes
    parameters = client.get_model_config(stored, headers=TOKEN)["parameters"]
    assert ast.literal_eval(parameters["metadata"]["string_value"]) == notes


@pytest.mark.parametrize("is_binary", [lambda _: True, lambda _: False, lambda x: x > "m"])
def test_every_kind_of_tensor_in_json_and_in_binary(client, is_binary):
    outputs = [triton.InferRequestedOutput(name, is_binary(name)) for name in reversed(RESULTS)]
    result = infer(client, "mixed", ARRAYS, is_binary, outputs=outputs, request_id="7")
    assert result.get_response()["id"] == "7"
    for name, expected in RESULTS.items():
        assert_array_equal(result.as_numpy(name), expected, strict=True)
        assert ("data" in result.get_output(name)) != is_binary(name)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_bytes_are_not_held_to_the_limits_on_json(client, compression):
    x = np.arange(400_000, dtype="float32")
    options = {"request_compression_algorithm": compression, "model_version": "1"}
    assert_array_equal(infer(client, "large", {"x": x}, **options).as_numpy("y"), x + 1)
    with pytest.raises(InferenceServerException, match=r"\[413\].*--max-json-values"):
        infer(client, "large", {"x": x}, outputs=[triton.InferRequestedOutput("y", False)])


def test_plain_json_gives_plain_json(http):
    reply = http.post("/v2/models/add/infer", json={"inputs": [X]})
    assert reply.headers["content-type"] == "application/json"
    assert reply.json() == {
        "model_name": "add",
        "model_version": "1",
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [4], "data": [2, 3, 4, 5]}],
    }


def test_what_real_clients_add_is_accepted(client, http):
    x, own = np.ones(4, "float32"), {"trace": "7", "content_type": "np"}
    options = {"priority": 2, "timeout": 10**9, "sequence_id": 3, "parameters": own}
    assert_array_equal(infer(client, "add", {"x": x}, **options).as_numpy("y"), x + 1)
    as_kserve_sends = {"id": "7", "model_name": "add", "inputs": [X]}
    assert http.post("/v2/models/add/infer", json=as_kserve_sends).is_success


@pytest.fixture(scope="module")
def masks(http):
    model = from_text("""
        g (float[n] x, bool[n] keep, uint8[n] count)
            => (bool[n] both, bool[n] same, bool any, bool[2] fixed, uint8[n] copied) {
            zero = Constant<value = float {0}>()
            positive = Greater(x, zero)
            both = And(positive, keep)
            same = Identity(keep)
            top = ReduceMax<keepdims = 0>(x)
            any = Cast<to = 9>(top)
            fixed = Constant<value = bool[2] {0, 1}>()
            copied = Identity(count)
        }""")
    files = {"model": model.SerializeToString()}
    http.post("/v1/imports?name=inner&result=positive", files=files).raise_for_status()
    return http.post("/v1/imports?name=masks", files=files).raise_for_status().json()


def test_an_imported_bool_is_described_as_bool(client, http, masks):
    def types(model):
        described = client.get_model_metadata(model, headers=TOKEN)
        return {x["name"]: x["datatype"] for x in described["inputs"] + described["outputs"]}

    inputs = {"x": "FP32", "keep": "BOOL", "count": "UINT8"}
    outputs = dict.fromkeys(["both", "same", "any", "fixed"], "BOOL") | {"copied": "UINT8"}
    assert types("masks") == inputs | outputs
    assert types("inner") == inputs | {"positive": "BOOL"}
    assert masks["outputs"]["both"]["dataType"] == "uint8"
    bundle = http.get("/v1/graphs/masks/bundle").content
    assert upload(http, bundle) == masks["id"]


@pytest.mark.parametrize("as_bytes", [True, False])
@pytest.mark.parametrize("keep", [np.array([1, 1, 0], bool), np.array([1, 1, 0], "uint8")])
def test_an_imported_bool_is_given_as_bool(client, masks, keep, as_bytes):
    x, count = np.array([2, -1, 3], "float32"), np.array([0, 1, 2], "uint8")
    expected = {"both": [True, False, False], "same": [True, True, False], "any": True}
    expected |= {"fixed": [False, True], "copied": count}
    outputs = [triton.InferRequestedOutput(name, as_bytes) for name in expected]
    arrays = {"x": x, "keep": keep, "count": count}
    result = infer(client, "masks", arrays, lambda _: as_bytes, outputs=outputs)
    for name, values in expected.items():
        assert_array_equal(result.as_numpy(name), np.array(values), strict=True)
    assert as_bytes or json.dumps(result.get_output("fixed")["data"]) == "[false, true]"


@pytest.mark.parametrize("name", ["half", "absent", "one"])
def test_only_uint8_inputs_and_outputs_can_be_booleans(http, name):
    reply = http.post("/v1/graphs", json=MIXED | {"booleans": ["mask", name]})
    assert_problem(reply, 422, "not a uint8 input or output")
    assert reply.json()["pointer"] == "/booleans/1"


def with_bytes(request, data, length=None):
    text = json.dumps(request).encode()
    headers = {"Inference-Header-Content-Length": str(length or len(text))}
    return {"content": text + data, "headers": headers}


def with_output(members):
    return {"json": {"inputs": [X], "outputs": [{"name": "y", **members}]}}


def zipped(data):
    return {"content": data, "headers": {"Content-Encoding": "gzip"}}


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ({"json": {}}, 422, "lacks 'inputs'"),
        ({"json": {"inputs": []}}, 422, "the input 'x'"),
        ({"json": {"inputs": [X, X]}}, 422, "given twice"),
        ({"json": {"inputs": [X | {"datatype": "FP64"}]}}, 422, "the graph takes FP32"),
        ({"json": {"inputs": [X | {"shape": [2, 2]}]}}, 422, "has shape [2, 2]"),
        ({"json": {"inputs": [X | {"data": [1]}]}}, 422, "data has 1 values"),
        ({"json": {"inputs": [X | {"data": None}]}}, 422, "needs either data or"),
        ({"json": {"inputs": [X], "outputs": [{"name": "z"}]}}, 422, "no output 'z'"),
        (
            {"json": {"inputs": [X | {"parameters": {"shared_memory_region": "a"}}]}},
            422,
            "shared memory",
        ),
        ({"json": {"inputs": [X], "output": [{"name": "y"}]}}, 422, "/output is not a known"),
        ({"json": {"inputs": [X | {"dtype": "FP32"}]}}, 422, "/inputs/0/dtype is not a known"),
        (with_output({"binary_data": True}), 422, "/outputs/0/binary_data is not a known"),
        (with_output({"parameters": {"binaryData": True}}), 422, "did you mean binary_data?"),
        (with_output({"parameters": {"clasification": 3}}), 422, "did you mean classification?"),
        (with_output({"parameters": {"binary_data_output": True}}), 422, "belongs on the request"),
        ({"json": {"inputs": [X], "parameters": {"binary_data": True}}}, 422, "on an output"),
        ({"json": {"inputs": [X], "parameters": {"classification": 2}}}, 422, "not supported"),
        ({"json": {"inputs": [X]}, "params": {"outputs": "y"}}, 422, "the query has 'outputs'"),
        (with_bytes({"inputs": [X_AS_BYTES]}, bytes(17)), 400, "but 17 bytes follow"),
        (with_bytes({"inputs": [X_AS_BYTES]}, bytes(16), 999), 400, "in a body of"),
        (with_bytes({"inputs": [X], "id": "7" * 9000}, b""), 413, "--max-json-bytes"),
        (zipped(gzip.compress(bytes(4 << 20))), 413, "--max-body-bytes"),
        (zipped(gzip.compress(b"{}")[:-9]), 400, "cut short"),
    ],
)
def test_a_bad_request_gets_the_protocols_error(http, request_, status, words):
    reply = http.post("/v2/models/add/infer", **request_)
    assert (reply.status_code, list(reply.json())) == (status, ["error"])
    assert words in reply.json()["error"]
