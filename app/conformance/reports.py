"""A run's results as wptreport JSON or JUnit XML."""

import json
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

from webnn_server.app.conformance.judge import Verdict
from webnn_server.app.errors import StorageError


def printable(text: str) -> str:
    """Names come from files, and neither XML nor a terminal can take every character."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@dataclass
class SuiteResult:
    name: str
    test: str  # its path in a WPT checkout
    verdicts: list[Verdict] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def failed(self) -> int:
        return sum(verdict.status != "PASS" for verdict in self.verdicts)

    @property
    def tolerance_used(self) -> float | None:
        """The most that a passing case used."""
        shares = [v.tolerance_used for v in self.verdicts if v.status == "PASS"]
        return max((share for share in shares if share is not None), default=None)


@dataclass
class Run:
    target: str  # the adapter, the server or the browser
    started: float = field(default_factory=time.time)
    suites: list[SuiteResult] = field(default_factory=list)

    @property
    def total(self) -> int:
        return sum(len(suite.verdicts) for suite in self.suites)

    @property
    def failed(self) -> int:
        return sum(suite.failed for suite in self.suites)


def _wptreport(run: Run) -> bytes:
    results = [
        {
            "test": suite.test,
            "status": "OK",
            "message": None,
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


def _junit(run: Run) -> bytes:
    root = ElementTree.Element(
        "testsuites", name="webnn-server", tests=str(run.total), failures=str(run.failed)
    )
    for result in run.suites:
        counts = {"tests": len(result.verdicts), "failures": result.failed, "errors": 0}
        suite = _element(
            root, "testsuite", name=result.name, time=f"{result.seconds:.3f}", **counts
        )
        for verdict in result.verdicts:
            case = _element(suite, "testcase", classname=result.name, name=verdict.name)
            if verdict.tolerance_used is not None:
                properties = _element(case, "properties")
                _element(properties, "property", name="toleranceUsed", value=verdict.tolerance_used)
            if verdict.status != "PASS":
                failure = _element(case, "failure", message=verdict.message, type=verdict.status)
                failure.text = failure.get("message")
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document


def check_destination(path: Path) -> None:
    """So that a long run is not lost to a mistyped path."""
    if path.is_dir() or not path.parent.is_dir():
        reason = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        raise StorageError(f"the report cannot be written to {path}: {reason}")


def write_report(run: Run, path: Path) -> None:
    try:
        path.write_bytes(_junit(run) if path.suffix.lower() == ".xml" else _wptreport(run))
    except OSError as error:
        raise StorageError(f"the report cannot be written to {path}: {error.strerror}") from None
