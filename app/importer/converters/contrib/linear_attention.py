"""The layers that carry a state of fixed size in place of a cache: linear attention, its gates, and
the short convolution before it. ONNX and ONNX Runtime each have their own form of the layers.
"""

from webnn_server.app.errors import shown
from webnn_server.app.importer.converters.contrib.attention import in_heads
from webnn_server.app.importer.converters.contrib.normalization import wide_sum
from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.table import Flag, Site, converts, converts_contrib, needs
from webnn_server.app.importer.values import OnnxValue, concat, emit, emit_many, require
from webnn_server.ops.linear_attention import LONGEST_KEY
from webnn_server.ops.sizes import same
from webnn_server.ops.tensor import DataType, Shape

_WIDE = DataType.FLOAT32
# Whether each rule has a decay, and whether it has a rate of correction.
_UPDATE_RULES = {
    "linear": (False, False),
    "gated": (True, False),
    "delta": (False, True),
    "gated_delta": (True, True),
}
_NOTE = f"{needs('linearAttention')} A key has at most {LONGEST_KEY} elements a head."


def _with_shape(site: Site, x: OnnxValue, name: str, shape: Shape) -> OnnxValue:
    """Return an input in this shape, and refuse a call in which it has another."""
    require(x.rank == len(shape), f"its input {name} has {x.rank} axes, not {len(shape)}")
    for axis, (size, expected) in enumerate(zip(x.shape, shape, strict=True)):
        site.draft.rules.require_equal(size, expected, f"axis {axis} of {name}")
    return x.reshape(*shape)


def _repeated(x: OnnxValue, axis: int, heads: int) -> OnnxValue:
    """Repeat each head along an axis until there are `heads` of them, in float32."""
    before, count, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    require(heads % count == 0, f"{count} heads do not make groups in {heads}")
    x = x.cast(_WIDE)
    if count == heads:
        return x
    spread = x.reshape(*before, count, 1, *after).expand([*before, count, heads // count, *after])
    return spread.reshape(*before, heads, *after)


@converts("LinearAttention", note=_NOTE)
@converts_contrib(
    "com.microsoft.LinearAttention",
    note=f"{_NOTE} No `state_window`.",
    ranks="query:3 key:3 value:3 past_state:4 decay:3 beta:3",
)
def linear_attention(
    site: Site,
    query: OnnxValue,
    key: OnnxValue,
    value: OnnxValue,
    past_state: OnnxValue | None = None,
    decay: OnnxValue | None = None,
    beta: OnnxValue | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
    state_window: int = 0,
) -> list[OnnxValue]:
    """Convert linear attention. `chunk_size` changes no result.

    Heads that several share are repeated, so that each head of the output has all of its own.
    """
    require(not state_window, "the attribute state_window is not supported")
    require(update_rule in _UPDATE_RULES, f"it has no update rule {shown(update_rule)}")
    decays, corrects = _UPDATE_RULES[update_rule]
    require(decay or not decays, f"the rule {update_rule} needs the input decay")
    require(beta or not corrects, f"the rule {update_rule} needs the input beta")
    states = v_num_heads or kv_num_heads
    q, v = in_heads(query, q_num_heads), in_heads(value, states)
    (batch, tokens, _, depth), width, heads = q.shape, v.shape[3], max(q_num_heads, states)
    require_fixed(key.shape[2])
    k = in_heads(key, key.shape[2] // depth)
    require(states % k.shape[2] == 0, f"{k.shape[2]} heads of keys do not make groups in {states}")
    shape = batch, states, depth, width
    state = _with_shape(site, past_state, "past_state", shape) if past_state else q.full(0, shape)
    gates = {}
    if decay and decays:
        gates["decay"] = _repeated(emit("exp", in_heads(decay.cast(_WIDE), states)), 2, heads)
    if beta and corrects:
        require_fixed(count := beta.shape[2])
        require(count in (1, states), f"beta has {count} rates a token, not 1 or {states}")
        gates["beta"] = _repeated(beta, 2, heads)
    is_recorded = len(site.dtypes) > 2 and site.dtypes[2] is not None
    output, last, *record = emit_many(
        "linearAttention",
        2 + is_recorded,
        *(_repeated(x, 2, heads) for x in (q, k, v)),
        _repeated(state, 1, heads),
        return_sequence=is_recorded,
        **gates,
    )
    scale = scale or depth**-0.5
    output = (output if scale == 1 else output * scale).cast(query.data_type)
    distinct = (x.narrow(x.rank - 3, 0, heads, heads // states) for x in (last, *record))
    return [
        output.reshape(batch, tokens, heads * width),
        *(x.cast(state.data_type) for x in distinct),
    ]


@converts_contrib("com.microsoft.LinearAttentionGate", ranks="dt_bias:1 decay_scale:1")
def linear_attention_gate(
    site: Site, a: OnnxValue, dt_bias: OnnxValue, decay_scale: OnnxValue, b: OnnxValue | None = None
) -> list[OnnxValue]:
    decay = emit("softplus", wide_sum(a, dt_bias)) * decay_scale.cast(_WIDE)
    return [decay.cast(a.data_type), *([emit("sigmoid", b)] if b else [])]


@converts("CausalConvWithState")
@converts_contrib(
    "com.microsoft.CausalConvWithState",
    note="One spatial axis, and none of the attributes that only the CUDA provider has.",
    ranks="weight:3 bias:1",
)
def causal_convolution(
    site: Site,
    x: OnnxValue,
    weight: OnnxValue,
    bias: OnnxValue | None = None,
    past_state: OnnxValue | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
    channels_last: Flag = 0,
    ndim: int = 1,
    state_window: int = 0,
) -> list[OnnxValue]:
    """Convolve each channel with its past tokens, and keep the last of them as the state.

    It works on [batch, token, channel], the order in which a language model's data lies.
    """
    require(ndim == 1, f"ndim is {ndim}; it must be 1")
    require(not state_window, "the attribute state_window is not supported")
    require(activation in ("none", "silu", "swish"), f"it has no activation {shown(activation)}")
    require(x.rank == 3 or (channels_last and x.rank > 3), f"its input has {x.rank} axes")
    channels, per_group, taps = weight.shape
    require_fixed(per_group, taps)
    require(per_group == 1 and taps > 0, f"its weight has the shape {list(weight.shape)}")
    require(dilation > 0, f"dilation is {dilation}; it must be positive")

    def reordered(each: OnnxValue) -> OnnxValue:
        return each if channels_last else each.transpose(0, 2, 1)

    given, span = reordered(x), (taps - 1) * dilation
    batch, tokens, *per_token = given.shape
    shape = batch, span, *per_token
    past = x.full(0, shape)
    if past_state:
        expected = shape if channels_last else (batch, channels, span)
        past = reordered(_with_shape(site, past_state, "past_state", expected))
    whole = given if same(span, 0) else concat([past, given], 1)
    factors = weight.transpose(2, 1, 0).cast(_WIDE).reshape(taps, *per_token)
    terms = (
        whole.narrow(1, tap * dilation, tokens).cast(_WIDE) * factors.narrow(0, tap, 1)
        for tap in range(taps)
    )
    y = wide_sum(*terms, bias and bias.reshape(*per_token))
    y = y if activation == "none" else y * emit("sigmoid", y)
    return [reordered(y.cast(x.data_type)), reordered(whole.narrow(1, tokens, span))]
