"""Writes the results of a test run as wptreport JSON or JUnit XML."""

import json
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

from webnn_server.app.conformance.judge import Verdict
from webnn_server.app.errors import StorageError


def printable(text: str) -> str:
    """Escape the characters that XML or a terminal cannot take, such as in a test's name."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@dataclass
class SuiteResult:
    name: str
    test: str  # its path in a WPT checkout
    verdicts: list[Verdict] = field(default_factory=list)
    seconds: float = 0.0
    error: str | None = None  # why its file could not be read

    def count(self, status: str) -> int:
        return sum(verdict.status == status for verdict in self.verdicts)

    @property
    def tolerance_used(self) -> float | None:
        """The largest fraction of its tolerance that a passing case used."""
        shares = [v.tolerance_used for v in self.verdicts if v.status == "PASS"]
        return max((share for share in shares if share is not None), default=None)


@dataclass
class RunResult:
    target: str  # the adapter, the server or the browser
    started: float = field(default_factory=time.time)
    suites: list[SuiteResult] = field(default_factory=list)

    @property
    def broken(self) -> int:
        return sum(suite.error is not None for suite in self.suites)

    @property
    def is_success(self) -> bool:
        """Whether some case passed, and none failed, was interrupted or is in a broken file."""
        is_cut = any(verdict.is_interrupted for suite in self.suites for verdict in suite.verdicts)
        return bool(self.count("PASS")) and not (self.count("FAIL") or self.broken or is_cut)

    def count(self, status: str) -> int:
        return sum(suite.count(status) for suite in self.suites)


def _wptreport(run: RunResult) -> bytes:
    results = [
        {
            "test": suite.test,
            "status": "ERROR" if suite.error else "OK",
            "message": suite.error,
            "duration": round(suite.seconds * 1000),
            "subtests": [verdict.to_json() for verdict in suite.verdicts],
        }
        for suite in run.suites
    ]
    report = {
        "run_info": {
            "product": "webnn-server",
            "browser_version": version("webnn-server"),
            "target": run.target,
        },
        "time_start": round(run.started * 1000),
        "time_end": round(time.time() * 1000),
        "results": results,
    }
    return json.dumps(report, indent=1, allow_nan=False).encode()


def _element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    texts = {key: printable(str(value)) for key, value in attributes.items()}
    return ElementTree.SubElement(parent, tag, texts)


def _junit_counts(*results: SuiteResult) -> dict[str, str]:
    errors = sum(result.error is not None for result in results)
    return {
        "tests": str(errors + sum(len(result.verdicts) for result in results)),
        "failures": str(sum(result.count("FAIL") for result in results)),
        "errors": str(errors),
        "skipped": str(sum(result.count("NOTRUN") for result in results)),
    }


def _junit(run: RunResult) -> bytes:
    root = ElementTree.Element("testsuites", _junit_counts(*run.suites), name="webnn-server")
    for result in run.suites:
        counts = _junit_counts(result)
        suite = _element(
            root, "testsuite", name=result.name, time=f"{result.seconds:.3f}", **counts
        )
        if result.error:
            case = _element(suite, "testcase", classname=result.name, name="(the file itself)")
            _element(case, "error", message=result.error)
        for verdict in result.verdicts:
            case = _element(suite, "testcase", classname=result.name, name=verdict.name)
            if verdict.tolerance_used is not None:
                properties = _element(case, "properties")
                _element(properties, "property", name="toleranceUsed", value=verdict.tolerance_used)
            if verdict.status == "NOTRUN":
                _element(case, "skipped", message=verdict.message)
            elif verdict.status == "FAIL":
                failure = _element(case, "failure", message=verdict.message, type=verdict.status)
                failure.text = failure.get("message")
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document


def check_destination(path: Path) -> None:
    """Refuse a report's path before the run, so that a long run is not lost to a typo."""
    if path.is_dir() or not path.parent.is_dir():
        reason = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        raise StorageError(f"the report cannot be written to {path}: {reason}")


def write_report(run: RunResult, path: Path) -> None:
    try:
        path.write_bytes(_junit(run) if path.suffix.lower() == ".xml" else _wptreport(run))
    except OSError as error:
        raise StorageError(f"the report cannot be written to {path}: {error.strerror}") from None
