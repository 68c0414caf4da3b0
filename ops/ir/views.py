"""Values that rearrange another without moving data."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from webnn_server.ops.ir.layout import Layout, contiguous_strides
from webnn_server.ops.ir.nodes import Literal, Position, Value, View
from webnn_server.ops.shapes import along_axis, permutation, replace_axis
from webnn_server.ops.sizes import Size, apply, same, same_shape
from webnn_server.ops.tensor import DataType, Shape


def _bits(number: float, data_type: DataType) -> int:
    element = np.asarray(
        data_type.convert(number) if data_type.is_float else number, data_type.numpy
    )
    return int(element.view(f"u{element.itemsize}") if data_type.is_float else element)


def fill(data_type: DataType, number: float, shape: Shape = ()) -> Literal:
    """Return a tensor filled with one number, which may be a size."""
    if isinstance(number, Size) and not data_type.is_float:
        return Literal(data_type, shape, number)
    return Literal(data_type, shape, apply(_bits, number, data_type))


def is_plain_view(value: Value) -> bool:
    """Return whether a value is a strided view, with no gather, that need not be stored."""
    return isinstance(value, View) and not value.coordinates and not value.must_store


def remap(source: Value, shape: Shape, layout: Layout) -> Value:
    """Return a view of `source` through a layout, merged with the view beneath it if possible."""
    if isinstance(source, Literal) and not source.must_store:
        return Literal(source.data_type, shape, source.bits)
    if 0 in shape or not source.size:
        return Literal(source.data_type, shape, 0)
    if isinstance(source, View) and is_plain_view(source):
        composed = layout.then(source.layout)
        if composed is not None:
            return remap(source.source, shape, composed)
    return (
        source
        if layout.is_identity and same_shape(shape, source.shape)
        else View(source, shape, layout)
    )


def strided(source: Value, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Value:
    return remap(source, tuple(shape), Layout.of(shape, strides, offset))


def reshape(source: Value, shape: Sequence[int]) -> Value:
    return strided(source, shape, contiguous_strides(shape))


def transpose(source: Value, order: Sequence[int]) -> Value:
    strides = contiguous_strides(source.shape)
    return strided(source, [source.shape[a] for a in order], [strides[a] for a in order])


def flipped(matrices: Value) -> Value:
    """Transpose the last two axes."""
    rank = matrices.rank
    return transpose(matrices, (*range(rank - 2), rank - 1, rank - 2))


def relayout(source: Value, old: str, new: str) -> Value:
    return transpose(source, permutation(old, new))


def broadcast(source: Value, shape: Shape) -> Value:
    if same_shape(source.shape, shape):
        return source
    padded = (1,) * (len(shape) - source.rank) + source.shape
    axes = zip(padded, shape, contiguous_strides(padded), strict=True)
    return strided(source, shape, [n if same(old, new) or old > 1 else 0 for old, new, n in axes])


def crop(
    source: Value, starts: Sequence[int], shape: Sequence[int], steps: Sequence[int] | None = None
) -> Value:
    strides = contiguous_strides(source.shape)
    offset = sum(start * stride for start, stride in zip(starts, strides, strict=True))
    scaled = [a * b for a, b in zip(strides, steps or [1] * source.rank, strict=True)]
    return strided(source, shape, scaled, offset)


def narrow(source: Value, axis: int, start: int, size: int) -> Value:
    starts = replace_axis((0,) * source.rank, axis, start)
    return crop(source, starts, replace_axis(source.shape, axis, size))


def reverse(source: Value, axes: Sequence[int]) -> Value:
    starts = [size - 1 if axis in axes else 0 for axis, size in enumerate(source.shape)]
    steps = [-1 if axis in axes else 1 for axis in range(source.rank)]
    return crop(source, starts, source.shape, steps)


def around(source: Value, axis: int) -> Value:
    """Return the same elements as [everything before the axis, the axis, everything after]."""
    shape = source.shape
    return reshape(source, (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])))


def coordinate(shape: Shape, axis: int) -> Value:
    """Return 0, 1, 2, ... along one axis, ready to broadcast to `shape`."""
    return Position(along_axis(len(shape), axis, shape[axis]))


def take(source: Value, shape: Shape, places: Mapping[int, Value]) -> Value:
    """Read `source` at computed places on some axes, and at the result's own on the others."""
    if 0 in shape or not source.size:
        return Literal(source.data_type, shape, 0)
    strides = contiguous_strides(source.shape)
    fixed = [0 if axis in places else stride for axis, stride in enumerate(strides)]
    coordinates = [(broadcast(place, shape), strides[axis]) for axis, place in places.items()]
    return View(source, shape, Layout.of(shape, fixed), coordinates)


def take_along(source: Value, axis: int, places: Value) -> Value:
    """Gather whole slices along an axis, by `places` of any shape."""
    flat = around(source, axis)
    shape = replace_axis(flat.shape, 1, places.size)
    taken = take(flat, shape, {1: reshape(places, (places.size, 1))})
    return reshape(taken, replace_axis(source.shape, axis, *places.shape))


def underlying(value: Value) -> Value:
    """Return the value whose buffer holds these very elements in this order."""
    while isinstance(value, View) and value.is_reshape and not value.must_store:
        value = value.source
    return value


def stored(value: Value) -> Value:
    """Keep a value in memory instead of fusing it into its readers."""
    underlying(value).must_store = True
    return value


def steady_run(value: Value, axis: int) -> int:
    """Return for how many consecutive places along an axis a value is known to stay the same."""
    if isinstance(value, Literal):
        return value.shape[axis]
    if not isinstance(value, View) or value.coordinates:
        return 1
    axes = value.layout.split(value.shape)
    size, stride = axes[axis][-1] if axes and axes[axis] else (1, 0)
    return size if same(stride, 0) else 1
