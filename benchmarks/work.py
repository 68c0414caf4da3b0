"""How well `--max-work` weighs the kinds of work: the processor time that each would take at it."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from benchmarks.graphs import Json, call, document, operand
from benchmarks.tables import table
from webnn_server.app.engine.engine import SOFTWARE_MAX_WORK, Engine
from webnn_server.app.engine.loaded import LoadedGraph
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import Descriptor

ROUNDS = 3
MANY = 1 << 22
F32 = "float32"


def _of_one(name: str, x: Json, **arguments: Any) -> Json:
    return document({"x": x}, call(name, "y", input="x", **arguments))


def _of_two(name: str, a: Json, b: Json | None = None) -> Json:
    return document({"a": a, "b": b or a}, call(name, "y", a="a", b="b"))


def _filtered(name: str, image: Json, *filter: int, **options: Any) -> Json:
    inputs = {"x": image, "w": operand(F32, *filter)}
    return document(inputs, call(name, "y", input="x", filter="w", options=options))


def _pooled(name: str, window: int, *shape: int) -> Json:
    options = {"windowDimensions": [window] * 2, "padding": [window // 2] * 4}
    return _of_one(name, operand(F32, *shape), options=options)


def _indexed(name: str, **more: Json) -> Json:
    inputs = {"input": operand(F32, MANY // 2), "indices": operand("int32", MANY // 2), **more}
    return document(inputs, call(name, "y", **{key: key for key in inputs}))


def _kinds() -> Iterator[tuple[str, Json]]:
    square, image = operand(F32, 2048, 2048), operand(F32, 1, 64, 112, 112)
    yield "matmul", _of_two("matmul", operand(F32, 1024, 1024))
    yield "matrix-vector", _of_two("matmul", operand(F32, 1, 4096), operand(F32, 4096, 4096))
    yield "batch of 5×5 products", _of_two("matmul", operand(F32, 20_000, 5, 5))
    yield "conv2d 3×3", _filtered("conv2d", image, 64, 64, 3, 3)
    yield "conv2d 15×15, 1 channel", _filtered("conv2d", operand(F32, 1, 1, 256, 256), 1, 1, 15, 15)
    yield "depthwise 7×7", _filtered("conv2d", image, 64, 1, 7, 7, groups=64)
    yield (
        "depthwise 15×15",
        _filtered("conv2d", operand(F32, 1, 30, 64, 64), 30, 1, 15, 15, groups=30),
    )
    yield "convTranspose2d", _filtered("convTranspose2d", image, 64, 16, 4, 4, strides=[2, 2])
    yield "maxPool2d 3×3", _pooled("maxPool2d", 3, 1, 64, 112, 112)
    yield "maxPool2d 31×31", _pooled("maxPool2d", 31, 1, 3, 256, 256)
    yield "averagePool2d 31×31", _pooled("averagePool2d", 31, 1, 16, 128, 128)
    yield (
        "resample2d",
        _of_one("resample2d", image, options={"mode": "linear", "scales": [1.5] * 2}),
    )
    yield "add", _of_two("add", square)
    yield "float16 add", _of_two("add", operand("float16", MANY))
    yield "uint8 add", _of_two("add", operand("uint8", MANY))
    yield "pow", _of_two("pow", square)
    yield "int32 pow", _of_two("pow", operand("int32", MANY))
    yield "int64 div", _of_two("div", operand("int64", MANY // 8))
    yield "int64 pow", _of_two("pow", operand("int64", MANY // 8))
    yield "gelu", _of_one("gelu", square)
    yield "tan", _of_one("tan", square)
    yield "transpose", _of_one("transpose", operand(F32, 127, 129, 255))
    yield "reduceSum", _of_one("reduceSum", square)
    yield "argMax", _of_one("argMax", operand(F32, 2047, 2049), axis=0)
    yield "softmax", _of_one("softmax", square, axis=1)
    yield "layerNormalization", _of_one("layerNormalization", square)
    yield "cumulativeSum", _of_one("cumulativeSum", square, axis=1)
    yield "gather", _indexed("gather")
    yield "scatterElements", _indexed("scatterElements", updates=operand(F32, MANY // 2))
    names = ["values", "indices", "inverse", "counts"]
    yield "unique", document({"x": operand("int32", MANY // 8)}, call("unique", names, input="x"))
    weights = dict.fromkeys(("weight", "recurrentWeight"), operand(F32, 1, 16, 4))
    inputs = {"input": operand(F32, 500, 1, 4), **weights}
    arguments = {key: key for key in inputs}
    yield (
        "tiny lstm",
        document(inputs, call("lstm", ["h", "c"], steps=500, hiddenSize=4, **arguments)),
    )


def _noise(name: str, described: Descriptor) -> Tensor:
    """Numbers of all sizes, since the large ones take the slow branches and the long loops."""
    random, kind = np.random.default_rng(0), described.data_type
    if kind.is_float:
        powers = random.uniform(-4, 4, described.shape)
        return Tensor(
            kind, (random.standard_normal(described.shape) * 10**powers).astype(kind.numpy)
        )
    highest = described.size if name == "indices" else int(kind.bounds[1])
    return Tensor(kind, random.integers(0, highest, described.shape, kind.numpy))


def seconds_at_limit(engine: Engine, source: Json) -> float:
    graph = check_graph(source)
    feeds = {name: _noise(name, described) for name, described in graph.inputs.items()}
    with closing(LoadedGraph(engine, graph)) as loaded:
        loaded.compute(feeds)
        start = time.process_time()
        for _ in range(ROUNDS):
            loaded.compute(feeds)
        return (time.process_time() - start) / ROUNDS * SOFTWARE_MAX_WORK / loaded.plan({}).work


def weights_of_work(engine: Engine) -> str:
    seconds = {name: seconds_at_limit(engine, source) for name, source in _kinds()}
    order = sorted(seconds, key=seconds.__getitem__)
    rows = [[name, f"{seconds[name]:.0f}"] for name in order]
    spread = seconds[order[-1]] / seconds[order[0]]
    return f"{table(['Kind', 'CPU s'], rows)}\n\nThe slowest takes {spread:.1f}× the quickest."
