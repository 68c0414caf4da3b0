"""One call of an operator, with its operands' data."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from webnn_server.app.conformance.generator.draw import Draw
from webnn_server.app.graph.model import as_list
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import EXTENSION_TYPES
from webnn_server.ops.tensor import Descriptor

# By the specification's names: operands as tensors, the rest as JSON, and None for "left out".
Arguments = dict[str, Any]
# Draws a call's arguments, given the operator's name and its first operand's descriptor.
Builder = Callable[[Draw, str, Descriptor], Arguments]
BUILDERS: dict[str, Builder] = {}


def builds(*names: str) -> Callable[[Builder], Builder]:
    def register(builder: Builder) -> Builder:
        BUILDERS.update(dict.fromkeys(names, builder))
        return builder

    return register


@dataclass(frozen=True)
class SampleCall:
    name: str
    arguments: Arguments

    def changed(self, **arguments: Any) -> "SampleCall":
        merged = self.arguments | arguments
        return SampleCall(
            self.name, {key: value for key, value in merged.items() if value is not None}
        )

    def _names(self, parameter: str, prefix: str) -> str | list[str]:
        given = self.arguments[parameter]
        if isinstance(given, list):
            return [f"{prefix}{parameter}{at}" for at in range(len(given))]
        return prefix + parameter

    def tensors(self, prefix: str = "") -> dict[str, Tensor]:
        """Return the call's tensors by operand name, in the operator's order."""
        return {
            name: tensor
            for key in OPERATORS[self.name].operands
            if key in self.arguments
            for name, tensor in zip(
                as_list(self._names(key, prefix)), as_list(self.arguments[key]), strict=True
            )
        }

    def size_operands(self, prefix: str = "") -> list[str]:
        """Name the operands that decide the result's shape, and so must be constants."""
        return [prefix + key for key in OPERATORS[self.name].size_operands if key in self.arguments]

    def outputs(self, prefix: str = "") -> str | list[str]:
        if not OPERATORS[self.name].returns_list:
            return f"{prefix}output"
        splits = self.arguments.get("splits")
        if isinstance(splits, Tensor):
            splits = splits.array.ravel().tolist()
        count = len(splits) if isinstance(splits, list) else splits
        if count is None:
            count = {"gru": 1, "unique": 4}.get(self.name, 2)
        count += bool(self.arguments.get("returnSequence"))
        return [f"{prefix}output{at}" for at in range(count)]

    def to_json(self, prefix: str = "") -> dict[str, Any]:
        kind = OPERATORS[self.name]
        given = {
            key: self._names(key, prefix) if key in kind.operands else value
            for key, value in self.arguments.items()
        }
        arguments = [{key: given.pop(key)} for key in kind.positional]
        arguments += [{"options": given}] if given else []
        return {"name": self.name, "arguments": arguments, "outputs": self.outputs(prefix)}

    @property
    def needs_extensions(self) -> bool:
        return (
            OPERATORS[self.name].is_extension
            or self.arguments.get("dataType") in EXTENSION_TYPES
            or any(
                x.data_type in EXTENSION_TYPES or not x.array.size for x in self.tensors().values()
            )
        )

    def graph(self, constants: Collection[str] = ()) -> dict[str, Any]:
        """Write a graph of this call alone, in which only constants have data."""
        constants = {*constants, *self.size_operands()}
        inputs = {
            name: x.to_json() | {"constant": True}
            if name in constants
            else {"descriptor": x.descriptor.to_json()}
            for name, x in self.tensors().items()
        }
        graph = {
            "inputs": inputs,
            "operators": [self.to_json()],
            "outputs": as_list(self.outputs()),
        }
        return graph | ({"extensions": True} if self.needs_extensions else {})
