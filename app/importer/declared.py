"""Describes a model's inputs and outputs as its file declares them, as ONNX Runtime does."""

from collections.abc import Mapping
from typing import Any

import onnx

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.graph.model import axis_name

DeclaredShape = list[int | str]
# What exporters write for a size that has no name.
_PLACEHOLDERS = {"", "-1", "none", "null", "unk", "unknown"}
_MOST_METADATA = 1 << 20  # bytes
_FIRST_IR_WITH_DEFAULTS = 4  # before it, every initializer had to be listed as an input


def declared_sizes(info: onnx.ValueInfoProto, dimensions: Mapping[str, int]) -> DeclaredShape:
    """Return each dimension's size, or else its name. An unnamed one is called INPUT:AXIS.

    `dimensions` fixes sizes by their names, and a single axis by INPUT:AXIS.
    """
    sizes: DeclaredShape = []
    for axis, size in enumerate(info.type.tensor_type.shape.dim):
        own, name = axis_name(info.name, axis), size.dim_param
        if size.HasField("dim_value") and size.dim_value >= 0:
            sizes.append(size.dim_value)
        else:
            shown_as = own if name.strip("?").lower() in _PLACEHOLDERS else name
            sizes.append(dimensions.get(own, dimensions.get(name, shown_as)))
    return sizes


def declared_defaults(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    """Return the initializers that a call may override, since they are inputs too."""
    inputs = {x.name for x in model.graph.input if model.ir_version >= _FIRST_IR_WITH_DEFAULTS}
    return {x.name: x for x in model.graph.initializer if x.name in inputs}


def declared_metadata(model: onnx.ModelProto) -> dict[str, str]:
    """Return the model's `metadata_props`, as far as they are text and fit a bundle's header."""
    metadata, room = {}, _MOST_METADATA
    for entry in model.metadata_props:
        is_text = isinstance(entry.key, str) and isinstance(entry.value, str)  # or else not UTF-8
        if is_text and entry.ByteSize() <= room:
            metadata[entry.key], room = entry.value, room - entry.ByteSize()
    return metadata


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


def declared_ports(model: onnx.ModelProto) -> dict[str, Any]:
    """Describe the inputs and outputs. Inputs that have a default are listed apart."""
    graph, defaults = model.graph, declared_defaults(model)
    optional = [_port(info) for info in graph.input if info.name in defaults]
    constants = {x.name for x in graph.initializer}
    constants |= {x.values.name for x in graph.sparse_initializer}
    return {
        "inputs": [_port(info) for info in graph.input if info.name not in constants],
        **({"optionalInputs": optional} if optional else {}),
        "outputs": [_port(info) for info in graph.output],
    }


def give_ranks(graph: onnx.GraphProto, ranks: Mapping[str, int]) -> None:
    """Give a rank to inputs that declare none, with every dimension open."""
    types = {info.name: info.type.tensor_type for info in graph.input}
    for name, rank in ranks.items():
        if name not in types or types[name].HasField("shape"):
            raise InvalidError(f"the model has no input {shown(name)} that lacks a rank")
        types[name].shape.CopyFrom(onnx.TensorShapeProto(dim=[{}] * rank))
