"""Operands, and the calls that make them."""

import threading
from typing import Any

from webnn_server.app.errors import shown
from webnn_server.app.graph.calls import WrittenCall
from webnn_server.app.graph.check import GraphBuilder
from webnn_server.app.graph.documents import OperatorDocument
from webnn_server.app.graph.model import unused_name
from webnn_server.app.library.errors import InvalidError, translated
from webnn_server.app.library.shielding import run_shielded
from webnn_server.app.library.values import (
    MLOperandDataType,
    MLOperandDescriptor,
    descriptor_from_json,
    plain,
)
from webnn_server.ops import OPERATORS


class MLOperand:
    """An input, a constant or an operator's result, in the builder that made it."""

    def __init__(self, graph: GraphBuilder, name: str) -> None:
        self._graph, self._name = graph, name

    @property
    def data_type(self) -> MLOperandDataType:
        """The type of its elements."""
        return self._descriptor.data_type

    @property
    def shape(self) -> tuple[int | str | None, ...]:
        """Its size along each axis: a string if named or derived, and None if the data decides."""
        return self._descriptor.shape

    @property
    def _descriptor(self) -> MLOperandDescriptor:
        return descriptor_from_json(self._graph.descriptors[self._name].to_json())

    def __repr__(self) -> str:
        return f"<MLOperand {self._descriptor}>"


class Recorder:
    """Adds operators to a graph. Each is checked at once, by the server's own rules."""

    _graph: GraphBuilder
    _lock: threading.Lock  # change `_graph` only through `run_shielded` with this lock

    def _unused_name(self, wanted: str) -> str:
        return unused_name(wanted, self._graph.descriptors)

    def _name_of(self, operand: object, what: str) -> str:
        if not isinstance(operand, MLOperand):
            raise InvalidError(f"{what} is {shown(operand)}, not an MLOperand")
        if operand._graph is not self._graph:
            raise InvalidError(f"{what} belongs to another builder")
        return operand._name

    def _call(self, name: str, /, **given: Any) -> list[MLOperand]:
        """Add the operator `name`, and return its results. `given` has the specification's keys."""
        return run_shielded(self._lock, lambda: self._add_operator(name, given))

    def _add_operator(self, name: str, given: dict[str, Any]) -> list[MLOperand]:
        kind, graph = OPERATORS[name], self._graph
        options = {}
        for key, value in given.items():
            if value is None or key not in kind.operands:
                options[key] = plain(value)
            elif kind.operands[key].is_list and isinstance(value, list | tuple):
                options[key] = [self._name_of(each, f"{name}: one of {key}") for each in value]
            else:
                options[key] = self._name_of(value, f"{name}: {key}")
        arguments = {key: options.pop(key) for key in kind.positional} | {"options": options}
        stem = f"{name}#{len(graph.descriptors)}"
        names = [self._unused_name(stem)]
        document = OperatorDocument(name=name, arguments=arguments, outputs=names)
        with translated():
            if kind.returns_list:  # the number of results is known only after a check
                call = WrittenCall.read(document)
                _, results = call.check((), graph.descriptors, graph.values, graph.readings.count)
                names = [self._unused_name(f"{stem}.{at}") for at in range(len(results))]
                document.outputs = names
            graph.add_operator(document)
        return [MLOperand(graph, each) for each in names]
