"""A piece of a model: some operators with fixed sizes, and the right value of every operand."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from webnn_server.app.graph.check import GraphBuilder
from webnn_server.app.graph.documents import OperatorDocument, read_document
from webnn_server.app.graph.model import Graph, Node
from webnn_server.app.graph.node_reference import evaluate_node
from webnn_server.app.graph.tensors import Tensor


def call_json(node: Node) -> dict[str, Any]:
    """Write an operator as WPT does: its arguments as a list, and no option that is the default."""
    written: dict[str, Any] = json.loads(json.dumps(node.to_json()))
    arguments, operator = written["arguments"], node.operator
    options = arguments.pop("options", {})
    for name, declared in type(operator).model_fields.items():
        if getattr(operator, name) == declared.default:
            options.pop(declared.alias or name, None)
    arguments |= {"options": options} if options else {}
    return written | {"arguments": [{key: value} for key, value in arguments.items()]}


def named(node: Node) -> str:
    """Name an operator by its label, which is an ONNX node's name, or else by its result."""
    return f"{node.operator.name} [{node.operator.label or node.outputs[0]}]"


def options_of(call: Mapping[str, Any]) -> dict[str, Any]:
    return dict(call["arguments"][-1].get("options", {}))


def checked(
    calls: Iterable[Mapping[str, Any]], given: Mapping[str, Tensor], constants: Collection[str]
) -> GraphBuilder:
    """Check operators as plain WebNN, or raise `InvalidError`."""
    builder = GraphBuilder()
    for name, tensor in given.items():
        if name in constants:
            builder.add_constant(name, tensor)
        else:
            builder.add_input(name, tensor.descriptor)
    for call in calls:
        builder.add_operator(read_document(OperatorDocument, call))
    return builder


@dataclass(frozen=True, eq=False)
class Piece:
    """Operators in their order. What they read but do not compute is given its right value."""

    nodes: tuple[Node, ...]
    values: Mapping[str, Tensor]  # by the reference
    constants: frozenset[str]
    wanted: frozenset[str]  # the results that something outside the piece reads

    @classmethod
    def computed(
        cls,
        calls: Iterable[Mapping[str, Any]],
        given: Mapping[str, Tensor],
        constants: Collection[str],
        wanted: Collection[str],
    ) -> "Piece":
        """Check a graph, and compute its values by the reference. Raises `InvalidError`."""
        builder, values = checked(calls, given, constants), dict(given)
        for node in builder.nodes:
            results = evaluate_node(node, values.__getitem__, builder.descriptors)
            values.update(zip(node.outputs, results, strict=True))
        return cls(tuple(builder.nodes), values, frozenset(constants), frozenset(wanted))

    def only(self, nodes: Sequence[Node]) -> "Piece":
        """Return the piece that has these of the operators."""
        kept = {node.outputs for node in nodes}
        others = (node for node in self.nodes if node.outputs not in kept)
        read_outside = {name for node in others for name in node.operand_names}
        ordered = tuple(node for node in self.nodes if node.outputs in kept)
        return replace(self, nodes=ordered, wanted=self.wanted | read_outside)

    def without(self, nodes: Iterable[Node]) -> "Piece":
        dropped = {node.outputs for node in nodes}
        return self.only([node for node in self.nodes if node.outputs not in dropped])

    @cached_property
    def results(self) -> list[str]:
        return [name for node in self.nodes for name in node.outputs]

    @cached_property
    def given(self) -> dict[str, Tensor]:
        computed = set(self.results)
        read = (name for node in self.nodes for name in node.operand_names)
        return {name: self.values[name] for name in read if name not in computed}

    @cached_property
    def outputs(self) -> list[str]:
        """The results that it gives. The others stay inside, so that they can be fused away."""
        inner = {name for node in self.nodes for name in node.operand_names} - self.wanted
        return [name for name in self.results if name not in inner]

    @cached_property
    def calls(self) -> list[dict[str, Any]]:
        return [call_json(node) for node in self.nodes]

    @property
    def size(self) -> int:
        """The number of elements that go in and come out."""
        return sum(self.values[name].descriptor.size for name in (*self.given, *self.outputs))

    def graph(self) -> Graph:
        return checked(self.calls, self.given, self.constants).finish(self.outputs)

    def to_json(self, write: Callable[[Tensor], dict[str, Any]]) -> dict[str, Any]:
        """Write it as a test's graph, with no expected values. `write` writes each input."""
        return {
            "inputs": {
                name: write(tensor) | ({"constant": True} if name in self.constants else {})
                for name, tensor in self.given.items()
            },
            "operators": [call_json(node) for node in self.nodes],  # a copy, which may be changed
            "expectedOutputs": {name: described(self.values[name]) for name in self.outputs},
        }

    def to_request(self, write: Callable[[Tensor], dict[str, Any]]) -> dict[str, Any]:
        """Write it as `POST /v1/compute` and a `run` function take it."""
        return self.to_json(write) | {"outputs": self.outputs}


def described(tensor: Tensor) -> dict[str, Any]:
    return {"descriptor": tensor.descriptor.to_json()}
