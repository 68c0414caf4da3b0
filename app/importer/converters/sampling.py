"""Reading an image at computed places."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np

from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.converters.windows import Window, read_windows
from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.table import Site, converts, in_float32, needs
from webnn_server.app.importer.values import OnnxValue, emit, require
from webnn_server.ops.sizes import larger
from webnn_server.ops.tensor import DataType

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_MOST_TAPS = 256
_CUBIC_A = -0.75
_FARTHEST = 2**30  # so that a pixel's neighbours have int32 places too


def _weights(share: OnnxValue, mode: str) -> Sequence[OnnxValue]:
    """Return the weights of the pixels around a position that is `share` past a pixel."""
    rest = emit("sub", 1, share)
    if mode == "linear":
        return rest, share
    inner = [(t * (_CUBIC_A + 2) - (_CUBIC_A + 3)) * t * t + 1 for t in (share, rest)]
    outer = share * rest * _CUBIC_A
    return outer * rest, *inner, outer * share


def _inside(pixel: OnnxValue, size: int, padding_mode: str, align_corners: int) -> OnnxValue:
    """Map a pixel's index into the image. For `zeros`, that image has a frame of zeros."""
    if padding_mode == "zeros":
        return emit("min", emit("max", pixel + 1, 0), size + 1)
    if padding_mode == "border":
        return emit("min", emit("max", pixel, 0), size - 1)
    period = larger(2 * size - 2, 1) if align_corners else 2 * size
    turned = emit("modulusFloor", pixel, period)
    return emit("min", turned, emit("sub", period if align_corners else period - 1, turned))


def _place(unit: OnnxValue, size: int, align_corners: int) -> OnnxValue:
    """Convert a coordinate that is -1 and 1 at the image's ends to pixels."""
    return (unit + 1) * 0.5 * (size - 1) if align_corners else ((unit + 1) * size - 1) * 0.5


def _sample(
    x: OnnxValue,
    places: Sequence[OnnxValue],
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> OnnxValue:
    """Return [batch, point, channel] as a weighted sum of gathers, each of a pixel's channels.

    `places` has a float32 [batch, point, 1] for each of the image's axes, in pixels.
    """
    (batch, channels, *sizes), points = x.shape, places[0].shape[1]
    require(_TAPS[mode] ** len(sizes) <= _MOST_TAPS, f"it would blend over {_MOST_TAPS} pixels")
    frame = [0, *[int(padding_mode == "zeros")] * len(sizes), 0]
    image = pad_with(x.transpose(0, *range(2, x.rank), 1), frame, frame)
    offsets, weights = [], []
    for axis, size in enumerate(sizes):
        place = emit("clamp", places[axis], min_value=-_FARTHEST, max_value=_FARTHEST)
        whole = emit("roundEven" if mode == "nearest" else "floor", place)
        first, stride = whole.cast(DataType.INT32), math.prod(image.shape[axis + 2 : -1])
        pixels = (first + (tap - (mode == "cubic")) for tap in range(_TAPS[mode]))
        offsets.append([_inside(n, size, padding_mode, align_corners) * stride for n in pixels])
        weights.append([] if mode == "nearest" else _weights(place - whole, mode))
    area = math.prod(image.shape[1:-1])
    starts, rows = positions(first, first.shape, 0) * area, image.reshape(batch * area, channels)
    terms = [
        emit("gather", rows, reduce(add, corner, starts).reshape(batch, points))
        for corner in itertools.product(*offsets)
    ]
    if mode != "nearest":
        factors = (reduce(mul, corner) for corner in itertools.product(*weights))
        terms = [y.cast(DataType.FLOAT32) * w for y, w in zip(terms, factors, strict=True)]
    return reduce(add, terms)


@converts(
    "GridSample", note="`cubic` with `border` clamps each pixel, not the place, as in ONNX Runtime."
)
def grid_sample(
    site: Site,
    x: OnnxValue,
    grid: OnnxValue,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> OnnxValue:
    batch, channels, *sizes = x.shape
    require(mode in _TAPS, f"the mode {mode} is not one of {', '.join(_TAPS)}")
    require(padding_mode in ("zeros", "border", "reflection"), f"{padding_mode} is no padding_mode")
    units = grid.cast(DataType.FLOAT32).reshape(batch, math.prod(grid.shape[1:-1]), len(sizes))
    places = [
        _place(units.narrow(2, len(sizes) - 1 - axis, 1), size, align_corners)
        for axis, size in enumerate(sizes)
    ]
    result = _sample(x, places, mode, padding_mode, align_corners).cast(x.data_type)
    return result.transpose(0, 2, 1).reshape(batch, channels, *grid.shape[1:-1])


@converts("AffineGrid", sized="size")
def affine_grid(
    site: Site, theta: OnnxValue, size: OnnxValue, *, align_corners: int = 0
) -> OnnxValue:
    """Convert AffineGrid. ONNX's own definition fails for a batch of one."""
    batch, _, *image = size.elements()
    rank, wide = len(image), theta.cast(DataType.FLOAT32)
    require(theta.rank == 3, f"theta has {theta.rank} axes, not 3")
    for axis, sizes in enumerate(zip(theta.shape, (batch, rank, rank + 1), strict=True)):
        site.draft.rules.require_equal(*sizes, f"the size of theta on axis {axis}")
    wide, shape = wide.reshape(batch, *[1] * rank, rank, rank + 1), (batch, *image, rank)

    def column(at: int) -> OnnxValue:
        return wide.narrow(rank + 2, at, 1).reshape(*wide.shape[:-1])

    grid = column(rank)
    for axis, length in enumerate(image):
        # Counted from the end, so that a single aligned pixel lies at 1, as in ONNX Runtime.
        twice = emit("sub", length - 1, positions(wide, shape, axis + 1)) * 2
        rest = twice / larger(length - 1, 1) if align_corners else (twice + 1) / length
        grid += emit("sub", 1, rest) * column(rank - 1 - axis)
    return grid.cast(theta.data_type)


def _deformed_places(offsets: OnnxValue, windows: Sequence[Window]) -> list[OnnxValue]:
    """Return where the taps read, for offsets of [batch, tap * axis, ...].

    The points are in the order of the output's pixels, and within each of its taps.
    """
    batch, _, *pixels = offsets.shape
    taps = np.indices([window.size for window in windows]).reshape(len(windows), -1)
    shape = (batch, *pixels, taps.shape[1])
    offsets = offsets.transpose(0, *range(2, offsets.rank), 1).reshape(*shape, len(windows))
    places = []
    for axis, window in enumerate(windows):
        starts = positions(offsets, shape, axis + 1) * window.stride
        regular = starts + offsets.like(taps[axis] * window.dilation - window.before)
        place = regular + offsets.narrow(len(shape), axis, 1).reshape(*shape)
        places.append(place.reshape(batch, math.prod(shape[1:]), 1))
    return places


@converts("DeformConv")
@in_float32
def deformable_convolution(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    offsets: OnnxValue,
    bias: OnnxValue | None = None,
    mask: OnnxValue | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    **sliding: Any,
) -> OnnxValue:
    """Convert DeformConv to a product of the weights with the samples of every window."""
    (batch, _, *image), (filters, depth, *kernel) = x.shape, weights.shape
    require_fixed(filters, depth, *kernel)
    windows, taps = read_windows(tuple(image), kernel, **sliding), math.prod(kernel)
    pixels = [w.count(length) for w, length in zip(windows, image, strict=True)]
    for name, given, count in ("offset", offsets, len(image)), ("mask", mask, 1):
        wanted = batch, offset_group * taps * count, *pixels
        for axis, sizes in enumerate(zip(given.shape, wanted, strict=True) if given else ()):
            site.draft.rules.require_equal(*sizes, f"the size of {name} on axis {axis}")
    stacked, area, channels = batch * offset_group, math.prod(pixels), group * depth
    places = _deformed_places(offsets.reshape(stacked, taps * len(image), *pixels), windows)
    samples = _sample(x.reshape(stacked, channels // offset_group, *image), places)
    if mask:
        factors = mask.reshape(stacked, taps, area).transpose(0, 2, 1)
        samples *= factors.reshape(stacked, area * taps, 1)
    samples = samples.reshape(batch, offset_group, area * taps, channels // offset_group)
    samples = samples.transpose(0, 2, 1, 3).reshape(batch * area, taps, group, depth)
    rows = samples.transpose(2, 0, 1, 3).reshape(group, batch * area, taps * depth)
    matrix = weights.reshape(group, filters // group, depth, taps).transpose(0, 3, 2, 1)
    y = emit("matmul", rows, matrix.reshape(group, taps * depth, filters // group))
    y = y.transpose(1, 0, 2).reshape(batch, *pixels, filters)
    return (y + bias if bias else y).transpose(0, x.rank - 1, *range(1, x.rank - 1))


@converts("RoiAlign", note=needs("roiAlign"))
def roi_align(
    site: Site,
    x: OnnxValue,
    rois: OnnxValue,
    batch_indices: OnnxValue,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> OnnxValue:
    shift = {"half_pixel": 0.5, "output_half_pixel": 0}[coordinate_transformation_mode]
    return emit(
        "roiAlign",
        x,
        rois.cast(DataType.FLOAT32) * spatial_scale - shift,
        batch_indices,
        output_height=output_height,
        output_width=output_width,
        sampling_ratio=max(sampling_ratio, 0),
        mode="average" if mode == "avg" else mode,
        at_least_a_pixel=not shift,
    )
