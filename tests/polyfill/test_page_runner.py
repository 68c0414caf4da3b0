"""`webnn-server wpt --browser`, on a tiny checkout with a stand-in for testharness.js."""

import pytest

from tests.outside import unavailable
from webnn_server.app.conformance.browser import HARNESS, list_pages, run_pages
from webnn_server.app.conformance.browser_launch import find_chromium
from webnn_server.app.errors import NotFoundError

HARNESS_SCRIPT = """
const tests = [];
let complete = (tests) => postMessage(tests);
let error = null;
self.onerror = (message) => { error = message; };
self.setup = () => {};
self.add_completion_callback = (callback) => { complete = callback; };
self.promise_test = (body, name) => tests.push(
  body().then(() => ({name, status: 0}), ({message}) => ({name, status: 1, message})));
self.fetch_tests_from_worker = (worker) => tests.push(
  new Promise((resolve) => { worker.onmessage = ({data}) => resolve(data); }));
self.done = self.onload = async () =>
  complete((await Promise.all(tests)).flat(), {status: error ? 1 : 0, message: error});
"""
TEST = """// META: global=window,dedicatedworker
// META: variant=?cpu
// META: variant=?xpu
// META: script=../resources/options.js
promise_test(() => navigator.ml.createContext(options), `isolated: ${crossOriginIsolated}`);
"""
ISOLATION = "Cross-Origin-Embedder-Policy: require-corp\nCross-Origin-Opener-Policy: same-origin\n"


@pytest.fixture
def checkout(tmp_path):
    files = {
        "resources/testharness.js": HARNESS_SCRIPT,
        "webnn/resources/options.js": "const options = {deviceType: location.search.slice(1)};",
        "webnn/conformance_tests/a.https.any.js": TEST,
        "webnn/conformance_tests/a.https.any.js.headers": ISOLATION,
        "webnn/validation_tests/b.https.any.js": "// META: global=window\nmissing();",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, newline="\r\n")
    return tmp_path


def test_every_page_and_variant_runs_with_its_headers(checkout, server):
    try:
        find_chromium()
    except NotFoundError as error:
        unavailable(error.detail)
    results = {
        page: [(verdict.name, verdict.status) for verdict in verdicts]
        for page, verdicts in run_pages(checkout, server.url)
    }
    assert results == {
        "conformance_tests/a.https.any.html?cpu": [("isolated: true", "PASS")],
        "conformance_tests/a.https.any.html?xpu": [("isolated: true", "FAIL")],
        "conformance_tests/a.https.any.worker.html?cpu": [("isolated: true", "PASS")],
        "conformance_tests/a.https.any.worker.html?xpu": [("isolated: true", "FAIL")],
        "validation_tests/b.https.any.html": [(HARNESS, "FAIL")],
    }


def test_a_wrong_folder_or_filter_is_named(checkout):
    assert list_pages(checkout, "validation") == ["validation_tests/b.https.any.html"]
    with pytest.raises(NotFoundError, match="no page matches 'relu'"):
        list_pages(checkout, "relu")
    with pytest.raises(NotFoundError, match="not a WPT checkout"):
        list_pages(checkout / "webnn")
