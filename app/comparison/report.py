"""Puts the findings into words, once for both the terminal and the page."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from webnn_server.app.comparison.faults import Fault
from webnn_server.app.comparison.piece import Piece, call_json, named
from webnn_server.app.comparison.search import Findings, Place, has_overflow
from webnn_server.app.comparison.tracing import Traced
from webnn_server.app.graph.model import Node, as_list
from webnn_server.ops.tensor import DataType

_MOST_LISTED = 8
_LARGEST_FLOAT16 = 65504
_LARGEST_SHARE = 1e9  # JSON has no infinity


@dataclass(frozen=True)
class Section:
    kind: Literal["wrong", "refused", "overflow", "note"]
    title: str
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Point:
    """One operator in the picture of the error along the graph."""

    name: str
    share: float
    state: Literal["right", "wrong", "together", "refused", "waiting"]


@dataclass(frozen=True)
class Report:
    sections: list[Section]
    summary: str
    points: list[Point]
    differs: bool


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    rest = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f", and {rest} more" if rest > 0 else "")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _described(node: Node, piece: Piece) -> str:
    """Describe a call: its operands' types and shapes, and its other arguments."""
    arguments = {key: x for item in call_json(node)["arguments"] for key, x in item.items()}
    arguments |= arguments.pop("options", {})
    arguments.pop("label", None)
    parts = [
        f"{key} {', '.join(str(piece.values[x].descriptor) for x in as_list(value)[:_MOST_LISTED])}"
        if key in node.operands
        else f"{key}={json.dumps(value)}"
        for key, value in arguments.items()
    ]
    return f"{named(node)}: {'; '.join(parts)}"


def _place_lines(places: Sequence[Place]) -> Iterator[str]:
    piece, judgement = places[0].piece, places[0].judgement
    yield from (_described(node, piece) for node in piece.nodes[: 2 * _MOST_LISTED])
    if judgement and (worst := judgement.worst):
        total = sum(piece.values[name].descriptor.size for name in piece.outputs)
        yield (
            f"Worst element: index {list(worst.index)} of {worst.output!r} is {worst.got:.9g}, "
            f"expected {worst.expected:.9g} within {worst.allowed:.2g}. "
            f"{judgement.wrong_count:,} of {total:,} elements are wrong."
        )
    else:
        yield judgement.misfit if judgement else places[0].refusal
    if places[1:]:
        others = (" + ".join(map(named, place.piece.nodes)) for place in places[1:])
        yield f"Also at {_counted(len(places) - 1, 'other place')}: {_listed(others)}"


def _operators(piece: Piece) -> str:
    names = [node.operator.name for node in piece.nodes]
    return " + ".join(names) if len(names) <= _MOST_LISTED else f"{len(names)} operators"


def fault_section(side: str, fault: Fault) -> Section:
    piece, lines = fault.places[0].piece, list(_place_lines(fault.places))
    if fault.fixture:
        here = "passes here" if fault.passes_here else "fails here too"
        size = f"{fault.fixture.stat().st_size:,} bytes"
        lines.append(f"Test: {fault.fixture} ({size}) and its .https.any.js. It {here}.")
    else:
        lines.append(
            "It was right when it ran again, so the fault comes and goes. There is no test."
        )
    how = " together, though each is right alone" if len(piece.nodes) > 1 else ""
    return Section("wrong", f"Wrong in {side}: {_operators(piece)}{how}", lines)


def refusal_sections(side: str, places: Iterable[Place]) -> Iterator[Section]:
    by_kind = defaultdict(list)
    for place in places:
        first = next(iter(place.piece.given.values()))
        by_kind[f"{_operators(place.piece)} of {first.data_type}"].append(place)
    for kind, alike in by_kind.items():
        yield Section("refused", f"Refused by {side}: {kind}", list(_place_lines(alike)))


def _own_overflow(node: Node, model: Piece) -> float | None:
    """Return the largest true value of a float16 result that does not fit, if it has one."""
    if model.values[node.outputs[0]].data_type is DataType.FLOAT16 and has_overflow(
        node, model.values
    ):
        operands = node.arguments(lambda name: model.values[name].array.astype(float))
        with np.errstate(all="ignore"):
            exact = abs(as_list(node.operator.reference(**operands))[0])
        largest = float(exact[np.isfinite(exact)].max(initial=0))
        return largest if largest > _LARGEST_FLOAT16 else None
    return None


def overflow_sections(side: str, model: Piece, places: Iterable[Place]) -> Iterator[Section]:
    """Name the first value that overflows in the implementation, and the first that must."""
    order = {name: at for at, name in enumerate(model.results)}
    overflows = [(x, x.judgement.worst) for x in places if x.judgement and x.judgement.worst]
    for place, worst in sorted(overflows, key=lambda pair: order[pair[1].output]):
        if worst.has_overflowed and model.values[worst.output].data_type is DataType.FLOAT16:
            where = " + ".join(map(named, place.piece.nodes[:_MOST_LISTED]))
            line = f"{where} gives {worst.got}, where the reference has {worst.expected:.5g}."
            yield Section("overflow", f"The first float16 overflow in {side}", [line])
            break
    for node in model.nodes:
        if largest := _own_overflow(node, model):
            line = (
                f"{named(node)} reaches {largest:.5g} in float64, and float16 ends at 65504. "
                "What follows depends on what an implementation fuses. Compute it in float32."
            )
            yield Section("overflow", "The first float16 overflow of the model itself", [line])
            break


def unjudged_sections(traced: Traced) -> Iterator[Section]:
    """Say which parts of the model the verdict does not cover."""
    if traced.foreign:
        title = f"Not compared: {_counted(len(traced.foreign), 'operator')} beyond standard WebNN"
        yield Section("note", title, [_listed(map(named, traced.foreign))])
    if nodes := traced.with_nan:
        title = f"Not fully compared: {_counted(len(nodes), 'operator')} with NaN results"
        line = f"On these inputs the reference gives NaN, first in {named(nodes[0])}."
        yield Section("note", title, [f"{line} Any value counts as right there."])


def points(model: Piece, findings: Findings) -> list[Point]:
    failed = {node.outputs: place for place in findings.places for node in place.piece.nodes}

    def point(node: Node) -> Point:
        share, place = findings.shares.get(node.outputs[0]), failed.get(node.outputs)
        if not place:
            return Point(named(node), share or 0, "waiting" if share is None else "right")
        if not place.judgement:
            return Point(named(node), 0, "refused")
        share = min(place.judgement.share, _LARGEST_SHARE)
        return Point(named(node), share, "together" if len(place.piece.nodes) > 1 else "wrong")

    return [point(node) for node in model.nodes]


def summary(sections: Sequence[Section], operators: int, inputs: str) -> str:
    counts = [
        _counted(count, noun)
        for kind, noun in (("wrong", "fault"), ("refused", "refusal"))
        if (count := sum(section.kind == kind for section in sections))
    ]
    verdict = f"They differ: {' and '.join(counts)} in" if counts else "They agree on"
    return f"{verdict} {_counted(operators, 'operator')}, with {inputs}."
