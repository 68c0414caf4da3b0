"""Finds sizes for a graph's named dimensions at which it accepts a call.

Shapes are inferred at a guess. If an operator refuses, the search changes a dimension so that one
of that operator's comparisons of sizes comes out the other way, and tries again.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from itertools import count, product

from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.inference import NO_BYTE_LIMIT, infer_all
from webnn_server.app.graph.model import Graph
from webnn_server.ops.sizes import Evaluation, Size, Sizes, Sizing, Trace, is_fixed, same

_MOST_TRIALS = 48  # from each start
_MOST_COMPARISONS = 16  # the last ones of a refusing operator, which are tried the other way
_LARGEST_SIZE = 1 << 20


class _Trial(Trace):
    """One inference at given sizes, which records the comparisons of the latest operator."""

    def __init__(self, graph: Graph, sizes: Sizes, check_wanted: Callable[[], None]) -> None:
        super().__init__({})
        self._check_wanted = check_wanted
        self.sizes, self._read_names = sizes, graph.read_names
        self._evaluation = self.typical = Evaluation(self, sizes)
        self.operators = 0
        self._comparisons: dict[tuple[Size, bool], None] = {}

    def named(self, name: str) -> int:
        return self.sizes[name] if name in self._read_names else Sizing.named(self, name)

    def settled(self, size: int) -> int:
        return size

    def is_zero(self, size: int) -> bool:
        return self._guard(size, is_equality=True)

    def _guard(self, size: int, is_equality: bool) -> bool:
        if isinstance(size, Size):
            self._comparisons[size, is_equality] = None
        value = self._evaluation(size)
        return value == 0 if is_equality else value >= 0

    def start_operator(self) -> None:
        self._check_wanted()
        self.operators += 1
        self._comparisons.clear()

    def changes(self, kept: Collection[str]) -> Iterator[Sizes]:
        """Yield sizes at which one of the comparisons may come out the other way."""
        for size, is_equality in list(self._comparisons)[-_MOST_COMPARISONS:]:
            involved = (self.unknowns[at].arguments[0] for at in sorted(self.names_in(size)))
            free = [name for name in involved if name not in kept]
            # Alone, or together, as a picture's height and width may have to.
            for names in [[name] for name in free] + [free] * (len(free) > 1):
                for value in self._turning_points(size, is_equality, names):
                    yield {**self.sizes, **dict.fromkeys(names, value)}

    def _turning_points(self, size: Size, is_equality: bool, names: list[str]) -> list[int]:
        """Find the values of these dimensions, next to a change of sign, that turn a comparison."""

        def at(value: int) -> int:
            self._check_wanted()
            return Evaluation(self, {**self.sizes, **dict.fromkeys(names, value)})(size)

        def outcome(number: int) -> bool:
            return number == 0 if is_equality else number >= 0

        values, sign = range(1, _LARGEST_SIZE), 1 if at(_LARGEST_SIZE) >= at(1) else -1
        edges = (bisect_left(values, end, key=lambda x: sign * at(x)) for end in (0, 1))
        now = self.sizes[names[0]]
        # A remainder does not grow with its dimension, so the next round sizes are tried too.
        rounded = (now + -now % step for step in (2, 8, 32, 128))
        found = {*rounded, *(values.start + edge + side for edge in edges for side in (-1, 0))}
        turned = [x for x in found if x and outcome(at(x)) != outcome(size.current)]
        return sorted(turned, key=lambda x: abs(x - now))[:2]


def _distance(start: Sizes, sizes: Sizes) -> tuple[int, int, float]:
    """Measure a change by its number of dimensions, and then by its size.

    A 0 or a 1, such as an empty cache, is seldom an accident, and is seldom the remedy meant.
    """
    pairs = [(start[name], size) for name, size in sizes.items() if size != start[name]]
    ratios = (abs(math.log((new + 1) / (old + 1))) for old, new in pairs)
    return len(pairs), sum(2 * (old <= 1) + (new <= 1) for old, new in pairs), sum(ratios)


def _search(
    graph: Graph, start: Sizes, kept: Collection[str], check_wanted: Callable[[], None]
) -> Sizes | None:
    """Look for accepted sizes near `start`, first among changes to the trial that got furthest."""
    serials, seen = count(), {tuple(start.values())}
    queue = [(0, _distance(start, start), next(serials), start)]
    for _ in range(_MOST_TRIALS):
        if not queue:
            break
        trial = _Trial(graph, heapq.heappop(queue)[-1], check_wanted)
        try:
            infer_all(graph, trial.sizes, trial, NO_BYTE_LIMIT, trial.start_operator)
        except InvalidError:
            for sizes in trial.changes(kept):
                if (key := tuple(sizes.values())) not in seen:
                    seen.add(key)
                    entry = -trial.operators, _distance(start, sizes), next(serials), sizes
                    heapq.heappush(queue, entry)
        else:
            return trial.sizes
    return None


def _cache_sizes(graph: Graph) -> Sizes:
    """Guess the sizes of each input that an output resembles, as a cache's next state does.

    An axis that grows starts empty, and one that the output has as a number has that size.
    """
    found: dict[str, int] = {}
    shapes = ({str(x): x.shape for x in ports.values()} for ports in (graph.inputs, graph.outputs))
    for given, result in product(*(distinct.values() for distinct in shapes)):
        pairs = list(zip(given, result, strict=False))
        if len(given) == len(result) > 2 and all(same(a, b) for a, b in pairs if is_fixed(a)):
            found |= {
                repr(a): b if is_fixed(b) else 0
                for a, b in pairs
                if not is_fixed(a) and repr(b) not in graph.dimensions
            }
    return found


def _guesses(graph: Graph) -> Iterator[Sizes]:
    """Guess a batch of 1, with a short text and empty caches, or a picture of the usual size."""
    shapes = [descriptor.shape for descriptor in graph.inputs.values()]
    has_tokens = any(len(shape) == 2 and not is_fixed(shape[1]) for shape in shapes)
    has_picture = not has_tokens and any(len(shape) == 4 for shape in shapes)
    batches = {repr(shape[0]): 1 for shape in shapes if len(shape) > 1}
    known = {**_cache_sizes(graph), **batches} if has_tokens else batches
    for length in (224, 16) if has_picture else (16, 224):
        yield {name: known.get(name, length) for name in graph.dimensions}


def accepted_sizes(
    graph: Graph,
    wanted: Sizes | None = None,
    kept: Collection[str] = (),
    check_wanted: Callable[[], None] = lambda: None,
) -> Sizes | None:
    """Return sizes that the graph accepts, near those that are `wanted`, or None if none are found.

    The dimensions in `kept` change only if nothing else helps. An input whose values decide a size
    or a branch counts as 1 unless `wanted` says otherwise, and is part of the result. Sizes that
    the graph computes from its data are not checked.
    """
    values = {x: 1 for name in graph.inputs for x in graph.readings.get(name, ())}
    values |= {name: x for name, x in (wanted or {}).items() if name in graph.read_names}
    guesses = [{**guess, **values} for guess in _guesses(graph)]
    starts = [{**guesses[0], **wanted}, *guesses] if wanted else guesses
    attempts = [(starts[0], kept)] * bool(kept) + [(start, ()) for start in starts]
    found = (_search(graph, sizes, fixed, check_wanted) for sizes, fixed in attempts)
    return next((sizes for sizes in found if sizes is not None), None)
