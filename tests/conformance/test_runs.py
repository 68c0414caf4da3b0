"""Tests that build a graph with named dimensions once, and call it at several sizes."""

import pytest

from tests.conformance.samples import runs_test, write
from webnn_server.app.conformance.formats import BUILT_IN, read_suite
from webnn_server.app.conformance.implementations import Remote
from webnn_server.app.conformance.runner import run_case
from webnn_server.app.errors import InvalidError

TYPE_ERROR = {"name": "TypeError", "message": "no"}


@pytest.fixture
def client(mounted):
    return mounted.server.client


def test_a_suite_is_served_as_written_and_marked(client):
    assert client.get("/v1/wpt/runs").json()["tests"][0] == runs_test("PASS")
    marks = {
        suite["name"]: suite["extensions"]
        for suite in client.get("/v1/wpt").json()["suites"]
        if suite.get("proposed")
    }
    assert {"runs", "dimensions", "dimensionPatterns", "range", "padDynamic"} <= set(marks)
    assert all(marks.values()) and "max" not in marks


def test_the_first_wrong_run_is_named(client, mounted):
    here = client.post("/v1/wpt/runs/run").json()["subtests"]
    assert [subtest["message"] for subtest in here] == [
        None,
        "run 3, with 'a' [2], 'b' [1]: 'y' at index [1]: got 3.0, expected 4.0, "
        "distance 4194304, tolerance 0 ULP (1 of 2 values are beyond it)",
        "run 2, with 'a' [2], 'b' [2]: the sizes were accepted; expected an error",
        "run 1, with 'a' [1], 'b' [9]: 'y' is float32 [9], expected float32 [8]",
    ]
    cases = read_suite(mounted.folder / "runs.json").cases
    assert [run_case(c, Remote(client)).message for c in cases] == [x["message"] for x in here]


def test_a_server_keeps_its_own_copy_of_a_tested_graph_and_gains_none(client, mounted):
    case, *_ = read_suite(mounted.folder / "runs.json").cases
    path = f"/v1/graphs/{client.post('/v1/graphs', json=case.graph).json()['id']}"
    before = client.get("/v1/graphs").json()
    assert run_case(case, Remote(client)).status == "PASS"
    assert client.get("/v1/graphs").json() == before
    assert client.delete(path).is_success


@pytest.mark.parametrize("name", ["dimensionPatterns", "dimensionExtensions"])
def test_the_built_in_patterns_pass_over_http(client, name):
    verdicts = [run_case(c, Remote(client)) for c in read_suite(BUILT_IN / f"{name}.json").cases]
    assert {(verdict.status, verdict.message) for verdict in verdicts} == {("PASS", None)}


def test_a_clients_runs_are_judged(client):
    def judged(**body):
        subtest = client.post("/v1/wpt/runs/check", json=body).json()["subtests"][0]
        return subtest["message"] or subtest["status"]

    described = {"outputs": runs_test("")["runs"][0]["expectedOutputs"]}
    right = [described, {"error": TYPE_ERROR}, {"outputs": {"y": [2, 3]}}]
    assert judged(results={"PASS": right}) == "PASS"
    assert judged(results={"PASS": [*right[:2], {"error": TYPE_ERROR}]}).startswith("run 3")
    assert "it has 3 runs, not 2" in judged(results={"PASS": right[:2]})
    assert judged(errors={"PASS": TYPE_ERROR}) == "TypeError: no"
    refused = client.post("/v1/wpt/runs/check", json={"results": {"PASS": described}})
    assert "should be a list" in refused.json()["detail"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda test: test.pop("tolerance"), "/runs/2: a test with expected data needs a tol"),
        (lambda test: test["runs"][1].pop("throws"), "/runs/1: a run needs either"),
        (lambda test: test["runs"][2]["inputs"]["a"].pop("data"), "/runs/2: a run needs data"),
        (lambda test: test["runs"][0]["inputs"]["a"]["descriptor"].update(shape=["n"]), "/shape/0"),
        (lambda test: test["runs"].clear(), "/runs"),
        (lambda test: test.update(throws="TypeError"), "a test with runs has"),
    ],
)
def test_a_broken_run_is_reported_with_its_place(tmp_path, change, message):
    change(test := runs_test("t"))
    with pytest.raises(InvalidError, match=message):
        read_suite(write(tmp_path / "s.json", [test]))
