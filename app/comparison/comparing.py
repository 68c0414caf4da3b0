"""One comparison, from a traced model to its report."""

from collections.abc import Callable
from pathlib import Path

from webnn_server.app.comparison import report
from webnn_server.app.comparison.faults import find_faults
from webnn_server.app.comparison.judging import Judge
from webnn_server.app.comparison.report import Point, Report, Section
from webnn_server.app.comparison.search import Findings, Search
from webnn_server.app.comparison.sides import Side
from webnn_server.app.comparison.tracing import Traced
from webnn_server.app.errors import InvalidError, ServiceError

# Is told of the stage, its steps done and in all, and how to get the picture so far.
Watcher = Callable[[str, int, int | None, Callable[[], list[Point]]], None]


def compare(
    traced: Traced, inputs: str, here: Side, other: Side, folder: Path, watch: Watcher
) -> Report:
    """Hold both sides to the reference, and write a test for each fault into the folder."""
    model, judge = traced.model, Judge(traced.model)
    if not model.nodes:
        raise InvalidError("the model has no operator that is part of WebNN")
    side = other

    def progress(stage: str, done: int, total: int | None) -> None:
        watch(f"{side.name}: {stage}", done, total, lambda: report.points(model, theirs.findings))

    def sections_of(findings: Findings) -> list[Section]:
        wrong = [place for place in findings.places if not place.refusal]
        refused = [place for place in findings.places if place.refusal]
        faults = find_faults(wrong, side, here, folder, progress)
        return [
            *(report.fault_section(side.name, fault) for fault in faults),
            *report.refusal_sections(side.name, refused),
            *(Section("note", note) for note in findings.notes),
        ]

    theirs = Search(model, judge, other, progress)
    findings = theirs.run()
    if not findings.shares:
        raise ServiceError(f"{other.name} ran no operator at all: {findings.places[0].refusal}")
    sections = sections_of(findings)
    side, ours = here, Search(model, judge, here, progress)
    if not ours.is_right_as_a_whole():  # which spares compiling each operator alone
        sections += sections_of(ours.run())
    sections += report.overflow_sections(other.name, model, findings.places)
    sections += report.foreign_sections(traced)
    summary = report.summary(sections, len(model.nodes), inputs)
    differs = bool(findings.places or ours.findings.places)
    return Report(sections, summary, report.points(model, findings), differs)
