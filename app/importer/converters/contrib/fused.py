"""Activations, and the products and convolutions that ONNX Runtime's optimizer merges with them."""

from collections.abc import Sequence

from webnn_server.app.importer.converters.activation import gelu
from webnn_server.app.importer.converters.contrib.normalization import wide_sum
from webnn_server.app.importer.converters.convolution import convolve
from webnn_server.app.importer.converters.matrix import matmul
from webnn_server.app.importer.table import Flag, Site, converts_contrib, in_float32
from webnn_server.app.importer.values import OnnxValue, emit, require

# WebNN's operator, and the options that the parameters are, in order.
_ACTIVATIONS: dict[str, tuple[str, ...]] = {
    "Clip": ("clamp", "min_value", "max_value"),
    "Elu": ("elu", "alpha"),
    "HardSigmoid": ("hardSigmoid", "alpha", "beta"),
    "HardSwish": ("hardSwish",),
    "LeakyRelu": ("leakyRelu", "alpha"),
    "Relu": ("relu",),
    "Sigmoid": ("sigmoid",),
    "Softplus": ("softplus",),
    "Softsign": ("softsign",),
    "Tanh": ("tanh",),
}
_NOTE = f"The activations {', '.join(_ACTIVATIONS)}."


@converts_contrib("com.microsoft.Gelu")
def plain_gelu(site: Site, x: OnnxValue) -> OnnxValue:
    return gelu(site, x)


@converts_contrib("com.microsoft.BiasGelu")
def bias_gelu(site: Site, x: OnnxValue, bias: OnnxValue) -> OnnxValue:
    return gelu(site, wide_sum(x, bias)).cast(x.data_type)


@converts_contrib("com.microsoft.FastGelu")
def fast_gelu(site: Site, x: OnnxValue, bias: OnnxValue | None = None) -> OnnxValue:
    return gelu(site, wide_sum(x, bias), approximate="tanh").cast(x.data_type)


@converts_contrib("com.microsoft.QuickGelu")
@in_float32
def quick_gelu(site: Site, x: OnnxValue, *, alpha: float = 1.702) -> OnnxValue:
    return x * emit("sigmoid", x if alpha == 1 else x * alpha)


def _transposed(x: OnnxValue, swaps: int, has_rows_first: int) -> OnnxValue:
    if x.rank == 1:
        return x
    *batch, rows, columns = (
        (*range(1, x.rank - 1), 0, x.rank - 1) if has_rows_first else range(x.rank)
    )
    return x.transpose(*batch, *((columns, rows) if swaps else (rows, columns)))


@converts_contrib("com.microsoft.FusedMatMul")
@in_float32
def fused_matmul(
    site: Site,
    a: OnnxValue,
    b: OnnxValue,
    *,
    alpha: float = 1.0,
    trans_a: Flag = 0,
    trans_b: Flag = 0,
    trans_batch_a: Flag = 0,
    trans_batch_b: Flag = 0,
) -> OnnxValue:
    a, b = _transposed(a, trans_a, trans_batch_a), _transposed(b, trans_b, trans_batch_b)
    product = matmul(site, a, b)
    return product if alpha == 1 else product * alpha


def _activated(x: OnnxValue, activation: str, parameters: Sequence[float]) -> OnnxValue:
    if not activation:
        return x
    require(activation in _ACTIVATIONS, f"the activation {activation} is not supported")
    name, *options = _ACTIVATIONS[activation]
    require(len(parameters) == len(options), f"{activation} takes {len(options)} parameters")
    return emit(name, x, **dict(zip(options, parameters, strict=True)))


@converts_contrib("com.microsoft.FusedConv", note=_NOTE, ranks="x:3,4,5 weights:3,4,5")
def fused_convolution(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    bias: OnnxValue | None = None,
    addend: OnnxValue | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
) -> OnnxValue:
    axes, kernel = x.rank - 2, list(weights.shape[2:])
    require(weights.rank == x.rank, f"its weights have {weights.rank} axes, and its input {x.rank}")
    require(not kernel_shape or kernel_shape == kernel, "kernel_shape is not that of its weights")
    for given, count in (strides, axes), (dilations, axes), (pads, 2 * axes):
        require(not given or len(given) == count, f"{given} does not fit a window of {axes} axes")
    sliding = {"strides": strides, "dilations": dilations, "pads": pads, "auto_pad": auto_pad}
    y = convolve(site, x, weights, bias, group=group, kernel_shape=kernel_shape, **sliding)
    return _activated(y + addend if addend else y, activation, activation_params)


@converts_contrib("com.microsoft.FusedGemm", note=_NOTE)
def fused_gemm(
    site: Site,
    a: OnnxValue,
    b: OnnxValue,
    c: OnnxValue | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: Flag = 0,
    trans_b: Flag = 0,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
) -> OnnxValue:
    transposes = {"a_transpose": bool(trans_a), "b_transpose": bool(trans_b)}
    y = emit("gemm", a, b, c=c if beta else None, alpha=alpha, beta=beta, **transposes)
    given = [each for each in (activation_alpha, activation_beta) if each is not None]
    return _activated(y, activation, given)
