"""Normalizations. They work in float32, since WebNN rounds epsilon to the input's type."""

from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.table import Site, converts, in_float32
from webnn_server.app.importer.values import OnnxValue, emit, require, webnn_type, where
from webnn_server.ops.sizes import same_shape
from webnn_server.ops.tensor import DataType

_WIDE = DataType.FLOAT32


@converts("BatchNormalization", note="Not in training mode.")
@in_float32
def batch_normalization(
    site: Site,
    x: OnnxValue,
    scale: OnnxValue,
    bias: OnnxValue,
    mean: OnnxValue,
    variance: OnnxValue,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> OnnxValue:
    require(not training_mode, "it is in training mode")
    channels = x.reshape(-1, 1) if x.rank == 1 else x
    options = {"scale": scale, "bias": bias, "epsilon": epsilon}
    return emit("batchNormalization", channels, mean, variance, **options).reshape(*x.shape)


@converts("InstanceNormalization")
@in_float32
def instance_normalization(
    site: Site, x: OnnxValue, scale: OnnxValue, bias: OnnxValue, *, epsilon: float = 1e-5
) -> OnnxValue:
    image = x if x.rank == 4 else x.reshape(*x.shape[:2], 1, -1)
    options = {"scale": scale, "bias": bias, "epsilon": epsilon}
    return emit("instanceNormalization", image, **options).reshape(*x.shape)


@converts("GroupNormalization")
@in_float32
def group_normalization(
    site: Site,
    x: OnnxValue,
    scale: OnnxValue,
    bias: OnnxValue,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> OnnxValue:
    groups = x.reshape(x.shape[0], num_groups, -1)
    normal = emit("layerNormalization", groups, axes=[2], epsilon=epsilon)
    # Before opset 21, the scale and the bias have one value for each group.
    rows = normal.reshape(x.shape[0], scale.size, -1)
    return (rows * scale.along(1, 3) + bias.along(1, 3)).reshape(*x.shape)


@converts("LayerNormalization")
def layer_normalization(
    site: Site,
    x: OnnxValue,
    scale: OnnxValue,
    bias: OnnxValue | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[OnnxValue]:
    axes = range(axis % x.rank, x.rank)
    x, scale, bias = x.cast(_WIDE), scale.cast(_WIDE), bias and bias.cast(_WIDE)
    if all(same_shape(each.shape, x.shape[axis:]) for each in (scale, bias or scale)):
        y = emit("layerNormalization", x, scale=scale, bias=bias, axes=axes, epsilon=epsilon)
    else:
        y = emit("layerNormalization", x, axes=axes, epsilon=epsilon) * scale
        y = y + bias if bias else y
    # Where nothing uses these two, they are dropped from the graph.
    mean = emit("reduceMean", x, axes=axes, keep_dimensions=True)
    deviation = x - mean
    variance = emit("reduceMean", deviation * deviation, axes=axes, keep_dimensions=True)
    return [
        y.cast(webnn_type(site.dtype)),
        mean,
        emit("reciprocal", emit("sqrt", variance + epsilon)),
    ]


@converts("LpNormalization")
@in_float32
def lp_normalization(site: Site, x: OnnxValue, *, axis: int = -1, p: int = 2) -> OnnxValue:
    require(p in (1, 2), "p must be 1 or 2")
    norm = emit(f"reduceL{p}", x, axes=[axis % x.rank], keep_dimensions=True)
    return where(emit("equal", norm, 0), 0, x / norm)


@converts("LRN")
@in_float32
def local_response_normalization(
    site: Site,
    x: OnnxValue,
    *,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
) -> OnnxValue:
    squares = (x * x).reshape(x.shape[0], 1, x.shape[1], -1)
    padded = pad_with(squares, [0, 0, (size - 1) // 2, 0], [0, 0, size // 2, 0])
    mean = emit("averagePool2d", padded, window_dimensions=[size, 1]).reshape(*x.shape)
    return x / emit("pow", mean * alpha + bias, beta)
