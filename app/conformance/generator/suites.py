"""Generates the files of `wpt_fixtures/`."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from webnn_server.app.conformance.generator.builders import draw_call
from webnn_server.app.conformance.generator.calls import SampleCall
from webnn_server.app.conformance.generator.draw import Draw
from webnn_server.app.conformance.generator.faults import candidate_faults
from webnn_server.app.conformance.generator.named import operator_at_sizes
from webnn_server.app.conformance.generator.patterns import our_choices, patterns
from webnn_server.app.conformance.generator.writing import Test, tensor_json
from webnn_server.app.conformance.tolerances import tolerance_for
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.reference import evaluate
from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import EXTENSION_TYPES
from webnn_server.ops.tensor import DataType, Descriptor

SEED = 2026
FEWEST_CASES = 16
_ON_EMPTY_TENSORS = ("add", "cast", "concat", "matmul", "reduceSum", "reshape", "softmax", "unique")


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _title(call: SampleCall, constants: list[str]) -> str:
    operands, tensors = OPERATORS[call.name].operands, call.tensors()
    words, shown_type = [call.name], None
    for name, x in tensors.items():
        words += [x.data_type] if x.data_type is not shown_type else []
        words += ["constant"] if name in constants else []
        words += [f"{name}{_compact(x.array.shape)}"]
        shown_type = x.data_type
    settings = ((key, value) for key, value in call.arguments.items() if key not in operands)
    words += [f"{key}={_compact(value)}".replace('"', "") for key, value in settings]
    return " ".join(words)


def _computed(draw: Draw, call: SampleCall) -> Test:
    tensors = call.tensors()
    names = list(tensors)
    constants = {"none": [], "all": names, "weights": names[1:]}[
        draw.deal("constants", ("none", "all", "weights"))
    ]
    constants = [*constants, *call.size_operands()]
    document = call.graph()
    graph = check_graph(document)
    del document["outputs"]
    document["inputs"] = {
        name: tensor_json(x) | ({"constant": True} if name in constants else {})
        for name, x in tensors.items()
    }
    document["expectedOutputs"] = {n: tensor_json(x) for n, x in evaluate(graph, tensors).items()}
    tolerance = tolerance_for(graph).to_json()
    return {"name": _title(call, constants), "graph": document, "tolerance": tolerance}


def _validations(calls: list[SampleCall]) -> Iterator[Test]:
    """Yield a valid case and its invalid variants, from the call with most operands and axes."""
    call = max(calls, key=lambda c: sum(min(x.array.ndim, 3) + 1 for x in c.tensors().values()))
    call = call.changed(label=f"{call.name}_label")
    document = call.graph()
    results = check_graph(document).outputs
    # The proposal need not work out sizes from operands before a dispatch.
    if not call.size_operands() and all(x.counted_axis is None for x in results.values()):
        del document["outputs"]
        document["expectedOutputs"] = {n: {"descriptor": d.to_json()} for n, d in results.items()}
        yield {"name": f"{call.name} describes its result", "graph": document}
    for fault, faulty in candidate_faults(call):
        try:
            check_graph(faulty.graph())
        except InvalidError:
            name = f"{call.name} refuses {fault}"
            yield {"name": name, "graph": faulty.graph(), "throws": "TypeError"}


def _operator_tests(draw: Draw, name: str) -> list[Test]:
    calls: list[SampleCall] = []
    tests: list[Test] = []
    while len(calls) < FEWEST_CASES or not draw.has_dealt_everything:
        calls.append(draw_call(draw, name))
        tests.append(_computed(draw, calls[-1]))
    return [*sorted(tests, key=lambda test: test["name"]), *_validations(calls)]


def _extended_tests(draw: Draw) -> list[Test]:
    """Test WebNN's operators on the types and the empty tensors that only extensions allow."""
    calls = [draw_call(draw, n, Descriptor(DataType.FLOAT32, (0, 3))) for n in _ON_EMPTY_TENSORS]
    for extended in EXTENSION_TYPES:
        calls.append(draw_call(draw, "identity", Descriptor(extended, (3, 5))))
        for usual in (DataType.FLOAT32, DataType.INT64, DataType.UINT8):
            for source, target in ((usual, extended), (extended, usual)):
                data = draw.anything(Descriptor(source, (3, 5)))
                calls.append(SampleCall("cast", {"input": data, "dataType": target.value}))
    return [_computed(draw, call) for call in calls]


def _named_tests(draw: Draw) -> list[Test]:
    standard = (n for n, kind in OPERATORS.items() if not (kind.is_extension or kind.is_proposed))
    return [operator_at_sizes(_seeded(f"named {name}"), name) for name in sorted(standard)]


_DIMENSION_SUITES = {
    "dimensions": _named_tests,
    "dimensionPatterns": patterns,
    "dimensionExtensions": our_choices,
}
_OTHER_SUITES = {"extensions": _extended_tests, **_DIMENSION_SUITES}


def _seeded(topic: str) -> Draw:
    return Draw(np.random.default_rng([SEED, zlib.crc32(topic.encode())]))


def suite_names() -> list[str]:
    return [*sorted(OPERATORS), *_OTHER_SUITES]


def suite_text(name: str) -> str:
    """Write a suite's file, one case a line.

    Each suite has a seed of its own, so changing one leaves the others as they are.
    """
    draw = _seeded(name)
    tests = _operator_tests(draw, name) if name in OPERATORS else _OTHER_SUITES[name](draw)
    if name in _DIMENSION_SUITES or (name in OPERATORS and OPERATORS[name].is_proposed):
        tests = [{"name": test["name"], "proposed": True} | test for test in tests]
    titles = [test["name"] for test in tests]
    for at, test in enumerate(tests):
        if earlier := titles[:at].count(titles[at]):
            test["name"] += f" ({earlier + 1})"
    return '{"tests": [\n' + ",\n".join(map(_compact, tests)) + "\n]}\n"
