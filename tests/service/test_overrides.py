"""A call's own value for a default, and unequal sizes under one name, through each interface."""

import numpy as np
import onnx
import pytest

import webnn_server
from tests.importer.models import from_text, served

MODEL = """g (float[n] a, float[n] b, float gain) => (float[m] y, float[n] b)
    { both = Concat <axis = 0> (a, b)  y = Mul(both, gain) }"""
A, B = np.float32([1, 2]), np.float32([3])
CALLS = [
    ({"a": A, "b": A}, [2, 4, 2, 4]),
    ({"a": A, "b": B}, [2, 4, 6]),
    ({"a": A, "b": B, "gain": np.array(-1, "f4")}, [-1, -2, -3]),
    ({"a": A, "b": A, "gain": np.array(0.5, "f4")}, [0.5, 1, 0.5, 1]),
    ({"a": B, "b": A}, [6, 2, 4]),
]


@pytest.fixture
def path(tmp_path):
    onnx.save(from_text(MODEL, gain=np.array(2, "f4")), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def stored(client, path):
    description = client.post("/v1/imports", files={"model": path.read_bytes()}).json()
    yield description
    client.delete(f"/v1/graphs/{description['id']}")


def test_over_http(client, stored):
    assert list(stored["inputs"]) == ["a", "b"]
    assert stored["optionalInputs"] == {"gain": {"dataType": "float32", "shape": []}}
    route = f"/v1/graphs/{stored['id']}"
    for arrays, y in CALLS:
        results = served(client, stored["id"], arrays)
        assert (results["y"].tolist(), results["b"].tolist()) == (y, arrays["b"].tolist())
        lists = {name: x.tolist() for name, x in arrays.items()}
        reply = client.post(f"{route}/compute", json={"inputs": lists})
        assert reply.json()["outputs"]["y"]["data"] == y
        inputs = [
            {"name": name, "datatype": "FP32", "shape": x.shape, "data": x.ravel().tolist()}
            for name, x in arrays.items()
        ]
        reply = client.post(f"/v2/models/{stored['id']}/infer", json={"inputs": inputs})
        assert reply.json()["outputs"][0]["data"] == y
    for inputs, words in ({"gain": [1, 2]}, "'gain'"), ({"gian": 1}, "it has ['a', 'b', 'gain']"):
        reply = client.post(f"{route}/compute", json={"inputs": {"a": [1], "b": [1], **inputs}})
        assert reply.status_code == 422 and words in reply.json()["detail"]


@pytest.mark.parametrize("source", ["file", "store"])
def test_through_the_library(server, path, stored, source):
    with webnn_server.create_context(server.url) as context:
        graph = context.load(path if source == "file" else stored["id"])
        assert (list(graph.inputs), list(graph.optional_inputs)) == (["a", "b"], ["gain"])
        for arrays, y in CALLS:
            assert graph.compute(arrays)["y"].tolist() == y
            shapes = graph.compute_shapes({name: x.shape for name, x in arrays.items()})
            inputs = {name: context.create_tensor("float32", x.shape) for name, x in arrays.items()}
            outputs = {name: context.create_tensor("float32", x) for name, x in shapes.items()}
            for name, tensor in inputs.items():
                context.write_tensor(tensor, arrays[name])
            context.dispatch(graph, inputs, outputs)
            assert context.read_tensor(outputs["y"]).tolist() == y


def test_through_an_inference_session(server, path):
    session = webnn_server.InferenceSession(path, url=server.url)
    for arrays, y in CALLS:
        assert session.run(["y"], arrays)[0].tolist() == y
    assert len(session._webnn._graphs) == 1


def test_caches_of_one_name_may_have_unequal_lengths(server, tmp_path):
    text = """g (float[n, 4] x, float[p, 4] past0, float[p, 4] past1) => (present0, present1)
        { present0 = Concat <axis = 0> (past0, x)  present1 = Concat <axis = 0> (past1, x) }"""
    onnx.save(from_text(text), tmp_path / "model.onnx")
    with webnn_server.create_context(server.url) as context:
        graph = context.load(tmp_path / "model.onnx")
        caches = [np.zeros((1, 4), "f4"), np.zeros((90, 4), "f4")]
        for step in 1, 2, 3:
            inputs = {"x": np.full((1, 4), step, "f4"), "past0": caches[0], "past1": caches[1]}
            caches = list(graph.compute(inputs, keep=graph.outputs).values())
        for cache, length in zip(caches, (1, 90), strict=True):
            assert context.read_tensor(cache)[:, 0].tolist() == [0] * length + [1, 2, 3]


def _graph(**members):
    def port(*shape, **more):
        return {"descriptor": {"dataType": "float32", "shape": shape}, **more}

    inputs = {"x": port("n"), "z": port("x:0"), "c": port(2, data=1, constant=True)}
    add = {"name": "add", "arguments": {"a": "x", "b": "c"}, "outputs": "y"}
    return {"inputs": inputs, "operators": [add], "outputs": ["y"], **members}


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"optionalInputs": {"x": [2]}}, "'x', which is not a constant"),
        ({"optionalInputs": {"c": [3]}}, "the default of 'c' is float32 [2], not float32 [3]"),
        ({"dimensionHints": ["m"]}, "'m', which is no input's dimension"),
        ({"dimensionHints": ["n"]}, "'x:0' is needed for a call's own sizes"),
    ],
)
def test_a_graph_that_declares_them_wrongly_is_refused(client, members, words):
    reply = client.post("/v1/graphs", json=_graph(**members))
    assert reply.status_code == 422 and words in reply.json()["detail"]
