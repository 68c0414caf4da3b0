"""Reads WPT's older per-operator format, which follows the specification of mid-2024."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, StrictStr

from webnn_server.app.conformance.cases import Case, in_argument_order
from webnn_server.app.conformance.tolerances import tolerance_for
from webnn_server.app.errors import InvalidError, Path, shown, within
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.documents import read_document
from webnn_server.app.graph.model import unused_name
from webnn_server.ops import OPERATORS
from webnn_server.ops.parameters import UnsignedList

_RENAMED = {"roundingType": "outputShapeRounding", "type": "dataType"}
_REMOVED_OPTIONS = ("activation", "autoPad", "selectLastIndex")
_FORMER_DEFAULTS = (("autoPad", "explicit"), ("selectLastIndex", False))
_SEQUENCE = "constant"  # the operator that once filled a tensor from a start and a step


class _LegacyTensor(BaseModel):
    name: StrictStr = "output"
    shape: UnsignedList = ()
    type: StrictStr
    data: Any
    constant: bool = False

    def to_json(self) -> dict[str, Any]:
        descriptor = {"dataType": self.type, "shape": list(self.shape)}
        tensor = {"descriptor": descriptor, "data": self.data}
        return tensor | ({"constant": True} if self.constant else {})


class _LegacyTest(BaseModel):
    """One test. Its extra members are the operator's arguments that are not operands."""

    model_config = ConfigDict(extra="allow")

    name: StrictStr
    inputs: dict[str, Any] | list[Any] = Field(min_length=1)
    options: dict[str, Any] = {}
    expected: Any


@dataclass
class _OperandTable:
    tensors: dict[str, _LegacyTensor] = field(default_factory=dict)
    places: dict[str, Path] = field(default_factory=dict)

    def add(self, written: Any, place: Path, name: str | None = None) -> str:
        """Add an operand and return its name, which gets a suffix if it is taken."""
        with within(*place):
            tensor = read_document(_LegacyTensor, written)
        name = name or tensor.name
        name = unused_name(name, self.tensors)
        self.tensors[name], self.places[name] = tensor, place
        return name

    def add_each(self, written: list[Any], member: str) -> list[str]:
        return [self.add(tensor, (member, index)) for index, tensor in enumerate(written)]

    def to_json(self, names: list[str]) -> dict[str, Any]:
        return {name: self.tensors[name].to_json() for name in names}


def _with_current_names(members: dict[str, Any]) -> dict[str, Any]:
    return {
        _RENAMED.get(name, name): value
        for name, value in members.items()
        if (name, value) not in _FORMER_DEFAULTS
    }


def _removed_feature(operator: str, arguments: dict[str, Any], options: dict[str, Any]) -> str:
    if operator == _SEQUENCE:
        return "constant() of a start and a step"
    for name in _REMOVED_OPTIONS:
        if name in options:
            return f"the option {name}"
    if operator == "pad" and options.get("mode") == "symmetric":
        return "pad's mode 'symmetric'"
    if operator in ("argMin", "argMax") and "axis" not in arguments:
        return f"{operator} over other than one axis"
    return ""


def _state_former_defaults(
    operator: str,
    arguments: dict[str, Any],
    options: dict[str, Any],
    x: _LegacyTensor,
    y: _LegacyTensor,
) -> None:
    if operator == "softmax" and len(x.shape) == 2:
        arguments.setdefault("axis", 1)
    if operator in ("argMin", "argMax"):
        if y.type == "int64":
            options.setdefault("outputDataType", "int64")
        axes = options.get("axes", list(range(len(x.shape))))
        if "axis" not in arguments and isinstance(axes, list) and len(axes) == 1:
            (arguments["axis"],) = options.pop("axes", axes)
    if operator == "gemm" and type(options.get("c")) in (int, float):
        options["c"] = {"type": x.type, "data": options["c"]}


def _operator_of(stem: str) -> str:
    by_key = {name.lower(): name for name in (*OPERATORS, _SEQUENCE)}
    if operator := by_key.get(stem.replace("_", "").lower()):
        return operator
    raise InvalidError(f"in this format the file's name is the operator, but {shown(stem)} is none")


def read_legacy_case(entry: dict[str, Any], stem: str) -> Case:
    test, operator, operands = (
        read_document(_LegacyTest, entry),
        _operator_of(stem),
        _OperandTable(),
    )
    outputs: str | list[str]
    if isinstance(test.expected, list) and test.expected:
        outputs = operands.add_each(test.expected, "expected")
    else:
        outputs = operands.add(test.expected, ("expected",))
    results = list(operands.tensors)
    given: list[dict[str, Any]]
    if isinstance(test.inputs, list):
        given = [{"inputs": operands.add_each(test.inputs, "inputs")}]
    else:
        keys = in_argument_order(operator, test.inputs)
        given = [{key: operands.add(test.inputs[key], ("inputs", key), key)} for key in keys]

    arguments, options = (
        _with_current_names(test.model_extra or {}),
        _with_current_names(test.options),
    )
    tensors = list(operands.tensors.values())
    _state_former_defaults(operator, arguments, options, tensors[len(results)], tensors[0])
    removed = _removed_feature(operator, arguments, options)
    for name, value in options.items():
        if isinstance(value, dict) and name not in _REMOVED_OPTIONS:
            options[name] = operands.add({"constant": True} | value, ("options", name), name)
    # As in WPT's loader, a member that the operator does not take is passed over.
    wanted = OPERATORS[operator].positional[len(given) :] if operator in OPERATORS else arguments
    for name in wanted:
        if name in arguments:
            given.append({name: arguments[name]})
        elif not removed:
            raise InvalidError(f"the document lacks {shown(name)}, which {operator} needs")
    given += [{"options": options}] if options else []
    graph = {
        "inputs": operands.to_json(list(operands.tensors)[len(results) :]),
        "operators": [{"name": operator, "arguments": given, "outputs": outputs}],
        "expectedOutputs": operands.to_json(results),
    }
    if removed:
        return Case(test.name, graph, not_run=f"WebNN no longer has {removed}")
    try:
        case = Case(test.name, graph, tolerance_for(check_graph(graph)))
    except InvalidError as error:  # its path is in our graph, which the file does not have
        raise InvalidError(error.detail) from None
    for name, output in case.expected.items():
        with within(*operands.places[name]):
            output.stated_tensor()
    return case
