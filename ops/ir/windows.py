"""Padding and sliding windows."""

from collections.abc import Sequence
from functools import reduce

from ops.ir.arithmetic import add, call, choose, sub, test
from ops.ir.layout import contiguous_strides
from ops.ir.nodes import Value
from ops.ir.views import broadcast, coordinate, fill, strided, take
from ops.tensor import Shape


def _distance(place: Value, mark: int) -> Value:
    return sub(call("max", place, mark), call("min", place, mark))


def pad(
    source: Value,
    before: Sequence[int],
    after: Sequence[int],
    value: float = 0,
    mode: str = "constant",
) -> Value:
    shape = tuple(sum(sizes) for sizes in zip(before, source.shape, after, strict=True))
    if shape == source.shape:
        return source
    if not source.size:
        return fill(source.data_type, value, shape)
    places, inside = {}, []
    for axis, size in enumerate(source.shape):
        if shape[axis] == size:
            continue
        place, last = coordinate(shape, axis), size - 1
        if mode == "reflection":
            from_last = _distance(_distance(place, before[axis]), last)
            places[axis] = sub(fill(place.data_type, last), from_last)
        elif mode == "edge":
            places[axis] = call("min", sub(call("max", place, before[axis]), before[axis]), last)
        else:
            shifted = add(place, -before[axis] % 2**32)  # wraps past `size` in the leading padding
            places[axis] = call("min", shifted, last)
            inside.append(broadcast(test("less", shifted, size), shape))
    taken = take(source, shape, places)
    return choose(reduce(lambda a, b: test("and", a, b), inside), taken, value) if inside else taken


def pad_to_multiple(source: Value, multiples: dict[int, int]) -> Value:
    """Append zeros until each given axis is a multiple of its number."""
    after = [-size % multiples.get(axis, 1) for axis, size in enumerate(source.shape)]
    return pad(source, [0] * source.rank, after)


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
    """An [n, h, w, ...] image as [n, output h, output w, window h, window w, ...]."""
    before = [0, padding[0], padding[2]] + [0] * (image.rank - 3)
    after = [0] * image.rank
    for i in range(2):
        reach = (output[i] - 1) * strides[i] + (window[i] - 1) * dilations[i] + 1
        after[i + 1] = max(0, reach - before[i + 1] - image.shape[i + 1])
    padded = pad(image, before, after, value)
    batch, row, column, *rest = contiguous_strides(padded.shape)
    return strided(
        padded,
        (image.shape[0], *output, *window, *image.shape[3:]),
        (
            batch,
            row * strides[0],
            column * strides[1],
            row * dilations[0],
            column * dilations[1],
            *rest,
        ),
    )
