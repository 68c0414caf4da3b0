"""Products of 8-bit weights, whose results are floats."""

from typing import Any

from webnn_server.app.importer.converters.contrib.normalization import wide_sum
from webnn_server.app.importer.converters.matrix import matmul
from webnn_server.app.importer.converters.recurrent import lstm
from webnn_server.app.importer.table import Site, converts_contrib
from webnn_server.app.importer.values import OnnxValue, emit, where
from webnn_server.ops.sizes import same
from webnn_server.ops.tensor import DataType

_WIDE = DataType.FLOAT32


def _steps(levels: OnnxValue, zero_point: OnnxValue | None) -> OnnxValue:
    return levels.cast(_WIDE) - zero_point.cast(_WIDE) if zero_point else levels.cast(_WIDE)


def _scaled_product(
    site: Site, a: OnnxValue, b: OnnxValue, scale: OnnxValue, zero_point: OnnxValue | None
) -> OnnxValue:
    """Multiply by a quantized weight. A scale without rows is applied to the weight."""
    steps, scale = _steps(b, zero_point), scale.cast(_WIDE)
    if scale.is_single or (b.rank > 1 and (scale.rank < 2 or same(scale.shape[-2], 1))):
        return matmul(site, a, steps * scale)
    return matmul(site, a, steps) * scale


def _rounded_to_8_bits(x: OnnxValue, first_axis: int = 0) -> OnnxValue:
    """Quantize and dequantize as DynamicQuantizeLinear, over the axes from `first_axis`."""
    over = {"axes": range(first_axis, x.rank), "keep_dimensions": True}
    low = emit("min", emit("reduceMin", x, **over), 0)
    high = emit("max", emit("reduceMax", x, **over), 0)
    scale = where(high > low, (high - low) / 255, 1)
    zero_point = emit("roundEven", -low / scale)
    levels = emit("clamp", emit("roundEven", x / scale) + zero_point, min_value=0, max_value=255)
    return (levels - zero_point) * scale


@converts_contrib("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    site: Site,
    a: OnnxValue,
    b: OnnxValue,
    a_scale: OnnxValue,
    b_scale: OnnxValue,
    a_zero_point: OnnxValue | None = None,
    b_zero_point: OnnxValue | None = None,
    bias: OnnxValue | None = None,
) -> OnnxValue:
    """Multiply integers and scale the product.

    Both scales apply to the product, since ONNX Runtime's optimizer writes them in either order.
    """
    product = _scaled_product(site, _steps(a, a_zero_point), b, b_scale, b_zero_point)
    return wide_sum(product * a_scale.cast(_WIDE), bias).cast(a_scale.data_type)


@converts_contrib("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    site: Site,
    a: OnnxValue,
    b: OnnxValue,
    b_scale: OnnxValue,
    b_zero_point: OnnxValue | None = None,
    bias: OnnxValue | None = None,
) -> OnnxValue:
    return wide_sum(_scaled_product(site, _rounded_to_8_bits(a), b, b_scale, b_zero_point), bias)


def _gate_weights(levels: OnnxValue, scale: OnnxValue, zero_point: OnnxValue) -> OnnxValue:
    """Dequantize weights into LSTM's layout, by direction or by each gate's unit."""
    scale, zero_point = (x.reshape(levels.shape[0], 1, -1) for x in (scale, zero_point))
    return (_steps(levels, zero_point) * scale.cast(_WIDE)).transpose(0, 2, 1)


@converts_contrib(
    "com.microsoft.DynamicQuantizeLSTM",
    note="As LSTM. Between steps the hidden state stays in float32, where ONNX Runtime rounds it "
    "to 8 bits.",
    ranks="x:3 weights:3 recurrent:3 biases:2 hidden:3 cell:3",
)
def dynamic_quantize_lstm(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    recurrent: OnnxValue,
    biases: OnnxValue | None,
    lengths: OnnxValue | None,
    hidden: OnnxValue | None,
    cell: OnnxValue | None,
    peepholes: OnnxValue | None,
    weights_scale: OnnxValue,
    weights_zero_point: OnnxValue,
    recurrent_scale: OnnxValue,
    recurrent_zero_point: OnnxValue,
    **attributes: Any,
) -> list[OnnxValue]:
    matrices = (
        _gate_weights(weights, weights_scale, weights_zero_point),
        _gate_weights(recurrent, recurrent_scale, recurrent_zero_point),
    )
    others = biases, lengths, hidden and _rounded_to_8_bits(hidden, 1), cell, peepholes
    return lstm(site, _rounded_to_8_bits(x), *matrices, *others, **attributes)
