"""A candidate counts as run by `check_drivers.py` only if it is what decided some kernel."""

from functools import cache
from itertools import combinations

import pytest

from tests.tuning.candidates import covering
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.shaders.target import Target
from webnn_server.shaders.tuning import Tuning, candidates


@cache
def kernels(probe, tuning):
    # Unlike SwiftShader, it pairs words and has subgroups of over 4. Lavapipe's slice runs those.
    target = Target("gpu", 8, max_bindings=10, has_int64=True, has_subgroups=True, tuned=tuning)
    return [step.kernel for step in compile_graph(probe.graph, target).steps]


def never_told_apart(runs, field):
    """The pairs of candidates of which either could stand in for the other in every run."""

    def differ(pair, tuning, probe):
        plans = (kernels(probe, tuning.but(**{field: value})) for value in pair)
        return getattr(tuning, field) in pair and next(plans) != next(plans)

    runs = list(runs)
    for pair in combinations(candidates(field), 2):
        if telling := next((probe for tuning, probe in runs if differ(pair, tuning, probe)), None):
            runs.sort(key=lambda run: run[1] is not telling)  # it is likely to tell the next too
        else:
            yield pair


@pytest.fixture(scope="module")
def runs():
    return [(tuning, probe) for tuning, probes in covering() for probe in probes]


def test_the_probes_reach_every_candidate(runs):
    missed = {field: list(never_told_apart(runs, field)) for field in Tuning.model_fields}
    assert not any(missed.values()), f"add a probe to tests/tuning/candidates.py for {missed}"


def test_a_candidate_that_no_probe_reaches_is_found(runs):
    unreached = [(tuning, probe) for tuning, probe in runs if probe.name == "element-wise"]
    assert (4, 24) in never_told_apart(unreached, "strip_outputs")
