"""Comparing results with what a case expects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.conformance.cases import Case, Tolerance
from app.errors import shown
from app.graph.tensors import Tensor
from ops.tensor import Array


@dataclass(frozen=True)
class Verdict:
    name: str
    status: Literal["PASS", "FAIL", "NOTRUN"]
    message: str | None = None
    tolerance_used: float | None = None  # the worst distance, as a share of what is allowed

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "status": self.status,
            "message": self.message,
            "toleranceUsed": self.tolerance_used,
        }


def _ordinals(array: Array) -> Array:
    """Unsigned integers whose differences count the representable values in between."""
    if array.dtype.kind == "f":
        bits = array.view(f"i{array.itemsize}").astype(np.int64)
        array = np.where(bits < 0, -(bits & (1 << 8 * array.itemsize - 1) - 1), bits)
    if array.dtype.kind == "i":
        return array.astype(np.int64).view(np.uint64) ^ np.uint64(1 << 63)
    return array.astype(np.uint64)


def ulp_distances(got: Array, expected: Array) -> Array:
    """NaN matches NaN and +0 matches -0. Otherwise a NaN is infinitely far from anything."""
    a, b = _ordinals(got), _ordinals(expected)
    distances = (np.maximum(a, b) - np.minimum(a, b)).astype(np.float64)
    nans = np.isnan(got).astype(np.int8) + np.isnan(expected)
    return np.where(nans == 2, 0, np.where(nans == 1, np.inf, distances))


def compare(got: Tensor, expected: Tensor, tolerance: Tolerance) -> tuple[str | None, float]:
    """What is wrong, if anything, and the share of the tolerance that the worst value used."""
    if got.descriptor != expected.descriptor:
        return f"is {got.descriptor}, expected {expected.descriptor}", np.inf
    places = np.flatnonzero(got.array != expected.array)
    if not places.size:
        return None, 0.0
    actual, wanted = got.array.flat[places], expected.array.flat[places]
    distances, allowed = ulp_distances(actual, wanted), np.full(places.size, tolerance.value)
    with np.errstate(all="ignore"):
        if tolerance.metric_type == "ATOL":
            allowed += tolerance.relative * np.abs(
                np.where(np.isfinite(wanted), wanted, 0).astype(float)
            )
            if got.data_type.is_float:
                gaps = np.nan_to_num(
                    np.abs(actual.astype(float) - wanted), nan=np.inf, posinf=np.inf
                )
                distances = np.where(distances == 0, 0, gaps)
        shares = np.where(distances == 0, 0, distances / allowed)
    worst, wrong = int(shares.argmax()), int((distances > allowed).sum())
    if not wrong:
        return None, float(shares[worst])
    index = [int(i) for i in np.unravel_index(places[worst], got.array.shape)]
    fault = (
        f"at index {index}: got {actual[worst].item()!r}, expected {wanted[worst].item()!r}, "
        f"distance {distances[worst]:.6g}, tolerance {tolerance} "
        f"({wrong} of {got.array.size} values are beyond it)"
    )
    return fault, float(shares[worst])


def judge_outputs(case: Case, outputs: Mapping[str, Tensor]) -> Verdict:
    assert case.tolerance is not None
    used = 0.0
    for name, expected in case.expected_tensors().items():
        if name not in outputs:
            return Verdict(case.name, "FAIL", f"the output {shown(name)} is missing")
        fault, share = compare(
            outputs[name], expected, case.expected[name].tolerance or case.tolerance
        )
        if fault:
            return Verdict(
                case.name, "FAIL", f"{shown(name)} {fault}", share if np.isfinite(share) else None
            )
        used = max(used, share)
    return Verdict(case.name, "PASS", None, used)
