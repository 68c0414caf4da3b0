from types import SimpleNamespace

import numpy as np
import pytest

from tests.browsers import browser, page  # noqa: F401
from webnn_server.app.comparison.comparing import compare
from webnn_server.app.comparison.function import outputs_of
from webnn_server.app.comparison.sides import Here
from webnn_server.app.comparison.tracing import trace
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import DataType


def as_tensor(array):
    return Tensor(DataType(array.dtype.name), array)


def graph_of(arrays, *calls, constants=(), **more):
    """A graph with its inputs' data, from calls of the form (operator, output, arguments)."""
    return {
        "inputs": {
            name: as_tensor(np.asarray(x)).to_json() | {"constant": name in constants}
            for name, x in arrays.items()
        },
        "operators": [{"name": n, "outputs": y, "arguments": given} for n, y, given in calls],
        "outputs": [calls[-1][1]],
    } | more


def traced(document):
    graph = check_graph(document)
    feeds = {x: Tensor.from_json(d, document["inputs"][x]["data"]) for x, d in graph.inputs.items()}
    return trace(graph, feeds)


def side(run):
    """The side of a function in this process."""
    return SimpleNamespace(
        name="the stand-in", run=lambda piece: outputs_of(run, piece.to_request(Tensor.to_json))
    )


@pytest.fixture
def compared(engine, tmp_path):
    """Compares a traced model or a graph's JSON with a function. The tests land in tmp_path."""

    def run(model, other, here=None):
        model = traced(model) if isinstance(model, dict) else model
        other = side(other) if callable(other) else other
        return compare(model, "its inputs", here or Here(engine), other, tmp_path, lambda *_: None)

    return run
