"""Finds the places in a model where an implementation is wrong.

Each operator first runs alone, on the reference's values, so that no fault is seen again
downstream. Those that were right then run together. If that is wrong, operators are taken away for
as long as it stays wrong.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from webnn_server.app.comparison.judging import Judge, Judgement, judge
from webnn_server.app.comparison.piece import Piece, named
from webnn_server.app.comparison.sides import Side
from webnn_server.app.conformance.runner import RefusedError
from webnn_server.app.errors import ServiceError, TooLargeError
from webnn_server.app.graph.model import Node
from webnn_server.app.graph.tensors import Tensor

MOST_ELEMENTS = 32_000_000  # in one graph, so that its JSON fits a server's usual limits
MOST_GROUPS = 12
_LONGEST_REFUSAL = 500  # characters
# Together, an operator is first held to this multiple of the error that it had alone.
_MARGIN, _LEAST_SHARE, _UNMEASURED_SHARE = 4, 1 / 256, 1 / 16

# Is told of the stage, and how many of its steps are done. The total is None if it is unknown.
Progress = Callable[[str, int, int | None], None]
Answer = dict[str, Tensor] | RefusedError


@dataclass(frozen=True)
class Place:
    """An operator or a group that the implementation got wrong, or refused."""

    piece: Piece
    judgement: Judgement | None = None
    refusal: str = ""


@dataclass
class Findings:
    shares: dict[str, float] = field(default_factory=dict)  # of each allowance, by the result
    places: list[Place] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def has_overflow(node: Node, values: Mapping[str, Tensor]) -> bool:
    """Return whether the reference's result is infinite although its operands are finite."""
    is_infinite = any(np.isinf(values[name].array).any() for name in node.outputs)
    return is_infinite and all(np.isfinite(values[x].array).all() for x in node.operand_names)


def _halves(piece: Piece) -> tuple[Piece, Piece]:
    """Split a piece in two that overlap by a little, so that a fusion at the cut is in one."""
    middle, overlap = len(piece.nodes) // 2, min(len(piece.nodes) // 8, 8)
    return piece.only(piece.nodes[: middle + overlap]), piece.only(piece.nodes[middle:])


def _twins(group: Piece, model: Piece) -> Iterator[Piece]:
    """Find the other places where the model has the same operators, connected in the same way."""
    producers = {name: node for node in model.nodes for name in node.outputs}
    inner = {name: node for node in group.nodes for name in node.outputs}

    def match(pattern: Node, node: Node | None, found: dict[tuple[str, ...], Node]) -> bool:
        if not node or node.operator.name != pattern.operator.name:
            return False
        found[node.outputs] = node
        pairs = zip(pattern.operand_names, node.operand_names, strict=False)
        return all(match(inner[a], producers.get(b), found) for a, b in pairs if a in inner)

    for last in model.nodes if len(group.nodes) <= 8 else ():
        found: dict[tuple[str, ...], Node] = {}
        if match(group.nodes[-1], last, found) and len(found) == len(group.nodes):
            yield model.only(list(found.values()))


class Search:
    def __init__(self, model: Piece, judge: Judge, side: Side, progress: Progress) -> None:
        self.findings = Findings()
        self._model, self._judge, self.side, self.progress = model, judge, side, progress
        self._runs = self._groups = 0

    def _answer(self, piece: Piece) -> Answer:
        try:
            return self.side.run(piece)
        except RefusedError as refusal:
            return refusal
        except TooLargeError:
            raise
        except ServiceError as error:  # this piece may be what made it hang or crash
            count = len(piece.nodes)
            what = named(piece.nodes[0]) if count == 1 else f"{count} operators together"
            raise ServiceError(f"while running {what}: {error.detail}") from None

    def _fault(
        self, piece: Piece, answer: Answer, shares: Mapping[str, float] = {}
    ) -> Place | None:
        """Judge an answer, and note the share that a lone operator used. None means right."""
        if isinstance(answer, RefusedError):
            return Place(piece, refusal=str(answer)[:_LONGEST_REFUSAL])
        judgement = judge(piece, answer, self._judge.allowed(piece, shares))
        if len(piece.nodes) == 1 and not shares:
            self.findings.shares |= dict.fromkeys(piece.outputs, judgement.share)
        return Place(piece, judgement) if judgement.is_wrong else None

    def _try_group(self, piece: Piece, shares: Mapping[str, float] = {}) -> Place | None:
        self._runs += 1
        self.progress(f"{len(piece.nodes)} operators together", self._runs, None)
        return self._fault(piece, self._answer(piece), shares)

    def _smallest(self, place: Place, shares: Mapping[str, float]) -> Place:
        """Take ever shorter runs of operators away, while the rest fails in the same way."""
        length = len(place.piece.nodes)
        while length > 1:
            end = len(place.piece.nodes)
            length = (min(length, end) + 1) // 2
            while end > 0:  # from the end, so that the fault's first place remains
                rest = place.piece.without(place.piece.nodes[max(end - length, 0) : end])
                found = self._try_group(rest, shares) if len(rest.nodes) > 1 else None
                if found and bool(found.refusal) == bool(place.refusal):
                    place = found
                end -= length
        return place

    def _narrowed(self) -> dict[str, float]:
        """Return the share of its allowance that each result is first held to in a group."""
        shares = dict.fromkeys(self._model.results, _UNMEASURED_SHARE)
        for name, share in self.findings.shares.items():
            shares[name] = min(max(_MARGIN * share, _LEAST_SHARE), 1)
        return shares

    def _search_together(self, piece: Piece) -> None:
        """Find the groups that are wrong. Each is left out before the rest runs again.

        Narrowed allowances show a small fault even at the end of a long model. But only what is
        beyond the whole allowances is reported.
        """
        narrowed = self._narrowed()
        while len(piece.nodes) > 1:
            self.progress(f"{len(piece.nodes)} operators together", self._runs, None)
            answer = self._answer(piece)
            if not (suspect := self._fault(piece, answer, narrowed)):
                return
            if self._groups == MOST_GROUPS:
                self.findings.notes.append(f"The search stopped after {MOST_GROUPS} groups.")
                return
            self._groups += 1
            certain = self._fault(piece, answer)
            group = self._smallest(certain or suspect, {} if certain else narrowed).piece
            for twin in [group, *_twins(group, piece.without(group.nodes))]:
                is_intact = set(twin.results) <= set(piece.results)
                place = self._try_group(twin) if is_intact else None
                self.findings.places += [place] if place else []
                if place or twin is group:
                    piece = piece.without(twin.nodes)

    def _search_in_parts(self, piece: Piece) -> None:
        try:
            if piece.size > MOST_ELEMENTS and len(piece.nodes) > 2:
                raise TooLargeError("it is too large for one graph's JSON")
            self._search_together(piece)
        except TooLargeError as error:
            note = f"{self.side.name} ran the model in parts: {error.detail}"
            self.findings.notes = self.findings.notes or [note]
            for half in _halves(piece):
                self._search_in_parts(half)

    def _comparable_together(self) -> Piece:
        """Leave out what is wrong alone, and what a fused kernel may honestly compute otherwise."""
        model = self._model
        open_ended = [
            node
            for node in model.nodes
            if has_overflow(node, model.values)
            or any(np.isinf(self._judge.allowance(node, name)).any() for name in node.outputs)
        ]
        failed = (node for place in self.findings.places for node in place.piece.nodes)
        return model.without([*open_ended, *failed])

    def is_right_as_a_whole(self) -> bool:
        """Run the model once, and hold it to a small part of the allowances."""
        piece = self._comparable_together()
        return len(piece.nodes) > 1 and not self._try_group(piece, self._narrowed())

    def run(self) -> Findings:
        for done, node in enumerate(self._model.nodes):
            self.progress("each operator alone", done, len(self._model.nodes))
            piece = self._model.only([node])
            try:
                place = self._fault(piece, self._answer(piece))
            except TooLargeError as error:
                place = Place(piece, refusal=f"{error.name}: {error.detail}")
            self.findings.places += [place] if place else []
        self._search_in_parts(self._comparable_together())
        return self.findings
