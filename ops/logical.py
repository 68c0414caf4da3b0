"""Comparisons, logic and selection."""

from typing import ClassVar

import numpy as np

from webnn_server.ops.binary import Binary
from webnn_server.ops.ir.arithmetic import choose, test
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.operator import ANY, FLOATS, TRUTH, Formula, Operator
from webnn_server.ops.shapes import broadcast_shapes
from webnn_server.ops.tensor import Array, DataType, Descriptor
from webnn_server.shaders.target import Target


class BinaryPredicate(Binary):
    results = {"output": TRUTH}

    def infer(self, a: Descriptor, b: Descriptor) -> Descriptor:
        return Descriptor(DataType.UINT8, broadcast_shapes(a.shape, b.shape))


class Equal(BinaryPredicate, name="equal"):
    formula = staticmethod(np.equal)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return test("equal", a, b)


class NotEqual(BinaryPredicate, name="notEqual"):
    formula = staticmethod(np.not_equal)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return test("not", test("equal", a, b))


class Greater(BinaryPredicate, name="greater"):
    formula = staticmethod(np.greater)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return test("less", b, a)


class GreaterOrEqual(BinaryPredicate, name="greaterOrEqual"):
    formula = staticmethod(np.greater_equal)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return test("less_equal", b, a)


class Lesser(BinaryPredicate, name="lesser"):
    formula = staticmethod(np.less)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return test("less", a, b)


class LesserOrEqual(BinaryPredicate, name="lesserOrEqual"):
    formula = staticmethod(np.less_equal)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return test("less_equal", a, b)


class Connective(BinaryPredicate):
    operands = {"a": TRUTH, "b": TRUTH.like("a")}

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return test(self.name.removeprefix("logical").lower(), a, b)


class LogicalAnd(Connective, name="logicalAnd"):
    formula = staticmethod(np.logical_and)


class LogicalOr(Connective, name="logicalOr"):
    formula = staticmethod(np.logical_or)


class LogicalXor(Connective, name="logicalXor"):
    formula = staticmethod(np.logical_xor)


class Predicate(Operator):
    positional = ("a",)
    operands = {"a": FLOATS}
    results = {"output": TRUTH}
    function: ClassVar[str]
    formula: ClassVar[Formula]

    def infer(self, a: Descriptor) -> Descriptor:
        return Descriptor(DataType.UINT8, a.shape)

    def reference(self, a: Array) -> Array:
        return type(self).formula(a)

    def lower(self, target: Target, a: Value) -> Value:
        return test(self.function, a)


class LogicalNot(Predicate, name="logicalNot"):
    operands = {"a": TRUTH}
    function = "not"
    formula = staticmethod(np.logical_not)


class IsNaN(Predicate, name="isNaN"):
    function = "is_nan"
    formula = staticmethod(np.isnan)


class IsInfinite(Predicate, name="isInfinite"):
    function = "is_infinite"
    formula = staticmethod(np.isinf)


class Where(Operator, name="where"):
    positional = ("condition", "trueValue", "falseValue")
    operands = {"condition": TRUTH, "trueValue": ANY, "falseValue": ANY.like("trueValue")}
    results = {"output": ANY}
    widens = False

    def infer(
        self, condition: Descriptor, true_value: Descriptor, false_value: Descriptor
    ) -> Descriptor:
        values = broadcast_shapes(true_value.shape, false_value.shape, "falseValue")
        return true_value.with_shape(broadcast_shapes(condition.shape, values, "condition"))

    def reference(self, condition: Array, true_value: Array, false_value: Array) -> Array:
        return np.where(condition, true_value, false_value)

    def lower(
        self, target: Target, condition: Value, true_value: Value, false_value: Value
    ) -> Value:
        return choose(condition, true_value, false_value)
