"""Converts between ONNX's element types, including those that WebNN lacks.

A tensor of such a type is carried in a wider one (`values.CARRIERS`), and each result is rounded
or wrapped to the narrow type's values. float64 is the exception, since no wider type exists: it is
carried rounded to float32, and `Float64Source` makes a later cast exact.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from webnn_server.app.importer.values import (
    Float64Source,
    OnnxValue,
    emit,
    require,
    webnn_type,
    where,
)
from webnn_server.ops.operator import FOUR_BIT_TYPES
from webnn_server.ops.tensor import Array, DataType

FLOAT32, INT32, UINT32 = DataType.FLOAT32, DataType.INT32, DataType.UINT32
BFLOAT16, E8M0 = np.dtype(ml_dtypes.bfloat16), np.dtype(ml_dtypes.float8_e8m0fnu)
FLOAT64_FLAG = "--float64-as-float32"
_SIGN, _EXPONENT, _FRACTION_BITS = 0x80000000, 0x7F800000, 23


def allow_float32(value: OnnxValue, subject: str) -> None:
    """Refuse a use of float64 that float32 cannot give exactly, unless the user accepts that."""
    reason = f"{subject} needs float64, which WebNN lacks; {FLOAT64_FLAG} computes it in float32"
    require(value.draft.float64_as_float32, reason)


def bit_cast(x: OnnxValue, data_type: DataType) -> OnnxValue:
    return emit("bitCast", x, data_type.value)


def _masked(x: OnnxValue, mask: int) -> OnnxValue:
    return emit("bitwiseAnd", x, mask)


def _wrapped(x: OnnxValue, dtype: np.dtype[Any]) -> OnnxValue:
    """Keep the low bits of an int32 that fit a narrower integer type."""
    limits = ml_dtypes.iinfo(dtype)
    mask = limits.max - limits.min
    return _masked(x - limits.min, mask) + limits.min if limits.min else _masked(x, mask)


def _nearest_even(bits: OnnxValue, fraction_bits: int) -> OnnxValue:
    """Round a float32, given as its bits, to a shorter fraction. A NaN may become a number."""
    unit = 1 << _FRACTION_BITS - fraction_bits
    is_odd = emit("min", _masked(bits, unit), 1)
    return bit_cast(_masked(bits + is_odd + (unit // 2 - 1), 2**32 - unit), FLOAT32)


def _to_small_float(x: OnnxValue, dtype: np.dtype[Any], saturate: bool) -> OnnxValue:
    """Round float32 to the values of a float type of 8 bits or fewer."""
    limits, size = ml_dtypes.finfo(dtype), emit("abs", x)
    largest, step = float(limits.max), float(limits.smallest_subnormal)
    # NumPy knows what this type makes of an infinity, and of -0.
    overflow, zero = np.array([math.inf, -0.0], np.float32).astype(dtype).astype(float)
    subnormal = emit("roundEven", size * (1 / step)) * step
    normal = _nearest_even(bit_cast(size, UINT32), limits.nmant)
    size = where(size < float(limits.smallest_normal), subnormal, normal)
    size = where(size > largest, largest if saturate else overflow, size)
    y = bit_cast(bit_cast(size, UINT32) + _masked(bit_cast(x, UINT32), _SIGN), FLOAT32)
    y = y if np.signbit(zero) else y + 0
    return where(emit("isNaN", x), float(np.float32(math.nan).astype(dtype)), y)


def _to_power_of_two(x: OnnxValue, saturate: bool, round_mode: str) -> OnnxValue:
    """Round float32 to the values of float8e8m0. ONNX leaves negative numbers open."""
    carry = {"up": 2**_FRACTION_BITS - 1, "nearest": 2 ** (_FRACTION_BITS - 1), "down": 0}
    size, least, largest = emit("abs", x), 2.0**-127, 2.0**127
    inside = emit("clamp", size, min_value=least, max_value=largest)
    # The least value is subnormal in float32, so the small ones are doubled first.
    factor = where(inside < 1, inside.like(2), 1)
    bits = bit_cast(inside * factor, UINT32) + carry[round_mode]
    y = bit_cast(_masked(bits, _EXPONENT), FLOAT32) / factor
    is_invalid = emit("isNaN", x) if saturate else emit("notEqual", size, inside)
    return where(is_invalid, math.nan, y)


def _to_53_bits(x: OnnxValue) -> OnnxValue:
    """Round a 64-bit integer to the digits that float64 keeps, with ties to even."""
    excess = emit("abs", (x / 2**52).cast(FLOAT32))
    unit = emit("max", bit_cast(_masked(bit_cast(excess, UINT32), _EXPONENT), FLOAT32), 1)
    unit = unit.cast(x.data_type)
    rest = emit("modulusFloor", x, unit)
    down = x - rest
    goes_up = rest * 2 + emit("min", emit("bitwiseAnd", down, unit), 1) > unit
    rounded = where(goes_up, down + unit, down)
    return where(rounded < down, x, rounded)  # the type's largest numbers would wrap


def fits_float32(x: OnnxValue) -> bool:
    """Return whether float32 is known to hold every element of a float64 tensor exactly."""
    if x.array is None:
        return bool(x.float64 and x.float64.fits_float32)
    with np.errstate(over="ignore"):
        return np.array_equal(x.array.astype(np.float32), x.array, equal_nan=True)


@dataclass(frozen=True)
class Conversion:
    """ONNX's Cast to one type. The two options concern only the 8-bit floats."""

    dtype: np.dtype[Any]
    saturate: bool = True
    round_mode: str = "up"

    def __call__(self, x: OnnxValue) -> OnnxValue:
        if x.dtype == self.dtype:
            return x
        if self.dtype == np.float64:
            return self._to_float64(x)
        if x.dtype == np.float64 and self.dtype != np.float32:
            if x.array is not None and self.dtype != E8M0:
                return x.draft.constant(self._on_import(x.array))
            if x.float64:
                return x.float64.convert(self)
            allow_float32(x, f"a cast to {self.dtype}")
        if x.data_type in FOUR_BIT_TYPES:  # only dequantizeLinear reads these
            ones = (1,) * x.rank
            x = emit("dequantizeLinear", x, np.ones(ones, np.float32), x.full(0, ones))
        y = self._in_carrier(x.carrier())
        return y if y.dtype == self.dtype else replace(y, dtype=self.dtype)

    def _in_carrier(self, x: OnnxValue) -> OnnxValue:
        dtype, data_type = self.dtype, webnn_type(self.dtype)
        if dtype.kind == "b":
            return emit("notEqual", x, 0)
        if x.data_type.is_float and not data_type.is_float and ml_dtypes.iinfo(dtype).bits < 8:
            # ONNX leaves a float that is out of range open. Its own tests expect 0.
            limits, x = ml_dtypes.iinfo(dtype), x.cast(INT32)
            x = where(x < limits.min, 0, where(x > limits.max, 0, x))
        if data_type in FOUR_BIT_TYPES:  # only quantizeLinear writes these
            levels, ones = _wrapped(x.cast(INT32), dtype).cast(FLOAT32), (1,) * x.rank
            return emit("quantizeLinear", levels, levels.full(1, ones), np.zeros(ones, dtype))
        x = x.cast(data_type)
        if dtype == data_type.numpy:
            return x
        if not data_type.is_float:
            return _wrapped(x, dtype)
        if dtype == BFLOAT16:
            return where(emit("isNaN", x), x, _nearest_even(bit_cast(x, UINT32), 7))
        if dtype == E8M0:
            return _to_power_of_two(x, self.saturate, self.round_mode)
        return _to_small_float(x, dtype, self.saturate)

    def _on_import(self, array: Array) -> Array:
        if self.saturate and self.dtype.name.startswith("float8"):
            largest = float(ml_dtypes.finfo(self.dtype).max)
            array = np.clip(array, -largest, largest)
        with np.errstate(all="ignore"):
            return np.asarray(array).astype(self.dtype)

    def _to_float64(self, x: OnnxValue) -> OnnxValue:
        if x.array is not None:
            return x.draft.constant(x.array.astype(np.float64))
        is_long = x.dtype.kind in "iu" and x.dtype.itemsize >= 4
        if x.dtype.itemsize == 8 and x.sizes is None and not x.draft.float64_as_float32:
            x = _to_53_bits(x)
        source = Float64Source(not is_long, lambda conversion: conversion(x))
        return replace(converted(x, np.float32), dtype=self.dtype, float64=source)


def converted(x: OnnxValue, dtype: Any, *, saturate: bool = True) -> OnnxValue:
    return Conversion(np.dtype(dtype), saturate)(x)


def from_bits(bits: OnnxValue, dtype: np.dtype[Any]) -> OnnxValue:
    """Decode a carried type other than float64 from its bits, which may be in any integer type."""
    if dtype == BFLOAT16:
        y = bit_cast(bits.cast(INT32) * 2**16, FLOAT32)
    elif webnn_type(dtype).is_float:
        every = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
        y = emit("gather", bits.draft.constant(every.astype(np.float32)), bits.cast(INT32))
    else:
        y = _wrapped(bits.cast(INT32), dtype)
    return replace(y, dtype=dtype)


def to_bits(x: OnnxValue) -> OnnxValue:
    """Encode a float of up to 16 bits as an int32. NaN gets its type's usual pattern."""
    if x.dtype == BFLOAT16:
        return (bit_cast(x.carrier(), UINT32) / 2**16).cast(INT32)
    limits, wide = ml_dtypes.finfo(x.dtype), x.carrier()
    size = emit("abs", wide)
    least = np.array(limits.smallest_normal, x.dtype)
    shift = 2 ** (_FRACTION_BITS - limits.nmant)
    offset = int(least.astype(np.float32).view(np.int32)) // shift - int(least.view(np.uint8))
    bits = bit_cast(size, INT32) / shift - offset
    if x.dtype != E8M0:
        subnormal = (size / float(limits.smallest_subnormal)).cast(INT32)
        bits = where(size < float(least), subnormal, bits)
        infinity = int(np.array(np.inf, np.float32).astype(x.dtype).view(np.uint8))
        bits = where(emit("isInfinite", size), infinity, bits)
        bits += (bit_cast(wide, INT32) < 0).cast(INT32) * 2 ** (limits.bits - 1)
    nan = int(np.array(np.nan, np.float32).astype(x.dtype).view(np.uint8))
    return where(emit("isNaN", wide), nan, bits)
