"""Padding and sliding windows."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

from webnn_server.ops.ir.arithmetic import add, call, cast, choose, mul, sub, test
from webnn_server.ops.ir.inlining import fuse_into_reader
from webnn_server.ops.ir.layout import contiguous_strides
from webnn_server.ops.ir.nodes import MAX_ELEMENTS, Value
from webnn_server.ops.ir.views import (
    broadcast,
    coordinate,
    fill,
    reshape,
    stored,
    strided,
    take,
    take_along,
    transpose,
)
from webnn_server.ops.sizes import apply, is_fixed, is_multiple, larger, same, same_shape
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders.counting import round_up

# Windows that would leave most of a padded image unread are gathered from the image itself.
MOST_PADDING = 16


def _distance(place: Value, mark: int) -> Value:
    return sub(call("max", place, mark), call("min", place, mark))


def take_padded(source: Value, shape: Shape, places: Mapping[int, Value], value: float) -> Value:
    """Gather as `take` does, but give `value` outside an axis.

    Places before its start have wrapped to past its end.
    """
    sizes = source.shape
    clamped = {axis: call("min", place, sizes[axis] - 1) for axis, place in places.items()}
    inside = (broadcast(test("less", place, sizes[axis]), shape) for axis, place in places.items())
    return choose(
        reduce(lambda a, b: test("and", a, b), inside), take(source, shape, clamped), value
    )


def pad(
    source: Value,
    before: Sequence[int],
    after: Sequence[int],
    value: float = 0,
    mode: str = "constant",
) -> Value:
    shape = tuple(sum(sizes) for sizes in zip(before, source.shape, after, strict=True))
    if same_shape(shape, source.shape):
        return source
    if not source.size:
        return fill(source.data_type, value, shape)
    grown = [axis for axis, size in enumerate(source.shape) if not same(shape[axis], size)]
    if mode == "constant":
        shifted = {axis: sub(coordinate(shape, axis), before[axis]) for axis in grown}
        return take_padded(source, shape, shifted, value)
    places = {}
    for axis in grown:
        place, last = coordinate(shape, axis), source.shape[axis] - 1
        if mode == "reflection":
            from_last = _distance(_distance(place, before[axis]), last)
            places[axis] = sub(fill(place.data_type, last), from_last)
        else:
            places[axis] = call("min", sub(call("max", place, before[axis]), before[axis]), last)
    return take(source, shape, places)


def pad_to_multiple(source: Value, multiples: dict[int, int]) -> Value:
    """Append zeros until each given axis is a multiple of its number."""
    wanted = ((size, multiples.get(axis, 1)) for axis, size in enumerate(source.shape))
    after = [0 if is_multiple(size, n) else round_up(size, n) - size for size, n in wanted]
    return pad(source, [0] * source.rank, after)


def _tap_places(output: int, window: int, stride: int, dilation: int, before: int) -> Value:
    """Return where along one axis each tap of each window falls. Places before the start wrap."""
    starts, taps = (cast(coordinate((output, window), a), DataType.UINT64) for a in (0, 1))
    return sub(add(mul(starts, stride), mul(taps, dilation)), before)


def _take_or_fill(source: Value, axis: int, places: Value, value: float) -> Value:
    size = source.shape[axis]
    taken = take_along(
        source, axis, cast(call("min", places, larger(size - 1, 0)), DataType.UINT32)
    )
    trailing = (1,) * (source.rank - axis - 1)
    return choose(reshape(test("less", places, size), places.shape + trailing), taken, value)


def windows(
    image: Value,
    *,
    output: Shape,
    window: Shape,
    padding: Shape,
    strides: Shape,
    dilations: Shape,
    value: float = 0,
) -> Value:
    """View an [n, h, w, ...] image as [n, output h, output w, window h, window w, ...]."""
    before = [0, padding[0], padding[2]] + [0] * (image.rank - 3)
    after = [0] * image.rank
    for i in range(2):
        span = (window[i] - 1) * dilations[i] + 1
        reach = (output[i] - 1) * strides[i] + span
        size, given = before[i + 1] + image.shape[i + 1], padding[2 * i + 1]
        # How much of the given padding is read may vary with the size; then all of it is added.
        is_enough = not is_fixed(reach - size) and same(
            output[i], (size + given - span) // strides[i] + 1
        )
        after[i + 1] = given if is_enough else larger(0, reach - size)
    area = math.prod(before[axis] + image.shape[axis] + after[axis] for axis in (1, 2))
    if area > MOST_PADDING * larger(math.prod((*output, *window)), math.prod(image.shape[1:3])):
        for i in (1, 0):
            places = _tap_places(output[i], window[i], strides[i], dilations[i], padding[2 * i])
            image = _take_or_fill(image, i + 1, places, value)
        return transpose(image, (0, 1, 3, 2, *range(4, image.rank)))
    return _windows_of(pad(image, before, after, value), output, window, strides, dilations)


def _windows_of(
    padded: Value, output: Shape, window: Shape, strides: Shape, dilations: Shape
) -> Value:
    batch, row, column, *rest = contiguous_strides(padded.shape)
    moves = row * strides[0], column * strides[1], row * dilations[0], column * dilations[1]
    shape = (padded.shape[0], *output, *window, *padded.shape[3:])
    return strided(padded, shape, (batch, *moves, *rest))


def _bits_to_count(size: int) -> int:
    return max(size - 1, 0).bit_length()


def _power_of_two_from(size: int) -> int:
    return 1 << _bits_to_count(size)


def windows_padded_on_load(
    image: Value, *, output: Shape, window: Shape, padding: Shape, strides: Shape, dilations: Shape
) -> Value | None:
    """View an image as `windows` does, but never store its padding: the reader tests each pixel.

    The padded image's sides are rounded up to powers of two, so that shifts find a pixel's row and
    column. Return None if an index would then overflow.
    """
    batch, height, width, *rest = image.shape
    reaches = [(output[i] - 1) * strides[i] + (window[i] - 1) * dilations[i] + 1 for i in range(2)]
    rows, columns = (apply(_power_of_two_from, n, limits=(1, 2**33)) for n in reaches)
    pixels, channels = batch * rows * columns, math.prod(rest)
    if pixels * channels > MAX_ELEMENTS // 2:
        return None
    row_bits, column_bits = (apply(_bits_to_count, n, limits=(0, 33)) for n in reaches)
    pixel = coordinate((pixels, channels), 0)
    line = call("high_bits", pixel, column_bits)
    y = sub(call("keep_bits", line, rows - 1), padding[0])
    x = sub(call("keep_bits", pixel, columns - 1), padding[2])
    is_inside = test("and", test("less", y, height), test("less", x, width))
    place = add(mul(add(mul(call("high_bits", line, row_bits), height), y), width), x)
    source = reshape(stored(image), (batch * height * width, channels))
    loaded = take(source, (pixels, channels), {0: choose(is_inside, place, 0)})
    padded = choose(is_inside, loaded, 0)
    fuse_into_reader(padded, source)
    return _windows_of(
        reshape(padded, (batch, rows, columns, *rest)), output, window, strides, dilations
    )
