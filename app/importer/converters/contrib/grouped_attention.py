"""GroupQueryAttention. One graph serves a cache that grows and one of a fixed capacity."""

from dataclasses import dataclass, replace

from webnn_server.app.importer.converters.contrib.attention import (
    HIDDEN,
    by_head,
    cut,
    in_heads,
    joined,
    scaled_scores,
)
from webnn_server.app.importer.converters.contrib.normalization import rms_norm
from webnn_server.app.importer.converters.contrib.rotary import rotated
from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.converters.movement import pad_with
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
from webnn_server.ops.sizes import larger, same, smaller
from webnn_server.ops.tensor import DataType

_WIDE = DataType.FLOAT32


@dataclass(frozen=True)
class _NewTokens:
    """Where a call's tokens lie in their sequences. Each tensor is int32 [batch, 1]."""

    length: int  # of the new tokens, with their padding
    total: int  # of the longest sequence, after this call
    first: OnnxValue  # the place of the first new token
    last: OnnxValue  # the place of the last one that is not padding
    written: OnnxValue | int  # how many join the cache

    def counted(self, length: int) -> OnnxValue:
        return positions(self.first, (1, length), 1)

    @property
    def places(self) -> OnnxValue:
        """The position of each new token in its sequence, as [batch, token]."""
        return self.first + self.counted(self.length)

    def cached(self, past: OnnxValue | None, new: OnnxValue) -> OnnxValue:
        """Return the cache with `new`, which is [batch, token, head, size], and then zeros."""
        batch, _, heads, size = new.shape
        capacity = larger(past.shape[2], self.total) if past else self.total
        tokens = self.counted(capacity) - self.first
        rows = positions(tokens, (batch, 1), 0) * self.length + tokens
        spread = by_head(emit("gather", new.reshape(batch * self.length, heads, size), rows))
        is_new, is_old = (
            x.reshape(batch, 1, capacity, 1) for x in (tokens < self.written, tokens < 0)
        )
        if past is None:
            return where(is_new, where(is_old, 0, spread), 0)
        past = past.reshape(batch, heads, past.shape[2], size)
        kept = pad_with(past, [0] * 4, [0, 0, capacity - past.shape[2], 0])
        return where(is_old, kept, where(is_new, spread, 0))

    def bringing(self, count: int) -> "_NewTokens":
        """Return the tokens that join the cache, of a layer that has `count` keys of its own.

        A layer that has none borrows another layer's cache, which holds the new tokens already.
        """
        if same(count, self.length):
            return self
        written = emit("min", self.last.like(count), self.written)
        return replace(self, first=emit("max", self.last + 1 - written, 0), written=written)

    def penalty(self, is_causal: bool, window: int) -> OnnxValue:
        """Return what to add to the scores to hide keys, as [batch, 1, 1, token, key]."""
        newest = emit("min", self.places, self.last) if is_causal else self.last
        newest = newest.reshape(newest.shape[0], 1, 1, newest.shape[1], 1)
        keys = self.counted(self.total)
        is_hidden = keys > newest
        if window > 0:
            is_hidden = emit("logicalOr", is_hidden, newest - keys > window - 1)
        draft = self.first.draft
        return where(is_hidden, draft.constant(HIDDEN), 0)


def _locate_new_tokens(
    query: OnnxValue, last: OnnxValue, total: OnnxValue, counts: OnnxValue | None
) -> _NewTokens:
    batch, length, _ = query.shape
    require(total.is_single, "total_sequence_length must be one number")
    [longest] = total.elements()
    last = last.cast(DataType.INT32).reshape(batch, 1)
    written = counts.cast(DataType.INT32).reshape(batch, 1) if counts else length
    return _NewTokens(length, longest, emit("max", last + 1 - written, 0), last, written)


def _require_consistent(rules: Rules, step: _NewTokens, cached: int, new: int) -> None:
    """Refuse lengths that disagree with each other, or with `cached` keys and `new` ones."""
    misfit = new * (step.length - new)
    rules.require_size(misfit, 0, 0, "key must have as many tokens as query, or none")
    rules.require_size(
        step.total,
        larger(step.length, 1),
        cached + new,
        "total_sequence_length is {value}; the new tokens and the cache allow {min} to {max}",
    )
    least_last = 0
    if isinstance(step.written, OnnxValue):
        rules.require_range(step.written, 0, step.length, outside("query_seqlens"))
        earlier = step.last + 1 - step.written
        rules.require_range(earlier, 0, cached, outside("seqlens_k + 1 - query_seqlens"))
    else:  # only a first prompt may have padding
        least_last = (step.length - 1) * smaller(step.total - step.length, 1)
    rules.require_range(step.last, least_last, step.total - 1, outside("seqlens_k"))


def _given_places(step: _NewTokens, position_ids: OnnxValue) -> OnnxValue:
    """Return the tokens' rotary positions from `position_ids`.

    A first prompt counts on from the very first id, unless it is one of several chunks.
    """
    given = position_ids.narrow(1, 0, step.length)
    if isinstance(step.written, OnnxValue):  # padding may have any position
        return where(step.counted(step.length) < step.written, given, 0)
    counted = given.narrow(0, 0, 1).narrow(1, 0, 1) + positions(given, given.shape, 1)
    return where(emit("equal", given.like(step.length), step.total), counted, given)


def _grouped(x: OnnxValue, groups: int) -> OnnxValue:
    """Split the heads of [batch, head, …] into groups. A single head broadcasts to all."""
    batch, heads, *rest = x.shape
    return x.reshape(batch, *((1, 1) if same(heads, 1) else (groups, heads // groups)), *rest)


def _softmax(scores: OnnxValue, sink: OnnxValue | None) -> OnnxValue:
    """Normalise the scores. A sink is one more score, whose share goes to no value."""
    if sink is None:
        return emit("softmax", scores, 4)
    *outer, total = scores.shape
    column = _grouped(sink.cast(_WIDE).reshape(1, -1, 1, 1), outer[1]).expand([*outer, 1])
    return emit("softmax", concat([scores, column], 4), 4).narrow(4, 0, total)


@converts_contrib(
    "com.microsoft.GroupQueryAttention",
    sized="total_sequence_length",
    note="No quantized cache, `sliding_window_cache` or `qk_output`. The output's rows for padding "
    "are unspecified.",
    ranks="query:3 key:3 value:3 past_key:4 past_value:4 total_sequence_length:0,1 cos_cache:2 "
    "sin_cache:2 position_ids:2 attention_bias:4 head_sink:1 q_norm_weight:1 k_norm_weight:1",
)
def group_query_attention(
    site: Site,
    query: OnnxValue,
    key: OnnxValue | None,
    value: OnnxValue | None,
    past_key: OnnxValue | None,
    past_value: OnnxValue | None,
    seqlens_k: OnnxValue,
    total_sequence_length: OnnxValue,
    cos_cache: OnnxValue | None = None,
    sin_cache: OnnxValue | None = None,
    position_ids: OnnxValue | None = None,
    attention_bias: OnnxValue | None = None,
    head_sink: OnnxValue | None = None,
    k_scale: OnnxValue | None = None,
    v_scale: OnnxValue | None = None,
    q_norm_weight: OnnxValue | None = None,
    k_norm_weight: OnnxValue | None = None,
    query_seqlens: OnnxValue | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: Flag = 1,
    local_window_size: int = -1,
    do_rotary: Flag = 0,
    rotary_interleaved: Flag = 0,
    smooth_softmax: int = -1,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float = 0.0,
    k_norm_epsilon: float = 0.0,
    qk_output: int = 0,
    sliding_window_cache: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
) -> list[OnnxValue]:
    is_quantized = (
        k_scale or v_scale or kv_cache_bit_width or {k_quant_type, v_quant_type} != {"NONE"}
    )
    require(not is_quantized, "a quantized cache is not supported")
    require(not qk_output, "the attribute qk_output is not supported")
    require(not sliding_window_cache, "the attribute sliding_window_cache is not supported")
    require(causal or local_window_size == -1, "a local window must be causal")
    require(local_window_size > 0 or local_window_size == -1, "local_window_size must be positive")
    require(kv_num_heads > 0 and num_heads % kv_num_heads == 0, "its heads do not make groups")
    require(bool(key) == bool(value), "it has only one of key and value")
    require(bool(past_key) == bool(past_value), "it has only one of past_key and past_value")

    step, data_type = (
        _locate_new_tokens(query, seqlens_k, total_sequence_length, query_seqlens),
        query.data_type,
    )
    rules = site.draft.rules
    cached, new = past_key.shape[2] if past_key else 0, key.shape[1] if key else step.length
    _require_consistent(rules, step, cached, new)
    counts = num_heads, kv_num_heads, kv_num_heads
    if key and value:
        rules.require_equal(value.shape[1], new, "the length of value")
        # Where there are no new keys and values, zeros stand in, and `bringing` leaves them out.
        padded = (pad_with(x, [0] * 3, [0, step.length - new, 0]) for x in (key, value))
        q, k, v = map(in_heads, (query, *padded), counts)
    else:
        q, k, v = cut(in_heads(query, sum(counts)), 2, counts)
    if q_norm_weight:
        q, _ = rms_norm(site, q, q_norm_weight, epsilon=q_norm_epsilon or qk_norm_epsilon)
    if k_norm_weight:
        k, _ = rms_norm(site, k, k_norm_weight, epsilon=k_norm_epsilon or qk_norm_epsilon)
    if do_rotary:
        if not (cos_cache and sin_cache):
            raise UnsupportedError("do_rotary needs cos_cache and sin_cache")
        too_long = "total_sequence_length is {value}, and the rotary tables have {max} rows"
        rules.require_size(step.total, 0, smaller(cos_cache.shape[0], sin_cache.shape[0]), too_long)
        places = _given_places(step, position_ids) if position_ids else step.places
        if position_ids:
            rules.require_rows(places, cos_cache, "a position")
        q, k = (
            rotated(x.cast(_WIDE), places, cos_cache, sin_cache, bool(rotary_interleaved))
            for x in (q, k)
        )

    joining = step.bringing(new)
    present = [joining.cached(past_key, k.cast(data_type)), joining.cached(past_value, v)]
    caches = [past_key, past_value] if past_key and past_value and same(new, 0) else present
    keys, values = (
        x.narrow(2, 0, step.total).reshape(x.shape[0], kv_num_heads, 1, step.total, x.shape[3])
        for x in caches
    )
    scores = scaled_scores(_grouped(by_head(q), kv_num_heads), keys, scale)
    if softcap > 0:
        scores = emit("tanh", scores / softcap) * softcap
    if attention_bias:
        scores += _grouped(attention_bias.narrow(3, 0, step.total).cast(_WIDE), kv_num_heads)
    sink = head_sink or (scores.like(0) if smooth_softmax == 1 else None)
    shares = _softmax(scores + step.penalty(bool(causal), local_window_size), sink)
    heads = emit("matmul", shares, values.cast(_WIDE)).reshape(*by_head(q).shape)
    return [joined(heads).cast(data_type), *present]
