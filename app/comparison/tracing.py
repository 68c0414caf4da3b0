"""Runs a model by the reference, and writes down what it did as plain WebNN with fixed sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from webnn_server.app.comparison.piece import Piece, call_json, checked
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.model import Graph, Node, as_list, resolve, unused_name
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS
from webnn_server.ops.decisions import Branch
from webnn_server.ops.movement import Concat, Reshape
from webnn_server.ops.proposed import Range, Reshaping, ShapeOf
from webnn_server.ops.rules import BoundRule


@dataclass(frozen=True)
class Traced:
    model: Piece
    foreign: list[Node]  # the operators that WebNN lacks; their results are given to the rest

    @property
    def with_nan(self) -> list[Node]:
        """The operators that have a NaN among their results."""
        values = self.model.values
        return [
            node
            for node in self.model.nodes
            if any(np.isnan(values[name].array).any() for name in node.outputs)
        ]


class _Tracer:
    """Follows tensors by identity, since a model may compute one name many times."""

    def __init__(self, graph: Graph, feeds: Mapping[str, Tensor]) -> None:
        self.values = {**graph.constants, **feeds}
        self.constants = graph.constants.keys() - feeds.keys()
        self.nodes: list[Node] = []
        self._names = {id(tensor): name for name, tensor in self.values.items()}
        self._aliases: list[Tensor] = []  # kept alive, so that no other tensor gets their ids

    def name_of(self, tensor: Tensor, wanted: str) -> str:
        if id(tensor) not in self._names:
            taken = wanted in self.values
            name = unused_name(f"{wanted}#{len(self.nodes)}" if taken else wanted, self.values)
            self._names[id(tensor)], self.values[name] = name, tensor
        return self._names[id(tensor)]

    def add(self, node: Node, known: Mapping[str, Tensor], results: Sequence[Tensor]) -> None:
        operator = node.operator
        found = resolve(node.operands, lambda name: self.name_of(known[name], name))
        if isinstance(operator, BoundRule) or operator.name == Branch.name:
            self._names[id(results[0])] = as_list(next(iter(found.values())))[0]
            self._aliases.append(results[0])
            return
        outputs = tuple(map(self.name_of, results, node.outputs))
        if operator.name in (ShapeOf.name, Range.name):
            self.constants.update(outputs)
            return
        if isinstance(operator, Reshaping):
            operator = Reshape.model_construct(
                label=operator.label, new_shape=results[0].descriptor.shape
            )
        if isinstance(operator, Concat):  # WebNN has no empty tensors, such as a first cache
            found["inputs"] = [x for x in found["inputs"] if self.values[x].descriptor.size]
        if any(result.descriptor.size for result in results):
            operands = {key: x if isinstance(x, str) else tuple(x) for key, x in found.items()}
            self.nodes.append(Node(operator, operands, outputs))

    def is_standard(self, node: Node) -> bool:
        kind = OPERATORS.get(node.operator.name)
        if not kind or kind.is_extension or kind.is_proposed:
            return False
        try:
            checked([call_json(node)], {x: self.values[x] for x in node.operand_names}, ())
        except InvalidError:
            return False
        return True


def trace(graph: Graph, feeds: Mapping[str, Tensor]) -> Traced:
    """Trace a call. Raises `InvalidError` if the model refuses these inputs."""
    tracer = _Tracer(graph, feeds)
    outputs = evaluate(graph, feeds, tracer.add)
    wanted = {tracer.name_of(tensor, name) for name, tensor in outputs.items()}
    needed, live = set(wanted), []
    for node in reversed(tracer.nodes):  # what only decided a size is left out
        if needed.intersection(node.outputs):
            needed.update(node.operand_names)
            live.append(node)
    model = Piece(tuple(live[::-1]), tracer.values, frozenset(tracer.constants), frozenset(wanted))
    foreign = [node for node in model.nodes if not tracer.is_standard(node)]
    return Traced(model.without(foreign), foreign)
