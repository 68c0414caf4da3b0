"""Calls of the dynamic shape proposal's operators.

A portable call keeps to what the proposal shows: no empty operand, and no padDynamic option.
"""

import numpy as np

from webnn_server.app.conformance.generator.calls import BUILDERS, Arguments, builds
from webnn_server.app.conformance.generator.draw import Draw, tensor
from webnn_server.app.conformance.generator.elementwise import partner_shape
from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import INDICES
from webnn_server.ops.tensor import MAX_RANK, Descriptor


def _with_axes(draw: Draw, x: Descriptor) -> Descriptor:
    """Replace a scalar with a vector in a portable call, since a scalar's shape is empty."""
    return x.with_shape((1,)) if draw.portable and not x.rank else x


@builds("shape")
def _shape(draw: Draw, name: str, x: Descriptor) -> Arguments:
    return {"input": draw.numbers(_with_axes(draw, x), 0, 9, 1)}


@builds("modulusFloor", "modulusTruncate")
def _modulus(draw: Draw, name: str, a: Descriptor) -> Arguments:
    b = a.with_shape(partner_shape(draw, a.shape))
    if draw.is_wild():
        return {"a": draw.anything(a), "b": draw.blend(draw.anything(b), draw.numbers(b, -9, 9))}
    most = 16 if a.data_type.is_float else int(a.data_type.bounds[1])
    divisors = draw.blend(draw.numbers(b, -7, 7), draw.numbers(b, -most, most)).array
    return {
        "a": draw.blend(draw.numbers(a, -16, 16), draw.numbers(a, -most, most)),
        "b": tensor(a.data_type, np.where(divisors == 0, 3, divisors)),
    }


@builds("range")
def _range(draw: Draw, name: str, x: Descriptor) -> Arguments:
    data_type, count = x.data_type, draw.size()
    falls = data_type.bounds[0] < 0 and draw.deal("falls", (True, False))
    unit = (0.125 if data_type.is_float else 1) * (-1 if falls else 1)
    steps = draw.integer(1, 5)
    start, delta = draw.numbers(x, -16, 16).array.item(), steps * unit
    if data_type.is_float and draw.is_wild():
        delta *= draw.random.uniform(0.1, 1)
        start = -delta * draw.random.uniform(0, count)  # so that it passes zero
    elif not data_type.is_float and draw.deal("far", (True, False, False)):
        start += int(data_type.bounds[1]) // 2
    limit = start + count * delta - unit * draw.pick([0, draw.integer(0, steps - 1)])
    numbers = {"start": start, "limit": limit if count else start, "delta": delta}
    return {key: tensor(data_type, np.array(n, object)) for key, n in numbers.items()}


@builds("squeeze")
def _squeeze(draw: Draw, name: str, x: Descriptor) -> Arguments:
    if draw.portable and 1 not in x.shape:
        at = draw.integer(0, max(x.rank - 1, 0))
        x = x.with_shape((*x.shape[:at], 1, *x.shape[at + 1 :]))
    ones = draw.shuffled([axis for axis, size in enumerate(x.shape) if size == 1])
    axes = ones[: draw.integer(int(draw.portable), len(ones))]
    return {"input": draw.anything(x), "axes": axes if draw.deal("axes", (True, False)) else None}


@builds("unsqueeze")
def _unsqueeze(draw: Draw, name: str, x: Descriptor) -> Arguments:
    if draw.portable:
        x = x.with_shape(x.shape[: MAX_RANK - 1])
    count = min(draw.deal("count", (1, 1, 2, 3)), MAX_RANK - x.rank)
    return {"input": draw.anything(x), "axes": draw.shuffled(range(x.rank + count))[:count]}


@builds("reshapeTo2d")
def _reshape_to_2d(draw: Draw, name: str, x: Descriptor) -> Arguments:
    x = _with_axes(draw, x)
    has_axis = draw.deal("axis", (True, True, False)) or not x.rank
    return {"input": draw.anything(x), "axis": draw.integer(0, x.rank) if has_axis else None}


@builds(*(name for name in OPERATORS if name.endswith("Dynamic")))
def _dynamic(draw: Draw, name: str, x: Descriptor) -> Arguments:
    """Draw a call of the static operator of that name, and pass its sizes as operands."""
    twin = name.removesuffix("Dynamic")
    arguments = BUILDERS[twin](draw, twin, _with_axes(draw, x))
    if isinstance(count := arguments.get("splits"), int):
        arguments["splits"] = [x.shape[arguments["axis"] or 0] // count] * count
    if draw.portable and twin == "pad":
        arguments |= {"mode": None, "value": None}
    if draw.portable and arguments.get("newShape") == []:
        arguments["newShape"] = [1]
    keys = [key for key in OPERATORS[name].size_operands if arguments.get(key) is not None]
    size_type = draw.deal("size type", INDICES.data_types) if keys else None
    return arguments | {key: tensor(size_type, arguments[key]) for key in keys if size_type}
