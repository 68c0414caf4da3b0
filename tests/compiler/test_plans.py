"""What the compiler makes of a graph. None of this needs a device."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.graphs import call, document, operand
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.compiler.memory import Lifetime, share_buffers
from webnn_server.app.errors import TooLargeError
from webnn_server.app.graph.check import check_graph
from webnn_server.shaders.kernel import grid
from webnn_server.shaders.target import Target


def plan_of(inputs, *operators, target=Target(), **options):  # noqa: B008
    return compile_graph(check_graph(document(inputs, *operators)), target, **options)


def names(steps):
    return [[operator.name for operator in step.operators] for step in steps]


def weights(*shape):
    count = 1
    for size in shape:
        count *= size
    return operand("float32", shape, list(range(count)), constant=True)


def test_a_chain_with_a_diamond_and_a_broadcast_is_one_vector_kernel():
    plan = plan_of(
        {"x": operand("float32", [8, 16]), "b": operand("float32", [16])},
        call("add", "s", a="x", b="b"),
        call("sigmoid", "g", input="s"),
        call("mul", "y", a="s", b="g"),
    )
    assert names(plan.steps) == [["add", "sigmoid", "mul"]]
    assert plan.steps[0].kernel.source.count("array<vec4<f32>>") == 3


def test_constant_subgraphs_are_folded_and_their_sources_dropped():
    plan = plan_of(
        {"x": operand("float32", [4]), "w": weights(4)},
        call("exp", "e", input="w"),
        call("add", "y", a="x", b="e"),
    )
    assert (names(plan.setup), names(plan.steps)) == ([["exp"]], [["add"]])
    assert plan.bytes_of("constant") == plan.bytes_of("setup") == 16


def test_operators_that_no_output_needs_are_left_out():
    plan = plan_of(
        {"x": operand("float32", [4])}, call("exp", "e", input="x"), call("neg", "y", input="x")
    )
    assert names(plan.steps) == [["neg"]]


def test_views_move_no_data():
    plan = plan_of(
        {"x": operand("float32", [8, 12])},
        call("reshape", "r", input="x", newShape=[8, 3, 4]),
        call("transpose", "t", input="r", options={"permutation": [1, 0, 2]}),
        call("slice", "s", input="t", starts=[1, 0, 0], sizes=[2, 8, 4]),
        call("exp", "y", input="s"),
    )
    assert len(plan.steps) == 1


def test_a_value_that_is_broadcast_is_computed_once():
    plan = plan_of(
        {"x": operand("float32", [64, 4]), "b": operand("float32", [4])},
        call("exp", "e", input="b"),
        call("add", "y", a="x", b="e"),
    )
    assert names(plan.steps) == [["exp"], ["add"]]


def test_a_wide_sum_is_split_to_fit_the_bindings():
    inputs = {f"x{i}": operand("int32", [4]) for i in range(40)}
    sums = [call("add", f"s{i}", a=f"s{i - 1}" if i > 1 else "x0", b=f"x{i}") for i in range(1, 40)]
    kernels = [step.kernel for step in plan_of(inputs, *sums).steps]
    assert max(len(kernel.reads) + len(kernel.writes) for kernel in kernels) == 8
    assert len(kernels) == 7


def test_like_layers_share_shaders_and_buffers():
    layers = []
    for i in range(20):
        layers += [
            call("matmul", f"p{i}", a=f"x{i}", b="w"),
            call("tanh", f"x{i + 1}", input=f"p{i}"),
        ]
    plan = plan_of({"x0": operand("float32", [16, 16]), "w": weights(16, 16)}, *layers)
    assert len({step.kernel.source for step in plan.steps}) == 2
    assert len(plan.setup) == 1
    assert plan.bytes_of("intermediate") == plan.peak_live_bytes == 2 * 16 * 16 * 4


def test_a_chain_of_thousands_compiles_to_bounded_kernels():
    chain = [call("neg" if i % 2 else "abs", f"x{i + 1}", input=f"x{i}") for i in range(3000)]
    plan = plan_of({"x0": operand("float32", [4])}, *chain)
    assert sum(len(step.operators) for step in plan.steps) == 3000
    assert max(len(step.operators) for step in plan.steps) < 300


def test_too_many_primitives_are_refused_at_the_operator():
    chain = [call("exp", f"x{i + 1}", input=f"x{i}") for i in range(9)]
    with pytest.raises(TooLargeError, match="more than 5 primitives") as error:
        plan_of({"x0": operand("float32", [4])}, *chain, max_values=5)
    assert error.value.path == ("operators", 5)


@pytest.mark.parametrize("groups", [1, 65535, 65536, 10**7])
def test_a_grid_covers_its_groups_within_the_limit(groups):
    x, y = grid(groups)
    assert max(x, y) <= 65535
    assert groups <= x * y < groups + y


@given(st.lists(st.tuples(st.integers(1, 99), st.integers(0, 20), st.integers(0, 6)), max_size=40))
def test_values_alive_together_never_share_a_buffer(rows):
    lives = {i: Lifetime(size, first, first + span) for i, (size, first, span) in enumerate(rows)}
    owners = share_buffers(lives)
    for step in range(27):
        alive = [owners[i] for i, life in lives.items() if life.first <= step <= life.last]
        assert len(alive) == len(set(alive))


def test_a_short_first_call_fuses_as_a_long_one_does():
    def kernels(tokens):
        plan = plan_of(
            {"x": operand("float32", ["tokens", 64])},
            call("gelu", "keys", input="x"),
            call("transpose", "flipped", input="keys"),
            call("matmul", "y", a="x", b="flipped"),
            sizes={"tokens": tokens},
        )
        return names(plan.steps)

    assert kernels(12) == kernels(120)
