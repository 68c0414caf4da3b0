"""/v1/limits against the specification's tables, and the engine against /v1/limits."""

import itertools

import numpy as np
import pytest

from tests.device.checks import seeded
from tests.device.specification import ALLOWED, ANY, FOUR_BIT, limit
from webnn_server.app.conformance.formats import BUILT_IN, read_suite
from webnn_server.app.conformance.generator.builders import draw_call
from webnn_server.app.conformance.generator.draw import tensor
from webnn_server.app.conformance.implementations import InProcess
from webnn_server.app.conformance.runner import run_case
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.model import as_list
from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import DataType

LISTED = sorted(name for name, kind in OPERATORS.items() if not kind.is_extension)


@pytest.fixture(scope="module")
def listed(server):
    limits = server.client.get("/v1/limits").json()
    del limits["preferredInputLayout"], limits["maxTensorByteLength"]

    def read(entry):
        if "dataTypes" in entry:
            return limit(
                set(entry["dataTypes"]), entry["rankRange"]["min"], entry["rankRange"]["max"]
            )
        return {key: read(item) for key, item in entry.items()}

    return read(limits)


def test_the_limits_are_the_specification_s(listed):
    assert len(ALLOWED) == 95
    proposed = {name for name, kind in OPERATORS.items() if kind.is_proposed}
    assert len(proposed) == 14 and proposed < set(listed)
    standard = {name: limits for name, limits in listed.items() if name not in proposed}
    assert standard == ALLOWED | dict.fromkeys(
        ("input", "constant", "output"), limit(ANY | FOUR_BIT)
    )


def typed_operands(case):
    """Each operand and result of a case's one call, as its name in the limits and its type."""
    graph = check_graph(case.graph)
    (node,) = graph.nodes
    results = zip(node.operator.result_limits(), node.outputs, strict=False)
    pairs = [*((k, n if isinstance(n, str) else n[0]) for k, n in node.operands.items()), *results]
    return {(key, graph.descriptors[name].data_type.value) for key, name in pairs}


@pytest.mark.parametrize("name", LISTED)
def test_every_listed_type_computes_correctly(engine, listed, name):
    """Our own fixtures all pass, and cover the types."""
    missing = {
        (key, data_type) for key, (types, _, _) in listed[name].items() for data_type in types
    }
    for case in read_suite(BUILT_IN / f"{name}.json").cases:
        verdict = run_case(case, InProcess(engine))
        assert verdict.status == "PASS", verdict
        if case.tolerance:
            missing -= typed_operands(case)
    assert not missing


def with_operand(call, key, data_type, shape):
    """The operands that must have this one's type change with it."""
    operands = OPERATORS[call.name].operands
    leader = operands[key].same_type_as or key
    changes = {}
    for other, limits in operands.items():
        if other in call.arguments and leader in (other, limits.same_type_as):
            own = shape if other == key else as_list(call.arguments[other])[0].array.shape
            blank = tensor(data_type, np.zeros(own))
            changes[other] = [blank] if limits.is_list else blank
    return call.changed(**changes)


@pytest.mark.parametrize("name", LISTED)
def test_every_type_and_rank_that_is_not_listed_is_refused(listed, name):
    draw = seeded(name, most_elements=8)
    for key in OPERATORS[name].operands:
        calls = (draw_call(draw, name) for _ in itertools.count())
        call = next(c for c in calls if key in c.arguments and not c.needs_extensions)
        given, (types, low, high) = as_list(call.arguments[key])[0], listed[name][key]
        unlisted = [(t, given.array.shape) for t in DataType if t not in types]
        unlisted += [(given.data_type, (1,) * r) for r in range(10) if not low <= r <= high]
        for data_type, shape in unlisted:
            with pytest.raises(InvalidError, match=r"allowed|WebNN lacks"):
                check_graph(
                    with_operand(call, key, data_type, shape).graph() | {"extensions": False}
                )
