"""The convolutions that have kernels of their own, at sizes that reach them."""

import numpy as np
import pytest

from tests.graphs import call, graph_on
from webnn_server.app.graph.reference import evaluate


@pytest.mark.parametrize(
    ("kernel", "image", "weights", "options"),
    [
        ("tile_transform", (1, 64, 8, 8), (64, 64, 3, 3), {"padding": [1, 1, 1, 1]}),
        ("tile_transform", (3, 68, 7, 9), (76, 68, 3, 3), {"padding": [0, 2, 3, 1]}),
        ("tile_transform", (1, 64, 3, 35), (64, 64, 3, 3), {}),
        ("depthwise", (2, 8, 9, 17), (8, 1, 3, 3), {"padding": [1, 0, 2, 1]}),
        ("depthwise", (1, 4, 19, 31), (4, 1, 2, 5), {"strides": [3, 2], "dilations": [2, 3]}),
        ("depthwise", (1, 12, 9, 9), (12, 1, 9, 9), {"strides": [2**32 - 1] * 2}),
    ],
)
def test_small_integers_give_the_exact_result(either_engine, kernel, image, weights, options):
    random = np.random.default_rng(0)
    arrays = {"x": random.integers(-9, 9, image), "w": random.integers(-9, 9, weights)}
    options = options | {"groups": image[1] // weights[1]}
    graph, feeds = graph_on(
        {name: array.astype(np.float32) for name, array in arrays.items()},
        call("conv2d", "y", input="x", filter="w", options=options),
    )
    if either_engine.target.variants == "cpu":
        assert kernel in {step.kernel.name for step in either_engine.plan(graph).steps}
    got, expected = either_engine.compute_once(graph, feeds), evaluate(graph, feeds)
    np.testing.assert_array_equal(got["y"].array, expected["y"].array, strict=True)
