"""Attention, MultiHeadAttention and RotaryEmbedding."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.importer.contrib.nodes import HALF, Fed, Node, drawn
from tests.importer.models import computed, imported, in_onnxruntime

X = Fed("batch", "tokens", 8)
PROJECTION = drawn(8, 24) / 2, drawn(24)


def lengths(batch, total, **others):
    return np.maximum(total - np.arange(batch), 1)


def ends_and_starts(batch, total, **others):
    return np.r_[lengths(batch, total), np.arange(batch) % 2 * (total > 2)]


def with_offsets(batch, tokens, total, **others):
    return np.r_[lengths(batch, total), np.arange(batch + 1) * tokens, np.arange(batch + 1) * total]


def sizes(*each):
    """From the batch, the new tokens and the cached ones."""
    return [
        {"batch": batch, "tokens": tokens, "past": past, "total": tokens + past}
        | {"twice": 2 * batch, "offsets": 3 * batch + 2}
        for batch, tokens, past in each
    ]


UNCACHED, CACHED = sizes((2, 5, 0), (1, 1, 0), (3, 3, 0)), sizes((2, 3, 4), (1, 1, 6), (2, 2, 0))
MASKS = {
    "none": None,
    "lengths": Fed("batch", dtype="i4", values=lengths),
    "starts": Fed("twice", dtype="i4", values=ends_and_starts),
    "keys": Fed("batch", "total", dtype="i4", values=range(2)),
    "pairs": Fed("batch", "tokens", "total", dtype="i4", values=range(2)),
}
# Small enough that a row which is all masked keeps its digits.
FILLER = {"mask_filter_value": -30.0}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_attention(mask, unidirectional):
    options = {"num_heads": 2, "unidirectional": unidirectional, **FILLER}
    Node("Attention", X, *PROJECTION, MASKS[mask], **options).check(UNCACHED)
    past = Fed(2, "batch", 2, "past", 4)
    Node("Attention", X, *PROJECTION, MASKS[mask], past, outputs="yp", **options).check(CACHED)


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_a_mask_filter_value_of_minus_infinity(engine, on_device, unidirectional):
    """A query with no key left gets NaN, or its later keys, whose penalty is only finite."""
    mask = Fed(3, 3, dtype="i4", values=lambda **_: [[1, 1, 0], [0, 1, 1], [0, 0, 0]])
    options = {"num_heads": 2, "unidirectional": unidirectional, "mask_filter_value": -np.inf}
    node = Node("Attention", Fed(3, 3, 8), *PROJECTION, mask, **options)
    actual = computed(engine if on_device else None, imported(node.model), node.feeds({}))
    expected = in_onnxruntime(node.model, node.feeds({}))
    np.testing.assert_allclose(actual["y"], expected["y"], atol=1e-5)


def test_attention_with_a_bias_and_wider_values():
    projection, bias = (drawn(8, 20), drawn(20)), Fed(1, 2, "tokens", "tokens")
    options = {"num_heads": 2, "qkv_hidden_sizes": [4, 4, 12], "scale": 0.2}
    Node("Attention", X, *projection, MASKS["lengths"], None, bias, **options).check(UNCACHED)


def test_a_mask_of_one_column():
    mask = Fed("batch", 1, dtype="i4", values=range(2))
    Node("Attention", X, *PROJECTION, mask, num_heads=2, **FILLER).check(UNCACHED)


@pytest.mark.parametrize("mask", [name for name in MASKS if name != "starts"])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention_with_a_cache(mask, unidirectional):
    past, bias = Fed("batch", 2, "past", 4), Fed("batch", 1, "tokens", "total")
    Node(
        "MultiHeadAttention",
        *(X, X, X, drawn(24), MASKS[mask], bias, past, past),
        outputs="ykv",
        num_heads=2,
        unidirectional=unidirectional,
        **FILLER,
    ).check(CACHED)


@pytest.mark.parametrize("mask", ["none", "lengths", "keys"])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_cross_attention(mask, unidirectional):
    options = {"num_heads": 2, "scale": 0.7, "unidirectional": unidirectional, **FILLER}
    for memory, bias in [
        ((Fed("batch", "total", 8), Fed("batch", "total", 12)), drawn(28)),
        ((Fed("batch", 2, "total", 4),) * 2, drawn(24)),
    ]:
        Node("MultiHeadAttention", X, *memory, bias, MASKS[mask], **options).check(CACHED)


def test_the_scores_as_an_output():
    node = Node(
        "MultiHeadAttention", X, X, X, None, MASKS["keys"], outputs="ykvs", num_heads=2, **FILLER
    )
    node.model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    node.check(UNCACHED)


def test_a_mask_with_offsets_is_one_of_lengths():
    mask = Fed("offsets", dtype="i4", values=with_offsets)
    plain = Node("MultiHeadAttention", X, X, X, None, MASKS["lengths"], num_heads=2)
    Node("MultiHeadAttention", X, X, X, None, mask, num_heads=2).check(UNCACHED, like=plain)


def test_packed_inputs_are_the_separate_ones():
    """ONNX Runtime's CPU provider takes only the latter."""
    packed = drawn(2, 5, 2, 3, 4)
    query, key, value = (packed[:, :, :, at].reshape(2, 5, 8) for at in range(3))
    rest, options = (drawn(24), MASKS["lengths"]), {"num_heads": 2}
    separate = Node("MultiHeadAttention", query, key, value, *rest, **options)
    for inputs in (packed, None, None), (query, packed[:, :, :, 1:], None):
        Node("MultiHeadAttention", *inputs, *rest, **options).check(UNCACHED[:1], like=separate)


def test_float16_attention():
    x, projection = Fed("batch", "tokens", 8, dtype="f2"), (x.astype("f2") for x in PROJECTION)
    node = Node("Attention", x, *projection, MASKS["lengths"], num_heads=2)
    node.check(UNCACHED, within=HALF)


def angles(count, half):
    turns = np.arange(count)[:, None] / 1.7 ** np.arange(half)
    return np.cos(turns).astype("f4"), np.sin(turns).astype("f4")


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("x", [Fed("batch", "tokens", 16), Fed("batch", 2, "tokens", 8)])
@pytest.mark.parametrize(
    "places",
    [Fed("batch", "tokens", dtype="i8", values=range(9)), Fed(1, dtype="i8", values=range(2, 4))],
)
def test_rotary_embedding(interleaved, x, places):
    Node("RotaryEmbedding", x, places, *angles(9, 4), interleaved=interleaved).check()
    partly = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
    for width in 2, 4:
        Node("RotaryEmbedding", x, places, *angles(9, width), **partly).check()


ROTARY = X, np.zeros(1, "i8"), *angles(9, 4)


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (Node("Attention", X, *PROJECTION), "lacks the attribute num_heads"),
        (Node("Attention", X, *PROJECTION, num_heads=3), "does not make 3 heads"),
        (Node("Attention", X, *PROJECTION, num_heads=2, do_rotary=1), "do_rotary"),
        (Node("Attention", X, *PROJECTION, num_heads=2, past_present_share_buffer=1), "share"),
        (
            Node("Attention", X, *PROJECTION, Fed(1, 1, 9, 9, dtype="i4"), num_heads=2),
            "mask has 4 axes",
        ),
        (Node("Attention", X, *PROJECTION, *[None] * 3, np.int32(1), num_heads=2), "input 6"),
        (Node("MultiHeadAttention", X, X, X, *[None] * 5, np.int32(1), num_heads=2), "input 8"),
        (Node("MultiHeadAttention", X, num_heads=2), "lacks key or value"),
        (Node("RotaryEmbedding", *ROTARY, interleaved=2), "interleaved must be 0 or 1"),
        (Node("RotaryEmbedding", *ROTARY, num_heads=2, rotary_embedding_dim=2), "4 angles a row"),
        (Node("RotaryEmbedding", *ROTARY, scale=2.0), "attribute scale"),
        (Node("RotaryEmbedding", *ROTARY, is_packed_batching=1), "is_packed_batching"),
    ],
)
def test_refusals(node, reason):
    node.check_refused(reason)
