"""Single operators against the reference, over random types, ranks, options and sizes."""

import numpy as np
import pytest
from hypothesis import given, note

from tests.device.checks import (
    EFFORT,
    assert_matches_reference,
    bits,
    checked,
    described,
    examples,
    run,
    scales,
    seeded,
    seeds,
)
from webnn_server.app.conformance.generator.builders import draw_call
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.model import as_list
from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import DataType, Descriptor

_TUNED_FAMILIES = ("convolution", "matrix", "normalization", "pooling", "recurrent", "reduction")
# These have other kernels on a GPU than on a software driver.
TUNED = sorted(
    name for name, kind in OPERATORS.items() if kind.__module__.endswith(_TUNED_FAMILIES)
)
MOVERS = ["concat", "expand", "gather", "gatherElements", "gatherND", "identity", "pad", "reshape"]
MOVERS += ["reverse", "scatterElements", "scatterND", "slice", "split", "tile", "transpose"]
MOVERS += ["triangular", "reshapeTo2d", "squeeze", "unsqueeze"]


def check_one_call(engine, name, seed, scale):
    draw = seeded(name + engine.target.variants, seed, *scale)
    call = draw_call(draw, name)
    constants = [operand for operand in call.tensors() if draw.integer(0, 2) == 0]
    note(f"{described(call)}, with the constants {constants}")
    assert_matches_reference(engine, *checked(call, constants))


@pytest.mark.parametrize("name", sorted(set(OPERATORS) - set(TUNED)))
@examples(2)
@given(seed=seeds, scale=scales)
def test_an_operator_matches_the_reference(engine, name, seed, scale):
    check_one_call(engine, name, seed, scale)


@pytest.mark.parametrize("name", TUNED)
@examples(2)
@given(seed=seeds, scale=scales)
def test_a_tuned_operator_matches_the_reference(either_engine, name, seed, scale):
    check_one_call(either_engine, name, seed, scale)


@pytest.mark.parametrize("name", MOVERS)
@pytest.mark.parametrize("data_type", [DataType.FLOAT32, DataType.FLOAT16])
def test_moving_data_keeps_every_bit(engine, name, data_type):
    call = draw_call(seeded(name), name, Descriptor(data_type, (9, 11, 13)))
    graph, feeds = checked(call.changed(value=None))
    signalling_nan = bits(np.array([np.inf], data_type.numpy)) + 1
    bits(next(iter(feeds.values())).array)[..., ::3] = signalling_nan
    (node,) = graph.nodes
    expected = node.operator.reference(**node.arguments(lambda key: feeds[key].array))
    for got, wanted in zip(run(engine, graph, feeds).values(), as_list(expected), strict=True):
        np.testing.assert_array_equal(bits(got.array), bits(wanted))


@pytest.mark.parametrize("name", sorted(set(OPERATORS) - {"range"}))  # which takes scalars
def test_an_empty_operand_is_computed_or_refused_with_a_reason(engine, name):
    draw, wanted = seeded(name, sizes=(0, 1, 2, 3, 4)), 3 * EFFORT
    while wanted:
        call = draw_call(draw, name)
        if any(not x.array.size for x in call.tensors().values()):
            wanted -= 1
            try:
                graph, feeds = checked(call)
            except InvalidError as error:
                assert error.detail.startswith(f"{name}: ")
            else:
                assert_matches_reference(engine, graph, feeds)
