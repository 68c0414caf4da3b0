"""Sizes that depend on named dimensions. Any `int` in a shape or a layout may be such a `Size`.

Arithmetic on one is free. Comparing it while compiling records a guard, which narrows the sizes
that the plan serves, and asking for its integer pins it. The functions here decide without that.
"""

from collections.abc import Callable, Iterable
from typing import Any

from webnn_server.ops.sizes.polynomial import UNBOUNDED, Bounds, divide_exactly
from webnn_server.ops.sizes.size import (
    MAX_DIMENSION,
    Size,
    Sizes,
    Sizing,
    UnknownSizeError,
    terms_of,
)
from webnn_server.ops.sizes.trace import Evaluation, Trace

__all__ = ["MAX_DIMENSION", "Evaluation", "Size", "Sizes", "Sizing", "Trace", "UnknownSizeError"]


def is_fixed(*sizes: object) -> bool:
    """Return whether these are all plain numbers."""
    return Size not in map(type, sizes)


def has_value(*sizes: object) -> bool:
    """Return whether these sizes have values.

    They have none while a graph is checked for all sizes at once, when no code may branch on them.
    """
    return all(isinstance(size.sizing, Trace) for size in sizes if isinstance(size, Size))


def depends_on_data(size: object) -> bool:
    return isinstance(size, Size) and size.sizing.depends_on_data(size)


def is_derived(size: int) -> bool:
    """Return whether a size takes more than sums and products of the names, such as a quotient."""
    return isinstance(size, Size) and any(
        size.sizing.unknowns[number][0] for monomial in size.terms for number in monomial
    )


def same(a: int, b: int) -> bool:
    """Return whether two sizes are equal at all values of the named dimensions."""
    return a is b or (type(a) is not Size and type(b) is not Size and a == b)


def same_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def may_equal(a: int, b: int) -> bool:
    """Return whether two sizes can be equal.

    Unlike `==`, it ignores what earlier rules required, and never refuses an open size in the
    importer.
    """
    gap = a - b
    return gap == 0 if not isinstance(gap, Size) or has_value(gap) else gap.sizing.may_be_zero(gap)


def assume_equal(a: int, b: int) -> bool:
    """Return whether two sizes can be equal and, if so, record that they must be.

    Later rules of the graph are checked against that fact. `==` records none while checking.
    """
    gap = a - b
    return gap.sizing.assume_zero(gap) if isinstance(gap, Size) else gap == 0


def bounds(size: int) -> Bounds:
    return size.bounds if isinstance(size, Size) else (size, size)


def current(size: int) -> int:
    """Return the present value, for a choice that is right at every size and best at this one."""
    return size.current if isinstance(size, Size) else size


def foreseen(size: int, sizes: Sizes) -> int | None:
    """Return a checked graph's size at these values of the named ones, if they settle it."""
    return size.sizing.foreseen(size, sizes) if isinstance(size, Size) else size


def typical(size: int) -> int:
    """Return the present value as if no dimension were small, so that a short first call does not
    shape the plan.
    """
    if isinstance(size, Size) and isinstance(size.sizing, Trace):
        return size.sizing.typical(size)
    return size


def is_below(size: int, limit: int) -> bool:
    """Return whether a size is fixed and below a limit.

    It is for choices of speed, where a size that may vary counts as large.
    """
    return is_fixed(size) and size < limit


def quotient(a: int, b: int) -> int | None:
    """Return `a / b` if that is whole at every size, or else None."""
    if is_fixed(a, b):
        return None if a % b else a // b
    terms = divide_exactly(terms_of(a), terms_of(b))
    sizing = next(size.sizing for size in (a, b) if isinstance(size, Size))
    return None if terms is None else sizing.size(terms)


def is_multiple(size: int, factor: int) -> bool:
    """Return whether a size is known to be a multiple.

    It may miss one, so use it only to choose a faster path.

    Each guard on a remainder can double a graph's plans. So there are none but those on whether the
    few sizes that the trace has as `alignable` are whole vec4s.
    """
    if quotient(size, factor) is not None:
        return True
    if not (isinstance(size, Size) and isinstance(size.sizing, Trace) and factor == 4):
        return False
    return any(quotient(size, part) is not None and part % 4 == 0 for part in size.sizing.alignable)


def apply(function: Callable[..., Any], *arguments: Any, limits: Bounds = UNBOUNDED) -> int:
    """Return a function of sizes as a size. The function must be hashable, and must never raise."""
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
