"""`NAME=SIZE` reads the same wherever it is typed."""

import pytest

from tests.graphs import call, document, operand
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.feeds import sizes_from_settings
from webnn_server.app.importer.choices import Choices


def for_a_plan(flags, dimension="n"):
    graph = document({"x": operand("float32", [dimension])}, call("neg", "y", input="x"))
    return sizes_from_settings(flags, check_graph(graph))


def for_an_import(flags):
    return Choices.read(flags).dimensions


@pytest.mark.parametrize("read", [for_a_plan, for_an_import])
def test_a_plan_and_an_import_take_the_same_spellings(read):
    assert repr(read(["n=2000", " n = 2000 ", "n=2000.0", "n=2e3"])) == "{'n': 2000}"
    for flag in "n", "=2", "n=", "n=-1", "n=1.5", "n=nan", "n=inf", f"n={2**32}", "n=" + "9" * 5000:
        with pytest.raises(InvalidError, match="should be NAME=SIZE"):
            read([flag])


@pytest.mark.parametrize("name", ["a=b", "past + 1", " n "])
def test_a_dimension_is_given_by_whatever_name_it_has(name):
    assert for_a_plan([f"{name}=3"], name) == {name: 3}


@pytest.mark.parametrize(("data_type", "start"), [("int32", -3), ("float32", -0.5)])
def test_an_element_that_decides_a_shape_may_be_any_number(data_type, start):
    inputs = {name: operand(data_type, []) for name in ("start", "limit", "delta")}
    node = call("range", "y", **{name: name for name in inputs})
    graph = check_graph(document(inputs, node) | {"extensions": True})
    sizes = sizes_from_settings([f"start={start}", "limit=4", "delta=1"], graph)
    assert sizes == {"start": start, "limit": 4, "delta": 1}
    with pytest.raises(InvalidError, match="'start' needs a number"):
        sizes_from_settings(["start=low"], graph)
