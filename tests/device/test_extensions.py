"""The extensions at sizes past any one loop, and with one plan for many sizes."""

import numpy as np
import pytest

from tests.device.checks import assert_matches_reference, ulp, within
from tests.graphs import call, graph_on
from webnn_server.ops.schedules import suppression


def check(engine, name, arrays, tolerance=None, **arguments):
    positional = {key: key for key in arrays if key not in arguments.get("options", {})}
    graph, feeds = graph_on(arrays, call(name, "y", **positional, **arguments), extensions=True)
    return assert_matches_reference(engine, graph, feeds, tolerance)["y"].array


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_long_rows_are_sorted_each_by_itself(engine, dtype):
    x = (np.random.default_rng(0).integers(-9000, 9000, (3, 70_001)) * 2**20).astype(dtype)
    if dtype == "float32":
        x[:, ::1000] = np.resize([np.nan, np.inf, -np.nan, -np.inf, -0.0, 1e-45], 71)
    check(engine, "argSort", {"input": x}, options={"axis": 1, "descending": True})


def test_the_places_in_a_large_mask(engine):
    mask = np.random.default_rng(0).random((3, 301, 299)) < 0.4
    check(engine, "nonZero", {"input": mask.astype(np.uint8)})


def test_a_million_updates_to_one_place(engine):
    random = np.random.default_rng(0)
    places = np.where(random.random(2**20 + 99_999) < 0.95, 7, random.integers(0, 70_000))
    places[::100] = random.integers(0, 70_000, places[::100].size)
    arrays = {
        "input": np.ones(70_000, np.float32),
        "indices": places.astype(np.int32)[:, None],
        "updates": random.integers(0, 4, places.size).astype(np.float32),
    }
    check(engine, "scatterReduce", arrays, ulp(0))


def test_boxes_are_suppressed_across_blocks_and_chunks(either_engine, monkeypatch):
    monkeypatch.setattr(suppression, "_CHUNK", 512)  # real ones take a billion comparisons
    random = np.random.default_rng(0)
    least, sides = random.integers(1, 60, (2, 1501, 2)), random.integers(1, 12, (2, 1501, 2))
    arrays = {
        "boxes": np.concatenate([least, least + sides], 2).astype(np.float32),
        "scores": random.integers(0, 999, (2, 2, 1501)).astype(np.float32),
        "iouThreshold": np.array(0.25, np.float32),
        "scoreThreshold": np.array(100, np.float32),
        "maxPerClass": np.array(430, np.uint32),
    }
    arrays["scores"][0, 0, ::2] = np.nan
    options = {"scoreThreshold": "scoreThreshold", "maxPerClass": "maxPerClass"}
    found = check(either_engine, "nonMaxSuppression", arrays, options=options)
    counts = np.bincount(found[:, 0] * 2 + found[:, 1])
    assert 128 < counts.min() < counts.max() == 430


@pytest.mark.parametrize("mode", ["average", "max"])
def test_a_bin_as_large_as_a_large_image(engine, mode):
    boxes = [[0, 0, 299, 289], [-5000, -7000, 9000, 8000], [0, 0, 1e30, 1e30], [5, 5, 5, 5]]
    arrays = {
        "input": np.random.default_rng(0).integers(1, 9, (1, 2, 290, 300)).astype(np.float32),
        "boxes": np.array([*boxes, [0, 0, np.inf, 9], [np.nan, 0, 9, 9]], np.float32),
        "batchIndices": np.zeros(6, np.int32),
    }
    check(engine, "roiAlign", arrays, within(0, 1e-5), options={"mode": mode})


@pytest.mark.parametrize("reduction", ["add", "max"])
def test_rows_of_whole_quads_are_combined(engine, reduction):
    random = np.random.default_rng(0)
    arrays = {
        "input": np.ones((5, 8), np.float32),
        "indices": random.integers(0, 3, (4001, 1)),
        "updates": random.integers(-999, 999, (4001, 8)).astype(np.float32),
    }
    check(engine, "scatterReduce", arrays, ulp(0), options={"reduction": reduction})


@pytest.mark.parametrize("tokens", [3, 25, 90, 700])
def test_groups_of_any_size_take_their_own_matrices(either_engine, tokens):
    """One group has most of the rows, and some have none."""
    random = np.random.default_rng(0)
    arrays = {
        "a": random.integers(-3, 4, (tokens, 1, 70)).astype(np.float32),
        "b": random.integers(-3, 4, (7, 70, 133)).astype(np.float32),
        "indices": random.choice([0, 2, 2, 2, 2, 5, -1], (tokens, 3)).astype(np.int32),
    }
    check(either_engine, "groupedMatmul", arrays, ulp(0))


@pytest.mark.parametrize(("tokens", "depth", "width"), [(4500, 3, 2), (5, 128, 70)])
def test_linear_attention_over_many_tokens_and_with_large_heads(
    either_engine, tokens, depth, width
):
    shapes = {"query": (2, tokens, 2, depth), "key": (2, tokens, 2, depth)}
    shapes |= {"value": (2, tokens, 2, width), "state": (2, 2, depth, width)}
    shapes |= {"decay": (2, tokens, 2, 1), "beta": (2, tokens, 2)}
    random = np.random.default_rng(0)
    arrays = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    arrays["key"] /= depth
    operands = {name: name for name in arrays}
    gates = {name: operands.pop(name) for name in ("decay", "beta")}
    layer = call("linearAttention", ["y", "last"], **operands, options=gates)
    assert_matches_reference(either_engine, *graph_on(arrays, layer, extensions=True))


@pytest.mark.parametrize("options", [{}, {"exclusive": True, "reversed": True}])
def test_a_running_product_overflows_only_where_its_result_does(engine, options):
    x = np.ones((4, 5000), np.float32)
    x[0, :2], x[0, 2:-2], x[0, -2:] = 0, 10, 0
    x[1, [0, 1, -2, -1]], x[1, 70:73] = 2.0**-50, 2.0**60
    x[2, ::7], x[2, 2500] = -1, np.inf
    x[3, :150], x[3, -150:] = 0.5, 2
    check(engine, "cumulativeProduct", {"input": x}, ulp(0), axis=1, options=options)


def test_a_long_running_log_sum_exp_with_infinities(engine):
    x = np.random.default_rng(0).normal(200, 30, (3, 70_001)).astype(np.float32)
    x[0, :999], x[1, [500, 600]], x[2, 60_000] = -np.inf, np.inf, np.nan
    check(engine, "cumulativeLogSumExp", {"input": x}, ulp(16), axis=1)
