"""Asks ONNX's own libraries to upgrade, inline, infer or evaluate a node.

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
# A node's inputs or outputs. None stands for one that is absent, or that a problem has hidden.
NodeValues = Sequence[OnnxValue | None]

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


def _opset_ids(opsets: Opsets) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid(domain, version) for domain, version in opsets.items()]


def _single_node_model(node: onnx.NodeProto, inputs: NodeValues, opsets: Opsets) -> onnx.ModelProto:
    """Wrap a node in a model. Operands are named by position, so equal nodes give equal models."""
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
    return helper.make_model(graph, opset_imports=_opset_ids(opsets))


def _is_withdrawn(schema: onnx.defs.OpSchema) -> bool:
    """Return whether this is opset 18's GroupNormalization, which ONNX cannot upgrade or infer."""
    return schema.name == "GroupNormalization" and schema.deprecated


def is_outdated(schema: onnx.defs.OpSchema, opsets: Opsets) -> bool:
    """Return whether the operator has changed between the model's opset and `BASE_OPSET`."""
    if _is_withdrawn(schema):
        return False
    return opsets[""] < BASE_OPSET and (
        schema.since_version != onnx.defs.get_schema(schema.name, BASE_OPSET).since_version
    )


@lru_cache(maxsize=4096)
def _upgrade_serialized(model: bytes) -> onnx.GraphProto:
    old = onnx.load_from_string(model)
    # Opset 13 dropped this mode of Resize, so ONNX will not upgrade it. Our converter has it.
    dropped = [x for x in old.graph.node[0].attribute if x.s == b"tf_half_pixel_for_nn"]
    for attribute in dropped:
        attribute.s = b"half_pixel"
    graph = version_converter.convert_version(old, BASE_OPSET).graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if dropped and attribute.name == "coordinate_transformation_mode":
            attribute.s = b"tf_half_pixel_for_nn"
        if attribute.name == "nearest_mode" and old.opset_import[0].version < 11:
            attribute.s = OLD_ROUNDING.encode()  # the conversion always rounds down
    return graph


def upgrade(node: onnx.NodeProto, inputs: NodeValues, opsets: Opsets) -> onnx.GraphProto:
    """Return a graph in `BASE_OPSET` that computes the same as the node."""
    try:
        return _upgrade_serialized(
            _single_node_model(node, inputs, {"": opsets[""]}).SerializeToString()
        )
    except (RuntimeError, version_converter.ConvertError, shape_inference.InferenceError) as error:
        raise UnsupportedError(f"ONNX cannot convert it from opset {opsets['']}: {error}") from None


def inline(
    node: onnx.NodeProto, inputs: NodeValues, opsets: Opsets, local: onnx.FunctionProto | None
) -> onnx.GraphProto:
    """Return the body of the function that a node calls, with the call's attributes filled in.

    `local` is the model's own definition of it. Without one, the standard's is used.
    """
    model = _single_node_model(node, inputs, opsets)
    (call,) = model.graph.node
    if local:
        model.functions.append(local)
        # ONNX's inliner ignores a function's defaults. Calls in its body come back here in turn.
        given = {attribute.name for attribute in call.attribute}
        call.attribute.extend(x for x in local.attribute_proto if x.name not in given)
    called = [(call.domain, call.op_type)]
    try:
        body = inliner.inline_selected_functions(model, called, inline_schema_functions=not local)
    except (RuntimeError, onnx.checker.ValidationError, shape_inference.InferenceError) as error:
        raise UnsupportedError(f"ONNX cannot expand it: {error}") from None
    if any((domain_of(inner.domain), inner.op_type) in called for inner in body.graph.node):
        raise UnsupportedError("ONNX has no expansion for this use of it")
    return body.graph


def infer(
    schema: onnx.defs.OpSchema, node: onnx.NodeProto, inputs: NodeValues, opsets: Opsets
) -> tuple[list[np.dtype[Any] | None], list[Shape | None]]:
    """Return the type and the shape of each output, with None where ONNX cannot tell."""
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
        found = shape_inference.infer_node_outputs(
            schema, node, types, data, None, _opset_ids(opsets)
        )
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


def evaluate(node: onnx.NodeProto, inputs: NodeValues, opsets: Opsets) -> list[Array | None]:
    """Compute the outputs of a node whose inputs are all constants."""
    model = _single_node_model(node, inputs, opsets)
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
