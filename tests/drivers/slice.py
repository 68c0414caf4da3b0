"""A small part of the tests that still has every operator and every kernel template."""

from functools import cache

import numpy as np

from tests.device.checks import assert_matches_reference, ulp, within
from tests.device.test_patterns import writer
from tests.device.test_unique import unique
from tests.graphs import call, graph_on
from tests.weights import Net
from webnn_server.app.conformance.formats import BUILT_IN, read_suites
from webnn_server.app.conformance.implementations import InProcess
from webnn_server.app.conformance.runner import run_case
from webnn_server.app.engine.call import Call
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.tensor_buffer import Room, Storage, TensorBuffer
from webnn_server.ops.tensor import DataType, Descriptor


def _on(*operators, **operands):
    """Each operand is an array, or the shape of some small whole numbers."""
    random = np.random.default_rng(0)
    arrays = {
        name: random.integers(-3, 4, x).astype(np.float32) if isinstance(x, tuple) else x
        for name, x in operands.items()
    }
    return graph_on(arrays, *operators, extensions=True)


def _convolution(image, weights, **options):
    return _on(call("conv2d", "y", input="x", filter="w", options=options), x=image, w=weights)


def large_product():
    return _on(call("matmul", "y", a="a", b="b"), a=(131, 70), b=(70, 133))


def four_bit_products(rows=(1, 131)):
    net = Net()
    weight = net.weight("int4", (160, 123), (32, 1), "float32")
    products = [net.call("matmul", a=net.input((count, 160)), b=weight) for count in rows]
    return net.finish(*products), net.feeds


def _gated_unit(rows):
    """A norm, two products of it as one, and their gate as its epilogue."""
    net = Net()
    x, across = net.input((rows, 128)), {"axes": [1], "keepDimensions": True}
    mean = net.call("reduceMean", input=net.call("mul", a=x, b=x), options=across)
    normal = net.call("div", a=x, b=net.call("sqrt", input=mean))
    weights = (net.blocked_rows("uint4", 128, 40, scales=(2**-7, 2**-8)) for _ in range(2))
    gate, up = (net.call("matmul", a=normal, b=weight) for weight in weights)
    return net.finish(net.call("mul", a=net.call("relu", input=gate), b=up)), net.feeds


def _attention(rows, keys):
    return _on(
        call("matmul", "scores", a="query", b="key"),
        call("softmax", "shares", input="scores", axis=2),
        call("matmul", "y", a="shares", b="value"),
        query=(2, rows, 8),
        key=(2, 8, keys),
        value=(2, keys, 12),
    )


def _causal_attention(tokens):
    return _on(
        call("matmul", "scores", a="query", b="key"),
        call("add", "masked", a="scores", b="mask"),
        call("softmax", "shares", input="masked", axis=1),
        call("matmul", "y", a="shares", b="value"),
        query=(tokens, 8),
        key=(8, tokens),
        value=(tokens, 68),
        mask=np.triu(np.full((tokens, tokens), -1e4, np.float32), 1),
    )


def _chain(*names):
    """One kernel with many branches, which is hard on a compiler."""
    w = writer(x=[64])
    y = "x"
    for name in names * 3:
        y = getattr(w, name)(a=y, b="x")
    return w.finish(y), {"x": Tensor(DataType.FLOAT32, np.linspace(1, 2, 64, dtype=np.float32))}


def _exact_graphs():
    yield _convolution((1, 64, 8, 8), (64, 64, 3, 3), padding=[1] * 4)
    yield _convolution((2, 8, 9, 17), (8, 1, 3, 3), groups=8)
    yield _convolution((1, 5, 4, 30), (5, 1, 2, 13), groups=5)
    yield four_bit_products()
    yield large_product()
    for tokens in 20, 200:
        picks = np.arange(tokens, dtype=np.int32).reshape(tokens, 1) % 3
        grouped = call("groupedMatmul", "y", a="a", b="b", indices="at")
        yield _on(grouped, a=(tokens, 1, 70), b=(3, 70, 36), at=picks)
    yield _on(call("reduceSum", "y", input="x"), x=(70_001,))
    for name in ("reduceMax", "reduceMean"):
        yield _on(call(name, "y", input="x", options={"axes": [1]}), x=(3, 512))
    yield _on(call("argMin", "y", input="x", axis=1), x=(3, 2051))
    yield _on(call("cumulativeSum", "y", input="x", axis=0), x=(5001,))


def _sorting_graphs():
    yield _on(unique(), x=np.float32([2, np.nan, 1, 2, np.nan, 0]))
    yield _on(
        call("scatterReduce", "y", input="x", indices="at", updates="new"),
        x=(3,),
        at=np.arange(400, dtype=np.int32).reshape(400, 1) % 2,
        new=(400,),
    )


def _rounding_graphs():
    yield _on(call("softmax", "y", input="x", axis=1), x=(9, 260))
    yield _on(call("layerNormalization", "y", input="x"), x=(9, 260))
    yield _on(call("softmax", "y", input="x", axis=1), x=(2, 5001))
    yield from map(_gated_unit, (1, 20))
    yield _chain("mul", "add", "div", "add")
    yield _causal_attention(tokens=150)
    yield _attention(rows=17, keys=33)
    yield _attention(rows=1, keys=301)


def _append_to_two_caches(engine, width):
    """One kernel with two outputs: `map` for rows of whole vec4s, and otherwise `scatter`."""
    w = writer(a=["n", width], b=["n", width], new=[1, width])
    pairs = ["a", "new"], ["b", w.neg(input="new")]
    graph, device = w.finish(*(w.concat(inputs=pair, axis=0) for pair in pairs)), engine.device
    rows = np.arange(3 * width, dtype=np.float32).reshape(3, width)

    def step():
        caches = {}
        for name in "ab":
            storage = Storage(device, 64 * width, "device", Room(0, 16))
            device.write(storage.buffer, rows[:2].tobytes())
            described = Descriptor(DataType.FLOAT32, rows.shape)
            caches[name] = TensorBuffer(device, described, storage, readable=True, writable=False)
        feeds, sizes = {"new": Tensor(DataType.FLOAT32, rows[2:])}, {"n": 2, "capacity for n": 16}
        yield from engine.runner.run(Call(engine.new_model(graph), sizes, feeds, caches))
        return [np.frombuffer(x.read(), np.float32)[2 * width :] for x in caches.values()]

    np.testing.assert_array_equal(engine.scheduler.start(step()).result(), [rows[2], -rows[2]])


def run_larger_graphs(engines):
    """For the kernels that the suites' tensors are too small to reach."""
    for width in 3, 4:
        _append_to_two_caches(engines[-1], width)
    for engine in engines:
        for graph, feeds in _exact_graphs():
            assert_matches_reference(engine, graph, feeds, ulp(0))
        for graph, feeds in _rounding_graphs():
            assert_matches_reference(engine, graph, feeds, within(1e-5, 1e-5))
    for graph, feeds in _sorting_graphs():  # dozens of shaders, which hardly differ between sets
        assert_matches_reference(engines[-1], graph, feeds, ulp(0))


@cache
def _computed_cases():
    suites = read_suites([BUILT_IN])
    computed = ([case for case in suite.cases if case.tolerance or case.runs] for suite in suites)
    return list(filter(None, computed))


def run_suites(engines, turn):
    """One case of every suite, on the engines by turns. Each `turn` takes other cases."""
    for number, cases in enumerate(_computed_cases()):
        case = cases[(number + turn * len(cases) // 2) % len(cases)]
        verdict = run_case(case, InProcess(engines[(number + turn) % len(engines)]))
        assert verdict.status == "PASS", verdict
