"""Shape rules that several operator families share."""

from collections.abc import Sequence
from itertools import zip_longest

from webnn_server.ops.errors import require
from webnn_server.ops.tensor import Descriptor, Shape


def broadcast_shapes(first: Shape, second: Shape, argument: str | None = None) -> Shape:
    pairs = list(zip_longest(reversed(first), reversed(second), fillvalue=1))
    require(
        all(a == b or 1 in (a, b) for a, b in pairs),
        argument,
        f"shapes {list(first)} and {list(second)} do not broadcast",
    )
    return tuple(b if a == 1 else a for a, b in reversed(pairs))


def check_broadcasts_to(argument: str, shape: Shape, target: Shape) -> None:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    require(
        len(shape) <= len(target) and all(a in (1, b) for a, b in pairs),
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
        require(
            given.shape == expected,
            argument,
            f"{argument} has shape {list(given.shape)}; it must be {list(expected)}",
        )


def replace_axis(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def along_axis(rank: int, axis: int, size: int) -> Shape:
    """The shape in which a vector broadcasts along one axis."""
    return replace_axis((1,) * rank, axis, size)


def permutation(source: str, target: str) -> tuple[int, ...]:
    """The transpose between two layouts, such as "nchw" and "nhwc"."""
    return tuple(source.index(letter) for letter in target)


def relabel(shape: Shape, source: str, target: str) -> Shape:
    return tuple(shape[axis] for axis in permutation(source, target))
