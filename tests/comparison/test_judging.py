"""What counts as wrong: for every operator, and where terms cancel or results are left open."""

import numpy as np
import pytest

from tests.comparison.conftest import graph_of, side, traced
from tests.comparison.stand_ins import honest, implementation, summing
from webnn_server.app.comparison.fixtures import as_test
from webnn_server.app.comparison.judging import Judge, judge
from webnn_server.app.comparison.shrinking import shrink, tried
from webnn_server.app.comparison.sides import read_outputs
from webnn_server.app.comparison.tracing import trace
from webnn_server.app.conformance.formats import BUILT_IN, read_suites
from webnn_server.app.conformance.judge import judge_outputs
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.feeds import feeds_from_graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS

STANDARD = [name for name, x in OPERATORS.items() if not (x.is_extension or x.is_proposed)]
RANDOM = np.random.default_rng(0)


def in_float32(call, _, **operands):
    """The textbook formula, with every step rounded."""

    def narrow(x):
        if isinstance(x, list):
            return [narrow(each) for each in x]
        return x.astype(np.float32) if x.dtype.kind == "f" else x

    results = call.reference(**{key: narrow(x) for key, x in operands.items()})
    return (
        results if np.asarray(results[0] if call.returns_list else results).dtype == "f" else None
    )


single_precision = implementation(
    **dict.fromkeys(set(STANDARD) - {"cast", "quantizeLinear"}, in_float32)
)


class OneElementOff:
    name = "off"

    def run(self, piece):
        outputs = {name: piece.values[name] for name in piece.outputs}
        name, tensor = next(iter(outputs.items()))
        array = tensor.array.copy()
        last = array.flat[-1]
        array.flat[-1] = (0 if abs(last) > 3 else 7) if array.dtype.kind != "f" else np.nan
        return outputs | {name: Tensor(tensor.data_type, array)}


def share(model, run):
    return judge(model, side(run).run(model), Judge(model).allowed(model)).share


@pytest.mark.parametrize("operator", STANDARD)
def test_every_operator_is_cleared_in_float32_and_its_fault_is_shrunk_to_a_test(operator):
    (suite,) = read_suites([BUILT_IN / f"{operator}.json"])
    pieces = []
    for case in (x for x in suite.cases if x.tolerance and not x.runs and not x.uses_extensions):
        graph = check_graph(case.graph)
        pieces.append(model := trace(graph, feeds_from_graph(case.graph, graph)).model)
        assert share(model, single_precision) <= 1, case.name
    wrong = next(filter(None, (tried(piece, OneElementOff()) for piece in pieces)))
    smallest = shrink(wrong, OneElementOff())
    assert smallest.piece.size <= min(wrong.piece.size * 2, 400)
    test = as_test(smallest)
    assert judge_outputs(test, smallest.got).status == "FAIL"
    assert judge_outputs(test, read_outputs(single_precision(test.graph))).status == "PASS"


TERMS = {
    "random": RANDOM.standard_normal((4, 4096)),
    "sorted": np.sort(RANDOM.standard_normal((4, 4096))),
    "equal": np.full((1, 4096), 0.1),
    "cancelling": np.repeat([[0.1, -0.1]], 2048, axis=1),
    "with outliers": np.array([[1e4, *RANDOM.standard_normal(4094), -1e4]]),
}


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("is_backwards", [False, True])
def test_a_sum_of_one_term_at_a_time_is_honest(terms, is_backwards):
    arrays = {"x": TERMS[terms].astype(np.float32), "w": np.ones((4096, 2), np.float32)}
    run = implementation(**summing(np.float32, 1, is_backwards=is_backwards))
    product = ("matmul", "y", {"a": "x", "b": "w"})
    for calls in (
        [product],
        [("reduceSum", "y", {"input": "x", "options": {"axes": [1]}})],
        [product, ("floor", "z", {"input": "y"}), ("exp", "out", {"input": "z"})],
    ):
        assert share(traced(graph_of(arrays, *calls)).model, run) <= 1


def test_a_float16_sum_may_round_as_it_goes_but_not_stall():
    run, total = implementation(**summing(np.float16, 1)), ("reduceSum", "y", {"input": "x"})
    assert share(traced(graph_of({"x": TERMS["random"][0].astype("f2")}, total)).model, run) <= 1
    assert share(traced(graph_of({"x": np.ones(4096, "f2")}, total)).model, run) > 1


def flushed(call, _, **operands):
    exact = call.reference(**operands)
    return np.where(abs(exact) < np.finfo(np.float16).tiny, 0, exact)


def in_float16(call, _, input):
    return call.reference(input.astype(np.float16))


def fused_ceil(call, fused, input):
    """What a kernel gives if it never rounds a tiny `exp` to float16's zero."""
    return np.ones_like(input) if fused else None


X, THEN = {"input": "x"}, {"input": "a"}
QUANTIZED = {"scale": "one", "zeroPoint": "zero"}
HONEST_AT_THE_EDGE = {
    "the sign of NaN": (
        np.float32([np.nan, 2]),
        [("sign", "y", X)],
        {"sign": lambda call, _, input: np.sign(input)},
    ),
    "NaN as an integer": (
        np.float32([np.nan, 2]),
        [("quantizeLinear", "y", X | QUANTIZED)],
        {"quantizeLinear": lambda call, _, input, **rest: np.nan_to_num(input, nan=-128)},
    ),
    "a NaN that is dropped": (
        np.float32([np.nan, 2]),
        [("relu", "a", X), ("isNaN", "y", {"a": "a"})],
        {"relu": lambda call, _, input: np.fmax(input, 0)},
    ),
    "infinity times an inserted zero": (
        np.float32([[[[np.inf, 2]]]]),
        [("convTranspose2d", "y", X | {"filter": "x"})],
        {"convTranspose2d": lambda call, _, **operands: call.reference(**operands) * np.nan},
    ),
    "a divisor that may be flushed": (
        np.float16([0.005, 0.007]),
        [("mul", "a", {"a": "x", "b": "x"}), ("div", "y", {"a": "x", "b": "a"})],
        {"mul": flushed},
    ),
    "squares that underflow": (
        np.float16([1e-4] * 4),
        [("reduceL2", "y", X)],
        {"reduceL2": in_float16},
    ),
    "a zero that is only rounded": (
        np.float16([-20, -30]),
        [("exp", "a", X), ("ceil", "y", THEN)],
        {"ceil": fused_ceil},
    ),
}


@pytest.mark.parametrize("case", HONEST_AT_THE_EDGE)
def test_an_honest_implementation_is_cleared_at_the_edge_of_the_numbers(compared, case):
    x, calls, replacements = HONEST_AT_THE_EDGE[case]
    arrays = {"x": x, "one": np.float32([1]), "zero": np.int8([0])}
    report = compared(graph_of(arrays, *calls), implementation(**replacements), side(honest))
    assert not report.differs, report.sections


def test_what_the_specification_leaves_open_is_not_judged():
    def last_of_equals(call, _, input):
        return input.shape[1] - 1 - input[:, ::-1].argmax(1)

    run = implementation(argMax=last_of_equals, cast=lambda call, _, input: np.full(input.shape, 2))
    for arrays, call, is_wrong in [
        ([[1, 5, 5]], ("argMax", "y", {"input": "x", "axis": 1}), False),
        ([300, 2], ("cast", "y", {"input": "x", "dataType": "uint8"}), False),
        ([300, 3], ("cast", "y", {"input": "x", "dataType": "uint8"}), True),
    ]:
        model = traced(graph_of({"x": np.float32(arrays)}, call)).model
        assert (share(model, run) > 1) == is_wrong
        assert share(model, honest) == 0
