"""Operators on bits. Integer arithmetic wraps, so they all follow from it and `bitwiseAnd`."""

from webnn_server.app.importer.table import Site, converts, needs, with_int16
from webnn_server.app.importer.values import OnnxValue, emit, require, where


@converts("BitwiseAnd", note=needs("bitwiseAnd"))
@with_int16
def bitwise_and(site: Site, a: OnnxValue, b: OnnxValue) -> OnnxValue:
    return emit("bitwiseAnd", a, b)


@converts("BitwiseOr", note=needs("bitwiseAnd"))
@with_int16
def bitwise_or(site: Site, a: OnnxValue, b: OnnxValue) -> OnnxValue:
    return a + b - emit("bitwiseAnd", a, b)


@converts("BitwiseXor", note=needs("bitwiseAnd"))
@with_int16
def bitwise_xor(site: Site, a: OnnxValue, b: OnnxValue) -> OnnxValue:
    return a + b - emit("bitwiseAnd", a, b) * 2


def _inverted(x: OnnxValue) -> OnnxValue:
    return emit("sub", -1, x)


@converts("BitwiseNot")
@with_int16
def bitwise_not(site: Site, x: OnnxValue) -> OnnxValue:
    return _inverted(x)


@converts("BitShift")
@with_int16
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
