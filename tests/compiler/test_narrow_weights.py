"""What a plan holds for a narrow weight. None of this needs a device."""

import pytest

from tests.weights import NARROW_TYPES, Net
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.shaders.target import Target

TARGETS = [Target("cpu", subgroup_size=8, has_slow_loads=True), Target("gpu")]
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.variants)


def held(net, target, *outputs):
    """Constants and scratch, as a multiple of the graph's own constants."""
    plan = compile_graph(net.finish(*outputs), target)
    return (plan.bytes_of("constant") + plan.bytes_of("intermediate")) / net.constant_bytes


@each_target
@pytest.mark.parametrize("data_type", NARROW_TYPES)
@pytest.mark.parametrize(
    ("shape", "block"),
    [
        ((2048, 2048), (32, 1)),
        ((2048, 2048), (1, 32)),
        ((2048, 2048), (16, 16)),
        ((2049, 2051), (3, 1)),
        ((2561, 2563), None),
        ((120_000, 33), None),
        ((12, 300_000), None),
    ],
)
def test_three_row_counts_hold_one_narrow_weight(target, data_type, shape, block):
    net = Net()
    weight = net.weight(data_type, shape, block, "float16")
    products = [net.call("matmul", a=net.input((n, shape[0])), b=weight) for n in (1, 5, 40)]
    assert held(net, target, *products) <= 1.3


@each_target
@pytest.mark.parametrize("data_type", ["float32", *NARROW_TYPES])
def test_a_packing_does_not_depend_on_the_rows(target, data_type):
    def packing(rows):
        net = Net()
        weight = net.blocked_rows(data_type, 512, 330)
        product = net.call("matmul", a=net.input((rows, 512)), b=weight)
        setup = compile_graph(net.finish(product), target).setup
        return tuple((step.kernel.source, step.kernel.parameters) for step in setup)

    (only,) = {packing(rows) for rows in (1, 5, 12, 40, 600)}
    assert only


@each_target
@pytest.mark.parametrize("data_type", NARROW_TYPES)
@pytest.mark.parametrize("use", ["left", "conv2d", "convTranspose2d", "lstm", "gather", "add"])
def test_no_reader_widens_a_weight(target, data_type, use):
    net = Net()

    def weight(*shape):
        return net.weight(data_type, shape, (1,) * (len(shape) - 1) + shape[-1:])

    if use == "left":
        outputs = [net.call("matmul", a=weight(2048, 1024), b=net.input((1024, 3)))]
    elif use.startswith("conv"):
        filters = net.weight(data_type, (768, 768, 3, 3), (1, 768, 3, 3))
        side = 10 if use == "conv2d" else 3
        outputs = [net.call(use, input=net.input((1, 768, side, side)), filter=filters)]
    elif use == "lstm":
        weights = {"weight": weight(1, 2048, 512), "recurrentWeight": weight(1, 2048, 512)}
        outputs = [
            net.call(use, 2, input=net.input((4, 1, 512)), **weights, steps=4, hiddenSize=512)
        ]
    elif use == "gather":
        table = weight(8000, 256)
        outputs = [net.call(use, input=table, indices=net.input((n,), "int32")) for n in (1, 9)]
    else:
        outputs = [net.call(use, a=net.input((1024,)), b=weight(1024, 1024))]
    assert held(net, target, *outputs) <= 1.3


def test_only_constants_that_grow_are_left_to_each_compute():
    def steps(size, data_type):
        net = Net(data_type)
        folded = net.call("exp", input=net.weight("float16", (size,)))
        plan = compile_graph(net.finish(net.call("add", a=net.input((size,)), b=folded)), Target())
        return {operator.name for step in plan.steps for operator in step.operators}

    assert "exp" in steps(100_000, "float32")
    assert "exp" not in steps(100_000, "float16") | steps(100, "float32")
