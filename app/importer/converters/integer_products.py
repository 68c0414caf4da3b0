"""Products and convolutions of integers. They are sums of parts that float32 holds exactly."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from webnn_server.app.importer.converters.convolution import convolve
from webnn_server.app.importer.converters.matrix import as_matrices, without_added_axes
from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.converters.quantization import quantize
from webnn_server.app.importer.converters.windows import padded, read_windows
from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, emit, require
from webnn_server.ops.shapes import along_axis, replace_axis
from webnn_server.ops.sizes import is_fixed, larger
from webnn_server.ops.tensor import Array, DataType
from webnn_server.shaders.counting import ceil_div

FLOAT32, INT32 = DataType.FLOAT32, DataType.INT32
# float32 holds any sum of this many products of 8-bit differences exactly: 256 × 255² < 2²⁴.
EXACT_TERMS = 256
_EXACT_WEIGHT = 2**24 // 255  # the same bound, on the sum of one factor's magnitudes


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


def integer_product(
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
    return without_added_axes(integer_product(a, b, a_zero, b_zero), a, b)


def _convolve_exactly(
    convolve_part: Callable[[OnnxValue, OnnxValue], OnnxValue],
    x: OnnxValue,
    weights: OnnxValue,
    magnitudes: Array | None,
    dilations: Sequence[int],
    axis: int = 1,
) -> OnnxValue:
    """Sum convolutions with parts of the filter, each of which is exact in float32.

    It cuts the filter along `axis`, and along later axes if one slice is still too much.
    `x` is [batch, group, channel, ...], and has been padded if the window may be cut.
    """
    length, inner = weights.shape[axis], math.prod(weights.shape[axis + 1 :])
    sums = None if magnitudes is None else magnitudes.reshape(len(magnitudes), length, -1).sum(2)
    fits = inner <= EXACT_TERMS or (sums is not None and sums.max(initial=0) <= _EXACT_WEIGHT)

    def part(start: int, size: int) -> OnnxValue:
        step = 1 if axis == 1 else dilations[axis - 2]
        image = x.narrow(axis + 1, start * step, x.shape[axis + 1] - (length - size) * step)
        kernel = weights.narrow(axis, start, size)
        if fits:
            groups, channels, *sizes = image.shape[1:]
            return convolve_part(image.reshape(x.shape[0], groups * channels, *sizes), kernel)
        own = None if magnitudes is None else magnitudes.take([start], axis)
        return _convolve_exactly(convolve_part, image, kernel, own, dilations, axis + 1)

    span = _exact_span(length, max(EXACT_TERMS // inner, 1), sums, 1) if fits else 1
    return _sum_in_parts(length, span, part)


@converts("ConvInteger")
def convolve_integer(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    x_zero: OnnxValue | None = None,
    weights_zero: OnnxValue | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    **sliding: Any,
) -> OnnxValue:
    magnitudes = _magnitudes(weights, weights_zero, 0)
    x, weights = _centred(x, x_zero, 1), _centred(weights, weights_zero, 0)
    require_fixed(x.shape[1], *weights.shape[1:])
    windows = read_windows(x.shape[2:], weights.shape[2:], **sliding)
    if math.prod(weights.shape[2:]) > EXACT_TERMS:
        x, sliding = padded(x, windows), {**sliding, "pads": None, "auto_pad": "NOTSET"}
    return _convolve_exactly(
        partial(convolve, site, group=group, **sliding),
        x.reshape(x.shape[0], group, weights.shape[1], *x.shape[2:]),
        weights,
        magnitudes,
        [window.dilation for window in windows],
    )


def requantize(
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
    total = integer_product(a, b, a_zero, b_zero)
    return without_added_axes(requantize(site, total, unit, scale, zero_point), a, b)


@converts("QLinearConv")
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
    return requantize(site, total, unit, scale, zero_point)
