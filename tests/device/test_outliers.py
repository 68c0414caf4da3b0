"""Finite outliers in inputs or weights harm no result beyond what they do to the direct sum."""

import numpy as np
import pytest

from tests.device.checks import assert_matches_reference, ulp
from tests.weights import Net

NO_DATA = -3.4e38  # as rasters mark missing pixels


def positive(*shape):
    """Numbers whose sums do not cancel, so that an error in ULP means something."""
    return np.random.default_rng(0).uniform(0.5, 1, shape)


@pytest.mark.parametrize(
    ("name", "channels", "groups", "window", "stride"),
    [
        ("conv2d", 64, 1, 3, 1),
        ("conv2d", 16, 2, 3, 1),
        ("conv2d", 16, 16, 3, 1),
        ("convTranspose2d", 64, 1, 6, 2),
    ],
)
def test_a_convolution_keeps_outliers_in_their_windows(
    either_engine, name, channels, groups, window, stride
):
    net, inputs = Net(), channels // groups
    weights = positive(channels, inputs, window, window) / (inputs * window**2)
    spiked_weights = weights.copy()
    spiked_weights[1, 0, 0, 0], spiked_weights[2, -1, 1, 2] = 1e30, -1e12
    image = positive(1, channels, 12, 12)
    spiked, sparse = image.copy(), image * (np.arange(12) % 2)
    spiked[..., 2:5, 2:5], spiked[0, 3, 9, 9] = NO_DATA, -1e9
    options = {"padding": [1] * 4, "strides": [stride] * 2, "groups": groups}
    layers = [
        net.call(
            name, input=net.input(None, data=x), filter=net.constant("float32", w), options=options
        )
        for x, w in ((spiked, weights), (sparse, spiked_weights))
    ]
    assert_matches_reference(either_engine, net.finish(*layers), net.feeds, ulp(64))


@pytest.mark.parametrize("data_type", ["uint4", "uint8"])
@pytest.mark.parametrize("rows", [1, 5])
def test_a_quantized_product_has_the_range_of_its_decoded_weights(either_engine, data_type, rows):
    net, levels = Net(), np.random.default_rng(0).integers(4, 16, (96, 260))
    products = []
    for size, scale in (3e38, 1e-4), (3e38, 2e-38), (1e-37, 2e37), (1, 0):
        weight = net.call(
            "dequantizeLinear",
            input=net.constant(data_type, levels),
            scale=net.constant("float32", np.tile([scale, -scale], (3, 130))),
            zeroPoint=net.constant(data_type, np.full((3, 260), 3)),
        )
        products.append(
            net.call("matmul", a=net.input(None, data=positive(rows, 96) * size), b=weight)
        )
    assert_matches_reference(either_engine, net.finish(*products), net.feeds, ulp(16))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("averagePool2d", {"options": {"windowDimensions": [3, 3]}}),
        ("averagePool2d", {"options": {"windowDimensions": [7, 7]}}),
        ("l2Pool2d", {"options": {"windowDimensions": [7, 7]}}),
        ("resample2d", {"options": {"mode": "linear", "scales": [2, 2]}}),
        ("cumulativeSum", {"axis": 3, "options": {"exclusive": True}}),
    ],
)
def test_a_window_or_a_sum_feels_only_the_outliers_in_it(engine, name, arguments):
    net, image = Net(), positive(1, 4, 12, 80)
    image[0, 0, 2, 2], image[0, 1, 9, 70] = NO_DATA, 1e9
    result = net.call(name, input=net.input(None, data=image), **arguments)
    assert_matches_reference(engine, net.finish(result), net.feeds, ulp(16))


def test_attention_ignores_outliers_among_masked_values(either_engine):
    net, values, mask = Net(), positive(2, 40, 8), np.zeros(40)
    values[:, [0, 17, 39]], mask[[0, 17, 39]] = NO_DATA, -1e9
    query, key = (net.input(None, data=positive(2, *shape)) for shape in ((3, 8), (8, 40)))
    scores = net.call("add", a=net.call("matmul", a=query, b=key), b=net.input(None, data=mask))
    shares = net.call("softmax", input=scores, axis=2)
    result = net.call("matmul", a=shares, b=net.input(None, data=values))
    assert_matches_reference(either_engine, net.finish(result), net.feeds, ulp(32))
