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
    ulp,
)
from tests.graphs import call, graph_on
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


def needed_sizes(call):
    """The sizes that an operator may insist on. If none of them is 0, it must be computed."""
    name, given = call.name, call.arguments
    first = next(iter(call.tensors().values()))
    shape = first.array.shape

    def spatial(shape, layout):
        return [shape[layout.index(axis)] for axis in "hw"]

    if name in ("argMin", "argMax"):
        return [shape[given["axis"]]]
    if name in ("reduceMin", "reduceMax") and not first.data_type.is_float:
        axes = given.get("axes")
        return shape if axes is None else [shape[axis] for axis in axes]
    if name.startswith(("gather", "scatter")) and (indices := given["indices"].array).size:
        has_axis = name == "gather" or name.endswith("Elements")
        return [shape[given.get("axis") or 0]] if has_axis else shape[: indices.shape[-1]]
    if name.startswith("conv") or name.endswith("Pool2d"):
        return spatial(shape, given.get("inputLayout") or given.get("layout") or "nchw")
    if name == "roiAlign" and given["boxes"].array.size:
        return [shape[0], *shape[2:]]
    if name == "linearAttention":
        return [shape[3]]
    if name.startswith("resample2d"):
        return [shape[axis] for axis in given.get("axes") or (2, 3)]
    if name.startswith(("gru", "lstm")):
        return [given["hiddenSize"], given.get("steps", 1)]
    return []


@pytest.mark.parametrize("name", sorted(set(OPERATORS) - {"range", "requireSize"}))  # scalars
def test_an_empty_operand_is_computed_or_refused_with_a_reason(engine, name):
    draw, wanted = seeded(name, sizes=(0, 1, 2, 3, 4)), 3 * EFFORT
    while wanted:
        call = draw_call(draw, name)
        if any(not x.array.size for x in call.tensors().values()):
            try:
                graph, feeds = checked(call)
            except InvalidError as error:
                assert 0 in needed_sizes(call), f"{described(call)} must be computed: {error}"
                assert error.detail.startswith(f"{name}: ")
            else:
                wanted -= 1
                assert_matches_reference(engine, graph, feeds)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_slices_of_whole_vec4s_are_scattered_four_elements_at_a_time(engine, dtype):
    x, new = (np.arange(n * 12).astype(dtype).reshape(n, 2, 6) for n in (5, 3))
    arrays = {"x": x, "at": np.int32([[-1], [2], [0]]), "new": new + 100}
    graph, feeds = graph_on(arrays, call("scatterND", "y", input="x", indices="at", updates="new"))
    assert [step.kernel.name for step in engine.plan(graph).steps] == ["map", "map"]
    assert_matches_reference(engine, graph, feeds, ulp(0))
