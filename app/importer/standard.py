"""What ONNX's own libraries say about one node: its newer form, its body, its types, its value.

They get one node at a time, so they never copy the weights, and a failure names its node.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner, numpy_helper, shape_inference, version_converter
from onnx.reference import ReferenceEvaluator

from webnn_server.app.importer.values import InvalidNodeError, OnnxValue, UnsupportedError, require
from webnn_server.ops.sizes import is_fixed
from webnn_server.ops.tensor import Array, Shape

Opsets = Mapping[str, int]
Inputs = Sequence[OnnxValue | None]

# Converters are written for this opset. Later ones only add types, attributes and operators.
BASE_OPSET = 22
# Shape inference reads only short constants: shapes, axes and scales.
INFERENCE_DATA_SIZE = 1024
# How ONNX Runtime finds the nearest element before opset 11: up when shrinking, otherwise down.
OLD_ROUNDING = "simple"


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in owner.opset_import}


def schema_of(node: onnx.NodeProto, opsets: Opsets) -> onnx.defs.OpSchema | None:
    if domain_of(node.domain) or not onnx.defs.has(node.op_type, opsets.get("", 0)):
        return None
    return onnx.defs.get_schema(node.op_type, opsets[""])


def numpy_type(element_type: int) -> np.dtype[Any]:
    known = element_type in helper.get_all_tensor_dtypes()
    require(known, f"this version of ONNX has no element type {element_type}")
    return helper.tensor_dtype_to_np_dtype(element_type)


def _type_of(value: OnnxValue) -> onnx.TypeProto:
    shape = [size if is_fixed(size) else repr(size) for size in value.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def _ids(opsets: Opsets) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid(domain, version) for domain, version in opsets.items()]


def _alone(node: onnx.NodeProto, inputs: Inputs, opsets: Opsets) -> onnx.ModelProto:
    """A model of just this node. Its operands are named by place, so like nodes give one model."""
    ins = [f"in{at}" if value else "" for at, value in enumerate(inputs)]
    outs = [f"out{at}" if name else "" for at, name in enumerate(node.output)]
    copy = helper.make_node(
        node.op_type, ins, outs, domain=domain_of(node.domain), overload=node.overload
    )
    copy.attribute.extend(node.attribute)
    graph = helper.make_graph(
        [copy],
        "node",
        [helper.make_value_info(n, _type_of(x)) for n, x in zip(ins, inputs, strict=True) if x],
        [helper.make_empty_tensor_value_info(name) for name in outs if name],
    )
    return helper.make_model(graph, opset_imports=_ids(opsets))


def _is_withdrawn(schema: onnx.defs.OpSchema) -> bool:
    """ONNX neither converts nor infers this form, which is still found in models of opset 18."""
    return schema.name == "GroupNormalization" and schema.deprecated


def is_outdated(schema: onnx.defs.OpSchema, opsets: Opsets) -> bool:
    if _is_withdrawn(schema):
        return False
    return opsets[""] < BASE_OPSET and (
        schema.since_version != onnx.defs.get_schema(schema.name, BASE_OPSET).since_version
    )


@lru_cache(maxsize=4096)
def _upgraded(model: bytes) -> onnx.GraphProto:
    old = onnx.load_from_string(model)
    graph = version_converter.convert_version(old, BASE_OPSET).graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.name == "nearest_mode" and old.opset_import[0].version < 11:
            attribute.s = OLD_ROUNDING.encode()  # the conversion always rounds down
    return graph


def upgrade(node: onnx.NodeProto, inputs: Inputs, opsets: Opsets) -> onnx.GraphProto:
    """The node as a graph in `BASE_OPSET`."""
    try:
        return _upgraded(_alone(node, inputs, {"": opsets[""]}).SerializeToString())
    except (RuntimeError, version_converter.ConvertError, shape_inference.InferenceError) as error:
        raise UnsupportedError(f"ONNX cannot convert it from opset {opsets['']}: {error}") from None


def inline(
    node: onnx.NodeProto, inputs: Inputs, opsets: Opsets, local: onnx.FunctionProto | None
) -> onnx.GraphProto:
    """The body of a function: the model's own `local` one, or else the standard's."""
    model = _alone(node, inputs, opsets)
    model.functions.extend([local] if local else [])
    called = [(domain_of(node.domain), node.op_type)]
    try:
        body = inliner.inline_selected_functions(model, called, inline_schema_functions=not local)
    except (RuntimeError, onnx.checker.ValidationError, shape_inference.InferenceError) as error:
        raise UnsupportedError(f"ONNX cannot expand it: {error}") from None
    if any((domain_of(inner.domain), inner.op_type) in called for inner in body.graph.node):
        raise UnsupportedError("ONNX has no expansion for this use of it")
    return body.graph


def infer(
    schema: onnx.defs.OpSchema, node: onnx.NodeProto, inputs: Inputs, opsets: Opsets
) -> tuple[list[np.dtype[Any] | None], list[Shape | None]]:
    """The type and the shape of each output, where ONNX can tell."""
    if _is_withdrawn(schema) and inputs and (first := inputs[0]):
        return [first.dtype], [first.shape]
    given = {name: value for name, value in zip(node.input, inputs, strict=True) if value}
    data = {
        name: numpy_helper.from_array(value.array)
        for name, value in given.items()
        if value.array is not None and value.size <= INFERENCE_DATA_SIZE
    }
    types = {name: _type_of(value) for name, value in given.items()}
    try:
        found = shape_inference.infer_node_outputs(schema, node, types, data, None, _ids(opsets))
    except (onnx.checker.ValidationError, shape_inference.InferenceError, ValueError) as error:
        raise InvalidNodeError(f"ONNX finds it invalid: {error}") from None
    tensors = [found.get(name, onnx.TypeProto()).tensor_type for name in node.output]
    named = {repr(n): n for value in given.values() for n in value.shape if not is_fixed(n)}

    def shape_of(tensor: onnx.TypeProto.Tensor) -> Shape | None:
        sizes = tensor.shape.dim
        if tensor.HasField("shape") and all(
            n.HasField("dim_value") or n.dim_param in named for n in sizes
        ):
            return tuple(named.get(n.dim_param, n.dim_value) for n in sizes)
        return None

    return (
        [numpy_type(tensor.elem_type) if tensor.elem_type else None for tensor in tensors],
        [shape_of(tensor) for tensor in tensors],
    )


def evaluate(node: onnx.NodeProto, inputs: Inputs, opsets: Opsets) -> list[Array | None]:
    """The outputs of a node whose inputs are all known."""
    model = _alone(node, inputs, opsets)
    feeds = {f"in{at}": value.array for at, value in enumerate(inputs) if value}
    try:
        with np.errstate(all="ignore"):
            results = list(ReferenceEvaluator(model).run(None, feeds))
    except MemoryError:
        raise
    except Exception as error:  # each operator's implementation raises what it likes
        raise UnsupportedError(f"ONNX cannot evaluate it: {error}") from None
    if not all(isinstance(result, np.ndarray | np.generic) for result in results):
        raise UnsupportedError("WebNN has only tensors, not sequences or optionals")
    return [np.asarray(results.pop(0)) if name else None for name in node.output]
