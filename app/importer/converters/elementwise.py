"""Arithmetic, comparisons and casts."""

import math
from functools import reduce

import numpy as np

from webnn_server.app.importer.element_types import Conversion
from webnn_server.app.importer.table import Site, converts, in_float32, needs
from webnn_server.app.importer.values import OnnxValue, emit, require, where
from webnn_server.ops.tensor import Array, DataType

_SAME_IN_WEBNN = {
    "Add": "add",
    "And": "logicalAnd",
    "Ceil": "ceil",
    "Cos": "cos",
    "Cosh": "cosh",
    "Div": "div",
    "Equal": "equal",
    "Erf": "erf",
    "Exp": "exp",
    "Floor": "floor",
    "Greater": "greater",
    "GreaterOrEqual": "greaterOrEqual",
    "HardSwish": "hardSwish",
    "IsNaN": "isNaN",
    "Less": "lesser",
    "LessOrEqual": "lesserOrEqual",
    "Mul": "mul",
    "Neg": "neg",
    "Not": "logicalNot",
    "Or": "logicalOr",
    "PRelu": "prelu",
    "Reciprocal": "reciprocal",
    "Relu": "relu",
    "Round": "roundEven",
    "Sigmoid": "sigmoid",
    "Sign": "sign",
    "Sin": "sin",
    "Softplus": "softplus",
    "Softsign": "softsign",
    "Sqrt": "sqrt",
    "Sub": "sub",
    "Tan": "tan",
    "Tanh": "tanh",
    "Xor": "logicalXor",
}
_VARIADIC = {"Max": "max", "Min": "min", "Sum": "add"}


def _register_same(op_type: str, name: str) -> None:
    note = needs(name) if name == "cosh" else ""
    converts(op_type, note=note)(lambda site, *inputs: emit(name, *inputs))


def _register_variadic(op_type: str, name: str) -> None:
    converts(op_type)(lambda site, *inputs: reduce(lambda a, b: emit(name, a, b), inputs))


for _pair in _SAME_IN_WEBNN.items():
    _register_same(*_pair)
for _pair in _VARIADIC.items():
    _register_variadic(*_pair)


@converts("Identity")
def identity(site: Site, x: OnnxValue) -> OnnxValue:
    return x


@converts("Dropout", fixed="ratio training_mode", note="Not in training mode.")
def dropout(
    site: Site,
    x: OnnxValue,
    ratio: Array | None = None,
    training_mode: Array | None = None,
    *,
    seed: int = 0,
) -> list[OnnxValue]:
    require(not training_mode or ratio == 0, "in training mode it is random")
    return [x, site.draft.filled(np.array(True), x.shape)]


@converts("Cast", "CastLike", knows_types=True)
def cast(
    site: Site,
    x: OnnxValue,
    like: OnnxValue | None = None,
    *,
    to: int = 0,
    saturate: int = 1,
    round_mode: str = "up",
) -> OnnxValue:
    return Conversion(site.dtype, bool(saturate), round_mode)(x)


@converts("Where")
def choose(site: Site, condition: OnnxValue, chosen: OnnxValue, other: OnnxValue) -> OnnxValue:
    known = condition.array
    if known is not None and known.all() == known.any() and site.shapes[0] is not None:
        return (chosen if known.all() else other).expand(site.shape)
    return where(condition, chosen, other)


@converts("Abs")
def absolute(site: Site, x: OnnxValue) -> OnnxValue:
    return x if x.dtype.kind == "u" else emit("abs", x)


@converts("Mean")
@in_float32
def mean(site: Site, first: OnnxValue, *others: OnnxValue) -> OnnxValue:
    return sum(others, first) / (1 + len(others))


@converts("Pow")
def power(site: Site, base: OnnxValue, exponent: OnnxValue) -> OnnxValue:
    if base.data_type.is_float == exponent.data_type.is_float and (
        base.dtype == exponent.dtype or not base.data_type.is_float
    ):
        return emit("pow", base, exponent.cast(base.data_type))
    if (
        not base.data_type.is_float
        and exponent.array is not None
        and not (exponent.array % 1).any()
    ):
        return emit("pow", base, exponent.cast(base.data_type))
    floats = base.cast(DataType.FLOAT32), exponent.cast(DataType.FLOAT32)
    return emit("pow", *floats).cast(base.data_type)


@converts("Mod")
def modulo(site: Site, a: OnnxValue, b: OnnxValue, *, fmod: int = 0) -> OnnxValue:
    return emit("modulusTruncate" if fmod else "modulusFloor", a, b)


@converts("Clip")
def clip(
    site: Site, x: OnnxValue, low: OnnxValue | None = None, high: OnnxValue | None = None
) -> OnnxValue:
    bounds = {name: bound for name, bound in (("max", low), ("min", high)) if bound}
    known = {name: b.array.item() for name, b in bounds.items() if b.array is not None}
    least, most = known.get("max", -math.inf), known.get("min", math.inf)
    if len(known) == len(bounds) and least <= most:
        return emit("clamp", x, min_value=least, max_value=most)
    for name, bound in bounds.items():
        x = emit(name, x, bound.reshape())
    return x


@converts("IsInf")
def is_inf(
    site: Site, x: OnnxValue, *, detect_negative: int = 1, detect_positive: int = 1
) -> OnnxValue:
    if detect_negative and detect_positive:
        return emit("isInfinite", x)
    if detect_negative or detect_positive:
        return emit("equal", x, math.inf if detect_positive else -math.inf)
    return site.draft.filled(np.array(False), x.shape)
