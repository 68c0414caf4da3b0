import pytest

from tests.outside import outside
from webnn_server.app.conformance.formats import find_suites, read_suite
from webnn_server.app.conformance.implementations import InProcess, Remote
from webnn_server.app.conformance.runner import run_case

CASE_COUNTS = {
    "wpt": 1730,
    "wpt-validation": 539,
    "edges": 24,
    "wpt-legacy": 10,
    "webgpu-kernels": 140,
}


def failures(folder, implementation):
    cases = [c for path in find_suites([outside(folder)]).values() for c in read_suite(path).cases]
    assert len(cases) == CASE_COUNTS[folder]
    verdicts = (run_case(case, implementation) for case in cases)
    return [
        f"{verdict.name}: {verdict.message}" for verdict in verdicts if verdict.status != "PASS"
    ]


@pytest.mark.parametrize("folder", ["wpt", "wpt-validation", "edges"])
def test_vectors_pass_with_either_set_of_kernels(folder, either_engine):
    assert failures(folder, InProcess(either_engine)) == []


@pytest.mark.parametrize("folder", ["wpt-legacy", "webgpu-kernels"])
def test_vectors_pass_over_http(folder, client):
    assert failures(folder, Remote(client)) == []
