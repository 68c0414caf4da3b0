"""The short forms, and every input that ever found a fault."""

from contextlib import closing
from pathlib import Path

import pytest

from tests.fuzz.campaign import Campaign, shrink
from tests.fuzz.mutation import encode
from tests.fuzz.openapi import run_schemathesis
from tests.fuzz.sandbox import Fault, Sandbox
from tests.graphs import call, operand

FOUND = sorted(Path(__file__).with_name("found").glob("*/*"))


@pytest.fixture(scope="module")
def sandbox():
    with closing(Sandbox(hang_seconds=300)) as opened:
        yield opened


@pytest.mark.parametrize(
    ("target", "count", "furthest"),
    [
        ("graph", 1500, "computed with names"),
        ("bundle", 1000, "computed"),
        ("fixture", 1500, "read"),
        ("frame", 400, "answered"),
    ],
)
def test_changed_inputs_find_no_fault(sandbox, target, count, furthest):
    campaign = Campaign(target, 0, sandbox)
    for index in range(count):
        if finding := campaign.attempt(index):
            fault, data = finding
            pytest.fail(f"{fault.kind}\n{fault.detail}\nThe input: {data[:3000]!r}")
    assert campaign.outcomes["refused"] and campaign.outcomes[furthest]


def test_earlier_findings_stay_fixed(sandbox):
    outcomes = {path.name: sandbox.check(path.parent.name, path.read_bytes()) for path in FOUND}
    assert outcomes
    assert {name: x for name, x in outcomes.items() if isinstance(x, Fault)} == {}


def test_a_compile_past_its_allowance_is_a_finding():
    chain = [call("neg", str(at + 1), input=str(at)) for at in range(8)]
    graph = {"inputs": {"0": operand("float32", [4], 1)}, "operators": chain, "outputs": ["8"]}
    with closing(Sandbox(hang_seconds=300, compile_seconds=0)) as strict:
        assert strict.check("graph", encode(graph)).kind == "slow compile"


def test_schemathesis_finds_no_fault():
    flags = ("--phases", "examples,fuzzing", "--max-examples", "15", "--generation-deterministic")
    done = run_schemathesis(*flags, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_finding_is_shrunk_to_what_matters():
    data = b'{"a": [1, 2, {"b": 7, "c": 3}], "d": 4}'
    assert shrink(data, lambda smaller: b"7" in smaller) == b'{"a": [{"b": 7}]}'
