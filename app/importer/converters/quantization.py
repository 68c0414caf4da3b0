"""QuantizeLinear and DequantizeLinear, for levels of every type."""

from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.element_types import BFLOAT16, allow_float32, converted
from webnn_server.app.importer.standard import numpy_type
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, emit, is_carried
from webnn_server.ops.operator import FOUR_BIT_TYPES
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.tensor import DataType, Shape

FLOAT32 = DataType.FLOAT32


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
    return replace(scale.draft.filled(np.zeros((), dtype), scale.shape), dtype=dtype)


def _per_element(parameter: OnnxValue, shape: Shape, axis: int, block_size: int) -> OnnxValue:
    """Return a scale or zero point in float32, repeated so that it broadcasts to `shape`."""
    spread = _spread(converted(parameter, np.float32), shape, axis, block_size)
    if not block_size or spread.is_single:
        return spread
    axis %= len(shape)
    count = spread.shape[axis]
    blocks = spread.reshape(*replace_axis(spread.shape, axis, count, 1))
    repeated = blocks.expand(replace_axis(spread.shape, axis, count, shape[axis] // count))
    return repeated.reshape(*replace_axis(spread.shape, axis, shape[axis]))


def _is_native(dtype: np.dtype[Any], zero_point: OnnxValue) -> bool:
    """Return whether WebNN's own operators take these levels. They cannot reshape 4-bit data."""
    is_fixed_shape = zero_point.array is None and zero_point.data_type in FOUR_BIT_TYPES
    return not is_carried(dtype) and not is_fixed_shape


@converts("QuantizeLinear", knows_types=True)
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
    dtype = zero_point.dtype
    # Unless `precision` says otherwise, float16 is divided in float32, as in ONNX Runtime.
    division = np.dtype(BFLOAT16 if x.dtype == scale.dtype == BFLOAT16 else np.float32)
    division = numpy_type(precision) if precision else division
    if division == np.float64:
        allow_float32(x, "its precision")
    if _is_native(dtype, zero_point) and division.itemsize >= 4:
        if x.dtype != scale.dtype or not x.data_type.is_float:
            x, scale = x.cast(FLOAT32), scale.cast(FLOAT32)
        parameters = (_spread(p, x.shape, axis, block_size) for p in (scale, zero_point))
        return emit("quantizeLinear", x, *parameters)
    x, scale = (converted(each, division).cast(FLOAT32) for each in (x, scale))
    scale, zero = (_per_element(p, x.shape, axis, block_size) for p in (scale, zero_point))
    steps = converted(x / scale, division).cast(FLOAT32)
    if zero_point.data_type.is_float:
        is_zero = zero_point.array is not None and not zero_point.array.astype(float).any()
        return converted(steps if is_zero else steps + zero, dtype, saturate=bool(saturate))
    limits, levels = ml_dtypes.iinfo(dtype), emit("roundEven", steps) + zero
    return converted(emit("clamp", levels, min_value=limits.min, max_value=limits.max), dtype)


@converts("DequantizeLinear", knows_types=True)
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
    if _is_native(x.dtype, zero_point):
        parameters = (_spread(p, whole.shape, axis, block_size) for p in (scale, zero_point))
        result = emit("dequantizeLinear", whole, *parameters)
    else:
        scale, zero = (_per_element(p, whole.shape, axis, block_size) for p in (scale, zero_point))
        result = (converted(whole, np.float32) - zero) * scale
    return converted(result if whole is x else result.narrow(axis, 0, x.shape[axis]), site.dtype)
