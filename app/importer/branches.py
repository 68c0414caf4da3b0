"""The two sides of an `If` whose condition waits for a call, and joining them with `branch`."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from webnn_server.app.importer.problems import Problems
from webnn_server.app.importer.standard import Inputs
from webnn_server.app.importer.values import OnnxValue, emit

if TYPE_CHECKING:
    from webnn_server.app.importer.walk import Walk

# Each may double the nodes that follow it.
MAX_FORKS = 32


class ForkError(Exception):
    """The sides differ in rank, so the nodes that follow must be converted for each.

    Exporters write `squeeze` so. The ranks mostly meet again, or one side proves invalid.
    """

    def __init__(self, condition: OnnxValue, *sides: "Side") -> None:
        self.condition, self.sides = condition, sides  # the true one first

    def continued(self, walk: "Walk", rest: Callable[[Inputs], Inputs]) -> Inputs:
        """`rest` takes a side's results to those of the enclosing graph."""

        def convert(side: Side) -> Inputs:
            if isinstance(side, ForkError):
                return side.continued(walk, rest)
            for value in filter(None, side):
                walk.draft.note(value)
            return rest(side)

        return decide(walk, self.condition, lambda is_true: convert(self.sides[not is_true]))


Side = Inputs | ForkError


def _converted(walk: "Walk", convert: Callable[[], Inputs]) -> tuple[Side, Problems]:
    outer, walk.problems = walk.problems, (own := Problems())
    try:
        with walk.draft.on_one_side():
            return [x and walk.draft.with_operand(x) for x in convert()], own
    except ForkError as fork:
        return fork, own
    finally:
        walk.problems = outer


def _joined(
    condition: OnnxValue, if_true: OnnxValue | None, if_false: OnnxValue | None
) -> OnnxValue:
    result = emit("branch", condition, true_value=if_true, false_value=if_false)
    return replace(result, dtype=(if_true or if_false or result).dtype)


def _alone(condition: OnnxValue, side: Side, is_true: bool) -> Side:
    """A call that takes the other side is refused."""
    if isinstance(side, ForkError):
        return ForkError(side.condition, *(_alone(condition, x, is_true) for x in side.sides))
    return [x and _joined(condition, *((x, None) if is_true else (None, x))) for x in side]


def decide(walk: "Walk", condition: OnnxValue, convert: Callable[[bool], Inputs]) -> Inputs:
    """A side that ONNX finds invalid is left out, since no runtime could take it."""
    label = walk.draft.label
    if_true, first = _converted(walk, lambda: convert(True))
    if_false, last = _converted(walk, lambda: convert(False))
    walk.draft.label = label
    if first.has_invalid_node != last.has_invalid_node:
        walk.problems.merge(last if first.has_invalid_node else first)
        is_true = last.has_invalid_node
        side = _alone(condition, if_true if is_true else if_false, is_true)
        if isinstance(side, ForkError):
            raise side
        return side
    walk.problems.merge(first)
    walk.problems.merge(last)
    if isinstance(if_true, ForkError) or isinstance(if_false, ForkError):
        raise ForkError(condition, if_true, if_false)
    pairs = list(zip(if_true, if_false, strict=True))
    if any(a and b and a.rank != b.rank for a, b in pairs):
        raise ForkError(condition, if_true, if_false)
    return [a and b and _joined(condition, a, b) for a, b in pairs]
