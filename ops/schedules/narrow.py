"""Recognises a narrow weight, of 16, 8 or 4 bits, in the expression that decodes it."""

from dataclasses import dataclass, replace

from webnn_server.ops.ir.arithmetic import call, cast, copy, mul, sub, widen
from webnn_server.ops.ir.nodes import FunctionCall, Literal, Value, View
from webnn_server.ops.ir.views import remap
from webnn_server.ops.tensor import DataType

_WIDENINGS = (None, "u32_to_i32", "i32_to_f32", "u32_to_f32")


@dataclass(frozen=True)
class NarrowWeight:
    """A weight as `(levels - zero - offset) * scale`, or as float16 `levels`.

    Each part has the weight's shape.
    """

    levels: Value
    zero: Value | None = None
    scale: Value | None = None
    offset: Value | None = None  # a zero point that lies between levels
    rounds: bool = False  # to float16

    @property
    def parts(self) -> list[Value]:
        parts = (self.levels, self.zero, self.scale, self.offset)
        return [part for part in parts if part is not None]


def arguments_of(value: Value, *functions: str | None) -> list[Value]:
    """Return the arguments of a call of one of these functions, seen through the same views as
    `value` sees the call.

    Return none if it is no such call.
    """
    views = []
    while isinstance(value, View) and not value.coordinates:
        views.append(value)
        value = value.source
    if not isinstance(value, FunctionCall) or value.function not in functions:
        return []
    arguments = list(value.inputs)
    for view in reversed(views):
        arguments = [remap(argument, view.shape, view.layout) for argument in arguments]
    return arguments


def _before_widening(value: Value) -> Value:
    while value.data_type.bits > 8 and (arguments := arguments_of(value, *_WIDENINGS)):
        (value,) = arguments
    return value


def _as_stored(parameter: Value) -> Value:
    return (arguments_of(parameter, "f16_to_f32") or [parameter])[0]


def _quantized(value: Value) -> NarrowWeight | None:
    """Match what `dequantizeLinear` lowers to, or the same spelled with `cast`, `sub` and `mul`."""
    steps, scale = arguments_of(value, "mul_f32") or (value, None)
    offset = None
    if (terms := arguments_of(steps, "sub_f32")) and _before_widening(terms[1]).data_type.is_float:
        steps, offset = terms[0], _as_stored(terms[1])
    (steps,) = arguments_of(steps, "i32_to_f32") or (steps,)
    levels, *zeros = map(_before_widening, arguments_of(steps, "sub_i32", "sub_f32") or (steps,))
    zero = zeros[0] if zeros else Literal(levels.data_type, levels.shape, 0)
    if levels.data_type.bits > 8 or zero.data_type is not levels.data_type or levels.grows:
        return None
    return NarrowWeight(levels, zero, scale and _as_stored(scale), offset)


def recognise(weight: Value) -> NarrowWeight | None:
    """Return the parts of a float32 constant that is made of narrower ones in a usual way."""
    if not (halves := arguments_of(weight, "f16_to_f32")):
        return _quantized(weight)
    unrounded = arguments_of(halves[0], "f32_to_f16")
    found = _quantized(unrounded[0]) if unrounded else None
    if found is None or found.offset is not None:
        return None if halves[0].grows else NarrowWeight(halves[0])
    if found.scale is None:  # float16 holds every difference of two levels
        return found
    return replace(found, rounds=True) if found.scale.data_type is DataType.FLOAT16 else None


def unrounded(factor: Value) -> Value:
    """Return a factor in float32.

    A quantized float16 weight keeps the digits that float16 would drop.
    """
    if factor.grows and (before := arguments_of(factor, "f32_to_f16")) and _quantized(before[0]):
        return before[0]
    return widen(factor)


def cheaply_decoded(weight: Value) -> Value:
    """Rewrite a narrow weight as an expression that is cheap in a kernel's inner loop.

    Its levels are folded into the order that they are read in, and it is scaled by the driver's own
    multiplication, as the products that follow are.
    """
    found = recognise(weight)
    if found is None:
        return weight
    levels = copy(found.levels)
    if found.zero is None:
        return widen(levels)
    steps = sub(cast(levels, DataType.INT32), cast(found.zero, DataType.INT32))
    decoded = cast(steps, DataType.FLOAT32)
    if found.offset is not None:
        decoded = sub(decoded, widen(found.offset))
    if found.scale is not None:
        decoded = mul(decoded, widen(found.scale))
    return call("round_to_half", decoded) if found.rounds else decoded
