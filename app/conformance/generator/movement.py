"""Calls of the operators that move, pick or place elements."""

import itertools
import math

import numpy as np

from webnn_server.app.conformance.generator.calls import Arguments, builds
from webnn_server.app.conformance.generator.draw import Draw, tensor
from webnn_server.app.graph.tensors import Tensor, spell
from webnn_server.ops.operator import INDICES
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.tensor import MAX_RANK, Array, DataType, Descriptor


def _few_axes(draw: Draw, rank: int) -> list[int]:
    """Pick at most two axes to grow, since growing them all could make a huge result."""
    return draw.shuffled(range(rank))[:2]


@builds("concat")
def _concat(draw: Draw, name: str, x: Descriptor) -> Arguments:
    axis = draw.integer(0, x.rank - 1)
    others = range(draw.deal("inputs", (1, 2, 3, 5)) - 1)
    lines = math.prod(replace_axis(x.shape, axis))
    shapes = [x.shape, *(replace_axis(x.shape, axis, draw.size(2 * lines)) for _ in others)]
    return {"inputs": [draw.anything(x.with_shape(shape)) for shape in shapes], "axis": axis}


@builds("split")
def _split(draw: Draw, name: str, x: Descriptor) -> Arguments:
    axis = draw.pick([_axis(draw, x.rank), int(np.argmax(x.shape))])
    size = x.shape[axis or 0]
    cuts = sorted(draw.shuffled(range(1, size))[: draw.integer(1, 3)])
    sizes = [end - start for start, end in itertools.pairwise([0, *cuts, size])]
    count = draw.pick([n for n in range(2, 8) if size % n == 0] or [1])
    by_count = draw.deal("splits", (True, False)) or not size
    return {"input": draw.anything(x), "splits": count if by_count else sizes, "axis": axis}


@builds("slice")
def _slice(draw: Draw, name: str, x: Descriptor) -> Arguments:
    starts = [draw.pick([0, draw.integer(0, size // 2)]) for size in x.shape]
    rest = [size - start for size, start in zip(x.shape, starts, strict=True)]
    sizes = [draw.pick([size, draw.integer(min(size, 1), size)]) for size in rest]
    strides = [draw.integer(1, min(max(size, 1), 3)) for size in sizes]
    strided = draw.deal("strides", (True, False))
    return {
        "input": draw.anything(x),
        "starts": starts,
        "sizes": sizes,
        "strides": strides if strided else None,
    }


@builds("pad")
def _pad(draw: Draw, name: str, x: Descriptor) -> Arguments:
    mode, axes = draw.optional("mode", "constant", "edge", "reflection"), _few_axes(draw, x.rank)
    most = [
        0 if axis not in axes else min(max(size - (mode == "reflection"), 0), 2)
        for axis, size in enumerate(x.shape)
    ]
    (value,) = spell(draw.anything(x.with_shape((1,))).array)
    has_value = mode in (None, "constant") and draw.deal("value", (True, True, False))
    return {
        "input": draw.anything(x),
        "beginningPadding": [draw.integer(0, n) for n in most],
        "endingPadding": [draw.integer(0, n) for n in most],
        "mode": mode,
        "value": value if has_value else None,
    }


@builds("reshape")
def _reshape(draw: Draw, name: str, x: Descriptor) -> Arguments:
    shape: list[int] = []
    for _ in range(draw.integer(0, 4)):
        shape.append(draw.divisor(x.size // math.prod(shape)))
    rest = x.size // math.prod(shape)
    return {"input": draw.anything(x), "newShape": draw.shuffled(shape + [rest] * (rest != 1))}


@builds("expand")
def _expand(draw: Draw, name: str, x: Descriptor) -> Arguments:
    shape = list(x.shape)
    for axis in draw.shuffled([axis for axis in range(x.rank) if shape[axis] == 1])[:2]:
        shape[axis] = draw.size(math.prod(shape))
    if x.rank < MAX_RANK and (draw.deal("new axis", (True, False)) or 1 not in x.shape):
        shape.insert(0, draw.size(math.prod(shape)))
    return {"input": draw.anything(x), "newShape": shape}


@builds("tile")
def _tile(draw: Draw, name: str, x: Descriptor) -> Arguments:
    times = dict(
        zip(_few_axes(draw, x.rank), (draw.integer(2, 3), draw.integer(1, 2)), strict=False)
    )
    return {"input": draw.anything(x), "repetitions": [times.get(a, 1) for a in range(x.rank)]}


@builds("transpose")
def _transpose(draw: Draw, name: str, x: Descriptor) -> Arguments:
    permutes = draw.deal("permutation", (True, True, False))
    order = draw.shuffled(range(x.rank)) if permutes else None
    return {"input": draw.anything(x), "permutation": order}


@builds("reverse")
def _reverse(draw: Draw, name: str, x: Descriptor) -> Arguments:
    return {"input": draw.anything(x), "axes": draw.axes(x.rank)}


@builds("triangular")
def _triangular(draw: Draw, name: str, x: Descriptor) -> Arguments:
    far = (9, -9) if draw.portable else (2**31 - 1, -(2**31))
    data = draw.numbers(x, 1, 100) if draw.portable else draw.anything(x)
    return {"input": data, **draw.options(upper=(True, False), diagonal=(0, 1, -1, 2, *far))}


def _indices(draw: Draw, places: Array, sizes: Array | int, *, may_clamp: bool) -> Tensor:
    """Make an index tensor from `places`. In a signed type, some may count from the end."""
    data_type = draw.deal("index type", INDICES.data_types)
    indices = tensor(data_type, places)
    if data_type.is_signed and draw.deal("negative", (True, False)):
        indices = draw.blend(indices, tensor(data_type, places - sizes), 0.5)
    if may_clamp and draw.is_wild():
        return draw.blend(indices, draw.anything(indices.descriptor))
    return indices


def _axis(draw: Draw, rank: int) -> int | None:
    return draw.integer(0, rank - 1) if draw.deal("axis", (True, True, False)) else None


@builds("gather")
def _gather(draw: Draw, name: str, x: Descriptor) -> Arguments:
    axis = _axis(draw, x.rank)
    size = x.shape[axis or 0]
    rank = min(draw.deal("index rank", (0, 1, 2, 3)), MAX_RANK + 1 - x.rank)
    shape = draw.shape(rank, 2 / max(math.prod(replace_axis(x.shape, axis or 0)), 1))
    indices = _indices(draw, draw.random.integers(max(size, 1), size=shape), size, may_clamp=True)
    return {"input": draw.anything(x), "indices": indices, "axis": axis}


@builds("gatherElements", "scatterElements")
def _by_elements(draw: Draw, name: str, x: Descriptor) -> Arguments:
    axis = _axis(draw, x.rank)
    at, size = axis or 0, x.shape[axis or 0]
    if name == "gatherElements":
        shape = replace_axis(x.shape, at, draw.size(math.prod(replace_axis(x.shape, at))))
        places, updates = draw.random.integers(max(size, 1), size=shape), None
    else:  # no place twice
        order = draw.random.random(x.shape).argsort(at, kind="stable")
        places = order.take(range(draw.integer(min(size, 1), size)), at)
        updates = draw.anything(x.with_shape(places.shape))
    indices = _indices(draw, places, size, may_clamp=updates is None)
    return {"input": draw.anything(x), "indices": indices, "updates": updates, "axis": axis}


@builds("gatherND", "scatterND")
def _by_slices(draw: Draw, name: str, x: Descriptor) -> Arguments:
    depth = draw.integer(1, x.rank)
    indexed = np.maximum(x.shape[:depth], 1)
    count = draw.integer(1, int(indexed.prod()))
    rows = draw.divisor(count)
    shape = [(), (count,), (rows, count // rows)][min(draw.deal("index rank", (0, 1, 2)), depth)]
    flat = draw.random.choice(indexed.prod(), shape, replace=name == "gatherND")
    places = np.stack(np.unravel_index(flat, indexed), -1)
    updates = None
    if name == "scatterND":
        updates = draw.anything(x.with_shape(shape + x.shape[depth:]))
    indices = _indices(draw, places, indexed, may_clamp=updates is None)
    return {"input": draw.anything(x), "indices": indices, "updates": updates}


@builds("unique")
def _unique(draw: Draw, name: str, x: Descriptor) -> Arguments:
    pool = draw.anything(x.with_shape((draw.pick([2, 3, x.size + 1]),))).array
    data, axis = draw.among(x, pool.tolist()), None
    if x.rank and draw.deal("axis", (True, True, False)):
        axis = draw.integer(-x.rank, x.rank - 1)
        size = x.shape[axis]
        repeated = data.array.take(draw.random.integers(max(size, 1), size=size), axis)
        data = tensor(x.data_type, repeated)
    return {"input": data, "axis": axis, **draw.options(sorted=(True, False))}


@builds("branch")
def _branch(draw: Draw, name: str, x: Descriptor) -> Arguments:
    condition = draw.deal("condition", (0, 1, 255))
    other = draw.anything(x.with_shape(draw.shape(x.rank)))
    return {
        "condition": tensor(DataType.UINT8, np.array(condition)),
        "trueValue": draw.anything(x),
        "falseValue": None if condition and draw.deal("one side", (True, False)) else other,
    }
