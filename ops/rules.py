"""The extensions `requireRange` and `requireSize`, which refuse a call that breaks a rule.

A graph enforces its rules on every call, whether or not anything reads their outputs.
"""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import Field

from webnn_server.ops.errors import ArgumentError
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.operator import INDICES, Operand, Operator
from webnn_server.ops.tensor import Array, DataType, Descriptor
from webnn_server.shaders.target import Target

_SCALAR = Operand((DataType.INT64,)).at_rank(0)
Message = Annotated[str, Field(strict=True, max_length=500)]


def describe_violation(message: str, value: object, lowest: object, highest: object) -> str:
    """Fill in a rule's message. `str.format` would let its author read these objects' fields."""
    for field, number in {"{value}": value, "{min}": lowest, "{max}": highest}.items():
        message = message.replace(field, str(number))
    return message


class BoundRule(Operator):
    """A rule whose limits the host has worked out for a call's sizes."""

    operands = {"input": INDICES}
    widens = False

    message: str
    min_value: int
    max_value: int

    def violation(self, value: int) -> ArgumentError:
        text = describe_violation(self.message, value, self.min_value, self.max_value)
        return ArgumentError(text, "input")

    def reference(self, input: Array) -> Array:
        return input

    def lower(self, target: Target, input: Value) -> Value:
        return input


class DataRule(BoundRule):
    """A rule on a tensor's elements. The compiler adds it to the plan's verdict."""

    name = "requireRange"

    def reference(self, input: Array) -> Array:
        outside = input[(input < self.min_value) | (input > self.max_value)]
        if outside.size:
            raise self.violation(outside.max())
        return input


class _SizeRule(BoundRule):
    """A rule on a size, which is settled while shapes are inferred."""

    name = "requireSize"

    size: int

    def infer(self, input: Descriptor) -> Descriptor:
        if not self.min_value <= self.size <= self.max_value:
            raise self.violation(self.size)
        return input


class Rule(Operator):
    """Gives its input unchanged, and refuses a call in which that is outside the two limits."""

    is_extension = True
    positional = ("input", "minValue", "maxValue")
    size_operands: ClassVar[tuple[str, ...]] = ("minValue", "maxValue")
    bound: ClassVar[type[BoundRule]]

    message: Message = "a value is {value}; allowed: {min} to {max}"

    def twin(self, data_type: DataType, **values: Sequence[Any]) -> Operator:
        numbers = {"size" if name == "input" else name: x for name, (x,) in values.items()}
        return self.bound.model_construct(**dict(self), **numbers)


class RequireRange(Rule, name="requireRange"):
    """Checks every element of a tensor, on the device."""

    operands = {"input": INDICES, "minValue": _SCALAR, "maxValue": _SCALAR}
    bound = DataRule


class RequireSize(Rule, name="requireSize"):
    """Checks one size on the host, before anything runs."""

    operands = dict.fromkeys(Rule.positional, _SCALAR)
    size_operands = Rule.positional
    bound = _SizeRule
