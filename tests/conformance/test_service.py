import pytest

from tests.conformance.conftest import JUDGED
from tests.conformance.samples import kernel_case, kernel_file, max_test, write
from tests.graphs import call, document, operand

RIGHT = [2, 2.5, 3, 4]


@pytest.fixture
def client(mounted):
    return mounted.server.client


def listed(client):
    return {suite["name"]: suite for suite in client.get("/v1/wpt").json()["suites"]}


def check(client, **body):
    subtests = client.post("/v1/wpt/right/check", json=body).json()["subtests"]
    return {subtest["name"]: subtest for subtest in subtests}


def test_the_list_counts_tests_and_marks_extensions(client):
    suites = listed(client)
    assert suites["right"] == {"name": "right", "tests": 4, "extensions": False}
    assert suites["legacy.max"]["tests"] == 1
    assert suites["cosh"]["extensions"] and suites["unique"]["extensions"]
    assert not any(suites[name]["extensions"] for name in ("max", "cast", "identity", "kernel"))


def test_any_format_is_served_as_graphs_that_compute_what_they_expect(client):
    for suite in ("kernel", "legacy.max"):
        (test,) = client.get(f"/v1/wpt/{suite}").json()["tests"]
        outputs = client.post("/v1/compute", json=test["graph"]).json()["outputs"]
        assert outputs == test["graph"]["expectedOutputs"]


def test_the_source_is_the_file_as_it_was(client, mounted):
    assert (
        client.get("/v1/wpt/kernel/source").content == (mounted.folder / "kernel.json").read_bytes()
    )


@pytest.mark.parametrize(
    "route", ["GET ", "GET /source", "GET .https.any.js", "POST /run", "POST /check"]
)
def test_an_unknown_suite_is_not_found(client, route):
    method, ending = route.split(" ")
    response = client.request(method, f"/v1/wpt/nothing{ending}")
    assert response.status_code == 404
    assert "no suite is named 'nothing'" in response.json()["detail"]


def test_run_judges_values_by_wpts_rules(client):
    subtests = client.post("/v1/wpt/judged/run").json()["subtests"]
    assert {s["name"]: s["status"] for s in subtests} == {name: name[:4] for name in JUDGED}


def test_run_takes_a_filter_and_refuses_another_version_of_the_file(client):
    suites = client.get("/v1/wpt?versions=true").json()["suites"]
    (version,) = (suite["version"] for suite in suites if suite["name"] == "judged")
    reply = client.post("/v1/wpt/judged/run", params={"filter": "FAIL", "version": version}).json()
    assert [s["name"] for s in reply["subtests"]] == [name for name in JUDGED if "FAIL" in name]
    for action in ("run", "check"):
        assert client.post(f"/v1/wpt/judged/{action}?version=0", json={}).status_code == 409


def test_run_takes_the_names_of_tests(client):
    reply = client.post("/v1/wpt/right/run", json={"tests": ["refused", "exact"]}).json()
    assert [subtest["name"] for subtest in reply["subtests"]] == ["exact", "refused"]
    problem = client.post("/v1/wpt/right/run", json={"tests": ["exakt"]}).json()
    assert (problem["status"], problem["pointer"]) == (422, "/tests")


def test_a_file_that_is_edited_broken_or_removed_hides_no_other(client, mounted):
    path = write(mounted.folder / "edited.json", [max_test("first"), max_test("second")])
    assert listed(client)["edited"]["tests"] == 2
    write(path, kernel_file(kernel_case({"kind": "noise"})))
    problem = client.get("/v1/wpt/edited").json()
    assert (problem["status"], problem["pointer"]) == (422, "/cases/0/inputs/x/data/kind")
    assert listed(client)["edited"]["error"] == problem["detail"]
    path.unlink()
    assert client.get("/v1/wpt/edited/source").status_code == 404
    assert listed(client)["right"]["tests"] == 4


def test_a_file_that_is_broken_at_the_start_is_listed_with_its_cause(client):
    assert listed(client)["broken"]["error"] == "broken.json#/tests/0 lacks 'name'"


def test_a_removed_feature_is_not_run_whatever_a_client_reports(client):
    errors = {"symmetric": {"name": "TypeError"}}
    for route, body in ("run", {}), ("check", {"errors": errors}):
        reply = client.post(f"/v1/wpt/outdated.pad/{route}", json=body).json()
        subtest = reply["subtests"][1]
        assert subtest["status"] == "NOTRUN"
        assert "no longer has" in subtest["message"]


def test_check_passes_right_results_of_every_kind(client):
    results = {
        "exact": {"y": operand("float32", [2, 2], RIGHT)},
        "close": {"y": RIGHT},
        "shape": {"y": operand("float32", [2, 2])},
    }
    errors = {"refused": {"name": "TypeError", "message": "[mask] shapes differ"}}
    subtests = check(client, results=results, errors=errors)
    assert [subtest["status"] for subtest in subtests.values()] == ["PASS"] * 4
    assert subtests["close"]["toleranceUsed"] == 0.25


def test_a_missing_result_is_never_a_pass(client):
    subtests = check(client, results={"exact": {"y": RIGHT}, "refused": None})
    assert [subtest["status"] for subtest in subtests.values()] == ["PASS", *["NOTRUN"] * 3]


@pytest.mark.parametrize(
    ("test", "outputs", "message"),
    [
        ("exact", {"y": [2, 2.5, 3, "NaN"]}, "at index [1, 1]: got nan, expected 4.0"),
        ("exact", {}, "the output 'y' is missing"),
        ("exact", {"y": operand("float32", [2, 2])}, "'y' has no data"),
        ("exact", {"y": [2, 2.5, 3]}, "data has 3 values"),
        ("exact", {"y": operand("float32", [4], RIGHT)}, "is float32 [4], expected float32 [2, 2]"),
        ("exact", {"y": operand("float32", [1 << 30] * 3, 0)}, "expected float32 [2, 2]"),
        ("shape", {"y": RIGHT}, "lacks 'descriptor'"),
        ("shape", {"y": operand("int8", [2, 2])}, "is int8 [2, 2], expected float32 [2, 2]"),
        ("refused", {}, "the graph was accepted"),
    ],
)
def test_check_explains_a_wrong_result(client, test, outputs, message):
    subtest = check(client, results={test: outputs})[test]
    assert subtest["status"] == "FAIL"
    assert message in subtest["message"]


@pytest.mark.parametrize(
    ("body", "pointer"),
    [
        ({"results": {"exakt": {}}}, "/results/exakt"),
        ({"results": {"exact": [1]}}, "/results/exact"),
        ({"result": {}}, "/result"),
        ({"errors": {"refused": "TypeError"}}, "/errors/refused"),
    ],
)
def test_check_refuses_a_malformed_submission(client, body, pointer):
    problem = client.post("/v1/wpt/right/check", json=body).json()
    assert (problem["status"], problem["pointer"]) == (422, pointer)


def test_inspect_describes_and_times_a_graph_and_keeps_nothing(mounted, client):
    graph = document(
        {"x": operand("float32", [3], [1, 2, 3])},
        call("neg", "n", input="x"),
        call("relu", "y", input="n", options={"label": "last"}),
    )
    stored = client.get("/v1/graphs").json()
    reply = client.post("/v1/inspect?profile=true", json=graph).json()
    assert reply["operators"][1] == {
        "name": "relu",
        "label": "last",
        "inputs": ["n"],
        "outputs": ["y"],
    }
    assert reply["parameters"] == [["input"], ["input"]]
    assert reply["outputs"] == {"y": {"dataType": "float32", "shape": [3]}}
    assert len(reply["plan"]["kernels"]) == len(reply["profile"]["kernels"]) == 1
    held = mounted.server.held_bytes()
    client.post("/v1/inspect?profile=true", json=graph)
    assert mounted.server.held_bytes() == held
    assert client.get("/v1/graphs").json() == stored
