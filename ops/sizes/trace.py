"""Named dimensions with values: the guards that compiling records, and evaluating sizes."""

from collections.abc import Collection

from webnn_server.ops.sizes import polynomial
from webnn_server.ops.sizes.polynomial import UNBOUNDED, Terms
from webnn_server.ops.sizes.size import MAX_DIMENSION, Size, Sizes, Sizing

_TYPICAL_DIMENSION = 256


def _differs(a: float, b: float) -> int:
    return int(a != b)


def _may_be_dimension(value: float) -> bool:
    """Return whether a value, which may be any number read from the data, could be a dimension."""
    return not isinstance(value, float) and 0 <= value <= MAX_DIMENSION


class Trace(Sizing):
    """The named dimensions of a graph that is being compiled, with values.

    A comparison gives its present outcome, and records it as a guard.
    """

    def __init__(self, sizes: Sizes, read_names: Collection[str] = ()) -> None:
        super().__init__()
        self.sizes = sizes
        self._is_finished = False
        self._evaluation = Evaluation(self, sizes)
        grown = {name: max(n, _TYPICAL_DIMENSION) if n > 1 else n for name, n in sizes.items()}
        self.typical = Evaluation(self, grown)
        # By size, and by whether it is held against "is 0" or against "is 0 or more".
        self._guards: dict[tuple[Size, bool], bool] = {}
        self.alignable: list[Size] = []  # see `is_multiple`
        for number, (name, value) in enumerate(sizes.items()):
            size = self.read(name, UNBOUNDED) if name in read_names else super().named(name)
            if _may_be_dimension(value) and 0 <= size <= MAX_DIMENSION:
                self.settled(size)
                self._limits[number] = (2, MAX_DIMENSION) if value > 1 else (0, 1)
        self._sizes.clear()  # their bounds are out of date

    def named(self, name: str) -> int:
        size, value = super().named(name), self.sizes[name]
        return value if _may_be_dimension(value) and value <= 1 else self.simplified(size)

    def settled(self, size: int) -> int:
        """Return a result's dimension, pinned if it is 0 or 1, since those change what operators
        do.
        """
        return size if size > 1 else int(size)

    def evaluate(self, terms: Terms) -> int:
        return self._evaluation.of_terms(terms)

    def pin(self, size: Size) -> int:
        if isinstance(size.current, int):
            self.is_zero(size - size.current)
        else:  # a step of arithmetic on shapes may be a float
            self.is_zero(self.apply(_differs, (size, size.current), (0, 1)))
        return size.current

    def _guard(self, size: int, is_equality: bool) -> bool:
        value = self._evaluation(size)
        outcome = value == 0 if is_equality else value >= 0
        if isinstance(size, Size) and (size, is_equality) not in self._guards:
            low, high = size.bounds
            if self.may_be_zero(size) if is_equality else low < 0 <= high:
                assert not self._is_finished, "a finished plan can assume nothing more"
                self._guards[size, is_equality] = outcome
        return outcome

    def is_zero(self, size: int) -> bool:
        if outcome := self._guard(size, is_equality=True):
            self._learn_zero(size)
        return outcome

    def is_nonzero(self, size: int) -> bool:
        return not self.is_zero(size)

    def is_natural(self, size: int) -> bool:
        return self._guard(size, is_equality=False)

    def finish(self) -> "Evaluation":
        self._is_finished = True
        return self._evaluation

    def at(self, sizes: Sizes) -> "Evaluation | None":
        """Return an evaluation at other sizes, or None if a guard fails there."""
        evaluation = Evaluation(self, sizes)
        for (size, is_equality), outcome in self._guards.items():
            value = evaluation(size)
            if (value == 0 if is_equality else value >= 0) != outcome:
                return None
        return evaluation

    def spell(self, size: Size) -> str:
        return str(size.current)


class Evaluation:
    """A function from a size to its number, at given values of the named dimensions.

    Several threads may call it at once.
    """

    def __init__(self, sizing: Sizing, sizes: Sizes) -> None:
        self.sizes = sizes
        self._unknowns = sizing.unknowns
        self._values: dict[int, int] = {}  # by number, so that writing one twice is harmless
        self._known: dict[Size, int] = {}

    def __call__(self, size: int) -> int:
        if not isinstance(size, Size):
            return size
        if (value := self._known.get(size)) is None:
            value = self._known[size] = self.of_terms(size.terms)
        return value

    def of_terms(self, terms: Terms) -> int:
        try:
            return polynomial.evaluate(terms, self._values)
        except KeyError:
            pass
        # In order, so that no depth of nesting needs recursion.
        last = max(monomial[-1] for monomial in terms if monomial)
        for number in range(len(self._values), last + 1):
            function, arguments = self._unknowns[number]
            self._values[number] = (
                function(*map(self, arguments)) if function else self.sizes[arguments[0]]
            )
        return polynomial.evaluate(terms, self._values)
