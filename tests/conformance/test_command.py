import json
import re
import sys
from xml.etree import ElementTree

import httpx
import pytest

from tests.conformance.samples import descriptor_test, kernel_case, kernel_file, max_test, write
from tests.servers import run_command
from webnn_server.app.cli import main
from webnn_server.app.conformance.formats import read_suite
from webnn_server.app.conformance.implementations import Remote
from webnn_server.app.conformance.judge import Verdict
from webnn_server.app.conformance.reports import RunResult, SuiteResult
from webnn_server.app.conformance.runner import run_case


@pytest.fixture
def wpt(monkeypatch, capsys):
    """Runs the command in this process. Gives its exit status or error, and what it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["webnn-server", "wpt", *map(str, arguments)])
        with pytest.raises(SystemExit) as caught:
            main()
        return caught.value.code, capsys.readouterr().out

    return run


@pytest.fixture(params=["in process", "over HTTP"])
def place(request, mounted):
    return ["--url", mounted.server.url] if request.param == "over HTTP" else []


def test_every_format_passes(wpt, mounted, place):
    paths = [mounted.folder / name for name in ("right.json", "legacy", "kernel.json")]
    status, printed = wpt(*paths, *place)
    assert status == 0
    assert re.search(r"right +4 +0 +25%", printed)
    assert "6 passed, 0 failed" in printed


def test_failures_are_explained(wpt, mounted, place):
    status, printed = wpt(mounted.folder / "wrong.json", *place)
    assert status == 1
    assert (
        "FAIL wrong: altered\n     'y' at index [1, 1]: got 4.0, expected 4.000000476837158, "
        "distance 1, tolerance 0 ULP"
    ) in printed
    assert "the graph was accepted; expected TypeError" in printed
    assert "0 passed, 2 failed" in printed


def test_a_suite_is_chosen_by_its_whole_name(wpt, mounted, tmp_path):
    for name in ("max", "softmax"):
        write(tmp_path / f"{name}.json", [max_test("one"), max_test("two")])
    place = (tmp_path, "--url", mounted.server.url)
    assert "4 passed" in wpt(*place, "--filter", "max")[1]
    assert "1 passed" in wpt(*place, "--suite", "max", "--filter", "one")[1]
    assert "no suite is named 'soft'" in wpt(*place, "--suite", "soft")[0]


def test_a_case_that_cannot_run_fails(wpt, tmp_path, place):
    test = max_test("unknown")
    test["graph"]["operators"][0]["name"] = "maxx"
    status, printed = wpt(write(tmp_path / "s.json", [test, max_test("fine")]), *place)
    assert status == 1
    assert "unknown operator 'maxx'" in printed
    assert "1 passed, 1 failed" in printed


def test_without_a_path_the_built_in_suites_run(wpt, mounted):
    count = len(mounted.server.client.get("/v1/wpt/logicalXor").json()["tests"])
    status, printed = wpt("--filter", "logicalXor")
    assert status == 0
    assert re.search(rf"logicalXor +{count} +0", printed)


def test_filter_chooses_cases_by_name(wpt, mounted):
    assert "1 passed, 0 failed" in wpt(mounted.folder / "right.json", "--filter", "refus")[1]
    status, _ = wpt(mounted.folder / "right.json", "--filter", "nothing")
    assert status == "webnn-server: no case matches 'nothing'"


def test_validation_over_http_leaves_the_store_as_it_was(wpt, mounted, tmp_path):
    client, stored, other = mounted.server.client, descriptor_test("a"), descriptor_test("b")
    other["graph"]["operators"][0]["name"] = "min"
    assert client.post("/v1/graphs", json=stored["graph"]).status_code == 201
    before = client.get("/v1/graphs").json()
    assert wpt(write(tmp_path / "s.json", [stored, other]), "--url", mounted.server.url)[0] == 0
    assert client.get("/v1/graphs").json() == before


def test_wptreport(wpt, mounted, tmp_path):
    report = tmp_path / "report.json"
    status, _ = wpt(*(mounted.folder / f"{n}.json" for n in ("right", "wrong")), "--report", report)
    document = json.loads(report.read_text())
    right, wrong = document["results"]
    assert status == 1
    assert document["time_start"] <= document["time_end"]
    assert (right["test"], right["status"]) == ("/webnn/right.https.any.html", "OK")
    assert [test["toleranceUsed"] for test in right["subtests"]] == [0, 0.25, None, None]
    assert [test["status"] for test in wrong["subtests"]] == ["FAIL", "FAIL"]


def test_junit_report_and_the_terminal_take_any_name(wpt, tmp_path):
    tests = [max_test("fine"), max_test("<a & [b]>\x1b[2J\ud800", expected=(0, 0, 0, 0))]
    _, printed = wpt(write(tmp_path / "s.json", tests), "--report", tmp_path / "report.XML")
    suite = ElementTree.parse(tmp_path / "report.XML").find("testsuite")
    fine, failed = suite.findall("testcase")
    assert (suite.get("name"), suite.get("tests"), suite.get("failures")) == ("s", "2", "1")
    assert fine.find("failure") is None
    assert fine.find("properties/property").attrib == {"name": "toleranceUsed", "value": "0.0"}
    assert failed.get("name") == r"<a & [b]>\x1b[2J\ud800"
    assert failed.get("name") in printed
    assert "4 of 4 values" in failed.find("failure").get("message")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["no-such-folder"], "no-such-folder: no .json fixture there"),
        (["--report", "no-such-folder/r.json"], "there is no folder no-such-folder"),
        (["--url", "no scheme"], "http://"),
        (["--browser", "."], "--browser runs the pages of a checkout"),
    ],
)
def test_a_mistake_stops_the_command_before_any_case_runs(wpt, mounted, flags, message):
    status, printed = wpt(mounted.folder / "right.json", *flags)
    assert message in status
    assert printed == ""


def test_a_broken_fixture_gives_one_line_and_no_traceback(tmp_path):
    path = write(tmp_path / "k.json", kernel_file(kernel_case({"kind": "noise"})))
    result = run_command("wpt", path)
    assert result.returncode == 1
    assert re.fullmatch(
        r"webnn-server: k\.json#/cases/0/inputs/x/data/kind is 'noise'.*\n", result.stderr
    )


def test_a_removed_feature_is_reported_as_not_run(wpt, mounted, place, tmp_path):
    folder, report = mounted.folder / "outdated", tmp_path / "report.xml"
    status, printed = wpt(folder, *place, "--report", report)
    assert status == 0
    assert "NOTRUN pad: symmetric\n     WebNN no longer has pad's mode 'symmetric'" in printed
    assert "1 passed, 0 failed, 1 not run" in printed
    root = ElementTree.parse(report).getroot()
    assert (root.get("failures"), root.get("skipped")) == ("0", "1")
    assert "symmetric" in root.find(".//skipped").get("message")
    assert wpt(folder, *place, "--filter", "symmetric")[0] == 1


def test_broken_files_are_named_and_hide_no_other(wpt, tmp_path):
    folder = write(tmp_path / "suites" / "good.json", [max_test("fine")]).parent
    (folder / "cut.json").write_text("{")
    (folder / "loop.json").symlink_to("loop.json")
    for report in ("r.json", "r.xml"):
        status, printed = wpt(folder, "--report", tmp_path / report)
        assert status == 1
        assert re.search(r"cut +broken", printed)
        assert "1 passed, 0 failed, 2 broken files" in printed
    good, cut, loop = json.loads((tmp_path / "r.json").read_text())["results"]
    assert [suite["status"] for suite in (good, cut, loop)] == ["OK", "ERROR", "ERROR"]
    assert cut["message"].startswith("cut.json: not valid JSON")
    errors = ElementTree.parse(tmp_path / "r.xml").findall(".//error")
    assert [error.get("message") for error in errors] == [cut["message"], loop["message"]]


def test_a_busy_server_is_waited_for():
    busy = httpx.Response(503, headers={"retry-after": "0"})
    replies = [busy, busy, httpx.Response(200, json={"outputs": {"y": {}}})]
    transport = httpx.MockTransport(lambda _: replies.pop(0))
    remote = Remote(httpx.Client(base_url="http://localhost", transport=transport))
    assert remote.describe({}) == {"y": {}}


def test_a_server_that_stays_busy_fails_no_case_and_passes_no_run(tmp_path):
    problem = {"name": "QuotaExceededError", "detail": "no room"}
    busy = httpx.Response(503, json=problem, headers={"content-type": "application/problem+json"})
    transport = httpx.MockTransport(lambda _: busy)
    remote = Remote(httpx.Client(base_url="http://localhost", transport=transport))
    (case,) = read_suite(write(tmp_path / "s.json", [max_test("held up")])).cases
    verdict = run_case(case, remote)
    assert verdict.to_json().items() >= {"status": "NOTRUN", "interrupted": True}.items()
    passed = SuiteResult("s", "s", [Verdict("other", "PASS")])
    assert RunResult("server", suites=[passed]).is_success
    assert not RunResult("server", suites=[passed, SuiteResult("t", "t", [verdict])]).is_success
