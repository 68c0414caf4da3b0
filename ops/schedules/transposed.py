"""Two ways to compute a transposed convolution of [n, h, w, c] by [h, w, c, outputs of a group]."""

import math
from collections.abc import Callable

from webnn_server.ops.ir.arithmetic import add, call, cast, choose, div, mul, sub, test
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import (
    coordinate,
    crop,
    relayout,
    reshape,
    reverse,
    strided,
    take,
    transpose,
)
from webnn_server.ops.ir.writing import concatenate
from webnn_server.ops.schedules.contraction import matmul
from webnn_server.ops.schedules.reduction import reduce_axes
from webnn_server.ops.schedules.strips import Axis
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

# Takes an [h, w, i, o] filter, the padding before each axis, and the result's shape.
Convolve = Callable[[Value, Shape, Shape], Value]


def has_phases(window: int, stride: int, dilation: int, before: int) -> bool:
    """Return whether `by_phases` suits an axis: taps land on every output, and the padding crops
    few.
    """
    is_dense = stride <= window and (stride == 1 or dilation == 1)
    return is_dense and before <= (window - 1) * dilation + stride


def _kinds(axis: Axis) -> list[tuple[int, int, int]]:
    """Group the phases by their number of taps.

    Each group is its first phase, its number of phases and its number of taps.
    """
    taps, longer = divmod(axis.window, axis.stride)
    kinds = (0, longer, taps + 1), (longer, axis.stride - longer, taps)
    return [kind for kind in kinds if kind[1]]


def by_phases(
    weights: Value, groups: int, axes: tuple[Axis, Axis], shape: Shape, convolve: Convolve
) -> Value:
    """Compute a transposed convolution as plain ones.

    Outputs a stride apart meet the same taps, so each such phase is one channel of a plain
    convolution.
    """
    inputs, outputs = weights.shape[2] // groups, weights.shape[3]
    down, across = axes
    skips = [min(x.before // x.stride, (x.window // x.stride - 1) * x.dilation) for x in axes]
    starts = [x.before - skip * x.stride for x, skip in zip(axes, skips, strict=True)]
    counts = [ceil_div(start + x.outputs, x.stride) for x, start in zip(axes, starts, strict=True)]

    def phases(rows: tuple[int, int, int], columns: tuple[int, int, int]) -> Value:
        firsts, numbers, taps = zip(rows, columns, strict=True)
        _, _, *channels = weights.shape
        steps = (down.stride * across.window, across.stride, across.window, 1)
        chosen = strided(
            weights,
            (*taps, *numbers, groups, inputs, outputs),
            (*(step * math.prod(channels) for step in steps), inputs * outputs, outputs, 1),
            (firsts[0] * across.window + firsts[1]) * math.prod(channels),
        )
        total = groups * math.prod(numbers) * outputs
        filters = relayout(reverse(chosen, (0, 1)), "hwyxgio", "hwigyxo")
        padding = tuple((n - 1) * x.dilation - s for n, x, s in zip(taps, axes, skips, strict=True))
        size = (shape[0], *counts)
        result = convolve(reshape(filters, (*taps, inputs, total)), padding, (*size, total))
        return relayout(reshape(result, (*size, groups, *numbers, outputs)), "nhwgyxo", "nhywxgo")

    lines = [_joined([phases(y, x) for x in _kinds(across)], 4) for y in _kinds(down)]
    whole = (shape[0], counts[0] * down.stride, counts[1] * across.stride, shape[3])
    return crop(reshape(_joined(lines, 2), whole), (0, *starts, 0), shape)


def _joined(parts: list[Value], axis: int) -> Value:
    return concatenate(parts, axis) if len(parts) > 1 else parts[0]


def by_shares(
    target: Target, image: Value, weights: Value, groups: int, axes: tuple[Axis, Axis]
) -> Value:
    """Multiply every pixel by every tap, then sum the shares that land on each output."""
    height, width, channels, outputs = weights.shape
    pixels = reshape(image, (math.prod(image.shape[:3]), groups, channels // groups))
    filters = reshape(weights, (height * width, groups, channels // groups, outputs))
    product = matmul(
        target,
        transpose(pixels, (1, 0, 2)),
        reshape(
            relayout(filters, "tgio", "gito"),
            (groups, channels // groups, height * width * outputs),
        ),
    )
    shares = reshape(product, (groups, *image.shape[:3], height, width, outputs))
    shares = _collect(target, relayout(shares, "gnyxhwo", "nyhxwgo"), 3, axes[1])
    shape = (image.shape[0], axes[0].outputs, axes[1].outputs, groups * outputs)
    return reshape(_collect(target, shares, 1, axes[0]), shape)


def _collect(target: Target, shares: Value, axis: int, along: Axis) -> Value:
    """Turn [..., input place, tap, ...] at `axis` into [..., output place, 1, ...]."""
    count, size, taps, stride, dilation, before = along
    # Without dilation, only one tap in each `stride` can land on an output.
    period = stride if dilation == 1 else 1
    shape = (*shares.shape[:axis], size, ceil_div(taps, period), *shares.shape[axis + 2 :])
    wide = DataType.UINT32 if size + before + taps * dilation < 2**32 else DataType.UINT64
    place = add(cast(coordinate(shape, axis), wide), before)
    tap = cast(coordinate(shape, axis + 1), wide)
    if period > 1:
        tap = add(mul(tap, period), sub(place, mul(div(place, period), period)))
    tap_offset = mul(tap, dilation)
    distance = sub(place, tap_offset)
    source = call("min", div(distance, stride), count - 1)
    lands = test(
        "and", test("less_equal", tap_offset, place), test("equal", mul(source, stride), distance)
    )
    places = {axis: cast(source, DataType.UINT32)}
    if period > 1:
        lands = test("and", lands, test("less", tap, taps))
        places[axis + 1] = cast(call("min", tap, taps - 1), DataType.UINT32)
    return reduce_axes(target, "add", choose(lands, take(shares, shape, places), 0), [axis + 1])
