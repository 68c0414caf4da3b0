"""Col2Im, unpooling, DeformConv and Resize's rarer forms, with open sizes, against ONNX Runtime."""

import math
import random

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.importer.models import (
    computed,
    difference,
    from_text,
    imported,
    in_onnxruntime,
    noise,
    one_node,
    opened,
)
from webnn_server.app.errors import InvalidError


def drawn_window(seed, rank):
    """Return a kernel's shape, the attributes that slide it, an image, and the windows' counts."""
    rng = random.Random(seed)
    kernel, strides, dilations = ([rng.randint(1, n) for _ in range(rank)] for n in (3, 3, 2))
    pads = [rng.randrange(size) for size in kernel * 2]
    image = [rng.randint(5, 8) for _ in kernel]
    counts = [
        (n + pads[at] + pads[rank + at] - (kernel[at] - 1) * dilations[at] - 1) // strides[at] + 1
        for at, n in enumerate(image)
    ]
    return kernel, {"strides": strides, "dilations": dilations, "pads": pads}, image, counts


def engine_for(seed, engine):
    """The device computes the first few, and the NumPy reference the others."""
    return engine if seed < 2 else None


def check(engine, model, feeds, *open_shapes, expected=None):
    expected = expected or in_onnxruntime(model, feeds)
    assert difference(computed(None, imported(model), feeds), expected) < 1e-5
    graph = imported(opened(model, *open_shapes))
    assert difference(computed(engine, graph, feeds), expected) < 1e-5
    return graph


@pytest.mark.parametrize("seed", range(12))
def test_columns_are_summed_into_an_image(engine, seed):
    kernel, sliding, image, counts = drawn_window(seed, 2 + seed % 2)
    x = noise(2, 3 * math.prod(kernel), math.prod(counts))
    model, feeds = one_node("Col2Im", x, np.array(image), kernel, **sliding)
    # ONNX Runtime's result for these volumes is not the standard's.
    expected = {"y0": ReferenceEvaluator(model).run(None, feeds)[0]}
    graph = check(engine_for(seed, engine), model, feeds, "nrb", expected=expected)
    with pytest.raises(InvalidError, match="must hold the input"):
        computed(None, graph, {**feeds, "x0": x[:, :, 1:]})


@pytest.mark.parametrize("seed", range(24))
def test_a_pooling_gives_the_place_of_its_first_maximum(engine, seed):
    kernel, sliding, image, _ = drawn_window(seed, 1 + (seed + 1) % 3)
    x = np.round(noise(2, 3, *image))  # with many ties
    x = x.astype(np.int8) if seed % 5 == 4 else x
    options = {"storage_order": seed // 3 % 2, "ceil_mode": seed // 6 % 2, **sliding}
    options = options if seed < 20 else {"auto_pad": "SAME_LOWER"}
    model, feeds = one_node("MaxPool", x, outputs=2, kernel_shape=kernel, **options)
    check(engine_for(seed, engine), model, feeds, "ncdhw")


@pytest.mark.parametrize("shape", ["", ", sizes"])
def test_unpooling_undoes_a_pooling(either_engine, shape):
    window = "<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 0]>"
    model = from_text(
        f"""g (float[n,c,h,w] x) => (y) {{
            most, places = MaxPool {window} (x)  sizes = Shape(x)
            y = MaxUnpool {window} (most, places{shape})
        }}"""
    )
    graph = imported(model)
    for x in noise(2, 3, 7, 4), noise(1, 2, *((4, 7) if shape else (5, 6))):
        y = computed(either_engine, graph, {"x": x})["y"]
        np.testing.assert_array_equal(y, in_onnxruntime(model, {"x": x})["y"])


def test_unpooling_keeps_the_last_of_a_place_and_refuses_one_outside(either_engine):
    x, places = np.float32([[[1, 2, 3]]]), np.array([[[4, 0, 4]]])
    model, feeds = one_node("MaxUnpool", x, places, kernel_shape=[2], strides=[2])
    graph = imported(model)
    assert computed(either_engine, graph, feeds)["y0"].tolist() == [[[2, 0, 0, 0, 3, 0]]]
    with pytest.raises(InvalidError, match="an index is 6; allowed: 0 to 5"):
        computed(either_engine, graph, {**feeds, "x1": places + 2})


@pytest.mark.parametrize("seed", range(8))
def test_a_deformable_convolution(engine, seed):
    kernel, sliding, image, counts = drawn_window(seed, 2)
    group, offset_group = (1, 2, 3)[seed % 3], (2, 1, 3, 6)[seed % 4]
    taps = offset_group * math.prod(kernel)
    x, weights = noise(2, 6, *image), noise(12, 6 // group, *kernel)
    offsets = noise(2, 2 * taps, *counts) * 2
    extras = (noise(12), noise(2, taps, *counts))[: 2 - seed % 3]
    model, feeds = one_node(
        "DeformConv",
        x,
        weights,
        offsets,
        *extras,
        group=group,
        offset_group=offset_group,
        **sliding,
    )
    pixels = ["n", None, "rows", "columns"]
    check(engine_for(seed, engine), model, feeds, ["n", None, "h", "w"], [], pixels, [], pixels)


@pytest.mark.parametrize("rank", [1, 3])
def test_with_whole_offsets_it_is_a_convolution_of_a_shifted_image(rank):
    kernel, sliding, image, _ = drawn_window(rank, rank)
    x, weights = noise(2, 4, *image), noise(6, 2, *kernel)
    x[:, :, 0] = 0  # so that a shift by one along this axis loses nothing
    plain = in_onnxruntime(*one_node("Conv", np.roll(x, -1, 2), weights, group=2, **sliding))["y0"]
    offsets = np.zeros((2, rank * math.prod(kernel), *plain.shape[2:]), np.float32)
    offsets[:, ::rank] = 1
    model, feeds = one_node("DeformConv", x, weights, offsets, group=2, **sliding)
    assert difference(computed(None, imported(model), feeds), {"y0": plain}) < 1e-5


@pytest.mark.parametrize("exclude_outside", [0, 1])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(
    ("transformation", "target"),
    [
        ("half_pixel", (None, [2, 3, 7, 9])),
        ("pytorch_half_pixel", (None, np.array([2, 3, 4, 20]))),
        ("align_corners", (None, [2, 3, 7, 9])),
        ("half_pixel", ([1, 1, 0.3, 1.5],)),
        ("asymmetric", (np.float32([1, 1, 0.5, 0.7]),)),
    ],
)
def test_one_import_antialiases_every_size(engine, mode, exclude_outside, transformation, target):
    options = {"mode": mode, "antialias": 1, "exclude_outside": exclude_outside}
    options["coordinate_transformation_mode"] = transformation
    model, feeds = one_node("Resize", noise(2, 3, 9, 9), None, *target, **options)
    graph = imported(opened(model, [None, None, "h", "w"]))
    on_device = mode == "cubic" and exclude_outside and transformation == "pytorch_half_pixel"
    for size in (40, 31), (7, 5), (4, 9):
        feeds["x0"] = noise(2, 3, *size)
        actual = computed(engine if on_device else None, graph, feeds)
        assert difference(actual, in_onnxruntime(model, feeds)) < 1e-5


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("rounding", ["floor", "round_prefer_floor"])
def test_tensorflows_old_nearest_neighbour(opset, rounding):
    options = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": rounding}
    model, feeds = one_node(
        "Resize", noise(1, 2, 9, 10), [], [1, 1, 1.7, 0.6], opset=opset, **options
    )
    check(None, model, feeds, [None, None, "h", "w"])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("transformation", ["half_pixel", "align_corners", "asymmetric"])
def test_quantized_levels_are_interpolated_and_truncated(engine, dtype, transformation):
    options = {"mode": "linear", "coordinate_transformation_mode": transformation}
    # The weights are multiples of 1/8, so that ONNX Runtime's sums are exact.
    sizes = [1, 2, 17, 9] if transformation == "align_corners" else [1, 2, 20, 6]
    model, feeds = one_node("Resize", noise(1, 2, 5, 3, dtype=dtype), None, None, sizes, **options)
    check(engine, model, feeds, [None, None, "h", "w"])


@pytest.mark.parametrize("transformation", ["half_pixel", "align_corners"])
def test_a_flat_area_keeps_its_level(engine, transformation):
    options = {"mode": "linear", "coordinate_transformation_mode": transformation}
    levels, shape = np.arange(-128, 128, dtype=np.int8).reshape(1, 256, 1, 1), [1, 256, 23, 11]
    model, feeds = one_node("Resize", np.tile(levels, (7, 5)), None, None, shape, **options)
    expected = {"y0": np.broadcast_to(levels, shape)}
    check(engine, model, feeds, [None, None, "h", "w"], expected=expected)


@pytest.mark.parametrize(
    ("dtype", "mode", "antialias"), [("u1", "linear", 1), ("i1", "cubic", 0), ("i4", "linear", 0)]
)
def test_other_interpolation_of_integers_is_refused_with_what_to_do(dtype, mode, antialias):
    image = noise(1, 1, 4, 4, dtype=dtype)
    model, _ = one_node("Resize", image, None, None, [1, 1, 2, 2], mode=mode, antialias=antialias)
    with pytest.raises(InvalidError, match="cast them to float32 first"):
        imported(model)
