"""Attention and MultiHeadAttention, and the steps that all attention shares, in float32."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from webnn_server.app.importer.converters.contrib.normalization import wide_sum
from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.rules import Rules, outside
from webnn_server.app.importer.table import Flag, Site, converts_contrib
from webnn_server.app.importer.values import (
    OnnxValue,
    UnsupportedError,
    concat,
    emit,
    require,
    where,
)
from webnn_server.ops.sizes import MAX_DIMENSION, same
from webnn_server.ops.tensor import DataType, Shape

_WIDE = DataType.FLOAT32
# Added to a score, this hides it. Unlike infinity, it leaves a row that is all hidden finite.
HIDDEN = np.array(np.finfo(np.float32).min)


def cut(x: OnnxValue, axis: int, sizes: Sequence[int]) -> list[OnnxValue]:
    require(sum(sizes) == x.shape[axis], f"a width of {x.shape[axis]} is not that of its heads")
    starts = itertools.accumulate(sizes, initial=0)
    return [x.narrow(axis, start, size) for start, size in zip(starts, sizes, strict=False)]


def in_heads(x: OnnxValue, count: int) -> OnnxValue:
    """Reshape [batch, token, width] to [batch, token, head, size]."""
    batch, length, width = x.shape
    require_fixed(width)
    require(count > 0 and width % count == 0, f"a width of {width} does not make {count} heads")
    return x.reshape(batch, length, count, width // count)


def by_head(x: OnnxValue) -> OnnxValue:
    """Swap the token and head axes of [batch, token, head, size], in either direction."""
    return x.transpose(0, 2, 1, 3)


def scaled_scores(query: OnnxValue, key: OnnxValue, scale: float) -> OnnxValue:
    """Return query · keyᵀ · scale, for two [..., token, size]. Scale 0 means 1/√size."""
    flipped = key.cast(_WIDE).transpose(*range(key.rank - 2), key.rank - 1, key.rank - 2)
    return emit("matmul", query.cast(_WIDE), flipped) * (scale or query.shape[-1] ** -0.5)


def joined(heads: OnnxValue) -> OnnxValue:
    """Merge the heads of [batch, head, token, size] into [batch, token, width]."""
    batch, count, length, size = heads.shape
    return by_head(heads).reshape(batch, length, count * size)


def _is_visible(rules: Rules, mask: OnnxValue, shape: Shape) -> OnnxValue:
    """Return which keys any form of mask leaves, shaped to broadcast to the scores."""
    batch, _, length, total = shape
    if mask.rank > 1:
        return mask.reshape(mask.shape[0], 1, length if mask.rank == 3 else 1, mask.shape[-1]) > 0
    # Where each sequence ends. Then may come where each starts, or offsets that say no more.
    misfit = math.prod(mask.size - size for size in (batch, 2 * batch, 3 * batch + 2))
    rules.require_size(
        misfit, 0, 0, "a mask of one axis must have B, 2B or 3B+2 numbers for a batch of B"
    )
    keys = positions(mask, (1, 1, 1, total), 3)
    is_visible = keys < mask.narrow(0, 0, batch).reshape(batch, 1, 1, 1)
    if same(mask.size, batch):
        return is_visible
    has_starts = emit("equal", mask.like(mask.size), 2 * batch)
    starts = where(has_starts, mask.narrow(0, mask.size - batch, batch).reshape(batch, 1, 1, 1), 0)
    return emit("logicalAnd", is_visible, emit("greaterOrEqual", keys, starts))


def _attend(
    rules: Rules,
    heads: Sequence[OnnxValue],
    cached: int,
    mask: OnnxValue | None,
    attention_bias: OnnxValue | None,
    *,
    scale: float = 0.0,
    unidirectional: Flag = 0,
    mask_filter_value: float = -10000.0,
) -> tuple[OnnxValue, OnnxValue]:
    """Return the attention's result and its masked scores.

    `heads` has query, key and value. The last two start with `cached` earlier tokens.
    """
    query, key, value = heads
    scores = scaled_scores(query, key, scale)
    *_, length, total = scores.shape
    is_visible = mask and _is_visible(rules, mask, scores.shape)
    penalty = is_visible and where(is_visible, scores.like(0), scores.like(mask_filter_value))
    if unidirectional:
        rows, keys = (positions(scores.draft.sizes(0), (length, total), axis) for axis in (0, 1))
        # The last query sees every key, even where the keys are of another sequence.
        is_later = emit("logicalAnd", keys > rows + cached, rows < length - 1)
        penalty = where(is_later, scores.like(HIDDEN), penalty or 0)
    scores = wide_sum(scores, attention_bias, penalty)
    return joined(emit("matmul", emit("softmax", scores, 3), value.cast(_WIDE))), scores


@converts_contrib(
    "com.microsoft.Attention",
    note="No `do_rotary`, `past_present_share_buffer` or mask of four axes.",
    ranks="x:3 weights:2 bias:1 mask:1,2,3 past:5 attention_bias:4",
)
def attention(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    bias: OnnxValue | None = None,
    mask: OnnxValue | None = None,
    past: OnnxValue | None = None,
    attention_bias: OnnxValue | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0.0,
    unidirectional: Flag = 0,
    mask_filter_value: float = -10000.0,
    do_rotary: Flag = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> list[OnnxValue]:
    require(not do_rotary, "the attribute do_rotary is not supported")
    require(
        not past_present_share_buffer, "the attribute past_present_share_buffer is not supported"
    )
    require(len(qkv_hidden_sizes) in (0, 3), "qkv_hidden_sizes must have 3 numbers")
    if mask and mask.rank == 1:
        ends = mask.narrow(0, 0, x.shape[0])
        site.draft.rules.require_range(ends, 0, MAX_DIMENSION, outside("an end in mask_index"))
    projected = wide_sum(emit("matmul", x.cast(_WIDE), weights.cast(_WIDE)), bias)
    parts = cut(projected, 2, qkv_hidden_sizes or [weights.shape[1] // 3] * 3)
    query, *fresh = (by_head(in_heads(part, num_heads)) for part in parts)
    present = None
    if fresh[0].shape[3] == fresh[1].shape[3]:  # or they would not make one tensor
        present = concat((part.reshape(1, *part.shape) for part in fresh), 0).cast(x.data_type)
    if past:
        if present is None:
            raise UnsupportedError("with past, its keys and values must be of one size")
        present = concat([past, present], 3)  # the form in which a cache grows in place
        fresh = [half.reshape(*half.shape[1:]) for half in cut(present, 0, [1, 1])]
    y, _ = _attend(
        site.draft.rules, [query, *fresh], past.shape[3] if past else 0, mask, attention_bias,
        scale=scale, unidirectional=unidirectional, mask_filter_value=mask_filter_value,
    )  # fmt: skip
    return [y.cast(x.data_type), *([present] if present else [])]


def _token_major(
    query: OnnxValue, key: OnnxValue | None, value: OnnxValue | None, count: int
) -> list[OnnxValue]:
    """Return query, key and value as [batch, token, head, size], however they are packed."""

    def unpacked(x: OnnxValue, parts: int) -> list[OnnxValue]:
        require(x.rank == 5, "it lacks key or value, and they are not packed")
        return [part.reshape(*x.shape[:3], x.shape[4]) for part in cut(x, 3, [1] * parts)]

    if key is None:
        require(value is None, "it has value without key")
        return unpacked(query, 3)
    require(query.rank == 3, "it has key, and query is packed")
    if value is None:
        return [in_heads(query, count), *unpacked(key, 2)]
    require(key.rank == value.rank, "its key and its value are laid out differently")
    return [by_head(x) if x.rank == 4 else in_heads(x, count) for x in (query, key, value)]


@converts_contrib(
    "com.microsoft.MultiHeadAttention",
    note="No `past_sequence_length` or `cache_indirection`.",
    ranks="query:3,5 key:3,4,5 value:3,4 bias:1 mask:1,2,3 attention_bias:4 "
    "past_key:4 past_value:4",
)
def multi_head_attention(
    site: Site,
    query: OnnxValue,
    key: OnnxValue | None = None,
    value: OnnxValue | None = None,
    bias: OnnxValue | None = None,
    mask: OnnxValue | None = None,
    attention_bias: OnnxValue | None = None,
    past_key: OnnxValue | None = None,
    past_value: OnnxValue | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: Flag = 0,
    mask_filter_value: float = -10000.0,
) -> list[OnnxValue]:
    require(bool(past_key) == bool(past_value), "it has only one of past_key and past_value")
    parts = _token_major(query, key, value, num_heads)
    if bias:
        biases = cut(bias, 0, [num_heads * part.shape[3] for part in parts])
        # Keys and values that come head by head are from a cache, and have had their biases.
        for at in range(1 if key and key.rank == 4 else 3):
            parts[at] = wide_sum(parts[at], biases[at].reshape(num_heads, -1))
    heads = [by_head(part) for part in parts]
    if past_key and past_value:
        for at, past in (1, past_key), (2, past_value):
            heads[at] = concat([past, heads[at].cast(past.data_type)], 2)
    y, scores = _attend(
        site.draft.rules, heads, past_key.shape[2] if past_key else 0, mask, attention_bias,
        scale=scale, unidirectional=unidirectional, mask_filter_value=mask_filter_value,
    )  # fmt: skip
    return [x.cast(query.data_type) for x in (y, *heads[1:], scores)]
