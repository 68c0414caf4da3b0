"""Operators that only move elements."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from webnn_server.app.importer.converters.indexing import diagonals, positions
from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, concat, emit, emit_many, require, where
from webnn_server.ops.shapes import broadcast_shapes, other_than_one, replace_axis
from webnn_server.ops.sizes import (
    MAX_DIMENSION,
    apply,
    bounds,
    depends_on_data,
    is_fixed,
    larger,
    may_equal,
    same,
    smaller,
)
from webnn_server.ops.tensor import Array, DataType
from webnn_server.shaders.counting import ceil_div


def _reshape_as_read(
    site: Site, x: OnnxValue, shape: OnnxValue, *, copies_zeros: bool
) -> OnnxValue:
    """Reshape to sizes from the data, any of which may turn out to be 0 or -1."""
    if copies_zeros:
        own = (*x.shape, *[0] * shape.size)[: shape.size]
        shape = where(emit("equal", shape, 0), x.draft.sizes(own), shape)
    is_rest = emit("equal", shape, -1)
    rests = sum(is_rest.cast(DataType.INT64).elements())
    site.draft.rules.require_size(rests, 0, 1, "shape has {value} sizes of -1; allowed: one")
    others = math.prod(where(is_rest, shape.like(1), shape).elements())
    rest = x.draft.sizes(x.size // larger(others, 1))
    return emit("reshapeDynamic", x, where(is_rest, rest, shape))


@converts("Reshape", sized="shape")
def reshape(site: Site, x: OnnxValue, shape: OnnxValue, *, allowzero: int = 0) -> OnnxValue:
    """Convert Reshape. An open size that turns out to be 0 means 0, as exporters intend."""
    if any(depends_on_data(size) and bounds(size)[0] < 0 for size in shape.elements()):
        return _reshape_as_read(site, x, shape, copies_zeros=not allowzero)
    sizes = enumerate(shape.elements())
    return x.reshape(*(x.shape[at] if same(n, 0) and not allowzero else n for at, n in sizes))


@converts("Squeeze", fixed="axes", note="Without `axes`, the input's sizes must be fixed.")
def squeeze(site: Site, x: OnnxValue, axes: Array | None = None) -> OnnxValue:
    if is_fixed(*x.shape):
        return x.reshape(*site.shape)
    if axes is None:
        require_fixed(*(size for size in x.shape if may_equal(size, 1)))
        return x.reshape(*(size for size in x.shape if size != 1))
    return emit("squeeze", x, axes=np.unique(axes % x.rank))


@converts("Unsqueeze", fixed="axes")
def unsqueeze(site: Site, x: OnnxValue, axes: Array) -> OnnxValue:
    return x.reshape(*site.shape)


@converts("Flatten")
def flatten(site: Site, x: OnnxValue, *, axis: int = 1) -> OnnxValue:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@converts("Expand", sized="shape")
def expand(site: Site, x: OnnxValue, shape: OnnxValue) -> OnnxValue:
    wanted = shape.elements()
    sizes = list(broadcast_shapes(x.shape, tuple(wanted)))
    for at in range(-min(x.rank, len(wanted)), 0):
        if not (same(sizes[at], x.shape[at]) or same(sizes[at], wanted[at])):
            # The wanted size wins, so that a call whose two sizes clash is refused.
            sizes[at] = apply(other_than_one, wanted[at], x.shape[at], limits=(0, MAX_DIMENSION))
    return x.expand(sizes)


@converts("Tile", sized="repeats")
def tile(site: Site, x: OnnxValue, repeats: OnnxValue) -> OnnxValue:
    return emit("tile", x, repeats.elements())


@converts("Transpose")
def transpose(site: Site, x: OnnxValue, *, perm: Sequence[int] | None = None) -> OnnxValue:
    return x.transpose(*(perm or reversed(range(x.rank))))


@converts("Concat")
def concatenate(site: Site, *parts: OnnxValue, axis: int) -> OnnxValue:
    filled = [part for part in parts if not same(part.shape[axis], 0)]
    return concat(filled or parts[:1], axis % parts[0].rank)


@converts("Split", sized="split")
def split_(
    site: Site, x: OnnxValue, split: OnnxValue | None = None, *, axis: int = 0, num_outputs: int = 0
) -> list[OnnxValue]:
    count, length, axis = len(site.shapes), x.shape[axis], axis % x.rank
    if split:
        sizes = split.elements()
    else:
        ends = [smaller(at * ceil_div(length, count), length) for at in range(count)] + [length]
        sizes = [end - start for start, end in itertools.pairwise(ends)]
    if not any(same(size, 0) for size in sizes):
        return emit_many("split", count, x, sizes, axis=axis)
    return [
        x.full(0, replace_axis(x.shape, axis, 0)) if same(size, 0) else x.narrow(axis, start, size)
        for size, start in zip(sizes, itertools.accumulate(sizes, initial=0), strict=False)
    ]


def _place(index: int, length: int, least: int, most: int) -> int:
    """Return one of Slice's indices, counted from the start of the axis and clamped."""
    low, high = bounds(index)
    if low >= MAX_DIMENSION or high < -MAX_DIMENSION or same(index, length):
        return least if high < 0 else most
    if high < 0:
        return larger(index + length, least)
    if low < 0:
        index = larger(index + length * smaller(larger(-index, 0), 1), least)
    return index if same(index, 0) and same(most, length) else smaller(index, most)


def slice_along(x: OnnxValue, axis: int, start: int, end: int, step: int) -> OnnxValue:
    """Slice one axis as ONNX does."""
    length, stride = x.shape[axis], min(abs(step), MAX_DIMENSION)
    if step > 0:
        first, end = (_place(index, length, 0, length) for index in (start, end))
        span = end if same(first, 0) else larger(end - first, 0)
    else:
        # Unlike Python, ONNX starts a backward slice at element 0 if it would start before.
        last = smaller(_place(start, length, 0, length - 1), length - 1)
        span = larger(last - _place(end, length, -1, length - 1), 0)
    if stride > 1 and (step < 0 or is_fixed(span)):  # up to the last element that is taken
        span = larger((span - 1) // stride * stride + 1, 0)
    x = x.narrow(axis, first if step > 0 else last + 1 - span, span, 1 if same(span, 1) else stride)
    if step < 0:
        x = emit("reverse", x, axes=[axis])
    return x


@converts("Slice", fixed="axes steps", sized="starts ends")
def slice_(
    site: Site,
    x: OnnxValue,
    starts: OnnxValue,
    ends: OnnxValue,
    axes: Array | None = None,
    steps: Array | None = None,
) -> OnnxValue:
    # Bounds that are themselves slices may have an open size. A call where it differs is refused.
    count = 1 if axes is None else len(axes)
    starts, ends = (y if is_fixed(y.size) else y.reshape(count) for y in (starts, ends))
    for at, (start, end) in enumerate(zip(starts.elements(), ends.elements(), strict=True)):
        axis = (at if axes is None else int(axes[at])) % x.rank
        x = slice_along(x, axis, start, end, 1 if steps is None else int(steps[at]))
    return x


def _are_zero(*sizes: int) -> bool:
    return all(same(size, 0) for size in sizes)


def pad_with(
    x: OnnxValue, before: Sequence[int], after: Sequence[int], value: float = 0
) -> OnnxValue:
    return x if _are_zero(*before, *after) else emit("pad", x, before, after, value=value)


def _repeated(x: OnnxValue, axis: int, before: int, after: int, mode: str) -> OnnxValue:
    """Pad an axis by wrapping or reflecting, which may go round it more than once."""
    length = x.shape[axis]
    if is_fixed(length, before, after):
        return x.take(np.pad(np.arange(length), (before, after), mode), axis)  # type: ignore[call-overload]
    places = positions(x.draft.sizes(0), (before + length + after,), 0) - before
    period = length if mode == "wrap" else larger(2 * length - 2, 1)
    places = emit("modulusFloor", places, period)
    places = places if mode == "wrap" else emit("min", places, emit("sub", period, places))
    return emit("gather", x, places, axis=axis)


@converts("Pad", fixed="axes", sized="pads")
def pad(
    site: Site,
    x: OnnxValue,
    pads: OnnxValue,
    value: OnnxValue | None = None,
    axes: Array | None = None,
    *,
    mode: str = "constant",
) -> OnnxValue:
    widths = np.zeros((2, x.rank), object)
    widths[:, slice(None) if axes is None else axes] = np.array(pads.elements(), object).reshape(
        2, -1
    )
    before, after = ([larger(width, 0) for width in side] for side in widths)

    def cropped(y: OnnxValue) -> OnnxValue:
        for axis in range(x.rank):
            first, last = before[axis] - widths[0, axis], after[axis] - widths[1, axis]
            y = y.narrow(axis, first, y.shape[axis] - first - last)
        return y

    if mode == "constant":
        if value is None or value.is_empty:
            return cropped(pad_with(x, before, after))
        if value.array is not None:
            return cropped(pad_with(x, before, after, value.array.item() + 0))
        inside = pad_with(site.draft.filled(np.array(True), x.shape), before, after)
        return cropped(where(inside, pad_with(x, before, after), value.reshape()))
    x = cropped(x)
    fits = all(
        bounds(length - width)[0] > 0 or (_are_zero(width) and not is_fixed(length))
        for side in widths
        for length, width in zip(x.shape, side, strict=True)
    )
    if mode == "edge" or (mode == "reflect" and fits):
        return emit("pad", x, before, after, mode="edge" if mode == "edge" else "reflection")
    require(mode in ("reflect", "wrap"), f"the mode {mode} is not supported")
    for axis in range(x.rank):
        if not _are_zero(before[axis], after[axis]):
            x = _repeated(x, axis, before[axis], after[axis], mode)
    return x


@converts("DepthToSpace")
def depth_to_space(site: Site, x: OnnxValue, *, blocksize: int, mode: str = "DCR") -> OnnxValue:
    batch, _, height, width = x.shape
    if mode == "DCR":
        x = x.reshape(batch, blocksize, blocksize, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, -1, blocksize, blocksize, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, x.shape[1], height * blocksize, width * blocksize)


@converts("SpaceToDepth")
def space_to_depth(site: Site, x: OnnxValue, *, blocksize: int, mode: str = "DCR") -> OnnxValue:
    height, width = (length // blocksize for length in x.shape[2:])
    blocks = x.reshape(*x.shape[:2], height, blocksize, width, blocksize)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(*order).reshape(x.shape[0], x.shape[1] * blocksize**2, height, width)


@converts("Trilu", sized="k")
def trilu(site: Site, x: OnnxValue, k: OnnxValue | None = None, *, upper: int = 1) -> OnnxValue:
    [diagonal] = k.elements() if k else [0]
    if not is_fixed(diagonal):
        return where(
            emit("greaterOrEqual" if upper else "lesserOrEqual", diagonals(x), diagonal), x, 0
        )
    rows, columns = (size if is_fixed(size) else MAX_DIMENSION for size in x.shape[-2:])
    return emit("triangular", x, upper=bool(upper), diagonal=min(max(diagonal, -rows), columns))
