"""Judges what an implementation computed for a piece against the reference.

In a piece of several operators, one's honest error passes through the others. How far it spreads is
measured: the reference runs again with each result moved, up or down at random, by its allowance.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from webnn_server.app.comparison.allowances import allowances
from webnn_server.app.comparison.piece import Piece
from webnn_server.app.conformance.judge import ulp_distances
from webnn_server.app.graph.model import Node
from webnn_server.app.graph.node_reference import evaluate_node
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import Array, DataType, Descriptor
from webnn_server.ops.unary import saturate

_SPREAD_MARGIN = 4
# Each trial is a pair of runs with opposite errors, so that a threshold is tried from both sides.
_TRIALS_IF_SMALL, _TRIALS_IF_LARGE, _SMALL_ELEMENTS = 8, 2, 200_000
_POLES = {"div": "b", "reciprocal": "input", "log": "input"}  # the operand that must not be zero


@dataclass(frozen=True)
class Element:
    """The element of a piece's outputs that is furthest beyond its allowance."""

    output: str
    index: tuple[int, ...]
    got: float
    expected: float
    allowed: float

    @property
    def has_overflowed(self) -> bool:
        return math.isfinite(self.expected) and not math.isfinite(self.got)


@dataclass(frozen=True)
class Judgement:
    share: float  # the worst error, as a part of what is allowed
    worst: Element | None = None
    wrong_count: int = 0
    misfit: str = ""  # about an output that is missing, or has another type or shape

    @property
    def is_wrong(self) -> bool:
        return self.share > 1


def _moved(tensor: Tensor, error: Array) -> Tensor:
    array, data_type = tensor.array, tensor.data_type
    if data_type.is_float:
        return Tensor(data_type, array + error)
    return Tensor(data_type, np.where(abs(error) < 1, array, saturate(array + error, data_type)))


def _as_noise(error: Array, exact: Array) -> Array:
    """Keep the errors that can be added to a result. A zero is exact unless terms cancel."""
    if exact.dtype.kind != "f":
        return np.where(np.isfinite(error), error, 0)
    limits = np.finfo(exact.dtype)
    fits = abs(exact) + 2 * error < limits.max
    return np.where(fits & ((exact != 0) | (error > 2 * limits.tiny)), error, 0).astype(exact.dtype)


def _unbounded_near_pole(
    node: Node, results: list[Tensor], moved: Mapping[str, Tensor], exact: Mapping[str, Tensor]
) -> list[Tensor]:
    """Put NaN where a divisor's honest error nearly reaches zero, since any value may follow."""
    if node.operator.name not in _POLES or not results[0].data_type.is_float:
        return results
    name = str(node.operands[_POLES[node.operator.name]])
    is_near = 2 * abs(moved[name].array - exact[name].array) > abs(exact[name].array)
    return [Tensor(x.data_type, np.where(is_near, np.nan, x.array)) for x in results]


def _in_float32(piece: Piece) -> dict[str, Tensor]:
    """Compute a piece as a fused kernel does, with no rounding to float16 between operators."""
    values, widened = dict(piece.given), {}
    for name in piece.results:
        own = piece.values[name].descriptor
        widened[name] = Descriptor(DataType.FLOAT32, own.shape) if own.data_type.is_float else own
    for node in piece.nodes:
        results = evaluate_node(node, values.__getitem__, widened)
        values.update(zip(node.outputs, results, strict=True))
    return values


def distances(got: Array, expected: Array) -> Array:
    """Return how far each element is from the expected one.

    Infinity counts as the largest number, which some hardware gives instead. Where the reference
    gives NaN, any value is right.
    """
    if expected.dtype.kind != "f":
        return ulp_distances(got.ravel(), expected.ravel()).reshape(expected.shape)
    largest = float(np.finfo(expected.dtype).max)
    a, b = (x.astype(float).clip(-largest, largest) for x in (got, expected))
    return np.where(np.isnan(b), 0, np.where(np.isnan(a), np.inf, abs(a - b)))


class Judge:
    """Judges pieces of one model, and remembers each operator's allowances."""

    def __init__(self, model: Piece) -> None:
        self._model = model
        self._allowances: dict[str, Array] = {}

    def allowance(self, node: Node, name: str) -> Array:
        if name not in self._allowances:
            self._allowances |= allowances(node, self._model)
        return self._allowances[name]

    def _error(self, node: Node, name: str, share: float) -> Array:
        """Return that share of a result's allowance, but at least the rounding of the result."""
        allowed, exact = self.allowance(node, name), self._model.values[name].array
        if share == 1 or exact.dtype.kind != "f":
            return allowed * share
        return np.fmax(allowed * share, np.fmin(allowed, np.spacing(abs(exact))))

    def _runs(self, piece: Piece, shares: Mapping[str, float]) -> Iterator[dict[str, Tensor]]:
        """Compute the piece's results in several ways that an honest implementation might."""
        descriptors = {name: piece.values[name].descriptor for name in piece.results}
        read = {name for node in piece.nodes for name in node.operand_names}
        noises = {
            name: _as_noise(self._error(node, name, shares.get(name, 1)), piece.values[name].array)
            for node in piece.nodes
            for name in read.intersection(node.outputs)
        }
        noises = {name: noise for name, noise in noises.items() if noise.any()}
        is_small = sum(x.size for x in descriptors.values()) <= _SMALL_ELEMENTS
        trials = _TRIALS_IF_SMALL if is_small else _TRIALS_IF_LARGE
        for trial, direction in product(range(trials if noises else 0), (1, -1)):
            random, values, found = np.random.default_rng(trial), dict(piece.given), {}
            for node in piece.nodes:
                results = evaluate_node(node, values.__getitem__, descriptors)
                if not shares:  # narrowed allowances only find suspects, and must not go blind
                    results = _unbounded_near_pole(node, results, values, piece.values)
                for name, result in zip(node.outputs, results, strict=True):
                    found[name] = values[name] = result
                    if name in noises:
                        signs = random.integers(2, size=result.array.shape, dtype=np.int8) * 2 - 1
                        values[name] = _moved(result, noises[name] * (direction * signs))
            yield found
        if any(x.data_type is DataType.FLOAT16 for name, x in descriptors.items() if name in read):
            yield _in_float32(piece)

    def _spreads(self, piece: Piece, shares: Mapping[str, float]) -> dict[str, Array]:
        """Return how far each output moves when the results before it have honest errors."""
        spreads = {name: np.zeros(piece.values[name].array.shape) for name in piece.outputs}
        for results in self._runs(piece, shares):
            for name, spread in spreads.items():
                moved = distances(results[name].array, piece.values[name].array)
                spreads[name] = np.maximum(spread, moved)
        return spreads

    def allowed(self, piece: Piece, shares: Mapping[str, float] = {}) -> dict[str, Array]:
        """Return the largest honest error of each element of the piece's outputs.

        `shares` narrows the allowances of some results to the part that they are known to need.
        """
        producers, found = {name: node for node in piece.nodes for name in node.outputs}, {}
        with np.errstate(all="ignore"):
            for name, spread in self._spreads(piece, shares).items():
                if (moved := spread[(spread > 0) & np.isfinite(spread)]).size:
                    spread = np.maximum(spread, np.quantile(moved, 0.25))  # the runs are few
                own = self._error(producers[name], name, shares.get(name, 1))
                found[name] = own + _SPREAD_MARGIN * spread
        return found


def judge(piece: Piece, got: Mapping[str, Tensor], allowed: Mapping[str, Array]) -> Judgement:
    share, worst, wrong_count = 0.0, None, 0
    for name in piece.outputs:
        expected = piece.values[name]
        if name not in got or got[name].descriptor != expected.descriptor:
            given = got[name].descriptor if name in got else "missing"
            misfit = f"the output {name!r} is {given}, and should be {expected.descriptor}"
            return Judgement(math.inf, misfit=misfit)
        gaps = distances(got[name].array, expected.array)
        with np.errstate(all="ignore"):
            shares = np.where((gaps == 0) | np.isinf(allowed[name]), 0, gaps / allowed[name])
        wrong_count += int((shares > 1).sum())
        # Where nothing is allowed, every error is an infinite share, so the largest error decides.
        at = int(np.where(shares == shares.max(), gaps, -1).argmax())
        if shares.flat[at] > share:
            share, index = float(shares.flat[at]), np.unravel_index(at, gaps.shape)
            numbers = (x.flat[at].item() for x in (got[name].array, expected.array, allowed[name]))
            worst = Element(name, tuple(map(int, index)), *numbers)
    return Judgement(share, worst, wrong_count)
