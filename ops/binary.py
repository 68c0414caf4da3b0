"""Element-wise arithmetic on two operands that broadcast."""

from typing import ClassVar

import numpy as np

from webnn_server.ops.ir.arithmetic import call
from webnn_server.ops.ir.nodes import Literal, Value
from webnn_server.ops.ir.views import broadcast, fill
from webnn_server.ops.operator import ANY, INTEGERS, Formula, Operator
from webnn_server.ops.shapes import broadcast_shapes
from webnn_server.ops.sizes import same
from webnn_server.ops.tensor import Array, Descriptor
from webnn_server.shaders.target import Target


class Binary(Operator):
    positional = ("a", "b")
    operands = {"a": ANY, "b": ANY.like("a")}
    formula: ClassVar[Formula]

    def infer(self, a: Descriptor, b: Descriptor) -> Descriptor:
        return a.with_shape(broadcast_shapes(a.shape, b.shape))

    def reference(self, a: Array, b: Array) -> Array:
        return type(self).formula(a, b)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return call(self.name, a, b)


def _divide(a: Array, b: Array) -> Array:
    """Divide arrays. Integers truncate, and give 0 when divided by 0."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.power(a, b)
    negative = b < 0
    return np.where(negative & (np.abs(a) != 1), 0, np.power(a, np.where(negative, b & 1, b)))


class Add(Binary, name="add"):
    formula = staticmethod(np.add)


class Sub(Binary, name="sub"):
    formula = staticmethod(np.subtract)


class Mul(Binary, name="mul"):
    formula = staticmethod(np.multiply)


class Div(Binary, name="div"):
    formula = staticmethod(_divide)


class Max(Binary, name="max"):
    formula = staticmethod(np.maximum)


class Min(Binary, name="min"):
    formula = staticmethod(np.minimum)


class Pow(Binary, name="pow"):
    formula = staticmethod(_power)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        # The general function squares in the same way, so the bits are the same.
        if isinstance(b, Literal) and same(b.bits, fill(b.data_type, 2).bits):
            return broadcast(call("mul", a, a), broadcast_shapes(a.shape, b.shape))
        return call("pow", a, b)


class BitwiseAnd(Binary, name="bitwiseAnd"):
    is_extension = True
    operands = {"a": INTEGERS, "b": INTEGERS.like("a")}
    formula = staticmethod(np.bitwise_and)

    def lower(self, target: Target, a: Value, b: Value) -> Value:
        return call("bitwise_and", a, b)
