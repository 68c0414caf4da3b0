"""Results near the ends of their type's range, whose sums or squares lie beyond it."""

import numpy as np
import pytest

from tests.device.checks import assert_matches_reference, ulp, within
from tests.graphs import call, compute, graph_on

LARGEST = np.finfo(np.float32).max
# Rows that are read singly, by quads along them and by quads across them, in one pass and in more.
LINES = [(7,), (8,), (5, 4), (1031,), (2052,), (600, 4)]


def on(x, name, **arguments):
    return graph_on({"x": x}, call(name, "y", input="x", **arguments))


def rows(shape, sizes):
    """A row of about each size, one whose halves have the first and the last, and one of zeros."""
    random = np.random.default_rng(0)
    x = np.stack([random.uniform(0.5, 1, shape) * size for size in (*sizes, sizes[0], 0)])
    x[-2, : shape[0] // 2] = sizes[-1]
    return x.astype(np.float32)


@pytest.mark.parametrize(
    ("name", "arguments", "x", "expected"),
    [
        ("softmax", {"axis": 0}, [0, -88, -90, -95], [1, 6.054601e-39, 8.19401e-40, 5.521e-42]),
        ("reduceL2", {}, [1e20, 1e20], 1.4142136e20),
        ("reduceL2", {}, [3e-42, 4e-42], 5e-42),
        ("reduceMean", {}, [3e38, 3e38], 3e38),
        ("reduceMean", {}, [LARGEST] * 1000, LARGEST),
        ("reduceLogSumExp", {}, [1e-40, -np.inf], 1e-40),
    ],
)
def test_known_values(engine, name, arguments, x, expected):
    y = compute(engine, {"x": np.float32(x)}, call(name, "y", input="x", **arguments))["y"]
    assert np.isfinite(y).all()
    np.testing.assert_array_max_ulp(y, np.float32(expected), 8)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_softmax_underflows_gradually(engine, dtype):
    x = np.zeros((960, 4), dtype)
    x[:, 3] = -np.arange(960) / 8
    x[:4, 2] = np.nan, np.inf, -np.inf, np.finfo(dtype).min
    assert_matches_reference(engine, *on(x, "softmax", axis=1), ulp(3))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("name", "end"), [("exp", 110), ("sigmoid", 110), ("softplus", 110), ("gelu", 15), ("elu", 0)]
)
def test_the_tail_of_an_activation_underflows_gradually(engine, name, end, dtype):
    x = np.linspace(0, -end or -2 * np.finfo(dtype).tiny, 2000).astype(dtype)
    y = assert_matches_reference(engine, *on(x, name), ulp(5))["y"].array
    assert ((y != 0) & (np.abs(y) < np.finfo(dtype).tiny)).sum() > 20


@pytest.mark.parametrize("shape", LINES)
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("reduceL2", (5e36, 1e20, 1.5e19, 1e18, 1, 1e-12, 1e-13, 1e-22, 1e-30, 1e-39, 1e-44)),
        ("reduceMean", (3e38, -3e38, 1e36, 1, 3e-38)),
        ("reduceLogSum", (3e38, 1e36, 10, 3e-38)),
    ],
)
def test_a_reduction_that_fits_is_right(either_engine, name, sizes, shape):
    graph, feeds = on(rows(shape, sizes), name, options={"axes": [1]})
    assert_matches_reference(either_engine, graph, feeds, ulp(8))


@pytest.mark.parametrize("length", [7, 1031])
@pytest.mark.parametrize("name", ["reduceL2", "reduceMean", "reduceLogSum"])
def test_nan_and_infinity_stay(engine, name, length):
    ends = [(np.nan, 1), (np.inf, 1), (1, -np.inf), (np.inf, -np.inf), (np.inf, np.inf)]
    x = np.stack([np.full((len(ends), length), size, np.float32) for size in (0, 1e-30, 1, 3e38)])
    x[..., [0, -1]] = ends
    assert_matches_reference(engine, *on(x, name, options={"axes": [2]}), ulp(0))


@pytest.mark.parametrize("length", [7, 1031])
def test_a_tiny_mean_is_the_plain_sum_over_the_count(engine, length):
    outputs = compute(
        engine,
        {"x": rows((length,), (1e-30, 3e-38, 1e-40, 1e-44))},
        call("reduceMean", "mean", input="x", options={"axes": [1]}),
        call("reduceSum", "sum", input="x", options={"axes": [1]}),
        outputs=["mean", "sum"],
    )
    np.testing.assert_array_equal(outputs["mean"], outputs["sum"] / np.float32(length))


@pytest.mark.parametrize("window", [3, 6])
@pytest.mark.parametrize(
    ("name", "sizes"), [("averagePool2d", (3e38, 1, 3e-38)), ("l2Pool2d", (5e37, 1, 1e-25, 1e-42))]
)
def test_a_pooling_that_fits_is_right(engine, name, sizes, window):
    options = {"windowDimensions": [window] * 2, "padding": [1, 2, 0, 1], "layout": "nhwc"}
    assert_matches_reference(engine, *on(rows((8, 9, 4), sizes), name, options=options), ulp(4))


@pytest.mark.parametrize("epsilon", [1e-5, 0])
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("layerNormalization", (7,)),
        ("layerNormalization", (2052,)),
        ("instanceNormalization", (4, 5, 6)),
    ],
)
def test_a_normalization_takes_rows_of_any_size(engine, name, shape, epsilon):
    x = rows(shape, (3e38, 1e30, 1e19, 1, 1e-15, 1e-30))[:-2]
    x[..., 0] *= -1
    graph, feeds = on(x, name, options={"epsilon": epsilon})
    assert_matches_reference(engine, graph, feeds, within(2e-6, 2e-6))


def test_no_step_of_batch_normalization_overflows_before_the_result(engine):
    channels = [
        (3e38, -3e38, 16, 1, 0),  # the difference
        (3e38, 0, 0, 1e-3, 0),  # the quotient
        (3e38, 0, 0, 0, 1),
        (3e38, 0, 1, 2, -3e38),  # the product
        (3e38, 0, 3e38, 1e-30, 0),
        (3e38, 0, 1, 2, 0),  # the result too
    ]
    x, *parameters = np.float32(channels).T.copy()
    arrays = {"x": x} | dict(zip(("m", "v", "s", "b"), parameters, strict=True))
    options = {"axis": 0, "scale": "s", "bias": "b"}
    operator = call("batchNormalization", "y", input="x", mean="m", variance="v", options=options)
    assert_matches_reference(engine, *graph_on(arrays, operator), ulp(4))
