"""Describes a model's inputs and outputs as its file declares them, as ONNX Runtime does."""

from collections.abc import Mapping
from typing import Any

import onnx

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.importer.inputs import declared_sizes


def _port(info: onnx.ValueInfoProto) -> dict[str, Any]:
    tensor = info.type.tensor_type
    is_known = tensor.elem_type in onnx.helper.get_all_tensor_dtypes()
    return {
        "name": info.name,
        "dataType": onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
        if is_known
        else None,
        "shape": declared_sizes(info, {}) if tensor.HasField("shape") else None,
    }


def declared_ports(graph: onnx.GraphProto) -> dict[str, Any]:
    """Describe the inputs and outputs, leaving out inputs that have an initializer."""
    constants = {x.name for x in graph.initializer}
    constants |= {x.values.name for x in graph.sparse_initializer}
    return {
        "inputs": [_port(info) for info in graph.input if info.name not in constants],
        "outputs": [_port(info) for info in graph.output],
    }


def give_ranks(graph: onnx.GraphProto, ranks: Mapping[str, int]) -> None:
    """Give a rank to inputs that declare none, with every dimension open."""
    types = {info.name: info.type.tensor_type for info in graph.input}
    for name, rank in ranks.items():
        if name not in types or types[name].HasField("shape"):
            raise InvalidError(f"the model has no input {shown(name)} that lacks a rank")
        types[name].shape.CopyFrom(onnx.TensorShapeProto(dim=[{}] * rank))
