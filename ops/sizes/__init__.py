"""Sizes that depend on named dimensions. Any `int` in a shape or a layout may be such a `Size`.

Arithmetic on one is free. Comparing it while compiling records a guard, which narrows the sizes
that the plan serves, and asking for its integer pins it. The functions here decide without that.
"""

from collections.abc import Callable, Iterable
from typing import Any

from webnn_server.ops.sizes.polynomial import UNBOUNDED, Bounds, divide_exactly
from webnn_server.ops.sizes.size import Size, terms_of
from webnn_server.ops.sizes.sizing import (
    MAX_DIMENSION,
    Evaluation,
    Sizes,
    Sizing,
    Trace,
    UnknownSizeError,
)

__all__ = ["MAX_DIMENSION", "Evaluation", "Size", "Sizes", "Sizing", "Trace", "UnknownSizeError"]


def is_fixed(*sizes: object) -> bool:
    return Size not in map(type, sizes)


def has_value(*sizes: object) -> bool:
    """False while a graph is checked for all sizes at once, when no code may branch on these."""
    return all(isinstance(size.sizing, Trace) for size in sizes if isinstance(size, Size))


def depends_on_data(size: object) -> bool:
    return isinstance(size, Size) and size.sizing.depends_on_data(size)


def same(a: int, b: int) -> bool:
    """Whether they are equal at every size."""
    return a is b or (type(a) is not Size and type(b) is not Size and a == b)


def same_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def may_equal(a: int, b: int) -> bool:
    """As `==`, for one of several ways to meet a rule."""
    gap = a - b
    return gap == 0 if not isinstance(gap, Size) or has_value(gap) else gap.sizing.may_be_zero(gap)


def bounds(size: int) -> Bounds:
    return size.bounds if isinstance(size, Size) else (size, size)


def current(size: int) -> int:
    """The present value, for a choice that is right at every size and only best at this one."""
    return size.current if isinstance(size, Size) else size


def foreseen(size: int, sizes: Sizes) -> int | None:
    """A checked graph's size at these values of the named ones, if they settle it."""
    return size.sizing.foreseen(size, sizes) if isinstance(size, Size) else size


def typical(size: int) -> int:
    """As `current`, but with no dimension small, so that a short first call shapes no plan."""
    if isinstance(size, Size) and isinstance(size.sizing, Trace):
        return size.sizing.typical(size)
    return size


def is_below(size: int, limit: int) -> bool:
    """For tuning, where a size that may vary counts as large."""
    return is_fixed(size) and size < limit


def quotient(a: int, b: int) -> int | None:
    """`a / b`, if that is whole at every size."""
    if is_fixed(a, b):
        return None if a % b else a // b
    terms = divide_exactly(terms_of(a), terms_of(b))
    sizing = next(size.sizing for size in (a, b) if isinstance(size, Size))
    return None if terms is None else sizing.size(terms)


def is_multiple(size: int, factor: int) -> bool:
    """For a faster path, so it may be False of a multiple.

    Each guard on a remainder can double a graph's plans. So there are none but those on whether
    the few sizes that the trace has as `alignable` are whole quads.
    """
    if quotient(size, factor) is not None:
        return True
    if not (isinstance(size, Size) and isinstance(size.sizing, Trace) and factor == 4):
        return False
    return any(quotient(size, part) is not None and part % 4 == 0 for part in size.sizing.alignable)


def apply(function: Callable[..., Any], *arguments: Any, limits: Bounds = UNBOUNDED) -> int:
    """Any function of sizes. It must be hashable, and must not raise whatever they are."""
    size = next((argument for argument in arguments if isinstance(argument, Size)), None)
    return function(*arguments) if size is None else size.sizing.apply(function, arguments, limits)


def _extreme(pick: Callable[[Iterable[Any]], Any], a: int, b: int) -> int:
    if is_fixed(a - b):
        return a if pick((a - b, 0)) == a - b else b
    limits = zip(bounds(a), bounds(b), strict=True)
    low, high = map(pick, limits)
    least, most = bounds(a - b)
    if least >= 0 or most <= 0:
        return a if (least >= 0) == (pick is max) else b
    return apply(pick, a, b, limits=(low, high))


def smaller(a: int, b: int) -> int:
    return _extreme(min, a, b)


def larger(a: int, b: int) -> int:
    return _extreme(max, a, b)
