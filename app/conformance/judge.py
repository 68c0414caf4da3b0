"""Compares an implementation's results with what a case expects."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from webnn_server.app.conformance.cases import Case, Tolerance
from webnn_server.app.errors import shown
from webnn_server.app.graph.tensors import Tensor, spell_number
from webnn_server.ops.tensor import Array

MOST_DIFFERENCES = 16
# Tensors are compared a block at a time, so that a large wrong one costs little memory.
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Difference:
    output: str
    index: tuple[int, ...]
    got: float
    expected: float
    distance: float

    def to_json(self) -> dict[str, Any]:
        numbers = {key: spell_number(getattr(self, key)) for key in ("got", "expected", "distance")}
        return {"output": self.output, "index": self.index, **numbers}


@dataclass(frozen=True)
class Verdict:
    name: str
    status: Literal["PASS", "FAIL", "NOTRUN"]
    message: str | None = None
    tolerance_used: float | None = None  # the worst distance, as a share of what is allowed
    differences: tuple[Difference, ...] = ()  # the first values beyond the tolerance
    is_interrupted: bool = False  # it is NOTRUN since the server was busy or restarting

    def to_json(self) -> dict[str, object]:
        differences = [difference.to_json() for difference in self.differences]
        optional = {"differences": differences, "interrupted": self.is_interrupted}
        return {
            "name": self.name,
            "status": self.status,
            "message": self.message,
            "toleranceUsed": self.tolerance_used,
        } | {key: value for key, value in optional.items() if value}


def _ordinals(array: Array) -> Array:
    """Map values to unsigned integers whose differences count the representable values between."""
    if array.dtype.kind == "f":
        bits = array.view(f"i{array.itemsize}").astype(np.int64)
        array = np.where(bits < 0, -(bits & (1 << 8 * array.itemsize - 1) - 1), bits)
    if array.dtype.kind == "i":
        return array.astype(np.int64).view(np.uint64) ^ np.uint64(1 << 63)
    return array.astype(np.uint64)


def ulp_distances(got: Array, expected: Array) -> Array:
    """Return the distance between each pair of values, in units in the last place.

    NaN matches NaN and +0 matches -0. Otherwise a NaN is infinitely far from anything.
    """
    a, b = _ordinals(got), _ordinals(expected)
    distances = (np.maximum(a, b) - np.minimum(a, b)).astype(np.float64)
    nans = np.isnan(got).astype(np.int8) + np.isnan(expected)
    return np.where(nans == 2, 0, np.where(nans == 1, np.inf, distances))


def _measure(got: Array, expected: Array, tolerance: Tolerance) -> tuple[Array, Array]:
    """Return each value's distance, and that distance as a fraction of the tolerance."""
    distances, allowed = ulp_distances(got, expected), np.full(got.size, tolerance.value)
    with np.errstate(all="ignore"):
        if tolerance.metric_type == "ATOL":
            finite = np.where(np.isfinite(expected), expected, 0).astype(float)
            allowed += tolerance.relative * np.abs(finite)
            if got.dtype.kind == "f":
                gaps = np.abs(got.astype(float) - expected)
                distances = np.where(distances == 0, 0, np.where(np.isnan(gaps), np.inf, gaps))
        return distances, np.where(distances == 0, 0, distances / allowed)


def _unequal_blocks(got: Tensor, expected: Tensor) -> Iterator[tuple[Array, Array, Array]]:
    """Yield, a block at a time, the flat indices where the tensors differ and both values there."""
    actual, wanted = got.array.reshape(-1), expected.array.reshape(-1)
    for start in range(0, actual.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        places = start + np.flatnonzero(actual[block] != wanted[block])
        if places.size:
            yield places, actual[places], wanted[places]


@dataclass
class TensorComparison:
    """Accumulates the differences between two tensors that have the same descriptor."""

    name: str
    shape: tuple[int, ...]
    tolerance: Tolerance
    share: float = 0.0
    wrong: int = 0
    worst: Difference | None = None
    first: tuple[Difference, ...] = ()

    def add(self, places: Array, got: Array, expected: Array) -> None:
        distances, shares = _measure(got, expected, self.tolerance)

        def difference(at: int) -> Difference:
            index = tuple(map(int, np.unravel_index(places[at], self.shape)))
            numbers = (array[at].item() for array in (got, expected, distances))
            return Difference(self.name, index, *numbers)

        beyond, worst = np.flatnonzero(shares > 1), int(shares.argmax())
        self.wrong += beyond.size
        self.first += tuple(map(difference, beyond[: MOST_DIFFERENCES - len(self.first)]))
        if shares[worst] > self.share:
            self.share, self.worst = float(shares[worst]), difference(worst)

    @property
    def fault(self) -> str | None:
        if not (self.wrong and self.worst):
            return None
        return (
            f"at index {list(self.worst.index)}: got {self.worst.got!r}, "
            f"expected {self.worst.expected!r}, distance {self.worst.distance:.10g}, "
            f"tolerance {self.tolerance} "
            f"({self.wrong} of {math.prod(self.shape)} values are beyond it)"
        )


def compare(name: str, got: Tensor, expected: Tensor, tolerance: Tolerance) -> TensorComparison:
    comparison = TensorComparison(name, got.array.shape, tolerance)
    for block in _unequal_blocks(got, expected):
        comparison.add(*block)
    return comparison


def judge_outputs(case: Case, outputs: Mapping[str, Tensor]) -> Verdict:
    assert case.tolerance is not None
    comparisons = []
    for name, expected in case.expected_tensors().items():
        if name not in outputs:
            return Verdict(case.name, "FAIL", f"the output {shown(name)} is missing")
        if (descriptor := outputs[name].descriptor) != expected.descriptor:
            message = f"{shown(name)} is {descriptor}, expected {expected.descriptor}"
            return Verdict(case.name, "FAIL", message)
        tolerance = case.expected[name].tolerance or case.tolerance
        comparisons.append(compare(name, outputs[name], expected, tolerance))
    faults = "; ".join(f"{shown(c.name)} {c.fault}" for c in comparisons if c.fault)
    used = max(comparison.share for comparison in comparisons)
    return Verdict(
        case.name,
        "FAIL" if faults else "PASS",
        faults or None,
        used if math.isfinite(used) else None,
        tuple(difference for comparison in comparisons for difference in comparison.first),
    )
