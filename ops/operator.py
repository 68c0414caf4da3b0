"""The operator table: the base class of every operator, and the limits on its operands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, StrictStr
from pydantic.alias_generators import to_camel

from webnn_server.ops.errors import require
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.tensor import MAX_RANK, Array, DataType, Descriptor
from webnn_server.shaders.target import Target

EXTENSION_HINT = 'set "extensions": true in the graph to use it'


@dataclass(frozen=True)
class Operand:
    """One row of the specification's "tensor limits" table."""

    data_types: tuple[DataType, ...]
    min_rank: int = 0
    max_rank: int = MAX_RANK
    same_type_as: str | None = None
    is_list: bool = False
    extension_types: tuple[DataType, ...] = ()

    def at_rank(self, rank: int) -> "Operand":
        return replace(self, min_rank=rank, max_rank=rank)

    def from_rank(self, low: int, high: int = MAX_RANK) -> "Operand":
        return replace(self, min_rank=low, max_rank=high)

    def like(self, other: str) -> "Operand":
        return replace(self, same_type_as=other)

    def plus(self, *more: DataType) -> "Operand":
        return replace(self, data_types=self.data_types + more)

    def check(self, name: str, given: Descriptor) -> None:
        require(
            given.data_type in self.data_types + self.extension_types,
            name,
            f"{name} is {given.data_type}; allowed: {', '.join(self.data_types)}",
        )
        ranks = " to ".join(map(str, sorted({self.min_rank, self.max_rank})))
        require(
            self.min_rank <= given.rank <= self.max_rank,
            name,
            f"{name} has shape {list(given.shape)}, of rank {given.rank}; allowed rank: {ranks}",
        )


EXTENSION_TYPES = (DataType.INT16, DataType.BOOL)
FOUR_BIT_TYPES = (DataType.INT4, DataType.UINT4)

FLOATS = Operand((DataType.FLOAT32, DataType.FLOAT16))
SIGNED = FLOATS.plus(DataType.INT32, DataType.INT64, DataType.INT8)
SUMMABLE = FLOATS.plus(DataType.INT32, DataType.UINT32, DataType.INT64, DataType.UINT64)
ANY = SUMMABLE.plus(DataType.INT8, DataType.UINT8)
INTEGERS = Operand(tuple(data_type for data_type in ANY.data_types if not data_type.is_float))
ANY_OR_EXTENDED = replace(ANY, extension_types=EXTENSION_TYPES)
TRUTH = Operand((DataType.UINT8,))
INDICES = Operand((DataType.INT32, DataType.UINT32, DataType.INT64))

Formula = Callable[..., Any]
OPERATORS: dict[str, type["Operator"]] = {}


class Operator(BaseModel):
    """One call of an operator. A subclass declared with `name=` joins the table.

    Fields are the arguments that are not operands. Whatever `positional` does not list,
    operand or field, is a member of `options`. `infer`, `reference` and `lower` take the
    operands by their snake_case names and return one result, or a list if `returns_list`.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        validate_default=True,
        defer_build=True,
    )

    name: ClassVar[str]
    positional: ClassVar[tuple[str, ...]] = ("input",)
    operands: ClassVar[Mapping[str, Operand]]
    results: ClassVar[Mapping[str, Operand]]
    returns_list: ClassVar[bool] = False
    is_extension: ClassVar[bool] = False
    is_random: ClassVar[bool] = False  # two equal calls may give different results
    lowers_to_a_loop: ClassVar[bool] = False  # so it cannot be within another loop of a plan
    is_proposed: ClassVar[bool] = False  # by the dynamic shape proposal
    # Operands whose values decide the result's shape. With them, `twin` stands in for all else.
    size_operands: ClassVar[tuple[str, ...]] = ()
    # Unless an operator only moves elements, `lower` sees and returns 32- and 64-bit types.
    widens: ClassVar[bool] = True

    label: StrictStr = ""

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        if name:
            cls.name = name
            OPERATORS[name] = cls

    @classmethod
    def result_limits(cls) -> Mapping[str, Operand]:
        """Return the limits on the results. By default they are those of the first operand."""
        return getattr(cls, "results", None) or {"output": next(iter(cls.operands.values()))}

    @classmethod
    def check_operands(cls, given: Mapping[str, Descriptor | Sequence[Descriptor]]) -> None:
        for name, value in given.items():
            limits = cls.operands[name]
            for descriptor in [value] if isinstance(value, Descriptor) else value:
                limits.check(name, descriptor)
                model = given.get(limits.same_type_as or "")
                if isinstance(model, Descriptor):
                    require(
                        descriptor.data_type == model.data_type,
                        name,
                        f"{name} is {descriptor.data_type}; it must be {model.data_type}, "
                        f"as {limits.same_type_as} is",
                    )

    def twin(self, data_type: DataType, **values: Sequence[Any]) -> "Operator":
        """Return the same call with its `size_operands` as plain fields.

        `data_type` is the first operand's.
        """
        raise NotImplementedError

    def infer(self, *args: Any, **operands: Any) -> Descriptor | list[Descriptor]:
        """Check the call and describe its results. By default they are like the first operand."""
        first: Descriptor = next(iter(operands.values()))
        return first

    def reference(self, *args: Any, **operands: Any) -> Array | list[Array]:
        """Compute the results in NumPy.

        Floats arrive as float64, and the caller rounds the results.
        """
        raise NotImplementedError

    def lower(self, target: Target, *args: Any, **operands: Any) -> Value | list[Value]:
        """Return the results as primitives.

        A size that the data decides follows them, as a scalar.
        """
        raise NotImplementedError
