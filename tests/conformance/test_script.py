"""Served `.any.js` suites under upstream's testharness.js, in Chromium with the polyfill."""

import os
import re
from pathlib import Path

import pytest

from tests.browsers import browser, page  # noqa: F401
from tests.conformance.conftest import JUDGED
from tests.outside import unavailable

STATUSES = ("PASS", "FAIL", "TIMEOUT", "NOTRUN", "PRECONDITION_FAILED")
# What WPT's server wraps an .any.js file in, with the polyfill and a reporter of ours.
WRAPPER = """<!doctype html><meta charset=utf-8>
<script src="/webnn.js"></script>
<script src="/resources/testharness.js"></script>
<script>
  setup({output: false, explicit_timeout: true});
  add_completion_callback((tests, {status}) => {
    self.report = [tests.map(({name, status, message}) => ({name, status, message})), status];
  });
  %s
</script>
<script src="/v1/wpt/%s.https.any.js"></script>"""


def find_harness():
    """A WPT checkout's, or else the copy in the npm package wpt-runner."""
    if checkout := os.environ.get("WPT_CHECKOUT"):
        return Path(checkout, "resources", "testharness.js")
    packaged = Path(__file__).parents[2] / "node_modules/wpt-runner/testharness/testharness.js"
    if not packaged.exists():
        unavailable("needs `npm install`, or a checkout named by WPT_CHECKOUT")
    return packaged


@pytest.fixture
def run(page, mounted):  # noqa: F811
    """Gives each subtest's status and message, by its name."""
    url, harness = mounted.server.url, find_harness()
    page.context.grant_permissions(["local-network-access"])

    def run_script(suite, prepare=""):
        wrapper = WRAPPER % (prepare, suite)
        page.route("**/*.any.html", lambda r: r.fulfill(body=wrapper, content_type="text/html"))
        page.route("**/testharness.js", lambda r: r.fulfill(path=harness))
        page.goto(f"{url}/{suite}.https.any.html")
        tests, harness_status = page.wait_for_function("self.report").json_value()
        assert harness_status == 0
        return {test["name"]: (STATUSES[test["status"]], test["message"]) for test in tests}

    return run_script


@pytest.mark.parametrize(
    "suite",
    [
        *("right", "names", "kernel", "legacy.max", "max", "clamp", "dequantizeLinear", "split"),
        *("reshapeDynamic", "dimensionPatterns"),
    ],
)
def test_a_served_suite_passes(run, mounted, suite):
    tests = mounted.server.client.get(f"/v1/wpt/{suite}").json()["tests"]
    assert run(suite) == {test["name"]: ("PASS", None) for test in tests}


def test_an_extension_s_refusals_are_left_out_and_its_runs_pass(run, mounted):
    tests = mounted.server.client.get("/v1/wpt/dimensionExtensions").json()["tests"]
    assert {name: status for name, (status, _) in run("dimensionExtensions").items()} == {
        test["name"]: "PRECONDITION_FAILED" if "throws" in test else "PASS" for test in tests
    }


def test_an_expected_value_altered_by_one_ulp_fails(run):
    results = run("wrong")
    assert [status for status, _ in results.values()] == ["FAIL", "FAIL"]
    assert "at flat index 3: got 4, expected 4.000000476837158, distance 1" in results["altered"][1]
    assert "the graph was accepted" in results["accepted"][1]


def test_the_script_judges_values_as_the_server_does(run):
    statuses = {name: status for name, (status, _) in run("judged").items()}
    assert statuses == {name: name[:4] for name in JUDGED}


def test_what_an_implementation_need_not_support_is_neither_passed_nor_failed(run):
    without_half = """
      const original = MLContext.prototype.opSupportLimits;
      MLContext.prototype.opSupportLimits = function () {
        const limits = original.call(this);
        return {...limits, identity: {input: {dataTypes: ["float32", "int8", "int64", "uint64"]}}};
      };"""
    results = run("judged", without_half)
    skipped = {name for name, (status, _) in results.items() if status == "PRECONDITION_FAILED"}
    assert skipped == {name for name in JUDGED if "half" in name}
    assert {status for status, _ in run("cosh").values()} == {"PRECONDITION_FAILED"}


def test_a_removed_feature_is_neither_passed_nor_failed(run):
    reason = "WebNN no longer has pad's mode 'symmetric'"
    assert run("outdated.pad") == {
        "edge": ("PASS", None),
        "symmetric": ("PRECONDITION_FAILED", reason),
    }


def test_each_run_is_judged(run):
    results = run("runs")
    assert [status for status, _ in results.values()] == ["PASS", "FAIL", "FAIL", "FAIL"]
    assert re.search("run 3: .* got 3, expected 4", results["FAIL value"][1])
    assert re.search("run 2: .* the sizes were accepted", results["FAIL accepted"][1])
    assert re.search("run 1: .* shape of 'y'", results["FAIL shape"][1])


def test_without_the_proposal_its_tests_are_neither_passed_nor_failed(run):
    standard = """
      delete MLGraphBuilder.prototype.range;
      const {input} = MLGraphBuilder.prototype;
      MLGraphBuilder.prototype.input = function (name, descriptor) {
        if (descriptor.shape.some(isNaN)) throw new TypeError("not a number");
        return input.call(this, name, descriptor);
      };"""
    for suite in ("range", "runs"):
        assert {status for status, _ in run(suite, standard).values()} == {"PRECONDITION_FAILED"}


def test_a_missing_operator_fails(run):
    results = run("right", "delete MLGraphBuilder.prototype.max;")
    assert {status for status, _ in results.values()} == {"FAIL"}
