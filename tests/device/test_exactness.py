"""Integers, casts and comparisons at the edges of their types, against Python's own integers."""

import math
import operator

import numpy as np
import pytest

from tests.device.accuracy import with_neighbours
from tests.device.checks import assert_matches_reference, bits, ulp
from tests.graphs import call, compute, document, graph_on, operand
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.feeds import feeds_from_graph
from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import ANY

TYPES = [data_type.value for data_type in ANY.data_types]
INTEGERS = [name for name in TYPES if "int" in name]
COMPARISONS = {
    "equal": operator.eq,
    "notEqual": operator.ne,
    "greater": operator.gt,
    "greaterOrEqual": operator.ge,
    "lesser": operator.lt,
    "lesserOrEqual": operator.le,
}


def _divide(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _power(a, b):
    return pow(a, b, 2**64) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0


ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": _divide}
ARITHMETIC |= {"pow": _power, "max": max, "min": min}


def integer_edges(dtype):
    """Around every power of two at which a word, a type or a float's precision ends."""
    limits = np.iinfo(dtype)
    sizes = [
        2**power + step for power in (1, 7, 8, 16, 24, 31, 32, 53, 63, 64) for step in (-1, 0, 1)
    ]
    ties = [2**power + 2 ** (power - 24) + step for power in (31, 40, 63) for step in (-1, 0, 1)]
    numbers = {sign * size for size in (0, 2049, 65519, 65520, *sizes, *ties) for sign in (1, -1)}
    scattered = np.random.default_rng(0).integers(limits.min, limits.max, 20, dtype)
    edges = sorted(n for n in numbers if limits.min <= n <= limits.max)
    return np.concatenate([np.array(edges, dtype), scattered])


def every_float16():
    return np.arange(2**16, dtype=np.uint16).view(np.float16)


def float32_edges():
    """Around the ends of the integer types, and every tie between two float16 values."""
    halves = every_float16()[:0x7C00].astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    return with_neighbours([0, *2.0 ** np.arange(-127, 66), 127, 255, np.inf, *ties], 1)


def edges(dtype):
    return {"float32": float32_edges, "float16": every_float16}.get(
        dtype, lambda: integer_edges(dtype)
    )()


def on_all_pairs(engine, names, x):
    operators = [call(name, name, a="a", b="b") for name in names]
    return compute(engine, {"a": x[:, None], "b": x}, *operators, outputs=list(names))


@pytest.mark.parametrize("dtype", ["int64", "uint64", "int32", "uint32", "int8"])
def test_integer_arithmetic_is_exact_and_wraps(engine, dtype):
    x, low, count = integer_edges(dtype), int(np.iinfo(dtype).min), 2 ** np.iinfo(dtype).bits
    for name, got in on_all_pairs(engine, ARITHMETIC, x).items():
        exact = [[ARITHMETIC[name](a, b) for b in x.tolist()] for a in x.tolist()]
        assert got.tolist() == [[(n - low) % count + low for n in row] for row in exact], name


@pytest.mark.parametrize("dtype", ["int64", "uint64", "float32", "float16"])
def test_comparisons_tell_all_values_apart(engine, dtype):
    if dtype in INTEGERS:
        x = integer_edges(dtype)
    else:
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, limits.tiny / 2, limits.tiny, 1, math.inf, math.nan]
        x = np.array([*sizes, *(-size for size in sizes)], dtype)
    for name, got in on_all_pairs(engine, COMPARISONS, x).items():
        assert got.tolist() == [[COMPARISONS[name](a, b) for b in x.tolist()] for a in x.tolist()]


@pytest.mark.parametrize("source", TYPES)
def test_casts_round_once_saturate_floats_and_wrap_integers(engine, source):
    x, operators = edges(source), [call("cast", to, input="x", dataType=to) for to in TYPES]
    graph, feeds = graph_on({"x": x}, *operators, outputs=TYPES)
    outputs = assert_matches_reference(engine, graph, feeds, ulp(0))
    np.testing.assert_array_equal(bits(outputs[source].array), bits(x))
    for target in ("float32", "float16"):
        np.testing.assert_array_equal(np.signbit(outputs[target].array), np.signbit(x))


def result_bits(engine, inputs, node):
    given = document(inputs, node)
    graph = check_graph(given)
    return bits(engine.compute_once(graph, feeds_from_graph(given, graph))["y"].array)


# Each has a branch and a step that the optimiser must not see through.
@pytest.mark.parametrize("name", ["sin", "cos", "tan", "erf", "elu", "gelu", "exp", "pow", "div"])
@pytest.mark.parametrize("value", [1, -3.3])
def test_a_filled_constant_gives_the_same_bits_as_an_input(engine, name, value):
    first, *second = OPERATORS[name].operands

    def result(constant):
        inputs = {"x": operand("float32", [4], value, constant=constant)}
        inputs["k"] = operand("float32", [4], 3, constant=constant)
        node = call(name, "y", **{first: "x"}, **dict.fromkeys(second, "k"))
        return result_bits(engine, inputs, node)

    np.testing.assert_array_equal(result(True), result(False))


def test_subtracting_a_constant_zero_keeps_the_rules_of_sign(engine):
    inputs = {"x": operand("float32", [1], -0.0), "k": operand("float32", [1], -0.0, constant=True)}
    assert result_bits(engine, inputs, call("sub", "y", a="x", b="k")) == 0


def test_a_cast_rounds_even_inside_a_fused_kernel(engine):
    there = call("cast", "half", input="x", dataType="float16")
    back = call("cast", "y", input="half", dataType="float32")
    assert_matches_reference(engine, *graph_on({"x": float32_edges()}, there, back), ulp(0))


def test_64_bit_options_and_sums_never_pass_through_a_float(engine):
    odd = 2**62 + 1
    outputs = compute(
        engine,
        {"x": np.array([odd - 2, odd + 2, -odd], np.int64)},
        call("clamp", "low", input="x", options={"maxValue": str(odd)}),
        call("reduceSum", "sum", input="x"),
        call("argMax", "place", input="x", axis=0),
        call(
            "pad", "y", input="x", beginningPadding=[1], endingPadding=[0], options={"value": odd}
        ),
        outputs=["low", "sum", "place", "y"],
    )
    assert {name: array.tolist() for name, array in outputs.items()} == {
        "low": [odd - 2, odd, -odd],
        "sum": odd,
        "place": 1,
        "y": [odd, odd - 2, odd + 2, -odd],
    }
