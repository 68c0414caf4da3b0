"""Element-wise functions of one operand, and the casts."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic.alias_generators import to_snake

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import call, cast, invoke, reinterpret
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.operator import (
    ANY,
    ANY_OR_EXTENDED,
    EXTENSION_TYPES,
    FLOATS,
    SIGNED,
    Formula,
    Operator,
)
from webnn_server.ops.tensor import Array, DataType, Descriptor
from webnn_server.shaders.target import Target


class Unary(Operator):
    """Lowers to the maths library's function of the same name."""

    operands = {"input": FLOATS}
    formula: ClassVar[Formula]

    def reference(self, input: Array) -> Array:
        return type(self).formula(input)

    def lower(self, target: Target, input: Value) -> Value:
        return call(to_snake(self.name), input)


class Abs(Unary, name="abs"):
    operands = {"input": SIGNED}
    formula = staticmethod(np.abs)


class Atan(Unary, name="atan"):
    is_extension = True
    formula = staticmethod(np.arctan)


class Ceil(Unary, name="ceil"):
    formula = staticmethod(np.ceil)


class Cos(Unary, name="cos"):
    formula = staticmethod(np.cos)


class Cosh(Unary, name="cosh"):
    is_extension = True
    formula = staticmethod(np.cosh)


class Erf(Unary, name="erf"):
    formula = staticmethod(np.vectorize(math.erf, otypes=[float]))


class Exp(Unary, name="exp"):
    formula = staticmethod(np.exp)


class Floor(Unary, name="floor"):
    formula = staticmethod(np.floor)


class Log(Unary, name="log"):
    formula = staticmethod(np.log)


class Neg(Unary, name="neg"):
    operands = {"input": SIGNED}
    formula = staticmethod(np.negative)


class Reciprocal(Unary, name="reciprocal"):
    formula = staticmethod(np.reciprocal)


class RoundEven(Unary, name="roundEven"):
    formula = staticmethod(np.rint)


class Sign(Unary, name="sign"):
    operands = {"input": SIGNED}
    formula = staticmethod(lambda x: (x > 0).astype(int) - (x < 0))


class Sin(Unary, name="sin"):
    formula = staticmethod(np.sin)


class Sqrt(Unary, name="sqrt"):
    formula = staticmethod(np.sqrt)


class Tan(Unary, name="tan"):
    formula = staticmethod(np.tan)


class Identity(Operator, name="identity"):
    operands = {"input": ANY_OR_EXTENDED}
    widens = False

    def reference(self, input: Array) -> Array:
        return input

    def lower(self, target: Target, input: Value) -> Value:
        return input


def saturate(numbers: Array, data_type: DataType) -> Array:
    """Convert floats to integers: truncated, clamped to the type's range, and 0 for NaN."""
    low, high = data_type.bounds
    too_high = numbers >= high
    within = np.where(too_high | np.isnan(numbers), 0, np.maximum(np.trunc(numbers), low))
    return np.where(too_high, data_type.numpy.type(high), within.astype(data_type.numpy))


class Cast(Operator, name="cast"):
    positional = ("input", "dataType")
    operands = {"input": ANY_OR_EXTENDED}
    widens = False

    data_type: DataType

    def infer(self, input: Descriptor) -> Descriptor:
        require(
            self.data_type in ANY.data_types + EXTENSION_TYPES,
            "dataType",
            f"dataType is {self.data_type}; allowed: {', '.join(ANY.data_types)}",
        )
        return Descriptor(self.data_type, input.shape)

    def reference(self, input: Array) -> Array:
        if input.dtype.kind == "f" and self.data_type.numpy.kind in "iu":
            return saturate(input, self.data_type)
        return input.astype(self.data_type.numpy)

    def lower(self, target: Target, input: Value) -> Value:
        return cast(input, self.data_type)


class BitCast(Cast, name="bitCast"):
    """Reads each element's bits as another type of the same width."""

    is_extension = True
    operands = {"input": replace(ANY, extension_types=(DataType.INT16,))}

    def infer(self, input: Descriptor) -> Descriptor:
        types = (*ANY.data_types, DataType.INT16)
        allowed = [each for each in types if each.bits == input.data_type.bits]
        require(
            self.data_type in allowed,
            "dataType",
            f"dataType is {self.data_type}; allowed for {input.data_type}: {', '.join(allowed)}",
        )
        return Descriptor(self.data_type, input.shape)

    def reference(self, input: Array) -> Array:
        kind = f"{input.dtype.kind}{self.data_type.numpy.itemsize}"
        return input.astype(kind).view(self.data_type.numpy)

    def lower(self, target: Target, input: Value) -> Value:
        if input.data_type is DataType.FLOAT32:
            input = call("bits_of", input, result=DataType.UINT32)
        elif input.data_type is DataType.FLOAT16:
            input = reinterpret(input, DataType.UINT32)
        if self.data_type is DataType.FLOAT32:
            return invoke("from_bits", self.data_type, cast(input, DataType.UINT32))
        if self.data_type is DataType.FLOAT16:
            return call("bitwise_and", cast(input, DataType.UINT32), 0xFFFF, result=self.data_type)
        return cast(input, self.data_type)
