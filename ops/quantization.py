"""quantizeLinear and dequantizeLinear, per tensor, per axis or by blocks."""

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import add, call, cast, clamp, sub, widen
from webnn_server.ops.ir.nodes import Literal, Value
from webnn_server.ops.ir.views import broadcast, fill, reshape
from webnn_server.ops.operator import FLOATS, FOUR_BIT_TYPES, Operand, Operator
from webnn_server.ops.shapes import check_shape
from webnn_server.ops.sizes import assume_equal, same
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape
from webnn_server.shaders.target import Target

_QUANTIZED = Operand(
    (DataType.UINT8, DataType.INT8, DataType.UINT32, DataType.INT32, *FOUR_BIT_TYPES)
)


def _blocks(parameter: Shape, shape: Shape) -> tuple[Shape, Shape]:
    """Return two shapes through which repeating each parameter over its block is a broadcast."""
    pairs = list(zip(parameter, shape, strict=True))
    return (
        tuple(n for count, _ in pairs for n in (count, 1)),
        tuple(n for count, size in pairs for n in (count, size // max(count, 1))),
    )


def _repeat(parameter: Array, shape: Shape) -> Array:
    spaced, blocked = _blocks(parameter.shape, shape)
    return np.broadcast_to(parameter.reshape(spaced), blocked).reshape(shape)


def _spread(parameter: Value, shape: Shape) -> Value:
    spaced, blocked = _blocks(parameter.shape, shape)
    return reshape(broadcast(reshape(parameter, spaced), blocked), shape)


def _exact_type(quantized: DataType) -> DataType:
    """Return a type that holds any sum or difference of two quantized values."""
    return DataType.INT64 if quantized.bits == 32 else DataType.INT32


class Quantization(Operator):
    positional = ("input", "scale", "zeroPoint")
    widens = False

    def _check_blocks(self, input: Descriptor, scale: Descriptor, zero_point: Descriptor) -> None:
        require(
            scale.rank == input.rank
            and all(
                assume_equal(n % k if k else n, 0)
                for n, k in zip(input.shape, scale.shape, strict=True)
            ),
            "scale",
            f"scale has shape {list(scale.shape)}; it must have the rank of the input's, "
            f"{list(input.shape)}, and divide it axis by axis",
        )
        check_shape("zeroPoint", zero_point, scale.shape)


class QuantizeLinear(Quantization, name="quantizeLinear"):
    """Rounds floats to integer levels. NaN gives the zero point."""

    operands = {"input": FLOATS, "scale": FLOATS.like("input"), "zeroPoint": _QUANTIZED}
    results = {"output": _QUANTIZED}

    def infer(self, input: Descriptor, scale: Descriptor, zero_point: Descriptor) -> Descriptor:
        self._check_blocks(input, scale, zero_point)
        return zero_point.with_shape(input.shape)

    def reference(self, input: Array, scale: Array, zero_point: Array) -> Array:
        steps = np.rint((input / _repeat(scale, input.shape)).astype(np.float32)).astype(float)
        return np.where(np.isnan(steps), 0, steps) + _repeat(zero_point, input.shape)

    def lower(self, target: Target, input: Value, scale: Value, zero_point: Value) -> Value:
        quantized, exact = zero_point.data_type, _exact_type(zero_point.data_type)
        steps = call("round_even", call("div", widen(input), widen(_spread(scale, input.shape))))
        span = 2**quantized.bits
        level = add(
            cast(clamp(steps, -span, span), exact), cast(_spread(zero_point, input.shape), exact)
        )
        return cast(clamp(level, *quantized.bounds), quantized)


class DequantizeLinear(Quantization, name="dequantizeLinear"):
    operands = {"input": _QUANTIZED, "scale": FLOATS, "zeroPoint": _QUANTIZED.like("input")}
    results = {"output": FLOATS}

    def infer(self, input: Descriptor, scale: Descriptor, zero_point: Descriptor) -> Descriptor:
        self._check_blocks(input, scale, zero_point)
        return scale.with_shape(input.shape)

    def reference(self, input: Array, scale: Array, zero_point: Array) -> Array:
        return (input.astype(float) - _repeat(zero_point, input.shape)) * _repeat(
            scale, input.shape
        )

    def lower(self, target: Target, input: Value, scale: Value, zero_point: Value) -> Value:
        exact = _exact_type(input.data_type)
        steps = sub(cast(input, exact), cast(_spread(zero_point, input.shape), exact))
        steps = cast(steps, DataType.FLOAT32)
        if isinstance(scale, Literal) and same(scale.bits, fill(scale.data_type, 1).bits):
            return steps  # as integer products are spelled
        return call("mul", steps, widen(_spread(scale, input.shape)))
