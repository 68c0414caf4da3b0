"""Operators that only move elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, concat, emit, emit_many, require, where
from webnn_server.ops.tensor import Array
from webnn_server.shaders.counting import ceil_div


@converts("Reshape", "Squeeze", "Unsqueeze", "Flatten", fixed="how")
def reshape(site: Site, x: OnnxValue, how: Array | None = None, **_: Any) -> OnnxValue:
    """Whatever the attributes say is in the shape that ONNX has inferred."""
    return x.reshape(*site.shape)


@converts("Expand", fixed="shape")
def expand(site: Site, x: OnnxValue, shape: Array) -> OnnxValue:
    return x.expand(site.shape)


@converts("Tile", fixed="repeats")
def tile(site: Site, x: OnnxValue, repeats: Array) -> OnnxValue:
    return emit("tile", x, repeats)


@converts("Transpose")
def transpose(site: Site, x: OnnxValue, *, perm: Sequence[int] | None = None) -> OnnxValue:
    return x.transpose(*(perm or reversed(range(x.rank))))


@converts("Concat")
def concatenate(site: Site, *parts: OnnxValue, axis: int) -> OnnxValue:
    return concat([part for part in parts if part.size], axis % len(site.shape))


@converts("Split", fixed="sizes")
def split(
    site: Site, x: OnnxValue, sizes: Array | None = None, *, axis: int = 0, num_outputs: int = 0
) -> list[OnnxValue]:
    count, length = len(site.shapes), x.shape[axis]
    if sizes is None:
        sizes = np.diff(np.minimum(np.arange(count + 1) * ceil_div(length, count), length))
    if sizes.all():
        return emit_many("split", count, x, sizes, axis=axis % x.rank)
    return [
        x.narrow(axis, end - size, size) if size else x.like(np.zeros(x.shape, bool).take([], axis))
        for size, end in zip(sizes.tolist(), sizes.cumsum().tolist(), strict=True)
    ]


@converts("Slice", fixed="starts ends axes steps")
def slice_(
    site: Site,
    x: OnnxValue,
    starts: Array,
    ends: Array,
    axes: Array | None = None,
    steps: Array | None = None,
) -> OnnxValue:
    for at, axis in enumerate(range(starts.size) if axes is None else axes.tolist()):
        length, step = x.shape[axis], 1 if steps is None else int(steps[at])
        # Unlike Python, ONNX starts a backward slice at element 0 if it would start before that.
        places = range(length)[max(int(starts[at]), -length) : int(ends[at]) : step]
        first, last = sorted((places[0], places[-1]))
        x = x.narrow(axis, first, last - first + 1, abs(step) if last > first else 1)
        if step < 0:
            x = emit("reverse", x, axes=[axis % x.rank])
    return x


def pad_with(
    x: OnnxValue, before: Sequence[int], after: Sequence[int], value: float = 0
) -> OnnxValue:
    return emit("pad", x, before, after, value=value) if any(before) or any(after) else x


@converts("Pad", fixed="pads axes")
def pad(
    site: Site,
    x: OnnxValue,
    pads: Array,
    value: OnnxValue | None = None,
    axes: Array | None = None,
    *,
    mode: str = "constant",
) -> OnnxValue:
    widths = np.zeros((2, x.rank), np.int64)
    widths[:, slice(None) if axes is None else axes] = pads.reshape(2, -1)
    before, after = np.maximum(widths, 0).tolist()

    def cropped(y: OnnxValue) -> OnnxValue:
        for axis, (first, last) in enumerate(np.maximum(-widths, 0).T.tolist()):
            y = y.narrow(axis, first, y.shape[axis] - first - last)
        return y

    if mode == "constant":
        if value is None or not value.size:
            return cropped(pad_with(x, before, after))
        if value.array is not None:
            return cropped(pad_with(x, before, after, value.array.item() + 0))
        inside = pad_with(site.draft.constant(np.broadcast_to(True, x.shape)), before, after)
        return cropped(where(inside, pad_with(x, before, after), value.reshape()))
    x = cropped(x)
    if mode == "edge" or (mode == "reflect" and (widths < x.shape).all()):
        return emit("pad", x, before, after, mode="edge" if mode == "edge" else "reflection")
    require(mode in ("reflect", "wrap"), f"the mode {mode} is not supported")
    for axis in np.flatnonzero(np.add(before, after)).tolist():
        places = np.arange(x.shape[axis])
        x = x.take(np.pad(places, (before[axis], after[axis]), mode), axis)  # type: ignore[call-overload]
    return x


@converts("DepthToSpace")
def depth_to_space(site: Site, x: OnnxValue, *, blocksize: int, mode: str = "DCR") -> OnnxValue:
    batch, _, height, width = x.shape
    if mode == "DCR":
        x = x.reshape(batch, blocksize, blocksize, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, -1, blocksize, blocksize, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(*site.shape)


@converts("SpaceToDepth")
def space_to_depth(site: Site, x: OnnxValue, *, blocksize: int, mode: str = "DCR") -> OnnxValue:
    height, width = site.shape[2:]
    blocks = x.reshape(*x.shape[:2], height, blocksize, width, blocksize)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(*order).reshape(*site.shape)


@converts("Trilu", fixed="k")
def trilu(site: Site, x: OnnxValue, k: Array | None = None, *, upper: int = 1) -> OnnxValue:
    diagonal = 0 if k is None else np.clip(k.item(), -x.shape[-2], x.shape[-1])
    return emit("triangular", x, upper=bool(upper), diagonal=diagonal)
