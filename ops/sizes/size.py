"""`Size`, an expression of named dimensions that acts like an integer, and the `Sizing` that owns a
graph's sizes.
"""

import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from webnn_server.ops.sizes import polynomial
from webnn_server.ops.sizes.polynomial import UNBOUNDED, Bounds, Terms

if TYPE_CHECKING:
    # Shapes are typed as integers. A real subclass would give NumPy its value unnoticed.
    _Integer = int
else:
    _Integer = object

MAX_DIMENSION = 2**31 - 1
Sizes = Mapping[str, int]
# A product past these becomes one unknown, so that no graph makes expressions explode.
_MOST_TERMS, _HIGHEST_DEGREE, _LARGEST_FACTOR = 64, 16, 2**96
_LONGEST_SPELLING = 48
_AS_LETTERS = str.maketrans("0123456789", "ABCDEFGHJK")


class UnknownSizeError(Exception):
    """A number was asked of a size that has none yet."""


def floor_divide(a: int, b: int) -> int:
    """Divide, giving 0 for a divisor of 0: a plan's expressions are also evaluated at sizes that it
    does not serve.
    """
    return a // b if b else 0


def terms_of(size: int) -> Terms:
    return size.terms if isinstance(size, Size) else polynomial.constant(int(size))


def _memoized(method: Callable[["Size", int], int]) -> Callable[["Size", int], int]:
    """Cache an operation on sizes, since a model's layers repeat the same few many times."""

    def look_up(size: "Size", other: int) -> int:
        key = method, other if isinstance(other, Size) else int(other)
        if (result := size.results.get(key)) is None:
            result = size.results[key] = method(size, key[1])
        return result

    return look_up


class Size(_Integer):
    """A polynomial of named dimensions.

    Arithmetic gives another, and its `Sizing` decides what a comparison gives.

    Equal expressions are one object, and one without unknowns is a plain integer.
    """

    sizing: "Sizing"
    terms: Terms
    results: dict[tuple[object, int], int]

    @classmethod
    def of(cls, sizing: "Sizing", terms: Terms) -> "Size":
        size = cls()
        size.sizing, size.terms, size.results = sizing, terms, {}
        return size

    @cached_property
    def current(self) -> int:
        return self.sizing.evaluate(self.terms)

    @cached_property
    def bounds(self) -> Bounds:
        return self.sizing.bounds(self.terms)

    @_memoized
    def __add__(self, other: int) -> int:
        return self.sizing.size(polynomial.add(self.terms, terms_of(other)))

    @_memoized
    def __sub__(self, other: int) -> int:
        return self.sizing.size(polynomial.add(self.terms, terms_of(other), -1))

    def __rsub__(self, other: int) -> int:
        return self.sizing.size(polynomial.add(terms_of(other), self.terms, -1))

    def __neg__(self) -> int:
        return 0 - self

    @_memoized
    def __mul__(self, other: int) -> int:
        return self.sizing.multiply(self, other)

    __radd__, __rmul__ = __add__, __mul__

    @_memoized
    def __floordiv__(self, other: int) -> int:
        if isinstance(other, Size):
            return other.__rfloordiv__(self)
        if other < 0:
            return -self // -other
        first = polynomial.leading(self.terms)
        if self.terms[first] < 0:  # one form for each quotient, so that equal ones are seen to be
            return -((other - 1 - self) // other)
        whole = self.sizing.size({m: n // other for m, n in self.terms.items() if n // other})
        rest = self - whole * other
        if not isinstance(rest, Size):
            return whole
        shared = math.gcd(other, polynomial.common_factor(rest.terms))
        return whole + (rest // shared // (other // shared) if shared > 1 else rest._over(other))

    def _over(self, divisor: int) -> int:
        """Divide by a number.

        A quotient of a quotient becomes one, which keeps a deep network's sizes flat.
        """
        offset = self.terms.get((), 0)
        match self.sizing.definition(self - offset):
            case (function, (inner, int(first))) if function is floor_divide:
                return (inner + offset * first) // (first * divisor)
        low, high = (end if math.isinf(end) else end // divisor for end in self.bounds)
        return self.sizing.apply(floor_divide, (self, divisor), (low, high))

    def __rfloordiv__(self, other: int) -> int:
        exact = polynomial.divide_exactly(terms_of(other), self.terms)
        if exact is not None:
            return self.sizing.size(exact)
        low, high = other.bounds if isinstance(other, Size) else (other, other)
        limits = (0, high) if min(low, self.bounds[0]) >= 0 else UNBOUNDED
        return self.sizing.apply(floor_divide, (other, self), limits)

    def __mod__(self, other: int) -> int:
        return self - self // other * other

    def __rmod__(self, other: int) -> int:
        return other - other // self * self

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def __abs__(self) -> int:
        return self if self >= 0 else -self

    def _at_least(self, other: float, sign: int, margin: int) -> bool:
        if isinstance(other, float) and math.isinf(other):
            return (other < 0) == (sign > 0)
        return self.sizing.is_natural((self - other) * sign - margin)  # type: ignore[arg-type]

    def __ge__(self, other: float) -> bool:
        return self._at_least(other, 1, 0)

    def __gt__(self, other: float) -> bool:
        return self._at_least(other, 1, 1)

    def __le__(self, other: float) -> bool:
        return self._at_least(other, -1, 0)

    def __lt__(self, other: float) -> bool:
        return self._at_least(other, -1, 1)

    def __eq__(self, other: Any) -> bool:
        return hasattr(other, "__index__") and self.sizing.is_zero(self - other)

    def __ne__(self, other: Any) -> bool:
        return not hasattr(other, "__index__") or self.sizing.is_nonzero(self - other)

    def __bool__(self) -> bool:
        return self != 0

    __hash__: Callable[[], int] = object.__hash__  # type: ignore[assignment]

    def pinned(self) -> int:
        """Return the present value, and restrict the plan to it.

        So code that was written for plain numbers stays right.
        """
        return self.sizing.pin(self)

    __index__ = pinned

    def __repr__(self) -> str:
        return self.sizing.spell(self)


class Unknown(NamedTuple):
    """A function of earlier sizes, or without one, the dimension that its argument names."""

    function: Callable[..., Any] | None
    arguments: tuple[Any, ...]


class Sizing:
    """The named dimensions of a graph that is being checked, when they have no values yet.

    A comparison is true if it holds for some sizes, so write each rule as what it requires.
    `assume_zero` records an equality, against which later rules are checked.
    """

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.read_names: set[str] = set()  # of values that a call reads from the data
        self.has_branches = False  # then what one rule requires need not hold for another
        self.unknowns: list[Unknown] = []
        self._limits: list[Bounds] = []
        self._names_in: list[set[int]] = []
        self._spellings: dict[int, str] = {}
        self._numbers: dict[Unknown, int] = {}
        self._sizes: dict[frozenset[Any], Size] = {}
        self._equalities: dict[int, Terms] = {}

    def named(self, name: str) -> int:
        size = self._unknown(Unknown(None, (name,)), (0, MAX_DIMENSION))
        self._spellings[size] = name
        self.names.add(name)
        return size

    def unused_name(self, wanted: str) -> str:
        name, number = wanted, len(self.read_names)
        while name in self.names or name in self.read_names:
            name, number = f"{wanted}#{number}", number + 1
        self.read_names.add(name)
        return name

    def read(self, name: str, limits: Bounds) -> int:
        """Return a size that stands for a value read from the data.

        `name` comes from `unused_name`.
        """
        size = self._unknown(Unknown(None, (name,)), limits)
        self._spellings[size] = name
        return size

    def depends_on_data(self, size: Size) -> bool:
        names = (self.unknowns[number].arguments[0] for number in self.names_in(size))
        return bool(self.read_names) and not self.read_names.isdisjoint(names)

    def foreseen(self, size: Size, sizes: Sizes) -> int | None:
        values: list[Any] = []

        def value(item: Any) -> Any:
            if not isinstance(item, Size):
                return item
            if any(values[number] is None for monomial in item.terms for number in monomial):
                raise UnknownSizeError
            return polynomial.evaluate(item.terms, values)

        for function, arguments in [*self.unknowns, Unknown(int, (size,))]:
            values.append(None)
            with suppress(UnknownSizeError):
                values[-1] = function(*map(value, arguments)) if function else sizes.get(*arguments)
        return values[-1]

    def settled(self, size: int) -> int:
        """Return a result's dimension, as later operators should see it."""
        return size

    def apply(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], limits: Bounds = UNBOUNDED
    ) -> int:
        if limits[0] == limits[1]:
            return int(limits[0])
        for argument in arguments:
            repr(argument)  # spelled in order, so that no depth of nesting needs recursion
        return self._unknown(Unknown(function, arguments), limits)

    def _unknown(self, unknown: Unknown, limits: Bounds) -> int:
        if unknown not in self._numbers:
            self._numbers[unknown] = len(self.unknowns)
            self.unknowns.append(unknown)
            self._limits.append(limits)
            given = [self.names_in(each) for each in unknown.arguments if isinstance(each, Size)]
            self._names_in.append(set().union(*given) or {self._numbers[unknown]})
        return self.size({(self._numbers[unknown],): 1})

    def size(self, terms: Terms) -> int:
        if not any(terms):
            return terms.get((), 0)
        key = frozenset(terms.items())
        if key not in self._sizes:
            self._sizes[key] = Size.of(self, terms)
        return self._sizes[key]

    def multiply(self, size: Size, other: int) -> int:
        terms = polynomial.multiply(terms_of(other), size.terms)
        if len(terms) > _MOST_TERMS or any(
            len(monomial) > _HIGHEST_DEGREE or abs(factor) > _LARGEST_FACTOR
            for monomial, factor in terms.items()
        ):
            return self.apply(operator.mul, (size, other))
        return self.size(terms)

    def names_in(self, size: Size) -> set[int]:
        """Return the numbers of the dimensions that a size depends on."""
        return set().union(*(self._names_in[at] for monomial in size.terms for at in monomial))

    def definition(self, size: int) -> Unknown | None:
        match list(terms_of(size).items()):
            case [((number,), 1)]:
                return self.unknowns[number]
        return None

    def bounds(self, terms: Terms) -> Bounds:
        return polynomial.bounds(terms, self._limits)

    def evaluate(self, terms: Terms) -> int:
        raise UnknownSizeError

    def pin(self, size: Size) -> int:
        raise UnknownSizeError

    def simplified(self, size: int) -> int:
        """Replace each name in a size that is known to equal an expression of the others."""
        terms = terms_of(size)
        for number, equal in self._equalities.items():
            if (number,) in terms:
                change = polynomial.add(equal, {(number,): -1})
                terms = polynomial.add(terms, change, terms[number,])
        return self.size(terms)

    def _learn_zero(self, size: int) -> None:
        if self.has_branches:
            return
        terms = terms_of(self.simplified(size))
        names = [m[0] for m in terms if len(m) == 1 and not self.unknowns[m[0]].function]
        if len(names) == len(terms) - (() in terms):
            # Solve for a total rather than for one of its parts.
            for number in sorted(names, key=lambda n: (list(terms.values()).count(terms[n,]), -n)):
                if (factor := terms[number,]) in (1, -1):
                    self._equalities[number] = polynomial.add({(number,): 1}, terms, -factor)
                    return

    def _range(self, size: int) -> Bounds:
        return size.bounds if isinstance(size, Size) else (size, size)

    def may_be_zero(self, size: int) -> bool:
        terms, (low, high) = terms_of(size), self._range(size)
        return low <= 0 <= high and not terms.get((), 0) % (polynomial.common_factor(terms) or 1)

    def is_zero(self, size: int) -> bool:
        return self.may_be_zero(size) and self.may_be_zero(self.simplified(size))

    def assume_zero(self, size: int) -> bool:
        """Return whether a size can be 0 and, if so, hold all later rules against that."""
        if is_possible := self.is_zero(size):
            self._learn_zero(size)
        return is_possible

    def is_nonzero(self, size: int) -> bool:
        return self._range(size) != (0, 0)

    def is_natural(self, size: int) -> bool:
        """Return whether a size is 0 or more."""
        return min(self._range(size)[1], self._range(self.simplified(size))[1]) >= 0

    def spell(self, size: Size) -> str:
        """Return a size's name.

        A derived size has its expression in brackets, or else letters, which nobody takes for
        its value.
        """
        if size not in self._spellings:
            self._spellings[size] = f"(derived {str(len(self._spellings)).translate(_AS_LETTERS)})"
            parts = [
                "*".join([str(n)] * (n != 1 or not m) + [self._spell_unknown(at) for at in m])
                for m, n in sorted(size.terms.items(), key=lambda term: (not term[0], term[0]))
            ]
            text = "+".join(parts).replace("+-", "-")
            if len(text) <= _LONGEST_SPELLING and "?" not in text:
                self._spellings[size] = f"({text})"
            while Unknown(None, (self._spellings[size],)) in self._numbers:
                self._spellings[size] += "'"
        return self._spellings[size]

    def _spell_unknown(self, number: int) -> str:
        function, arguments = self.unknowns[number]
        if function is floor_divide:
            return "floor({}/{})".format(*arguments)
        if function in (min, max):
            return "{}({},{})".format(function.__name__, *arguments)
        return "?" if function else str(arguments[0])
