"""Operators that put the elements of sliding windows back into an image."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.converters.windows import Window, read_windows
from webnn_server.app.importer.rules import outside
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, emit, require, where
from webnn_server.ops.tensor import Array, DataType
from webnn_server.shaders.counting import ceil_div


@converts("MaxUnpool", sized="output_shape")
def max_unpool(
    site: Site,
    x: OnnxValue,
    indices: OnnxValue,
    output_shape: OnnxValue | None = None,
    **sliding: Any,
) -> OnnxValue:
    pairs = zip(read_windows(x.shape[2:], **sliding), x.shape[2:], strict=True)
    image = [(count - 1) * w.stride + w.size - w.before - w.after for w, count in pairs]
    shape = output_shape.elements() if output_shape else [*x.shape[:2], *image]
    require(len(shape) == indices.rank == x.rank, "its inputs' ranks differ")
    rules, size = site.draft.rules, math.prod(shape)
    for axis, (own, wanted) in enumerate(zip(indices.shape, x.shape, strict=True)):
        rules.require_equal(own, wanted, f"the size of I on axis {axis}")
    rules.require_range(indices, 0, size - 1, outside("an index"))
    if x.is_empty:
        return x.full(0, shape)
    zeros = x.like(0).expand([size])
    return emit("scatterND", zeros, indices.reshape(x.size, 1), x.reshape(x.size)).reshape(*shape)


def _overlap_add(blocks: OnnxValue, window: Window, count: int, length: int) -> OnnxValue:
    """Sum [outer, tap * block, inner] into [outer, pixel, inner], for `count` blocks on one axis.

    Each pixel gathers from the blocks that cover it, so no two threads write to one place.
    """
    index = blocks.draft.constant(np.zeros((), np.int32))
    pixels = positions(index, (1, length), 1) + window.before
    if window.dilation == 1:  # only every `stride`-th tap can land on a pixel
        steps = np.arange(ceil_div(window.size, window.stride))[:, None] * window.stride
        taps = emit("modulusFloor", pixels, window.stride) + index.like(steps)
    else:
        taps = index.like(np.arange(window.size)[:, None])
    start = pixels - taps * window.dilation
    block = start / window.stride
    conditions = taps < window.size, start > -1, block < count
    covers = emit("equal", block * window.stride, start)
    for condition in conditions:
        covers = emit("logicalAnd", covers, condition)
    terms = emit("gather", blocks, where(covers, taps * count + block, 0), axis=1)
    return emit("reduceSum", where(covers.reshape(*covers.shape, 1), terms, 0), axes=[1])


@converts("Col2Im", fixed="block_shape", sized="image_shape")
def columns_to_image(
    site: Site, x: OnnxValue, image_shape: OnnxValue, block_shape: Array, **sliding: Sequence[int]
) -> OnnxValue:
    image, taps = image_shape.elements(), block_shape.tolist()
    windows = read_windows(tuple(image), taps, **sliding)  # type: ignore[arg-type]
    is_valid = all(min(w.size, w.stride, w.dilation) > 0 <= min(w.before, w.after) for w in windows)
    require(is_valid, "its block, strides and dilations must be positive, and no pad negative")
    counts = [w.count(length) for w, length in zip(windows, image, strict=True)]
    site.draft.rules.require_equal(x.shape[2], math.prod(counts), "the number of blocks")
    batch, channels = x.shape[0], x.shape[1] // math.prod(taps)
    wide = DataType.FLOAT32 if x.data_type.is_float else DataType.INT32
    y, outer = x.cast(wide) if x.data_type.bits < 32 else x, batch * channels
    for axis, (window, count, length) in enumerate(zip(windows, counts, image, strict=True)):
        later = math.prod(taps[axis + 1 :]), math.prod(counts[axis + 1 :])
        y = y.reshape(outer, window.size, later[0], count, later[1]).transpose(0, 1, 3, 2, 4)
        y = y.reshape(outer, window.size * count, math.prod(later))
        y, outer = _overlap_add(y, window, count, length), outer * length
    y = y.reshape(batch, channels, *image)
    return y > 0 if x.dtype == bool else y.cast(x.data_type)
