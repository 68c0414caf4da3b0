"""`Loop`, `Scan` and `SequenceMap`, against ONNX Runtime."""

import numpy as np
import pytest

from tests.importer.models import computed, difference, from_text, imported, noise, onnxruntime_of
from webnn_server.app.errors import InvalidError

CONSTANTS = {
    "zero": np.array(0),
    "one": np.array(1),
    "first": np.array([0]),
    "yes": np.array(True),
    "half": np.float32(0.5),
    "unit": np.float32(1),
    "w": noise(4, 4) / 2,
}
ROWS = "s = Shape(x)  n = Gather(s, zero)"


def model_of(text, opset=22):
    return from_text(text, opset, **{k: np.asarray(v) for k, v in CONSTANTS.items() if k in text})


def assert_agrees(engine, model, calls):
    graph, expected = imported(model), onnxruntime_of(model, fuses=False)
    for feeds in calls:
        feeds = {name: np.asarray(x) for name, x in feeds.items()}
        assert difference(computed(engine, graph, feeds), expected(feeds)) < 1e-5, feeds
    return graph


def rows(*counts):
    return [{"x": noise(count, 4)} for count in counts]


LOOPS = {
    "count from a size, with an outer weight and a scan output": (
        f"""g (float[n,4] x) => (float[4] last, float[n,4] all) {{ {ROWS}
          h0 = ReduceSum<keepdims=0>(x, first)
          last, all = Loop(n, yes, h0) <body = b (int64 i, bool c, float[4] h)
              => (bool c2, float[4] h2, float[4] out) {{
            row = Gather(x, i)  p = MatMul(h, w)  q = Add(p, row)  h2 = Tanh(q)
            out = Neg(h2)  c2 = Identity(c) }}> }}""",
        rows(5, 0, 1, 40),
    ),
    "layers that the compiler fuses, and narrow states": (
        f"""g (float[n,4] x, bool flag) => (float[n,4] y, uint8[n,4] k, bool[n,n,4] all) {{ {ROWS}
          k0 = Cast<to=2>(yes)  ks = Expand(k0, s)  gain = ReduceMax<keepdims=0>(w, first)
          y, k, all = Loop(n, yes, x, ks) <body = b (int64 i, bool c, float[n,4] v, uint8[n,4] u)
              => (bool c2, float[n,4] v2, uint8[n,4] u2, bool[n,4] sign) {{
            z = LayerNormalization(v, gain)  wt = Transpose(w)  q = MatMul(z, w)  p = MatMul(z, wt)
            pt = Transpose(p)  e = MatMul(q, pt)  soft = Softmax(e)  a = MatMul(soft, z)
            v2 = If(flag) <then_branch = t () => (float[n,4] r) {{ r = Add(a, v) }},
                           else_branch = f () => (float[n,4] o) {{ o = CumSum(a, zero) }}>
            sign = Greater(v, half)  bit = Cast<to=2>(sign)  u2 = Add(u, bit)
            c2 = Identity(c) }}> }}""",
        [{"x": noise(count, 4), "flag": flag} for count, flag in [(3, True), (2, False)]],
    ),
    "a condition from the body, and an If within": (
        """g (float[n,4] x) => (float[n,4] y, int64 steps, bool[?] signs) {
          a0 = ReduceL1<keepdims=0>(x)  c0 = Greater(a0, unit)
          y, steps, signs = Loop("", c0, x, zero) <body = b (int64 i, bool c, float[n,4] v, int64 k)
              => (bool c2, float[n,4] v2, int64 k2, bool sign) {
            total = ReduceSum<keepdims=0>(v)  sign = Greater(total, half)
            v2 = If(sign) <then_branch = t () => (float[n,4] r) { m = Neg(v)  r = Mul(m, half) },
                           else_branch = e () => (float[n,4] u) { u = Mul(v, half) }>
            a = ReduceL1<keepdims=0>(v2)  c2 = Greater(a, unit)  k2 = Add(k, one) }> }""",
        [*rows(3, 9), {"x": np.zeros((2, 4), np.float32)}],
    ),
    "a count from the data, and a state that grows": (
        """g (float[n,4] x, int64 count) => (float[?,4] y) {
          y = Loop(count, "", x) <body = b (int64 i, bool c, float[?,4] v)
              => (bool c2, float[?,4] v2) {
            sum = ReduceMean(v, first)  v2 = Concat<axis=0>(v, sum)  c2 = Identity(c) }> }""",
        [{"x": noise(2, 4), "count": count} for count in (3, 0, -2, 20)],
    ),
    "nested, with an inner count from the outer iteration": (
        f"""g (float[n,4] x) => (float[n] y) {{ {ROWS}
          y = Loop(n, yes) <body = outer (int64 i, bool c) => (bool c2, float total) {{
            total = Loop(i, yes, unit) <body = inner (int64 j, bool d, float t)
                => (bool d2, float t2) {{
              row = Gather(x, j)  top = ReduceMax<keepdims=0>(row)  t2 = Add(t, top)
              d2 = Identity(d) }}>
            c2 = Identity(c) }}> }}""",
        rows(4, 1),
    ),
    "sizes that each iteration reads from the data": (
        """g (float[n,4] x, int64[m] starts, int64[m] ends) => (float[m,4] y) {
          s = Shape(starts)
          y = Loop(s, yes) <body = b (int64 i, bool c) => (bool c2, float[4] y2) {
            at = Unsqueeze(i, first)  from = Gather(starts, at)  to = Gather(ends, at)
            bag = Slice(x, from, to)  mean = ReduceMean<keepdims=0>(bag, first)  y2 = Sin(mean)
            c2 = Identity(c) }> }""",
        [{"x": noise(9, 4), "starts": [0, 2, 2, 7], "ends": [2, 2, 7, 9]}],
    ),
    "two in a row, the second on one side of an If": (
        f"""g (float[n,4] x, bool more) => (float[n,4] y) {{ {ROWS}
          u = Loop(n, yes, x) <body = b (int64 i, bool c, float[n,4] v)
              => (bool c2, float[n,4] v2) {{ v2 = Sin(v)  c2 = Identity(c) }}>
          y = If(more) <else_branch = e () => (float[n,4] r) {{ r = Add(u, x) }},
            then_branch = t () => (float[n,4] z) {{
              z = Loop(n, yes, u) <body = b2 (int64 j, bool d, float[n,4] p)
                => (bool d2, float[n,4] p2) {{ p2 = Add(p, u)  d2 = Identity(d) }}> }}> }}""",
        [{"x": noise(3, 4), "more": more} for more in (True, False)],
    ),
    "a state whose rank changes once": (
        f"""g (float[n,4] x) => (float[4] y) {{ {ROWS}
          y = Loop(n, yes, unit) <body = b (int64 i, bool c, float[] t) => (bool c2, float[] t2) {{
            row = Gather(x, i)  t2 = Add(t, row)  c2 = Identity(c) }}> }}""",
        rows(3, 1),
    ),
    "states that swap, pass through, and come from outside": (
        f"""g (float[n,4] x) => (float[n,4] a, float[n,4] b, float e) {{ {ROWS}  y = Exp(x)
          a, b, e = Loop(n, yes, x, y, unit) <body = b (int64 i, bool c, float[n,4] p,
              float[n,4] q, float r) => (bool c2, float[n,4] p2, float[n,4] q2, float r2) {{
            p2 = Identity(q)  q2 = Identity(p)  r2 = Identity(half)  c2 = Identity(c) }}> }}""",
        rows(3, 2, 0),
    ),
    "an outer value whose size the data decides": (
        f"""g (float[n,4] x) => (float[?] y) {{ {ROWS}  r = Round(x)  u = Unique(r)
          y = Loop(n, yes, u) <body = b (int64 i, bool c, float[?] v) => (bool c2, float[?] v2) {{
            v2 = Add(v, u)  c2 = Identity(c) }}> }}""",
        rows(3),
    ),
    "Scan along other axes, and backward": (
        """g (float[n,4] x) => (float[4] last, float[4,n] a, float16[n,4] b) {
          t = Transpose(x)  h0 = ReduceSum<keepdims=0>(x, first)
          last, a, b = Scan(h0, x, t) <num_scan_inputs = 2, scan_input_axes = [0, -1],
              scan_input_directions = [0, 1], scan_output_axes = [-1, 0],
              scan_output_directions = [1, 0],
              body = b (float[4] h, float[4] p, float[4] q)
                => (float[4] h2, float[4] o, float16[4] r) {
            m = Mul(h, half)  k = Add(m, p)  h2 = Sub(k, q)  o = Abs(h2)
            r = Cast<to=10>(q) }> }""",
        rows(5, 1),
    ),
    "SequenceMap over pieces": (
        """g (float[n,4] x) => (float[n,4] y) {
          two = Add(one, one)  pieces = SplitToSequence(x, two)
          mapped = SequenceMap(pieces, w) <body = b (float[?,4] p, float[4,4] m) => (float[?,4] r) {
            soft = Softmax<axis=0>(p)  r = MatMul(soft, m) }>
          y = ConcatFromSequence<axis=0>(mapped) }""",
        rows(5, 4),
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_agrees_with_onnx_runtime(engine, name):
    text, calls = LOOPS[name]
    assert_agrees(None, model_of(text), calls)
    assert assert_agrees(engine, model_of(text), calls[:2]).loops


def counted(count, body="v2 = Sin(v)"):
    return model_of(
        f"""g (float[4] x) => (float[4] y) {{ n = Constant<value_int={count}>()
          y = Loop(n, yes, x) <body = b (int64 i, bool c, float[4] v) => (bool c2, float[4] v2) {{
            {body}  c2 = Identity(c) }}> }}"""
    )


@pytest.mark.parametrize(("count", "is_written_out"), [(0, False), (3, True), (500, False)])
def test_only_a_short_loop_is_written_out(count, is_written_out):
    graph = assert_agrees(None, counted(count), [{"x": noise(4)}])
    assert bool(graph.loops) != is_written_out and len(graph.nodes) <= 4


def test_a_rule_within_a_body_holds_only_for_the_iterations_that_run(engine):
    graph = imported(counted(20, "v2 = Gather(w, i)"))
    with pytest.raises(InvalidError, match="an index on axis 0 is 19; allowed: -4 to 3"):
        computed(engine, graph, {"x": noise(4)})
    assert_agrees(engine, counted(0, "v2 = Gather(w, i)"), [{"x": noise(4)}])


def test_each_iteration_draws_its_own_random_numbers(engine):
    text = """g (int64 n) => (float[?,4] y) { y = Loop(n, yes) <body = b (int64 i, bool c)
        => (bool c2, float[4] r) { r = RandomUniform<shape=[4]>()  c2 = Identity(c) }> }"""
    assert len(np.unique(computed(engine, imported(model_of(text)), {"n": 3})["y"], axis=0)) == 3


def test_scan_outputs_of_different_shapes_refuse_the_call():
    text = """g (int64 n) => (int64[?,?] y) { y = Loop(n, yes) <body = b (int64 i, bool c)
        => (bool c2, int64[?] r) { r = Range(zero, i, one)  c2 = Identity(c) }> }"""
    with pytest.raises(InvalidError, match="the elements differ in size on axis 0"):
        computed(None, imported(model_of(text)), {"n": 3})


def test_a_node_that_is_refused_within_a_body_is_named():
    with pytest.raises(InvalidError, match=r"Loop > StringNormalizer.*\('v2'\)"):
        imported(counted(100, "v2 = StringNormalizer(v)"))


def test_opset_8s_scan_takes_a_batch_of_sequences_with_lengths():
    text = """g (int64[b] lengths, float[b,4] h0, float[b,n,4] x)
        => (float[b,4] h, float[b,n,4] y) {
      h, y = Scan(lengths, h0, x) <num_scan_inputs = 1, directions = [1],
        body = b (float[4] s, float[4] p) => (float[4] s2, float[4] o) {
          s2 = Add(s, p)  o = Neg(s2) }> }"""
    feeds = {"lengths": [3, 1], "h0": noise(2, 4), "x": noise(2, 3, 4)}
    assert_agrees(None, model_of(text, 8), [feeds])
