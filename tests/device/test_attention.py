"""The attention kernels at awkward sizes, and the skipping of masked keys."""

from dataclasses import replace

import numpy as np
import pytest

from tests.device.checks import assert_close, assert_same_bits, run, within
from tests.device.test_patterns import assert_like_reference, attend, writer
from tests.importer.contrib import test_grouped_attention as grouped
from tests.importer.contrib.nodes import HALF, Fed, Node
from tests.importer.models import computed, imported
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.ir.arithmetic import cast
from webnn_server.ops.ir.views import reshape
from webnn_server.ops.ir.windows import pad_to_multiple
from webnn_server.ops.schedules import attention
from webnn_server.ops.tensor import DataType

TOKENS = 203
LOWEST = np.finfo(np.float32).min
AGES = np.arange(TOKENS)[:, None] - np.arange(TOKENS)
CAUSAL = AGES >= 0
WINDOWED = CAUSAL & (AGES < 24)
LEFT_PADDED = CAUSAL & (np.arange(TOKENS) >= 40)  # the first 40 rows see nothing


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def operands():
    return [noise(2, TOKENS, 8, seed=seed) for seed in range(3)]


def masked(query, key, value, mask):
    w = writer()
    return w, w.finish(attend(w, *map(w.given, (query, key, value, np.float32(mask)))))


def spans_of(compute, monkeypatch):
    """Call `compute`, with each row's span of keys in place of attention's first two columns."""
    found = []

    def noted(*arguments):
        found.append(key_spans(*arguments))
        return found[-1]

    def spans_instead(*arguments, **options):
        result = attend_really(*arguments, **options)
        spans = reshape(cast(found[-1], DataType.FLOAT32), (*result.shape[:2], 2))
        return pad_to_multiple(spans, {2: result.shape[2]})

    key_spans, attend_really = attention._key_spans, attention.attend
    with monkeypatch.context() as patch:
        patch.setattr(attention, "_key_spans", noted)
        patch.setattr("webnn_server.app.compiler.patterns.attention.attend", spans_instead)
        return compute()[..., :2].reshape(-1, 2)[:TOKENS]


def result_of(engine, w, graph):
    (result,) = run(engine, graph, w.feeds).values()
    return result.array


def assert_spans_fit(spans, seen):
    """The spans must be those of the visible keys, rounded out to fours."""
    sees = seen.any(1)
    starts, ends = seen.argmax(1), TOKENS - seen[:, ::-1].argmax(1)
    np.testing.assert_array_equal(
        spans[sees], np.stack([starts // 4, (ends + 3) // 4], 1)[sees] * 4
    )


def assert_skipping_changes_nothing(engine, w, graph, monkeypatch):
    skipping = run(engine, graph, w.feeds)
    assert_close(skipping, evaluate(graph, w.feeds), within(1e-5, 1e-5))
    monkeypatch.setattr(attention, "MOST_UNSKIPPED_TOKENS", TOKENS)
    assert_same_bits(skipping, run(engine, graph, w.feeds))


@pytest.mark.parametrize("penalty", [-np.inf, LOWEST, -1e4])
@pytest.mark.parametrize("seen", [CAUSAL, WINDOWED, LEFT_PADDED], ids=["causal", "window", "pad"])
def test_masked_keys_are_skipped_and_no_bit_changes(either_engine, seen, penalty, monkeypatch):
    w, graph = masked(*operands(), np.where(seen, 0, penalty))
    assert_spans_fit(spans_of(lambda: result_of(either_engine, w, graph), monkeypatch), seen)
    assert_skipping_changes_nothing(either_engine, w, graph, monkeypatch)


@pytest.mark.parametrize(
    ("operand", "outlier"),
    [(1, 1e5), (1, np.nan), (1, np.inf), (2, np.nan), (2, np.inf), (3, np.nan), (3, np.inf)],
)
def test_an_outlier_behind_the_mask_still_counts(either_engine, operand, outlier, monkeypatch):
    arrays = [*operands(), np.where(CAUSAL, 0, -1e4)]
    arrays[operand][(3, -1) if operand == 3 else (0, -1, 0)] = outlier
    assert_skipping_changes_nothing(either_engine, *masked(*arrays), monkeypatch)


def _multi_head():
    return Node(
        "MultiHeadAttention", *[Fed("batch", "tokens", 16)] * 3, num_heads=2, unidirectional=1
    )


@pytest.mark.parametrize(
    ("node", "seen", "tolerance"),
    [
        (grouped.attention, CAUSAL, 1e-5),
        (lambda: grouped.attention(dtype="f2"), CAUSAL, HALF),
        (lambda: grouped.attention(local_window_size=24, softcap=5.0), WINDOWED, 1e-5),
        (_multi_head, CAUSAL, 1e-5),
    ],
)
def test_imported_attention_skips(engine, node, seen, tolerance, monkeypatch):
    node, sizes = node(), grouped.call(TOKENS, [TOKENS], 0)
    graph, feeds = imported(node.model), node.feeds(sizes)
    assert_spans_fit(spans_of(lambda: computed(engine, graph, feeds)["y"], monkeypatch), seen)
    node.check([sizes], engine=engine, within=tolerance)


@pytest.mark.parametrize("data_type", ["float32", "float16"])
@pytest.mark.parametrize("exporter", ["torch sdpa", "torch eager", "onnxruntime-web"])
def test_the_masks_of_exporters_are_skipped(engine, exporter, data_type, monkeypatch):
    w = writer(data_type)
    query, key, value = w.noise(2, TOKENS, 8), w.noise(2, 8, TOKENS), w.noise(2, TOKENS, 8)
    lowest = w.scalar(np.finfo(data_type).min)
    if exporter == "onnxruntime-web":  # which counts places by summing ones
        ones = w.expand(input=w.constant("int32", 1), newShape=[TOKENS, TOKENS])
        ends = w.given(np.arange(1, TOKENS + 1, dtype="int32")[:, None])
        is_seen = w.lesser(
            a=w.cumulativeSum(input=ones, axis=1, options={"exclusive": True}), b=ends
        )
    else:
        is_seen = w.given(CAUSAL.astype("uint8"))
    if exporter == "torch sdpa":
        query, key = (w.mul(a=x, b=w.scalar(0.6)) for x in (query, key))
    scores = w.matmul(a=query, b=key)
    if exporter == "torch eager":
        scores = w.where(
            condition=is_seen, trueValue=w.div(a=scores, b=w.scalar(3)), falseValue=lowest
        )
    else:
        scores = w.add(
            a=scores, b=w.where(condition=is_seen, trueValue=w.scalar(0), falseValue=lowest)
        )
    graph = w.finish(w.matmul(a=w.softmax(input=scores, axis=2), b=value))
    assert_spans_fit(spans_of(lambda: result_of(engine, w, graph), monkeypatch), CAUSAL)
    assert_like_reference(engine, w, graph)


def test_a_mild_penalty_hides_nothing(engine, monkeypatch):
    w, graph = masked(*operands(), np.where(CAUSAL, 0, -10))
    spans = spans_of(lambda: result_of(engine, w, graph), monkeypatch)
    assert_spans_fit(spans, np.ones_like(CAUSAL))


def test_scores_that_are_not_monotonic_are_never_skipped(engine):
    w, (query, key, value) = writer(), operands()
    products = w.matmul(a=w.given(query), b=w.given(key.transpose(0, 2, 1).copy()))
    # Large products would hide a key here, but the real ones do not.
    scores = w.mul(a=w.mul(a=products, b=products), b=w.given(np.float32(CAUSAL) - 1))
    graph = w.finish(w.matmul(a=w.softmax(input=scores, axis=2), b=w.given(value)))
    assert_like_reference(engine, w, graph)


@pytest.mark.parametrize(
    ("rows", "keys", "depth", "width"), [(5, 301, 256, 132), (37, 70, 132, 256), (35, 150, 80, 12)]
)
def test_wide_heads_need_no_subgroups(either_engine, rows, keys, depth, width):
    query = noise(2, rows, depth) / np.float32(depth**0.5)
    w, graph = masked(query, noise(2, keys, depth), noise(2, keys, width), noise(rows, keys))
    target = either_engine.target
    if target.variants == "gpu":
        target = replace(target, has_subgroups=False, subgroup_size=None)
        names = {step.kernel.name for step in compile_graph(graph, target).steps}
        assert names & {"attention_step", "attention_staged"}
    assert_like_reference(either_engine, w, graph, target=target)


def test_one_plan_serves_a_growing_cache(either_engine):
    w = writer(query=[2, 3, 8], key=[2, "keys", 8], value=[2, "keys", 8], mask=["keys"])
    graph = w.finish(attend(w, "query", "key", "value", "mask"))
    with either_engine.holding(graph) as model:
        for keys in (2, 65, 256, 257, 9000, 31):
            shapes = {"query": (2, 3, 8), "key": (2, keys, 8), "value": (2, keys, 8)}
            arrays = {name: noise(*shape, seed=len(name)) for name, shape in shapes.items()}
            arrays["mask"] = noise(keys)
            feeds = {name: Tensor(DataType.FLOAT32, x) for name, x in arrays.items()}
            assert_close(either_engine.compute(model, feeds), evaluate(graph, feeds), within(1e-5))
        assert len(model.plans) == 1
