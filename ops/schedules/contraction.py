"""The tiled matrix product behind matmul, gemm, convolution and the recurrent operators."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from webnn_server.ops.ir.arithmetic import copy, mul
from webnn_server.ops.ir.layout import Dimension, Layout, contiguous_strides
from webnn_server.ops.ir.nodes import Computed, Read, Stage, Value, View
from webnn_server.ops.ir.views import fill, is_plain_view, narrow, reshape, stored, transpose
from webnn_server.ops.ir.windows import pad_to_multiple
from webnn_server.ops.schedules.reduction import reduce_axes
from webnn_server.ops.schedules.tiling import choose_tiling
from webnn_server.ops.shapes import broadcast_shapes
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders.counting import ceil_div, round_up
from webnn_server.shaders.target import Target

DEPTH_RANK = 3
# Shaders are written for at least these ranks, so that most products share them.
USUAL_BATCH_RANK = 2
USUAL_ROW_RANK = 3


@dataclass(frozen=True)
class _InPlace:
    """An operand as strides into a buffer: the dimensions that make up each of its axes."""

    buffer: Value
    offset: int
    axes: list[tuple[Dimension, ...]]


def _in_place(operand: Value, batch_rank: int) -> _InPlace | None:
    """Describe an operand whose last axis can be loaded by quads where it already lies."""
    buffer, layout = operand, Layout.of(operand.shape, contiguous_strides(operand.shape))
    if isinstance(operand, View) and is_plain_view(operand):
        buffer, layout = operand.source, operand.layout
    axes = layout.split(operand.shape) if layout.keeps_quads else None
    if axes is None or len(axes[-1]) > DEPTH_RANK or any(len(a) > 1 for a in axes[:batch_rank]):
        return None
    return _InPlace(buffer, layout.offset, axes)


def _packed(operand: Value) -> _InPlace:
    strides = contiguous_strides(operand.shape)
    axes: list[tuple[Dimension, ...]] = [(d,) for d in zip(operand.shape, strides, strict=True)]
    return _InPlace(copy(operand), 0, axes)


def _place_b(b: Value, width: int) -> tuple[_InPlace, int]:
    """Also returns the distance between panels, the columns that one workgroup reads."""
    *batch, depth, columns = b.shape
    if not b.is_constant:
        placed = _in_place(pad_to_multiple(b, {b.rank - 2: 4, b.rank - 1: 4}), len(batch))
        if placed and len(placed.axes[-1]) == len(placed.axes[-2]) == 1:
            return placed, width
    # Panel by panel, a workgroup reads one run of memory. For a constant this happens once.
    width = min(width, round_up(columns, 4))
    padded = pad_to_multiple(b, {b.rank - 2: 4, b.rank - 1: width})
    depth = padded.shape[-2]
    panels = reshape(padded, (*batch, depth, padded.shape[-1] // width, width))
    n = len(batch)
    packed = _packed(transpose(panels, (*range(n), n + 1, n, n + 2)))
    return _InPlace(packed.buffer, 0, packed.axes[:n] + packed.axes[-2:]), depth * width


def _named(prefix: str, numbers: Sequence[int], rank: int, filler: int) -> dict[str, int]:
    padded = [filler] * (rank - len(numbers)) + list(numbers)
    return {f"{prefix}{index}": number for index, number in enumerate(padded)}


def _dimension_parameters(
    group: str, owner: str, dimensions: Sequence[Dimension], rank: int
) -> dict[str, int]:
    sizes = _named(f"{group}_size", [size for size, _ in dimensions], rank, 1)
    strides = [stride // 4 for _, stride in dimensions]
    return sizes | _named(f"{owner}_{group}_stride", strides, rank, 0)


def _batch_dimensions(operand: _InPlace, batch: Shape) -> list[Dimension]:
    return [
        (size, axis[0][1] if axis and axis[0][0] > 1 else 0)
        for size, axis in zip(batch, operand.axes, strict=False)
        if size > 1
    ]


def _tiled_product(target: Target, a: Value, b: Value, batch: Shape) -> Value:
    rows, columns, batches = a.shape[-2], b.shape[-1], math.prod(batch)
    tiling = choose_tiling(target, rows, columns, batches * rows * columns * a.shape[-1])
    a = pad_to_multiple(a, {a.rank - 1: 4})
    left = _in_place(a, len(batch)) or _packed(a)
    width = tiling.quads * 4
    if width not in b.packings:
        b.packings[width] = _place_b(b, width)
    right, panel_stride = b.packings[width]

    depth, quads = a.shape[-1] // 4, ceil_div(columns, 4)
    row_tiles, panels = ceil_div(rows, tiling.rows), ceil_div(quads, tiling.quads)
    split_depth = tiling.split_depth(target, depth, batches * row_tiles * panels)
    splits = ceil_div(depth, split_depth)
    *outer_depth, (inner_depth, _) = left.axes[-1]
    a_batch, b_batch = _batch_dimensions(left, batch), _batch_dimensions(right, batch)
    batch_rank = max(len(a_batch), USUAL_BATCH_RANK)
    row_rank = max(len(left.axes[-2]), USUAL_ROW_RANK)
    stage = Stage(
        tiling.template,
        threads=splits * batches * row_tiles * panels * tiling.workgroup_size,
        reads={
            "a": Read(stored(left.buffer), quads=True),
            "b": Read(stored(right.buffer), quads=True),
        },
        stores="vec4<f32>",
        parameters={
            "rows": rows,
            "columns": quads,
            "depth": depth,
            "batches": batches,
            "row_tiles": row_tiles,
            "panels": panels,
            "split_depth": split_depth,
            "a_offset": left.offset // 4,
            "b_offset": right.offset // 4,
            "b_panel_stride": panel_stride // 4,
            "b_depth_stride": right.axes[-2][0][1] // 4,
            **_dimension_parameters("batch", "a", a_batch, batch_rank),
            **_dimension_parameters("batch", "b", b_batch, batch_rank),
            **_dimension_parameters("row", "a", left.axes[-2], row_rank),
            **_dimension_parameters(
                "depth", "a", [*outer_depth, (inner_depth // 4, 4)], DEPTH_RANK
            ),
        },
        constants={
            "tile_rows": tiling.rows,
            "tile_quads": tiling.quads,
            "quads": tiling.quads // tiling.workgroup_size,
            "share": tiling.shares_rows,
            "batch_rank": batch_rank,
            "row_rank": row_rank,
        },
        workgroup_size=tiling.workgroup_size,
        multiplications=batches * rows * quads * depth * 16,
    )
    partial = Computed(DataType.FLOAT32, (splits, *batch, rows, quads * 4), [stage])
    total = reshape(reduce_axes(target, "add", partial, [0]), partial.shape[1:])
    return narrow(total, total.rank - 1, 0, columns)


def matmul(target: Target, a: Value, b: Value) -> Value:
    """[..., rows, depth] times [..., depth, columns] in float32; the leading axes broadcast."""
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    if not a.size or not b.size:
        return fill(DataType.FLOAT32, 0, shape)
    if math.prod(b.shape[:-2]) == 1:  # one matrix serves every batch, so they are just more rows
        a, b = reshape(a, (a.size // a.shape[-1], a.shape[-1])), reshape(b, b.shape[-2:])
        batch = ()
    a, b = (reshape(x, (1,) * (len(batch) + 2 - x.rank) + x.shape) for x in (a, b))
    if b.shape[-1] == 1:  # a tile would be nearly all padding
        products = mul(a, reshape(b, (*b.shape[:-2], 1, a.shape[-1])))
        return reshape(reduce_axes(target, "add", products, [a.rank - 1]), shape)
    return reshape(_tiled_product(target, a, b, batch), shape)
