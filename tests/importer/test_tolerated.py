"""Files and calls that ONNX's rules forbid or leave open, but that ONNX Runtime takes."""

import itertools
import random

import numpy as np
import onnx
import pytest

from tests.importer.models import (
    computed,
    difference,
    from_text,
    imported,
    noise,
    onnxruntime_of,
)
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.feeds import feeds_from_json, sizes_from_settings

GAIN = "g (float[2] x, float gain) => (float[2] y) { g2 = Add(gain, gain)  y = Mul(x, g2) }"
FRAME_AND_STATE = """g (float[n, 1, h, w] frame, float[n, 1, h, w] state) => (y, sizes) {
    small = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (frame)
    y = Add(small, state)
    sizes = Shape(state)
}"""


def assert_agrees(engine, model, *calls):
    graph, expected = imported(model), onnxruntime_of(model)
    for arrays in calls:
        assert difference(computed(engine, graph, arrays), expected(arrays)) < 1e-5
    return graph


def shapes_of(ports):
    return {name: port.to_json()["shape"] for name, port in ports.items()}


@pytest.mark.parametrize("seed", range(5))
def test_nodes_may_come_in_any_order(seed):
    model = from_text("""g (float[2] x, bool c) => (float[2] y) {
        a = Neg(x)  b = Exp(a)
        picked = If (c) <
            then_branch = t () => (float[2] r) { late = Abs(b)  r = local.twice(late) },
            else_branch = e () => (float[2] s) { u = Sin(a)  s = Cos(u) }>
        late = Relu(picked)  y = Add(late, x)
    }
    <domain: "local", opset_import: ["" : 22]>
    twice (p) => (q) { m = Neg(p)  n = Sub(p, m)  q = Relu(n) }""")
    calls = [{"x": noise(2), "c": np.array(c)} for c in (True, False)]
    expected = [computed(None, imported(model), arrays) for arrays in calls]
    sides = [attribute.g for attribute in model.graph.node[2].attribute]
    for body in *sides, *model.functions, model.graph:
        nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in body.node]
        random.Random(seed).shuffle(nodes)
        body.ClearField("node")
        body.node.extend(nodes if seed else nodes[::-1])
    graph = imported(model)
    for arrays, results in zip(calls, expected, strict=True):
        assert difference(computed(None, graph, arrays), results) == 0


def test_a_cycle_is_refused():
    with pytest.raises(InvalidError, match="form a cycle, on which 'a' depends"):
        imported(from_text("g (float x) => (float y) { a = Add(x, y)  y = Neg(a) }"))


def test_an_output_may_be_an_input_an_initializer_or_another_output(engine):
    text = """g (float[n] x, bool[2] flags, float gain)
        => (float[n] x, bool[2] flags, float gain, float[3] w, float[n] y, float[n] z, float[n] u)
        { y = Mul(x, gain)  z = Identity(y)  u = Identity(x) }"""
    model = from_text(text, w=noise(3), gain=np.array(2, "f4"))
    arrays = {"x": noise(5), "flags": np.array([True, False])}
    graph = assert_agrees(engine, model, arrays, arrays | {"gain": np.array(3, "f4")})
    assert graph.booleans == {"flags"}
    assert_agrees(engine, from_text("g (float[2] x) => (float[2] x) {}"), {"x": noise(2)})


def test_a_default_serves_only_the_calls_that_leave_its_input_out(engine):
    calls = {"x": noise(2)}, {"x": noise(2), "gain": np.array(-3, "f4")}
    graph = assert_agrees(engine, from_text(GAIN, gain=np.array(2, "f4")), *calls)
    assert (list(graph.inputs), list(graph.optional)) == (["x"], ["gain"])


@pytest.mark.parametrize(
    ("text", "default", "other"),
    [
        ("int64[1] d) => (y) { y, at = TopK(x, d) }", [2], [3]),
        ("int64[2] d) => (y) { y = Reshape(x, d) }", [6, 2], [-1, 1]),
        (
            "float[a, b] d) => (y) { y = Concat <axis = 0> (d, x) }",
            np.ones((0, 4)),
            np.ones((2, 4)),
        ),
        ("float[a] d) => (y) { y = Mul(x, d) }", [2.0], [1.0, 2, 3, 4]),
        (
            """bool d) => (y) { y = If (d) <then_branch = t () => (r) { r = Neg(x) },
                                             else_branch = e () => (s) { s = Transpose(x) }> }""",
            True,
            False,
        ),
    ],
)
def test_a_default_may_decide_sizes_or_have_another_shape(engine, text, default, other):
    dtype = {"i": "i8", "f": "f4", "b": bool}[text[0]]
    model = from_text("g (float[3, 4] x, " + text, d=np.array(default, dtype))
    arrays = {"x": noise(3, 4)}
    assert_agrees(engine, model, arrays, arrays | {"d": np.array(other, dtype)})


def test_a_default_that_must_be_a_constant_stays_one_and_spares_the_others():
    text = """g (float[2, 3] x, int64[1] axes, float gain) => (y)
        { s = ReduceSum(x, axes)  y = Mul(s, gain) }"""
    model = from_text(text, axes=np.array([1]), gain=np.array(2, "f4"))
    assert list(assert_agrees(None, model, {"x": noise(2, 3)}).optional) == ["gain"]


@pytest.mark.parametrize("ir_version", [3, 10])
def test_a_model_that_lists_its_weights_as_inputs_runs_the_same_kernels(engine, ir_version):
    text = """g (float[1, 4, 8, 8] x) => (y) {
        c = Conv <pads = [1, 1, 1, 1]> (x, w, b)  n = BatchNormalization(c, s, b, b, s)
        r = Relu(n)  f = Reshape(r, shape)  t = Transpose(m)  y = MatMul(f, t)
    }"""
    weights = {"w": noise(16, 4, 3, 3), "b": noise(16), "s": noise(16) ** 2, "m": noise(12, 1024)}
    model = from_text(text, **weights, shape=np.array([1, -1]))
    plain = engine.plan(imported(model), {})
    model.ir_version = ir_version
    for x in model.graph.initializer:
        model.graph.input.append(onnx.helper.make_tensor_value_info(x.name, x.data_type, x.dims))
    graph, arrays = imported(model), {"x": noise(1, 4, 8, 8)}
    steps = engine.plan(graph, {}).steps
    assert [x.kernel.source for x in steps] == [x.kernel.source for x in plain.steps]
    assert shapes_of(graph.inputs | graph.outputs) == {"x": [1, 4, 8, 8], "y": [1, 12]}
    assert graph.optional.keys() == (weights.keys() if ir_version > 3 else set())
    if graph.optional:
        assert_agrees(engine, model, arrays | {"m": -weights["m"]})


def test_one_name_may_stand_on_unequal_sizes(engine):
    shapes = [((2, 1, 8, 6), (2, 1, 4, 3)), ((2, 1, 4, 4), (1, 1, 1, 1)), ((1, 1, 2, 2),) * 2]
    calls = [{"frame": noise(*frame), "state": noise(*state)} for frame, state in shapes]
    graph = assert_agrees(engine, from_text(FRAME_AND_STATE), *calls)
    assert shapes_of(graph.inputs) == {name: ["n", 1, "h", "w"] for name in calls[0]}
    with pytest.raises(InvalidError, match=r"add: .*state:2 = 3"):
        computed(engine, graph, {"frame": noise(1, 1, 8, 8), "state": noise(1, 1, 3, 4)})
    sizes = sizes_from_settings(["n=1", "h=8", "w=6", "state:2=4", "state:3=3"], graph)
    assert engine.plan(graph, sizes).results["y"].shape == (1, 1, 4, 3)


@pytest.mark.parametrize("name", ["n", "None", "unk__7"])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = Add(a, b)",
        "y = MatMul(a, b)",
        "y = Concat <axis = 0> (a, b)",
        "s = Shape(b)  y = Reshape(a, s)",
        "s = Shape(b)  y = Expand(a, s)",
        "s = Shape(b)  z = Sub(s, s)  y = Slice(a, z, s)",
        "s = Shape(a)  t = Shape(b)  y = Equal(s, t)",
    ],
)
def test_exactly_the_calls_that_onnx_runtime_answers_are_answered(name, nodes):
    model = from_text(f"g (float[{name}, {name}] a, float[{name}, {name}] b) => (y) {{ {nodes} }}")
    graph, expected = imported(model), onnxruntime_of(model, fuses=False)
    for sizes in itertools.product([1, 2, 3], repeat=4):
        arrays = {"a": noise(*sizes[:2]), "b": noise(*sizes[2:]) + 1}
        try:
            results = expected(arrays)
        except Exception:
            with pytest.raises(InvalidError):
                computed(None, graph, arrays)
        else:
            assert difference(computed(None, graph, arrays), results) < 1e-5


def test_a_loop_sees_unequal_sizes_and_overridden_defaults(engine):
    text = """g (float[n] a, float[n] b, int64 count, int64[1] end, float gain) => (y) {
        y = Loop (count, , a) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] w) {
            d = Identity(c)  part = Slice(b, zero, end)  total = ReduceSum(part)
            more = Add(v, total)  w = Mul(more, gain)
        }>
    }"""
    defaults = {"count": np.array(2), "end": np.array([2]), "gain": np.array(2, "f4")}
    model, arrays = from_text(text, zero=np.array([0]), **defaults), {"a": noise(2), "b": noise(5)}
    calls = arrays, arrays | {name: np.array(x + 1) for name, x in defaults.items()}
    assert assert_agrees(engine, model, *calls).optional.keys() == defaults.keys()


def test_a_name_that_no_call_can_keep_is_dropped():
    text = """g (float[n, 1] a, float[n, 1] b) => (y)
        { longer = Concat <axis = 0> (a, one)  y = Concat <axis = 1> (longer, b) }"""
    model = from_text(text, one=noise(1, 1))
    graph = assert_agrees(None, model, {"a": noise(2, 1), "b": noise(3, 1)})
    assert shapes_of(graph.inputs) == {"a": ["n", 1], "b": ["b:0", 1]}


def test_dim_fixes_all_axes_of_a_name_or_a_single_one():
    graph = imported(from_text(FRAME_AND_STATE), h=8, **{"state:2": 4})
    assert shapes_of(graph.inputs) == {"frame": ["n", 1, 8, "w"], "state": ["n", 1, 4, "w"]}
    graph = imported(from_text("g (float[None, None] x) => (y) { y = Neg(x) }"), **{"None": 2})
    assert shapes_of(graph.inputs) == {"x": [2, 2]}


def test_flat_data_follows_a_hint_only_where_its_count_cannot_tell():
    text = "g (float[n, 2] a, float[n] b, float[n, m] c, float[k, k] d) => (y) { y = Neg(a) }"
    graph, inputs = imported(from_text(text)), {"a": [0] * 4, "b": [0] * 3, "c": [0] * 8}
    feeds = feeds_from_json({"inputs": inputs | {"d": [[0, 0]]}}, graph)
    assert [x.array.shape for x in feeds.values()] == [(2, 2), (3,), (2, 4), (1, 2)]
    with pytest.raises(InvalidError, match="does not tell the size of 'k'"):
        feeds_from_json({"inputs": inputs | {"d": [0] * 4}}, graph)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Identity(mask)",
        "s = Shape(mask)  t = Shape(x)  y = Equal(s, t)",
        "y = Identity(z)",
        "y = Constant <value = bool[1] {1}> ()",
    ],
)
def test_a_boolean_output_that_is_a_copy_stays_boolean(nodes):
    ports = "(bool[n] mask, float[m] x) => (bool[?] z, bool[?] y)"
    model = from_text(f"g {ports} {{ z = IsNaN(x)  {nodes} }}")
    assert imported(model).booleans == {"mask", "y", "z"}
