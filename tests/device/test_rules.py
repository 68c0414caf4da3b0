"""Rules that refuse a call: `requireRange` on data, and `requireSize` on sizes."""

import pytest

from tests.device.test_decisions import constant, extended, feeds_for
from tests.graphs import call, operand
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.reference import evaluate

LIMITS = {"low": constant(-3, "int64"), "high": constant(2, "int64")}
LENGTH_OF_X = [
    call("shape", "shape", input="x"),
    call("cast", "wide", input="shape", dataType="int64"),
    call("reshape", "length", input="wide", newShape=[]),
]


def rule(checked, lowest="low", highest="high", name="requireRange", **options):
    output = f"{checked} from {lowest} to {highest} {options}"
    return call(name, output, input=checked, minValue=lowest, maxValue=highest, options=options)


def outcome(engine, graph, **values):
    """The output y or the refusal's text, on which the device and the reference must agree."""
    found = []
    for compute in engine.compute_once, evaluate:
        try:
            found.append(compute(graph, feeds_for(graph, values))["y"].array.tolist())
        except InvalidError as error:
            found.append(error.detail)
    assert found[0] == found[1]
    return found[0]


@pytest.mark.parametrize("data_type", ["int32", "uint32", "int64"])
@pytest.mark.parametrize("length", [1, 5, 3000])
def test_one_element_outside_the_limits_refuses_the_call(either_engine, data_type, length):
    graph = extended(
        {"x": operand(data_type, ["n"])} | LIMITS,
        rule("x", label="lookup"),
        call("identity", "y", input="x"),
    )
    for value in (-4, -3, 2, 3, 2**31 - 1)[2 * (data_type == "uint32") :]:
        x = [0] * (length - 1) + [value]
        refusal = f"[lookup] requireRange: a value is {value}; allowed: -3 to 2 (with n = {length})"
        assert outcome(either_engine, graph, x=x) == (x if -3 <= value <= 2 else refusal)


@pytest.mark.parametrize(
    ("value", "words"),
    [(2**32, "4294967296;"), (2**63 - 1, "0 or more;"), (-(2**63), "0 or less;")],
)
def test_huge_elements_do_not_wrap_into_the_limits(engine, value, words):
    graph = extended({"x": operand("int64", [2])} | LIMITS, rule("x"), call("neg", "y", input="x"))
    with pytest.raises(InvalidError, match=words):
        engine.compute_once(graph, feeds_for(graph, {"x": [0, value]}))


def test_the_first_broken_rule_is_reported_with_limits_from_the_sizes(engine):
    graph = extended(
        {"x": operand("int32", ["n"]), "z": operand("int64", [2, 2])} | LIMITS,
        *LENGTH_OF_X,
        call("neg", "opposite", input="length"),
        rule("x", "opposite", "length", message="x has {value}, not {min} to {max} {0.real}"),
        rule("z", message="z has {value}"),
        call("neg", "y", input="x"),
    )
    fine, broken = [[0, 0], [0, 0]], [[0, 7], [9, 0]]
    assert outcome(engine, graph, x=[-3, 3, 0], z=fine) == [3, -3, 0]
    assert "x has -3, not -2 to 2 {0.real}" in outcome(engine, graph, x=[-3, 2], z=broken)
    assert "z has 9" in outcome(engine, graph, x=[], z=broken)


def test_rules_on_tensors_of_one_size_share_a_kernel_and_equal_ones_merge(engine):
    inputs = {"x": operand("int32", ["n"]), "z": operand("int64", ["n"])} | LIMITS
    rules = [rule("x", label="first"), rule("z"), rule("x", label="again")]
    plan = compile_graph(
        extended(inputs, *rules, call("neg", "y", input="x")), engine.target, {"n": 20}
    )
    assert (len(plan.rules), len(plan.verdict_buffers), list(plan.results)) == (2, 1, ["y"])
    assert plan.dispatches <= 3  # neg, and a reduction that a GPU makes in two passes


def test_a_rule_on_a_size_costs_no_kernel(engine):
    graph = extended(
        {"x": operand("int32", ["n"])} | LIMITS,
        *LENGTH_OF_X,
        rule("length", name="requireSize"),
        call("neg", "y", input="x"),
    )
    assert outcome(engine, graph, x=[1, 2]) == [-1, -2]
    assert "a value is 3; allowed: -3 to 2" in outcome(engine, graph, x=[1, 2, 3])
    plan = compile_graph(graph, engine.target, {"n": 2})
    assert (plan.dispatches, plan.verdict_buffers, plan.at({"n": 3})) == (1, (), None)


def test_each_part_checks_the_rules_whose_data_it_has(engine):
    graph = extended(
        {"x": operand("int64", [20]), "zero": constant(0, "int64"), "one": constant(1, "int64")}
        | LIMITS,
        call("reduceSum", "total", input="x"),
        call("range", "y", start="zero", limit="total", delta="one"),
        rule("x", label="early"),
        rule("y", label="late"),
        outputs=["y"],
    )
    assert outcome(engine, graph, x=[0] * 18 + [1, 2]) == [0, 1, 2]
    assert "[early]" in outcome(engine, graph, x=[0] * 19 + [10**10])  # before that is a size
    assert "[late] requireRange: a value is 3" in outcome(engine, graph, x=[0] * 18 + [2, 2])
    parts = (compile_graph(graph, engine.target, sizes) for sizes in ({}, {"total": 3}))
    assert [[x.operator.label for x in plan.rules] for plan in parts] == [["early"], ["late"]]
