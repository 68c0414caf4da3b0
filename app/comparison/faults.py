"""Gathers the places that an implementation gets wrong into faults, with a small test for each."""

from dataclasses import dataclass
from pathlib import Path

from webnn_server.app.comparison.fixtures import as_test, write_test
from webnn_server.app.comparison.piece import Piece, options_of
from webnn_server.app.comparison.search import Place, Progress
from webnn_server.app.comparison.shrinking import shrink, tried
from webnn_server.app.comparison.sides import Side
from webnn_server.app.conformance.judge import judge_outputs
from webnn_server.app.conformance.runner import RefusedError


@dataclass
class Fault:
    places: list[Place]
    smallest: Piece
    fixture: Path | None = None  # there is none if the fault did not show a second time
    passes_here: bool = False


def _kinds(piece: Piece) -> list[tuple[str, str]]:
    """Return each operator's name with the type that it reads."""
    return [(x.operator.name, piece.values[x.operand_names[0]].data_type) for x in piece.nodes]


def _explains(fault: Fault, piece: Piece) -> bool:
    """Return whether a piece has the operators of a known fault, and every option that it needs."""
    if _kinds(piece) != _kinds(fault.smallest):
        return False
    pairs = zip(fault.smallest.calls, piece.calls, strict=True)
    return all(options_of(known).keys() <= options_of(call).keys() for known, call in pairs)


def find_faults(
    places: list[Place], side: Side, here: Side, folder: Path, progress: Progress
) -> list[Fault]:
    """Shrink each place that no earlier fault explains, and write its test into the folder."""
    faults: list[Fault] = []
    for place in places:
        if known := next((fault for fault in faults if _explains(fault, place.piece)), None):
            known.places.append(place)
            continue
        faults.append(fault := Fault([place], place.piece))
        if not (case := tried(place.piece, side)):
            continue
        progress(f"shrinking fault {len(faults)}", 0, None)
        case = shrink(case, side)
        test = as_test(case)
        fault.smallest, fault.fixture = case.piece, write_test(test, folder)
        try:
            fault.passes_here = judge_outputs(test, here.run(case.piece)).status == "PASS"
        except RefusedError:
            fault.passes_here = False
    return faults
