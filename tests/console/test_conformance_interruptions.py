"""Runs on a server whose device hangs, or whose memory another client holds."""

import os

import pytest
from playwright.sync_api import expect

from tests.conformance.samples import max_test, write
from tests.console.conftest import only_suites
from tests.console.matrix import report, run
from tests.graphs import call, operand
from tests.polyfill.sockets import raw_context
from tests.servers import running_server
from tests.service.support import wait_until

DEVICE_BYTES = 32 << 20
# A real hang takes 30 seconds to be noticed. Here, a graph with this output is given up at once.
HANG = """
import os
from webnn_server.app.engine.engine import Engine

def compute_once(self, graph, feeds, original=Engine.compute_once):
    if "hang" in graph.outputs:
        os.write(2, b"the case that hangs is running\\n")
        self.scheduler.submit(lambda: self.scheduler.check_for_hang(0)).result()
    return original(self, graph, feeds)

Engine.compute_once = compute_once
"""


def large_test():
    """It takes half of the device's memory."""
    tensor = operand("float32", [DEVICE_BYTES // 16], 1)
    graph = {"inputs": {"x": tensor}, "operators": [call("relu", "y", input="x")]}
    return max_test("large") | {"graph": graph | {"expectedOutputs": {"y": tensor}}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suites")
    hangs = max_test("hangs", names=("a", "b", "hang"))
    write(folder / "overdue.json", [max_test("before"), hangs, max_test("after")])
    write(folder / "roomy.json", [large_test(), max_test("small")])
    (folder / "sitecustomize.py").write_text(HANG)
    return folder


@pytest.fixture(scope="module")
def site(tmp_path_factory, folder):
    flags = "--fixtures", folder, f"--max-device-bytes={DEVICE_BYTES}"
    env = {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}
    with running_server(tmp_path_factory.mktemp("store"), *flags, env=env) as server:
        yield server


def test_a_case_that_hangs_the_device_is_sent_once_and_fails_alone(console, page, site):
    only_suites(page, "overdue")
    expect(run(console("conformance"), "Server")).to_contain_text("2 passed 1 failed")
    assert report(page, "Server") == {"overdue": ("OK", ["PASS", "FAIL", "PASS"])}
    assert site.log.read_text().count("the case that hangs is running") == 1


def test_memory_that_another_client_holds_fails_no_case(console, page, site):
    only_suites(page, "roomy")
    console("conformance")
    with raw_context(site.client) as holder:
        descriptor = {"dataType": "uint8", "shape": [DEVICE_BYTES * 5 // 8]}
        assert "error" not in holder.ask("createTensor", tensor=1, descriptor=descriptor)[0]
        for target in ("Server", "Polyfill"):
            card = run(page, target)
            expect(card).to_contain_text("1 passed 0 failed 1 not run")
            expect(card.get_by_role("alert")).to_contain_text("--max-device-bytes")
            assert report(page, target) == {"roomy": ("ERROR", ["NOTRUN", "PASS"])}
    wait_until(lambda: site.metric("webnn_contexts") == 0)
    for target in ("Server", "Polyfill"):
        expect(run(page, target)).to_contain_text("2 passed 0 failed All tests")
