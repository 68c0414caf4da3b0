import numpy as np
import pytest

from tests.device.checks import EFFORT, assert_matches_reference, bits
from tests.graphs import call, compute, graph_on

OUTPUTS = ["values", "indices", "inverse", "counts"]


def unique(**options):
    return call("unique", OUTPUTS, input="x", options=options)


def check(engine, x, **options):
    graph, feeds = graph_on({"x": x}, unique(**options), extensions=True)
    return assert_matches_reference(engine, graph, feeds)


def test_a_million_integers_agree_with_numpy(engine):
    random = np.random.default_rng(0)
    x = random.choice(random.integers(-(2**31), 2**31, 300_000, np.int32), 2**20 + 1)
    x[::3] = 7  # one group far longer than any loop may be
    outputs = compute(engine, {"x": x}, unique(), extensions=True)
    for name, expected in zip(OUTPUTS, np.unique_all(x), strict=True):
        np.testing.assert_array_equal(outputs[name], expected, name)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_64_bit_values_that_differ_in_either_word(engine, dtype):
    high, low = np.random.default_rng(0).choice(np.array([0, 1, 2**31, 2**32 - 1], "u8"), (2, 999))
    check(engine, (high << 32 | low).astype(dtype))


def test_wide_slices_that_differ_only_at_their_ends(engine):
    x = np.zeros((5, 70_001), np.int8)
    x[[1, 3], -1], x[4, 0] = -1, 1
    assert check(engine, x, axis=0)["counts"].array.tolist() == [2, 2, 1]


def test_the_first_zero_stands_for_both_and_subnormals_are_distinct(engine):
    values = check(engine, np.array([1e-45, -0.0, 0.0, -1e-45, 1e-45], np.float32))["values"]
    assert bits(values.array).tolist() == [0x80000001, 0x80000000, 1]


@pytest.mark.parametrize("is_sorted", [True, False])
@pytest.mark.parametrize(("shape", "axis"), [((600,), None), ((3, 200), 1)])
def test_nan_joins_the_group_at_which_an_ordered_search_stops(engine, shape, axis, is_sorted):
    for seed in range(12 * EFFORT):
        random = np.random.default_rng(seed)
        x = random.integers(-3, 4, shape).astype(np.float32)
        x[random.random(shape) < random.choice([0.02, 0.3])] = np.nan
        check(engine, x, axis=axis, sorted=is_sorted)
