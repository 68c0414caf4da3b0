"""Finding sizes that a graph accepts."""

import json
import random
from pathlib import Path

import pytest

from tests.graphs import call, document, operand
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.graph.size_search import accepted_sizes


def floats(*shape):
    return operand("float32", shape)


def graphs_with_names():
    for file in sorted((Path(__file__).parents[2] / "wpt_fixtures").glob("*.json")):
        for test in json.loads(file.read_text())["tests"]:
            if "runs" in test and any("expectedOutputs" in run for run in test["runs"]):
                yield test["name"], check_graph(test["graph"])


def test_every_fixture_that_can_run_gets_sizes_from_any_start():
    chance, count = random.Random(0), 0
    for name, graph in graphs_with_names():
        wanted = {x: chance.choice([0, 1, 2, 7, 30]) for x in graph.dimensions}
        for sizes in accepted_sizes(graph), accepted_sizes(graph, wanted, list(wanted)[:1]):
            assert sizes is not None, name
            with_sizes(graph, sizes)
        count += 1
    assert count > 100


def test_a_picture_takes_the_size_that_a_dense_layer_needs():
    inputs = {"x": floats("n", "c", "h", "w"), "filter": floats(2, 3, 5, 5), "w": floats(1568, 9)}
    graph = document(
        inputs,
        call("conv2d", "features", input="x", filter="filter"),
        call("reshapeTo2d", "flat", input="features", options={"axis": 1}),
        call("matmul", "y", a="flat", b="w"),
    )
    assert accepted_sizes(check_graph(graph)) == {"n": 1, "c": 3, "h": 32, "w": 32}


@pytest.mark.parametrize(
    ("wanted", "changed"),
    [({}, {}), ({"new": 40}, {"total": 40}), ({"old": 5}, {"total": 21}), ({"width": 16}, {})],
)
def test_a_cache_starts_empty_and_the_total_follows(wanted, changed):
    inputs = {
        "ids": floats("batch", "new"),
        "mask": floats("batch", "total"),
        "past": floats("batch", 2, "old", "width"),
        "w": floats(1, 2, 1, 64),
    }
    graph = document(
        inputs,
        call("unsqueeze", "column", input="ids", axes=[1, 3]),
        call("mul", "rows", a="column", b="w"),
        call("concat", "present", inputs=["rows", "past"], axis=2),
        call("unsqueeze", "seen", input="mask", axes=[1, 3]),
        call("mul", "y", a="present", b="seen"),
    )
    sizes = accepted_sizes(check_graph(graph), wanted, wanted)
    usual = {"batch": 1, "new": 16, "total": 16, "old": 0}
    assert sizes == usual | wanted | changed | {"width": 64}


def test_a_graph_that_accepts_no_sizes_gets_none():
    graph = document(
        {"x": floats("n"), "two": floats(2), "three": floats(3)},
        call("concat", "twice", inputs=["x", "x"], axis=0),
        call("add", "y", a="twice", b="two"),
        call("concat", "more", inputs=["x", "three"], axis=0),
        call("add", "z", a="more", b="three"),
    )
    checked = check_graph(graph)
    assert accepted_sizes(checked) is None
    with pytest.raises(InvalidError):
        with_sizes(checked, {"n": 1})
