"""Handles the dimensions that stay open while a model is converted."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from webnn_server.ops.shapes import other_than_one
from webnn_server.ops.sizes import Size, Sizing, bounds, is_fixed, same
from webnn_server.ops.sizes.polynomial import UNBOUNDED, Bounds


def names_in(sizes: Iterable[object]) -> set[str]:
    """Return the named dimensions that these sizes depend on."""
    names: set[str] = set()
    seen: set[int] = set()
    pending = list(sizes)
    while pending:
        if isinstance(size := pending.pop(), Size):
            for number in {number for monomial in size.terms for number in monomial} - seen:
                seen.add(number)
                function, arguments = size.sizing.unknowns[number]
                pending += arguments
                names |= set() if function else {arguments[0]}
    return names


class OpenDimensionError(Exception):
    """A node can be converted only once these dimensions have sizes."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = sorted(names)


def require_fixed(*sizes: object) -> None:
    """Raise `OpenDimensionError` unless all these sizes are plain numbers."""
    if not is_fixed(*sizes):
        raise OpenDimensionError(names_in(sizes))


class StrictSizing(Sizing):
    """Symbolic sizes that refuse any comparison whose outcome depends on an open dimension.

    So a converter that was written for numbers cannot give a graph that is wrong at some size.
    """

    _is_checking = False

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Allow any comparison within the block, since WebNN's own rules expect open sizes."""
        self._is_checking = True
        try:
            yield
        finally:
            self._is_checking = False

    def is_zero(self, size: int) -> bool:
        if not self._is_checking and self.may_be_zero(size):
            require_fixed(size)
        return super().is_zero(size)

    def is_nonzero(self, size: int) -> bool:
        return super().is_nonzero(size) if self._is_checking else not self.is_zero(size)

    def is_natural(self, size: int) -> bool:
        low, high = bounds(size)
        if not self._is_checking and low < 0 <= high:
            require_fixed(size)
        return super().is_natural(size)

    def apply(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], limits: Bounds = UNBOUNDED
    ) -> int:
        """Spare the arithmetic that broadcasts two sizes which an earlier node needs equal."""
        if function is other_than_one and same(*map(self.simplified, arguments)):
            return cast(int, arguments[0])
        return super().apply(function, arguments, limits)

    def pin(self, size: Size) -> int:
        raise OpenDimensionError(names_in([size]))
