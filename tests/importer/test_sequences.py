"""Sequences and optionals, against ONNX Runtime."""

import pytest

import webnn_server
from tests.importer.models import computed, imported, noise
from tests.importer.test_loops import ROWS, assert_agrees, model_of, rows
from webnn_server.app.errors import InvalidError

# Each gives a sequence of float[?,4], in one of the forms that the importer has.
SEQUENCES = {
    "listed": "a = Neg(x)  b = Concat<axis=0>(x, a)  q = SequenceConstruct(x, b, a)",
    "stacked": "q = SplitToSequence(x)",
    "ragged": "two = Add(one, one)  q = SplitToSequence(x, two)",
    "appended in a loop": f"""{ROWS}  e = SequenceEmpty()
      q = Loop(n, yes, e) <body = b (int64 i, bool c, seq(float[]) p)
          => (bool c2, seq(float[]) p2) {{
        from = Unsqueeze(i, first)  tail = Slice(x, from, s0)  p2 = SequenceInsert(p, tail)
        c2 = Identity(c) }}>""",
}
USES = {
    "at": "y = SequenceAt(q, at)",
    "length": "l = SequenceLength(q)  y = Cast<to=1>(l)",
    "insert": "r = SequenceInsert(q, w, at)  y = ConcatFromSequence<axis=0>(r)",
    "erase": "r = SequenceErase(q, at)  y = ConcatFromSequence<axis=-2>(r)",
    "erase the last": "r = SequenceErase(q)  y = ConcatFromSequence<axis=0>(r)",
}


def using(sequence, use):
    return model_of(
        f"""g (float[n,4] x, int64 at) => (float[] y) {{
          s0 = Shape<end=1>(x)  {SEQUENCES[sequence]}  {USES[use]} }}"""
    )


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("sequence", SEQUENCES)
def test_each_operator_takes_each_form_of_sequence(sequence, use):
    calls = [{"x": noise(count, 4), "at": at} for count, at in [(5, 1), (6, -1), (5, -3), (7, 0)]]
    assert_agrees(None, using(sequence, use), calls)


@pytest.mark.parametrize("use", ["at", "insert", "erase"])
def test_a_position_outside_the_sequence_refuses_the_call(use):
    with pytest.raises(InvalidError, match="the position is 6; allowed: -5 to"):
        computed(None, imported(using("stacked", use)), {"x": noise(5, 4), "at": 6})


@pytest.mark.parametrize("shape", ["2,6", "n,m"])
@pytest.mark.parametrize(
    "text",
    [
        "q = SplitToSequence<axis=1, keepdims=0>(x)"
        "  y = ConcatFromSequence<axis=-1, new_axis=1>(q)",
        "q = SplitToSequence<axis=1>(x)  y = ConcatFromSequence<axis=0>(q)",
        "q = SplitToSequence<axis=1, keepdims=0>(x, one)  y = SequenceAt(q, one)",
        "q = SplitToSequence<axis=1>(x, lengths)  y = SequenceAt(q, one)",
        "q = SplitToSequence<axis=1>(x, lengths)  r = SequenceErase(q, zero)"
        "  y = ConcatFromSequence<axis=1>(r)",
        "k = Gather(lengths, one)  q = SplitToSequence<axis=-1>(x, k)  y = SequenceAt(q, one)",
    ],
)
def test_splitting_and_joining_along_any_axis(text, shape):
    count = 3 if shape == "2,6" else "k"
    model = model_of(f"g (float[{shape}] x, int64[{count}] lengths) => (float[] y) {{ {text} }}")
    assert_agrees(None, model, [{"x": noise(2, 6), "lengths": [2, 4, 0]}])


def test_a_loop_may_read_its_sequence_and_append_on_one_side_of_an_if(engine):
    text = f"""g (float[n,4] x) => (float[?,4] y) {{ {ROWS}  e = SequenceEmpty()
      q = Loop(n, yes, e) <body = b (int64 i, bool c, seq(float[]) p)
          => (bool c2, seq(float[]) p2) {{
        row = Gather(x, i)  l = SequenceLength(p)  f = Cast<to=1>(l)  item = Add(row, f)
        top = ReduceMax<keepdims=0>(row)  keeps = Greater(top, half)
        p2 = If(keeps) <then_branch = t () => (seq(float[]) a) {{ a = SequenceInsert(p, item) }},
                        else_branch = e () => (seq(float[]) b) {{ b = Identity(p) }}>
        c2 = Identity(c) }}>
      y = ConcatFromSequence<axis=0, new_axis=1>(q) }}"""
    assert_agrees(engine, model_of(text), rows(6))


def test_an_optional_may_be_filled_on_one_side_of_an_if():
    text = """g (float[n,4] x, bool fills) => (bool has, float[n,4] y) {
      o = If(fills) <then_branch = t () => (optional(float[n,4]) a) { a = Optional(x) },
        else_branch = e () => (optional(float[n,4]) b) { b = Optional<type = float[n,4]>() }>
      has = OptionalHasElement(o)
      y = If(has) <then_branch = t2 () => (float[n,4] c) { c = OptionalGetElement(o) },
                   else_branch = e2 () => (float[n,4] d) { d = Neg(x) }> }"""
    assert_agrees(None, model_of(text), [{"x": noise(2, 4), "fills": x} for x in (True, False)])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("q = SequenceConstruct(x)  y = Neg(q)", "it takes tensors, not sequences"),
        ("y = SequenceAt(x, zero)", "its first input must be a sequence"),
        ("q = SequenceEmpty()  y = SequenceAt(q, zero)", "the sequence is empty"),
        ("q = SequenceConstruct(x, zero)  y = SequenceAt(q, zero)", "tensors of one type"),
    ],
)
def test_a_misused_sequence_is_refused(text, reason):
    with pytest.raises(InvalidError, match=reason):
        imported(model_of(f"g (float[4] x) => (float[] y) {{ {text} }}"))


def test_a_sequence_among_the_ports_becomes_numbered_tensors():
    model = model_of("""g (seq(float[n]) q, optional(float[4]) o) => (seq(float[]) r, bool has) {
      r = SequenceErase(q, zero)  has = OptionalHasElement(o) }""")
    with pytest.raises(InvalidError, match="--dim q:length=SIZE"):
        imported(model)
    graph = imported(model, **{"q:length": 3, "o:present": 0})
    results = computed(None, graph, {"q.0": [1], "q.1": [2, 3], "q.2": []})
    assert {name: x.tolist() for name, x in results.items()} == {"r.0": [2, 3], "r.1": [], "has": 0}


@pytest.mark.parametrize(
    "text",
    [
        "g (float[4] x) => (seq(float[]) r) { r = SplitToSequence(x) }",
        "g (float[4] x) => (r) { r = SplitToSequence(x) }",
        "g (optional(float[4]) r) => (bool has) { has = OptionalHasElement(r) }",
    ],
)
def test_a_session_refuses_a_sequence_or_an_optional_among_the_ports(text):
    model = model_of(text)
    with pytest.raises(webnn_server.InvalidError, match="'r' is a sequence or an optional"):
        webnn_server.InferenceSession(model.SerializeToString())


def test_lengths_that_are_joined_from_two_open_lists(engine):
    """As PyTorch exports `tensor_split`."""
    model = model_of("""g (float[n,4] x) => (float[?,4] y) {
      three = Constant<value_ints=[3]>()  n = Shape<end=1>(x)  short = Div(n, three)
      long = Add(short, one)  longs = Mod(n, three)  shorts = Sub(three, longs)
      a = Tile(long, longs)  b = Tile(short, shorts)  lengths = Concat<axis=0>(a, b)
      pieces = SplitToSequence(x, lengths)  y = SequenceAt(pieces, one) }""")
    assert_agrees(engine, model, rows(5, 7, 9, 2))
