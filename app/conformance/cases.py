"""The one model that every fixture format is read into."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from app.conformance.reference import evaluate
from app.errors import InvalidError, shown
from app.graph.check import check_graph
from app.graph.documents import Document, TensorDocument, read_document
from app.graph.feeds import feeds_from_graph
from app.graph.tensors import Tensor


class Tolerance(Document):
    """ULP: distance in the output's type. ATOL: `value + relative * |expected|`."""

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


@dataclass(frozen=True)
class Case:
    """Without a tolerance, only the descriptors, or the error in `throws`, are checked."""

    name: str
    graph: dict[str, Any]
    tolerance: Tolerance | None = None
    throws: str | None = None

    @cached_property
    def expected(self) -> dict[str, ExpectedOutput]:
        outputs = self.graph.get("expectedOutputs") or {}
        return {name: read_document(ExpectedOutput, output) for name, output in outputs.items()}

    def expected_tensors(self) -> dict[str, Tensor]:
        """An output without data takes its values from the reference; its shape still binds."""
        computed = {}
        if any(output.data is None for output in self.expected.values()):
            graph = check_graph(self.graph)
            computed = evaluate(graph, feeds_from_graph(self.graph, graph))
        tensors = {}
        for name, output in self.expected.items():
            descriptor = output.descriptor.to_descriptor()
            if output.data is not None:
                tensors[name] = Tensor.from_wpt(descriptor, output.data)
            elif name not in computed or computed[name].descriptor != descriptor:
                raise InvalidError(f"the reference does not give {shown(name)} as {descriptor}")
            else:
                tensors[name] = computed[name]
        return tensors

    def to_json(self) -> dict[str, Any]:
        """The case in WPT's format, with every expected value filled in."""
        if self.tolerance is None:
            return {"name": self.name, "graph": self.graph} | (
                {"throws": self.throws} if self.throws else {}
            )
        given = self.graph["expectedOutputs"]
        filled = {
            name: given[name] | tensor.to_json() if given[name].get("data") is None else given[name]
            for name, tensor in self.expected_tensors().items()
        }
        graph = self.graph | {"expectedOutputs": filled}
        return {"name": self.name, "graph": graph, "tolerance": self.tolerance.to_json()}


@dataclass(frozen=True)
class Suite:
    name: str
    path: Path
    cases: tuple[Case, ...]
