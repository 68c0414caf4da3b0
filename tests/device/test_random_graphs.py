from dataclasses import replace

from hypothesis import given, note

from tests.device.checks import assert_close, assert_same_bits, examples, run, seeded, seeds, ulp
from tests.device.random_graphs import EVERY_OPERATOR, EXACT, random_graph
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.reference import evaluate

# Mostly whole quads, for which the compiler has its shortcuts.
SIZES = (1, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16)


def drawn(topic, seed, names):
    """A graph, some of its operands to make constant, and some results to make outputs too."""
    draw = seeded(topic, seed, SIZES, 400)
    graph = random_graph(draw, names, draw.integer(3, 10))
    constants = draw.shuffled(list(graph.tensors))[: draw.integer(1, len(graph.tensors))]
    also = draw.shuffled(list(graph.results))[: draw.integer(0, 2)]
    note(f"{graph.document(also=also)}, with the constants {constants}")
    return graph, constants, also


@examples(12)
@given(seed=seeds)
def test_fusing_changes_no_bit(engine, seed):
    graph, constants, also = drawn("fusing", seed, EVERY_OPERATOR)
    checked = check_graph(graph.document(constants[1:], also))
    unfused = run(engine, checked, graph.tensors, fuse=False)
    assert_same_bits(run(engine, checked, graph.tensors), unfused)


@examples(12)
@given(seed=seeds)
def test_constant_and_runtime_operands_give_the_same_bits(engine, seed):
    graph, constants, also = drawn("constants", seed, EVERY_OPERATOR)
    folded, computed = (
        run(engine, check_graph(graph.document(names, also)), graph.tensors)
        for names in (constants, ())
    )
    assert_same_bits(folded, computed)


@examples(25)
@given(seed=seeds)
def test_chains_of_exact_operators_equal_the_reference_with_eight_bindings(engine, seed):
    graph, constants, also = drawn("exact", seed, EXACT)
    checked = check_graph(graph.document(constants[1:], also))
    outputs = run(engine, checked, graph.tensors, target=replace(engine.target, max_bindings=8))
    assert_close(outputs, evaluate(checked, graph.tensors), ulp(0))
