"""An index of which node makes each operand and which nodes read it, for the pattern matchers."""

from collections import defaultdict
from collections.abc import Mapping

from pydantic import ConfigDict

from webnn_server.app.graph.model import Graph, Node
from webnn_server.ops.operator import Operator
from webnn_server.ops.sizes import same_shape
from webnn_server.ops.tensor import Shape
from webnn_server.shaders.target import Target

RESHAPES = ("reshape", "squeeze", "unsqueeze", "reshapeTo2d")
_LONGEST_ROUTE = 4  # from a constant to its use as a scalar


class StandIn(Operator):
    """An operator that only the compiler makes. It needs nothing but `lower`."""

    model_config = ConfigDict(alias_generator=None)


def operand(node: Node, parameter: str) -> str:
    name = node.operands[parameter]
    assert isinstance(name, str)
    return name


def other_operand(node: Node, known: str) -> str:
    """Return the operand of a binary operator that is not `known`."""
    a, b = node.operand_names
    return b if a == known else a


class Dataflow:
    def __init__(self, graph: Graph, target: Target, nodes: Mapping[int, Node]) -> None:
        self.target, self.nodes, self.descriptors = target, nodes, graph.descriptors
        self.outputs = graph.outputs.keys()
        self._constants = graph.constants
        self.places = {name: at for at, node in nodes.items() for name in node.outputs}
        self.readers: dict[str, set[int]] = defaultdict(set)
        for at, node in nodes.items():
            for name in node.operand_names:
                self.readers[name].add(at)

    def shape(self, name: str) -> Shape:
        return self.descriptors[name].shape

    def are_alike(self, a: str, b: str) -> bool:
        return same_shape(self.shape(a), self.shape(b))

    def is_float(self, name: str) -> bool:
        return self.descriptors[name].data_type.is_float

    def maker(self, name: str, *kinds: str) -> Node | None:
        """Return the node that gives an operand, if its operator is one of these."""
        node = self.nodes[self.places[name]] if name in self.places else None
        return node if node and node.operator.name in kinds else None

    def sole_reader(self, name: str, *kinds: str) -> Node | None:
        if len(self.readers[name]) != 1 or name in self.outputs:
            return None
        node = self.nodes[min(self.readers[name])]
        return node if node.operator.name in kinds else None

    def scalar(self, name: str, route: int = _LONGEST_ROUTE) -> float | None:
        """Return the one number that a constant of floats has everywhere."""
        if not self.is_float(name):
            return None
        if tensor := self._constants.get(name):
            return float(tensor.array.flat[0]) if tensor.is_filled else None
        node = self.maker(name, "cast", "expand", *RESHAPES) if route else None
        number = self.scalar(operand(node, "input"), route - 1) if node else None
        return None if number is None else float(self.descriptors[name].data_type.convert(number))

    def integer(self, name: str) -> int | None:
        """Return the one number that a constant of integers has everywhere."""
        tensor = self._constants.get(name)
        is_known = tensor and tensor.is_filled and not self.is_float(name)
        return int(tensor.array.flat[0]) if tensor and is_known else None

    def replaced_by(self, stand_in: Node) -> frozenset[int] | None:
        """Return the nodes that a stand-in would replace, or None if others need their results."""
        result, given = stand_in.outputs[0], set(stand_in.operand_names)
        inner: set[int] = set()
        pending = [result]
        while pending:
            name = pending.pop()
            if name not in given and self.scalar(name) is None and self.places[name] not in inner:
                inner.add(self.places[name])
                pending += self.nodes[self.places[name]].operand_names
        hidden = {name for at in inner for name in self.nodes[at].outputs} - {result}
        is_needed = any(name in self.outputs or self.readers[name] - inner for name in hidden)
        return None if is_needed else frozenset(inner)
