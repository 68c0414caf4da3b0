"""Quantized operators. WebNN multiplies only floats, so integer products are made of those."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from webnn_server.app.importer.converters.convolution import convolve
from webnn_server.app.importer.converters.matrix import as_matrices, without_added_axes
from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, emit, require, webnn_type
from webnn_server.ops.shapes import along_axis, replace_axis
from webnn_server.ops.sizes import is_fixed, larger
from webnn_server.ops.tensor import Array, DataType, Shape
from webnn_server.shaders.counting import ceil_div

FLOAT32, INT32 = DataType.FLOAT32, DataType.INT32
# float32 holds any sum of this many products of 8-bit differences exactly: 256 × 255² < 2²⁴.
EXACT_TERMS = 256
_EXACT_WEIGHT = 2**24 // 255  # the same bound, on the sum of one factor's magnitudes


def _spread(parameter: OnnxValue, shape: Shape, axis: int, block_size: int) -> OnnxValue:
    """Reshape a scale or zero point to the input's rank, with sizes that divide the input's."""
    if parameter.is_single:
        return parameter.reshape(*[1] * len(shape))
    axis %= len(shape)
    if not block_size:
        return parameter.along(axis, len(shape))
    require_fixed(parameter.shape[axis], shape[axis])
    if parameter.shape[axis] == 1 or parameter.shape[axis] * block_size == shape[axis]:
        return parameter
    blocks = np.arange(shape[axis]) // block_size  # the last one is short
    if parameter.array is not None:  # gather takes no 4-bit types
        return parameter.draft.constant(parameter.array.take(blocks, axis))
    return parameter.take(blocks, axis)


def _in_whole_blocks(x: OnnxValue, axis: int, block_size: int) -> OnnxValue:
    """Pad a weight's short last block, so that it needs no scale for each element."""
    if x.array is None or not block_size or x.shape[axis] % block_size == 0:
        return x
    if block_size > x.shape[axis]:  # one block, of any size
        return x
    widths = [(0, 0)] * x.rank
    widths[axis] = 0, -x.shape[axis] % block_size
    return x.draft.constant(np.pad(x.array, widths))


def _zeros(scale: OnnxValue, dtype: np.dtype[Any]) -> OnnxValue:
    return scale.draft.filled(np.zeros((), dtype), scale.shape)


@converts("QuantizeLinear", note="To 4, 8 or 32 bits.")
def quantize(
    site: Site,
    x: OnnxValue,
    scale: OnnxValue,
    zero_point: OnnxValue | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> OnnxValue:
    zero_point = zero_point or _zeros(scale, site.dtype)
    if x.dtype != scale.dtype or not x.data_type.is_float:
        x, scale = x.cast(FLOAT32), scale.cast(FLOAT32)
    parameters = (_spread(p, x.shape, axis, block_size) for p in (scale, zero_point))
    return emit("quantizeLinear", x, *parameters)


@converts("DequantizeLinear", note="From 4, 8 or 32 bits.")
def dequantize(
    site: Site,
    x: OnnxValue,
    scale: OnnxValue,
    zero_point: OnnxValue | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> OnnxValue:
    zero_point = zero_point or _zeros(scale, x.dtype)
    if site.dtype != scale.dtype:
        scale = scale.cast(FLOAT32)
    whole = _in_whole_blocks(x, axis, block_size)
    parameters = (_spread(p, whole.shape, axis, block_size) for p in (scale, zero_point))
    result = emit("dequantizeLinear", whole, *parameters).cast(webnn_type(site.dtype))
    return result if whole is x else result.narrow(axis, 0, x.shape[axis])


def _along(parameter: OnnxValue, axis: int, rank: int) -> OnnxValue:
    """Shape a vector of parameters to broadcast along an axis. Other ranks stay as they are."""
    return parameter.along(axis % rank, rank) if parameter.rank == 1 else parameter


def _centred(x: OnnxValue, zero_point: OnnxValue | None, axis: int) -> OnnxValue:
    wide = x.cast(FLOAT32)
    return wide - _along(zero_point, axis, x.rank).cast(FLOAT32) if zero_point else wide


def _magnitudes(weight: OnnxValue, zero_point: OnnxValue | None, axis: int) -> Array | None:
    """Return how far a constant's levels lie from their zero points, or None for data."""
    zero = np.zeros((), np.int16) if zero_point is None else zero_point.array
    if weight.array is None or zero is None:
        return None
    shape = along_axis(weight.rank, axis % weight.rank, zero.size) if zero.ndim == 1 else zero.shape
    distances: Array = np.abs(weight.array.astype(np.int16) - zero.reshape(shape))
    return distances


def _exact_span(length: int, safe: int, magnitudes: Array | None, axis: int) -> int:
    """Return how many terms one float32 sum can hold exactly: `safe`, or more.

    More fit where the weight is small. Real weights seldom need any cutting.
    """
    parts, most_parts = 1, ceil_div(length, safe)
    while magnitudes is not None and parts < most_parts:
        starts = np.arange(0, length, ceil_div(length, parts))
        if np.add.reduceat(magnitudes, starts, axis, np.int64).max(initial=0) <= _EXACT_WEIGHT:
            return ceil_div(length, parts)
        parts *= 2
    return ceil_div(length, most_parts)


def _sum_in_parts(length: int, size: int, part: Callable[[int, int], OnnxValue]) -> OnnxValue:
    """Return the int32 sum of `part(start, size)` over the pieces of a range."""
    first, *others = (
        part(start, min(size, length - start)).cast(INT32) for start in range(0, length, size)
    )
    return sum(others, first)


def _product_of_open_depth(a: OnnxValue, b: OnnxValue) -> OnnxValue:
    """Multiply exactly along an open axis, as a batch of short zero-padded products."""
    depth = a.shape[-1]
    count = larger(ceil_div(depth, EXACT_TERMS), 1)
    size = ceil_div(depth, count)

    def in_parts(x: OnnxValue, axis: int) -> OnnxValue:
        after = replace_axis((0,) * x.rank, axis, count * size - depth)
        return pad_with(x, (0,) * x.rank, after).reshape(*replace_axis(x.shape, axis, count, size))

    rows = in_parts(a, a.rank - 1).transpose(*range(a.rank - 2), a.rank - 1, a.rank - 2, a.rank)
    parts = emit("matmul", rows, in_parts(b, b.rank - 2)).cast(INT32)
    return emit("reduceSum", parts, axes=[parts.rank - 3])


def _integer_product(
    a: OnnxValue, b: OnnxValue, a_zero: OnnxValue | None, b_zero: OnnxValue | None
) -> OnnxValue:
    a, b = as_matrices(a, b)
    magnitudes = _magnitudes(b, b_zero, -1)
    a, b = _centred(a, a_zero, -2), _centred(b, b_zero, -1)
    if not is_fixed(a.shape[-1], b.shape[-2]):
        return _product_of_open_depth(a, b)
    return _sum_in_parts(
        a.shape[-1],
        _exact_span(a.shape[-1], EXACT_TERMS, magnitudes, -2),
        lambda *span: emit("matmul", a.narrow(-1, *span), b.narrow(-2, *span)),
    )


@converts("MatMulInteger")
def matmul_integer(
    site: Site,
    a: OnnxValue,
    b: OnnxValue,
    a_zero: OnnxValue | None = None,
    b_zero: OnnxValue | None = None,
) -> OnnxValue:
    return without_added_axes(_integer_product(a, b, a_zero, b_zero), a, b)


@converts("ConvInteger", note=f"With a window of up to {EXACT_TERMS} elements.")
def convolve_integer(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    x_zero: OnnxValue | None = None,
    weights_zero: OnnxValue | None = None,
    **attributes: Any,
) -> OnnxValue:
    magnitudes = _magnitudes(weights, weights_zero, 0)
    x, weights = _centred(x, x_zero, 1), _centred(weights, weights_zero, 0)
    channels, window = weights.shape[1], math.prod(weights.shape[2:])
    require_fixed(x.shape[1], channels, window)
    require(window <= EXACT_TERMS, f"a window of over {EXACT_TERMS} elements would not be exact")
    grouped = x.reshape(x.shape[0], -1, channels, *x.shape[2:])

    def part(start: int, size: int) -> OnnxValue:
        image = grouped.narrow(2, start, size).reshape(x.shape[0], -1, *x.shape[2:])
        return convolve(site, image, weights.narrow(1, start, size), **attributes)

    if magnitudes is not None:
        magnitudes = magnitudes.reshape(-1, channels, window).sum(2)
    return _sum_in_parts(
        channels, _exact_span(channels, EXACT_TERMS // window, magnitudes, 1), part
    )


def _requantize(
    site: Site, total: OnnxValue, unit: OnnxValue, scale: OnnxValue, zero_point: OnnxValue
) -> OnnxValue:
    """Quantize an int32 `total`, of which one step has the real value `unit`."""
    steps = total.cast(FLOAT32) * (unit / scale.cast(FLOAT32))
    return quantize(site, steps, steps.like(1), zero_point)


@converts("QLinearMatMul")
def qlinear_matmul(
    site: Site,
    a: OnnxValue,
    a_scale: OnnxValue,
    a_zero: OnnxValue,
    b: OnnxValue,
    b_scale: OnnxValue,
    b_zero: OnnxValue,
    scale: OnnxValue,
    zero_point: OnnxValue,
) -> OnnxValue:
    require(scale.is_single, "its output has more than one scale")
    unit = _along(a_scale, -2, 2).cast(FLOAT32) * b_scale.cast(FLOAT32)
    total = _integer_product(a, b, a_zero, b_zero)
    return without_added_axes(_requantize(site, total, unit, scale, zero_point), a, b)


@converts("QLinearConv", note=f"With a window of up to {EXACT_TERMS} elements.")
def qlinear_convolve(
    site: Site,
    x: OnnxValue,
    x_scale: OnnxValue,
    x_zero: OnnxValue,
    weights: OnnxValue,
    weights_scale: OnnxValue,
    weights_zero: OnnxValue,
    scale: OnnxValue,
    zero_point: OnnxValue,
    bias: OnnxValue | None = None,
    **attributes: Any,
) -> OnnxValue:
    total = convolve_integer(site, x, weights, x_zero, weights_zero, **attributes)
    total = total + bias.along(1, x.rank) if bias else total
    unit = x_scale * _along(weights_scale, 1, x.rank)
    return _requantize(site, total, unit, scale, zero_point)
