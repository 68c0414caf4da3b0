"""Pads an image's channels to whole vec4s, without a copy where a kernel has already done so.

A convolution stores padded channels and crops them by a view. Element-wise operators on that view
are moved beneath it, onto the padded result, where they can be the convolution's epilogue.
"""

import math

from webnn_server.ops.ir.arithmetic import choose, test
from webnn_server.ops.ir.layout import Layout
from webnn_server.ops.ir.nodes import FunctionCall, Literal, Value, View
from webnn_server.ops.ir.views import (
    broadcast,
    coordinate,
    is_plain_view,
    reshape,
    stored,
    underlying,
)
from webnn_server.ops.ir.windows import pad_to_multiple
from webnn_server.ops.sizes import is_multiple, same, same_shape
from webnn_server.shaders.counting import round_up

_MOST_CALLS = 16


class _Widener:
    """Rewrites expressions of [pixels, channels] as ones of [pixels, width]."""

    def __init__(self, pixels: int, channels: int) -> None:
        self._pixels, self._channels, self._width = pixels, channels, round_up(channels, 4)
        self._known: dict[Value, Value] = {}
        self._calls = 0
        self.has_uncropped = False

    def _rows_of(self, value: Value, stride: int, size: int) -> Value | None:
        """Return the source of `size` elements in which a view's pixels start `stride` apart."""
        layout = Layout.of((self._pixels, self._channels), (stride, 1))
        if isinstance(value, View) and is_plain_view(value) and same(value.source.size, size):
            return (
                value.source if same_shape((*value.layout.numbers,), (*layout.numbers,)) else None
            )
        return None

    def _rewrite(self, value: Value) -> Value:
        shape = self._pixels, self._width
        wide = value.packings.get((_Widener, self._channels))
        if wide := wide or self._rows_of(value, self._width, math.prod(shape)):
            self.has_uncropped = True
            return reshape(wide, shape)
        if isinstance(value, Literal):
            return Literal(value.data_type, shape, value.bits)
        if vector := self._rows_of(value, 0, self._channels):
            padded = pad_to_multiple(reshape(vector, (self._channels,)), {0: 4})
            return broadcast(stored(padded), shape)
        if isinstance(value, FunctionCall) and not value.must_store and self._calls < _MOST_CALLS:
            self._calls += 1
            call = FunctionCall(
                value.data_type, value.function, [self.widen(x) for x in value.inputs]
            )
            call.origin = value.origin
            return call
        return pad_to_multiple(reshape(value, (self._pixels, self._channels)), {1: 4})

    def widen(self, value: Value) -> Value:
        """Return the same elements with more channels after them, which may hold anything."""
        value = underlying(value)
        if value not in self._known:
            self._known[value] = self._rewrite(value)
        return self._known[value]


def _uncropped(image: Value) -> Value | None:
    """Return an image with zeros for further channels, if it is made from one that has room."""
    *leading, channels = image.shape
    packings, key = underlying(image).packings, (_Widener, channels)
    if key not in packings:  # it is shared by all the layers that read the image
        widener = _Widener(math.prod(leading), channels)
        wide = widener.widen(image)
        if not widener.has_uncropped:
            return None
        is_real = test("less", coordinate(wide.shape, 1), channels)
        packings[key] = choose(is_real, wide, 0)
        packings[key].origin = underlying(image).origin
    return reshape(packings[key], (*leading, round_up(channels, 4)))


def in_vec4s(image: Value, groups: int = 1) -> Value:
    """Pad the channels of each group of an [n, h, w, c] image with zeros to a multiple of 4."""
    *leading, channels = image.shape
    if groups == 1 and not is_multiple(channels, 4) and (wide := _uncropped(image)):
        return wide
    padded = pad_to_multiple(reshape(image, (*leading, groups, channels // groups)), {4: 4})
    return reshape(padded, (*leading, groups * padded.shape[4]))
