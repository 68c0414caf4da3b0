"""A kernel names every operator whose work it does."""

import pytest

from tests.compiler.test_caches import BOTH_SETS
from tests.compiler.test_default_limits import TARGETS
from tests.graphs import call, document, operand
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.graph.check import check_graph


def floats(*shape, data=None):
    return operand("float32", shape, data, constant=data is not None)


def ramp(data_type, rows, columns):
    values = [at % 100 for at in range(rows * columns)]
    return operand(data_type, [rows, columns], values, constant=True)


def convolution_block(channels):
    return document(
        {"x": floats(1, 1, 8, 8), "filter": floats(channels, 1, 3, 3), "bias": floats(channels)},
        call("conv2d", "features", input="x", filter="filter", options={"bias": "bias"}),
        call("relu", "active", input="features"),
        call("maxPool2d", "y", input="active", options={"windowDimensions": [2, 2]}),
    )


SCALED_KEYS = document(
    {"q": floats(2, 9, 8), "k": floats(2, 8, 9), "v": floats(2, 9, 8), "s": floats(data=0.5)},
    call("mul", "scaled", a="k", b="s"),
    call("matmul", "scores", a="q", b="scaled"),
    call("softmax", "shares", input="scores", axis=2),
    call("matmul", "y", a="shares", b="v"),
)


def quantized_product(rows):
    inputs = {
        "x": floats(rows, 128),
        "levels": ramp("int8", 128, 64),
        "scale": ramp("float32", 1, 64),
        "zero": ramp("int8", 1, 64),
    }
    decode = call("dequantizeLinear", "w", input="levels", scale="scale", zeroPoint="zero")
    return document(inputs, decode, call("matmul", "y", a="x", b="w"))


LIMITS = {name: operand("int64", [], n, constant=True) for name, n in {"lo": 0, "hi": 9}.items()}
TWO_RULES = document(
    {"a": operand("int64", [4]), "b": operand("int64", [4]), **LIMITS},
    *(call("requireRange", f"{x}!", input=x, minValue="lo", maxValue="hi") for x in "ab"),
    call("add", "y", a="a!", b="b!"),
    extensions=True,
)
GRAPHS = {
    "an epilogue": convolution_block(4),
    "padded channels": convolution_block(2),
    "attention's prologue": SCALED_KEYS,
    "a weight that a row decodes": quantized_product(1),
    "a weight that tiles decode": quantized_product(64),
    "rules that share a kernel": TWO_RULES,
}


@pytest.mark.parametrize("target", BOTH_SETS)
@pytest.mark.parametrize("name", GRAPHS)
def test_every_operator_that_computes_is_in_a_kernel(name, target):
    plan = compile_graph(check_graph(GRAPHS[name]), TARGETS[target])
    named = {operator.index for step in plan.steps for operator in step.operators}
    assert named == set(range(len(GRAPHS[name]["operators"])))
