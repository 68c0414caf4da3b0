import pytest

from tests.outside import outside
from tests.polyfill.implementation import InBrowser
from webnn_server.app.conformance.formats import find_suites, read_suite
from webnn_server.app.conformance.runner import run_case


@pytest.mark.parametrize(
    ("folder", "count"), [("wpt", 1730), ("wpt-validation", 539), ("edges", 24)]
)
def test_vectors_pass_in_chromium(folder, count, webnn):
    cases = [c for path in find_suites([outside(folder)]).values() for c in read_suite(path).cases]
    assert len(cases) == count
    verdicts = [run_case(case, InBrowser(webnn)) for case in cases]
    assert [f"{v.name}: {v.message}" for v in verdicts if v.status != "PASS"] == []
