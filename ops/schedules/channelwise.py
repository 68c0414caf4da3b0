"""The bias and the relu or clamp that follow a convolution, which a kernel can apply in passing."""

import math
from dataclasses import dataclass

import numpy as np

from webnn_server.ops.ir.layout import Layout
from webnn_server.ops.ir.nodes import Call, Literal, StageInput, Value, View
from webnn_server.ops.ir.views import fill, is_plain_view, reshape, stored, underlying
from webnn_server.ops.ir.windows import pad_to_multiple
from webnn_server.ops.sizes import is_fixed, same, same_shape
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.counting import round_up


@dataclass(frozen=True)
class Channelwise:
    """A fused `clamp(x + bias, low, high)`, which gives the same bits as those operators."""

    bias: Value | None = None
    low: float = -math.inf
    high: float = math.inf
    is_relu: bool = False  # which alone makes +0 of -0

    def reads(self, prefix: str) -> dict[str, StageInput]:
        if self.bias is None:
            return {}
        return {
            f"{prefix}_bias": StageInput(stored(pad_to_multiple(self.bias, {0: 4})), as_vec4=True)
        }

    def parameters(self, prefix: str) -> dict[str, int]:
        """Return the bounds' bits, and those of the outermost values that pass unchanged."""
        low, high = (fill(DataType.FLOAT32, bound).bits for bound in (self.low, self.high))
        least = fill(DataType.FLOAT32, self.low if self.is_relu else self.low or -0.0).bits
        most = fill(DataType.FLOAT32, self.high or 0.0).bits
        named = {"low": low, "high": high, "least": least, "most": most}
        return {f"{prefix}_{name}": bits for name, bits in named.items()}


def _arguments(value: Value, function: str) -> tuple[Value, ...]:
    """Return a value's arguments, if it is a call of this function that need not be stored."""
    value = underlying(value)
    is_match = isinstance(value, Call) and value.function == function and not value.must_store
    return value.inputs if is_match else ()


def _bound(value: Value, function: str, otherwise: float) -> tuple[Value, float]:
    match _arguments(value, function):
        case (inner, Literal(bits=bits)) if is_fixed(bits):
            bound = float(np.uint32(bits).view(np.float32))
            if math.isfinite(bound) or bound == otherwise:
                return inner, bound
    return value, otherwise


def _rows_of(value: Value, pixels: int, channels: int, stride: int) -> Value | None:
    """Return the source that `value` takes its pixels from, if they start `stride` apart there."""
    view, layout = underlying(value), Layout.of((pixels, channels), (stride, 1))
    if not isinstance(view, View) or not is_plain_view(view):
        return None
    return view.source if same_shape(tuple(view.layout.numbers), tuple(layout.numbers)) else None


def uncropped(image: Value) -> Value | None:
    """Return the stored image, with channels in whole vec4s, of which `image` holds all the
    channels or the first ones.

    Return None if there is none.
    """
    *leading, channels = image.shape
    pixels, width = math.prod(leading), round_up(channels, 4)
    source = image if same(width, channels) else _rows_of(image, pixels, channels, width)
    if source is None or not underlying(source).must_store:
        return None
    return reshape(source, (*leading, width)) if same(source.size, pixels * width) else None


def peel(image: Value) -> tuple[Value, Channelwise] | None:
    """Split an [n, h, w, c] image into an `uncropped` one and the bias and clamp applied to it."""
    value, high = _bound(image, "min_f32", math.inf)
    value, low = _bound(value, "max_f32", -math.inf)
    rectified = _arguments(value, "relu_f32") if low == -math.inf else ()
    if rectified:
        value, low = rectified[0], 0.0
    bias, channels = None, image.shape[3]
    if terms := _arguments(value, "plain_add_f32"):
        bias = _rows_of(terms[1], math.prod(image.shape[:3]), channels, 0)
        if bias is None or not same(bias.size, channels):
            return None
        value, bias = terms[0], reshape(bias, (channels,))
    if value is image or low > high:
        return None
    source = uncropped(reshape(value, image.shape))
    return None if source is None else (source, Channelwise(bias, low, high, bool(rectified)))
