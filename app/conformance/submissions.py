"""Judges the results that a client got from its own implementation."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from pydantic import Field, StrictStr

from webnn_server.app.conformance.cases import Case, Suite
from webnn_server.app.conformance.judge import Verdict
from webnn_server.app.conformance.runner import Built, RefusedError, run_case
from webnn_server.app.errors import InvalidError, shown, within
from webnn_server.app.graph.check import read_data
from webnn_server.app.graph.documents import Document, TensorDocument, read_document
from webnn_server.app.graph.tensors import Tensor


class ThrownError(Document):
    name: StrictStr = Field(description="Such as TypeError.")
    message: StrictStr = ""


class Submission(Document):
    results: dict[str, Any] = Field(
        {},
        description="By test name, then by output name: `{descriptor, data}`, or bare data. "
        "A test without a tolerance needs only `{descriptor}`. "
        "A test with runs takes a list of `{outputs}` or `{error}`, one for each.",
    )
    errors: dict[str, ThrownError] = Field(
        {}, description="By test name: what the implementation threw instead."
    )


class _Outcome(Document):
    outputs: dict[str, Any] = Field(default_factory=dict)
    error: ThrownError | None = None


@dataclass(frozen=True)
class _Replay:
    """An implementation that answers with what the client sent."""

    case: Case
    outputs: Any
    error: ThrownError | None

    def _expected_outputs(self) -> dict[str, TensorDocument]:
        if self.error:
            raise RefusedError(self.error.name, self.error.message)
        documents = {}
        for name in self.case.expected.keys() & self.outputs.keys():
            given, descriptor = self.outputs[name], self.case.expected[name].descriptor
            if not isinstance(given, dict):
                given = {"data": given}
            # Bare data takes the expected descriptor, unless descriptors are all that is tested.
            implied = {"descriptor": descriptor} if self.case.tolerance else {}
            try:
                documents[name] = read_document(TensorDocument, implied | given)
            except InvalidError as error:
                raise InvalidError(f"{shown(name)}: {error.detail}") from None
        return documents

    def describe(self, graph: dict[str, Any]) -> dict[str, Any]:
        outputs = self._expected_outputs()
        return {name: x.descriptor.to_descriptor().to_json() for name, x in outputs.items()}

    def compute(self, graph: dict[str, Any]) -> dict[str, Tensor]:
        tensors = {}
        for name, output in self._expected_outputs().items():
            stated = output.descriptor.to_descriptor()
            expected = self.case.expected[name].descriptor.to_descriptor()
            if stated != expected:
                raise InvalidError(f"{shown(name)} is {stated}, expected {expected}")
            if output.data is None:
                raise InvalidError(f"{shown(name)} has no data")
            tensors[name] = read_data(name, expected, output.data)
        return tensors

    def build(self, graph: dict[str, Any]) -> AbstractContextManager[Built]:
        if self.error:
            raise RefusedError(self.error.name, self.error.message)
        if len(self.outputs) != len(self.case.runs):
            raise InvalidError(f"it has {len(self.case.runs)} runs, not {len(self.outputs)}")
        outcomes = (read_document(_Outcome, outcome) for outcome in self.outputs)
        pairs = zip(self.case.runs, outcomes, strict=True)
        return nullcontext(_ReplayedRuns(_Replay(run, x.outputs, x.error) for run, x in pairs))


@dataclass(frozen=True)
class _ReplayedRuns:
    remaining: Iterator[_Replay]

    def describe(self, run: dict[str, Any]) -> dict[str, Any]:
        return next(self.remaining).describe(run)

    def compute(self, run: dict[str, Any]) -> dict[str, Tensor]:
        return next(self.remaining).compute(run)


def judge_submission(suite: Suite, document: Any) -> list[Verdict]:
    submission = read_document(Submission, document)
    for member in ("results", "errors"):
        for name in getattr(submission, member):
            with within(member, name):
                suite.case_named(name)

    def judge(case: Case) -> Verdict:
        outputs, error = submission.results.get(case.name), submission.errors.get(case.name)
        if outputs is None and error is None:
            return Verdict(case.name, "NOTRUN", case.not_run or "no result was given")
        if outputs is not None and not isinstance(outputs, list if case.runs else dict):
            wanted = "a list, with an item for each run" if case.runs else "an object"
            message = f"the result of {shown(case.name)} should be {wanted}"
            raise InvalidError(message, ("results", case.name))
        return run_case(case, _Replay(case, outputs or {}, error), "could not be accepted")

    return [judge(case) for case in suite.cases]
