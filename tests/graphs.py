"""Writing small graphs in tests."""

import numpy as np

from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import DataType


def operand(data_type, shape, data=None, **more):
    described = {"descriptor": {"dataType": data_type, "shape": list(shape)}, **more}
    return described if data is None else described | {"data": data}


def call(name, outputs, **arguments):
    return {"name": name, "arguments": arguments, "outputs": outputs}


def document(inputs, *operators, outputs=None, **more):
    """The last operator's outputs are the graph's, unless `outputs` says otherwise."""
    last = operators[-1]["outputs"]
    outputs = outputs or ([last] if isinstance(last, str) else last)
    return {"inputs": inputs, "operators": list(operators), "outputs": outputs, **more}


def graph_on(arrays, *operators, **more):
    """A checked graph whose runtime inputs are like these arrays, and its feeds."""
    feeds = {name: Tensor(DataType(x.dtype.name), np.asarray(x)) for name, x in arrays.items()}
    inputs = {name: operand(x.dtype.name, x.shape) for name, x in arrays.items()}
    return check_graph(document(inputs, *operators, **more)), feeds


def compute(engine, arrays, *operators, **more):
    outputs = engine.compute_once(*graph_on(arrays, *operators, **more))
    return {name: tensor.array for name, tensor in outputs.items()}
