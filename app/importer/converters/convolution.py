"""Convolutions. WebNN's are over two axes, so one axis gains a second, and three lose one."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.converters.windows import (
    Window,
    check_auto_pad,
    has_open_padding,
    padded,
    read_windows,
    sliding_options,
    split_padding,
    without_padding,
)
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, concat, emit, require


def _as_image(x: OnnxValue) -> OnnxValue:
    return x.reshape(*x.shape[:2], 1, x.shape[2]) if x.rank == 3 else x


def _convolve_volume(
    x: OnnxValue, weights: OnnxValue, windows: list[Window], group: int
) -> OnnxValue:
    """Convolve in 3D as a sum of 2D convolutions, one for each depth of the filter."""
    deep = windows[0]
    x = pad_with(x, [0, 0, deep.before, 0, 0], [0, 0, deep.after, 0, 0])
    total = None
    for tap in range(deep.size):
        planes = x.narrow(2, tap * deep.dilation, x.shape[2] - deep.reach + 1, deep.stride)
        images = planes.transpose(0, 2, 1, 3, 4).reshape(-1, x.shape[1], *x.shape[3:])
        kernel = weights.narrow(2, tap, 1).reshape(*weights.shape[:2], *weights.shape[3:])
        part = emit("conv2d", images, kernel, groups=group, **sliding_options(*windows[1:]))
        total = part if total is None else total + part
    assert total is not None
    return total.reshape(x.shape[0], -1, *total.shape[1:]).transpose(0, 2, 1, 3, 4)


@converts("Conv", note="Over one to three axes.")
def convolve(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    bias: OnnxValue | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    **sliding: Any,
) -> OnnxValue:
    require(x.rank <= 5, "it is over more than three axes")
    windows = read_windows(x.shape[2:], weights.shape[2:], **sliding)
    if has_open_padding(windows):
        x, windows = padded(x, windows), without_padding(windows)
    if x.rank == 5:
        result = _convolve_volume(x, weights, windows, group)
        return result + bias.along(1, 5) if bias else result
    options = sliding_options(*[Window(), *windows][-2:])
    result = emit("conv2d", _as_image(x), _as_image(weights), bias=bias, groups=group, **options)
    return result.reshape(*result.shape[:2], *result.shape[2 - x.rank :])


def _convolve_volume_transposed(
    x: OnnxValue, weights: OnnxValue, windows: list[Window], group: int
) -> OnnxValue:
    """Do a transposed 3D convolution with a 2D one for each depth of the filter.

    The input's depth joins the batch, and each result adds to every `stride`-th plane.
    """
    (batch, channels, depth, *image), deep = x.shape, windows[0]
    images = x.transpose(0, 2, 1, 3, 4).reshape(batch * depth, channels, *image)
    options, last_shift = sliding_options(*windows[1:]), (deep.reach - 1) // deep.stride
    phases: dict[int, OnnxValue] = {}
    for tap in range(deep.size):
        kernel = weights.narrow(2, tap, 1).reshape(*weights.shape[:2], *weights.shape[3:])
        planes = emit("convTranspose2d", images, kernel, groups=group, **options)
        shift, phase = divmod(tap * deep.dilation, deep.stride)
        rows = planes.reshape(batch, depth, 1, math.prod(planes.shape[1:]))
        part = pad_with(rows, [0, shift, 0, 0], [0, last_shift - shift, 0, 0])
        phases[phase] = phases[phase] + part if phase in phases else part
    spaced = (
        pad_with(phases[phase], [0] * 4, [0, 0, following - phase - 1, 0])
        for phase, following in itertools.pairwise([*sorted(phases), deep.stride])
    )
    volume = concat(spaced, 2).reshape(batch, (depth + last_shift) * deep.stride, *planes.shape[1:])
    kept = (depth - 1) * deep.stride + deep.reach - deep.before - deep.after
    return volume.narrow(1, deep.before, kept).transpose(0, 2, 1, 3, 4)


@converts("ConvTranspose", note="Over one to three axes.")
def convolve_transposed(
    site: Site,
    x: OnnxValue,
    weights: OnnxValue,
    bias: OnnxValue | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
    **sliding: Any,
) -> OnnxValue:
    require(x.rank <= 5, "it is over more than three axes")
    check_auto_pad(auto_pad, sliding.get("pads"))
    windows, before, after = [Window()], [0, 0], [0, 0]
    for axis, window in enumerate(read_windows(x.shape[2:], weights.shape[2:], **sliding)):
        length = x.shape[axis + 2]
        extra = output_padding[axis] if output_padding else 0
        first, last = window.before, window.after
        if output_shape or auto_pad.startswith("SAME"):
            total = window.reach + extra - window.stride
            if output_shape:
                total += length * window.stride - output_shape[axis + 2 - x.rank]
            else:  # with a window shorter than its stride, SAME adds no zeros
                total = max(total, 0)
            first, last = split_padding(total, auto_pad) if total > 0 else (0, total)
        # Padding is taken off the full result. Where that is negative, the result gains zeros.
        windows.append(replace(window, before=max(first, 0), after=max(last - extra, 0)))
        before.append(max(-first, 0))
        after.append(max(extra - last, 0))
    if x.rank == 5:
        result = _convolve_volume_transposed(x, weights, windows[1:], group)
        result = pad_with(result, before, after)
        return result + bias.along(1, 5) if bias else result
    grows = any(before + after)
    result = emit(
        "convTranspose2d",
        _as_image(x),
        _as_image(weights),
        bias=None if grows else bias,
        groups=group,
        **sliding_options(*windows[-2:]),
    )
    result = pad_with(result.reshape(*result.shape[:2], *result.shape[2 - x.rank :]), before, after)
    return result + bias.along(1, x.rank) if bias and grows else result
