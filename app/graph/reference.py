"""A graph evaluated by the NumPy reference: the oracle for tests, never a compute result."""

from collections.abc import Mapping

import numpy as np

from webnn_server.app.graph.model import Graph, as_list
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import Array, DataType
from webnn_server.ops.unary import saturate


def _rounded(result: Array, data_type: DataType) -> Tensor:
    result = np.asarray(result)
    if result.dtype.kind == "f" and not data_type.is_float:
        return Tensor(data_type, saturate(result, data_type))
    return Tensor(data_type, result.astype(data_type.numpy))


def evaluate(graph: Graph, feeds: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each operator works in float64, and its results are rounded to their own type."""
    known = {**graph.constants, **feeds}

    def operand(name: str) -> Array:
        tensor = known[name]
        return tensor.array.astype(np.float64) if tensor.data_type.is_float else tensor.array

    with np.errstate(all="ignore"):
        for _, node in graph.live_nodes():
            results = as_list(node.operator.reference(**node.arguments(operand)))
            for name, result in zip(node.outputs, results, strict=False):
                known[name] = _rounded(result, graph.descriptors[name].data_type)
    return {name: known[name] for name in graph.outputs}
