"""Calls of the element-wise operators, and of quantization."""

import math

import numpy as np

from webnn_server.app.conformance.generator.calls import Arguments, builds
from webnn_server.app.conformance.generator.draw import Draw, tensor
from webnn_server.app.graph.tensors import Tensor, spell_number
from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import ANY, EXTENSION_TYPES
from webnn_server.ops.tensor import MAX_RANK, DataType, Descriptor, Shape

INF, NAN = math.inf, math.nan
# Where the specification's own formula is well conditioned, and special values that it settles.
_DOMAINS: dict[str, tuple[float, float, tuple[float, ...]]] = {
    **dict.fromkeys(("abs", "neg"), (-16, 16, (0, -0.0, INF, -INF, NAN))),
    **dict.fromkeys(("ceil", "floor"), (-16, 16, (0, 1, -1, -0.5, 2047, INF, -INF, NAN))),
    **dict.fromkeys(("relu", "sign", "leakyRelu"), (-16, 16, (0, -0.0, INF, -INF))),
    **dict.fromkeys(("sin", "cos"), (-3, 3, (0, -0.0))),
    **dict.fromkeys(("erf", "tanh"), (-3, 3, (0, -0.0, 5, -5))),
    "atan": (-16, 16, (0, -0.0, 0.5, 1, -2, INF, -INF, NAN)),
    "cosh": (-8, 8, (0, -0.0, 100, -100, INF, -INF, NAN)),
    "elu": (0, 8, (-0.5, -1, -2.25, -8, 0)),
    "exp": (-4, 4, (0, 1, -INF, INF)),
    "gelu": (-1, 4, (0, -0.0, 16)),
    "hardSigmoid": (-1, 4, (0, -16, 16)),
    "hardSwish": (-1.5, 4, (0, 3, -4, -16, 16)),
    "linear": (-16, 16, (0, -0.0)),
    "log": (0.25, 6, (1,)),
    "reciprocal": (0.125, 16, (-0.5, -3, -7.25, INF, -INF)),
    "roundEven": (-16, 16, (0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 1022.5, INF, -INF, NAN)),
    "sigmoid": (-3, 6, (0, -0.0)),
    "softplus": (-1, 8, (0, -0.0)),
    "softsign": (-16, 16, (0, -0.0, 1024)),
    "sqrt": (0, 16, (0, 1, 4, 1024, INF)),
    "tan": (-0.75, 0.75, (0, -0.0)),
}
_OPTIONS: dict[str, dict[str, tuple[float, ...]]] = {
    "elu": {"alpha": (0.5, 2.25)},
    "leakyRelu": {"alpha": (0.25, -1.5)},
    "linear": {"alpha": (0.25, -1.5), "beta": (2, -0.75)},
    "hardSigmoid": {"alpha": (0.125, 0.25), "beta": (0.625, 0.75)},
}


@builds(*_DOMAINS)
def _unary(draw: Draw, name: str, x: Descriptor) -> Arguments:
    low, high, special = _DOMAINS[name]
    if draw.is_wild():
        data = draw.anything(x)
    elif not x.data_type.is_float:
        largest = x.data_type.bounds[1]
        data = draw.blend(draw.numbers(x, -largest, largest), draw.among(x, (0, 1, -1, largest)))
    else:
        data = draw.numbers(x, low, high, 1 / 32)
        if x.size >= len(special) and draw.deal("special", (True, False)):
            data = draw.among(x, special)
    return {"input": data, **draw.options(**_OPTIONS.get(name, {}))}


@builds("identity", "isNaN", "isInfinite")
def _of_any_value(draw: Draw, name: str, x: Descriptor) -> Arguments:
    return {OPERATORS[name].positional[0]: draw.anything(x)}


def partner_shape(draw: Draw, shape: Shape, topic: str = "broadcast") -> Shape:
    """Draw a shape that broadcasts with `shape`, dealing out each way to broadcast in turn."""
    lead = (2,) if len(shape) < MAX_RANK and math.prod(shape) <= draw.most_elements else ()
    grown = tuple(2 if size == 1 and at < 2 else size for at, size in enumerate(shape))
    patterns = {
        "none": shape,
        "scalar": (),
        "one element": (1,) * len(shape),
        "trailing axes": shape[draw.integer(1, max(len(shape) - 1, 1)) :],
        "leading axes": shape[:-1] + (1,) * bool(shape),
        "inner axes": tuple(1 if at % 2 else size for at, size in enumerate(shape[::-1]))[::-1],
        "the first operand": (*lead, *shape) if grown == shape else grown,
        "both operands": (*lead, *shape[:-1], 1),
    }
    names = list(patterns)
    is_telling = sum(size > 1 for size in shape) > 1
    return patterns[draw.deal(topic, names) if is_telling else draw.pick(names)]


def _float_pair(draw: Draw, name: str, a: Descriptor, b: Descriptor) -> tuple[Tensor, Tensor]:
    if name == "pow":
        if draw.deal("base", ("positive", "negative")) == "negative":
            return draw.numbers(a, -4, -0.5), draw.numbers(b, -3, 3, 1)
        return draw.numbers(a, 0.5, 4), draw.numbers(b, -2, 2, 0.25)
    first, second = draw.numbers(a, -16, 16), draw.numbers(b, -16, 16)
    if name in ("mul", "div", "prelu"):
        second = tensor(b.data_type, np.where(second.array == 0, 3, second.array))
    if name != "prelu" and draw.deal("special", (True, False, False)):
        first = draw.blend(first, draw.among(a, (INF, -INF, 0, -0.0)))
    return first, second


def _integer_pair(draw: Draw, name: str, a: Descriptor, b: Descriptor) -> tuple[Tensor, Tensor]:
    """Draw two integer operands for which nothing overflows and no division has a remainder."""
    largest = int(a.data_type.bounds[1])
    half, root = largest // 2, math.isqrt(largest)
    if name == "pow":
        return draw.numbers(a, -3, 3), draw.numbers(b, 1, 4)
    if name == "div":
        dividends = tensor(a.data_type, draw.numbers(a, -largest // 24, largest // 24).array * 12)
        divisors = [n for n in (1, 2, 3, 4, 6, 12, -1, -2, -3, -12) if n >= a.data_type.bounds[0]]
        return dividends, draw.among(b, divisors)
    if name == "sub" and not a.data_type.is_signed:
        return draw.numbers(a, half, largest), draw.numbers(b, 0, half)
    most = {"add": half, "sub": half, "mul": root, "prelu": root}.get(name, largest)
    return draw.numbers(a, -most, most), draw.numbers(b, -most, most)


@builds("add", "sub", "mul", "div", "max", "min", "pow", "prelu", "bitwiseAnd")
def _binary(draw: Draw, name: str, a: Descriptor) -> Arguments:
    b = a.with_shape(partner_shape(draw, a.shape))
    if draw.is_wild():
        pair = draw.anything(a), draw.blend(draw.anything(b), draw.numbers(b, -9, 9))
    else:
        pair = (_float_pair if a.data_type.is_float else _integer_pair)(draw, name, a, b)
    return dict(zip(OPERATORS[name].positional, pair, strict=True))


@builds("equal", "notEqual", "greater", "greaterOrEqual", "lesser", "lesserOrEqual")
def _comparison(draw: Draw, name: str, a: Descriptor) -> Arguments:
    b = a.with_shape(partner_shape(draw, a.shape))
    pool = draw.anything(a.with_shape((6,))).array  # few, so that many pairs are equal
    if draw.portable:
        pool = np.where(np.isnan(pool), 1, pool)
    return {"a": draw.among(a, pool.tolist()), "b": draw.among(b, pool.tolist())}


def _truths(draw: Draw, shape: Shape) -> Tensor:
    return draw.among(Descriptor(DataType.UINT8, shape), (0, 0, 0, 0, 1, 1, 2, 128, 255))


@builds("logicalAnd", "logicalOr", "logicalXor", "logicalNot")
def _logical(draw: Draw, name: str, a: Descriptor) -> Arguments:
    b = None if name == "logicalNot" else _truths(draw, partner_shape(draw, a.shape))
    return {"a": _truths(draw, a.shape), "b": b}


@builds("where")
def _where(draw: Draw, name: str, condition: Descriptor) -> Arguments:
    data_type = draw.deal("value type", ANY.data_types)
    shapes = draw.shuffled([partner_shape(draw, condition.shape), draw.pick([(), condition.shape])])
    yes, no = (draw.anything(Descriptor(data_type, shape)) for shape in shapes)
    return {"condition": _truths(draw, condition.shape), "trueValue": yes, "falseValue": no}


@builds("clamp")
def _clamp(draw: Draw, name: str, x: Descriptor) -> Arguments:
    wild = draw.is_wild()
    if x.data_type.is_float and not wild:
        data = draw.blend(draw.numbers(x, -16, 16), draw.among(x, (INF, -INF, 0)), 0.15)
        bounds = draw.numbers(x.with_shape((2,)), -8, 8)
    else:
        data, bounds = draw.anything(x), draw.anything(x.with_shape((2,)))
    low, high = map(spell_number, np.sort(bounds.array).tolist())
    sides = draw.deal("bounds", ("both", "both", "lower", "upper", "neither"))
    return {
        "input": data,
        "minValue": low if sides in ("both", "lower") else None,
        "maxValue": high if sides in ("both", "upper") else None,
    }


@builds("cast")
def _cast(draw: Draw, name: str, x: Descriptor) -> Arguments:
    targets = ANY.data_types + (() if draw.portable else EXTENSION_TYPES)
    target = draw.deal(f"from {x.data_type}", targets)
    data = draw.anything(x)
    if x.data_type.is_float and not target.is_float and not draw.is_wild():
        low, high = target.bounds
        data = draw.numbers(x, max(low, -250), min(high, 250))
    return {"input": data, "dataType": target.value}


@builds("bitCast")
def _bit_cast(draw: Draw, name: str, x: Descriptor) -> Arguments:
    """Draw bits that are a finite number as a float, since JSON cannot spell a NaN's payload."""
    alike = [t for t in (*ANY.data_types, DataType.INT16) if t.bits == x.data_type.bits]
    target = draw.deal(f"from {x.data_type}", alike)
    numbers = draw.numbers(Descriptor(alike[0], x.shape), -100, 100).array
    return {"input": Tensor(x.data_type, numbers.view(x.data_type.numpy)), "dataType": target.value}


def _block_counts(draw: Draw, shape: Shape) -> Shape:
    axis = draw.integer(0, max(len(shape) - 1, 0))
    return {
        "tensor": (1,) * len(shape),
        "axis": tuple(size if at == axis else 1 for at, size in enumerate(shape)),
        "block": tuple(size // 2 if size % 2 == 0 else draw.divisor(size) for size in shape),
        "element": shape,
    }[draw.deal("granularity", ("tensor", "axis", "block", "element"))]


@builds("quantizeLinear")
def _quantize(draw: Draw, name: str, x: Descriptor) -> Arguments:
    counts = _block_counts(draw, x.shape)
    quantized = draw.deal("quantized type", OPERATORS[name].operands["zeroPoint"].data_types)
    zero, wild, most = Descriptor(quantized, counts), draw.is_wild(), min(2**quantized.bits, 128)
    return {
        "input": draw.anything(x) if wild else draw.numbers(x, -most / 2, most / 2),
        "scale": draw.among(x.with_shape(counts), (0.25, 0.5, 0.75, 1, 2)),
        "zeroPoint": draw.anything(zero) if wild else draw.numbers(zero, -most // 2, most // 2),
    }


@builds("dequantizeLinear")
def _dequantize(draw: Draw, name: str, x: Descriptor) -> Arguments:
    counts, most = _block_counts(draw, x.shape), INF if draw.is_wild() else 255
    scale = Descriptor(draw.deal("scale type", (DataType.FLOAT32, DataType.FLOAT16)), counts)
    return {
        "input": draw.numbers(x, -most, most),
        "scale": draw.numbers(scale, 0.125, 4),
        "zeroPoint": draw.numbers(x.with_shape(counts), -most, most),
    }
