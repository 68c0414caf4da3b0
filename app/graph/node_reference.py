"""One operator evaluated by the NumPy reference."""

from collections.abc import Callable, Mapping

import numpy as np

from webnn_server.app.graph.model import Node, as_list
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import Array, DataType, Descriptor
from webnn_server.ops.unary import saturate


def _rounded(result: Array, data_type: DataType) -> Tensor:
    result = np.asarray(result)
    if result.dtype.kind == "f" and not data_type.is_float:
        return Tensor(data_type, saturate(result, data_type))
    return Tensor(data_type, result.astype(data_type.numpy))


def evaluate_node(
    node: Node, look_up: Callable[[str], Tensor], descriptors: Mapping[str, Descriptor]
) -> list[Tensor]:
    """Compute a node's results in float64, and round each to its own type."""

    def operand(name: str) -> Array:
        tensor = look_up(name)
        return tensor.array.astype(np.float64) if tensor.data_type.is_float else tensor.array

    with np.errstate(all="ignore"):
        results = as_list(node.operator.reference(**node.arguments(operand)))
        named = zip(node.outputs, results, strict=False)
        return [_rounded(result, descriptors[name].data_type) for name, result in named]
