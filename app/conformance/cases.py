"""Test cases and suites, in the one form that every fixture format is read into."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import ConfigDict, Field

from webnn_server.app.conformance.mistakes import find_mistake, find_wrong_data
from webnn_server.app.errors import InvalidError, TooLargeError, shown, within
from webnn_server.app.graph.check import check_graph, descriptor_fault
from webnn_server.app.graph.documents import Document, TensorDocument, read_document
from webnn_server.app.graph.feeds import feeds_from_graph
from webnn_server.app.graph.inference import NO_BYTE_LIMIT
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS

# The most elements that we generate for a fixture, which can ask for any number in a few bytes.
MAX_GENERATED_ELEMENTS = 1 << 23
# As `Case.throws`, accepts every error. The proposal does not say which one wrong sizes give.
ANY_ERROR = "an error"
_FORMER_NAMES = {"trueValues": "trueValue", "falseValues": "falseValue"}


def in_argument_order(operator: str, inputs: Collection[str]) -> list[str]:
    """Order a test's inputs as the operator takes them.

    If every input has a parameter's name, the names decide, since tools reorder the members of a
    JSON object. Otherwise the written order holds.
    """
    parameters = OPERATORS[operator].positional[: len(inputs)] if operator in OPERATORS else ()
    by_parameter = {_FORMER_NAMES.get(name, name): name for name in inputs}
    if len(parameters) == len(inputs) and by_parameter.keys() == set(parameters):
        return [by_parameter[parameter] for parameter in parameters]
    return list(inputs)


def _is_valid(graph: dict[str, Any]) -> bool:
    try:
        check_graph(graph)
    except (InvalidError, TooLargeError):
        return False
    return True


class Tolerance(Document):
    """How far a result may be from the expected value.

    ULP allows `value` steps of the output's type. ATOL allows `value + relative * abs(expected)`.
    """

    model_config = ConfigDict(populate_by_name=True, allow_inf_nan=False)

    metric_type: Literal["ULP", "ATOL"]
    value: float = Field(ge=0)
    relative: float = Field(0, ge=0)

    def to_json(self) -> dict[str, Any]:
        value = int(self.value) if self.value.is_integer() else self.value
        return self.model_dump(by_alias=True, exclude_defaults=True) | {"value": value}

    def __str__(self) -> str:
        if self.metric_type == "ULP":
            return f"{self.value:g} ULP"
        return f"{self.value:g}" + (f" + {self.relative:g} × |expected|" if self.relative else "")


class ExpectedOutput(TensorDocument):
    tolerance: Tolerance | None = None  # overrides the case's

    def stated_tensor(self) -> Tensor | None:
        if self.data is None:
            return None
        descriptor = self.descriptor.to_descriptor()
        if fault := descriptor_fault(descriptor, extensions=True, max_bytes=NO_BYTE_LIMIT):
            raise InvalidError(f"the output {fault}")
        with within("data"):
            return Tensor.from_wpt(descriptor, self.data)


@dataclass(frozen=True)
class Case:
    """One test: a graph with its expected outputs, or with the error that it must throw.

    Without a tolerance, only the outputs' descriptors or the error are checked.
    """

    name: str
    graph: dict[str, Any]
    tolerance: Tolerance | None = None
    throws: str | None = None
    not_run: str | None = None  # why no implementation of today could run it
    is_proposed: bool = False
    # Calls of the one built graph, in order. The `graph` of each has only its inputs and outputs.
    runs: tuple["Case", ...] = ()

    @cached_property
    def expected(self) -> dict[str, ExpectedOutput]:
        outputs = self.graph.get("expectedOutputs") or {}
        return {name: read_document(ExpectedOutput, output) for name, output in outputs.items()}

    @cached_property
    def mistake(self) -> str | None:
        """Why the test's own graph or data cannot be handed to an implementation, or None."""
        if self.not_run:
            return None
        if self.throws and (mistake := find_mistake(self.graph)):
            return mistake
        parts = [self.graph, *({"inputs": run.graph["inputs"]} for run in self.runs)]
        found = (find_wrong_data(part, is_computed=self.tolerance is not None) for part in parts)
        return next(filter(None, found), None)

    @property
    def uses_extensions(self) -> bool:
        return self.graph.get("extensions") is True

    @property
    def may_be_refused(self) -> bool:
        """Whether the graph is valid here, but needs more than WebNN or the proposal promises."""
        if self.throws or not (self.uses_extensions and _is_valid(self.graph)):
            return False
        return self.is_proposed or not _is_valid(self.graph | {"extensions": False})

    def _reference_outputs(self) -> dict[str, Tensor]:
        graph = check_graph(self.graph)
        count = sum(descriptor.size for descriptor in graph.descriptors.values())
        if count > MAX_GENERATED_ELEMENTS:
            raise TooLargeError(
                f"the graph's operands have {count} elements, and the reference fills in expected "
                f"values for at most {MAX_GENERATED_ELEMENTS}; give the outputs their data"
            )
        return evaluate(graph, feeds_from_graph(self.graph, graph))

    def expected_tensors(self) -> dict[str, Tensor]:
        """Return the expected outputs. The reference computes those that have no data."""
        lacks_data = any(output.data is None for output in self.expected.values())
        computed = self._reference_outputs() if lacks_data else {}
        tensors = {}
        for name, output in self.expected.items():
            descriptor = output.descriptor.to_descriptor()
            tensor = output.stated_tensor() or computed.get(name)
            if tensor is None or tensor.descriptor != descriptor:
                given = tensor.descriptor if tensor else "none"
                raise InvalidError(
                    f"the test expects {shown(name)} as {descriptor}; the reference gives {given}"
                )
            tensors[name] = tensor
        return tensors

    def to_json(self) -> dict[str, Any]:
        """Write the case in WPT's format, with every expected value filled in.

        A test that is wrong in itself, or that the reference cannot fill in, has a `mistake`.
        """
        marks = {
            "proposed": self.is_proposed,
            "mayBeRefused": self.may_be_refused,
            "throws": self.throws,
            "notRun": self.not_run,
            "mistake": self.mistake,
            "tolerance": self.tolerance and self.tolerance.to_json(),
            "runs": [run.graph | ({"throws": True} if run.throws else {}) for run in self.runs],
        }
        test = {"name": self.name, "graph": self.graph} | {k: v for k, v in marks.items() if v}
        if self.tolerance is None or self.runs or self.mistake:
            return test
        try:
            tensors = self.expected_tensors()
        except (InvalidError, TooLargeError) as error:
            return test | {"mistake": error.detail}
        given = self.graph["expectedOutputs"]
        filled = {
            name: given[name] | tensor.to_json() if given[name].get("data") is None else given[name]
            for name, tensor in tensors.items()
        }
        return test | {"graph": self.graph | {"expectedOutputs": filled}}


@dataclass(frozen=True)
class Suite:
    name: str
    cases: tuple[Case, ...]
    error: str | None = None

    @property
    def uses_extensions(self) -> bool:
        return self.is_proposed or any(case.uses_extensions for case in self.cases)

    @property
    def is_proposed(self) -> bool:
        return any(case.is_proposed for case in self.cases)

    def matching(self, text: str) -> list[Case]:
        """Return the cases whose own name or whose suite's name contains `text`."""
        return [case for case in self.cases if text in self.name or text in case.name]

    @cached_property
    def _by_name(self) -> dict[str, Case]:
        return {case.name: case for case in self.cases}

    def case_named(self, name: str) -> Case:
        if name not in self._by_name:
            raise InvalidError(f"the suite {shown(self.name)} has no test named {shown(name)}")
        return self._by_name[name]

    def to_json(self) -> dict[str, Any]:
        return {"tests": [case.to_json() for case in self.cases]}
