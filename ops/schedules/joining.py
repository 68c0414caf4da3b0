"""Joins the weights of several products into one matrix, without decoding those that are narrow."""

import math
from collections.abc import Sequence

from webnn_server.ops.ir.arithmetic import as_words, reinterpret
from webnn_server.ops.ir.nodes import Computed, FunctionCall, Literal, Source, Value, View
from webnn_server.ops.ir.views import (
    broadcast,
    crop,
    flipped,
    reshape,
    steady_run,
    stored,
    underlying,
)
from webnn_server.ops.ir.writing import concatenate, memory_words
from webnn_server.ops.schedules.narrow import arguments_of
from webnn_server.shaders.target import Target

_LONGEST_DECODING = 8  # in calls
# A scale or a zero point that serves this many weights of a column is small beside them.
_LONG_BLOCK = 32


def _concatenated(parts: Sequence[Value], axis: int) -> Value:
    """Concatenate constants of any type, a whole word at a time where their elements allow it."""
    data_type = parts[0].data_type
    per_word = 32 // data_type.bits
    runs = [math.prod(part.shape[axis:]) for part in parts]
    if per_word > 1 and all(
        isinstance(underlying(part), Source) and run % per_word == 0
        for part, run in zip(parts, runs, strict=True)
    ):
        lines = math.prod(parts[0].shape[:axis])
        words = [memory_words(underlying(part)) for part in parts]
        joint = concatenate([reshape(x, (lines, x.size // lines)) for x in words], 1)
        assert isinstance(joint, Computed)
        return Computed(data_type, (lines, sum(runs)), joint.stages)
    if data_type.bits == 4:  # a thread cannot store half a byte
        return reinterpret(concatenate([as_words(part) for part in parts], axis), data_type)
    return concatenate(parts, axis)


def _joined_data(target: Target, parts: Sequence[Value], alternates: bool) -> Value | None:
    """Copy matrices into one, keeping only once each element that repeats along the depth."""
    depth, columns = parts[0].shape[0], sum(part.shape[1] for part in parts)
    run = math.gcd(depth, *(steady_run(part, 0) for part in parts))
    blocks = depth // run
    parts = [crop(part, (0, 0), (blocks, part.shape[1]), (run, 1)) for part in parts]
    if 4 * blocks * columns > target.max_tensor_bytes:
        return None
    # Keep the order that the data lies in, so that the copy moves long runs.
    if isinstance(underlying(flipped(parts[0])), View):
        pieces = [reshape(part, (*part.shape, 1)) if alternates else part for part in parts]
        memory = _concatenated(pieces, pieces[0].rank - 1)
        joint = reshape(memory, (blocks, columns))
    else:
        memory = _concatenated([flipped(part) for part in parts], int(alternates))
        joint = flipped(reshape(memory, (columns, blocks)))
    if memory.grows and run < _LONG_BLOCK:
        return None
    underlying(stored(memory)).data_bytes = joint.data_bytes = memory.buffer_bytes
    repeated = broadcast(reshape(joint, (blocks, 1, columns)), (blocks, run, columns))
    return reshape(repeated, (depth, columns))


def _call_behind(value: Value) -> FunctionCall | None:
    while isinstance(value, View) and not value.coordinates:
        value = value.source
    return value if isinstance(value, FunctionCall) else None


def joined(
    target: Target, weights: Sequence[Value], *, alternates: bool, calls: int = _LONGEST_DECODING
) -> Value | None:
    """Return constant matrices side by side or, with `alternates`, column by column in turn.

    Weights that are decoded in the same way give that decoding of their joined levels and scales.
    Return None if the result would take more memory than the weights do.
    """
    first = weights[0]
    if any(weight.data_type is not first.data_type for weight in weights):
        return None
    if isinstance(first, Literal) and all(
        isinstance(weight, Literal) and weight.bits == first.bits for weight in weights
    ):
        shape = first.shape[0], sum(weight.shape[1] for weight in weights)
        return Literal(first.data_type, shape, first.bits)
    call = _call_behind(first)
    if call and calls and call.data_bytes < call.buffer_bytes:
        arguments = [arguments_of(weight, call.function) for weight in weights]
        if all(arguments):
            inputs = []
            for group in zip(*arguments, strict=True):
                if not (each := joined(target, group, alternates=alternates, calls=calls - 1)):
                    return None
                inputs.append(each)
            return FunctionCall(first.data_type, call.function, inputs)
    return _joined_data(target, weights, alternates)
