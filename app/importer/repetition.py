"""Adds a loop to the draft. A short one is written out, so that its iterations can be fused."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from webnn_server.app.importer.containers import (
    Listed,
    Ragged,
    Stacked,
    TensorSequence,
    chained,
    outline,
    parts_of,
    rebuilt,
    widened,
)
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.values import OnnxValue, emit_many, require
from webnn_server.ops.loops import ROW_TYPES
from webnn_server.ops.sizes import larger, same
from webnn_server.ops.tensor import DataType

MAX_UNROLLED_ITERATIONS = 16
MAX_UNROLLED_OPERATORS = 512


class Iteration(NamedTuple):
    """What a loop's body gives, or what the whole loop has given so far."""

    state: Sequence[OnnxValue]
    appended: Sequence[TensorSequence] = ()  # the loop chains each of these over its iterations
    condition: OnnxValue | None = None  # a scalar that says whether another iteration follows


# Converts the body, given the iteration's number and the state.
Step = Callable[[OnnxValue, Sequence[OnnxValue]], Iteration]


def one(element: OnnxValue) -> Listed:
    return Listed(element.draft, element.dtype, [element])


def repeat(
    draft: Draft,
    count: OnnxValue,
    state: Sequence[OnnxValue],
    step: Step,
    condition: OnnxValue | None = None,
) -> Iteration:
    """Return the result of `count` iterations, or of fewer if a condition becomes false."""
    so_far, done = Iteration(state, (), _unless_true(condition)), 0
    total = None if count.array is None else int(count.array)
    unrolls = total is not None and total <= MAX_UNROLLED_ITERATIONS
    while True:
        if unrolls and total and done < total and not so_far.condition:
            operators, reads = draft.operator_count, len(draft.sizing.read_names)
            latest = step(draft.sizes(done), so_far.state)
            added = draft.operator_count - operators
            # Each copy of a body that reads sizes back would cut the graph once more.
            unrolls = added * total <= MAX_UNROLLED_OPERATORS
            unrolls &= reads == len(draft.sizing.read_names)
        elif whole := _Loop(draft, step, count, done, so_far).add():
            return _followed_by(so_far, whole)
        else:
            require(not done, "the rank of its state changes from iteration to iteration")
            _require_an_iteration(draft, count, so_far.condition)
            latest = step(draft.sizes(0), so_far.state)
        so_far, done = _followed_by(so_far, latest), done + 1
        if done == total or (so_far.condition and so_far.condition.array is not None):
            return so_far


def _unless_true(condition: OnnxValue | None) -> OnnxValue | None:
    is_true = condition and condition.array is not None and condition.array.all()
    return None if is_true else condition


def _followed_by(earlier: Iteration, later: Iteration) -> Iteration:
    appended = [*map(chained, earlier.appended, later.appended)] or later.appended
    return Iteration(later.state, appended, _unless_true(later.condition))


def _require_an_iteration(draft: Draft, count: OnnxValue, condition: OnnxValue | None) -> None:
    message = "the loop must run at least once, since that changes the rank of its state"
    for value in filter(None, (count, condition)):
        draft.rules.require_range(value, 1, np.iinfo(np.int64).max, message)


def _parts(values: Iterable[OnnxValue]) -> list[OnnxValue]:
    return [part for value in values for part in parts_of(value)]


def _regrouped(models: Sequence[OnnxValue], parts: Iterator[OnnxValue]) -> list[OnnxValue]:
    return [rebuilt(model, [*islice(parts, len(parts_of(model)))]) for model in models]


def _as_rows(sequence: TensorSequence, is_invariant: Callable[[int], bool]) -> TensorSequence:
    """Return what an iteration appends, in a form whose tensors grow only along axis 0."""
    if not sequence.parts:
        return sequence
    packed = sequence.packed()
    if isinstance(packed, Stacked) and all(map(is_invariant, packed.data.shape[1:])):
        return packed
    ragged = packed.ragged()
    shared = tuple(n if n is not None and is_invariant(n) else None for n in ragged.shared)
    return Ragged(ragged.flat, ragged.table, shared)


def _in_words(rows: OnnxValue) -> OnnxValue:
    wide = DataType.FLOAT32 if rows.data_type.is_float else DataType.INT32
    return rows if rows.data_type in ROW_TYPES else rows.cast(wide)


class _Loop:
    """Adds the iterations from `first` on, as a `loopStart`, a body and a `loopEnd`."""

    def __init__(
        self, draft: Draft, step: Step, count: OnnxValue, first: int, before: Iteration
    ) -> None:
        self._draft, self._step, self._first = draft, step, first
        self._count = count - first if first else count
        known = count.array if count.sizes is None else count.sizes
        # The number of iterations, if it follows from the sizes.
        self._known = None if known is None or before.condition else larger(known.item() - first, 0)
        self._condition, self._state = before.condition, list(before.state)
        self._open_axes: list[set[int]] = [set() for _ in _parts(self._state)]

    def add(self) -> Iteration | None:
        """Return the loop's results, or None if an iteration changes the rank of its state.

        The body is first converted for a state that keeps its sizes, and again if it does not.
        """
        draft, label = self._draft, self._draft.label
        while True:
            initial = [*map(draft.with_operand, _parts(self._state))]
            count = draft.with_operand(self._count)
            with draft.in_loop() as is_invariant:
                number, *inner = emit_many(
                    "loopStart",
                    1 + len(initial),
                    count,
                    condition=self._condition,
                    state=initial,
                    open_axes=[*map(sorted, self._open_axes)],
                )
                state = _regrouped(self._state, iter(inner))
                body = self._step(number + self._first if self._first else number, state)
                draft.label = label
                if all(
                    widened(old, new) is old for old, new in zip(state, body.state, strict=True)
                ):
                    following = _parts(map(widened, body.state, state))
                    if any(old.rank != new.rank for old, new in zip(inner, following, strict=True)):
                        return None
                    if self._open_changing_axes(inner, following):
                        continue
                    forms = [_as_rows(x, is_invariant) for x in body.appended]
                    condition, rows = _unless_true(body.condition), _parts(forms)
                    if not (following or rows):
                        return Iteration(self._state, forms)
                    results = emit_many(
                        "loopEnd",
                        len(following) + len(rows),
                        number,
                        condition=condition,
                        state=following,
                        rows=[*map(_in_words, rows)],
                    )
                    break
                models = [*map(outline, map(widened, state, body.state))]
            self._state = [*map(widened, self._state, models)]
            self._open_axes = [set() for _ in _parts(self._state)]
        for result in results:
            draft.note(result)
        joined = (
            self._joined(result, each, is_invariant(each.shape[0]) and not condition)
            for result, each in zip(results[len(following) :], rows, strict=True)
        )
        appended = cast(list[TensorSequence], _regrouped(forms, joined))
        return Iteration(_regrouped(self._state, iter(results)), appended)

    def _open_changing_axes(self, before: list[OnnxValue], after: list[OnnxValue]) -> bool:
        """Open the axes of the state whose size an iteration may change. Tell if any is new."""
        count = sum(map(len, self._open_axes))
        for axes, old, new in zip(self._open_axes, before, after, strict=True):
            axes.update(at for at in range(old.rank) if not same(old.shape[at], new.shape[at]))
        return count < sum(map(len, self._open_axes))

    def _joined(self, result: OnnxValue, rows: OnnxValue, is_regular: bool) -> OnnxValue:
        """Give joined rows their own type again, and the sizes that are known before a call."""
        known = self._known if is_regular else None
        length = result.shape[0] if known is None else known * rows.shape[0]
        return result.reshape(length, *rows.shape[1:]).cast(rows.data_type)
