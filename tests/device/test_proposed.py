"""The proposal's arithmetic, against Python's exact integers and fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.device.checks import assert_close, assert_matches_reference, assert_same_bits, run
from tests.device.test_exactness import INTEGERS, integer_edges
from tests.graphs import call, document, graph_on, operand
from webnn_server.app.conformance.generator.draw import tensor
from webnn_server.app.conformance.tolerances import tolerance_for
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.reference import evaluate
from webnn_server.ops.tensor import DataType

ROUNDINGS = {"modulusFloor": math.floor, "modulusTruncate": math.trunc}


def remainder(name, a, b):
    return Fraction(a) - Fraction(b) * ROUNDINGS[name](Fraction(a) / Fraction(b))


def float_remainder(name, a, b):
    sign = b if name == "modulusFloor" else a
    if not math.isfinite(a) or math.isnan(b) or b == 0:
        return math.nan
    if math.isinf(b):
        return b if a * sign < 0 else math.copysign(a, sign)
    return math.copysign(remainder(name, a, b), sign)


def remainders_of_all_pairs(engine, x):
    """From the device and from the reference."""
    operators = [call(name, name, a="a", b="b") for name in ROUNDINGS]
    graph, feeds = graph_on({"a": x[:, None], "b": x}, *operators, outputs=list(ROUNDINGS))
    return run(engine, graph, feeds), evaluate(graph, feeds)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_remainders_are_exact(engine, dtype):
    x = integer_edges(dtype)
    for outputs in remainders_of_all_pairs(engine, x):
        for name, got in outputs.items():
            exact = [[b and remainder(name, a, b) for b in x.tolist()] for a in x.tolist()]
            assert got.array.tolist() == exact, name


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_float_remainders_round_once_and_keep_the_sign_of_zero(engine, dtype):
    limits = np.finfo(dtype)
    tiny = [limits.smallest_subnormal * n for n in (1, 3, 1000)] + [limits.tiny, limits.tiny * 1.5]
    sizes = np.array([0, *tiny, 0.1, 1, 2.5, 3, 7, 2047, limits.max, math.inf, math.nan], dtype)
    scattered = np.frombuffer(np.random.default_rng(0).bytes(40 * sizes.itemsize), dtype)
    x = np.concatenate([sizes, -sizes, scattered])
    exact = {
        name: tensor(
            DataType(dtype), [[float_remainder(name, a, b) for b in x.tolist()] for a in x.tolist()]
        )
        for name in ROUNDINGS
    }
    for outputs in remainders_of_all_pairs(engine, x):
        assert_same_bits(outputs, exact)


def range_graph(dtype, start, limit, delta, *more):
    numbers = {"start": start, "limit": limit, "delta": delta}
    inputs = {
        key: operand(dtype, [], [str(n) if "int" in dtype else n], constant=True)
        for key, n in numbers.items()
    }
    first = call("range", "terms" if more else "y", **{key: key for key in numbers})
    return check_graph(document(inputs, first, *more))


@pytest.mark.parametrize(
    ("dtype", "start", "limit", "delta"),
    [
        ("int32", -(2**31), 2**31 - 1, 2**30),
        ("int32", 2**31 - 1, -(2**31), -(2**31)),
        ("int32", 5, 5, 1),
        ("int32", 5, 9, -1),
        ("uint32", 1, 2**32 - 1, 2**31 - 1),
        ("int64", -(2**63), 2**63 - 1, 2**62 + 1),
        ("int64", 2**53 + 7, 2**53, -3),
        ("uint64", 2**64 - 8, 2**64 - 1, 3),
    ],
)
def test_an_integer_range_is_python_s(engine, dtype, start, limit, delta):
    outputs = assert_matches_reference(engine, range_graph(dtype, start, limit, delta), {})
    assert outputs["y"].array.tolist() == list(range(start, limit, delta))


@pytest.mark.parametrize(
    ("dtype", "start", "limit", "delta"),
    [
        ("float32", -1, 1, 0.1),
        ("float32", 0, 0.3, 0.1),
        ("float32", 1, 0, 0.5),
        ("float32", 1000.3, -1, -0.0007),
        ("float32", -3.3e6, 10, 0.1),  # more steps than float32 counts
        ("float32", -3.4e38, 3.4e38, 1e38),
        ("float32", -1e-43, 1e-43, 4e-45),
        ("float32", 1e-45, 3e38, 1e38),
        ("float32", 0, 1e-42, 1e-45),
        ("float32", -3e-37, 3e-37, 7e-40),
        ("float32", 1, 1.001, 1e-9),
        ("float16", -65504, 65504, 7.3),
        ("float16", -1e-6, 1e-6, 6e-8),
    ],
)
def test_a_float_range_keeps_its_digits_to_the_last_term(engine, dtype, start, limit, delta):
    start, limit, delta = np.array([start, limit, delta], dtype).tolist()
    count = max(math.ceil((Fraction(limit) - Fraction(start)) / Fraction(delta)), 0)
    steps = range(max(count - 20000, 0), count)
    last = call("slice", "y", input="terms", starts=[steps.start], sizes=[len(steps)])
    graph = range_graph(dtype, start, limit, delta, *[last] * bool(steps.start))
    assert graph.descriptors[graph.nodes[0].outputs[0]].shape == (count,)
    exact = [float(Fraction(start) + step * Fraction(delta)) for step in steps]
    allowed = tolerance_for(range_graph(dtype, start, limit, delta))
    assert_close(run(engine, graph, {}), {"y": tensor(DataType(dtype), exact)}, allowed)


@pytest.mark.parametrize(
    ("dtype", "start", "limit", "delta", "cause"),
    [
        ("int32", 0, 5, 0, "delta is 0"),
        ("float32", 0, 5, -0.0, "delta is 0"),
        ("float32", 0, "Infinity", 1, "must be finite"),
        ("float32", 0, 5, "Infinity", "must be finite"),
        ("float32", "NaN", 5, 1, "must be finite"),
        ("float32", 0, 1e30, 1e-30, "at most 2147483647 elements"),
        ("int64", 0, 2**62, 1, "at most 2147483647 elements"),
    ],
)
def test_a_range_without_an_end_is_refused(dtype, start, limit, delta, cause):
    with pytest.raises(InvalidError, match=cause):
        range_graph(dtype, start, limit, delta)
