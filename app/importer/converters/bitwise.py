"""Operators on bits. Integer arithmetic wraps, so they all follow from it and `bitwiseAnd`."""

import numpy as np

from webnn_server.app.importer.element_types import bit_cast, converted, from_bits, to_bits
from webnn_server.app.importer.table import Site, converts, needs
from webnn_server.app.importer.values import OnnxValue, emit, is_carried, require, webnn_type, where
from webnn_server.ops.tensor import DataType


@converts("BitwiseAnd", note=needs("bitwiseAnd"))
def bitwise_and(site: Site, a: OnnxValue, b: OnnxValue) -> OnnxValue:
    return emit("bitwiseAnd", a, b)


@converts("BitwiseOr", note=needs("bitwiseAnd"))
def bitwise_or(site: Site, a: OnnxValue, b: OnnxValue) -> OnnxValue:
    return a + b - emit("bitwiseAnd", a, b)


@converts("BitwiseXor", note=needs("bitwiseAnd"))
def bitwise_xor(site: Site, a: OnnxValue, b: OnnxValue) -> OnnxValue:
    return a + b - emit("bitwiseAnd", a, b) * 2


def _inverted(x: OnnxValue) -> OnnxValue:
    return emit("sub", -1, x)


@converts("BitwiseNot")
def bitwise_not(site: Site, x: OnnxValue) -> OnnxValue:
    return _inverted(x)


@converts("BitShift")
def bit_shift(site: Site, x: OnnxValue, amount: OnnxValue, *, direction: str) -> OnnxValue:
    """Shift by multiplying or dividing by a power of 2.

    A shift that is negative or past the width has a factor of 0, and WebNN's division by 0 gives 0.
    """
    require(direction in ("LEFT", "RIGHT"), f"the direction {direction} is not LEFT or RIGHT")
    factor = emit("pow", 2, amount)
    if direction == "LEFT":
        return x * factor
    if not x.data_type.is_signed:
        return x / factor
    return where(x < 0, _inverted(_inverted(x) / factor), x / factor)


def _bits_of(x: OnnxValue) -> OnnxValue:
    """Return integers whose low bits are the elements'."""
    if not x.data_type.is_float:
        return converted(x, np.int32) if x.data_type.bits == 4 else x.carrier()
    if is_carried(x.dtype):
        return to_bits(x)
    if x.dtype == np.float16:
        return emit("cast", bit_cast(x, DataType.INT16), "int32")
    return bit_cast(x, DataType.INT32)


@converts("BitCast", note=f"Not from or to float64. {needs('bitCast')}", knows_types=True)
def reinterpret(site: Site, x: OnnxValue, *, to: int) -> OnnxValue:
    if x.dtype == site.dtype:
        return x
    require(np.float64 not in (x.dtype, site.dtype), "WebNN has no type with the bits of float64")
    bits, data_type = _bits_of(x), webnn_type(site.dtype)
    if not data_type.is_float:
        return converted(bits, site.dtype)
    if is_carried(site.dtype):
        return from_bits(bits, site.dtype)
    return bit_cast(bits.cast(DataType(f"int{data_type.bits}")), data_type)
