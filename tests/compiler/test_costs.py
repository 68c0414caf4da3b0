"""What a plan costs the driver to compile, and the device to run. None of it needs a device."""

import re

import pytest

from tests.graphs import call, document, operand
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.graph.check import check_graph
from webnn_server.shaders.target import Target

ONE_ROW = {"beginningPadding": [1, 0], "endingPadding": [0, 0]}


def plan_of(inputs, *operators):
    return compile_graph(check_graph(document(inputs, *operators)), Target(variants="cpu"))


def chain(name, data_type, length):
    steps = (call(name, f"x{i + 1}", a=f"x{i}", b="x0") for i in range(length))
    return plan_of({"x0": operand(data_type, [4])}, *steps)


def sources(plan):
    return {kernel.source for kernel in plan.shaders}


@pytest.mark.parametrize(
    ("name", "data_type"),
    [("pow", "int32"), ("pow", "int64"), ("div", "int64"), ("modulusFloor", "float32")],
)
def test_functions_that_loop_get_a_kernel_each_and_share_their_shader(name, data_type):
    plan = chain(name, data_type, 32)
    assert len(plan.steps) == 32 and len(plan.shaders) <= 2


@pytest.mark.parametrize("name", ["add", "div", "pow"])
@pytest.mark.parametrize("data_type", ["float32", "float16", "int8", "uint64"])
def test_a_longer_chain_makes_more_kernels_but_no_larger_one(name, data_type):
    short, long = (max(map(len, sources(chain(name, data_type, n)))) for n in (150, 450))
    assert long <= 1.1 * short


def test_a_run_of_64_bit_functions_is_short_however_cheap_each_is():
    def kernels(data_type):
        steps = (call("abs", f"x{i + 1}", input=f"x{i}") for i in range(100))
        return len(plan_of({"x0": operand(data_type, [4])}, *steps).steps)

    assert kernels("int64") >= 4 > kernels("int32")


def test_views_that_do_not_merge_are_spread_over_kernels():
    steps = []
    for i in range(100):
        steps += [
            call("transpose", f"t{i}", input=f"x{i}"),
            call("reshape", f"x{i + 1}", input=f"t{i}", newShape=[2, 3, 5, 7]),
        ]
    plan = plan_of({"x0": operand("float32", [2, 3, 5, 7])}, *steps)
    assert max(len(re.findall(" [/%] ", source)) for source in sources(plan)) < 600


@pytest.mark.parametrize(
    "calls",
    [
        lambda k: [call("linear", "y", input="x", options={"alpha": k, "beta": k + 1})],
        lambda k: [call("leakyRelu", "y", input="x", options={"alpha": k})],
        lambda k: [call("clamp", "y", input="x", options={"minValue": k})],
        lambda k: [call("layerNormalization", "y", input="x", options={"epsilon": k})],
        lambda k: [call("gemm", "y", a="x", b="x", options={"alpha": k})],
        lambda k: [call("pad", "y", input="x", **ONE_ROW, options={"value": k})],
        lambda k: [call("mul", "y", a="x", b="k")],
        lambda k: [call("pow", "y", a="x", b="k")],
    ],
)
def test_graphs_that_differ_in_a_scalar_share_their_shaders(calls):
    def shaders(k):
        inputs = {"x": operand("float32", [8, 8]), "k": operand("float32", [], k, constant=True)}
        return sources(plan_of(inputs, *calls(k)))

    assert shaders(0.3) == shaders(7.25)


def test_a_hundred_scalars_in_one_graph_make_one_shader():
    steps = [call("linear", f"y{i}", input="x", options={"alpha": i + 1.5}) for i in range(100)]
    graph = document({"x": operand("float32", [4])}, *steps, outputs=[f"y{i}" for i in range(100)])
    assert len(compile_graph(check_graph(graph), Target()).shaders) == 1


def test_a_pool_weighs_more_for_each_tap_than_a_product_for_each_multiplication():
    window = {"windowDimensions": [31, 31], "padding": [15] * 4}
    image = {"x": operand("float32", [1, 3, 256, 256])}
    pool = plan_of(image, call("maxPool2d", "y", input="x", options=window))
    product = plan_of({"x": operand("float32", [1024, 1024])}, call("matmul", "y", a="x", b="x"))
    assert product.work == pytest.approx(2 * 1024**3, rel=0.2)
    taps = 3 * 256**2 * 2 * 31  # the rows, then the columns
    assert pool.work / taps > 10 * product.steps[-1].work / 1024**3


def test_dispatches_count_as_work_however_small_they_are():
    assert chain("pow", "int32", 32).work > 32 * 100_000
