"""Runs test cases on an implementation of WebNN, and judges its answers."""

import logging
from contextlib import AbstractContextManager
from dataclasses import replace
from http import HTTPStatus
from typing import Any, Protocol

from webnn_server.app.conformance.cases import ANY_ERROR, Case
from webnn_server.app.conformance.judge import Verdict, judge_outputs
from webnn_server.app.errors import ServiceError, shown
from webnn_server.app.graph.tensors import Tensor

logger = logging.getLogger("webnn")


class RefusedError(Exception):
    """The implementation answered with a WebNN error. A server also gives an HTTP status."""

    def __init__(self, name: str, detail: str, status: int | None = None) -> None:
        super().__init__(f"{name}: {detail}")
        self.name, self.detail, self.status = name, detail, status


class Built(Protocol):
    """A built graph with named dimensions. Each method takes a run, `{inputs, expectedOutputs}`."""

    def describe(self, run: dict[str, Any], /) -> dict[str, Any]:
        """Return the outputs' descriptors as JSON, for inputs of the run's shapes."""

    def compute(self, run: dict[str, Any], /) -> dict[str, Tensor]:
        """Compute the outputs from the run's data."""


class Implementation(Protocol):
    def describe(self, graph: dict[str, Any]) -> dict[str, Any]:
        """Build a graph, and give its outputs' descriptors as JSON."""

    def compute(self, graph: dict[str, Any]) -> dict[str, Tensor]:
        """Build a graph, and run it on the data that it carries."""

    def build(self, graph: dict[str, Any]) -> AbstractContextManager[Built]:
        """Build a graph once, for several runs."""


def _labels(graph: Any) -> list[str]:
    if isinstance(graph, dict):
        own = [graph["label"]] if isinstance(graph.get("label"), str) and graph["label"] else []
        return own + _labels(list(graph.values()))
    return [label for item in graph for label in _labels(item)] if isinstance(graph, list) else []


def interrupted(case: Case, reason: str) -> Verdict:
    """Return the verdict on a case that the server cannot run just now, through no fault of it."""
    return Verdict(case.name, "NOTRUN", reason, is_interrupted=True)


def judge_refusal(case: Case, error: RefusedError) -> Verdict:
    name, detail = error.name, error.detail
    if error.status == HTTPStatus.SERVICE_UNAVAILABLE:
        return interrupted(case, detail)
    if case.throws not in (name, ANY_ERROR):
        return Verdict(case.name, "FAIL", f"{name}: {detail}")
    labels = _labels(case.graph.get("operators"))
    if labels and not any(f"[{label}]" in detail for label in labels):
        return Verdict(case.name, "FAIL", f"the message lacks the label [{labels[0]}]: {detail}")
    return Verdict(case.name, "PASS")


def judge_descriptors(case: Case, described: dict[str, Any]) -> Verdict:
    if case.throws:
        accepted = "the sizes were" if case.throws == ANY_ERROR else "the graph was"
        return Verdict(case.name, "FAIL", f"{accepted} accepted; expected {case.throws}")
    for name, output in case.expected.items():
        expected = output.descriptor.to_descriptor().to_json()
        if name not in described:
            return Verdict(case.name, "FAIL", f"the output {shown(name)} is missing")
        if described[name] != expected:
            got, wanted = (f"{d['dataType']} {d['shape']}" for d in (described[name], expected))
            return Verdict(case.name, "FAIL", f"{shown(name)} is {got}, expected {wanted}")
    return Verdict(case.name, "PASS")


def _judge(case: Case, subject: Implementation | Built) -> Verdict:
    try:
        if case.tolerance is None:
            return judge_descriptors(case, subject.describe(case.graph))
        return judge_outputs(case, subject.compute(case.graph))
    except RefusedError as error:
        return judge_refusal(case, error)


def _judge_runs(case: Case, built: Built) -> Verdict:
    """Judge a case's runs in order. The first that fails gives the verdict."""
    shares = []
    for run in case.runs:
        verdict = _judge(run, built)
        if verdict.status != "PASS":
            return replace(verdict, name=case.name, message=f"{run.name}: {verdict.message}")
        if verdict.tolerance_used is not None:
            shares.append(verdict.tolerance_used)
    return Verdict(case.name, "PASS", tolerance_used=max(shares, default=None))


def run_case(
    case: Case, implementation: Implementation, failure_prefix: str = "could not run"
) -> Verdict:
    """Run one case and return its verdict.

    A case that cannot run fails, unless its file marks it as not to be run, or the server is busy
    or restarting.
    """
    if case.not_run:
        return Verdict(case.name, "NOTRUN", case.not_run)
    try:
        if case.mistake:
            return Verdict(case.name, "FAIL", f"the test itself is wrong: {case.mistake}")
        if not case.runs:
            return _judge(case, implementation)
        with implementation.build(case.graph) as built:
            return _judge_runs(case, built)
    except RefusedError as error:
        return judge_refusal(case, error)
    except ServiceError as error:
        if error.status == HTTPStatus.SERVICE_UNAVAILABLE:
            return interrupted(case, error.detail)
        return Verdict(case.name, "FAIL", f"{failure_prefix}: {error.detail}")
    except Exception as error:
        logger.exception("The case %s could not run", shown(case.name))
        return Verdict(case.name, "FAIL", f"{failure_prefix}: {type(error).__name__}: {error}")
