"""Layers that are computed piece by piece. Small bindings make small pictures count as large."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.compiler.test_large_layers import FROM_VIDEO, assert_modest, layer, padded
from tests.device.checks import assert_close, run, ulp
from tests.graphs import call, graph_on
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor

UNEVEN = {"padding": [2, 0, 1, 3], "strides": [2, 1], "dilations": [1, 2]}
LAYERS = [
    ("conv2d", "float16", (1, 64, 19, 23), (64, 64, 3, 3), padded(1)),
    ("conv2d", "float16", (2, 3, 61, 83), (5, 3, 3, 4), UNEVEN),
    ("conv2d", "float32", (90, 8, 5, 7), (8, 1, 9, 9), padded(4, groups=8)),
    ("convTranspose2d", "float32", (1, 8, 21, 26), (8, 8, 4, 4), padded(1, strides=[2, 2])),
    ("convTranspose2d", "float16", (2, 6, 19, 31), (6, 3, 3, 2), UNEVEN | {"groups": 2}),
    (
        "convTranspose2d",
        "float16",
        (1, 5, 41, 37),
        (5, 3, 2, 1),
        {"strides": [3, 2], "padding": [5, 0, 1, 0], "outputPadding": [2, 1]},
    ),
    ("maxPool2d", "int8", (2, 3, 61, 83), None, UNEVEN | {"windowDimensions": [2, 3]}),
    ("averagePool2d", "float16", (1, 4, 71, 83), None, UNEVEN | {"windowDimensions": [6, 7]}),
    (
        "l2Pool2d",
        "float16",
        (1, 5, 90, 100),
        None,
        {"windowDimensions": [3, 3], "strides": [2, 2], "outputShapeRounding": "ceil"},
    ),
    ("resample2d", "uint8", (2, 3, 45, 37), None, {"mode": "linear", "scales": [0.5, 4]}),
    (
        "resample2d",
        "float16",
        (1, 9, 40, 31),
        None,
        {"mode": "linear", "scales": [4, 2], "axes": [2, 1]},
    ),
]


def check(engine, graph, plan, sizes):
    assert any(step.get("repeats", 0) > 2 for step in plan.to_json()["kernels"])
    twin, random = with_sizes(graph, sizes), np.random.default_rng(0)
    feeds = {
        name: Tensor(x.data_type, random.integers(-4, 5, x.shape).astype(x.data_type.numpy))
        for name, x in twin.inputs.items()
    }
    is_exact = twin.nodes[0].operator.name.startswith(("conv", "max", "matmul", "gemm"))
    outputs = run(engine, graph, feeds, plan=plan)
    assert_close(outputs, evaluate(twin, feeds), ulp(0 if is_exact else 1))


def cramped(engine):
    return replace(engine.target, max_binding_bytes=1 << 17)


@pytest.mark.parametrize(("name", "data_type", "shape", "weights", "options"), LAYERS)
def test_pieces_make_the_whole(engine, name, data_type, shape, weights, options):
    graph = layer(name, shape, weights, options, data_type)
    check(engine, graph, compile_graph(graph, cramped(engine)), {})


@pytest.mark.parametrize(("name", "data_type", "shape", "weights", "options"), LAYERS[1::2])
def test_one_plan_cuts_pictures_of_any_size(
    either_engine, name, data_type, shape, weights, options
):
    graph = layer(name, ("n", shape[1], "h", "w"), weights, options, data_type)
    n, _, h, w = shape
    plan = compile_graph(graph, cramped(either_engine), {"n": n, "h": h, "w": w})
    nearby = itertools.product(range(h // 2, h), range(2 * w, w, -1))
    others = ({"n": n, "h": h, "w": w} for h, w in nearby)
    for sizes in {"n": n, "h": h, "w": w}, next(filter(plan.at, others)):
        check(either_engine, graph, plan.at(sizes), sizes)


@pytest.mark.parametrize(("name", "shape", "weights", "options"), FROM_VIDEO)
def test_a_layer_on_a_video_frame_is_within_the_default_limits(
    engine, name, shape, weights, options
):
    assert_modest(engine.plan(layer(name, shape, weights, options)))
    named = layer(name, ("n", shape[1], "h", "w"), weights, options)
    assert_modest(engine.plan(named, {"n": 1, "h": shape[2], "w": shape[3]}))


@pytest.mark.parametrize(
    ("name", "dtype", "shapes", "options"),
    [
        ("matmul", np.float16, {"a": (3, 2999, 3), "b": (3, 5)}, {}),
        ("matmul", np.float16, {"a": (7, 1, 90, 6), "b": (9, 6, 13)}, {}),
        ("matmul", np.float32, {"a": (2, 9001, 1), "b": (2, 1, 2)}, {}),
        (
            "gemm",
            np.float16,
            {"a": (5, 4001), "b": (9, 5), "c": (4001, 1)},
            {"aTranspose": True, "bTranspose": True, "alpha": 0.5, "beta": 2, "c": "c"},
        ),
    ],
)
def test_pieces_make_the_whole_product(engine, name, dtype, shapes, options):
    arrays = {key: np.empty(shape, dtype) for key, shape in shapes.items()}
    graph, _ = graph_on(arrays, call(name, "y", a="a", b="b", options=options))
    check(engine, graph, compile_graph(graph, cramped(engine)), {})
