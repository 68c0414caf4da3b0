"""Resize along axes whose old or new size is open. The device works out places and weights."""

import math
from dataclasses import dataclass

import numpy as np

from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.standard import OLD_ROUNDING
from webnn_server.app.importer.values import OnnxValue, UnsupportedError, emit, where
from webnn_server.ops.sizes import bounds, is_fixed, larger, may_equal
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.counting import ceil_div

TIE = 1e-6  # ONNX Runtime takes a place this near to halfway as halfway
_CENTRED = "half_pixel", "pytorch_half_pixel", "half_pixel_symmetric"


@dataclass(frozen=True)
class OpenAxis:
    index: int
    old: int
    new: int
    scale: OnnxValue | None  # a float32, or None where the new size was given

    @property
    def is_whole_multiple(self) -> bool:
        known = self.scale.array if self.scale else None
        return known is not None and not known % 1


def scaled_size(old: int, scale: OnnxValue) -> int:
    """Return `old` times `scale` in float32, rounded down, as ONNX Runtime and PyTorch do."""
    if scale.array is not None:
        if is_fixed(old):
            return int(np.float32(old) * scale.array)
        numerator, denominator = scale.array.item().as_integer_ratio()
        if numerator == 1 or denominator == 1:
            return old * int(numerator) // int(denominator)
    new: int = (scale * old).cast(DataType.INT64).elements()[0]
    return new


def _is_resample2d(axis: OpenAxis, mode: str, transformation: str, rounding: str) -> bool:
    """Return whether WebNN's resample2d gives ONNX's result at every size."""
    if mode == "linear" and axis.scale is None:
        return transformation in _CENTRED and (
            transformation != "pytorch_half_pixel" or bounds(axis.new)[0] > 1
        )
    if mode == "nearest" and transformation == "asymmetric":
        return axis.is_whole_multiple and rounding in ("floor", OLD_ROUNDING)
    is_rounded = mode == "nearest" and rounding.startswith("round")
    return (
        axis.is_whole_multiple and transformation in _CENTRED and (is_rounded or mode == "linear")
    )


def _sources(x: OnnxValue, axis: OpenAxis, transformation: str) -> tuple[OnnxValue, OnnxValue]:
    """Return each output element's position in the input, and the scale.

    The steps are ONNX Runtime's, so that both round alike.
    """
    one = x.draft.constant(np.array(1, np.float32))
    old, new = one.like(axis.old), one.like(axis.new)
    out, scale = positions(one, (axis.new,), 0), axis.scale or new / old
    match transformation:
        case "half_pixel":
            at = (out + 0.5) / scale - 0.5
        case "half_pixel_symmetric":
            at = old / 2 * (one - new / (scale * old)) + (out + 0.5) / scale - 0.5
        case "pytorch_half_pixel":
            at = where(new > 1, (out + 0.5) / scale - 0.5, 0)
        case "align_corners":
            at = out * (old - 1) / larger(axis.new - 1, 1)
        case "asymmetric":
            at = out / scale
        case "tf_half_pixel_for_nn":
            at = where(emit("equal", scale, 1), out, (out + 0.5) / scale)
        case _:
            raise UnsupportedError(
                f"the coordinate transformation {transformation} is not supported"
            )
    return at, scale


def _take(x: OnnxValue, axis: OpenAxis, places: OnnxValue) -> OnnxValue:
    inside = emit("max", emit("min", places.cast(DataType.INT32), axis.old - 1), 0)
    return emit("gather", x, inside, axis=axis.index)


def _nearest(
    x: OnnxValue, axis: OpenAxis, at: OnnxValue, scale: OnnxValue, rounding: str
) -> OnnxValue:
    below, above = emit("floor", at), emit("ceil", at)
    places = {
        "round_prefer_floor": lambda: where(at - below > 0.5 + TIE, above, below),
        "round_prefer_ceil": lambda: where(at - below < 0.5 - TIE, below, above),
        "floor": lambda: below,
        "ceil": lambda: above,
        OLD_ROUNDING: lambda: where(scale < 1, above, below),
    }
    return _take(x, axis, places[rounding]())


def _near_cubic(distance: OnnxValue, cubic: float) -> OnnxValue:
    return (distance * (cubic + 2) - (cubic + 3)) * distance * distance + 1


def _far_cubic(distance: OnnxValue, cubic: float) -> OnnxValue:
    return (distance - 1) * (distance - 2) * (distance - 2) * cubic


def _only_inside(weight: OnnxValue, place: OnnxValue, axis: OpenAxis) -> OnnxValue:
    return where(place < 0, 0, where(place < axis.old, weight, 0))


def _blend_antialiased(
    x: OnnxValue,
    axis: OpenAxis,
    at: OnnxValue,
    scale: OnnxValue,
    cubic: float | None,
    exclude_outside: bool,
) -> OnnxValue:
    """Interpolate with a filter that widens as the axis shrinks, so its taps are an open axis."""
    support = 1 if cubic is None else 2
    if scale.array is None:
        radius = larger(ceil_div(support * axis.old, larger(axis.new, 1)), support)
    else:
        radius = math.ceil(support / min(scale.array.item(), 1))
    at = at.reshape(axis.new, 1)
    places = emit("floor", at) + positions(at, (1, 2 * radius), 1) - (radius - 1)
    distance = emit("abs", places - at) * emit("min", scale, 1)
    if cubic is None:
        weights = emit("max", -distance + 1, 0)
    else:
        far = where(distance < 2, _far_cubic(distance, cubic), 0)
        weights = where(distance > 1, far, _near_cubic(distance, cubic))
    weights = _only_inside(weights, places, axis) if exclude_outside else weights
    weights /= emit("reduceSum", weights, axes=[1], keep_dimensions=True)
    weights = weights.reshape(*weights.shape, *[1] * (x.rank - 1 - axis.index))
    return emit("reduceSum", _take(x, axis, places) * weights, axes=[axis.index + 1])


def _blend(
    x: OnnxValue, axis: OpenAxis, at: OnnxValue, cubic: float | None, exclude_outside: bool
) -> OnnxValue:
    """Interpolate along an axis: linearly, unless `cubic` gives that filter's coefficient."""
    below, taps = emit("floor", at), []
    for offset in (0, 1) if cubic is None else (-1, 0, 1, 2):
        place = below + offset
        distance = emit("abs", place - at)
        if cubic is None:
            weight = -distance + 1
        elif offset in (0, 1):
            weight = _near_cubic(distance, cubic)
        else:
            weight = _far_cubic(distance, cubic)
        if exclude_outside and cubic is not None:
            weight = _only_inside(weight, place, axis)
        taps.append((place, weight))
    total = sum((weight for _, weight in taps[1:]), taps[0][1])
    first, *others = (
        _take(x, axis, place) * (weight / total).along(axis.index, x.rank) for place, weight in taps
    )
    return sum(others, first)


def _is_unchanged(axes: list[OpenAxis], x: OnnxValue) -> OnnxValue | None:
    """Return a flag for a call in which no size changes, or None if that cannot matter.

    ONNX Runtime then copies the input, whatever the scales.
    """
    if not all(
        axis.scale and not axis.is_whole_multiple and may_equal(axis.old, axis.new) for axis in axes
    ):
        return None
    changes = x.draft.sizes([axis.new - axis.old for axis in axes])
    return emit("equal", emit("reduceL1", changes), 0)


def resize_open(
    x: OnnxValue,
    axes: list[OpenAxis],
    *,
    mode: str,
    transformation: str,
    rounding: str,
    cubic: float,
    exclude_outside: bool,
    antialias: bool,
) -> OnnxValue:
    is_image = x.rank == 4 and x.data_type.is_float and len(axes) == 2 and not antialias
    if is_image and all(_is_resample2d(axis, mode, transformation, rounding) for axis in axes):
        return emit(
            "resample2d",
            x,
            mode="linear" if mode == "linear" else "nearest-neighbor",
            axes=[axis.index for axis in axes],
            sizes=[axis.new for axis in axes],
        )
    y, is_unchanged = x if mode == "nearest" else x.cast(DataType.FLOAT32), _is_unchanged(axes, x)
    coefficient = None if mode == "linear" else cubic
    for axis in axes:
        at, scale = _sources(x, axis, transformation)
        if is_unchanged:
            at = where(is_unchanged, positions(at, at.shape, 0), at)
        if mode == "nearest":
            y = _nearest(y, axis, at, scale, rounding)
        elif antialias:
            scale = where(is_unchanged, scale.like(1), scale) if is_unchanged else scale
            y = _blend_antialiased(y, axis, at, scale, coefficient, exclude_outside)
        else:
            y = _blend(y, axis, at, coefficient, exclude_outside)
    return y.cast(x.data_type)
