"""Operators on places and boxes in an image, against ONNX Runtime. Sizes are open."""

import numpy as np
import pytest

from tests.importer.models import noise, one_node, opened
from tests.importer.test_selection import check


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample(mode, padding_mode, align_corners):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    trials = [
        {"x0": noise(2, 3, 5, 7), "x1": noise(2, 9, 8, 2) * 1.5},
        {"x0": noise(1, 3, 2, 13), "x1": noise(1, 4, 11, 2)},
    ]
    model, _ = one_node("GridSample", *trials[0].values(), **options)
    check(opened(model, ["n", None, "h", "w"], ["n", "p", "q"]), *trials, within=1e-5)


def test_grid_sample_of_a_volume_and_by_its_older_names():
    volume = noise(2, 2, 3, 4, 5), noise(2, 3, 3, 3, 3)
    check(*one_node("GridSample", *volume, padding_mode="reflection"), within=1e-5)
    for mode in ("bilinear", "bicubic"):
        image = noise(1, 2, 4, 5), noise(1, 3, 3, 2)
        check(*one_node("GridSample", *image, opset=16, mode=mode), within=1e-5)


def regions(count, images, reach):
    random = np.random.default_rng(count)
    least = random.uniform(-0.2, 0.9, (count, 2))
    boxes = np.concatenate([least, least + random.uniform(0, 0.7, (count, 2))], 1) * reach
    return {"x1": boxes.astype(np.float32), "x2": random.integers(0, images, count)}


@pytest.mark.parametrize("opset", [10, 16])  # whose pixels differ by a half
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_roi_align(opset, mode, sampling_ratio):
    trials = [
        {"x0": noise(2, 3, 20, 31), **regions(9, 2, 60)},
        {"x0": noise(1, 3, 4, 3), **regions(20, 1, 200)},
    ]
    options = {"mode": mode, "sampling_ratio": sampling_ratio, "spatial_scale": 0.5}
    options |= {"output_height": 2, "output_width": 3}
    model, _ = one_node("RoiAlign", *trials[0].values(), opset=opset, **options)
    check(opened(model, ["n", None, "h", "w"], ["r"], ["r"]), *trials, within=1e-5)


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize("limits", [(), (7,), (2**63 - 1, 0.3), (50, 0.1, 0.5), (-1, 0.5)])
def test_non_max_suppression(center_point_box, limits):
    trials = [{"x0": noise(n, k, 4), "x1": noise(n, 3, k).round(1)} for n, k in ((2, 90), (1, 1))]
    given = ([limit] for limit in limits)
    model, _ = one_node(
        "NonMaxSuppression", *trials[0].values(), *given, center_point_box=center_point_box
    )
    check(opened(model, ["n", "k"], ["n", None, "k"]), *trials)


@pytest.mark.parametrize(
    "options",
    [
        {"strides": [2, 2, 2], "pads": [1, 0, 1, 0, 1, 1], "output_padding": [1, 0, 1]},
        {"strides": [4, 1, 2], "dilations": [1, 2, 1], "group": 2},
        {"strides": [2, 3, 1], "dilations": [3, 1, 1]},
        {"strides": [2, 2, 2], "auto_pad": "SAME_UPPER"},
    ],
)
def test_conv_transpose_of_a_volume(options):
    bias = noise(3 * options.get("group", 1)).tolist()
    x, weights = noise(2, 4, 3, 4, 2), noise(4, 3, 3, 2, 3).tolist()
    model, feeds = one_node("ConvTranspose", x, weights, bias, **options)
    model = opened(model, ["n", None, "d", "h", "w"])
    check(model, feeds, {"x0": noise(1, 4, 1, 2, 5)}, within=1e-5)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("rank", [2, 3])
def test_affine_grid(rank, align_corners):
    trials = [
        {"x0": noise(size[0], rank, rank + 1), "x1": np.array(size[: 2 + rank])}
        for size in ([1, 3, 4, 5, 2], [3, 1, 1, 2, 6], [2, 2, 3, 1, 1])
    ]
    model, _ = one_node("AffineGrid", *trials[0].values(), align_corners=align_corners)
    check(opened(model, ["n"]), *trials, within=1e-6)
    theta, size = trials[0].values()
    check(*one_node("AffineGrid", theta, size.tolist(), align_corners=align_corners), within=1e-6)
