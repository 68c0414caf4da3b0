"""Reads fixture files: WPT's graph format, its older per-operator format, and kernel tests."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, StrictBool, StrictStr

from webnn_server import wpt_fixtures
from webnn_server.app.conformance.cases import ANY_ERROR, Case, ExpectedOutput, Suite, Tolerance
from webnn_server.app.conformance.kernel_format import read_kernel_cases
from webnn_server.app.conformance.legacy_format import read_legacy_case
from webnn_server.app.errors import (
    InvalidError,
    NotFoundError,
    ServiceError,
    UnreadableError,
    json_pointer,
    shown,
    within,
)
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.documents import Document, TensorDocument, read_document
from webnn_server.app.graph.tensors import spell_number

BUILT_IN = Path(wpt_fixtures.__file__).parent
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|//[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_BIGINT = re.compile(r"-?[0-9]{1,40}n")
_NUMERIC_MEMBERS = ("data", "values", "value", "minValue", "maxValue")


class _Tests(BaseModel):
    tests: list[dict[str, Any]]


class _GraphTest(BaseModel):
    name: StrictStr
    graph: dict[str, Any]
    tolerance: Tolerance | None = None
    throws: StrictStr | None = None
    not_run: StrictStr | None = Field(None, alias="notRun")
    proposed: StrictBool = False
    runs: list[dict[str, Any]] | None = Field(None, min_length=1)


class _Expectations(BaseModel):
    expectedOutputs: dict[str, ExpectedOutput] = {}  # noqa: N815


class _RunDocument(Document):
    inputs: dict[str, TensorDocument]
    expected_outputs: dict[str, Any] = Field(default_factory=dict)
    throws: StrictBool = False


def _expected_outputs(holder: dict[str, Any]) -> dict[str, ExpectedOutput]:
    expected = read_document(_Expectations, holder).expectedOutputs
    for name, output in expected.items():
        with within("expectedOutputs", name):
            output.stated_tensor()
    return expected


def _run_case(entry: dict[str, Any], number: int, tolerance: Tolerance | None) -> Case:
    run, expected = read_document(_RunDocument, entry), _expected_outputs(entry)
    if run.throws == bool(expected):
        raise InvalidError("a run needs either expectedOutputs or throws")
    has_data = {x.data is not None for x in (*run.inputs.values(), *expected.values())}
    if len(has_data) > 1:
        raise InvalidError("a run needs data in all of its inputs and outputs, or in none")
    is_computed = True in has_data and not run.throws
    if is_computed and tolerance is None:
        raise InvalidError("a test with expected data needs a tolerance")
    shapes = (f"{shown(name)} {list(x.descriptor.shape)}" for name, x in run.inputs.items())
    return Case(
        f"run {number}, with {', '.join(shapes)}",
        {key: value for key, value in entry.items() if key != "throws"},
        tolerance if is_computed else None,
        ANY_ERROR if run.throws else None,
    )


def _case_with_runs(test: _GraphTest) -> Case:
    if test.throws or "expectedOutputs" in test.graph:
        raise InvalidError("a test with runs has its expectedOutputs and throws in those")
    runs = []
    for index, entry in enumerate(test.runs or ()):
        with within("runs", index):
            runs.append(_run_case(entry, index + 1, test.tolerance))
    return Case(test.name, test.graph, test.tolerance, is_proposed=test.proposed, runs=tuple(runs))


def _graph_case(entry: dict[str, Any]) -> Case:
    test = read_document(_GraphTest, entry)
    if test.not_run:
        return Case(test.name, test.graph, not_run=test.not_run)
    if test.runs:
        return _case_with_runs(test)
    with within("graph"):
        expected = _expected_outputs(test.graph)
    if not expected and not test.throws:
        raise InvalidError("a test needs expectedOutputs in its graph, or throws")
    if test.tolerance is None and any(output.data is not None for output in expected.values()):
        raise InvalidError("a test with expected data needs a tolerance")
    tolerance = None if test.throws else test.tolerance
    return Case(test.name, test.graph, tolerance, test.throws, is_proposed=test.proposed)


def _read_cases(document: Any, stem: str) -> list[Case]:
    if isinstance(document, dict) and "cases" in document:
        return read_kernel_cases(document, stem)
    if not isinstance(document, dict) or "tests" not in document:
        raise InvalidError('not a fixture: it should be an object with "tests" or "cases"')
    cases = []
    for index, entry in enumerate(read_document(_Tests, document).tests):
        with within("tests", index):
            cases.append(
                read_legacy_case(entry, stem) if "expected" in entry else _graph_case(entry)
            )
    return cases


def _without_comments(content: bytes) -> str:
    """Decode a file and blank out its comments, so that errors keep their line and column."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise UnreadableError(f"not valid JSON: {error}; save it as UTF-8") from None
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)


def _to_strict_json(node: Any, member: str = "") -> Any:
    """Respell a bare NaN, a 64-bit integer or "5n", which a client would misread."""
    if isinstance(node, dict):
        return {key: _to_strict_json(value, key) for key, value in node.items()}
    if isinstance(node, list):
        return [_to_strict_json(item, member) for item in node]
    if isinstance(node, str) and member in _NUMERIC_MEMBERS and _BIGINT.fullmatch(node):
        node = int(node[:-1])
    return spell_number(node) if type(node) in (int, float) else node


def _uniquely_named(cases: list[Case]) -> tuple[Case, ...]:
    """Add a number to each repeated name, since results are keyed by name."""
    named: dict[str, Case] = {}
    repeats: Counter[str] = Counter()
    for case in cases:
        name = case.name
        while name in named:
            repeats[case.name] += 1
            name = f"{case.name} ({repeats[case.name] + 1})"
        named[name] = replace(case, name=name)
    return tuple(named.values())


def _message_with_location(path: Path, error: ServiceError) -> str:
    """Start an error's message with its file and JSON pointer, without repeating the pointer."""
    place = f"{path.name}#{json_pointer(error.path)}" if error.path else path.name
    for start in range(len(error.path) + 1):
        subject = (json_pointer(error.path[start:]) or "the document") + " "
        if error.detail.startswith(subject):
            return f"{place} {error.detail.removeprefix(subject)}"
    return f"{place}: {error.detail}"


def read_suite(path: Path, name: str | None = None) -> Suite:
    try:
        document = strict_json.loads(_without_comments(path.read_bytes()))
        cases = _read_cases(_to_strict_json(document), path.stem)
    except RecursionError:
        raise UnreadableError(f"{path.name}: the JSON is nested too deeply") from None
    except OSError as error:
        raise NotFoundError(f"{path.name}: {error.strerror}") from None
    except ServiceError as error:
        raise type(error)(_message_with_location(path, error), error.path) from None
    return Suite(name or path.stem, _uniquely_named(cases))


def _fixtures_in(root: Path) -> Iterator[Path]:
    """Yield the JSON files under a folder.

    Folders that cannot be searched are yielded too, so that reading them reports the cause.
    """
    failures: list[OSError] = []
    for folder, _, names in os.walk(root, onerror=failures.append):
        yield from (Path(folder, n) for n in names if n.lower().endswith(".json") and n[0] != ".")
    yield from (Path(failure.filename) for failure in failures)


def find_suites(paths: Iterable[Path]) -> dict[str, Path]:
    """Map suite names to fixture files.

    A suite is named after its file, with the folder's name in front if that name is taken.
    """
    found: dict[str, Path] = {}
    for root in paths:
        files = sorted(_fixtures_in(root)) if root.is_dir() else [root]
        if not root.exists() or not files:
            raise NotFoundError(f"{root}: no .json fixture there")
        for path in files:
            real = os.path.realpath(path)  # unlike Path.resolve, it takes a link that loops
            name, folders = path.stem, list(Path(real).parent.parts[1:])
            while name in found and os.path.realpath(found[name]) != real:
                name = f"{folders.pop() if folders else '_'}.{name}"
            found[name] = path
    return found


def read_suites(paths: Iterable[Path]) -> Iterator[Suite]:
    """Read every suite under the paths. A broken file gives an empty suite with an `error`."""
    for name, path in find_suites(paths).items():
        try:
            yield read_suite(path, name)
        except ServiceError as error:
            yield Suite(name, (), f"{error.detail} (in {path.parent})")
