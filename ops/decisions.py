"""The extension `branch`, which picks one of two operands on the host."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from webnn_server.ops.errors import require
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.movement import Movement
from webnn_server.ops.operator import ANY_OR_EXTENDED, TRUTH, Operator
from webnn_server.ops.sizes import MAX_DIMENSION, apply, has_value, same
from webnn_server.ops.tensor import Array, DataType, Descriptor
from webnn_server.shaders.target import Target


def picked(condition: int, if_true: int, if_false: int) -> int:
    return if_true if condition else if_false


class _Undecided(Movement):
    """Stands for a branch while its graph is checked for all sizes."""

    name = "branch"
    operands = {"trueValue": ANY_OR_EXTENDED, "falseValue": ANY_OR_EXTENDED}

    condition: int

    def infer(self, **sides: Descriptor) -> Descriptor:
        first, last = sides.get("true_value"), sides.get("false_value")
        if not (first and last):
            require(bool(sides), None, "it needs a trueValue or a falseValue")
            return next(iter(sides.values()))
        require(
            first.rank == last.rank,
            "falseValue",
            f"falseValue is {last}; it must have the rank of trueValue, which is {first}",
        )
        sizes = (
            a if same(a, b) else apply(picked, self.condition, a, b, limits=(0, MAX_DIMENSION))
            for a, b in zip(first.shape, last.shape, strict=True)
        )
        return first.with_shape(tuple(sizes))


class _Taken(Movement):
    name = "branch"

    def infer(self, **side: Descriptor) -> Descriptor:
        (name,) = self.operands
        outcome = name.removesuffix("Value")
        require(bool(side), name, f"the condition is {outcome}, and the graph has no {name}")
        return next(iter(side.values()))

    def reference(self, **side: Array) -> Array:
        return next(iter(side.values()))

    def lower(self, target: Target, **side: Value) -> Value:
        return next(iter(side.values()))


class _TrueTaken(_Taken):
    operands = {"trueValue": ANY_OR_EXTENDED}


class _FalseTaken(_Taken):
    operands = {"falseValue": ANY_OR_EXTENDED}


class Branch(Operator, name="branch"):
    """Gives one of two operands, as the condition says.

    What only the other side needs is neither checked against a call's sizes nor computed.

    A call that takes a side which is left out is refused.
    """

    is_extension = True
    positional = ("condition",)
    operands = {
        "trueValue": ANY_OR_EXTENDED,
        "falseValue": ANY_OR_EXTENDED.like("trueValue"),
        "condition": replace(TRUTH.at_rank(0), extension_types=(DataType.BOOL,)),
    }
    size_operands = ("condition",)

    def twin(self, data_type: DataType, **values: Sequence[Any]) -> Operator:
        (condition,) = values["condition"]
        if not has_value(condition):
            return _Undecided.model_construct(label=self.label, condition=condition)
        return (_TrueTaken if condition else _FalseTaken).model_construct(label=self.label)
