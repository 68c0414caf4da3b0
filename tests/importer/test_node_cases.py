from tests.importer.node_cases import FOLDED, PASSED, WRONG, node_cases, outcome_of

# One case in this many, since all take four times as long there. NumPy computes the others.
ON_THE_DEVICE = 32
PASSING = 2013  # as docs/onnx.md says


def test_the_documented_number_of_onnxs_node_tests_pass_and_none_is_wrong(engine):
    outcomes = {
        case.name: outcome_of(None if at % ON_THE_DEVICE else engine, case)
        for at, case in enumerate(node_cases())
    }
    assert {name: why for name, (outcome, why) in outcomes.items() if outcome == WRONG} == {}
    assert sum(outcome in (PASSED, FOLDED) for outcome, _ in outcomes.values()) == PASSING
