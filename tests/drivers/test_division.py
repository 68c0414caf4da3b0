"""What must stay exact on a GPU that divides as `a * (1 / b)`."""

from contextlib import closing

import numpy as np
import pytest
import wgpu

from tests.device import test_accuracy
from tests.device.accuracy import FUNCTIONS, worst_error
from tests.drivers.degraded import degrade, degraded, without_float_division
from tests.graphs import call, compute
from webnn_server.app.engine.engine import Engine

N = np.arange(1, 1001, dtype=np.float32)


@pytest.fixture(scope="module")
def rough_engine():
    with closing(degrade(Engine(variants="gpu"))) as engine:
        yield engine


@pytest.fixture(scope="module")
def misled_engine():
    with closing(degrade(Engine(variants="gpu"), is_known=False)) as engine:
        yield engine


def own_quotient(engine):
    operators = call("div", "q", a="n", b="m"), call("cast", "y", input="q", dataType="int32")
    return compute(engine, {"n": N, "m": N}, *operators)["y"], 1


def quantized_ties(engine):
    inputs = {"x": N * (N % 100 + 0.5), "scale": N, "zero": np.zeros(1000, np.int8)}
    operator = call("quantizeLinear", "y", input="x", scale="scale", zeroPoint="zero")
    return compute(engine, inputs, operator)["y"], np.rint(N % 100 + 0.5)


def huge_softsign(engine):
    return compute(engine, {"x": np.float32([1e38])}, call("softsign", "y", input="x"))["y"], 1


def mean_of_ones(engine):
    return compute(engine, {"x": np.ones(41, np.float32)}, call("reduceMean", "y", input="x"))[
        "y"
    ], 1


def average_of_ones(engine):
    operator = call("averagePool2d", "y", input="x", options={"windowDimensions": [1, 41]})
    return compute(engine, {"x": np.ones((1, 1, 1, 41), np.float32)}, operator)["y"], 1


def roots_of_squares(engine):
    return compute(engine, {"x": N * N}, call("sqrt", "y", input="x"))["y"], N


@pytest.mark.parametrize(
    "case",
    [own_quotient, quantized_ties, huge_softsign, mean_of_ones, average_of_ones, roots_of_squares],
)
def test_it_is_exact_thanks_to_the_correction(rough_engine, misled_engine, case):
    np.testing.assert_array_equal(*case(rough_engine))
    assert np.any(np.not_equal(*case(misled_engine)))


def test_division_and_roots_are_correctly_rounded(rough_engine):
    test_accuracy.test_arithmetic_is_correctly_rounded_even_for_subnormals(rough_engine, "div")
    assert worst_error(rough_engine, "sqrt", "float32")[0] <= 0.5


def test_functions_keep_their_accuracy(rough_engine):
    test_accuracy.test_pow_is_accurate_wherever_its_result_is_in_range(rough_engine)
    for name in FUNCTIONS:
        test_accuracy.test_unary_functions_are_accurate_over_the_whole_range(rough_engine, name)


def is_valid(engine, source):
    handle = engine.device.handle  # its class has the method that `--degraded` replaces
    try:
        engine.submit(lambda: type(handle).create_shader_module(handle, code=source)).result()
    except wgpu.GPUError:
        return False
    return True


def test_a_float_division_that_the_mode_would_miss_is_found(engine):
    for kind, passes in (("u32", True), ("f32", False), ("vec4f", False)):
        source = f"fn f(a: {kind}, b: {kind}) -> {kind} {{ return a / (b + b); }}"
        assert is_valid(engine, source)
        assert is_valid(engine, without_float_division(source)) == passes


@pytest.mark.parametrize("kind", ["f32", "vec4f"])
def test_every_built_in_can_be_degraded(engine, kind):
    body = "sqrt(inverseSqrt(x)) + exp2(x) * fma(x, log2(x), max(x, x))"
    source = f"var<private> hidden_zero: u32; fn f(x: {kind}) -> {kind} {{ return {body}; }}"
    assert degraded(source) != source and is_valid(engine, degraded(source))
