"""The operator sweep has every operator, and gives the peer the same computation."""

import numpy as np
import onnxruntime
import pytest

from benchmarks.operator_cases import all_cases, check_results
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import DataType


@pytest.mark.parametrize("name", OPERATORS)
def test_each_operator_has_valid_cases_that_onnx_runtime_agrees_with(name):
    cases = [case for case in all_cases() if case.operator == name and case.size == "small"]
    assert cases
    for case in cases:
        expected = list(evaluate(case.graph, case.feeds).values())
        assert all(np.isfinite(x.array).all() for x in expected)
        if case.data_type is cases[0].data_type and (twin := case.twin()):
            model, feeds = twin
            results = onnxruntime.InferenceSession(model).run(None, feeds)
            check_results(results, expected, title=case.title)


@pytest.mark.parametrize(
    ("data_type", "wrong"),
    [("float32", [1.001, 2]), ("float16", [np.nan, 2]), ("int64", [1, 3]), ("int32", [1])],
)
def test_a_wrong_result_is_caught(data_type, wrong):
    expected = Tensor(DataType(data_type), np.array([1, 2], data_type))
    with pytest.raises(AssertionError):
        check_results([np.array(wrong, data_type)], [expected])
