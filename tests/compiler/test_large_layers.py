"""A layer whose tensors fit has a plan, whose scratch is at most twice those tensors."""

import pytest

from tests.graphs import call, document, operand
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.graph.check import check_graph
from webnn_server.shaders.target import Target

MESA = {"max_bindings": 32, "max_buffer_bytes": 2**31 - 1}
TARGETS = [Target("cpu", 8, **MESA), Target("gpu", **MESA)]
FULL_HD = (1, 64, 1080, 1920)


def padded(size, **options):
    return {"padding": [size] * 4, **options}


FROM_VIDEO = [
    ("conv2d", FULL_HD, (64, 64, 3, 3), padded(1)),
    ("convTranspose2d", (1, 64, 540, 960), (64, 64, 4, 4), padded(1, strides=[2, 2])),
]
LAYERS = [
    *FROM_VIDEO,
    ("conv2d", (1, 64, 2048, 2048), (64, 64, 3, 3), padded(1)),
    ("conv2d", (4096, 64, 28, 28), (64, 64, 3, 3), padded(1)),
    ("conv2d", FULL_HD, (16, 64, 7, 7), padded(3)),
    ("conv2d", FULL_HD, (1, 64, 9, 9), padded(4)),
    ("conv2d", FULL_HD, (128, 1, 3, 3), padded(1, groups=64)),
    ("conv2d", FULL_HD, (64, 1, 31, 31), padded(15, groups=64)),
    ("conv2d", (1, 1, 12000, 12000), (1, 1, 5, 5), padded(2)),
    ("conv2d", (1, 3, 8000, 8000), (3, 3, 3, 3), {"strides": [2, 2]}),
    ("conv2d", (1, 2, 1, 50_000_000), (2, 2, 1, 33), {"dilations": [1, 512]}),
    ("conv2d", (64, 2048, 33, 33), (256, 2048, 3, 3), padded(36, dilations=[36, 36])),
    ("convTranspose2d", (1, 21, 270, 480), (21, 21, 16, 16), padded(4, strides=[8, 8])),
    ("convTranspose2d", FULL_HD, (64, 3, 9, 9), padded(4)),
    ("maxPool2d", (1, 64, 2048, 2048), None, padded(2, windowDimensions=[5, 5])),
    ("averagePool2d", FULL_HD, None, padded(50, windowDimensions=[101, 101])),
    ("averagePool2d", (1, 1, 16000, 16000), None, padded(1, windowDimensions=[3, 3])),
    ("l2Pool2d", (1, 64, 2048, 2048), None, {"windowDimensions": [2, 2], "strides": [2, 2]}),
    ("averagePool2d", (1, 64, 2048, 2048), None, {}),
    ("resample2d", (1, 64, 1024, 1024), None, {"mode": "linear", "scales": [2, 2]}),
    ("resample2d", (1, 3, 16000, 4000), None, {"mode": "linear", "scales": [0.25, 4]}),
    ("resample2d", (1, 3, 16000, 4000), None, {"scales": [0.25, 4]}),
]


def layer(name, shape, weights, options, data_type="float32"):
    inputs = {"input": operand(data_type, shape)}
    if weights:
        inputs["filter"] = operand(data_type, weights)
    operator = call(name, "y", **{key: key for key in inputs}, options=options)
    return check_graph(document(inputs, operator))


def assert_modest(plan):
    assert plan.bytes_of("intermediate") <= 2 * plan.bytes_of("input", "output")


@pytest.mark.parametrize(("name", "shape", "weights", "options"), LAYERS)
@pytest.mark.parametrize(
    ("target", "data_type", "is_named"),
    [
        (TARGETS[0], "float32", False),
        (TARGETS[0], "float16", True),
        (TARGETS[1], "float32", True),
        (TARGETS[1], "float16", False),
    ],
)
def test_a_large_layer_takes_modest_scratch(
    target, data_type, is_named, name, shape, weights, options
):
    sizes = {"n": shape[0], "h": shape[2], "w": shape[3]}
    graph = layer(
        name, ("n", shape[1], "h", "w") if is_named else shape, weights, options, data_type
    )
    assert_modest(compile_graph(graph, target, sizes))


@pytest.mark.parametrize(("name", "shape", "weights", "options"), FROM_VIDEO)
def test_large_pictures_share_a_plan(name, shape, weights, options):
    graph = layer(name, (1, 64, "h", "w"), weights, options, "float16")
    small, large = (compile_graph(graph, TARGETS[0], {"h": h, "w": 401}) for h in (32, 600))
    assert small.at({"h": 57, "w": 91})
    for h, w in (600, 401), (666, 355), (802, 303):
        assert not small.at({"h": h, "w": w})
        assert_modest(large.at({"h": h, "w": w}))


@pytest.mark.parametrize(
    ("data_type", "a", "b"),
    [
        ("float16", (8_000_000, 64), (64, 64)),
        ("float16", (32, 4096, 64), (32, 64, 4096)),
        ("float16", (32, 4096, 4096), (32, 4096, 64)),
        ("float16", (40_000_000, 3, 3), (40_000_000, 3, 3)),
        ("float16", (4096, 65536), (65536, 4096)),
        ("float32", (100_000_000, 1), (1, 2)),
    ],
)
@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("target", TARGETS)
def test_a_large_product_takes_modest_scratch(target, is_named, data_type, a, b):
    sizes = {"rows": a[-2]}
    a = (*a[:-2], "rows", a[-1]) if is_named else a
    inputs = {"a": operand(data_type, a), "b": operand(data_type, b)}
    graph = check_graph(document(inputs, call("matmul", "y", a="a", b="b")))
    assert_modest(compile_graph(graph, target, sizes))
