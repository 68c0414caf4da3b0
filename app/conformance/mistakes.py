"""Finds mistakes in a test's own graph, which could be put down to the implementation."""

from contextlib import suppress
from typing import Any

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.graph.calls import WrittenCall, closest_operator
from webnn_server.app.graph.check import read_data
from webnn_server.app.graph.documents import OperandDocument, OperatorDocument, read_document
from webnn_server.app.graph.feeds import nested_lengths
from webnn_server.app.graph.model import as_list
from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import Descriptor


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


def find_wrong_data(graph: dict[str, Any], *, is_computed: bool) -> str | None:
    """Return why the data of an input does not fit it, such as 300 as uint8, or None.

    A typed array would take such a value in silence. The length of flat data is left for the
    implementation to refuse, and only constants are read unless the graph is computed.
    """
    inputs = graph.get("inputs")
    for name, entry in inputs.items() if isinstance(inputs, dict) else ():
        try:
            tensor = read_document(OperandDocument, entry)
        except InvalidError:
            continue  # a wrong descriptor may be what is tested
        if tensor.data is None or not (is_computed or tensor.constant):
            continue
        shape = nested_lengths(tensor.data)
        if len(shape) > 1 and all(isinstance(size, int) for size in tensor.descriptor.shape):
            shape = list(map(int, tensor.descriptor.shape))
        descriptor = Descriptor(tensor.descriptor.data_type, tuple(shape))
        try:
            read_data(name, descriptor, tensor.data, is_wpt_case="expectedOutputs" in graph)
        except InvalidError as error:
            return error.detail
    return None
