"""The sliding windows that have kernels of their own, at sizes that reach them."""

import numpy as np
import pytest

from tests.device.checks import EFFORT, assert_same_bits, run
from tests.graphs import call, graph_on
from webnn_server.app.graph.reference import evaluate

ROLLING, LOOPING, PRODUCT = "strip_rolling", "strip_looping", "contract_registers"
SAME = {"padding": [1] * 4}


def kernels(engine, graph):
    return [step.kernel.name for step in engine.plan(graph).steps]


def small_integers(random, **shapes):
    return {name: random.integers(-9, 9, x).astype(np.float32) for name, x in shapes.items()}


def assert_exact(engine, graph, feeds):
    got, expected = engine.compute_once(graph, feeds), evaluate(graph, feeds)
    np.testing.assert_array_equal(got["y"].array, expected["y"].array, strict=True)


@pytest.mark.parametrize(
    ("kernel", "image", "weights", "options"),
    [
        (PRODUCT, (1, 64, 8, 8), (64, 64, 3, 3), SAME),
        (PRODUCT, (3, 66, 7, 9), (75, 66, 3, 3), {"padding": [0, 2, 3, 1]}),
        (PRODUCT, (1, 64, 3, 35), (64, 64, 3, 3), {}),
        (ROLLING, (2, 6, 39, 17), (6, 1, 3, 3), {"padding": [1, 0, 2, 1]}),
        (ROLLING, (1, 3, 19, 31), (9, 1, 2, 5), {"strides": [3, 2], "dilations": [2, 3]}),
        (ROLLING, (1, 6, 9, 9), (6, 2, 2, 2), {"dilations": [4, 2], "strides": [2, 4]}),
        (
            ROLLING,
            (1, 9, 5, 4),
            (15, 3, 2, 1),
            {"padding": [2**30, 0, 0, 0], "strides": [2**29, 1]},
        ),
        (LOOPING, (1, 12, 9, 9), (12, 1, 9, 9), {"strides": [2**32 - 1] * 2}),
        (LOOPING, (1, 5, 4, 30), (5, 1, 2, 13), SAME),
        (LOOPING, (2, 18, 5, 6), (14, 9, 2, 2), SAME),
    ],
)
def test_small_integers_give_the_exact_result(either_engine, kernel, image, weights, options):
    options = options | {"groups": image[1] // weights[1]}
    graph, feeds = graph_on(
        small_integers(np.random.default_rng(0), x=image, w=weights),
        call("conv2d", "y", input="x", filter="w", options=options),
    )
    if either_engine.target.variants == "cpu":
        assert kernel in kernels(either_engine, graph)
    assert_exact(either_engine, graph, feeds)


@pytest.mark.parametrize("seed", range(4 * EFFORT))
@pytest.mark.parametrize("name", ["conv2d", "convTranspose2d", "maxPool2d"])
def test_any_geometry_gives_the_exact_result(engine, name, seed):
    random = np.random.default_rng(seed)
    groups, inputs, outputs = random.choice([1, 1, 2, 3, 4, 5, 8], 3).tolist()
    window, strides = random.integers(1, [[6], [4]], (2, 2)).tolist()
    dilations = random.choice([1, 1, 1, 2, 3], 2).tolist()
    options = {"padding": random.integers(0, 4, 4).tolist(), "strides": strides}
    options["dilations"] = dilations
    shapes = {"input": (2, groups * inputs, *random.integers(13, 24, 2))}
    if name == "maxPool2d":
        options["windowDimensions"] = window
    else:
        pair = (groups * outputs, inputs) if name == "conv2d" else (groups * inputs, outputs)
        shapes["filter"], options["groups"] = (*pair, *window), groups
    layer = call(name, "y", **{key: key for key in shapes}, options=options)
    assert_exact(engine, *graph_on(small_integers(random, **shapes), layer))


@pytest.mark.parametrize(
    ("channels", "activation", "options"),
    [(20, "relu", {}), (22, "clamp", {"minValue": 0, "maxValue": 6})],
)
def test_a_separable_block_takes_in_its_activations_and_changes_no_bit(
    engine, channels, activation, options
):
    def layer(name, x, filter, bias, **more):
        yield call("conv2d", f"{name}0", input=x, filter=filter, options={"bias": bias, **more})
        yield call(activation, name, input=f"{name}0", options=options)

    random = np.random.default_rng(0)
    shapes = {"x": (1, 8, 9, 8), "b": (channels,), "depthwise": (channels, 1, 3, 3)}
    shapes |= {"expand": (channels, 8, 1, 1), "project": (channels, channels, 1, 1)}
    arrays = {name: random.standard_normal(x, np.float32) for name, x in shapes.items()}
    arrays["x"][0, 0, [0, 8], [0, 7]] = np.nan, np.inf
    graph, feeds = graph_on(
        arrays,
        *layer("wide", "x", "expand", "b"),
        *layer("filtered", "wide", "depthwise", "b", groups=channels, **SAME),
        *layer("y", "filtered", "project", "b"),
    )
    layers = [[x.name for x in step.operators] for step in engine.plan(graph).steps]
    assert [names for names in layers if activation in names][:2] == [["conv2d", activation]] * 2
    outputs = run(engine, graph, feeds)
    assert_same_bits(outputs, run(engine, graph, feeds, fuse=False))
    np.testing.assert_allclose(outputs["y"].array, evaluate(graph, feeds)["y"].array, atol=1e-4)


def test_a_transposed_convolution_spreads_nan_no_further_than_its_window(engine):
    arrays = small_integers(np.random.default_rng(0), x=(1, 4, 5, 5), w=(4, 3, 3, 3))
    arrays["x"][0, 1, 2, 2] = np.nan
    layer = call("convTranspose2d", "y", input="x", filter="w", options={"strides": [2, 2]})
    assert_exact(engine, *graph_on(arrays, layer))


def test_a_maximum_keeps_nan_infinities_and_subnormals(engine):
    specials = np.array([np.nan, -np.nan, np.inf, *[-np.inf, -1e-44, 1e-44, -3] * 4], np.float32)
    image = np.random.default_rng(0).choice(specials, (1, 5, 9, 9))
    layer = call("maxPool2d", "y", input="x", options={"windowDimensions": [2, 2], **SAME})
    assert_exact(engine, *graph_on({"x": image}, layer))


@pytest.mark.parametrize(
    ("image", "weights", "options"),
    [
        ((2, 20, 9, 16), (20, 20, 3, 3), SAME),
        ((3, 14, 7, 5), (40, 7, 2, 3), {"padding": [3, 0, 1, 4], "strides": [2, 3], "groups": 2}),
        ((1, 8, 1, 33), (20, 8, 3, 3), {"padding": [2, 2, 0, 3], "dilations": [2, 3]}),
        ((1, 8, 3, 3), (20, 8, 1, 1), {"padding": [2**30, 0, 0, 0], "strides": [2**29, 1]}),
    ],
)
def test_padding_counts_as_zero_beside_nan(either_engine, image, weights, options):
    arrays = small_integers(np.random.default_rng(0), x=image, w=weights)
    arrays["x"][0, :, 0, 0] = np.nan  # the pixel that a load outside the image falls back on
    layer = call("conv2d", "y", input="x", filter="w", options=options)
    assert_exact(either_engine, *graph_on(arrays, layer))
