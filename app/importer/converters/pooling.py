"""Pooling. Each kind can be done one axis at a time, which serves images of any rank."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.converters.windows import (
    Window,
    has_open_padding,
    padded,
    read_windows,
    sliding_options,
    without_padding,
)
from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.table import Site, converts, in_float32
from webnn_server.app.importer.values import OnnxValue, UnsupportedError, emit
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.sizes import is_fixed
from webnn_server.ops.tensor import DataType, Shape


def _windows_with_end_padding(
    site: Site, x: OnnxValue, ceil_mode: int, sliding: dict[str, Any]
) -> list[Window]:
    """Return the windows, padded at the end so that rounding down gives ONNX's output size."""
    windows = read_windows(x.shape[2:], **sliding)
    if is_fixed(*x.shape[2:]) and site.shapes[0] is not None:
        return [
            replace(w, after=max((count - 1) * w.stride + w.reach - length - w.before, 0))
            for w, length, count in zip(windows, x.shape[2:], site.shape[2:], strict=True)
        ]
    if not ceil_mode or sliding.get("auto_pad", "").startswith("SAME"):
        return windows
    if any(w.after >= w.reach for w in windows):
        require_fixed(*x.shape[2:])
    # Rounding up adds no window that would start past the image's end.
    return [replace(w, after=min(w.after + w.stride - 1, w.reach - 1)) for w in windows]


def _pool(name: str, x: OnnxValue, windows: list[Window], neutral: float = 0) -> OnnxValue:
    def slide(image: OnnxValue, rows: Window, columns: Window) -> OnnxValue:
        sizes = rows.size, columns.size
        return emit(name, image, window_dimensions=sizes, **sliding_options(rows, columns))

    if has_open_padding(windows):
        x, windows = padded(x, windows, neutral), without_padding(windows)
    if x.rank == 4:
        return slide(x, *windows)
    for axis, window in enumerate(windows, 2):
        around = math.prod(x.shape[1:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
        lines = slide(x.reshape(x.shape[0], *around), window, Window())
        x = lines.reshape(*replace_axis(x.shape, axis, lines.shape[2]))
    return x


def _places_of_maxima(
    x: OnnxValue, windows: list[Window], pooled: Shape, is_column_major: bool
) -> OnnxValue:
    """Return where in the flattened `x` each window has its first maximum.

    The axes are pooled from the last, so that of equal maxima the first in row-major order wins.
    """
    index, image = x.draft.constant(np.zeros((), np.int32)), x.shape[2:]
    planes = positions(index, x.shape, 0) * x.shape[1] + positions(index, x.shape, 1)
    found = index
    for axis, window in reversed(list(enumerate(windows, 2))):
        shape = replace_axis(x.shape, axis, pooled[axis])
        starts = positions(index, (pooled[axis], 1), 0) * window.stride - window.before
        # A tap in the padding reads the window's nearest pixel instead, which changes no maximum.
        first = emit("max", (-starts + (window.dilation - 1)) / window.dilation, 0)
        last = (-starts + (x.shape[axis] - 1)) / window.dilation
        taps = emit("min", emit("max", positions(index, (1, window.size), 1), first), last)
        candidates = emit("gather", x, starts + taps * window.dilation, axis=axis)
        if window.size == 1:
            x, best = candidates.reshape(*shape), index
        else:
            x = emit("reduceMax", candidates, axes=[axis + 1])
            best = emit("argMax", candidates, axis + 1)
        tap = emit("max", best, first.along(axis, x.rank))
        places = starts.along(axis, x.rank) + tap * window.dilation
        if found is not index:
            found = found.expand(replace_axis(shape, axis, image[axis - 2]))
            found = emit("gatherElements", found, places.expand(shape), axis=axis)
        stride = math.prod(image[: axis - 2] if is_column_major else image[axis - 1 :])
        found += places * stride
    return (found + planes * math.prod(image)).cast(DataType.INT64)


@converts("MaxPool")
def max_pool(
    site: Site, x: OnnxValue, *, ceil_mode: int = 0, storage_order: int = 0, **sliding: Any
) -> list[OnnxValue]:
    windows = _windows_with_end_padding(site, x, ceil_mode, sliding)
    y = _pool("maxPool2d", x, windows, -math.inf)
    if len(site.shapes) == 1:
        return [y]
    return [y, _places_of_maxima(x, windows, y.shape, bool(storage_order))]


@converts(
    "AveragePool",
    note="What `ceil_mode` adds beyond the padding never counts, as in ONNX Runtime and PyTorch.",
)
def average_pool(
    site: Site, x: OnnxValue, *, ceil_mode: int = 0, count_include_pad: int = 0, **sliding: Any
) -> OnnxValue:
    windows = _windows_with_end_padding(site, x, ceil_mode, sliding)
    if count_include_pad:
        given = read_windows(x.shape[2:], **sliding)
        windows = [
            replace(w, before=0, after=max(w.after - own.after, 0))
            for w, own in zip(windows, given, strict=True)
        ]
        if any(w.dilation > 1 and w.after for w in windows):
            require_fixed(*x.shape[2:])
            raise UnsupportedError(
                "ONNX and ONNX Runtime disagree on how to average a dilated window past the pads"
            )
        x = padded(x, given)
    if has_open_padding(windows):
        inside = _pool("averagePool2d", x.full(1, (1, 1, *x.shape[2:])), windows)
        return _pool("averagePool2d", x, windows) / inside
    return _pool("averagePool2d", x, windows)


def whole_window_average(
    site: Site, x: OnnxValue, *, ceil_mode: int = 0, **sliding: Any
) -> OnnxValue:
    """Average with zeros for the padding, and for what `ceil_mode` adds beyond it."""
    windows = _windows_with_end_padding(site, x, ceil_mode, sliding)
    return _pool("averagePool2d", padded(x, windows), without_padding(windows))


@converts("LpPool")
@in_float32
def lp_pool(
    site: Site, x: OnnxValue, *, ceil_mode: int = 0, p: int = 2, **sliding: Any
) -> OnnxValue:
    windows = _windows_with_end_padding(site, x, ceil_mode, sliding)
    if p == 2:
        return _pool("l2Pool2d", x, windows)
    return emit("pow", _pool("l2Pool2d", emit("pow", emit("abs", x), p / 2), windows), 2 / p)


def _over_image(name: str, x: OnnxValue) -> OnnxValue:
    return emit(name, x, axes=range(2, x.rank), keep_dimensions=True)


@converts("GlobalAveragePool")
def global_average_pool(site: Site, x: OnnxValue) -> OnnxValue:
    return _over_image("reduceMean", x)


@converts("GlobalMaxPool")
def global_max_pool(site: Site, x: OnnxValue) -> OnnxValue:
    return _over_image("reduceMax", x)


@converts("GlobalLpPool")
@in_float32
def global_lp_pool(site: Site, x: OnnxValue, *, p: int = 2) -> OnnxValue:
    if p == 2:
        return _over_image("reduceL2", x)
    return emit("pow", _over_image("reduceSum", emit("pow", emit("abs", x), p)), 1 / p)
