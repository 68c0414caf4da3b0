"""Resize. Where it is not WebNN's resample2d, each axis is a weighted sum of gathers."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import numpy as np

from webnn_server.app.importer.converters.resize_open import TIE, OpenAxis, resize_open, scaled_size
from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.standard import OLD_ROUNDING
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, UnsupportedError, emit, require, where
from webnn_server.ops.sizes import is_fixed, same
from webnn_server.ops.tensor import Array, DataType

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at.astype(float) - 0.5 - TIE),
    "round_prefer_ceil": lambda at: np.floor(at.astype(float) + 0.5 + TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class _Axis:
    index: int
    old: int
    new: int
    scale: float
    crop: Sequence[float]

    def sources(self, mode: str, *, is_nearest: bool) -> Array:
        """Return the position in the input of each output element."""
        out, last = np.arange(self.new, dtype=np.float32 if is_nearest else float), self.old - 1
        if self.scale == 1 and mode != "tf_crop_and_resize":
            return out
        # The nearest element hangs on the last bit, so it takes ONNX Runtime's float32 steps.
        is_ratio = self.scale == self.new / self.old and not is_nearest
        steps, per = (self.old, self.new) if is_ratio else (1, self.scale)
        centres: Array = (out + 0.5) * steps / per - 0.5
        match mode:
            case "half_pixel":
                return centres
            case "half_pixel_symmetric":
                offset = self.old / 2 * (1 - self.new / (out.dtype.type(self.scale) * self.old))
                return np.asarray(offset + (out + 0.5) * steps / per - 0.5)
            case "pytorch_half_pixel":
                return centres if self.new > 1 else np.zeros(1)
            case "align_corners":
                return out * last / max(self.new - 1, 1)
            case "asymmetric":
                return out * steps / per
            case "tf_half_pixel_for_nn":
                return (out + 0.5) * steps / per
            case "tf_crop_and_resize":
                start, end = (share * last for share in self.crop)
                middle = np.array([(start + end) / 2])
                return np.linspace(start, end, self.new) if self.new > 1 else middle
        raise UnsupportedError(f"the coordinate transformation {mode} is not supported")


def _filter(distance: Array, mode: str, a: float) -> Array:
    if mode == "linear":
        return np.maximum(1 - distance, 0)
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.select([distance <= 1, distance < 2], [near, far])


def _blend(x: OnnxValue, axis: _Axis, places: Array, weights: Array) -> OnnxValue:
    """Return a weighted sum of gathers. `places` and `weights` have a row for each tap."""
    first, *others = (
        x.take(row.clip(0, axis.old - 1), axis.index) * x.like(share).along(axis.index, x.rank)
        for row, share in zip(places, weights / weights.sum(0), strict=True)
        if share.any()
    )
    return sum(others, first)


def _requested(
    x: OnnxValue, chosen: list[int], scales: OnnxValue | None, sizes: OnnxValue | None
) -> Iterator[OpenAxis]:
    for at, index in enumerate(chosen):
        if sizes and not sizes.is_empty:
            yield OpenAxis(index, x.shape[index], sizes.elements()[at], None)
            continue
        assert scales
        known = scales.elements()[at]
        scale = scales.like(known) if is_fixed(known) else scales.narrow(0, at, 1).reshape()
        yield OpenAxis(index, x.shape[index], scaled_size(x.shape[index], scale), scale)


def _is_kept(axis: OpenAxis) -> bool:
    return same(axis.old, axis.new) and (axis.scale is None or axis.is_whole_multiple)


def _blends_levels(function: Callable[..., OnnxValue]) -> Callable[..., OnnxValue]:
    """Also interpolate what ONNX Runtime's quantizer leaves in 8 bits, and truncate as it does."""

    @wraps(function)
    def widened(site: Site, x: OnnxValue, *inputs: Any, **attributes: Any) -> OnnxValue:
        mode = attributes.get("mode", "nearest")
        if mode == "nearest" or x.data_type.is_float:
            return function(site, x, *inputs, **attributes)
        require(
            x.dtype in (np.int8, np.uint8) and mode == "linear" and not attributes.get("antialias"),
            "ONNX leaves open how integers are rounded; cast them to float32 first",
        )
        y = function(site, x.cast(DataType.FLOAT32), *inputs, **attributes)
        # Weights may sum to a little under 1, which must not cost a flat area a whole level.
        return (y * (1 + 2**-20)).cast(x.data_type)

    return widened


@converts(
    "Resize",
    fixed="roi",
    sized="scales sizes",
    note="Integers only in the mode `nearest`, or of 8 bits in `linear` without `antialias`. With "
    "`tf_crop_and_resize` or `keep_aspect_ratio_policy`, the resized axes must be fixed.",
)
@_blends_levels
def resize(
    site: Site,
    x: OnnxValue,
    roi: Array | None = None,
    scales: OnnxValue | None = None,
    sizes: OnnxValue | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> OnnxValue:
    chosen = [axis % x.rank for axis in axes or range(x.rank)]
    is_cropped = coordinate_transformation_mode == "tf_crop_and_resize"
    crops = roi.reshape(2, -1).T.tolist() if is_cropped and roi is not None else [(0, 1)] * x.rank
    # ONNX infers in float64, where 10 times the float32 1.3 is 12. Runtimes and PyTorch say 13.
    site.shapes[0] = None
    requested = list(_requested(x, chosen, scales, sizes))
    moved = [axis for axis in requested if not _is_kept(axis)]
    needed = requested if keep_aspect_ratio_policy != "stretch" else moved
    lengths = [length for axis in needed for length in (axis.old, axis.new)]
    lengths += [
        axis.old for axis, crop in zip(requested, crops, strict=False) if tuple(crop) != (0, 1)
    ]
    if is_cropped or keep_aspect_ratio_policy != "stretch":
        require_fixed(*lengths)
    if not is_fixed(*lengths):
        return resize_open(
            x,
            moved,
            mode=mode,
            transformation=coordinate_transformation_mode,
            rounding=nearest_mode,
            cubic=cubic_coeff_a,
            exclude_outside=bool(exclude_outside),
            antialias=bool(antialias),
        )
    fixed = [
        _Axis(a.index, a.old, a.new, a.scale.elements()[0] if a.scale else a.new / a.old, crop)
        for a, crop in zip(requested, crops, strict=False)
        if is_fixed(a.old)
    ]
    if keep_aspect_ratio_policy != "stretch" and not requested[0].scale:
        scale = (min if keep_aspect_ratio_policy == "not_larger" else max)(a.scale for a in fixed)
        fixed = [replace(a, new=math.floor(a.old * scale + 0.5), scale=scale) for a in fixed]
    if all(axis.old == axis.new for axis in fixed) and not is_cropped:
        return x  # as in ONNX Runtime, whatever the scales
    changes = [
        (axis, at)
        for axis in fixed
        for at in [axis.sources(coordinate_transformation_mode, is_nearest=mode == "nearest")]
        if not np.array_equal(at, np.arange(axis.old))
    ]

    def nearest(axis: _Axis, at: Array) -> Array:
        if nearest_mode == OLD_ROUNDING:
            return np.ceil(at) if axis.scale < 1 else np.floor(at)
        return _ROUNDINGS[nearest_mode](at)

    def is_centred(axis: _Axis, at: Array) -> bool:
        centres = (np.arange(axis.new) + 0.5) * axis.old / axis.new - 0.5
        if mode == "nearest":
            return np.array_equal(nearest(axis, at), np.ceil(centres - 0.5))
        return mode == "linear" and not antialias and np.array_equal(at, centres)

    is_image = x.rank == 4 and x.data_type.is_float and len(changes) == 2 and not is_cropped
    if is_image and all(is_centred(*change) for change in changes):
        return emit(
            "resample2d",
            x,
            mode="linear" if mode == "linear" else "nearest-neighbor",
            axes=[axis.index for axis, _ in changes],
            sizes=[axis.new for axis, _ in changes],
        )

    y = x if mode == "nearest" else x.cast(DataType.FLOAT32)
    for axis, at in changes:
        if mode == "nearest":
            y = y.take(nearest(axis, at).clip(0, axis.old - 1), axis.index)
            continue
        squeeze = min(axis.scale, 1) if antialias else 1
        radius = math.ceil((1 if mode == "linear" else 2) / squeeze)
        places = np.floor(at) + np.arange(1 - radius, radius + 1)[:, None]
        weights = _filter(abs(places - at) * squeeze, mode, cubic_coeff_a)
        if exclude_outside:
            is_outside = (places < 0) | (places >= axis.old)
            weights[is_outside & ~is_outside.all(0)] = 0
        y = _blend(y, axis, places, weights)
    for axis, at in changes if is_cropped else []:
        beyond = site.draft.constant((at < 0) | (at > axis.old - 1))
        y = where(beyond.along(axis.index, x.rank), extrapolation_value, y)
    return y.cast(x.data_type)
