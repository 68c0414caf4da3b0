"""Products large enough for every tiling, with edges one short of a tile and one past it."""

from dataclasses import replace

import numpy as np
import pytest

from tests.device.checks import assert_matches_reference, checked, seeded, ulp
from tests.weights import Net
from webnn_server.app.conformance.generator.calls import SampleCall
from webnn_server.ops.shapes import relabel
from webnn_server.ops.tensor import DataType, Descriptor
from webnn_server.shaders.tuning import GPU


def check_exactly(engine, name, shapes, constants=(), **options):
    """The factors are coarse, so no order of summing rounds."""
    draw = seeded(name)
    operands = {
        key: draw.numbers(Descriptor(DataType.FLOAT32, shape), -2, 2, 0.5)
        for key, shape in shapes.items()
    }
    assert_matches_reference(
        engine, *checked(SampleCall(name, operands | options), constants), ulp(0)
    )


@pytest.mark.parametrize(
    ("a", "b", "constants"),
    [
        ((1, 1031), (1031, 259), ()),
        ((1, 1031), (1031, 259), "b"),
        ((7, 515), (515, 513), "b"),
        ((15, 260), (260, 321), ()),
        ((33, 257), (257, 129), ()),
        ((65, 128), (128, 192), "b"),
        ((129, 516), (516, 524), ()),
        ((97, 132), (132, 100), "b"),
        ((513, 67), (67, 65), "a"),
        ((1025, 300), (300, 1), ()),
        ((40, 8200), (8200, 12), ()),
        ((3, 1, 31, 68), (2, 68, 132), ()),
        ((2, 3, 1, 2, 17, 20), (3, 2, 2, 20, 9), "b"),
    ],
)
def test_matmul(either_engine, a, b, constants):
    check_exactly(either_engine, "matmul", {"a": a, "b": b}, constants)


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "data_type", "choices"),
    [
        (1, 32, 261, "float32", {}),
        (3, 96, 133, "int8", {}),
        (1, 608, 67, "uint4", {}),
        (15, 288, 35, "float16", {}),
        (1, 1056, 9, "float32", {}),
        (6, 2080, 9, "int4", {}),
        (1, 1120, 133, "uint4", {"busy_threads": 512}),
        (17, 32, 261, "uint8", {}),
        (35, 96, 133, "float16", {"busy_threads": 512}),
        (515, 96, 133, "uint4", {"busy_threads": 512}),
        (515, 96, 133, "int8", {"busy_threads": 512, "tile": "staged 128x128"}),
    ],
)
def test_each_way_to_share_a_depth_on_a_gpu(engine, rows, depth, columns, data_type, choices):
    """Between them, these have every number of slices and every staged tile."""
    net, target = Net(), replace(engine.target, variants="gpu", tuned=GPU.but(**choices))
    weight = net.weight(data_type, (depth, columns), (32, 1))
    graph = net.finish(net.call("matmul", a=net.input((rows, depth)), b=weight))
    assert_matches_reference(engine, graph, net.feeds, ulp(0), target=target)


@pytest.mark.parametrize(("data_type", "block", "columns"), [("uint4", 32, 250), ("int8", 8, 132)])
def test_every_band_of_a_tile_on_a_narrow_weight(engine, data_type, block, columns):
    """It is the tile of Mesa 26, which is right on any driver whose subgroups have 8 lanes."""
    target = engine.target
    if target.subgroup_size == 8:
        target = replace(target, variants="cpu", has_slow_loads=False, has_few_registers=False)
    net = Net()
    weight = net.weight(data_type, (2112, columns), (block, 1))
    rows = (1, 2, 5, 11, 16, 17, 35, 131)
    graph = net.finish(*(net.call("matmul", a=net.input((n, 2112)), b=weight) for n in rows))
    assert_matches_reference(engine, graph, net.feeds, ulp(0), target=target)


def test_gemm_with_both_operands_transposed(either_engine):
    shapes = {"a": (131, 129), "b": (127, 131), "c": (127,)}
    check_exactly(either_engine, "gemm", shapes, aTranspose=True, bTranspose=True, alpha=0.5)


@pytest.mark.parametrize(
    ("name", "image", "weights", "layout", "options"),
    [
        ("conv2d", (1, 33, 31, 3), (7, 7, 3, 33), "nchw", {"strides": [2, 2], "padding": [3] * 4}),
        ("conv2d", (2, 15, 17, 32), (3, 3, 32, 64), "nhwc", {"padding": [1] * 4}),
        ("conv2d", (1, 23, 23, 65), (1, 1, 65, 67), "nchw", {}),
        ("conv2d", (1, 19, 21, 36), (3, 2, 12, 51), "nhwc", {"groups": 3, "dilations": [2, 3]}),
        ("conv2d", (2, 17, 19, 36), (3, 3, 1, 36), "nchw", {"groups": 36, "padding": [1] * 4}),
        ("convTranspose2d", (1, 13, 11, 34), (4, 3, 34, 17), "nchw", {"strides": [2, 3]}),
    ],
)
def test_convolution(either_engine, name, image, weights, layout, options):
    shapes = {
        "input": relabel(image, "nhwc", layout),
        "filter": relabel(weights, "hwio", "ohwi"),
        "bias": weights[3:],
    }
    layouts = {"inputLayout": layout, "filterLayout": "ohwi"}
    check_exactly(either_engine, name, shapes, ("filter", "bias"), **layouts, **options)


@pytest.mark.parametrize("poison", [np.inf, np.nan])
def test_a_non_finite_factor_spoils_only_its_own_row_and_column(either_engine, poison):
    """Tiles are padded, and padding must never multiply real data into a result."""
    draw = seeded("poison")
    a, b = (draw.numbers(Descriptor(DataType.FLOAT32, s), 1, 2) for s in ((33, 257), (257, 129)))
    a.array[[0, 5, -1], [0, 100, -1]] = b.array[[0, 9, -1], [0, 50, -1]] = poison
    assert_matches_reference(
        either_engine, *checked(SampleCall("matmul", {"a": a, "b": b})), ulp(0)
    )
