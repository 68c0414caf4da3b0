"""More tensors than there are bindings, and tensors larger than one binding."""

from contextlib import nullcontext, suppress
from dataclasses import replace

import numpy as np
import pytest

from tests.device.checks import EFFORT, assert_matches_reference, checked, seeded, ulp
from tests.graphs import call, graph_on
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.conformance.generator.builders import draw_call, first_operand
from webnn_server.app.errors import TooLargeError
from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import MAX_TENSOR_COUNT, Descriptor

SMALL_BINDING = 4096
# Their gates take several times the room of any operand. Every other operator must be computed.
MAY_BE_REFUSED = {"gru", "gruCell", "lstm", "lstmCell"}
# One of each way to read and write. With more effort, all of them.
SAMPLE = ["add", "argMax", "cast", "concat", "conv2d", "cumulativeSum", "gather", "greater"]
SAMPLE += ["matmul", "maxPool2d", "reduceSum", "scatterND", "softmax", "transpose", "where"]


def fewest_bindings(engine):
    return replace(engine.target, max_bindings=8)


def call_past_a_binding(draw, name, target):
    """Its first operand is larger than a binding, and no tensor is past the target's limit."""
    limits = first_operand(name)
    while True:
        data_type, rank = draw.pick(limits.data_types), max(limits.min_rank, 2)
        lead = [draw.pick([3, 4, 5]) for _ in range(rank - 1)]
        last = draw.integer(5, 9) * 2 * SMALL_BINDING // (data_type.bits * int(np.prod(lead)))
        first = Descriptor(data_type, tuple(draw.shuffled([*lead, last])))
        assert first.byte_length > SMALL_BINDING
        graph, feeds = checked(draw_call(draw, name, first))
        if max(x.byte_length for x in graph.descriptors.values()) <= target.max_tensor_bytes:
            return graph, feeds


@pytest.mark.parametrize(
    "name", sorted(set(OPERATORS) - {"range", "requireSize"}) if EFFORT > 1 else SAMPLE
)
@pytest.mark.parametrize("seed", range(EFFORT))
def test_a_tensor_larger_than_a_binding_is_computed(engine, name, seed):
    target = replace(engine.target, max_binding_bytes=SMALL_BINDING)
    graph, feeds = call_past_a_binding(seeded(name, seed), name, target)
    with suppress(TooLargeError) if name in MAY_BE_REFUSED else nullcontext():
        assert_matches_reference(engine, graph, feeds, target=target)


def test_a_kernel_with_too_many_segments_names_the_limit(engine):
    target = replace(fewest_bindings(engine), max_binding_bytes=SMALL_BINDING)
    graph, _ = graph_on({"x": np.ones(2 * SMALL_BINDING, np.float32)}, call("abs", "y", input="x"))
    with pytest.raises(TooLargeError, match=f"^abs: .* 8 bindings of {SMALL_BINDING} bytes"):
        compile_graph(graph, target)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
@pytest.mark.parametrize("name", ["add", "argMax", "reduceMax"])
def test_a_narrow_tensor_is_not_stored_widened(engine, name, dtype):
    target = replace(fewest_bindings(engine), max_binding_bytes=SMALL_BINDING)
    x = (np.arange(2 * SMALL_BINDING // dtype().itemsize) % 101).astype(dtype).reshape(8, -1)
    arguments = {
        "add": {"a": "x", "b": "z"},
        "argMax": {"input": "x", "axis": 1},
        "reduceMax": {"input": "x", "options": {"axes": [1]}},
    }
    graph, feeds = graph_on({"x": x, "z": x[::-1]}, call(name, "y", **arguments[name]))
    assert_matches_reference(engine, graph, feeds, target=target)


def test_an_embedding_table_of_154_megabytes(engine):
    random = np.random.default_rng(0)
    table = random.integers(-4, 5, (50_257, 768), np.int8).astype(np.float32)
    ids = np.array([0, 43_690, 43_691, 50_256, -1, 17], np.int32)  # row 43,690 spans 128 MiB
    graph, feeds = graph_on(
        {"table": table, "ids": ids},
        call("gather", "rows", input="table", indices="ids"),
        call("gemm", "logits", a="rows", b="table", options={"bTranspose": True}),
        call("abs", "sizes", input="table"),
        call("reduceSum", "norms", input="sizes", options={"axes": [1]}),
        outputs=["rows", "logits", "norms"],
    )
    outputs = engine.compute_once(graph, feeds)
    np.testing.assert_array_equal(outputs["rows"].array, table[ids])
    np.testing.assert_array_equal(outputs["logits"].array, table[ids] @ table.T)
    np.testing.assert_array_equal(outputs["norms"].array, np.abs(table).sum(1))


def test_concat_of_8192_tensors(engine):
    arrays = {f"x{at}": np.full((2, 1 + at % 3), at, np.float16) for at in range(MAX_TENSOR_COUNT)}
    graph, feeds = graph_on(arrays, call("concat", "y", inputs=list(arrays), axis=1))
    assert_matches_reference(engine, graph, feeds, target=fewest_bindings(engine))


def test_split_into_8192_tensors(engine):
    x = np.arange(2 * 3 * MAX_TENSOR_COUNT, dtype=np.int32).reshape(2, -1)
    names = [f"y{at}" for at in range(MAX_TENSOR_COUNT)]
    operator = call("split", names, input="x", splits=len(names), options={"axis": 1})
    assert_matches_reference(engine, *graph_on({"x": x}, operator), target=fewest_bindings(engine))


def test_a_sum_of_many_inputs_is_cut_to_fit_the_bindings(engine):
    arrays = {f"x{at}": np.full(5, at, np.float32) for at in range(40)}
    sums = [call("add", f"s{at}", a=f"s{at - 1}", b=f"x{at}") for at in range(1, 40)]
    graph, feeds = graph_on(arrays, call("identity", "s0", input="x0"), *sums)
    assert_matches_reference(engine, graph, feeds, ulp(0), target=fewest_bindings(engine))


@pytest.mark.parametrize("name", ["gatherND", "scatterND", "pad"])
def test_eight_indexed_axes_fit_eight_bindings(engine, name):
    x = np.arange(2**8, dtype=np.float32).reshape((2,) * 8)
    arrays = {
        "input": x,
        "indices": np.eye(8, dtype=np.int64),
        "updates": -np.arange(8.0, dtype="f4"),
    }
    operands = {key: arrays[key] for key in OPERATORS[name].operands}
    more = {"beginningPadding": [1] * 8, "endingPadding": [1] * 8} if name == "pad" else {}
    graph, feeds = graph_on(operands, call(name, "y", **{key: key for key in operands}, **more))
    assert_matches_reference(engine, graph, feeds, target=fewest_bindings(engine))
