"""Finds mistakes in a test's own graph, which could be taken for the refusal that it expects."""

from contextlib import suppress
from typing import Any

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.graph.calls import WrittenCall, closest_operator
from webnn_server.app.graph.documents import OperatorDocument, read_document
from webnn_server.app.graph.model import as_list
from webnn_server.ops import OPERATORS


def _operands_read(operator: OperatorDocument) -> list[Any]:
    with suppress(InvalidError):  # a call that lacks an argument may be what is tested
        call = WrittenCall.read(operator)
        return [name for key in call.kind.operands for name in as_list(call.values.get(key))]
    return []


def _undefined(names: list[Any], defined: set[str]) -> str | None:
    missing = [name for name in names if isinstance(name, str) and name not in defined]
    return f"nothing defines the operand {shown(missing[0])}" if missing else None


def find_mistake(graph: dict[str, Any]) -> str | None:
    """Return why the graph cannot even be written as calls of an MLGraphBuilder, or None."""
    inputs, operators = graph.get("inputs"), graph.get("operators")
    if not (isinstance(inputs, dict) and isinstance(operators, list)):
        return "its graph needs an object of inputs and a list of operators"
    defined = set(inputs)
    for entry in operators:
        try:
            operator = read_document(OperatorDocument, entry)
        except InvalidError as error:
            return f"an operator cannot be read: {error.detail}"
        if operator.name not in OPERATORS:
            close = closest_operator(operator.name)
            return f"unknown operator {shown(operator.name)}" + f"; is it {close}?" * bool(close)
        if mistake := _undefined(_operands_read(operator), defined):
            return mistake
        defined.update(as_list(operator.outputs))
    return _undefined(as_list(graph.get("outputs")), defined)
