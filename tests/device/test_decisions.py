"""Branches, and sizes that are read from the data."""

import numpy as np
import pytest

from tests.device.named_graphs import soil_scratch
from tests.graphs import call, document, operand
from webnn_server.app.errors import InvalidError, TooLargeError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.parts import MAX_PARTS
from webnn_server.app.graph.readings import MAX_READ_VALUES
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import DataType


def constant(data, data_type="int32"):
    return operand(data_type, np.shape(data), np.ravel(data).tolist(), constant=True)


def branch(output, condition, if_true=None, if_false=None):
    sides = {key: x for key, x in (("trueValue", if_true), ("falseValue", if_false)) if x}
    return call("branch", output, condition=condition, options=sides)


def extended(inputs, *operators, **more):
    return check_graph(document(inputs, *operators, extensions=True, **more))


def feeds_for(graph, values):
    types = {name: x.data_type for name, x in graph.inputs.items()}
    return {name: Tensor(t, np.array(values[name], t.numpy)) for name, t in types.items()}


@pytest.fixture
def load(engine):
    """Gives a function of a graph's inputs, which also holds the device to the reference."""
    models = []

    def start(graph):
        models.append(model := engine.hold(graph))

        def compute(**values):
            soil_scratch(engine)
            feeds = feeds_for(graph, values)
            outputs = {name: x.array.tolist() for name, x in engine.compute(model, feeds).items()}
            assert outputs == {name: x.array.tolist() for name, x in evaluate(graph, feeds).items()}
            return outputs

        compute.plans = model.plans
        return compute

    yield start
    for model in models:
        engine.release(model).result()


def by_rate():
    """Pairs of x if the rate is 16000, which needs an even length, and otherwise a column."""
    return extended(
        {"x": operand("float32", ["n"]), "rate": operand("int64", [])}
        | {"high": constant(16000, "int64")},
        call("equal", "is_high", a="rate", b="high"),
        call("split", ["first", "last"], input="x", splits=2),
        call("unsqueeze", "a", input="first", axes=[1]),
        call("unsqueeze", "b", input="last", axes=[1]),
        call("concat", "pairs", inputs=["a", "b"], axis=1),
        call("unsqueeze", "column", input="x", axes=[1]),
        branch("y", "is_high", "pairs", "column"),
    )


def test_an_input_chooses_a_plan_and_only_its_side_is_held_to_the_sizes(load):
    compute = load(by_rate())
    assert compute(x=[1, 2, 3, 4], rate=16000) == {"y": [[1, 3], [2, 4]]}
    for rate in (8000, 44100, 22050):
        assert compute(x=[1, 2, 3], rate=rate) == {"y": [[1], [2], [3]]}
    assert len(compute.plans) == 2
    for rate in (0, 1, -5, 2**40):
        assert compute(x=[7], rate=rate) == {"y": [[7]]}
    with pytest.raises(InvalidError, match=r"split: .*n = 3, rate = 16000"):
        compute(x=[1, 2, 3], rate=16000)


def test_a_branch_on_an_input_costs_no_read_back(engine):
    plan = engine.plan(by_rate(), {"n": 6, "rate": 8000})
    assert plan.cut is None and [step.operators[-1].name for step in plan.steps] == ["branch"]


def test_a_branch_on_a_shape_keeps_the_sizes_of_its_outputs_foreseeable(load):
    graph = extended(
        {"x": operand("int32", ["n"]), "three": constant([3], "uint32")},
        call("shape", "length", input="x"),
        call("greater", "is_long", a="length", b="three"),
        call("reshape", "test", input="is_long", newShape=[]),
        call("slice", "head", input="x", starts=[0], sizes=[3]),
        call("neg", "negated", input="x"),
        branch("y", "test", "head", "negated"),
    )
    compute = load(graph)
    assert compute(x=[1, 2]) == {"y": [-1, -2]}
    assert compute(x=[1, 2, 3, 4, 5]) == {"y": [1, 2, 3]}
    assert [compute.plans.output_shapes({"x": (n,)}, 99)["y"] for n in (2, 9)] == [[2], [3]]


def test_a_branch_on_computed_data_and_a_side_that_is_left_out(load):
    compute = load(
        extended(
            {"x": operand("float32", [3]), "zero": constant(0, "float32")},
            call("reduceSum", "total", input="x"),
            call("lesser", "is_negative", a="total", b="zero"),
            call("abs", "sizes", input="x"),
            branch("y", "is_negative", if_false="sizes"),
        )
    )
    assert compute(x=[-1, 2, 3]) == {"y": [1, 2, 3]}
    with pytest.raises(InvalidError, match="the condition is true, and the graph has no trueValue"):
        compute(x=[-1, -2, 0])


@pytest.mark.parametrize(
    ("sides", "words"), [(("x", "flag"), "must have the rank"), ((), "needs a trueValue")]
)
def test_a_branch_has_one_rank(sides, words):
    with pytest.raises(InvalidError, match=words):
        inputs = {"x": operand("uint8", [2]), "flag": operand("uint8", [])}
        extended(inputs, branch("y", "flag", *sides))


def predicted_length(data_type="int32", **more):
    """0, 1, 2, … up to the sum of x, times the largest of x."""
    return document(
        {"x": operand(data_type, ["n"]), "0": constant(0, data_type), "1": constant(1, data_type)},
        call("reduceSum", "total", input="x"),
        call("reduceMax", "most", input="x"),
        call("range", "places", start="0", limit="total", delta="1"),
        call("mul", "y", a="places", b="most"),
        **more,
    )


@pytest.mark.parametrize("data_type", ["int32", "int64", "float32"])
def test_a_computed_length_is_a_size_that_few_plans_serve(load, data_type):
    graph = check_graph(predicted_length(data_type, extensions=True))
    assert graph.outputs["y"].to_json()["shape"] == [None]
    compute = load(graph)
    for last in (*range(2, 40, 3), 0, -1, -9):
        expected = np.arange(1 + last) * max(1, last)
        assert compute(x=[1, last]) == {"y": expected.tolist()}
    assert len(compute.plans) <= 7


def test_without_extensions_a_size_from_the_data_is_refused_with_the_remedy():
    with pytest.raises(InvalidError, match='"extensions": true'):
        check_graph(predicted_length())


@pytest.mark.parametrize("limit", [np.nan, np.inf, 1e30])
def test_a_length_that_no_tensor_can_have_is_refused(load, limit):
    compute = load(check_graph(predicted_length("float32", extensions=True)))
    assert compute(x=[1, 2]) == {"y": [0, 2, 4]}
    with pytest.raises(InvalidError, match=r"range: .*total = "):
        compute(x=[1, limit])


@pytest.mark.parametrize("data_type", ["int8", "float16", "int64"])
def test_the_results_of_unique_feed_other_operators_and_stay_outputs(load, data_type):
    compute = load(
        extended(
            {"x": operand(data_type, [2, "n"])},
            call("unique", ["u", "first", "inverse", "counts"], input="x", options={"axis": 1}),
            call("cast", "weights", input="counts", dataType=data_type),
            call("mul", "totals", a="u", b="weights"),
            call("unique", ["again"], input="totals"),
            call("neg", "negated", input="again"),
            outputs=["negated", "u", "first", "inverse", "totals"],
        )
    )
    for columns in (7, 1, 0, 7, 7):
        x = np.random.default_rng(len(compute.plans)).integers(0, 3, (2, columns))
        u, first, inverse, counts = np.unique(x, True, True, True, axis=1)
        expected = -np.unique(u * counts), u, first, inverse, u * counts
        assert list(compute(x=x).values()) == [each.tolist() for each in expected]


def test_a_counted_result_that_is_only_an_output_takes_one_part(engine):
    graph = extended({"x": operand("int32", [5])}, call("unique", ["y"], input="x"))
    assert not graph.is_open and engine.plan(graph).cut is None


def test_independent_values_are_read_together_and_nothing_is_computed_twice(engine):
    graph = extended(
        {"x": operand("int32", [2, 2]), "1": constant(1)},
        call("cumulativeSum", "sums", input="x", axis=1),
        call("reduceMin", "start", input="sums"),
        call("reduceMax", "limit", input="sums"),
        call("range", "places", start="start", limit="limit", delta="1"),
        call("neg", "negated", input="sums"),
        outputs=["places", "negated"],
    )
    first, last = engine.plan(graph), engine.plan(graph, {"start": 2, "limit": 7})
    assert (first.cut.names, first.cut.held, last.cut) == (["start", "limit"], {"sums"}, None)
    assert "cumulativeSum" not in {each.name for step in last.steps for each in step.operators}


def chained(count):
    """Each length is the one before, found again from the data."""
    operators = []
    for at in range(count):
        operators += [
            call("range", f"r{at}", start="0", limit=f"n{at}", delta="1"),
            call("reduceMax", f"m{at}", input=f"r{at}"),
            call("add", f"n{at + 1}", a=f"m{at}", b="1"),
        ]
    return extended({"n0": operand("int32", []), "0": constant(0), "1": constant(1)}, *operators)


def test_a_call_holds_no_memory_afterwards_even_if_a_later_part_is_refused(engine):
    graph = extended(
        {"x": operand("int32", [1000]), "0": constant(0), "1": constant(1)},
        call("cumulativeSum", "sums", input="x", axis=0),
        call("reduceMax", "total", input="sums"),
        call("range", "places", start="0", limit="total", delta="1"),
        call("add", "y", a="places", b="sums"),
    )

    def held():
        return engine.device.live_bytes - engine.residency.scratch.total_bytes

    with engine.holding(graph) as model:
        ones, twos = ({"x": Tensor(DataType.INT32, np.full(1000, n, np.int32))} for n in (1, 2))
        assert engine.compute(model, ones)["y"].array.tolist() == list(range(1, 2000, 2))
        before = engine.submit(held).result()
        engine.compute(model, ones)
        with pytest.raises(InvalidError, match=r"add: .*total = 2000"):
            engine.compute(model, twos)
        assert engine.submit(held).result() == before


def test_the_parts_and_the_values_read_are_limited(load):
    assert load(chained(4))(n0=5) == {"n4": 5}
    graph = chained(MAX_PARTS + 1)
    with pytest.raises(TooLargeError, match=f"more than {MAX_PARTS - 1} values"):
        evaluate(graph, feeds_for(graph, {"n0": 2}))
    with pytest.raises(InvalidError, match=f"at most {MAX_READ_VALUES} values"):
        inputs = {"x": operand("int32", ["n"]), "splits": operand("int32", [MAX_READ_VALUES + 1])}
        extended(inputs, call("splitDynamic", ["y"], input="x", splits="splits"))


def test_a_random_value_is_drawn_once_for_all_parts(engine):
    graph = extended(
        {name: constant(int(name), "float32") for name in ("0", "1", "99")},
        call("random", "drawn", input="0"),
        call("mul", "limit", a="drawn", b="99"),
        call("range", "places", start="0", limit="limit", delta="1"),
        outputs=["places", "drawn"],
    )
    for _ in range(4):
        places, drawn = (x.array for x in engine.compute_once(graph, {}).values())
        assert len(places) == np.ceil(drawn * np.float32(99))
