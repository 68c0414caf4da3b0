"""A product applies the element-wise operators after it, and gives the bits that they would."""

from dataclasses import replace

import numpy as np
import pytest

from tests.device.checks import assert_same_bits, run
from tests.device.writer import Writer
from webnn_server.app.compiler.compile import compile_graph

DEPTH, COLUMNS = 24, 40


def bias_and_residual(w, sums, rows):
    return w.add(a=w.relu(input=w.add(a=sums, b=w.weight(COLUMNS))), b=w.noise(rows, COLUMNS))


def scale_for_each_row(w, sums, rows):
    return w.mul(a=w.noise(rows, 1), b=sums)


def comparison(w, sums, rows):
    return w.greater(a=sums, b=w.weight(COLUMNS))


def cast_to_int64(w, sums, rows):
    return w.cast(input=sums, dataType="int64")


def gate_of_pairs(w, sums, rows):
    pairs = w.reshape(input=w.add(a=sums, b=w.weight(COLUMNS)), newShape=[rows, COLUMNS // 2, 2])
    gate, up = (w.slice(input=pairs, starts=[0, 0, i], sizes=[rows, 20, 1]) for i in range(2))
    return w.sub(a=w.mul(a=w.relu(input=gate), b=up), b=w.weight(COLUMNS // 2, 1))


def written(epilogue, data_type, rows):
    w = Writer(np.random.default_rng(rows), data_type)
    sums = w.matmul(a=w.noise(rows, DEPTH), b=w.weight(DEPTH, COLUMNS))
    return w, sums, epilogue(w, sums, rows)


@pytest.mark.parametrize(("data_type", "rows"), [("float32", 1), ("float32", 67), ("float16", 1)])
@pytest.mark.parametrize(
    "epilogue", [bias_and_residual, scale_for_each_row, comparison, cast_to_int64, gate_of_pairs]
)
def test_an_epilogue_gives_the_bits_of_its_operators(either_engine, epilogue, data_type, rows):
    w, _, result = written(epilogue, data_type, rows)
    graph = w.finish(result)
    plan = compile_graph(graph, either_engine.target)
    if rows == 1 or either_engine.target.variants == "gpu":
        last = plan.steps[-1]
        assert last.kernel.name != "map"
        assert {"matmul", graph.nodes[-1].operator.name} <= {x.name for x in last.operators}
    assert_same_bits(
        run(either_engine, graph, w.feeds, plan=plan),
        run(either_engine, graph, w.feeds, fuse=False),
    )


def test_sums_that_are_an_output_too_are_stored(either_engine):
    w, sums, result = written(bias_and_residual, "float32", 1)
    graph = w.finish(sums, result)
    assert_same_bits(
        run(either_engine, graph, w.feeds), run(either_engine, graph, w.feeds, fuse=False)
    )


def test_sums_that_are_read_in_another_order_are_stored(either_engine):
    def reversed_sum(w, sums, rows):
        return w.add(a=sums, b=w.reverse(input=sums))

    w, _, result = written(reversed_sum, "float32", 1)
    graph = w.finish(result)
    assert_same_bits(
        run(either_engine, graph, w.feeds), run(either_engine, graph, w.feeds, fuse=False)
    )


def test_an_epilogue_keeps_to_the_bindings(either_engine):
    def many_terms(w, sums, rows):
        for _ in range(6):
            sums = w.add(a=sums, b=w.noise(rows, COLUMNS))
        return sums

    w, _, result = written(many_terms, "float32", 1)
    graph, target = w.finish(result), replace(either_engine.target, max_bindings=8)
    assert_same_bits(
        run(either_engine, graph, w.feeds, target=target),
        run(either_engine, graph, w.feeds, fuse=False),
    )


@pytest.mark.parametrize("epsilon", [0, 1e-5])
@pytest.mark.parametrize("depth", [8, 1100])
def test_a_product_of_one_row_computes_its_norm_at_any_scale(either_engine, depth, epsilon):
    w = Writer(np.random.default_rng(0))
    x = w.noise(1, depth)
    mean = w.reduceMean(input=w.mul(a=x, b=x), options={"axes": [1], "keepDimensions": True})
    normal = w.div(a=x, b=w.sqrt(input=w.add(a=mean, b=w.scalar(epsilon))))
    gain, weight = w.noise(depth), w.noise(depth, COLUMNS)
    graph = w.finish(w.matmul(a=w.mul(a=normal, b=gain), b=weight))
    plan = compile_graph(graph, either_engine.target)
    assert {"reduceMean", "matmul"} <= {each.name for each in plan.steps[-1].operators}
    usual, gains, weights = (w.feeds[name].array for name in (x, gain, weight))
    first = np.arange(depth) == 0
    scaled = (usual * np.float32(scale) for scale in (1, 1e-30, 1e-20, 1e20, 5e37, 0))
    for row in (*scaled, *(np.where(first, odd, usual) for odd in (1e30, np.inf, np.nan))):
        feeds = w.feeds | {x: replace(w.feeds[x], array=row)}
        (got,) = run(either_engine, graph, feeds, plan=plan).values()
        with np.errstate(all="ignore"):
            exact = row.astype(float) / np.sqrt(np.mean(row.astype(float) ** 2) + epsilon) * gains
        allowed = 2e-6 * np.nan_to_num(np.abs(exact) @ np.abs(weights)).max()
        np.testing.assert_allclose(got.array, exact @ weights, rtol=0, atol=allowed)
