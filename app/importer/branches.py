"""Converts an `If` whose condition is known only at run time, and joins its sides with `branch`."""

from collections.abc import Callable
from itertools import zip_longest

from webnn_server.app.importer.containers import parts_of, rebuilt, widened
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.problems import Problems
from webnn_server.app.importer.standard import NodeValues
from webnn_server.app.importer.values import OnnxValue, emit

# Each fork may double the nodes that follow it.
MAX_FORKS = 32


class ForkError(Exception):
    """The results of an `If`'s sides differ in rank, so what follows must be converted for each.

    Exporters write `squeeze` as such an `If`. Usually the ranks agree again a few nodes later, or
    one side proves invalid.
    """

    def __init__(self, condition: OnnxValue, *sides: "Side") -> None:
        self.condition, self.sides = condition, sides  # the true one first


Side = NodeValues | ForkError


def _join(condition: OnnxValue, if_true: OnnxValue | None, if_false: OnnxValue | None) -> OnnxValue:
    if if_true and if_false:
        if_true, if_false = widened(if_true, if_false), widened(if_false, if_true)
    pairs = zip_longest(parts_of(if_true), parts_of(if_false))
    parts = [emit("branch", condition, true_value=a, false_value=b) for a, b in pairs]
    return rebuilt(if_true or if_false or condition, parts)


def _keep_one_side(condition: OnnxValue, side: Side, is_true: bool) -> Side:
    """Join a side with nothing, so that a call that takes the other side is refused."""
    if isinstance(side, ForkError):
        inner = (_keep_one_side(condition, x, is_true) for x in side.sides)
        return ForkError(side.condition, *inner)
    return [x and _join(condition, *((x, None) if is_true else (None, x))) for x in side]


class Branches:
    """Adds the run-time branches of one model to its draft."""

    def __init__(self, draft: Draft, problems: Problems) -> None:
        self._draft, self._problems = draft, problems
        self.forks_left = MAX_FORKS

    def convert(
        self, condition: OnnxValue, convert_side: Callable[[bool], NodeValues]
    ) -> NodeValues:
        """Convert both sides and return their joined results, or raise `ForkError`.

        A side that ONNX finds invalid is left out, since no runtime could take it.
        """
        label = self._draft.label
        if_true, first = self._convert_side(condition, True, convert_side)
        if_false, last = self._convert_side(condition, False, convert_side)
        self._draft.label = label
        if first.has_invalid_node != last.has_invalid_node:
            self._problems.merge(last if first.has_invalid_node else first)
            is_true = last.has_invalid_node
            side = _keep_one_side(condition, if_true if is_true else if_false, is_true)
            if isinstance(side, ForkError):
                raise side
            return side
        self._problems.merge(first)
        self._problems.merge(last)
        if isinstance(if_true, ForkError) or isinstance(if_false, ForkError):
            raise ForkError(condition, if_true, if_false)
        pairs = list(zip(if_true, if_false, strict=True))
        if any(a and b and a.rank != b.rank for a, b in pairs):
            raise ForkError(condition, if_true, if_false)
        return [a and b and _join(condition, a, b) for a, b in pairs]

    def continue_fork(
        self, fork: ForkError, convert_rest: Callable[[NodeValues], NodeValues]
    ) -> NodeValues:
        """Convert the rest of a graph once for each side of a fork, and join its outputs.

        `convert_rest` takes a side's results to the outputs of the enclosing graph.
        """

        def convert_side(is_true: bool) -> NodeValues:
            if isinstance(side := fork.sides[not is_true], ForkError):
                return self.continue_fork(side, convert_rest)
            for value in filter(None, side):
                self._draft.note(value)
            return convert_rest(side)

        return self.convert(fork.condition, convert_side)

    def _convert_side(
        self, condition: OnnxValue, is_true: bool, convert: Callable[[bool], NodeValues]
    ) -> tuple[Side, Problems]:
        side: Side
        with self._problems.collected_apart() as own, self._draft.rules.collected_apart() as rules:
            try:
                with self._draft.on_one_side():
                    side = [
                        x and rebuilt(x, [*map(self._draft.with_operand, parts_of(x))])
                        for x in convert(is_true)
                    ]
            except ForkError as fork:
                side = fork
        if not own.has_invalid_node:
            self._draft.rules.add_conditional(rules, condition, is_true)
        return side, own
