"""Reading an image at computed places."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from operator import add, mul

from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.table import Site, converts, needs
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
    place = (unit + 1) * 0.5 * (size - 1) if align_corners else ((unit + 1) * size - 1) * 0.5
    return emit("clamp", place, min_value=-_FARTHEST, max_value=_FARTHEST)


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
    """Convert GridSample to a weighted sum of gathers, each of all channels of a pixel."""
    batch, channels, *sizes = x.shape
    require(mode in _TAPS, f"the mode {mode} is not one of {', '.join(_TAPS)}")
    require(padding_mode in ("zeros", "border", "reflection"), f"{padding_mode} is no padding_mode")
    require(_TAPS[mode] ** len(sizes) <= _MOST_TAPS, f"it would blend over {_MOST_TAPS} pixels")
    frame = [0, *[int(padding_mode == "zeros")] * len(sizes), 0]
    image = pad_with(x.transpose(0, *range(2, x.rank), 1), frame, frame)
    points = math.prod(grid.shape[1:-1])
    units = grid.cast(DataType.FLOAT32).reshape(batch, points, len(sizes))
    offsets, weights = [], []
    for axis, size in enumerate(sizes):
        place = _place(units.narrow(2, len(sizes) - 1 - axis, 1), size, align_corners)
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
    result = reduce(add, terms).cast(x.data_type).transpose(0, 2, 1)
    return result.reshape(batch, channels, *grid.shape[1:-1])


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
