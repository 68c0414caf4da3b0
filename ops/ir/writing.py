"""Primitives that decide where elements are written: plain stores, concatenation and scatter."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace

from webnn_server.ops.ir.arithmetic import as_words, copy, reinterpret
from webnn_server.ops.ir.nodes import (
    Computed,
    Position,
    Source,
    Stage,
    StageInput,
    Update,
    Value,
    View,
)
from webnn_server.ops.ir.views import narrow, stored
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.sizes import is_multiple
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.storage import Format


def word_of_four(form: Format) -> str:
    """Return the WGSL type in which a kernel stores four elements of this format."""
    return {64: "vec4u", 32: form.vec4, 16: "vec2u"}.get(form.bits, "u32")


def map_stage(value: Value, destination: Value | None = None) -> Stage:
    """Evaluate `value` by vec4s, in order or into aligned vec4s at `destination`."""
    form = value.data_type.storage
    reads = {"element": StageInput(value, as_vec4=True)}
    if destination is not None:
        reads["destination"] = StageInput(destination)
    return Stage(
        "map",
        threads=ceil_div(value.size, 8 if form.bits == 4 else 4),
        reads=reads,
        stores=word_of_four(form),
        parameters={"count": value.size},
        constants={"format": form, "placed": destination is not None},
    )


def memory_words(constant: Value) -> Value:
    """Return the bits of a `Source` or a `Computed` constant as a vector of 32-bit words."""
    shape = (constant.size * constant.data_type.bits // 32,)
    if isinstance(constant, Source):
        return Source(DataType.UINT32, shape, constant.name, is_constant=True)
    assert isinstance(constant, Computed)
    return Computed(DataType.UINT32, shape, constant.stages)


def scatter_stage(value: Value, destination: Value, atomic: str | None = None) -> Stage:
    return Stage(
        "scatter",
        threads=value.size,
        reads={"element": StageInput(value), "destination": StageInput(destination)},
        stores="atomic<u32>" if atomic else value.data_type.storage.scalar,
        constants={"atomic": atomic},
    )


def scatter(base: Value, destination: Value, updates: Value, atomic: str | None = None) -> Value:
    """Return a copy of `base` with `updates` at the flat places `destination`.

    `atomic` names the WGSL function that merges uint32 updates which share a place.
    """
    words = as_words(base)
    stages = [map_stage(words), scatter_stage(as_words(updates), destination, atomic)]
    return reinterpret(Computed(words.data_type, base.shape, stages), base.data_type)


def reads_any(value: Value, buffers: Collection[Value]) -> bool:
    """Return whether the kernel that `value` is fused into would read one of these."""
    seen, pending = {value}, [value]
    while pending:
        if (each := pending.pop()) in buffers:
            return True
        if not each.must_store:
            pending += set(each.inputs) - seen
            seen.update(each.inputs)
    return False


def whole_buffer(rows: Value) -> Value:
    """Return the buffer, with its room, of which a value is the first rows."""
    return rows.source if isinstance(rows, View) else rows


def _keeps_vec4s(part: Value, place: Value) -> bool:
    return is_multiple(part.size, 4) and (not isinstance(place, View) or place.layout.keeps_vec4s)


def append(buffers: Sequence[Value], rows: Sequence[Value], axis: int, start: int) -> list[Value]:
    """Write rows into one or two like buffers, in one dispatch, and return the updated buffers.

    The rows go from `start` on along an axis. A row of narrow elements must be whole vec4s.
    """
    # No kernel may both read and write one buffer.
    rows = [stored(copy(x)) if reads_any(x, buffers) else x for x in rows]
    place = narrow(Position(buffers[0].shape), axis, start, rows[0].shape[axis])
    is_narrow = rows[0].data_type.bits < 32
    stage_for = map_stage if is_narrow or _keeps_vec4s(rows[0], place) else scatter_stage
    stage, others = stage_for(rows[0], place), buffers[1:]
    if others:
        reads = {**stage.reads, "second_element": replace(stage.reads["element"], value=rows[1])}
        stage = replace(stage, reads=reads, second_output=others[0])
    first = Update(buffers[0], [stage], None, after=others)
    return [first, *(Update(x, [], None, after=[first]) for x in others)]


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    """Join values along an axis.

    Each gets its own dispatch, so that no kernel needs a binding for every input.
    """
    *starts, total = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    shape = replace_axis(parts[0].shape, axis, total)
    whole = Position(shape)
    placed = [
        (part, narrow(whole, axis, start, part.shape[axis]))
        for part, start in zip(parts, starts, strict=True)
        if part.size
    ]
    data_type = parts[0].data_type
    if all(_keeps_vec4s(part, place) for part, place in placed):
        return Computed(data_type, shape, [map_stage(part, place) for part, place in placed])
    stages = [scatter_stage(as_words(part), place) for part, place in placed]
    return reinterpret(Computed(as_words(parts[0]).data_type, shape, stages), data_type)
