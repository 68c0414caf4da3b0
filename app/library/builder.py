"""Building a graph call by call."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

from numpy.typing import ArrayLike

from webnn_server.app.errors import shown
from webnn_server.app.graph.check import GraphBuilder
from webnn_server.app.graph.documents import InputDescriptorDocument, read_document
from webnn_server.app.graph.model import Graph, Node, resolve, unused_name
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.library.context import MLContext
from webnn_server.app.library.errors import InvalidError, translated
from webnn_server.app.library.graph import MLGraph
from webnn_server.app.library.loading import upload
from webnn_server.app.library.operand import MLOperand
from webnn_server.app.library.operators import Operators
from webnn_server.app.library.shielding import run_shielded
from webnn_server.app.library.values import (
    DataTypeLike,
    MLOperandDataType,
    implied_data_type,
    plain,
    read_data_type,
    to_tensor,
)


def _require_name(name: object, kind: str) -> None:
    if not (name and isinstance(name, str)):
        raise InvalidError(f"the name of {kind} is {shown(name)}; it should be a string, not empty")
    if name.encode(errors="replace").decode() != name:
        raise InvalidError(f"the name of {kind}, {shown(name)}, has half a surrogate pair")


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    operands = resolve(node.operands, names.__getitem__)
    return Node(
        node.operator,
        {key: x if isinstance(x, str) else tuple(x) for key, x in operands.items()},
        tuple(names[name] for name in node.outputs),
    )


class MLGraphBuilder(Operators):
    """Builds a graph with WebNN's methods, in snake_case.

    `extensions` allows the operators and types beyond WebNN.
    """

    def __init__(self, context: MLContext, *, extensions: bool = False) -> None:
        if not isinstance(context, MLContext):
            raise InvalidError(f"the context is {shown(context)}; make one with create_context()")
        self._link, self._lock = context._link, threading.Lock()
        self._graph = GraphBuilder(extensions, self._link.transport.limits["maxTensorByteLength"])
        self._graph.sizing.has_branches = extensions  # a later call may add a branch
        self._input_names: dict[str, str] = {}  # the user's name for each internal one

    def input(self, name: str, data_type: DataTypeLike, shape: Sequence[int | str]) -> MLOperand:
        """Add an input to the graph. A string in `shape` names a size that each call sets."""
        _require_name(name, "an input")
        given = {"dataType": plain(data_type), "shape": plain(shape)}
        return run_shielded(self._lock, lambda: self._add_input(name, given))

    def _add_input(self, name: str, given: dict[str, Any]) -> MLOperand:
        if name in self._input_names.values():
            raise InvalidError(f"{shown(name)} is defined twice")
        internal = self._unused_name(name)
        with translated():
            document = read_document(InputDescriptorDocument, given)
            self._graph.add_input(internal, document.to_descriptor(self._graph.sizing.named))
        self._input_names[internal] = name
        return MLOperand(self._graph, internal)

    @overload
    def constant(self, value: ArrayLike, /, data_type: DataTypeLike | None = None) -> MLOperand: ...
    @overload
    def constant(self, data_type: MLOperandDataType, value: ArrayLike, /) -> MLOperand: ...
    def constant(self, value: Any, /, data_type: Any = None) -> MLOperand:
        """Add a constant that is a copy of an array, a list or a number.

        The type may come first, as in WebNN. With no type, an array keeps its own, and Python's
        numbers are float32 or int32. A 4-bit constant takes one value an element.
        """
        if isinstance(value, str):
            value, data_type = data_type, value
        what = "the constant"
        wanted = implied_data_type(value, what) if data_type is None else read_data_type(data_type)
        tensor = Tensor(wanted, to_tensor(value, wanted, what, casts=True).array.copy())
        return run_shielded(self._lock, lambda: self._add_constant(tensor))

    def _add_constant(self, tensor: Tensor) -> MLOperand:
        name = self._unused_name(f"constant#{len(self._graph.descriptors)}")
        with translated():
            self._graph.add_constant(name, tensor)
        return MLOperand(self._graph, name)

    def build(self, outputs: Mapping[str, MLOperand]) -> MLGraph:
        """Compile all that these outputs depend on. The builder stays usable."""
        if not isinstance(outputs, Mapping):
            raise InvalidError(f"the outputs are {shown(outputs)}; give them as {{name: operand}}")
        chosen: dict[str, str] = {}  # the user's name for each internal one
        for name, operand in outputs.items():
            _require_name(name, "an output")
            internal = self._name_of(operand, f"the output {shown(name)}")
            if internal in self._graph.inputs or internal in self._graph.constants:
                message = "is an input or a constant; pass it through identity"
                raise InvalidError(f"the output {shown(name)} {message}")
            chosen[self.identity(operand)._name if internal in chosen else internal] = name
        graph = run_shielded(self._lock, lambda: self._needed_part(chosen))
        built = upload(self._link, graph, dict(zip(outputs, graph.outputs, strict=True)))
        built._unused = frozenset(self._input_names.values()).difference(graph.inputs)
        return built

    def _needed_part(self, chosen: Mapping[str, str]) -> Graph:
        """Return the part of the graph that the chosen outputs need, with the user's names.

        The result is only fit to be sent; the receiver checks it again.
        """
        with translated():
            whole = self._graph.finish(list(chosen))
        needed, nodes = {*chosen, *whole.rules}, []
        for node in reversed(whole.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.operand_names, node.outputs)
                nodes.append(node)
        names: dict[str, str] = {}
        taken: set[str] = set()
        for internal in (*whole.inputs, *chosen, *whole.descriptors):
            if internal in needed and internal not in names:
                name = self._input_names.get(internal) or chosen.get(internal, internal)
                names[internal] = unused_name(name, taken)
                taken.add(names[internal])
        return replace(
            whole,
            inputs={names[name]: x for name, x in whole.inputs.items() if name in needed},
            constants={names[name]: x for name, x in whole.constants.items() if name in needed},
            nodes=tuple(_renamed(node, names) for node in reversed(nodes)),
            outputs={names[name]: x for name, x in whole.outputs.items()},
        )
