from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from tests.device.checks import assert_close, examples, run, seeded, seeds, ulp, within
from tests.device.planted import FLAWS, PATTERNS, gate
from tests.device.writer import Writer
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.compiler.patterns import recognise
from webnn_server.app.graph.reference import evaluate
from webnn_server.ops import OPERATORS
from webnn_server.shaders.target import Target

each_pattern = pytest.mark.parametrize("pattern", PATTERNS, ids=lambda x: x.__name__)
LAST_AXIS = {"axes": [1], "keepDimensions": True}


def writer(data_type="float32", **inputs):
    return Writer(np.random.default_rng(0), data_type, **inputs)


def stand_ins(graph, target):
    names = (node.operator.name for _, node in recognise(graph, target, lambda: None).nodes)
    return [name for name in names if name not in OPERATORS]


def assert_like_reference(engine, w, graph, **options):
    """The reference rounds every step to the graph's type, and a pattern does not."""
    step = 1e-2 if w.data_type == "float16" else 1e-5
    outputs = run(engine, graph, w.feeds, **options)
    assert_close(outputs, evaluate(graph, w.feeds), within(step, step))


def planted(pattern, seed, flaw):
    draw = seeded(pattern.__name__, seed)
    w = Writer(draw.random, draw.pick(["float32", "float32", "float16"]))
    outputs, expected = pattern(w, draw, flaw)
    return w, w.finish(*outputs), expected


@each_pattern
@examples(6)
@given(seed=seeds)
def test_a_planted_pattern_fires_and_equals_the_reference(either_engine, pattern, seed):
    w, graph, expected = planted(pattern, seed, None)
    target = replace(either_engine.target, max_bindings=8)
    assert stand_ins(graph, target) == expected
    assert_like_reference(either_engine, w, graph, target=target)


@each_pattern
@pytest.mark.parametrize("flaw", FLAWS)
@examples(2)
@given(seed=seeds)
def test_a_near_miss_is_left_alone(engine, pattern, flaw, seed):
    w, graph, expected = planted(pattern, seed, flaw)
    assert stand_ins(graph, engine.target) == expected
    assert_like_reference(engine, w, graph)


def rms_norm(w, x, epsilon):
    mean = w.reduceMean(input=w.pow(a=x, b=w.scalar(2)), options=LAST_AXIS)
    return w.div(a=x, b=w.sqrt(input=w.add(a=mean, b=w.scalar(epsilon))))


@pytest.mark.parametrize("length", [4, 5000])
def test_the_squares_in_a_float16_norm_do_not_overflow(either_engine, length):
    w, x = writer("float16"), np.resize(np.array([300, 1, 1, 1], "float16"), (1, length))
    (y,) = run(either_engine, w.finish(rms_norm(w, w.given(x), 1e-5)), w.feeds).values()
    np.testing.assert_allclose(y.array[0, :4], [2, 0.00667, 0.00667, 0.00667], rtol=1e-3)


def test_a_nan_or_an_infinity_spoils_a_norm_as_it_does_its_operators(either_engine):
    w, x = writer(), np.ones((4, 8), "float32")
    x[0, 3], x[1], x[2, 5] = np.nan, 0, -np.inf
    graph = w.finish(rms_norm(w, w.given(x), 0))
    assert_close(run(either_engine, graph, w.feeds), evaluate(graph, w.feeds), ulp(0))


@examples(6)
@given(seed=seeds)
def test_a_gate_takes_extremes_as_its_operators_do(engine, seed):
    draw = seeded("extremes", seed)
    w = Writer(draw.random)
    graph = w.finish(*gate(w, draw, None)[0])
    (x,) = w.feeds.values()
    x.array[:] = np.resize([np.nan, np.inf, -np.inf, 0, 1e12, -1e12, 1e-30, -25], x.array.shape)
    assert_like_reference(engine, w, graph)


def attend(w, query, key, value, mask):
    scores = w.matmul(a=query, b=w.transpose(input=key, options={"permutation": [0, 2, 1]}))
    return w.matmul(a=w.softmax(input=w.add(a=scores, b=mask), axis=2), b=value)


@pytest.mark.parametrize(("rows", "keys"), [(6, 9), (6, 700), (19, 9)])
def test_attention_is_nan_exactly_where_its_operators_are(either_engine, rows, keys):
    w, mask = writer(), np.zeros((rows, keys), "float32")
    mask[0], mask[1, :-1], mask[2, 4], mask[3, 0], mask[4] = -np.inf, -np.inf, np.nan, np.inf, -3e38
    value = np.random.default_rng(1).standard_normal((1, keys, 8), np.float32)
    value[0, 2, 5] = np.nan  # even a share of 0 passes it on
    query, key = w.noise(1, rows, 8), w.noise(1, keys, 8)
    graph = w.finish(attend(w, query, key, w.given(value), w.given(mask)))
    assert stand_ins(graph, either_engine.target) == ["attention"]
    assert_like_reference(either_engine, w, graph)


@pytest.mark.parametrize("keys", [5, 6, 7])
def test_an_infinity_in_the_last_value_stays_one(engine, keys):
    w, value = writer(), np.ones((1, keys, 8), "float32")
    value[0, -1, 0] = np.inf
    parts = w.noise(1, 6, 8), w.noise(1, keys, 8), w.given(value), w.noise(6, keys)
    assert_like_reference(engine, w, w.finish(attend(w, *parts)))


def test_attention_over_4096_tokens_keeps_no_scores(either_engine):
    def causal(tokens):
        w = writer()
        places = np.arange(tokens, dtype="int32")
        is_seen = w.lesserOrEqual(a=w.given(places), b=w.given(places[:, None]))
        mask = w.where(condition=is_seen, trueValue=w.scalar(0), falseValue=w.scalar(-np.inf))
        query, key, value = (w.relu(input=w.noise(1, tokens, 8)) for _ in range(3))
        return w, w.finish(attend(w, query, key, value, mask))

    short, long = (compile_graph(causal(n)[1], either_engine.target) for n in (1024, 4096))
    assert 0 < long.bytes_of("intermediate") <= min(4 * short.bytes_of("intermediate"), 1 << 20)
    assert_like_reference(either_engine, *causal(4096))


def test_more_keys_than_one_thread_may_loop_over(either_engine):
    w = writer()
    parts = w.noise(1, 9, 4), w.noise(1, 70_000, 4), w.noise(1, 70_000, 4), w.noise(70_000)
    assert_like_reference(either_engine, w, w.finish(attend(w, *parts)))


def test_repeated_operators_are_computed_once(engine):
    w = writer()
    x, other = w.noise(8, 8), w.noise(8, 8)
    products = [w.matmul(a=w.mul(a=x, b=w.scalar(n)), b=other) for n in (0.0, 0.0, -0.0)]
    graph = w.finish(w.concat(inputs=products, axis=0))
    names = [node.operator.name for _, node in recognise(graph, engine.target, lambda: None).nodes]
    assert names.count("matmul") == 2
    assert_like_reference(engine, w, graph)


def test_a_constant_that_equals_one_on_a_side_not_taken(engine):
    w = writer()
    x, condition = w.noise(4), w.given(np.array(0, "uint8"))
    unused = w.mul(a=x, b=w.scalar(1))
    taken = w.mul(a=x, b=w.add(a=w.erf(input=x), b=w.scalar(1)))
    sides = {"trueValue": unused, "falseValue": taken}
    graph = w.finish(w.branch(condition=condition, options=sides), extensions=True)
    with engine.holding(graph) as model:
        assert_close(engine.compute(model, w.feeds), evaluate(graph, w.feeds), within(1e-5))


def with_small_buffers(target):
    return replace(target, max_bindings=8, max_binding_bytes=4096, max_buffer_bytes=8192)


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 40, 40), (1, 40, 40), (1, 40, 40), (40, 40)],  # two bindings each
        [(1, 1000, 1), (1, 2, 1), (1, 2, 1), (2,)],  # too large once a head is padded
    ],
)
def test_attention_that_does_not_fit_the_device_runs_as_its_operators(engine, shapes):
    w = writer()
    graph = w.finish(attend(w, *(w.noise(*shape) for shape in shapes)))
    assert_like_reference(engine, w, graph, target=with_small_buffers(engine.target))


def test_rows_of_float16_that_would_not_fit_the_device_as_float32(engine):
    w = writer("float16")
    x = w.noise(60, 60)
    graph = w.finish(
        rms_norm(w, x, 1e-5), w.layerNormalization(input=x), w.softmax(input=x, axis=1)
    )
    assert_like_reference(engine, w, graph, target=with_small_buffers(engine.target))


def test_very_many_short_rows_do_not_overflow_the_count_of_threads():
    w, large = writer(x=["rows", "length"]), 1 << 30
    target = Target("gpu", max_binding_bytes=large, max_buffer_bytes=large)
    plan = compile_graph(
        w.finish(w.softmax(input="x", axis=1)), target, {"rows": 1 << 26, "length": 2}
    )
    assert max(plan.evaluate(n) for step in plan.steps for n in step.kernel.parameters) < 1 << 32
