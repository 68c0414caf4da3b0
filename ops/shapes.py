"""Shape rules that several operator families share."""

from collections.abc import Sequence
from itertools import zip_longest

from webnn_server.ops.errors import ArgumentError, require
from webnn_server.ops.sizes import (
    MAX_DIMENSION,
    Size,
    apply,
    assume_equal,
    bounds,
    has_value,
    is_fixed,
    may_equal,
    same,
)
from webnn_server.ops.tensor import Descriptor, Shape


def require_equal(a: int | Shape, b: int | Shape, argument: str | None, message: str) -> None:
    """Refuse a call unless two sizes or two shapes can be equal, and record that they must be."""
    first, second = (x if isinstance(x, tuple) else (x,) for x in (a, b))
    require(len(first) == len(second) and all(map(assume_equal, first, second)), argument, message)


def other_than_one(a: int, b: int) -> int:
    return b if a == 1 else a


def _broadcast_size(a: int, b: int) -> int | None:
    if same(a, b) or same(b, 1):
        return a
    if has_value(a, b) or same(a, 1):
        return b if same(a, 1) or a == 1 else a if a == b or b == 1 else None
    if not (may_equal(a, b) or may_equal(a, 1) or may_equal(b, 1)):
        return None
    if is_fixed(a) or is_fixed(b):
        return a if is_fixed(a) else b
    if _broadcasts_into(a, b) or _broadcasts_into(b, a):
        return b if _broadcasts_into(a, b) else a
    return apply(other_than_one, *sorted((a, b), key=repr), limits=(0, MAX_DIMENSION))


def _broadcasts_into(part: int, whole: int) -> bool:
    """Return whether `whole` is what `part` gave when it was broadcast with another size, or is the
    size that was clamped to give `part`, as when a table of positions is cut to a sentence's
    length.
    """
    cut = part.sizing.definition(part) if isinstance(part, Size) else None
    if cut and cut.function is min and whole in set(cut.arguments):
        return all(same(n, whole) or bounds(n)[0] > 1 for n in cut.arguments)
    made = whole.sizing.definition(whole) if isinstance(whole, Size) else None
    return bool(made and made.function is other_than_one and part in set(made.arguments))


def broadcast_shapes(first: Shape, second: Shape, argument: str | None = None) -> Shape:
    sizes = []
    for a, b in zip_longest(reversed(first), reversed(second), fillvalue=1):
        if (size := _broadcast_size(a, b)) is None:
            message = f"shapes {list(first)} and {list(second)} do not broadcast"
            raise ArgumentError(message, argument)
        sizes.append(size)
    return tuple(reversed(sizes))


def check_broadcasts_to(argument: str, shape: Shape, target: Shape) -> None:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    require(
        len(shape) <= len(target) and all(may_equal(a, 1) or assume_equal(a, b) for a, b in pairs),
        argument,
        f"{argument}: shape {list(shape)} does not broadcast to {list(target)}",
    )


def check_axis(axis: int, rank: int) -> None:
    require(axis < rank, "axis", f"axis is {axis}; it must be less than the rank, {rank}")


def check_axes(axes: Sequence[int], rank: int, argument: str = "axes") -> None:
    require(
        len(set(axes)) == len(axes) and all(axis < rank for axis in axes),
        argument,
        f"{argument} is {list(axes)}; its items must be distinct and less than the rank, {rank}",
    )


def check_one_per_axis(argument: str, items: Sequence[int], rank: int) -> None:
    require(
        len(items) == rank,
        argument,
        f"{argument} is {list(items)}; it must have {rank} items, one for each axis",
    )


def check_shape(argument: str, given: Descriptor | None, expected: Shape) -> None:
    if given is not None:
        require_equal(
            given.shape,
            expected,
            argument,
            f"{argument} has shape {list(given.shape)}; it must be {list(expected)}",
        )


def replace_axis(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def along_axis(rank: int, axis: int, size: int) -> Shape:
    """Return the shape in which a vector broadcasts along one axis."""
    return replace_axis((1,) * rank, axis, size)


def permutation(source: str, target: str) -> tuple[int, ...]:
    """Return the transpose between two layouts, such as "nchw" and "nhwc"."""
    return tuple(source.index(letter) for letter in target)


def relabel(shape: Shape, source: str, target: str) -> Shape:
    return tuple(shape[axis] for axis in permutation(source, target))
