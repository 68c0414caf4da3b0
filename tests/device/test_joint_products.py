"""Products of one input run as one, on weights that stay narrow and are held once."""

import pytest

from tests.device.checks import assert_matches_reference, ulp
from tests.weights import Net
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.shaders.target import Target

DEPTH = 128
WEIGHTS = {
    "float32": lambda net, n: net.weight("float32", (DEPTH, n)),
    "float16": lambda net, n: net.weight("float16", (DEPTH, n)),
    "transposed": lambda net, n: net.transposed(net.weight("float32", (n, DEPTH)), 1, 0),
    "4-bit rows": lambda net, n: net.blocked_rows("uint4", DEPTH, n),
    "4-bit rows, one zero": lambda net, n: net.blocked_rows("int4", DEPTH, n, zero=0),
    "4-bit columns": lambda net, n: net.weight("int4", (DEPTH, n), (32, 1), "float16"),
    "8 bits, one scale": lambda net, n: net.weight("uint8", (DEPTH, n)),
}
each_weight = pytest.mark.parametrize("kind", WEIGHTS)


def projections(net, weights, rows, *, has_biases=True):
    x = net.input((rows, DEPTH))
    results = []
    for weight, columns in weights:
        y = net.call("matmul", a=x, b=weight)
        if has_biases:
            y = net.call("add", a=y, b=net.constant(net.float_type, range(columns)))
        results.append(net.transposed(y, 1, 0))
    return results


def products_in(plan):
    return [step for step in plan.steps if step.kernel.name.startswith("contract")]


def with_both(kind, widths, rows, float_type="float32"):
    net, weight = Net(float_type), WEIGHTS[kind]
    gated = [weight(net, widths[0]) for _ in range(2)]
    results = projections(net, [(weight(net, n), n) for n in widths], rows)
    x = net.input((rows, DEPTH))
    gate, up = (net.call("matmul", a=x, b=each) for each in gated)
    return net, net.finish(*results, net.call("mul", a=net.call("relu", input=gate), b=up))


@each_weight
def test_joint_products_give_the_exact_result(engine, kind):
    net, graph = with_both(kind, (136, 40, 44), 1)
    assert len(products_in(compile_graph(graph, engine.target))) == 2
    assert_matches_reference(engine, graph, net.feeds, ulp(0))


@pytest.mark.parametrize("float_type", ["float32", "float16"])
def test_many_rows_give_the_exact_result(either_engine, float_type):
    net, graph = with_both("4-bit rows", (72, 40, 44), 35, float_type)
    assert_matches_reference(either_engine, graph, net.feeds, ulp(0))


@pytest.mark.parametrize("is_gated", [False, True])
def test_weights_of_different_kinds_give_the_exact_result(engine, is_gated):
    net = Net()
    weights = [WEIGHTS[kind](net, 136) for kind in ("4-bit rows", "float16")]
    if is_gated:
        x = net.input((2, DEPTH))
        gate, up = (net.call("matmul", a=x, b=weight) for weight in weights)
        results = [net.call("mul", a=gate, b=up)]
    else:
        results = projections(net, [(weight, 136) for weight in weights], 2)
    assert_matches_reference(engine, net.finish(*results), net.feeds, ulp(0))


@each_weight
@pytest.mark.parametrize("variants", ["cpu", "gpu"])
def test_joint_weights_stay_narrow_and_serve_every_row_count(kind, variants):
    contents = set()
    for rows in (1, 200):
        net, graph = with_both(kind, (2048, 1024, 1024), rows)
        plan = compile_graph(graph, Target(variants))
        assert len(products_in(plan)) == 2
        assert plan.bytes_of("constant") <= 1.15 * net.constant_bytes
        contents.add(frozenset(x.content for x in plan.buffers.values() if x.role == "constant"))
    assert len(contents) == 1


def test_products_that_are_outputs_share_the_packing_of_those_that_are_not(engine):
    """Q, K and V are outputs of the graph that a batch shares."""

    def packing(are_outputs):
        net = Net()
        weights = [WEIGHTS["4-bit rows"](net, columns) for columns in (136, 40)]
        x = net.input((3, DEPTH))
        results = [net.call("matmul", a=x, b=weight) for weight in weights]
        graph = net.finish(*(y if are_outputs else net.call("neg", input=y) for y in results))
        assert_matches_reference(engine, graph, net.feeds, ulp(0))
        buffers = compile_graph(graph, engine.target).buffers.values()
        return {buffer.content for buffer in buffers if buffer.role == "constant"}

    assert packing(are_outputs=True) == packing(are_outputs=False)


def test_a_weight_with_another_reader_is_not_joined():
    net = Net()
    shared, other = (WEIGHTS["4-bit rows"](net, 2048) for _ in range(2))
    results = projections(net, [(shared, 2048), (other, 2048)], 1, has_biases=False)
    results += projections(net, [(shared, 2048)], 1, has_biases=False)
    plan = compile_graph(net.finish(*results), Target())
    assert plan.bytes_of("constant") <= 1.15 * net.constant_bytes


def test_a_joint_kernel_names_all_its_operators():
    _, graph = with_both("float32", (136, 40, 44), 1)
    named = [
        [x.name for x in step.operators] for step in products_in(compile_graph(graph, Target()))
    ]
    assert named == [["matmul", "add"] * 3, ["matmul", "matmul", "relu", "mul"]]


def test_products_that_are_too_large_together_run_apart():
    net, target = Net(), Target(max_buffer_bytes=4 << 20)
    weights = [(WEIGHTS["float32"](net, 1024), 1024) for _ in range(3)]
    plan = compile_graph(net.finish(*projections(net, weights, 1000)), target)
    assert len(products_in(plan)) == 3
