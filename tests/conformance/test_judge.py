import numpy as np
import pytest

from tests.conformance.samples import refusal_test
from tests.graphs import operand
from webnn_server.app.conformance.cases import Case, Tolerance
from webnn_server.app.conformance.judge import MOST_DIFFERENCES, judge_outputs
from webnn_server.app.conformance.runner import RefusedError, run_case
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import DataType

EXACT = Tolerance(metric_type="ULP", value=0)


def judged(got, expected, tolerance=EXACT):
    case = Case("t", {"expectedOutputs": expected}, tolerance)
    return judge_outputs(case, {n: Tensor(DataType(x.dtype.name), x) for n, x in got.items()})


def test_a_failure_names_the_worst_value_and_lists_the_first():
    got = {"y": np.array([[1, 12], [3, 44]], np.int32)}
    tolerance = Tolerance(metric_type="ULP", value=8)
    verdict = judged(got, {"y": operand("int32", [2, 2], [0, 2, 3, 4])}, tolerance)
    assert verdict.to_json() == {
        "name": "t",
        "status": "FAIL",
        "message": "'y' at index [1, 1]: got 44, expected 4, distance 40, tolerance 8 ULP "
        "(2 of 4 values are beyond it)",
        "toleranceUsed": 5,
        "differences": [
            {"output": "y", "index": (0, 1), "got": 12, "expected": 2, "distance": 10},
            {"output": "y", "index": (1, 1), "got": 44, "expected": 4, "distance": 40},
        ],
    }


def test_a_large_tensor_is_judged_to_its_end():
    got = np.zeros((3, 1 << 20), np.uint8)
    got[1, :100] = got[2, -1] = 1
    verdict = judged({"y": got}, {"y": operand("uint8", got.shape, 0)})
    assert f"101 of {got.size} values" in verdict.message
    assert [d.index for d in verdict.differences] == [(1, at) for at in range(MOST_DIFFERENCES)]


@pytest.mark.parametrize(("got", "status"), [(101.5, "PASS"), (101.51, "FAIL")])
def test_a_relative_tolerance_adds_to_the_absolute_one(got, status):
    tolerance = Tolerance(metric_type="ATOL", value=0.5, relative=0.01)
    verdict = judged({"y": np.float32([got])}, {"y": operand("float32", [1], [100])}, tolerance)
    assert verdict.status == status
    assert verdict.tolerance_used == pytest.approx((got - 100) / 1.5, rel=1e-5)


@pytest.mark.parametrize(
    ("got", "message"),
    [
        ({}, "the output 'y' is missing"),
        ({"y": np.int32([[1]])}, "'y' is int32 [1, 1], expected int32 [1]"),
        ({"y": np.int64([1])}, "'y' is int64 [1], expected int32 [1]"),
    ],
)
def test_equal_values_of_another_type_or_shape_fail(got, message):
    verdict = judged(got, {"y": operand("int32", [1], [1])})
    assert (verdict.status, verdict.message) == ("FAIL", message)


class Raising:
    def __init__(self, error):
        self.error = error

    def describe(self, graph):
        raise self.error


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (RefusedError("TypeError", "[mask] no"), None),
        (RefusedError("TypeError", "no"), "the message lacks the label [mask]: no"),
        (RefusedError("DataError", "[mask] no"), "DataError: [mask] no"),
        (TypeError("[mask] a bug"), "could not run: TypeError: [mask] a bug"),
    ],
)
def test_only_the_right_refusal_passes(error, message):
    verdict = run_case(Case("t", refusal_test("t")["graph"], throws="TypeError"), Raising(error))
    assert (verdict.status, verdict.message) == ("FAIL" if message else "PASS", message)
