"""The extensions at sizes past any one loop, and with one plan for many sizes."""

import numpy as np
import pytest

from tests.device.checks import assert_matches_reference, ulp
from tests.graphs import call, graph_on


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
