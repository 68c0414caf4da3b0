"""Pooling. Each kind can be done one axis at a time, which serves images of any rank."""

import math
from dataclasses import replace
from typing import Any

from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.converters.windows import Window, read_windows, sliding_options
from webnn_server.app.importer.table import Site, converts, in_float32
from webnn_server.app.importer.values import OnnxValue, emit, require
from webnn_server.ops.tensor import Shape


def _pool(name: str, x: OnnxValue, windows: list[Window], result: Shape) -> OnnxValue:
    """`ceil_mode` is in the `result`'s shape. Padding, which never counts, makes room for it."""

    def slide(image: OnnxValue, rows: Window, columns: Window) -> OnnxValue:
        sizes = rows.size, columns.size
        return emit(name, image, window_dimensions=sizes, **sliding_options(rows, columns))

    windows = [
        replace(w, after=max((count - 1) * w.stride + w.reach - length - w.before, 0))
        for w, length, count in zip(windows, x.shape[2:], result[2:], strict=True)
    ]
    if x.rank == 4:
        return slide(x, *windows)
    for axis, window in enumerate(windows, 2):
        lines = x.reshape(x.shape[0], math.prod(x.shape[1:axis]), x.shape[axis], -1)
        x = slide(lines, window, Window()).reshape(*result[: axis + 1], *x.shape[axis + 1 :])
    return x


@converts("MaxPool", note="Without the output `Indices`.")
def max_pool(
    site: Site, x: OnnxValue, *, ceil_mode: int = 0, storage_order: int = 0, **sliding: Any
) -> OnnxValue:
    return _pool("maxPool2d", x, read_windows(x.shape[2:], **sliding), site.shape)


@converts(
    "AveragePool",
    note="What `ceil_mode` adds beyond the padding never counts, as in ONNX Runtime and PyTorch.",
)
def average_pool(
    site: Site, x: OnnxValue, *, ceil_mode: int = 0, count_include_pad: int = 0, **sliding: Any
) -> OnnxValue:
    windows = read_windows(x.shape[2:], **sliding)
    if count_include_pad:
        for w, length, count in zip(windows, x.shape[2:], site.shape[2:], strict=True):
            require(
                w.dilation == 1 or (count - 1) * w.stride + w.reach <= w.before + length + w.after,
                "ONNX and ONNX Runtime disagree on how to average a dilated window past the pads",
            )
        x = pad_with(x, [0, 0, *(w.before for w in windows)], [0, 0, *(w.after for w in windows)])
        windows = [replace(window, before=0, after=0) for window in windows]
    return _pool("averagePool2d", x, windows, site.shape)


@converts("LpPool")
@in_float32
def lp_pool(
    site: Site, x: OnnxValue, *, ceil_mode: int = 0, p: int = 2, **sliding: Any
) -> OnnxValue:
    windows = read_windows(x.shape[2:], **sliding)
    if p == 2:
        return _pool("l2Pool2d", x, windows, site.shape)
    norms = _pool("l2Pool2d", emit("pow", emit("abs", x), p / 2), windows, site.shape)
    return emit("pow", norms, 2 / p)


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
