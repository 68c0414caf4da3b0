"""A graph that has passed every check."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

from pydantic.alias_generators import to_snake

from webnn_server.app.graph.tensors import Tensor, spell_number
from webnn_server.ops.operator import Operator
from webnn_server.ops.sizes import is_fixed
from webnn_server.ops.tensor import Descriptor

T = TypeVar("T")
_LONGEST_SHOWN_LABEL = 500
_keyword = cache(to_snake)
Operands = Mapping[str, str | tuple[str, ...]]  # from parameter to operand name or names


def message_prefix(name: str, label: object) -> str:
    if not (label and isinstance(label, str)):
        return f"{name}: "
    return f"[{label[:_LONGEST_SHOWN_LABEL]}{'...' * (len(label) > _LONGEST_SHOWN_LABEL)}] {name}: "


def as_list(results: T | list[T]) -> list[T]:
    return results if isinstance(results, list) else [results]


def resolve(operands: Operands, look_up: Callable[[str], T]) -> dict[str, T | list[T]]:
    return {
        parameter: look_up(names) if isinstance(names, str) else [look_up(n) for n in names]
        for parameter, names in operands.items()
    }


def as_keywords(arguments: Mapping[str, T]) -> dict[str, T]:
    return {_keyword(name): value for name, value in arguments.items()}


@dataclass(frozen=True)
class Node:
    operator: Operator
    operands: Operands
    outputs: tuple[str, ...]
    twin: "Node | None" = None  # for an operator that takes sizes as operands

    @property
    def static(self) -> "Node":
        """What is computed."""
        return self.twin or self

    @property
    def operand_names(self) -> list[str]:
        groups = ([names] if isinstance(names, str) else names for names in self.operands.values())
        return [name for group in groups for name in group]

    def arguments(self, look_up: Callable[[str], T]) -> dict[str, T | list[T]]:
        """The operands, as `Operator`'s methods take them."""
        return as_keywords(resolve(self.operands, look_up))

    def to_json(self) -> dict[str, Any]:
        operator = self.operator
        given: dict[str, Any] = dict(self.operands)
        for name, field in type(operator).model_fields.items():
            value = getattr(operator, name)
            if name in operator.model_fields_set and value is not None:
                given[field.alias or name] = (
                    spell_number(value) if type(value) in (int, float) else value
                )
        arguments: dict[str, Any] = {name: given.pop(name) for name in operator.positional}
        return {
            "name": operator.name,
            "arguments": arguments | ({"options": given} if given else {}),
            "outputs": self.outputs if operator.returns_list else self.outputs[0],
        }


@dataclass(frozen=True)
class Graph:
    inputs: Mapping[str, Descriptor]
    constants: Mapping[str, Tensor]
    nodes: tuple[Node, ...]
    outputs: Mapping[str, Descriptor]
    descriptors: Mapping[str, Descriptor]  # of every operand
    extensions: bool
    shape_constants: frozenset[str] = frozenset()  # those whose values decide some size

    @cached_property
    def dimensions(self) -> tuple[str, ...]:
        """The names in the inputs' shapes."""
        sizes = (size for d in self.inputs.values() for size in d.shape if not is_fixed(size))
        return tuple(dict.fromkeys(map(repr, sizes)))

    def live_nodes(self) -> list[tuple[int, Node]]:
        """The nodes that some output depends on, in order, with their places in `nodes`."""
        needed, live = set(self.outputs), []
        for index, node in reversed(list(enumerate(self.nodes))):
            if needed.intersection(node.outputs):
                needed.update(node.static.operand_names)
                live.append((index, node.static))
        return live[::-1]
