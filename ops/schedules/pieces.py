"""Computes a large result piece by piece, in a loop, so that its scratch is that of one piece.

A piece's sizes are expressions of the whole's, so one plan serves every large picture.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from webnn_server.ops.ir.arithmetic import add, call, div, mul, sub
from webnn_server.ops.ir.loops import stack
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import coordinate, crop, reshape, take, transpose
from webnn_server.ops.schedules.tiling import LONGEST_SPLIT
from webnn_server.ops.sizes import MAX_DIMENSION, apply, larger, same, smaller
from webnn_server.ops.tensor import Shape
from webnn_server.shaders.counting import ceil_div, round_up
from webnn_server.shaders.target import Target

# Scratch up to this, or to one binding if that is less, is never worth the copying of pieces.
AMPLE_BYTES = 128 << 20
MOST_BYTES = 1 << 30
PIECES_IN_AMPLE = 4


def _ample_bytes(target: Target) -> int:
    return min(AMPLE_BYTES, target.segment_bytes)


def is_too_much(target: Target, scratch_floats: int, tensor_bytes: int) -> bool:
    """Return whether a layer's scratch would be more than twice its tensors, or more than can be
    bound.
    """
    allowed = larger(2 * tensor_bytes, _ample_bytes(target))
    return 4 * scratch_floats > smaller(allowed, min(MOST_BYTES, target.max_tensor_bytes))


def in_a_loop(*operands: Value) -> bool:
    """Return whether a layer is within a graph's loop. Loops do not nest, so it stays whole."""
    return any(x.loop for x in operands)


def product_floats(depth: int, columns: int) -> int:
    """Return the floats in one row of a product: the result and, if the depth is split, its partial
    sums.
    """
    return round_up(columns, 4) * (1 + 2 * ((depth - 1) // (4 * LONGEST_SPLIT)))


@dataclass(frozen=True)
class Piece:
    """A box in `whole`, with a start for each axis that is cut. It may pass the far edges."""

    whole: Shape
    shape: Shape
    starts: tuple[Value, ...]

    def places(self, axis: int) -> Value:
        """Return its elements' places along an axis. Past the edge, the last one is repeated."""
        place = add(coordinate(self.shape, axis), self.starts[axis])
        return call("min", place, self.whole[axis] - 1)

    def part_of(self, source: Value, axes: Iterable[int]) -> Value:
        """Return this piece of `source`, cut on those of `axes` where it is not broadcast."""
        cut = [axis for axis in axes if not same(source.shape[axis], 1)]
        shape = tuple(self.shape[a] if a in cut else size for a, size in enumerate(source.shape))
        return take(source, shape, {axis: self.places(axis) for axis in cut}) if cut else source


def _extents(sizes: Shape, most: int, multiples: Shape) -> Shape:
    """Return a box of about `most` places that divides `sizes` evenly.

    Pieces read past their borders, so the last two axes are cut into squares where they can be.
    """
    side = apply(math.isqrt, most, limits=(1, MAX_DIMENSION))
    room, extents = larger(side, most // larger(sizes[-2], 1)), []
    for size, multiple in zip(sizes[::-1], multiples[::-1], strict=True):
        even = ceil_div(size, larger(ceil_div(size, room), 1))
        extents.append(1 if same(size, 1) else larger(smaller(round_up(even, multiple), size), 1))
        room = larger(most // math.prod(extents), 1)
    return tuple(extents[::-1])


def by_pieces(
    target: Target,
    shape: Shape,
    multiples: Shape,
    floats_per_place: int,
    compute: Callable[[Piece], Value],
) -> Value:
    """Compute a result of this shape by calling `compute` for each piece.

    The cuts are on as many leading axes as `multiples` has, two at least, and at multiples of
    those.

    `floats_per_place` is the scratch that `compute` takes for each place on these axes.
    """
    cut = len(multiples)
    sizes, rest = shape[:cut], shape[cut:]
    most = _ample_bytes(target) // PIECES_IN_AMPLE // 4 // larger(floats_per_place, 1)
    extents = _extents(sizes, larger(most, 1), multiples)
    counts = [ceil_div(size, extent) for size, extent in zip(sizes, extents, strict=True)]

    def step(iteration: Value) -> Value:
        starts = []
        for count, extent in zip(counts[::-1], extents[::-1], strict=True):
            rounds = div(iteration, count)
            starts.append(mul(sub(iteration, mul(rounds, count)), extent))
            iteration = rounds
        return compute(Piece(shape, (*extents, *rest), tuple(starts[::-1])))

    pieces = reshape(stack(math.prod(counts), step), (*counts, *extents, math.prod(rest)))
    order = [at for axis in range(cut) for at in (axis, cut + axis)]
    covered = [count * extent for count, extent in zip(counts, extents, strict=True)]
    joined = reshape(transpose(pieces, (*order, 2 * cut)), (*covered, *rest))
    return crop(joined, [0] * len(shape), shape)
