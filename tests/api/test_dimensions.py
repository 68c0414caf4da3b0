"""Named dimensions over HTTP."""

import json
import re

import numpy as np
import pytest
import safetensors.numpy

from tests.api.test_graphs import BINARY, FLOOR, create, identity_of
from tests.graphs import call, document, operand
from tests.servers import run_command, running_server


def floats(*shape):
    return operand("float32", shape)


def tensor(array):
    return operand(array.dtype.name, array.shape, array.ravel().tolist())


MAX = document({"x": floats("batch", 3), "floor": FLOOR}, call("max", "y", a="x", b="floor"))
JOIN = document(
    {"past": floats("batch", "cached"), "new": floats("batch", "tokens")},
    call("concat", "y", inputs=["past", "new"], axis=1),
)
PRODUCT = document(
    {"a": floats("rows", "left"), "b": floats("right", "columns")},
    call("matmul", "y", a="a", b="b", options={"label": "scores"}),
)
X = np.array([[-1, 5, 0], [3, 0, 7]], np.float32)
Y = np.maximum(X, np.arange(3, dtype=np.float32))


def compute(client, path, **inputs):
    return client.post(f"{path}/compute", json={"inputs": inputs})


def refusal(response, status=422):
    assert response.status_code == status, response.text
    return response.json()["detail"]


def test_a_description_has_names_and_a_new_one_for_a_derived_size(client):
    description = client.get(create(client, JOIN)).json()
    assert description["inputs"]["past"] == {"dataType": "float32", "shape": ["batch", "cached"]}
    batch, total = description["outputs"]["y"]["shape"]
    assert batch == "batch"
    assert isinstance(total, str) and total not in ("", "batch", "cached", "tokens")
    assert description in client.get("/v1/graphs").json()["graphs"]


def test_a_generated_name_is_never_one_of_the_caller_s(client):
    taken = client.get(create(client, JOIN)).json()["outputs"]["y"]["shape"][1]
    graph = JOIN | {"inputs": JOIN["inputs"] | {"other": floats(taken)}}
    assert client.get(create(client, graph)).json()["outputs"]["y"]["shape"][1] != taken


def test_the_id_depends_on_the_names_and_survives_the_store(client, tmp_path):
    renamed = json.loads(json.dumps(JOIN).replace("cached", "earlier"))
    assert create(client, JOIN) == create(client, JOIN) != create(client, renamed)
    with running_server(tmp_path) as first:
        path = create(first.client, JOIN)
        description = first.client.get(path).json()
    assert path == create(client, JOIN)
    (bundle,) = tmp_path.rglob("*.safetensors")
    with running_server(tmp_path) as second:
        assert second.client.get(path).json() == description
        outputs = compute(second.client, path, past=[[1, 2]], new=[[3]]).json()["outputs"]
        assert outputs == {"y": operand("float32", [1, 3], [1, 2, 3])}
    again = client.post("/v1/graphs", content=bundle.read_bytes(), headers={"content-type": BINARY})
    assert again.headers["location"] == path


@pytest.mark.parametrize(
    "given",
    [tensor(X), X.tolist(), X.ravel().tolist(), operand("float32", ["batch", 3], X.tolist())],
    ids=["descriptor", "nested", "flat", "named descriptor"],
)
def test_json_gives_the_sizes(client, given):
    assert compute(client, create(client, MAX), x=given).json() == {"outputs": {"y": tensor(Y)}}


@pytest.mark.parametrize("rows", [2, 0, 1, 300, 2])
def test_a_safetensors_header_gives_the_sizes(client, rows):
    response = client.post(
        f"{create(client, MAX)}/compute",
        content=safetensors.numpy.save({"x": np.resize(X, (rows, 3))}),
        headers={"content-type": BINARY, "accept": BINARY},
    )
    got = safetensors.numpy.load(response.content)["y"]
    np.testing.assert_array_equal(got, np.resize(Y, (rows, 3)), strict=True)


@pytest.mark.parametrize("past", [[], [[], []], operand("float32", [2, 0], [])], ids=str)
def test_a_size_may_be_0(client, past):
    response = compute(client, create(client, JOIN), past=past, new=X.tolist())
    assert response.json() == {"outputs": {"y": tensor(X)}}


def test_one_input_settles_a_size_that_another_s_flat_list_needs(client):
    response = compute(client, create(client, JOIN), past=[1, 2, 3, 4], new=[[5], [6]])
    assert response.json()["outputs"]["y"] == operand("float32", [2, 3], [1, 2, 5, 3, 4, 6])


def test_a_graph_that_carries_its_data_is_computed_at_once(client):
    graph = MAX | {"inputs": {"x": operand("float32", ["batch", 3], X.tolist()), "floor": FLOOR}}
    assert client.post("/v1/compute", json=graph).json() == {"outputs": {"y": tensor(Y)}}


@pytest.mark.parametrize(
    ("graph", "inputs", "cause"),
    [
        (JOIN, {"past": [1, 2], "new": [3, 4]}, "does not tell the size of 'batch'"),
        (MAX, {"x": 1}, "does not tell the size of 'batch'"),
        (MAX, {"x": [1, 2, 3, 4]}, "'x' has 4 values"),
        (MAX, {"x": [[1, 2, 3], [4, 5]]}, "'x'"),
        (MAX, {"x": operand("float32", [2, 4], 0)}, "the graph takes"),
        (MAX, {"x": operand("float32", [3, 3], X.tolist())}, "'x'"),
        (JOIN, {"past": [[1]], "new": [[2], [3]]}, "'batch' is 1 in the input 'past', but 2 in"),
    ],
)
def test_data_that_gives_no_sizes_or_two_is_refused(client, graph, inputs, cause):
    assert cause in refusal(compute(client, create(client, graph), **inputs))


def test_shapes_gives_the_outputs_shapes(client):
    path = f"{create(client, JOIN)}/shapes"
    for cached in (0, 5, 10**6):
        response = client.post(path, json={"inputs": {"past": [2, cached], "new": [2, 1]}})
        assert response.json() == {"outputs": {"y": [2, cached + 1]}}
    fixed = create(client, identity_of("int8", [7, 5]))
    response = client.post(f"{fixed}/shapes", json={"inputs": {"x": [7, 5]}})
    assert response.json() == {"outputs": {"y": [7, 5]}}


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, "has no shape"),
        ({"x": [2, 3], "z": [1]}, "no input 'z'"),
        ({"x": [2, 4]}, "the graph takes"),
        ({"x": [2]}, "the graph takes"),
        ({"x": [-1, 3]}, "/inputs/x/0"),
        ({"x": ["batch", 3]}, "/inputs/x/0"),
        ({"x": [2**31, 3]}, "at most 2147483647 elements"),
    ],
)
def test_shapes_refuses_what_the_graph_does_not_take(client, inputs, cause):
    assert cause in refusal(client.post(f"{create(client, MAX)}/shapes", json={"inputs": inputs}))


def test_a_plan_is_for_the_sizes_in_dim(client):
    path = f"{create(client, MAX)}/plan"
    small, large = (client.get(path, params={"dim": f"batch={n}"}).json() for n in (2, 20_000))
    assert [op["name"] for op in small["kernels"][0]["operators"]] == ["max"]
    assert large["memory"]["outputBytes"] >= 20_000 * 3 * 4 > small["memory"]["outputBytes"]


@pytest.mark.parametrize(
    ("dim", "cause"),
    [
        ([], "for each of ['batch']"),
        (["batch"], "like batch=2"),
        (["batch=-1"], "like batch=2"),
        (["batch=2", "rows=2"], "no dimension 'rows'"),
        (["batch=2", "batch=3"], "two sizes"),
    ],
)
def test_a_plan_needs_one_size_for_each_name(client, dim, cause):
    assert cause in refusal(client.get(f"{create(client, MAX)}/plan", params={"dim": dim}))


def test_a_profile_takes_its_sizes_as_a_compute_does(client):
    response = client.post(f"{create(client, MAX)}/profile", json={"inputs": {"x": X.tolist()}})
    (kernel,) = response.json()["kernels"]
    assert [op["name"] for op in kernel["operators"]] == ["max"]


def test_inspect_takes_sizes_from_dim_or_from_the_data(client):
    def inspect(graph, **params):
        return client.post("/v1/inspect", json=graph, params=params)

    bare = inspect(MAX).json()
    assert (bare["outputs"]["y"]["shape"], bare["plan"]) == (["batch", 3], None)
    fed = MAX | {"inputs": {"x": operand("float32", ["batch", 3], X.tolist()), "floor": FLOOR}}
    assert inspect(fed).json()["plan"] == inspect(MAX, dim="batch=2").json()["plan"] is not None
    assert len(inspect(fed, profile=True).json()["profile"]["kernels"]) == 1
    assert "dim disagrees" in refusal(inspect(fed, profile=True, dim="batch=5"))


def test_sizes_are_suggested_near_those_given(client):
    def suggested(graph, query=""):
        graph_id = client.post("/v1/graphs", json=graph).json()["id"]
        return client.get(f"/v1/graphs/{graph_id}/sizes?{query}")

    assert suggested(MAX).json() == {"sizes": {"batch": 1}}
    for kept, size in ("left", 5), ("right", 7):
        sizes = suggested(PRODUCT, f"dim=left=5&dim=right=7&dim=rows=9&keep={kept}").json()["sizes"]
        assert sizes == {"rows": 9, "left": size, "right": size, "columns": 16}
    assert "no dimension 'depth'" in refusal(suggested(MAX, "dim=depth=1"))


def test_the_profile_command_takes_dim(tmp_path):
    (tmp_path / "graph.json").write_text(json.dumps(MAX))
    done = run_command("profile", tmp_path / "graph.json", "--dim", "batch=5")
    assert re.search(r"100\.0% +map +max \[0\]", done.stdout)
    refused = run_command("profile", tmp_path / "graph.json")
    assert refused.returncode and "for each of ['batch']" in refused.stderr
    assert "Traceback" not in refused.stderr


@pytest.mark.parametrize(
    ("inputs", "operator", "cause"),
    [
        ({"x": floats("n", 3), "z": floats("n", 4)}, call("add", "y", a="x", b="z"), "add: "),
        ({"x": floats("n", 3), "z": floats(4, "m")}, call("matmul", "y", a="x", b="z"), "matmul: "),
        ({"x": floats("n", 2)}, call("reshape", "y", input="x", newShape=[7]), "reshape: "),
        ({"x": floats("n", 2)}, call("squeeze", "y", input="x"), "give axes"),
        (
            {"x": floats("n"), "z": operand("uint32", [2])},
            call("reshapeDynamic", "y", input="x", newShape="z"),
            "depends on the data of the input 'z'",
        ),
        (
            {"x": operand("float32", ["n"], [1], constant=True)},
            call("relu", "y", input="x"),
            "only inputs have named dimensions",
        ),
        ({"x": floats("")}, call("relu", "y", input="x"), "/inputs/x/descriptor/shape/0"),
        ({"x": floats("n" * 10**5)}, call("relu", "y", input="x"), "at most 256"),
    ],
)
def test_what_is_wrong_at_every_size_is_refused_at_build(client, inputs, operator, cause):
    detail = refusal(client.post("/v1/graphs", json=document(inputs, operator)))
    assert cause in detail and len(detail) < 1000


def test_wrong_sizes_are_refused_with_the_operator_and_every_dimension(client):
    path, shapes = create(client, PRODUCT), {"a": [2, 3], "b": [4, 5]}
    filled = {name: operand("float32", shape, 1) for name, shape in shapes.items()}
    dim = ["rows=2", "left=3", "right=4", "columns=5"]
    for _ in ("before there is a plan", "and after"):
        for response in (
            compute(client, path, **filled),
            client.post(f"{path}/shapes", json={"inputs": shapes}),
            client.get(f"{path}/plan", params={"dim": dim}),
        ):
            assert refusal(response).startswith("[scores] matmul: ")
            assert "rows = 2, left = 3, right = 4, columns = 5" in refusal(response)
        outputs = compute(client, path, a=X.tolist(), b=X.T.tolist()).json()["outputs"]
        assert outputs == {"y": tensor(X @ X.T)}


@pytest.mark.parametrize(
    ("a", "b", "limit"),
    [
        ([60_000, 2], [2, 60_000], "at most 2147483647 elements"),
        ([40_000, 2], [2, 40_000], "maxTensorByteLength"),
    ],
)
def test_a_size_past_a_limit_is_refused_and_the_graph_stays_usable(client, a, b, limit):
    path, small = create(client, PRODUCT), {"a": X.tolist(), "b": X.T.tolist()}
    assert compute(client, path, **small).json() == {"outputs": {"y": tensor(X @ X.T)}}
    response = compute(client, path, a=operand("float32", a, 1), b=operand("float32", b, 1))
    assert response.status_code in (413, 422)
    assert limit in response.json()["detail"] and f"rows = {a[0]}" in response.json()["detail"]
    assert compute(client, path, **small).json() == {"outputs": {"y": tensor(X @ X.T)}}


def test_a_size_of_hopeless_work_is_refused_and_the_graph_stays_usable(client):
    steps = [call("matmul", f"x{i + 1}", a=f"x{i}", b="x0") for i in range(10)]
    path = create(client, document({"x0": operand("float32", ["rows", "rows"])}, *steps))
    response = compute(client, path, x0=operand("float32", [9000, 9000], 1))
    assert response.status_code == 413
    assert "operations" in response.json()["detail"] and "rows = 9000" in response.json()["detail"]
    assert compute(client, path, x0=[[2]]).json()["outputs"]["x10"]["data"] == [2048]


@pytest.mark.parametrize(
    "name",
    ["{{ 7 * 7 }}", "{0} {} %s", "\"'\\", "a\r\n*/ }", "a=b&c", "12", "?", "größe😀", "n" * 256],
    ids=range(9),
)
def test_a_name_is_only_text(client, name):
    graph = document(
        {"x": floats(name, 3)},
        call("concat", "twice", inputs=["x", "x"], axis=0),
        call("slice", "y", input="twice", starts=[3, 0], sizes=[1, 3]),
        outputs=["twice", "y"],
    )
    path = create(client, graph)
    assert client.get(path).json()["inputs"]["x"]["shape"] == [name, 3]
    assert compute(client, path, x=X.tolist()).json()["outputs"]["y"] == tensor(X[1:])
    plain = create(client, graph | {"inputs": {"x": floats("n", 3)}})
    odd, usual = (
        [k["wgsl"] for k in client.get(f"{at}/plan", params={"dim": f"{n}=2"}).json()["kernels"]]
        for at, n in ((path, name), (plain, "n"))
    )
    assert odd == usual
    assert f"{name[:80]} = 1" in refusal(compute(client, path, x=X[:1].tolist()))
    past_limit = client.get(f"{path}/plan", params={"dim": f"{name}={2**30}"})
    assert f"{name[:80]} = {2**30}" in refusal(past_limit)
