"""Where a product's kernel finds its two factors: in place, packed, or decoded as it reads.

A constant's packing depends on the factor and the target alone, so one serves every row count.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from webnn_server.ops.ir.arithmetic import add, as_words, call, choose, copy, invoke, test
from webnn_server.ops.ir.layout import Layout, StridedDimension, contiguous_strides
from webnn_server.ops.ir.nodes import (
    SMALL_CONSTANT_BYTES,
    Computed,
    FunctionCall,
    Literal,
    Source,
    Value,
    View,
    packing_of,
)
from webnn_server.ops.ir.views import (
    coordinate,
    crop,
    fill,
    flipped,
    is_plain_view,
    reshape,
    steady_run,
    stored,
    strided,
    transpose,
)
from webnn_server.ops.ir.windows import pad, pad_to_multiple
from webnn_server.ops.ir.writing import map_stage, memory_words
from webnn_server.ops.schedules.narrow import NarrowWeight, cheaply_decoded, recognise
from webnn_server.ops.schedules.tiling import Decoding, is_staged, panel_vec4s
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.sizes import is_fixed
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

DEPTH_RANK = 3
# Padding, and scales repeated for each column, may make a narrow weight this much larger.
MOST_PACKING_GROWTH = 1.125
# A factor that is no constant is packed on every compute only between these bounds.
LEAST_REPACKING_ROWS = 128
CACHED_FLOATS = 1 << 18
MOST_REPACKED_FLOATS = 1 << 24
_UNSIGNED = {4: DataType.UINT4, 8: DataType.UINT8}


@dataclass(frozen=True)
class Placed:
    """A factor as strides into a value: the dimensions that make up each of its axes."""

    buffer: Value
    offset: int
    axes: list[tuple[StridedDimension, ...]]
    # The rest is the right factor's, under the names that `contraction.wgsl` gives them.
    parameters: Mapping[str, int] = field(default_factory=dict)
    tables: Mapping[str, Value] = field(default_factory=dict)
    decoding: Decoding | None = None
    is_stored: bool = True  # or else it is an expression, which the kernel computes


def _in_place(factor: Value) -> Placed | None:
    """Describe a factor whose last axis can be loaded by vec4s where it already lies."""
    buffer, layout = factor, Layout.of(factor.shape, contiguous_strides(factor.shape))
    if isinstance(factor, View) and is_plain_view(factor):
        buffer, layout = factor.source, factor.layout
    axes = layout.split(factor.shape) if layout.keeps_vec4s else None
    if axes is None or len(axes[-1]) > DEPTH_RANK or any(len(axis) > 1 for axis in axes[:-2]):
        return None
    return Placed(buffer, layout.offset, axes)


def _in_order(value: Value) -> Placed:
    strides = contiguous_strides(value.shape)
    return Placed(value, 0, [(dimension,) for dimension in zip(value.shape, strides, strict=True)])


def place_left(a: Value) -> Placed:
    """Describe where the kernel finds the left factor, which is copied if it cannot be read in
    place.
    """
    padded = packing_of(a, pad_to_multiple(a, {a.rank - 1: 4}))
    placed = _in_place(padded) or _in_order(copy(padded))
    if not placed.buffer.must_fuse:
        stored(placed.buffer)
    return placed


def _panels(target: Target, b: Value, run: int = 1) -> Value:
    """Rearrange [..., depth, columns] as [..., panel, depth / run, column, run].

    Panel by panel, a workgroup reads one stretch of memory.
    """
    *batch, _, columns = b.shape
    vec4s, n = ceil_div(columns, 4), len(batch)
    panels = ceil_div(vec4s, panel_vec4s(target))
    width = 4 * (ceil_div(vec4s, panels) if is_fixed(vec4s) else panel_vec4s(target))
    padded = pad_to_multiple(b, {n: run, n + 1: width})
    cut = reshape(padded, (*batch, padded.shape[n] // run, run, padded.shape[-1] // width, width))
    return transpose(cut, (*range(n), n + 2, n, n + 3, n + 1))


def _by_panels(packed: Value) -> Placed:
    """Describe a stored right factor of the shape [..., panel, depth, column]."""
    *batch, ((_, stride),), depth, columns = _in_order(packed).axes
    parameters = {"b_panel_vec4s": packed.shape[-1] // 4, "b_panel_stride": stride // 4}
    return Placed(packed, 0, [*batch, depth, columns], parameters)


def _as_one_panel(placed: Placed) -> Placed:
    return replace(placed, parameters={"b_panel_vec4s": 1, "b_panel_stride": 1})


def _find_blocks(weight: NarrowWeight) -> tuple[int, int] | None:
    """Return an axis along which the weight's blocks are whole vec4s, and their length."""
    levels, *parameters = weight.parts
    for axis in (levels.rank - 2, levels.rank - 1):
        size = levels.shape[axis]
        length = math.gcd(size, *(steady_run(parameter, axis) for parameter in parameters))
        if length % 4 == 0 or length == size:
            return axis, length
    return None


def _table(target: Target, parameter: Value, axis: int, length: int) -> Value:
    """Pack a scale or a zero point as [..., panel, block, column], or as [..., block, depth, 1]."""
    shape = replace_axis(parameter.shape, axis, parameter.shape[axis] // length)
    last = parameter.rank - 1
    sampled = crop(
        parameter, [0] * len(shape), shape, replace_axis((1,) * len(shape), axis, length)
    )
    if axis == last:
        lines = pad_to_multiple(flipped(sampled), {last: 4})
        return reshape(lines, (*lines.shape, 1))
    panels = _panels(target, sampled)
    return reshape(panels, panels.shape[:-1])


def _unsigned(levels: Value) -> Value:
    """Shift signed levels or zero points to unsigned ones, so that one kernel serves both."""
    data_type = levels.data_type
    if not data_type.is_signed:
        return levels
    moved = add(as_words(levels), -data_type.bounds[0])
    return invoke("i32_to_u32", _UNSIGNED[data_type.bits], moved)


def _whole_words(panels: Value) -> Value | None:
    """Return the same bits as words, if each word lies whole in a constant.

    They pack far quicker.
    """
    if not (isinstance(panels, View) and is_plain_view(panels)):
        return None
    source, run, layout = panels.source, panels.shape[-1], panels.layout
    *outer, (size, stride) = layout.dimensions
    counts = (layout.offset, size, source.size, *(step for _, step in outer))
    is_in_memory = isinstance(source, Source | Computed)
    if not is_in_memory or stride != 1 or any(count % run for count in counts):
        return None
    words = memory_words(source)
    sizes, strides = zip(*outer, (size // run, run), strict=True)
    moved = strided(words, sizes, [step // run for step in strides], layout.offset // run)
    return reshape(moved, panels.shape[:-1])


def _words(target: Target, weight: NarrowWeight) -> Value:
    """Return the levels by panels, each word holding a run of depth in one column."""
    levels, axis = weight.levels, weight.levels.rank - 2
    if weight.zero is not None and levels.shape[axis] % 4:  # padding must decode to 0
        depth, levels = levels.shape[axis], pad_to_multiple(levels, {axis: 4})
        zero = pad(weight.zero, [0] * levels.rank, [0] * axis + [-depth % 4, 0], mode="edge")
        levels = choose(test("less", coordinate(levels.shape, axis), depth), levels, zero)
    bits = levels.data_type.bits
    levels = pad_to_multiple(levels, {axis: max(4, run := 32 // bits)})
    if (words := _whole_words(_panels(target, levels, run))) is None:
        panels = _panels(target, _unsigned(levels), run)
        return Computed(DataType.UINT32, panels.shape[:-1], [map_stage(panels)])
    if levels.data_type.is_signed:
        words = call("flip_bits", words, sum(1 << at for at in range(bits - 1, 32, bits)))
    return Computed(DataType.UINT32, words.shape, [map_stage(words)])


def _pack_narrow(target: Target, weight: NarrowWeight) -> Placed | None:
    """Pack a narrow weight for the kernels to decode.

    Return None if its blocks end inside vec4s, or if the packing would waste too much.
    """
    if (blocks := _find_blocks(weight)) is None:
        return None
    (axis, length), levels = blocks, weight.levels
    if weight.offset is not None and levels.shape[-2] % 4:  # no level would pad with 0
        return None
    words, tables = _words(target, weight), {}
    if weight.zero is not None and not isinstance(weight.zero, Literal):
        tables["b_zero"] = copy(_unsigned(_table(target, weight.zero, axis, length)))
    for name, floats in (("b_scale", weight.scale), ("b_offsets", weight.offset)):
        if floats is not None:
            tables[name] = copy(_table(target, floats, axis, length))
    held = [words, *tables.values()]
    most = MOST_PACKING_GROWTH * sum(part.data_bytes for part in weight.parts)
    if sum(value.buffer_bytes for value in held) > most + SMALL_CONSTANT_BYTES:
        return None
    for value in held:
        stored(packing_of(levels, value))
    if isinstance(weight.zero, Literal):
        tables["b_zero"] = fill(
            DataType.UINT32, weight.zero.bits - levels.data_type.bounds[0], (4,)
        )

    across, block_vec4s = axis == levels.rank - 1, ceil_div(length, 4)
    placed, bits = _by_panels(words), levels.data_type.bits
    table, panel = held[-1].shape[-3:], placed.parameters["b_panel_vec4s"]
    parameters = {
        "b_matrix_stride": math.prod(words.shape[-3:]) // 4,
        "table_matrix_stride": math.prod(table) // 4,
        "table_depth_stride": 1 if across else panel,
        "table_column_stride": math.prod(table[1:]) // 4,
        "block_depth": 1 if across else block_vec4s,
        "block_columns": block_vec4s,  # used only if the blocks run across
    }
    decoding = Decoding(
        bits,
        scale_bits=weight.scale.data_type.bits if weight.scale else None,
        offset_bits=weight.offset.data_type.bits if weight.offset else None,
        rounds=weight.rounds,
        across=across,
    )
    return Placed(words, 0, placed.axes, {**placed.parameters, **parameters}, tables, decoding)


def _gains_by_panels(target: Target, b: Value, rows: int) -> bool:
    """Return whether a right factor is worth packing.

    Read in place, a large one makes each tile of rows jump through more memory than a cache holds.
    """
    if b.is_constant:
        return True
    if is_staged(target) or not is_fixed(*b.shape):
        return False
    is_large = b.shape[-2] * b.shape[-1] >= CACHED_FLOATS and b.size <= MOST_REPACKED_FLOATS
    return is_large and rows >= LEAST_REPACKING_ROWS


def _place_right(target: Target, b: Value, packs: bool) -> Placed:
    whole_vec4s = {b.rank - 2: 4, b.rank - 1: 4}
    if b.grows:
        if (weight := recognise(b)) and (placed := _pack_narrow(target, weight)):
            return placed
        # Left unstored, the expression becomes part of the kernel.
        decoded = _in_order(pad_to_multiple(cheaply_decoded(b), whole_vec4s))
        return replace(_as_one_panel(decoded), is_stored=False)
    placed = None if packs else _in_place(pad_to_multiple(b, whole_vec4s))
    if placed and len(placed.axes[-1]) == len(placed.axes[-2]) == 1:
        stored(placed.buffer)
        return _as_one_panel(placed)
    panels = _panels(target, pad_to_multiple(b, {b.rank - 2: 4}))
    return _by_panels(stored(packing_of(b, copy(reshape(panels, panels.shape[:-1])))))


def place_right(target: Target, b: Value, rows: int) -> Placed:
    """Describe where the kernel finds the right factor, packing it if that pays.

    Products that reach one value by the same views and casts share its packing.
    """
    root, route = b, []
    while isinstance(root, View | FunctionCall) and len(root.inputs) == 1:
        step = root.layout if isinstance(root, View) else root.function
        route.append((root.data_type, root.shape, step))
        root = root.inputs[0]
    packs = _gains_by_panels(target, b, rows)
    key = packs, *route
    if key not in root.packings:
        root.packings[key] = _place_right(target, b, packs)
    placed: Placed = root.packings[key]
    return placed
