"""Reading fixture files: WPT's graph format, its older per-operator format, and kernel tests."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, StrictStr

from webnn_server import wpt_fixtures
from webnn_server.app.conformance.cases import Case, ExpectedOutput, Suite, Tolerance
from webnn_server.app.conformance.kernel_format import read_kernel_cases
from webnn_server.app.conformance.tolerances import tolerance_for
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
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.documents import read_document
from webnn_server.app.graph.tensors import spell_number
from webnn_server.ops import OPERATORS

BUILT_IN = Path(wpt_fixtures.__file__).parent


class _Tests(BaseModel):
    tests: list[dict[str, Any]]


class _GraphTest(BaseModel):
    name: StrictStr
    graph: dict[str, Any]
    tolerance: Tolerance | None = None
    throws: StrictStr | None = None


class _Expectations(BaseModel):
    expectedOutputs: dict[str, ExpectedOutput] = {}  # noqa: N815


class _LegacyTensor(BaseModel):
    name: StrictStr = "output"
    shape: list[Any] = []
    type: StrictStr
    data: Any
    constant: bool = False

    def to_json(self) -> dict[str, Any]:
        tensor = {"descriptor": {"dataType": self.type, "shape": self.shape}, "data": self.data}
        return tensor | ({"constant": True} if self.constant else {})


class _LegacyTest(BaseModel):
    name: StrictStr
    inputs: dict[str, _LegacyTensor]
    options: dict[str, Any] = {}
    expected: _LegacyTensor


def _graph_case(entry: dict[str, Any]) -> Case:
    test = read_document(_GraphTest, entry)
    with within("graph"):
        expected = read_document(_Expectations, test.graph).expectedOutputs
    for name, output in expected.items():
        with within("graph", "expectedOutputs", name):
            output.stated_tensor()
    if not expected and not test.throws:
        raise InvalidError("a test needs expectedOutputs in its graph, or throws")
    if test.tolerance is None and any(output.data is not None for output in expected.values()):
        raise InvalidError("a test with expected data needs a tolerance")
    return Case(test.name, test.graph, None if test.throws else test.tolerance, test.throws)


def _legacy_case(entry: dict[str, Any], stem: str) -> Case:
    test = read_document(_LegacyTest, entry)
    by_key = {name.lower(): name for name in OPERATORS}
    operator = by_key.get(stem.replace("_", "").lower())
    if operator is None:
        raise InvalidError(
            f"in this format the file's name is the operator, but {shown(stem)} is none"
        )
    operands, options = dict(test.inputs), dict(test.options)
    for name, value in test.options.items():
        if isinstance(value, dict):
            with within("options", name):
                operands[name], options[name] = read_document(_LegacyTensor, value), name
    arguments = [{name: name} for name in test.inputs] + ([{"options": options}] if options else [])
    graph = {
        "inputs": {name: tensor.to_json() for name, tensor in operands.items()},
        "operators": [{"name": operator, "arguments": arguments, "outputs": test.expected.name}],
        "expectedOutputs": {test.expected.name: test.expected.to_json()},
    }
    try:
        case = Case(test.name, graph, tolerance_for(check_graph(graph)))
    except InvalidError as error:  # its path is in our graph, which the file does not have
        raise InvalidError(error.detail) from None
    with within("expected"):
        case.expected[test.expected.name].stated_tensor()
    return case


def _read_cases(document: Any, stem: str) -> list[Case]:
    if isinstance(document, dict) and "cases" in document:
        return read_kernel_cases(document, stem)
    if not isinstance(document, dict) or "tests" not in document:
        raise InvalidError('not a fixture: it should be an object with "tests" or "cases"')
    cases = []
    for index, entry in enumerate(read_document(_Tests, document).tests):
        with within("tests", index):
            cases.append(_legacy_case(entry, stem) if "expected" in entry else _graph_case(entry))
    return cases


def _strictly_spelled(node: Any) -> Any:
    """A file may hold a bare NaN or a 64-bit integer, which a client's JSON parser would lose."""
    if isinstance(node, dict):
        return {key: _strictly_spelled(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_strictly_spelled(item) for item in node]
    return spell_number(node) if type(node) in (int, float) else node


def _uniquely_named(cases: list[Case]) -> tuple[Case, ...]:
    """Results are keyed by name, so a repeated one gets a number."""
    named: dict[str, Case] = {}
    repeats: Counter[str] = Counter()
    for case in cases:
        name = case.name
        while name in named:
            repeats[case.name] += 1
            name = f"{case.name} ({repeats[case.name] + 1})"
        named[name] = replace(case, name=name)
    return tuple(named.values())


def _located(path: Path, error: ServiceError) -> str:
    """The file and the JSON pointer, then the cause, which may begin with that pointer's end."""
    place = f"{path.name}#{json_pointer(error.path)}" if error.path else path.name
    for start in range(len(error.path) + 1):
        subject = (json_pointer(error.path[start:]) or "the document") + " "
        if error.detail.startswith(subject):
            return f"{place} {error.detail.removeprefix(subject)}"
    return f"{place}: {error.detail}"


def read_suite(path: Path, name: str | None = None) -> Suite:
    try:
        cases = _read_cases(_strictly_spelled(strict_json.loads(path.read_bytes())), path.stem)
    except RecursionError:
        raise UnreadableError(f"{path.name}: the JSON is nested too deeply") from None
    except OSError as error:
        raise NotFoundError(f"{path}: {error.strerror}") from None
    except ServiceError as error:
        raise type(error)(_located(path, error), error.path) from None
    return Suite(name or path.stem, _uniquely_named(cases))


def find_suites(paths: Iterable[Path]) -> dict[str, Path]:
    """Fixture files by suite name: the file's, with its folder's in front if that is taken."""
    found: dict[str, Path] = {}
    for root in paths:
        files = sorted(root.rglob("[!.]*.json")) if root.is_dir() else [root]
        if not root.exists() or not files:
            raise NotFoundError(f"{root}: no .json fixture there")
        for path in files:
            name, folders = path.stem, list(path.resolve().parent.parts[1:])
            while name in found and found[name].resolve() != path.resolve():
                name = f"{folders.pop() if folders else '_'}.{name}"
            found[name] = path
    return found
