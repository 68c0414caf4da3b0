"""The operators that ONNX Runtime's quantizer writes in place of float ones.

Most are the float operator between a dequantization and a quantization. Products sum exactly.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from webnn_server.app.importer.converters.activation import leaky_relu
from webnn_server.app.importer.converters.contrib.attention import attention
from webnn_server.app.importer.converters.contrib.normalization import embed_layer_norm
from webnn_server.app.importer.converters.integer_products import (
    integer_product,
    qlinear_convolve,
    requantize,
)
from webnn_server.app.importer.converters.pooling import (
    average_pool,
    max_pool,
    whole_window_average,
)
from webnn_server.app.importer.converters.quantization import dequantize, quantize
from webnn_server.app.importer.table import Flag, Site, converts_contrib
from webnn_server.app.importer.values import OnnxValue, concat, emit, require, where
from webnn_server.ops.tensor import DataType

_WIDE = DataType.FLOAT32


def _typed(site: Site, dtype: Any) -> Site:
    return replace(site, dtypes=[np.dtype(dtype)])


def _real(
    site: Site,
    x: OnnxValue,
    scale: OnnxValue,
    zero_point: OnnxValue | None,
    axis: int | None = None,
) -> OnnxValue:
    """Dequantize to float32, with one scale unless `axis` is given."""
    require(scale.is_single or axis is not None, "an input has more than one scale")
    return dequantize(_typed(site, np.float32), x, scale, zero_point, axis=axis or 0)


def _levels(
    site: Site, y: OnnxValue, scale: OnnxValue, zero_point: OnnxValue | None, like: OnnxValue
) -> OnnxValue:
    """Quantize a result. Without a zero point, it takes the type of `like`."""
    require(scale.is_single, "its output has more than one scale")
    return quantize(_typed(site, like.dtype), y, scale, zero_point)


def _channels_first(x: OnnxValue, is_last: int) -> OnnxValue:
    return x.transpose(0, x.rank - 1, *range(1, x.rank - 1)) if is_last else x


def _channels_last(x: OnnxValue, is_last: int) -> OnnxValue:
    return x.transpose(0, *range(2, x.rank), 1) if is_last else x


@converts_contrib("com.microsoft.QuantizeLinear", knows_types=True)
def quantize_linear(
    site: Site,
    x: OnnxValue,
    scale: OnnxValue,
    zero_point: OnnxValue | None = None,
    *,
    axis: int = 1,
) -> OnnxValue:
    return quantize(_typed(site, np.uint8), x, scale, zero_point, axis=axis)


@converts_contrib("com.microsoft.DequantizeLinear", knows_types=True)
def dequantize_linear(
    site: Site,
    x: OnnxValue,
    scale: OnnxValue,
    zero_point: OnnxValue | None = None,
    *,
    axis: int = 1,
) -> OnnxValue:
    return dequantize(_typed(site, scale.dtype), x, scale, zero_point, axis=axis)


def _register_binary(op_type: str, name: str) -> None:
    @converts_contrib(f"com.microsoft.{op_type}")
    def binary(
        site: Site,
        a: OnnxValue,
        a_scale: OnnxValue,
        a_zero: OnnxValue | None,
        b: OnnxValue,
        b_scale: OnnxValue,
        b_zero: OnnxValue | None,
        scale: OnnxValue,
        zero_point: OnnxValue | None = None,
    ) -> OnnxValue:
        y = emit(name, _real(site, a, a_scale, a_zero), _real(site, b, b_scale, b_zero))
        return _levels(site, y, scale, zero_point, a)


def _register_unary(op_type: str) -> Callable[[Callable[..., OnnxValue]], None]:
    """Register a function of floats as an operator on levels, with the function's attributes."""

    def register(function: Callable[..., OnnxValue]) -> None:
        def unary(
            site: Site,
            x: OnnxValue,
            x_scale: OnnxValue,
            x_zero: OnnxValue | None,
            scale: OnnxValue,
            zero_point: OnnxValue | None = None,
            **attributes: Any,
        ) -> OnnxValue:
            y = function(site, _real(site, x, x_scale, x_zero), **attributes)
            return _levels(site, y, scale, zero_point, x)

        converts_contrib(f"com.microsoft.{op_type}")(unary)

    return register


_register_binary("QLinearAdd", "add")
_register_binary("QLinearMul", "mul")
_register_unary("QLinearLeakyRelu")(leaky_relu)
_register_unary("QLinearSigmoid")(lambda site, x: emit("sigmoid", x))


@_register_unary("QLinearAveragePool")
def _average_pool(
    site: Site, x: OnnxValue, *, channels_last: int = 0, count_include_pad: int = 0, **window: Any
) -> OnnxValue:
    # Unlike its AveragePool, ONNX Runtime's operator then counts what `ceil_mode` adds too.
    pool = whole_window_average if count_include_pad else average_pool
    return _channels_last(pool(site, _channels_first(x, channels_last), **window), channels_last)


@converts_contrib("com.microsoft.QLinearGlobalAveragePool")
def global_average_pool(
    site: Site,
    x: OnnxValue,
    x_scale: OnnxValue,
    x_zero: OnnxValue,
    scale: OnnxValue,
    zero_point: OnnxValue,
    *,
    channels_last: Flag = 0,
) -> OnnxValue:
    axes = range(1, x.rank - 1) if channels_last else range(2, x.rank)
    steps = x.cast(DataType.INT32) - x_zero.cast(DataType.INT32).reshape()
    total = emit("reduceSum", steps, axes=axes, keep_dimensions=True)
    count = math.prod(x.shape[axis] for axis in axes)
    return requantize(site, total, x_scale.reshape(), scale.reshape() * count, zero_point)


@converts_contrib("com.microsoft.QLinearSoftmax")
def softmax(
    site: Site,
    x: OnnxValue,
    x_scale: OnnxValue,
    x_zero: OnnxValue | None,
    scale: OnnxValue,
    zero_point: OnnxValue,
    *,
    opset: int,
    axis: int = -1,
) -> OnnxValue:
    """Convert QLinearSoftmax. Before opset 13, it is over all the axes from `axis` on."""
    require(-x.rank <= axis < x.rank, f"its input has no axis {axis}")
    axis, real = axis % x.rank, _real(site, x, x_scale, x_zero)
    rows = real.reshape(*x.shape[:axis], math.prod(x.shape[axis:])) if opset < 13 else real
    # ONNX Runtime multiplies by a whole number of levels.
    steps = emit("softmax", rows, axis) * emit("floor", emit("reciprocal", scale.reshape()))
    return _levels(site, steps.reshape(*x.shape), steps.like(1), zero_point, x)


@converts_contrib("com.microsoft.QLinearConcat")
def concatenate(
    site: Site, scale: OnnxValue, zero_point: OnnxValue, *inputs: OnnxValue, axis: int
) -> OnnxValue:
    is_whole = inputs and len(inputs) % 3 == 0 and all(inputs)
    require(is_whole, "each of its tensors needs a scale and a zero point")
    require(-inputs[0].rank <= axis < inputs[0].rank, f"its inputs have no axis {axis}")
    parts = (_real(site, *inputs[at : at + 3]) for at in range(0, len(inputs), 3))  # type: ignore[arg-type]
    levels = (_levels(site, part, scale, zero_point, zero_point) for part in parts)
    return concat(levels, axis % inputs[0].rank)


@converts_contrib("com.microsoft.QLinearWhere")
def choose(
    site: Site,
    condition: OnnxValue,
    a: OnnxValue,
    a_scale: OnnxValue,
    a_zero: OnnxValue,
    b: OnnxValue,
    b_scale: OnnxValue,
    b_zero: OnnxValue,
    scale: OnnxValue,
    zero_point: OnnxValue,
) -> OnnxValue:
    y = where(condition, _real(site, a, a_scale, a_zero), _real(site, b, b_scale, b_zero))
    return _levels(site, y, scale, zero_point, a)


@converts_contrib("com.microsoft.QGemm", ranks="a:2 b:2 b_scale:0,1 b_zero:0,1 c:0,1,2")
def gemm(
    site: Site,
    a: OnnxValue,
    a_scale: OnnxValue,
    a_zero: OnnxValue,
    b: OnnxValue,
    b_scale: OnnxValue,
    b_zero: OnnxValue,
    c: OnnxValue | None = None,
    scale: OnnxValue | None = None,
    zero_point: OnnxValue | None = None,
    *,
    alpha: float = 1.0,
    trans_a: Flag = 0,
    trans_b: Flag = 0,
) -> OnnxValue:
    """Convert QGemm. Without a scale for its output, it gives floats."""
    require(a_scale.is_single and a_zero.is_single, "its first input has more than one scale")
    require(bool(scale) == bool(zero_point), "it has only one of y_scale and y_zero_point")
    if trans_b:  # a weight stays a constant, whose sums can be bounded
        b = b.transpose(1, 0) if b.array is None else site.draft.constant(b.array.T)
    total = integer_product(a.transpose(1, 0) if trans_a else a, b, a_zero, b_zero)
    total = total + c if c else total
    unit = a_scale * alpha * b_scale
    if scale and zero_point:
        return requantize(site, total, unit, scale, zero_point)
    return total.cast(_WIDE) * unit


@converts_contrib("com.microsoft.QLinearConv")
def convolve(
    site: Site, x: OnnxValue, *others: OnnxValue, channels_last: Flag = 0, **window: Any
) -> OnnxValue:
    y = qlinear_convolve(site, _channels_first(x, channels_last), *others, **window)
    return _channels_last(y, channels_last)


@converts_contrib("com.microsoft.NhwcMaxPool")
def max_pool_channels_last(site: Site, x: OnnxValue, **window: Any) -> OnnxValue:
    return _channels_last(max_pool(site, _channels_first(x, True), **window)[0], True)


@converts_contrib("com.microsoft.QAttention", note="As Attention.", ranks="x:3 weights:2 past:5")
def quantized_attention(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    bias: OnnxValue,
    x_scale: OnnxValue,
    weights_scale: OnnxValue,
    mask: OnnxValue | None = None,
    x_zero: OnnxValue | None = None,
    weights_zero: OnnxValue | None = None,
    past: OnnxValue | None = None,
    **attributes: Any,
) -> list[OnnxValue]:
    require(not mask or mask.rank <= 3, "a mask of four axes is not supported")
    real = _real(site, x, x_scale, x_zero).cast(bias.data_type)
    matrix = _real(site, weights, weights_scale, weights_zero, 1)
    return attention(site, real, matrix, bias, mask, past, **attributes)


@converts_contrib("com.microsoft.QEmbedLayerNormalization", ranks="input_ids:2 segment_ids:2")
def quantized_embedding(
    site: Site,
    input_ids: OnnxValue,
    segment_ids: OnnxValue | None,
    *others: Any,
    epsilon: float = 1e-12,
) -> list[OnnxValue]:
    """Convert QEmbedLayerNormalization: five tables, the mask, five scales and five zero points."""
    require(len(others) == 16, "it must have 18 inputs")
    words, places, segments, gamma, beta = (
        table and _real(site, table, scale, zero_point)
        for table, scale, zero_point in zip(others[:5], others[6:11], others[11:], strict=True)
    )
    tables = words, places, segments, gamma, beta
    return embed_layer_norm(site, input_ids, segment_ids, *tables, others[5], epsilon=epsilon)[:2]
