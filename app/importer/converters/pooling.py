"""Pooling. Each kind can be done one axis at a time, which serves images of any rank."""

import math
from dataclasses import replace
from typing import Any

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


def _windows_with_end_padding(
    site: Site, x: OnnxValue, ceil_mode: int, sliding: dict[str, Any]
) -> list[Window]:
    """Return the windows, padded at the end so that rounding down gives ONNX's output size."""
    windows = read_windows(x.shape[2:], **sliding)
    if is_fixed(*x.shape[2:]):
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


@converts("MaxPool", note="Without the output `Indices`.")
def max_pool(
    site: Site, x: OnnxValue, *, ceil_mode: int = 0, storage_order: int = 0, **sliding: Any
) -> OnnxValue:
    return _pool("maxPool2d", x, _windows_with_end_padding(site, x, ceil_mode, sliding), -math.inf)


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
