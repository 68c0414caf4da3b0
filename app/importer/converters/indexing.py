"""Gathers, scatters and Unique."""

import math
from dataclasses import replace

import numpy as np

from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.rules import outside
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, concat, emit, emit_many, where
from webnn_server.ops.shapes import along_axis, replace_axis
from webnn_server.ops.sizes import MAX_DIMENSION, is_fixed, same_shape
from webnn_server.ops.tensor import DataType, Shape


def positions(like: OnnxValue, shape: Shape, axis: int) -> OnnxValue:
    """Return 0, 1, 2, … along one axis of `shape`, typed as `like` and shaped to broadcast."""
    if is_fixed(shape[axis]):
        return like.like(np.arange(shape[axis])).along(axis, len(shape))
    counted = emit("range", 0, like.draft.sizes(shape[axis]), 1).cast(like.data_type)
    return counted.reshape(*along_axis(len(shape), axis, shape[axis]))


def diagonals(x: OnnxValue) -> OnnxValue:
    """Return each element's column minus its row, over the last two axes."""
    rows, columns = (positions(x.draft.sizes(0), x.shape[-2:], axis) for axis in (0, 1))
    return columns - rows


@converts("Gather")
def gather(site: Site, x: OnnxValue, indices: OnnxValue, *, axis: int = 0) -> OnnxValue:
    axis %= x.rank
    if indices.array is not None and indices.size == 1:  # a slice is a view, and costs nothing
        index, length = indices.array.item(), x.shape[axis]
        if not is_fixed(length) or -length <= index < length:
            one = x.narrow(axis, index + length if index < 0 else index, 1)
            return one.reshape(*replace_axis(x.shape, axis, *indices.shape))
    return emit("gather", x, indices, axis=axis)


@converts("GatherElements")
def gather_elements(site: Site, x: OnnxValue, indices: OnnxValue, *, axis: int = 0) -> OnnxValue:
    for other in range(x.rank):  # ONNX lets the indices cover only a corner of the data
        if other != axis % x.rank:
            x = x.narrow(other, 0, indices.shape[other])
    return emit("gatherElements", x, indices, axis=axis % x.rank)


@converts("GatherND")
def gather_nd(site: Site, x: OnnxValue, indices: OnnxValue, *, batch_dims: int = 0) -> OnnxValue:
    require_fixed(indices.shape[-1])
    column = (*indices.shape[:-1], 1)
    if not same_shape(x.shape[:batch_dims], indices.shape[:batch_dims]):
        # ONNX Runtime shares the slices out among the batches in order, whatever their axes.
        count, slices = math.prod(x.shape[:batch_dims]), math.prod(column)
        batch = positions(indices, (slices,), 0) / (slices // count)
        indices = concat([batch.reshape(*column), indices], indices.rank - 1)
        return emit("gatherND", x.reshape(count, *x.shape[batch_dims:]), indices)
    batches = [positions(indices, column, axis).expand(column) for axis in range(batch_dims)]
    return emit("gatherND", x, concat([*batches, indices], indices.rank - 1))


_WITH_REDUCTION = "With a `reduction`, needs the extension `scatterReduce`."


@converts("ScatterElements", note=_WITH_REDUCTION)
def scatter_elements(
    site: Site,
    x: OnnxValue,
    indices: OnnxValue,
    updates: OnnxValue,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> OnnxValue:
    axis %= x.rank
    if indices.is_empty:
        return x
    if same_shape(replace_axis(indices.shape, axis), replace_axis(x.shape, axis)):
        if reduction == "none":
            return emit("scatterElements", x, indices, updates, axis=axis)
        # PyTorch spells adding whole rows so, and sorting the rows is far less work.
        rows = (indices.arguments_of("expand") or {}).get("input", indices)
        if axis == 0 and same_shape(rows.shape, along_axis(x.rank, 0, indices.shape[0])):
            return scatter_nd(site, x, rows.reshape(-1, 1), updates, reduction=reduction)
    columns = (
        (indices if other == axis else positions(indices, indices.shape, other))
        .expand(indices.shape)
        .reshape(-1, 1)
        for other in range(x.rank)
    )
    return scatter_nd(site, x, concat(columns, 1), updates.reshape(-1), reduction=reduction)


def _scatter_mean(x: OnnxValue, indices: OnnxValue, updates: OnnxValue) -> OnnxValue:
    """Average each element with the updates to its place. Integers round down."""
    wide = DataType.UINT64 if x.dtype.kind == "u" else DataType.INT64
    wide = DataType.FLOAT32 if x.data_type.is_float else wide
    slots = x.shape[: indices.shape[-1]]
    ones = (x.draft.filled(np.ones((), np.int32), shape) for shape in (slots, indices.shape[:-1]))
    counts = emit("scatterReduce", next(ones), indices, next(ones)).cast(wide)
    counts = counts.reshape(*slots, *(1,) * (x.rank - len(slots)))
    sums = emit("scatterReduce", x.cast(wide), indices, updates.cast(wide))
    if not wide.is_float:
        sums -= emit("modulusFloor", sums, counts)
    return (sums / counts).cast(x.data_type)


@converts("ScatterND", note=_WITH_REDUCTION)
def scatter_nd(
    site: Site, x: OnnxValue, indices: OnnxValue, updates: OnnxValue, *, reduction: str = "none"
) -> OnnxValue:
    require_fixed(indices.shape[-1])
    if updates.is_empty:
        return x
    if reduction == "none":
        return emit("scatterND", x, indices, updates)
    if reduction == "mean":
        return _scatter_mean(x, indices, updates)
    if x.dtype == bool:  # a sum of truths is their "or"
        reduction = {"add": "max"}.get(reduction, reduction)
    return emit("scatterReduce", x, indices, updates, reduction=reduction)


@converts("TensorScatter")
def tensor_scatter(
    site: Site,
    cache: OnnxValue,
    update: OnnxValue,
    starts: OnnxValue | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> OnnxValue:
    axis %= cache.rank
    starts = starts or site.draft.constant(np.zeros(1, np.int64))
    places = starts.along(0, cache.rank) + positions(starts, update.shape, axis)
    if mode == "circular":
        places -= places / cache.shape[axis] * cache.shape[axis]
    return emit("scatterElements", cache, places.expand(update.shape), update, axis=axis)


@converts("OneHot", sized="depth")
def one_hot(
    site: Site, indices: OnnxValue, depth: OnnxValue, values: OnnxValue, *, axis: int = -1
) -> OnnxValue:
    [count] = depth.elements() if depth.array is not None else depth.cast(DataType.INT64).elements()
    count = int(count) if is_fixed(count) else count
    site.draft.rules.require_size(count, 1, MAX_DIMENSION, outside("depth"))
    axis %= indices.rank + 1
    shape = (*indices.shape[:axis], count, *indices.shape[axis:])
    indices = indices.cast(DataType.INT64).reshape(*shape[:axis], 1, *shape[axis + 1 :])
    indices = where(indices < 0, indices + shape[axis], indices)
    is_hot = emit("equal", indices, positions(indices, shape, axis))
    return where(is_hot, values.narrow(0, 1, 1), values.narrow(0, 0, 1))


@converts("ReverseSequence")
def reverse_sequence(
    site: Site, x: OnnxValue, lengths: OnnxValue, *, batch_axis: int = 1, time_axis: int = 0
) -> OnnxValue:
    times, lengths = positions(lengths, x.shape, time_axis), lengths.along(batch_axis, x.rank)
    places = where(times < lengths, lengths - times - 1, times)
    return emit("gatherElements", x, places.expand(x.shape), axis=time_axis)


@converts(
    "Unique",
    note="Needs the extension `unique`. As outputs of the model, indices and counts are uint32.",
)
def unique(
    site: Site, x: OnnxValue, *, axis: int | None = None, sorted: int = 1
) -> list[OnnxValue]:
    results = emit_many("unique", len(site.shapes), x, axis=axis, sorted=bool(sorted))
    return [
        replace(y.cast(DataType.INT64), as_output=None if at == 2 else y) if at else y
        for at, y in enumerate(results)
    ]
