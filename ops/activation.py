"""Activation functions and clamp."""

import math

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import call, clamp
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.operator import ANY, SIGNED, Operator
from webnn_server.ops.parameters import Double, Number
from webnn_server.ops.shapes import broadcast_shapes
from webnn_server.ops.tensor import Array, Descriptor
from webnn_server.ops.unary import Unary
from webnn_server.shaders.target import Target

_erfc = np.vectorize(math.erfc, otypes=[float])


class Gelu(Unary, name="gelu"):
    formula = staticmethod(lambda x: 0.5 * x * _erfc(-x / math.sqrt(2)))


class HardSwish(Unary, name="hardSwish"):
    formula = staticmethod(lambda x: x * np.clip(x + 3, 0, 6) / 6)


class Relu(Unary, name="relu"):
    operands = {"input": SIGNED}
    formula = staticmethod(lambda x: np.maximum(x, 0))


class Sigmoid(Unary, name="sigmoid"):
    formula = staticmethod(lambda x: 1 / (1 + np.exp(-x)))


class Softplus(Unary, name="softplus"):
    formula = staticmethod(lambda x: np.logaddexp(0, x))


class Softsign(Unary, name="softsign"):
    formula = staticmethod(lambda x: x / (1 + np.abs(x)))


class Tanh(Unary, name="tanh"):
    formula = staticmethod(np.tanh)


class Elu(Unary, name="elu"):
    alpha: Double = 1

    def reference(self, input: Array) -> Array:
        return np.where(input < 0, self.alpha * np.expm1(input), input)

    def lower(self, target: Target, input: Value) -> Value:
        return call("elu", input, self.alpha)


class LeakyRelu(Unary, name="leakyRelu"):
    alpha: Double = 0.01

    def reference(self, input: Array) -> Array:
        return np.where(input < 0, self.alpha * input, input)

    def lower(self, target: Target, input: Value) -> Value:
        return call("prelu", input, self.alpha)


class Linear(Unary, name="linear"):
    alpha: Double = 1
    beta: Double = 0

    def reference(self, input: Array) -> Array:
        return self.alpha * input + self.beta

    def lower(self, target: Target, input: Value) -> Value:
        return call("linear", input, self.alpha, self.beta)


class HardSigmoid(Unary, name="hardSigmoid"):
    alpha: Double = 0.2
    beta: Double = 0.5

    def reference(self, input: Array) -> Array:
        return np.clip(self.alpha * input + self.beta, 0, 1)

    def lower(self, target: Target, input: Value) -> Value:
        return clamp(call("linear", input, self.alpha, self.beta), 0, 1)


class Prelu(Operator, name="prelu"):
    positional = ("input", "slope")
    operands = {"input": SIGNED, "slope": SIGNED.like("input")}

    def infer(self, input: Descriptor, slope: Descriptor) -> Descriptor:
        return input.with_shape(broadcast_shapes(input.shape, slope.shape, "slope"))

    def reference(self, input: Array, slope: Array) -> Array:
        return np.where(input < 0, input * slope, input)

    def lower(self, target: Target, input: Value, slope: Value) -> Value:
        return call("prelu", input, slope)


class Clamp(Operator, name="clamp"):
    operands = {"input": ANY}

    min_value: Number = -math.inf
    max_value: Number = math.inf

    @property
    def _bounds(self) -> tuple[float, float]:
        """The lower and the upper bound. A side whose bound is NaN is left open."""
        return max(-math.inf, self.min_value), min(math.inf, self.max_value)

    def infer(self, input: Descriptor) -> Descriptor:
        require(
            not self.min_value > self.max_value,
            "minValue",
            f"minValue is {self.min_value}; it must not exceed maxValue, {self.max_value}",
        )
        return input

    def reference(self, input: Array) -> Array:
        return np.clip(input, *self._bounds)

    def lower(self, target: Target, input: Value) -> Value:
        return clamp(input, *self._bounds)
