"""Layer and root-mean-square norms, with the sums that feed them. All work in float32."""

from dataclasses import replace

from onnx import TensorProto

from webnn_server.app.errors import shown
from webnn_server.app.importer.converters.normalization import layer_normalization
from webnn_server.app.importer.table import Site, converts_contrib
from webnn_server.app.importer.values import OnnxValue, emit, require
from webnn_server.ops.tensor import DataType

_WIDE = DataType.FLOAT32


def wide_sum(first: OnnxValue, *others: OnnxValue | None) -> OnnxValue:
    """Add, in float32, the terms that are not None."""
    return sum((x.cast(_WIDE) for x in others if x), first.cast(_WIDE))


def _check(x: OnnxValue, axis: int, stash_type: int) -> None:
    require(-x.rank <= axis < x.rank, f"its input has no axis {axis}")
    require(stash_type != TensorProto.DOUBLE, "stash_type asks for float64, which WebNN lacks")


@converts_contrib("LayerNormalization", note="Before opset 17.", statistics=(1, 2))
def layer_norm(
    site: Site,
    x: OnnxValue,
    scale: OnnxValue,
    bias: OnnxValue | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[OnnxValue]:
    _check(x, axis, stash_type)
    typed = replace(site, dtypes=[scale.dtype])
    return layer_normalization(typed, x, scale, bias, axis=axis, epsilon=epsilon)


@converts_contrib("SimplifiedLayerNormalization", statistics=(1,))
def rms_norm(
    site: Site,
    x: OnnxValue,
    scale: OnnxValue,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[OnnxValue]:
    _check(x, axis, stash_type)
    x, axes = x.cast(_WIDE), range(axis % x.rank, x.rank)
    mean_square = emit("reduceMean", emit("pow", x, 2), axes=axes, keep_dimensions=True)
    root = emit("sqrt", mean_square + epsilon)
    return [(x / root * scale.cast(_WIDE)).cast(scale.data_type), emit("reciprocal", root)]


@converts_contrib("com.microsoft.GatedRMSNorm", ranks="scale:1")
def gated_rms_norm(
    site: Site,
    x: OnnxValue,
    scale: OnnxValue,
    gate: OnnxValue,
    *,
    activation: str = "silu",
    epsilon: float = 1e-5,
) -> OnnxValue:
    """Normalise each run of as many elements as `scale` has, and multiply by the activated gate."""
    require(activation in ("silu", "swish", "sigmoid"), f"it has no activation {shown(activation)}")
    *outer, width = x.shape
    site.draft.rules.require_equal(gate.size, x.size, "the size of gate")
    runs = x.reshape(*outer, width // scale.size, scale.size)
    y, _ = rms_norm(site, runs, scale.cast(_WIDE), epsilon=epsilon)
    gate = gate.cast(_WIDE).reshape(*runs.shape)
    factor = emit("sigmoid", gate) if activation == "sigmoid" else gate * emit("sigmoid", gate)
    return (y * factor).cast(x.data_type).reshape(*x.shape)


@converts_contrib("com.microsoft.SkipLayerNormalization", statistics=(1, 2))
def skip_layer_norm(
    site: Site,
    x: OnnxValue,
    skip: OnnxValue,
    gamma: OnnxValue,
    beta: OnnxValue | None = None,
    bias: OnnxValue | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[OnnxValue]:
    total = wide_sum(x, skip, bias)
    return [*layer_norm(site, total, gamma, beta, epsilon=epsilon), total.cast(x.data_type)]


@converts_contrib("com.microsoft.SkipSimplifiedLayerNormalization", statistics=(1, 2))
def skip_rms_norm(
    site: Site,
    x: OnnxValue,
    skip: OnnxValue,
    gamma: OnnxValue,
    bias: OnnxValue | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[OnnxValue]:
    total = wide_sum(x, skip, bias)
    y, inverse = rms_norm(site, total, gamma, epsilon=epsilon)
    return [y, inverse.full(0, inverse.shape), inverse, total.cast(x.data_type)]


@converts_contrib(
    "com.microsoft.EmbedLayerNormalization",
    ranks="input_ids:2 segment_ids:2 word_embedding:2 position_embedding:2 segment_embedding:2 "
    "mask:2 position_ids:2",
)
def embed_layer_norm(
    site: Site,
    input_ids: OnnxValue,
    segment_ids: OnnxValue | None,
    word_embedding: OnnxValue,
    position_embedding: OnnxValue,
    segment_embedding: OnnxValue | None,
    gamma: OnnxValue,
    beta: OnnxValue,
    mask: OnnxValue | None = None,
    position_ids: OnnxValue | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[OnnxValue]:
    """Sum the embeddings and normalise them. `mask_index_type` changes no result."""
    require(
        bool(segment_ids) == bool(segment_embedding),
        "it has only one of segment_ids and segment_embedding",
    )
    rules, (batch, length) = site.draft.rules, input_ids.shape
    rules.require_rows(input_ids, word_embedding, "a token")
    if position_ids:
        rules.require_equal(position_ids.shape[1], length, "the length of position_ids")
        rules.require_rows(position_ids, position_embedding, "a position")
    if segment_ids and segment_embedding:
        rules.require_equal(segment_ids.size, input_ids.size, "the size of segment_ids")
        rules.require_rows(segment_ids, segment_embedding, "a segment")
    total = wide_sum(
        emit("gather", word_embedding, input_ids),
        emit("gather", position_embedding, position_ids)
        if position_ids
        else position_embedding.narrow(0, 0, length),
        segment_ids and emit("gather", segment_embedding, segment_ids),
    )
    counts = (
        emit("reduceSum", emit("equal", mask, 1).cast(DataType.INT32), axes=[1])
        if mask
        else input_ids.full(0, [batch])
    )
    y, *_ = layer_norm(site, total, gamma, beta, epsilon=epsilon)
    return [y, counts, total.cast(y.data_type)]
