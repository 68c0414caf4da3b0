"""Adds the rules that a call must meet to the graph that is being imported."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from webnn_server.app.importer.values import Emitter, OnnxValue, emit
from webnn_server.ops.operator import INDICES
from webnn_server.ops.sizes import bounds
from webnn_server.ops.tensor import DataType

# Every element of these operators' results is an element of their input.
_REARRANGING = ("expand", "reshape", "reshapeTo2d", "slice", "squeeze", "transpose", "unsqueeze")


class _StatedRule(NamedTuple):
    operator: str
    operands: tuple[OnnxValue, ...]  # what is checked, and its two limits
    message: str
    label: str


# By operator and operand names, so that a rule which every layer states is added once.
_RuleSet = dict[tuple[str | None, ...], _StatedRule]


def _always_holds(value: int, lowest: int, highest: int) -> bool:
    return bounds(value - lowest)[0] >= 0 and bounds(highest - value)[0] >= 0


def _before_rearranging(value: OnnxValue) -> OnnxValue:
    while value.origin and value.origin[0] in _REARRANGING:
        value = value.origin[1]["input"]
    return value


def _known_extremes(value: OnnxValue) -> list[int] | None:
    """Return sizes that include the least and the greatest element, unless the data decides."""
    if value.array is not None:
        return [int(value.array.max()), int(value.array.min())] if value.size else []
    return None if value.sizes is None else list(value.sizes.flat)


class Rules:
    """States rules where they are cheapest: on import, on the host, or else on the device.

    The limits are inclusive, and may be open sizes. A message may use `{value}`, `{min}` and
    `{max}`. A rule that every call would break refuses the import.
    """

    def __init__(self, draft: Emitter) -> None:
        self._draft = draft
        self._scopes: list[_RuleSet] = [{}]  # the model's, and then each open side of a branch

    def require_size(self, size: int, lowest: int, highest: int, message: str) -> None:
        """Refuse a call in which a size is outside the limits."""
        if not _always_holds(size, lowest, highest):
            limits = map(self._draft.sizes, (size, lowest, highest))
            self._add(_StatedRule("requireSize", tuple(limits), message, self._draft.label))

    def require_range(self, value: OnnxValue, lowest: int, highest: int, message: str) -> None:
        """Refuse a call in which an element of an integer tensor is outside the limits."""
        if (extremes := _known_extremes(value)) is not None:
            for size in extremes:
                self.require_size(size, lowest, highest, message)
            return
        possible = _known_extremes(_before_rearranging(value))
        if possible is not None and all(_always_holds(x, lowest, highest) for x in possible):
            return
        checked = value if value.data_type in INDICES.data_types else value.cast(DataType.INT32)
        checked = checked if checked.rank else checked.reshape(1)  # a scalar cannot be empty
        operands = checked, self._draft.sizes(lowest), self._draft.sizes(highest)
        self._add(_StatedRule("requireRange", operands, message, self._draft.label))

    def require_equal(self, size: int, expected: int, subject: str) -> None:
        """Refuse a call in which two sizes differ. `subject` names the first."""
        self.require_size(size, expected, expected, f"{subject} is {{value}}; it must be {{min}}")

    def require_rows(self, indices: OnnxValue, table: OnnxValue, subject: str) -> None:
        """Refuse a call in which an index is negative, or past the last row of a table."""
        self.require_range(indices, 0, table.shape[0] - 1, outside(subject))

    @contextmanager
    def collected_apart(self) -> Iterator[_RuleSet]:
        """Hold back the rules that the block states, for `add_all` or `add_conditional`."""
        self._scopes.append({})
        try:
            yield self._scopes[-1]
        finally:
            self._scopes.pop()

    @contextmanager
    def in_loop(self) -> Iterator[None]:
        """Add the rules of the block to a loop's body, whatever branch the loop is in."""
        outer, self._scopes = self._scopes, [{}]
        try:
            yield
        finally:
            self._scopes = outer

    def add_all(self, rules: _RuleSet) -> None:
        for rule in rules.values():
            self._add(rule)

    def add_conditional(self, rules: _RuleSet, condition: OnnxValue, is_true: bool) -> None:
        """Apply rules only to calls that take one side. Others check nothing, or 0 against 0."""
        for rule in rules.values():
            operands = []
            for operand in rule.operands:
                sides = operand, self._draft.constant(np.zeros((0,) * operand.rank, operand.dtype))
                if_true, if_false = sides if is_true else sides[::-1]
                operands.append(emit("branch", condition, true_value=if_true, false_value=if_false))
            self._add(rule._replace(operands=tuple(operands)))

    def _add(self, rule: _StatedRule) -> None:
        # Sizes get their operands now, while the tensors that they come from are in scope.
        operands = tuple(replace(x, operand=self._draft.operand(x)) for x in rule.operands)
        key = rule.operator, *(x.operand for x in operands)
        if any(key in scope for scope in self._scopes):
            return
        if len(self._scopes) == 1:
            label, self._draft.label = self._draft.label, rule.label
            try:
                emit(rule.operator, *operands, message=rule.message)
            finally:
                self._draft.label = label
        self._scopes[-1][key] = rule._replace(operands=operands)


def outside(subject: str) -> str:
    """Return the usual message for a rule on `subject`."""
    return f"{subject} is {{value}}; allowed: {{min}} to {{max}}"
