"""The tiled matrix product behind matmul, gemm, convolution and the recurrent operators."""

import math
from collections.abc import Sequence

from webnn_server.ops.ir.arithmetic import mul
from webnn_server.ops.ir.layout import StridedDimension
from webnn_server.ops.ir.nodes import (
    ANY_EPILOGUE,
    CHEAP_EPILOGUE,
    Computed,
    Stage,
    StageInput,
    Value,
)
from webnn_server.ops.ir.views import fill, flipped, narrow, reshape, stored, underlying
from webnn_server.ops.schedules.factors import DEPTH_RANK, Placed, place_left, place_right
from webnn_server.ops.schedules.grouping import Grouping
from webnn_server.ops.schedules.reduction import reduce_axes
from webnn_server.ops.schedules.rows import NormalizedRow
from webnn_server.ops.schedules.tiling import (
    ProductShape,
    choose_split,
    choose_tiling,
    is_staged,
    panel_vec4s,
)
from webnn_server.ops.shapes import broadcast_shapes
from webnn_server.ops.sizes import is_below, is_multiple, same, smaller
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

# Shaders are written for at least these ranks, so that most products share them.
USUAL_BATCH_RANK = 2
USUAL_ROW_RANK = 3
# A product with fewer columns computes the norm before it: on a software driver, and on a GPU.
MOST_NORMALIZING_COLUMNS = 1 << 12, 1 << 15
SETUP_DEPTH = 2  # starting and storing a tile takes as long as this many vec4s of depth


def _named(prefix: str, numbers: Sequence[int], rank: int, filler: int) -> dict[str, int]:
    padded = [filler] * (rank - len(numbers)) + list(numbers)
    return {f"{prefix}{index}": number for index, number in enumerate(padded)}


def _dimension_parameters(
    group: str, owner: str, dimensions: Sequence[StridedDimension], rank: int
) -> dict[str, int]:
    sizes = _named(f"{group}_size", [size for size, _ in dimensions], rank, 1)
    strides = [stride // 4 for _, stride in dimensions]
    return sizes | _named(f"{owner}_{group}_stride", strides, rank, 0)


def _batch_dimensions(operand: Placed, batch: Shape) -> list[StridedDimension]:
    return [
        (size, axis[0][1] if axis and not same(axis[0][0], 1) else 0)
        for size, axis in zip(batch, operand.axes, strict=False)
        if not same(size, 1)
    ]


def _norm_to_take(target: Target, row: Value, right: Placed, columns: int) -> NormalizedRow | None:
    """Return the norm that gives the single row of a product, if its kernel should compute that."""
    norm = underlying(row)
    if not isinstance(norm, NormalizedRow) or not right.is_stored:
        return None
    # Every workgroup repeats the norm, which only a GPU does side by side.
    most_columns = MOST_NORMALIZING_COLUMNS[is_staged(target)]
    bindings = 3 + sum(
        target.segments(x.buffer_bytes) for x in (right.buffer, *right.tables.values())
    )
    return norm if is_below(columns, most_columns) and bindings <= target.max_bindings else None


def _tiled_product(
    target: Target,
    a: Value,
    b: Value,
    batch: Shape,
    large_epilogue: int = 0,
    grouping: Grouping | None = None,
) -> Value:
    rows, columns, batches = a.shape[-2], b.shape[-1], math.prod(batch)
    right = place_right(target, b, grouping.usual_rows if grouping else rows)
    is_one_row = same(batches * rows, 1) and not grouping
    norm = _norm_to_take(target, a, right, columns) if is_one_row else None
    left = place_left(reshape(stored(norm.row), a.shape) if norm else a)
    depth, vec4s = ceil_div(a.shape[-1], 4), ceil_div(columns, 4)
    *outer_depth, (inner_depth, _) = left.axes[-1]
    run = math.gcd(inner_depth // 4, right.parameters["block_depth"]) if right.decoding else 1
    multiplications = batches * rows * columns * a.shape[-1]
    is_windowed = bool(outer_depth)
    product = ProductShape(
        batches, rows, vec4s, depth, multiplications, right.decoding, run, is_windowed
    )
    if grouping:  # it is tiled like a batch with a product for each group that has rows
        product = product._replace(batches=smaller(rows, grouping.count), rows=grouping.usual_rows)
    tiling = choose_tiling(target, product)
    row_tiles, panels = ceil_div(rows, tiling.rows), ceil_div(vec4s, tiling.vec4s)
    reads = {"unnormalized" if norm else "a": StageInput(left.buffer, as_vec4=True)}
    for name, value in {"b": right.buffer, **right.tables}.items():
        elements = value.size * product.batches // grouping.count if grouping else None
        reads[name] = StageInput(value, as_vec4=True, elements=elements)
    if grouping:
        reads["tiles"] = StageInput(grouping.tiles(target, tiling.rows), as_vec4=True)
        row_tiles = reads["tiles"].value.shape[0]
    tiled_rows = row_tiles * tiling.rows if grouping else rows
    tiles = batches * row_tiles * panels
    split_depth = choose_split(target, product, tiling, b.data_bytes if b.grows else 0)
    splits = 1 if split_depth >= depth else ceil_div(depth, split_depth)
    a_batch, b_batch = (
        _batch_dimensions(factor, (grouping.count,) if grouping else batch)
        for factor in (left, right)
    )
    batch_rank = max(len(a_batch), USUAL_BATCH_RANK)
    row_rank = max(len(left.axes[-2]), USUAL_ROW_RANK)
    is_one_subgroup = tiling.workgroup_size == target.subgroup_size
    prefetches = target.gains_by_prefetching and is_one_subgroup and right.is_stored
    # A large tile of floats stays general, so that one shader serves a whole network.
    is_specialised = bool(right.decoding) or tiling.rows == 1
    usual_panel = panel_vec4s(target)
    # A thread of a thin product does so little that dividing by a parameter would show.
    fixes_panel = tiling.is_thin and right.parameters["b_panel_vec4s"] == usual_panel
    stage = Stage(
        tiling.template,
        threads=splits * tiles * tiling.workgroup_size,
        reads=reads | (norm.reads() if norm else {}),
        stores="vec4<f32>",
        parameters={
            "rows": rows,
            "columns": vec4s,
            "depth": depth,
            "batches": batches,
            "row_tiles": row_tiles,
            "panels": panels,
            "split_depth": split_depth,
            "a_offset": left.offset // 4,
            "b_offset": right.offset // 4,
            "b_depth_stride": right.axes[-2][0][1] // 4,
            **right.parameters,
            **_dimension_parameters("batch", "a", a_batch, batch_rank),
            **_dimension_parameters("batch", "b", b_batch, batch_rank),
            **_dimension_parameters("row", "a", left.axes[-2], row_rank),
            **_dimension_parameters(
                "depth", "a", [*outer_depth, (inner_depth // 4, 4)], DEPTH_RANK
            ),
        },
        constants={
            "tile_rows": tiling.rows,
            "tile_vec4s": tiling.vec4s,
            "vec4s": tiling.vec4s // tiling.workgroup_size,
            "share": tiling.share,
            "band": tiling.band,
            "skips": tiling.skips,
            "steps": tiling.steps,
            "spread": tiling.spread,
            "slices": tiling.slices,
            "spans_block": tiling.steps == right.parameters.get("block_depth"),
            "walks_windows": is_windowed or not is_specialised,
            "panel_vec4s": usual_panel if fixes_panel else None,
            "prefetches": prefetches,
            "grouping": grouping and ("sorted" if grouping.order else "unsorted"),
            "normalizes": norm is not None,
            "is_one_subgroup": is_one_subgroup,
            "fuses": tiling.fuses,
            "straddles": tiling.straddles,
            "decoding": right.decoding,
            "scales_sums": tiling.scales_sums(right.decoding),
            "batch_rank": batch_rank,
            "row_rank": row_rank,
        },
        workgroup_size=tiling.workgroup_size,
        multiplications=batches
        * panels
        * tiling.computed_rows(tiled_rows)
        * tiling.vec4s
        * (depth + SETUP_DEPTH)
        * 16,
        reloads=batches * panels * depth * tiling.loads(tiled_rows),
        result_vec4s=vec4s,
        epilogue_cost=ANY_EPILOGUE if tiling.rows == 1 or is_staged(target) else large_epilogue,
    )
    width = columns if is_multiple(columns, 4) else vec4s * 4
    partial = Computed(DataType.FLOAT32, (splits, *batch, rows, width), [stage])
    total = reshape(reduce_axes(target, "add", partial, [0]), partial.shape[1:])
    return narrow(total, total.rank - 1, 0, columns)


def grouped_matmul(target: Target, a: Value, b: Value, grouping: Grouping) -> Value:
    """Multiply each row of [rows, depth] by its group's matrix in [groups, depth, columns]."""
    rows = reshape(grouping.sorted(a), (1, *a.shape))
    product = _tiled_product(target, rows, b, (1,), grouping=grouping)
    return grouping.unsorted(reshape(product, product.shape[1:]))


def matmul(target: Target, a: Value, b: Value, *, is_convolution: bool = False) -> Value:
    """Multiply [..., rows, depth] by [..., depth, columns] in float32.

    The leading axes broadcast.
    """
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    if not a.size or not b.size:
        return fill(DataType.FLOAT32, 0, shape)
    if a.grows and not b.grows:  # the kernels decode only their right factor
        return flipped(matmul(target, flipped(b), flipped(a)))
    if math.prod(b.shape[:-2]) == 1:  # one matrix serves every batch, so they are just more rows
        a, b = reshape(a, (a.size // a.shape[-1], a.shape[-1])), reshape(b, b.shape[-2:])
        batch = ()
    a, b = (reshape(x, (1,) * (len(batch) + 2 - x.rank) + x.shape) for x in (a, b))
    if b.shape[-1] == 1:  # a tile would be nearly all padding
        products = mul(a, reshape(b, (*b.shape[:-2], 1, a.shape[-1])))
        return reshape(reduce_axes(target, "add", products, [a.rank - 1]), shape)
    # Each epilogue makes a new shader, and a software driver compiles a large tile slowly. That
    # pays only for a convolution, whose result is large beside its arithmetic.
    return reshape(_tiled_product(target, a, b, batch, CHEAP_EPILOGUE * is_convolution), shape)
