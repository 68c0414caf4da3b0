"""Random graphs with operators that mix rows: batched or sliced, they keep their answers."""

from concurrent.futures import wait

import numpy as np
import pytest

from tests.device.checks import EFFORT
from tests.device.writer import Writer
from tests.service.support import as_caller, device_held, wait_until
from webnn_server.app.engine.call import Call
from webnn_server.app.engine.callers import Caller, Client
from webnn_server.app.errors import GoneError, InvalidError
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime import slices
from webnn_server.ops.tensor import DataType

WIDTH, TOKENS = 16, 10


def product(w, x):
    return w.matmul(a=x, b=w.weight(WIDTH, WIDTH, depth=WIDTH))


def attention(w, x):
    scores = w.matmul(a=x, b=w.transpose(input=x, options={"permutation": [0, 2, 1]}))
    return w.matmul(a=w.softmax(input=w.mul(a=scores, b=w.scalar(0.1)), axis=2), b=x)


def as_matrix(w, x):
    matrix = w.reshapeTo2d(input=x, options={"axis": 2})
    y = w.gemm(a=matrix, b=w.weight(WIDTH, WIDTH, depth=WIDTH), options={"c": w.weight(WIDTH)})
    return w.reshapeDynamic(input=y, newShape=w.shape(input=x))


def as_picture(w, x):
    options = {"inputLayout": "nhwc", "filterLayout": "ohwi", "padding": [1, 1, 0, 0]}
    weights = w.weight(WIDTH, 3, 1, WIDTH, depth=3 * WIDTH)
    y = w.conv2d(input=w.unsqueeze(input=x, axes=[2]), filter=weights, options=options)
    return w.squeeze(input=y, options={"axes": [2]})


def centred(axes):
    options = {"axes": axes, "keepDimensions": True}
    return lambda w, x: w.sub(a=x, b=w.reduceMean(input=x, options=options))


BY_ROWS = [
    product,
    as_matrix,
    centred([2]),
    lambda w, x: w.tanh(input=x),
    lambda w, x: w.add(a=x, b=product(w, x)),
    lambda w, x: w.mul(a=w.sigmoid(input=product(w, x)), b=product(w, x)),
    lambda w, x: w.add(a=x, b=w.weight(WIDTH)),
    lambda w, x: w.layerNormalization(input=x, options={"axes": [2], "epsilon": 0.1}),
    lambda w, x: w.softmax(input=x, axis=2),
    lambda w, x: w.matmul(a=w.concat(inputs=[x, x], axis=2), b=w.weight(32, WIDTH, depth=32)),
]
MIXING = [
    attention,
    as_picture,
    *map(centred, ([0], [1], [0, 1], [1, 2])),
    lambda w, x: w.div(a=x, b=w.add(a=w.reduceMax(input=w.abs(input=x)), b=w.scalar(1))),
    lambda w, x: w.softmax(input=x, axis=0),
    lambda w, x: w.cumulativeSum(input=x, axis=1),
    lambda w, x: w.reverse(input=x, options={"axes": [1]}),
    lambda w, x: w.layerNormalization(input=x, options={"axes": [1, 2], "epsilon": 0.1}),
    lambda w, x: w.add(
        a=x, b=w.cast(input=w.reduceSum(input=w.shape(input=x)), dataType="float32")
    ),
]


def random_body(random, shape):
    """Write a chain of operators on embedded tokens, which a rule holds to their table."""
    w = Writer(random, "int32", ids=shape)
    w.data_type = "float32"
    lowest, highest = (w.constant("int64", n) for n in (0, TOKENS - 1))
    ids = w.requireRange(input="ids", minValue=lowest, maxValue=highest)
    table = random.normal(size=(TOKENS, WIDTH))
    table[0] = np.nan
    x = product(w, w.gather(input=w.constant("float32", table.tolist()), indices=ids))
    for _ in range(7):
        kinds = MIXING if random.random() < 0.3 else BY_ROWS
        x = kinds[random.integers(len(kinds))](w, x)
    return w, x


def tokens(random, shape, first=None):
    sizes = [random.integers(1, 4 if n == "b" else 12) if isinstance(n, str) else n for n in shape]
    ids = random.integers(1, TOKENS, sizes).astype(np.int32)
    ids.flat[0] = ids.flat[0] if first is None else first
    return {"ids": Tensor(DataType.INT32, ids)}


def batches(engine):
    """Return how many calls have run with others."""
    read = engine.metrics.registry.get_sample_value
    return read("webnn_batch_size_sum") - read("webnn_batch_size_bucket", {"le": "1.0"})


def together(engine, model, feeds, callers):
    """Queue these calls at one moment, and wait for them and for the plans that they ask for."""
    with device_held(engine):
        calls = (Call.from_feeds(model, each) for each in feeds)
        futures = [as_caller(who, engine.start, x) for who, x in zip(callers, calls, strict=True)]
    wait(futures)
    wait_until(lambda: not (model.batching and model.batching.is_preparing))
    return futures


@pytest.mark.parametrize("seed", range(6 * EFFORT))
def test_calls_in_a_batch_get_the_answers_of_lone_calls(either_engine, seed, monkeypatch):
    engine, random = (
        either_engine,
        np.random.default_rng([seed, either_engine.target.variants == "cpu"]),
    )
    shape = [["b", "n"], [1, "n"], [1, 5]][seed % 3]
    w, x = random_body(random, shape)
    graph = w.finish(product(w, x), x, extensions=True)
    # One call has NaN, one breaks the rule, and the last leaves while its batch runs.
    pair = [tokens(random, shape) for _ in range(2)]
    like = [list(x["ids"].array.shape) for x in pair]
    feeds = [*pair, tokens(random, like[0], 0), tokens(random, like[1], TOKENS), pair[0]]
    if seed % 2:
        monkeypatch.setattr(slices, "FIRST_RATE", 1e6)  # which cuts the batch into slices
        monkeypatch.setattr("webnn_server.app.engine.batcher._is_light", lambda *_: True)
    with engine.holding(graph) as model:
        alone, submit = [engine.compute(model, each) for each in feeds[:3]], engine.device.commands
        for _ in range(10):
            before, callers = batches(engine), [Caller(Client(str(n))) for n in range(len(feeds))]

            def leaving(callers=callers):
                if engine.scheduler.running.caller not in callers:
                    callers[-1].cancel()
                return submit()

            with monkeypatch.context() as patch:
                patch.setattr(engine.device, "commands", leaving)
                *answered, refused, gone = together(engine, model, feeds, callers)
            for future, expected in zip(answered, alone, strict=True):
                for name, tensor in future.result().results.items():
                    np.testing.assert_allclose(tensor.array, expected[name].array, 1e-4, 1e-4)
            assert isinstance(refused.exception(), InvalidError)
            if batches(engine) - before >= len(feeds):
                break
        assert batches(engine) - before >= len(feeds) and isinstance(gone.exception(), GoneError)
    for name, tensor in evaluate(graph, feeds[0]).items():
        np.testing.assert_allclose(alone[0][name].array, tensor.array, 1e-3, 1e-3)


@pytest.mark.parametrize("seed", range(12 * EFFORT))
def test_a_slice_of_rows_gives_the_same_rows_for_less_work(engine, seed):
    random, shape = np.random.default_rng(seed), [3, 80]
    w, x = random_body(random, shape)
    whole = w.tanh(input=product(w, x))
    starts, sizes = [1, int(random.integers(70)), 0], [int(random.integers(1, 3)), 5, WIDTH]
    part = w.slice(
        input=whole, starts=starts, sizes=sizes, options={"strides": [1, 1 + seed % 3, 1]}
    )
    graph, feeds = w.finish(part, *[x] * (seed % 2), extensions=True), tokens(random, shape)
    outputs = engine.compute_once(graph, feeds)
    for name, tensor in evaluate(graph, feeds).items():
        np.testing.assert_allclose(outputs[name].array, tensor.array, 1e-3, 1e-3)
    plan, unsliced = engine.plan(graph), engine.plan(w.finish(whole, extensions=True))
    assert plan.multiplications < unsliced.multiplications
    named = {(x.index, x.name) for step in plan.steps for x in step.operators}
    assert all(graph.nodes[at].operator.name == name or name == "reshape" for at, name in named)
