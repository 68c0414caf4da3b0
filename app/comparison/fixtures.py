"""Writes a case as a test: a fixture in the graph format, and the same as a script for WPT."""

import json
import math
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from webnn_server.app.comparison.piece import options_of
from webnn_server.app.comparison.shrinking import Case
from webnn_server.app.conformance import cases
from webnn_server.app.conformance.generator.writing import tensor_json
from webnn_server.app.conformance.judge import judge_outputs
from webnn_server.app.conformance.script import suite_script
from webnn_server.app.graph.tensors import Tensor

_MOST_ULP = 1 << 12  # beyond this, an absolute tolerance says more


def _written(tensor: Tensor) -> dict[str, Any]:
    """Write a tensor, as one value if it only repeats that."""
    if tensor.array.size > 16 and (tensor.array == tensor.array.flat[0]).all():
        one = tensor_json(Tensor(tensor.data_type, tensor.array.flat[:1]))
        return {"descriptor": tensor.descriptor.to_json(), "data": one["data"][0]}
    return tensor_json(tensor)


@np.errstate(over="ignore")
def _tolerances(case: Case) -> list[cases.Tolerance]:
    """List tolerances for the whole test. All but the last cover every element's allowance."""
    steps = largest = 0.0
    for name, allowed in case.allowed.items():
        expected = case.piece.values[name].array
        is_judged = np.isfinite(allowed) & np.isfinite(expected)
        spacing = np.spacing(abs(expected[is_judged])) if expected.dtype.kind == "f" else 1
        # A zero whose allowance is only for a flushed subnormal is exact.
        is_rounded = (expected[is_judged] != 0) | (allowed[is_judged] > 1e-30)
        steps = max(steps, (allowed[is_judged] / spacing)[is_rounded].max(initial=0))
        largest = max(largest, allowed[is_judged].max(initial=0))
    relative = (
        [cases.Tolerance(metric_type="ULP", value=math.ceil(steps))] if steps <= _MOST_ULP else []
    )
    gaps = [largest]
    if (worst := case.judgement.worst) and math.isfinite(error := abs(worst.got - worst.expected)):
        gaps.append(max(worst.allowed, error / 2))  # as much room for the others as still fails
    rounded_up = (float(f"{gap * 1.05:.2g}") for gap in gaps)
    return [*relative, *(cases.Tolerance(metric_type="ATOL", value=gap) for gap in rounded_up)]


def as_test(case: Case) -> cases.Case:
    """Return the case as a test, with the first tolerance under which it fails there."""
    piece, graph = case.piece, case.piece.to_json(_written)
    graph["expectedOutputs"] = {name: _written(piece.values[name]) for name in piece.outputs}
    first = next(iter(piece.given.values())).descriptor
    options = [key for call in piece.calls for key in options_of(call) if key != "label"]
    name = " + ".join(call["name"] for call in piece.calls) + f" {first}"
    name += f" with {', '.join(options)}" if options else ""
    tests = [cases.Case(name, graph, tolerance) for tolerance in _tolerances(case)]
    return next((x for x in tests if judge_outputs(x, case.got).status == "FAIL"), tests[-1])


def write_test(test: cases.Case, folder: Path) -> Path:
    """Write both files, and return the fixture's path. No other file is ever replaced."""
    fixture = json.dumps({"tests": [test.to_json()]}, allow_nan=False) + "\n"
    stem = "_".join(call["name"] for call in test.graph["operators"][:4])
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        name = f"{stem}_{number}" if number > 1 else stem
        files = {
            folder / f"{name}.json": fixture.encode(),
            folder / f"{name}.https.any.js": suite_script(cases.Suite(name, (test,))).encode(),
        }
        if all(not x.exists() or x.read_bytes() == content for x, content in files.items()):
            break
    for path, content in files.items():
        path.write_bytes(content)
    return folder / f"{name}.json"
