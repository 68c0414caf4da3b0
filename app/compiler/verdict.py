"""Checks all of a plan's rules on data in one number, which is read back with the outputs.

The verdict is an int64. It is 0 if every rule holds. Otherwise its high bits rank the first
rule that is broken, and its low bits hold that rule's greatest offending element. So one maximum
over all elements finds both, and rules on tensors of one size share a kernel.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.inference import call_refusal
from webnn_server.ops.ir.arithmetic import add, call, cast, choose, clamp, test
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import fill, reshape
from webnn_server.ops.rules import DataRule, describe_violation
from webnn_server.ops.schedules.reduction import reduce_axes
from webnn_server.ops.sizes import Evaluation
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.target import Target

# An offending element is reported exactly if its magnitude is below this.
_LARGEST_REPORTED = 10**12
_CODES_PER_RULE = 2 * _LARGEST_REPORTED + 1  # which leaves an int64 room for 4 million rules


class PlannedRule(NamedTuple):
    """A rule on data, with its place among the graph's operators."""

    place: int
    operator: DataRule


def _codes(rule: DataRule, checked: Value, rank: int) -> Value:
    """Give each element the verdict that it alone would cause."""
    elements = cast(reshape(checked, (checked.size,)), DataType.INT64)
    lowest, highest = (fill(DataType.INT64, limit) for limit in (rule.min_value, rule.max_value))
    is_outside = test("or", test("less", elements, lowest), test("less", highest, elements))
    reported = clamp(elements, -_LARGEST_REPORTED, _LARGEST_REPORTED)
    return choose(is_outside, add(reported, rank * _CODES_PER_RULE + _LARGEST_REPORTED), 0)


def _greatest(values: Iterable[Value]) -> Value:
    return reduce(partial(call, "max"), values)


def lower_verdict(target: Target, rules: Sequence[tuple[PlannedRule, Value]]) -> Value:
    """Return the verdict on these rules, each of which comes with the tensor that it checks."""
    by_size: dict[int, list[Value]] = defaultdict(list)
    for at, (rule, checked) in enumerate(rules):
        by_size[checked.size].append(_codes(rule.operator, checked, rank=len(rules) - at))
    return _greatest(reduce_axes(target, "max", _greatest(x), [0]) for x in by_size.values())


def refusal_for(verdict: int, rules: Sequence[PlannedRule], evaluate: Evaluation) -> InvalidError:
    """Return the error that a verdict other than 0 stands for."""
    rank, code = divmod(verdict, _CODES_PER_RULE)
    (place, rule), value = rules[-rank], code - _LARGEST_REPORTED
    beyond = {_LARGEST_REPORTED: " or more", -_LARGEST_REPORTED: " or less"}.get(value, "")
    limits = evaluate(rule.min_value), evaluate(rule.max_value)
    reason = describe_violation(rule.message, f"{value}{beyond}", *limits)
    return call_refusal(rule, place, reason, evaluate.sizes)
