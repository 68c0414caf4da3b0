"""Random graphs full of decisions, against the same steps taken one by one in NumPy."""

import random

import numpy as np
import pytest

from tests.device.checks import EFFORT
from tests.device.named_graphs import soil_scratch
from tests.device.test_decisions import branch, constant, extended, feeds_for
from tests.graphs import call, operand
from webnn_server.app.compiler.plans import Plans
from webnn_server.app.graph.inference import NO_BYTE_LIMIT
from webnn_server.app.graph.reference import evaluate

NUMBERS = {"0": 0, "1": 1, "5": 5, "[0]": [0]}


def _steps(y, v, w, s, t):
    """From the vectors v and w and the scalars s and t: operators, and what they give."""

    def as_int32(name, **arguments):
        return [call(name, y + "a", **arguments), call("cast", y + "b", **cast(y + "a"))]

    def cast(name):
        return {"input": name, "dataType": "int32"}

    small = call("modulusFloor", y + "a", a=s, b="5")
    test = call("greater", y + "a", a=s, b=t)
    vectors = [
        ([call("unique", [y], input=v)], lambda x: np.unique(x[v])),
        (
            [call("unique", [y + "a", y + "b"], input=v), call("cast", y, **cast(y + "b"))],
            lambda x: np.unique(x[v], return_index=True)[1],
        ),
        (
            [
                *as_int32("nonZero", input=v),
                call("squeeze", y, input=y + "b", options={"axes": [0]}),
            ],
            lambda x: np.flatnonzero(x[v]),
        ),
        (
            [small, call("range", y, start="0", limit=y + "a", delta="1")],
            lambda x: np.arange(x[s] % 5),
        ),
        (
            [
                small,
                call("reshape", y + "b", input=y + "a", newShape=[1]),
                call("padDynamic", y, input=v, beginningPadding=y + "b", endingPadding="[0]"),
            ],
            lambda x: np.pad(x[v], (x[s] % 5, 0)),
        ),
        ([call("concat", y, inputs=[v, w], axis=0)], lambda x: np.concatenate([x[v], x[w]])),
        ([call("sub", y, a=v, b=s)], lambda x: x[v] - x[s]),
        ([call("reverse", y, input=v)], lambda x: x[v][::-1]),
        ([test, branch(y, y + "a", v, w)], lambda x: x[v if x[s] > x[t] else w]),
    ]
    scalars = [
        ([call("reduceSum", y, input=v)], lambda x: x[v].sum()),
        (
            [*as_int32("shape", input=v), call("reshape", y, input=y + "b", newShape=[])],
            lambda x: len(x[v]),
        ),
        ([call("sub", y, a=s, b=t)], lambda x: x[s] - x[t]),
        ([test, branch(y, y + "a", t, "5")], lambda x: x[t] if x[s] > x[t] else 5),
    ]
    return vectors, scalars


def random_program(seed):
    """The graph, and its calls with their expected outputs."""
    draw, operators, functions = random.Random(seed), [], {}
    pools = ["x"], ["1", "k"]
    for at in range(draw.randint(4, 10)):
        name, kind = f"y{at}", int(draw.random() < 0.4)
        given = [draw.choice(pool + pool[-1:] * 2) for pool in pools for _ in range(2)]
        calls, functions[name] = draw.choice(_steps(name, *given)[kind])
        operators += calls
        pools[kind].append(name)
    outputs = sorted({name, *draw.sample(list(functions), 2)})
    inputs = {"x": operand("int32", ["n"]), "k": operand("int32", [])}
    inputs |= {name: constant(number) for name, number in NUMBERS.items()}
    graph, calls = extended(inputs, *operators, outputs=outputs), []
    for length in (6, 6, 6, 1, 0):
        values = {"x": np.array(draw.choices(range(-2, 4), k=length), int)}
        values |= {"k": draw.randint(-2, 6), **NUMBERS}
        for name, function in functions.items():
            values[name] = function(values)
        calls.append((feeds_for(graph, values), {x: np.array(values[x]).tolist() for x in outputs}))
    return graph, calls


def listed(outputs):
    return {name: tensor.array.tolist() for name, tensor in outputs.items()}


def test_the_parts_and_the_foreseen_shapes_agree_with_numpy():
    for seed in range(40 * EFFORT):
        graph, calls = random_program(seed)
        for feeds, expected in calls:
            assert listed(evaluate(graph, feeds)) == expected, seed
            shapes = {name: x.descriptor.shape for name, x in feeds.items()}
            for name, shape in Plans(graph).output_shapes(shapes, NO_BYTE_LIMIT).items():
                assert shape in ([None], list(np.shape(expected[name]))), seed


@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_the_device_agrees_with_numpy_as_plans_are_reused(engine, seed):
    graph, calls = random_program(seed)
    with engine.holding(graph) as model:
        for feeds, expected in calls:
            soil_scratch(engine)
            assert listed(engine.compute(model, feeds)) == expected
