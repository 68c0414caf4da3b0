"""Calls of imported models that ONNX Runtime refuses, and their neighbours that it accepts."""

import numpy as np
import onnx
import pytest

import webnn_server as ml
from tests.importer.contrib.nodes import Fed, Node, drawn
from tests.importer.contrib.test_attention import PROJECTION, angles
from tests.importer.contrib.test_grouped_attention import SIZE, attention, call
from tests.importer.models import (
    computed,
    difference,
    from_text,
    imported,
    in_onnxruntime,
    noise,
    one_node,
    opened,
    upload,
)
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.bundle import write_bundle

X, CACHE, KEYS = noise(3, 2), noise(1, 4, 2), noise(1, 2, 3, 8)


def ints(*rows, dtype="i8"):
    return np.array(rows, dtype)


def fed(rows, dtype="i4"):
    return Fed(*np.shape(rows), dtype=dtype, values=lambda **_: rows)


def contrib(op_type, *inputs, **attributes):
    node = Node(op_type, *inputs, **attributes)
    return node.model, node.feeds({})


def embedding(token=0, segment=0, position=0):
    tables = drawn(5, 4), drawn(4, 4), drawn(2, 4), drawn(4), drawn(4), None
    ids = fed([[token]]), fed([[segment]])
    return contrib("EmbedLayerNormalization", *ids, *tables, fed([[position]]), outputs="ym")


def grouped(tokens, length, past, total=None, places=None, written=None):
    inputs = {"places": places and fed([places], "i8"), "counts": written and fed([written])}
    node = attention(rotary=SIZE, inputs=inputs)
    return node.model, node.feeds(call(tokens, [length], past) | {"total": total or length})


def rotary(position_ids):
    return contrib("RotaryEmbedding", Fed(1, 2, 16), fed(position_ids, "i8"), *angles(9, 4))


def masked(mask):
    return contrib("Attention", Fed(1, 3, 8), *PROJECTION, fed(mask), num_heads=2)


def spectrogram(frame):
    text = "g (float[1, n, 1] x) => (y) { y = STFT(x, step, , frame) }"
    return from_text(text, step=np.array(4), frame=np.array(frame)), {"x": noise(1, 8, 1)}


def with_open_rows(model_and_feeds, *names):
    model, feeds = model_and_feeds
    return opened(model, *([name] for name in names)), feeds


# For each, a model and its feeds for a number, the numbers that are accepted, and those refused.
CASES = {
    "Gather": (lambda n: one_node("Gather", X, ints(0, n), axis=-1), [-2, 1], [-3, 2, 2**32]),
    "Gather of constant indices from an open axis": (
        lambda n: with_open_rows(one_node("Gather", X, [0, n]), "rows"),
        [-3, 2],
        [-4, 3],
    ),
    "Gather of nothing": (lambda n: one_node("Gather", noise(3, 0), ints(n)), [2], [3]),
    "GatherElements": (lambda n: one_node("GatherElements", X, ints([n, 0])), [-3, 2], [-4, 3]),
    "GatherND": (lambda n: one_node("GatherND", X, ints([2, n])), [-2, 1], [-3, 2]),
    "GatherND in batches": (
        lambda n: one_node("GatherND", X, ints([0], [1], [n]), batch_dims=1),
        [1],
        [2],
    ),
    "ScatterND": (lambda n: one_node("ScatterND", X, ints([n]), noise(1, 2)), [-3, 2], [-4, 3]),
    "ScatterElements": (
        lambda n: one_node("ScatterElements", X, ints([n]), noise(1, 1), reduction="add"),
        [-3, 2],
        [-4, 3],
    ),
    "ScatterElements past another axis": (
        lambda n: with_open_rows(
            one_node("ScatterElements", X, ints(*[[0]] * n), noise(n, 1), axis=1), "rows"
        ),
        [3],
        [4],
    ),
    "TensorScatter": (
        lambda n: one_node("TensorScatter", CACHE, noise(1, 2, 2), ints(n), opset=24),
        [0, 2],
        [-1, 3],
    ),
    "TensorScatter in a circle": (
        lambda n: one_node("TensorScatter", CACHE, CACHE, ints(n), opset=24, mode="circular"),
        [0, 9],
        [-1],
    ),
    "ReverseSequence": (lambda n: one_node("ReverseSequence", X, ints(n, 1)), [0, 3], [-1, 4]),
    "Div": (lambda n: one_node("Div", ints(4, dtype="i2"), ints(n, dtype="i2")), [-1, 1], [0]),
    "Mod": (lambda n: one_node("Mod", ints(4, dtype="u1"), ints(n, dtype="u1")), [3], [0]),
    "Expand": (lambda n: one_node("Expand", X, ints(n, 2)), [1, 3], [-1]),
    "OneHot": (lambda n: one_node("OneHot", ints(9), np.array(n), [0.0, 1.0]), [1], [0]),
    "Resize": (lambda n: one_node("Resize", X, None, ints(1, n, dtype="f4")), [2], [0]),
    "STFT": (spectrogram, [8], [9]),
    "RoiAlign": (
        lambda n: one_node("RoiAlign", KEYS, ints([0, 0, 2, 2], dtype="f4"), ints(n), opset=16),
        [0],
        [-1, 1],
    ),
    "NonMaxSuppression": (
        lambda n: one_node(
            "NonMaxSuppression", noise(1, 3, 4), noise(1, 1, 3), [2], ints(n, dtype="f4")
        ),
        [0, 1],
        [-0.5, 1.5, np.nan],
    ),
    "a loss": (
        lambda n: one_node("SoftmaxCrossEntropyLoss", X, ints(0, 1, n), ignore_index=-100),
        [1, -100],
        [2],
    ),
    "RotaryEmbedding": (
        lambda n: one_node("RotaryEmbedding", KEYS, *angles(9, 4), ints([0, 1, n]), opset=23),
        [0, 8],
        [-1, 9],
    ),
    "Attention": (
        lambda n: one_node("Attention", KEYS, KEYS, KEYS, None, None, None, ints(n), opset=24),
        [1, 3],
        [-1, 4],
    ),
    "a token": (lambda n: embedding(token=n), [0, 4], [-1, 5]),
    "a segment": (lambda n: embedding(segment=n), [1], [-1, 2]),
    "a position": (lambda n: embedding(position=n), [3], [-1, 4]),
    "rotary positions": (lambda n: rotary([[0, n]]), [0, 8], [-1, 9]),
    "a rotary offset": (lambda n: rotary([n - 1]), [1, 8], [9]),
    "the end of a mask": (lambda n: masked([n]), [0, 4], [-1]),
    "a cache behind its mask": (lambda n: grouped(1, n, past=8), [1, 8, 9], [10]),
    "a sequence outside its cache": (lambda n: grouped(1, n + 1, 8, total=8), [0, 7], [-1, 8]),
    "a later prompt": (lambda n: grouped(3, n + 1, past=8, total=5), [2, 4], [1]),
    "a sequence past the rotary tables": (lambda n: grouped(1, n, past=20), [12], [13]),
    "given positions": (lambda n: grouped(2, 5, 9, places=[0, n]), [11], [-1, 12]),
    "a first prompt's later positions": (lambda n: grouped(2, 2, 9, places=[0, n]), [99], []),
    "a chunk": (lambda n: grouped(3, 7, 9, written=n), [3], [-1, 4]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_call_is_refused_exactly_where_onnxruntime_refuses_it(name):
    make, accepted, refused = CASES[name]
    for number in accepted:
        model, feeds = make(number)
        expected = in_onnxruntime(model, feeds, fuses=False)
        assert difference(computed(None, imported(model), feeds), expected) <= 1e-5
    for number in refused:
        model, feeds = make(number)
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            in_onnxruntime(model, feeds, fuses=False)
        graph = imported(model)
        words = "" if name in ("Div", "Mod", "Resize", "NonMaxSuppression") else f" is {number}"
        with pytest.raises(InvalidError, match=rf"^\[y0?\] require.*{words}\b"):
            computed(None, graph, feeds)


def test_a_sequence_longer_than_the_total_is_refused():
    """ONNX Runtime lets it pass inside a larger cache, but the operator's definition does not."""
    model, feeds = grouped(1, 6, past=8, total=5)
    with pytest.raises(InvalidError, match="seqlens_k is 5; allowed: 0 to 4"):
        computed(None, imported(model), feeds)


def test_more_batches_of_indices_than_of_data():
    model, feeds = one_node("GatherND", X, ints(*[[0], [1], [1]] * 2), batch_dims=1)
    assert difference(computed(None, imported(model), feeds), in_onnxruntime(model, feeds)) == 0
    with pytest.raises(InvalidError, match="does not divide among the batches"):
        imported(one_node("GatherND", X, ints([0], [1]), batch_dims=1)[0])


def test_rules_on_constants_are_settled_on_import():
    model = from_text(
        """g (float[n] x) => (y) {
          length = Shape(x)
          positions = Slice(all_positions, zero, length)
          y = Gather(table, positions)
        }""",
        all_positions=np.arange(3),
        zero=ints(0),
        table=X,
    )
    assert imported(model).rules == imported(one_node("Div", ints(1), [2])[0]).rules == ()
    for node, words in (("Gather", X, [0, 3]), "is 3; allowed"), (("Div", [1], [0]), "is 0"):
        with pytest.raises(InvalidError, match=words):
            imported(one_node(*node)[0])


def test_arithmetic_on_shapes_is_checked_on_the_host(engine):
    graph = imported(
        from_text("g (float[n] x) => (y) { s = Shape(x) y = Div(six, s) }", six=ints(6))
    )
    assert computed(engine, graph, {"x": noise(2)})["y"] == [3]
    assert not compile_graph(graph, engine.target, {"n": 2}).verdict_buffers
    with pytest.raises(InvalidError, match=r"divisor is 0 \(with n = 0\)"):
        computed(engine, graph, {"x": noise(0)})


def test_the_layers_of_a_decoder_share_their_rules():
    model = attention(rotary=SIZE).model
    count = len(imported(model).rules)
    model.graph.node.append(model.graph.node[-1])
    model.graph.node[-1].output[:] = "y2", "k2", "v2"
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("y2"))
    assert len(imported(model).rules) == count == 5


NESTED_BRANCHES = """g (bool outer, bool inner, int64 at, float[n, 2] x) => (y) {
  y = If(outer) <
    then_branch = a () => (chosen) {
      chosen = If(inner) <
        then_branch = b () => (by_data) { by_data = Gather(x, at) },
        else_branch = c () => (by_size) { two = Gather(x, pair) by_size = Gather(two, zero) }
      >
    },
    else_branch = d () => (first) { first = Gather(x, zero) }
  >
}"""


@pytest.mark.parametrize("on_device", [False, True])
def test_a_rule_applies_only_on_the_side_that_a_call_takes(engine, on_device):
    graph = imported(from_text(NESTED_BRANCHES, pair=ints(1, 3), zero=np.array(0)))

    def run(outer, inner, at, x=X):
        feeds = {"outer": outer, "inner": inner, "at": at, "x": x}
        return computed(engine if on_device else None, graph, feeds)["y"]

    assert (run(False, True, 7) == X[0]).all() and (run(False, False, 7) == X[0]).all()
    assert (run(True, True, 2) == X[2]).all()
    assert (run(True, False, 7, noise(4, 2)) == noise(4, 2)[1]).all()
    with pytest.raises(InvalidError, match=r"\[by_data\].* is 7; allowed: -3 to 2"):
        run(True, True, 7)
    with pytest.raises(InvalidError, match=r"\[two\].* is 3; allowed: -3 to 2"):
        run(True, False, 0)


def test_a_rule_after_sides_of_different_ranks_sees_its_own_side():
    text = """g (bool flag, int64[1] at, float[3, 2] x) => (y) {
      table = If(flag) <
        then_branch = a () => (flat) { flat = Reshape(x, six) },
        else_branch = b () => (same) { same = Identity(x) }
      >
      picked = Gather(table, at)
      y = ReduceSum<keepdims = 0>(picked)
    }"""
    graph = imported(from_text(text, six=ints(6)))
    assert computed(None, graph, {"flag": True, "at": [5], "x": X})["y"] == X[2, 1]
    with pytest.raises(InvalidError, match="is 5; allowed: -3 to 2"):
        computed(None, graph, {"flag": False, "at": [5], "x": X})


def test_a_side_that_no_call_may_take_does_not_refuse_the_import():
    text = """g (bool flag, int64[1] x) => (y) {
      y = If(flag) <
        then_branch = a () => (broken) { broken = Div(x, zero) },
        else_branch = b () => (fine) { fine = Neg(x) }
      >
    }"""
    graph = imported(from_text(text, zero=ints(0)))
    assert computed(None, graph, {"flag": False, "x": [1]})["y"] == [-1]
    with pytest.raises(InvalidError, match="divisor is 0"):
        computed(None, graph, {"flag": True, "x": [1]})


REFUSAL = "[rows] requireRange: an index on axis 0 is 3; allowed: -3 to 2"


@pytest.fixture
def bundle(tmp_path):
    text = "g (int64[2] ids) => (rows, other) { rows = Gather(table, ids) other = Neg(ids) }"
    path = tmp_path / "lookup.safetensors"
    path.write_bytes(b"".join(write_bundle(imported(from_text(text, table=X)))))
    return path


def test_the_routes_refuse_with_422(client, bundle):
    graph_id = upload(client, bundle)
    for ids, status in ([0, 3], 422), ([0, 2], 200):
        given = {"name": "ids", "datatype": "INT64", "shape": [2], "data": ids}
        for reply in (
            client.post(f"/v1/graphs/{graph_id}/compute", json={"inputs": {"ids": ids}}),
            client.post(
                f"/v2/models/{graph_id}/infer",
                json={"inputs": [given], "outputs": [{"name": "other"}]},
            ),
        ):
            assert (reply.status_code, REFUSAL in reply.text) == (status, status == 422)


@pytest.mark.parametrize("choice", [{}, {"outputs": ["other"]}, {"keep": ["rows", "other"]}])
def test_a_context_refuses_a_compute_whichever_outputs_it_wants(server, bundle, choice):
    with ml.create_context(server.url) as context:
        graph = context.load(bundle)
        with pytest.raises(ml.InvalidError) as refused:
            graph.compute({"ids": [0, 3]}, **choice)
        assert REFUSAL in str(refused.value)
        assert "other" in graph.compute({"ids": [0, 2]}, **choice)


def test_a_refused_dispatch_gives_no_output(server, bundle):
    with ml.create_context(server.url) as context:
        graph = context.load(bundle)
        ids, other = (context.create_tensor("int64", [2]) for _ in range(2))
        outputs = {"rows": context.create_tensor("float32", [2, 2]), "other": other}

        def dispatched(values):
            context.write_tensor(ids, values)
            context.dispatch(graph, {"ids": ids}, outputs)
            return context.read_tensor(other).tolist()

        with pytest.raises(ml.InvalidError, match="is 3; allowed"):
            dispatched([0, 3])
        assert dispatched([0, 2]) == [0, -2]
