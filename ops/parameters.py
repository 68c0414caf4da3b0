"""Types for an operator's arguments that are not operands, each tagged with its WebIDL type."""

import math
import re
import sys
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PlainValidator,
    Strict,
    Tag,
    ValidationInfo,
    WithJsonSchema,
)

from webnn_server.ops.tensor import DataType

MAX_DIMENSION_NAME = 256
NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_DECIMAL = re.compile(r"(-?[0-9]{1,40})n?")  # with an n, as JavaScript writes a BigInt


def read_number(value: object) -> float:
    """Read a JSON number, or a string that stands for one that JSON cannot hold."""
    if isinstance(value, str):
        if value in NON_FINITE:
            return NON_FINITE[value]
        if digits := _DECIMAL.fullmatch(value):
            return int(digits[1])
    elif isinstance(value, float):
        return value
    elif isinstance(value, int) and not isinstance(value, bool):
        return value if abs(value) < 2**1023 else math.inf if value > 0 else -math.inf
    raise ValueError(
        'expected a number, "NaN", "Infinity", "-Infinity" or a decimal integer string'
    )


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _finite(value: object) -> float:
    number = read_number(value)
    if not math.isfinite(number):
        raise ValueError("expected a finite number")
    return float(number)


def _in_operand_type(value: float, info: ValidationInfo) -> float:
    data_type: DataType = info.context["data_type"] if info.context else DataType.FLOAT32
    return data_type.convert(value)


def _finite_in_operand_type(value: float, info: ValidationInfo) -> float:
    """Round to the operand's type.

    An overflow gives the largest double, so that the call can be written as JSON and read back.
    """
    return min(max(_in_operand_type(value, info), -sys.float_info.max), sys.float_info.max)


def _single(value: object) -> float:
    number = DataType.FLOAT32.convert(_finite(value))
    if math.isinf(number):
        raise ValueError("expected a number within the range of float32")
    return number


def _idl(name: str) -> Any:
    return WithJsonSchema({"type": "number", "idl": name})


def _integer(name: str, low: int, high: int) -> Any:
    return Field(strict=True, ge=low, le=high, json_schema_extra={"idl": name})


Boolean = Annotated[bool, Strict()]
Long = Annotated[int, _integer("long", -(2**31), 2**31 - 1), BeforeValidator(_whole)]
Unsigned = Annotated[int, _integer("unsigned long", 0, 2**32 - 1), BeforeValidator(_whole)]
Positive = Annotated[int, _integer("unsigned long", 1, 2**32 - 1), BeforeValidator(_whole)]
UnsignedList = tuple[Unsigned, ...]
Dimension = Annotated[
    Annotated[Unsigned, Tag("size")]
    | Annotated[str, Field(strict=True, min_length=1, max_length=MAX_DIMENSION_NAME), Tag("name")],
    Discriminator(lambda given: "name" if isinstance(given, str) else "size"),
]
PositivePair = Annotated[tuple[Positive, ...], Field(min_length=2, max_length=2)]
UnsignedPair = Annotated[UnsignedList, Field(min_length=2, max_length=2)]
Padding = Annotated[UnsignedList, Field(min_length=4, max_length=4)]
Float = Annotated[float, PlainValidator(_single), _idl("float")]

# The specification casts these two to the type of the operator's first operand.
Double = Annotated[
    float, PlainValidator(_finite), AfterValidator(_finite_in_operand_type), _idl("double")
]
Number = Annotated[
    float, PlainValidator(read_number), AfterValidator(_in_operand_type), _idl("MLNumber")
]
