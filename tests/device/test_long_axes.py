"""Work far past the 65,535 iterations after which Mesa 22 silently ends an invocation's loops."""

import numpy as np
import pytest

from tests.device.checks import assert_close, assert_matches_reference, ulp, within
from tests.graphs import call, graph_on
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.graph.bundle import open_bundle, write_bundle
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor

LONG = 2**20 + 3


def small_whole_numbers(shape, dtype="float32", seed=0):
    """Their sums are exact in any order, and change if any stretch is left out."""
    return np.random.default_rng(seed).integers(0, 4, shape).astype(dtype)


def check(engine, operator, tolerance=None, **arrays):
    return assert_matches_reference(engine, *graph_on(arrays, operator), tolerance or ulp(0))


@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [((LONG,), [0], "float32"), ((LONG + 1, 4), [0], "int32"), ((1025, 3, 1027), [0, 2], "int64")],
)
def test_sum(either_engine, shape, axes, dtype):
    operator = call("reduceSum", "y", input="x", options={"axes": axes})
    check(either_engine, operator, x=small_whole_numbers(shape, dtype))


def test_a_sum_of_many_fractions_stays_accurate(either_engine):
    x = np.random.default_rng(0).random(4 * LONG, np.float32)
    check(either_engine, call("reduceMean", "y", input="x"), ulp(16), x=x)


def test_float16_is_accumulated_in_float32(engine):
    check(
        engine, call("reduceMean", "y", input="x"), ulp(1), x=small_whole_numbers(LONG, "float16")
    )


def test_arg_max_finds_the_first_of_two_late_peaks(either_engine):
    x = small_whole_numbers((2, LONG))
    x[0, -1] = x[1, -70_000] = x[1, -2] = 9
    check(either_engine, call("argMax", "y", input="x", axis=1), x=x)


@pytest.mark.parametrize(("dtype", "backwards"), [("float32", False), ("uint64", True)])
def test_cumulative_sum(either_engine, dtype, backwards):
    options = {"reversed": backwards, "exclusive": backwards}
    operator = call("cumulativeSum", "y", input="x", axis=0, options=options)
    check(either_engine, operator, x=small_whole_numbers(LONG, dtype))


@pytest.mark.parametrize(
    "operator",
    [call("softmax", "y", input="x", axis=1), call("layerNormalization", "y", input="x")],
    ids=lambda operator: operator["name"],
)
def test_normalizing(either_engine, operator):
    check(either_engine, operator, ulp(64), x=small_whole_numbers((2, LONG)))


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (9, 2)])
def test_inner_product(either_engine, rows, columns):
    a, b = small_whole_numbers((rows, LONG)), small_whole_numbers((LONG, columns), seed=1)
    check(either_engine, call("matmul", "y", a="a", b="b"), a=a, b=b)


@pytest.mark.parametrize("outputs", [1, 2])
def test_convolution_window(either_engine, outputs):
    x, w = small_whole_numbers((1, 1, 1025, 1026)), small_whole_numbers((outputs, 1, 1025, 1025))
    check(either_engine, call("conv2d", "y", input="x", filter="w"), x=x, w=w)


@pytest.mark.parametrize("name", ["averagePool2d", "maxPool2d"])
def test_pooling_window(either_engine, name):
    x = small_whole_numbers((1, 1, 1, LONG))
    x[..., -1] = 9
    options = {"windowDimensions": [1, LONG - 1], "padding": [0, 0, 1, 0]}
    check(either_engine, call(name, "y", input="x", options=options), ulp(1), x=x)


# The `cpu` set gives a group so many elements that no grid needs a second dimension.
@pytest.mark.parametrize("either_engine", ["gpu"], indirect=True)
def test_a_dispatch_of_more_than_65535_groups_is_folded(either_engine):
    engine = either_engine
    x = np.resize(np.arange(251, dtype=np.uint8), 70_000_001)
    graph, feeds = graph_on({"x": x}, call("reverse", "y", input="x"))
    assert max(step.kernel.groups for step in engine.plan(graph).steps) > 65_535
    assert np.array_equal(engine.compute_once(graph, feeds)["y"].array, x[::-1])


def recurrent_graph(name, steps):
    gates, random = {"gru": 3, "lstm": 4}[name], np.random.default_rng(0)
    shapes = {"input": (steps, 2, 3), "weight": (2, gates * 5, 3)}
    shapes["recurrentWeight"] = (2, gates * 5, 5)
    arrays = {key: random.uniform(-0.5, 0.5, shape).astype("f4") for key, shape in shapes.items()}
    operator = call(
        name,
        ["hidden", "cell", "sequence"][4 - gates :],
        **{key: key for key in arrays},
        steps=steps,
        hiddenSize=5,
        options={"returnSequence": True, "direction": "both"},
    )
    return graph_on(arrays, operator)


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_2000_recurrent_steps_compile_to_no_more_kernels_than_400(engine, name):
    graph, feeds = recurrent_graph(name, 2000)
    plan, short = (compile_graph(g, engine.target) for g in (graph, recurrent_graph(name, 400)[0]))
    assert len(plan.steps) == len(short.steps) < 40
    assert plan.work > 2 * short.work
    assert_matches_reference(engine, graph, feeds, within(1e-5), plan=plan)


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_the_count_of_steps_may_be_a_named_dimension(either_engine, name):
    document, _ = open_bundle(b"".join(write_bundle(recurrent_graph(name, 5)[0])))
    document["inputs"]["input"]["descriptor"]["shape"][0] = "time"
    document["operators"][0]["arguments"]["steps"] = "time"
    graph = check_graph(document)
    with either_engine.holding(graph) as model:
        for steps in (9, 50, 13, 1):
            twin, feeds = recurrent_graph(name, steps)
            assert_close(either_engine.compute(model, feeds), evaluate(twin, feeds), within(1e-5))
        assert len(model.plans) == 2
        nothing = Tensor(feeds["input"].data_type, feeds["input"].array[:0])
        outputs = either_engine.compute(model, feeds | {"input": nothing})
    assert outputs["sequence"].array.shape == (0, 2, 2, 5) and not outputs["cell"].array.any()
