"""One comparison, from a traced model to its report."""

from collections.abc import Callable
from pathlib import Path

from webnn_server.app.comparison import report
from webnn_server.app.comparison.faults import find_faults
from webnn_server.app.comparison.judging import Judge
from webnn_server.app.comparison.report import Point, Report, Section
from webnn_server.app.comparison.search import Search
from webnn_server.app.comparison.sides import Side
from webnn_server.app.comparison.tracing import Traced
from webnn_server.app.errors import InvalidError, ServiceError

# Is told of the stage, its steps done and in all, and how to get the picture so far.
Watcher = Callable[[str, int, int | None, Callable[[], list[Point]]], None]


def _sections(search: Search, here: Side, folder: Path) -> list[Section]:
    """Write a test for each fault that a search has found, and describe all its findings."""
    side, findings = search.side, search.findings
    wrong = [place for place in findings.places if not place.refusal]
    refused = [place for place in findings.places if place.refusal]
    faults = find_faults(wrong, side, here, folder, search.progress)
    return [
        *(report.fault_section(side.name, fault) for fault in faults),
        *report.refusal_sections(side.name, refused),
        *(Section("note", note) for note in findings.notes),
    ]


def compare(
    traced: Traced, inputs: str, here: Side, other: Side, folder: Path, watch: Watcher
) -> Report:
    """Hold both sides to the reference, and write a test for each fault into the folder."""
    model, judge = traced.model, Judge(traced.model)
    if not model.nodes:
        raise InvalidError(f"with {inputs}, no standard WebNN operator computes anything")

    def points() -> list[Point]:
        return report.points(model, theirs.findings)

    def search_of(side: Side) -> Search:
        def progress(stage: str, done: int, total: int | None) -> None:
            watch(f"{side.name}: {stage}", done, total, points)

        return Search(model, judge, side, progress)

    theirs, ours = search_of(other), search_of(here)
    findings = theirs.run()
    if not findings.shares:
        raise ServiceError(f"{other.name} ran no operator at all: {findings.places[0].refusal}")
    sections = _sections(theirs, here, folder)
    if not ours.is_right_as_a_whole():  # which spares compiling each operator alone
        ours.run()
        sections += _sections(ours, here, folder)
    sections += report.overflow_sections(other.name, model, findings.places)
    sections += report.unjudged_sections(traced)
    summary = report.summary(sections, len(model.nodes), inputs)
    return Report(sections, summary, points(), bool(findings.places or ours.findings.places))
