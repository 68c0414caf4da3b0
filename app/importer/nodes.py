"""Converts one node that has no subgraph: it folds the node, expands it, or calls its converter."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper
from pydantic.alias_generators import to_snake

from webnn_server.app.graph.model import as_list
from webnn_server.app.importer import standard
from webnn_server.app.importer.containers import typed_like
from webnn_server.app.importer.converters import CONVERTERS
from webnn_server.app.importer.dimensions import OpenDimensionError
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.files import TensorReader
from webnn_server.app.importer.folding import is_folded
from webnn_server.app.importer.origins import Origins
from webnn_server.app.importer.preconditions import state_preconditions
from webnn_server.app.importer.problems import why_unsupported
from webnn_server.app.importer.standard import NodeValues, Opsets
from webnn_server.app.importer.table import EXPANDED, Converter, Site
from webnn_server.app.importer.values import (
    DataDependentError,
    OnnxValue,
    UnsupportedError,
    require,
    webnn_type,
)
from webnn_server.ops.sizes import MAX_DIMENSION, is_fixed
from webnn_server.ops.tensor import Shape

_RANDOM = {"Bernoulli", "Dropout", "Multinomial"} | {
    f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")
}
# Converts a graph in place of a node, given the node's inputs.
Replace = Callable[[onnx.NodeProto, NodeValues, onnx.GraphProto, Opsets], NodeValues]


class Nodes:
    """Adds single nodes to a draft, and raises where it cannot."""

    def __init__(self, draft: Draft, read: TensorReader, origins: Origins, expand: Replace) -> None:
        self.draft, self._read, self.origins = draft, read, origins
        self._convert_replacement = expand

    def attributes(self, node: onnx.NodeProto) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
                return self._read(value)
            if isinstance(value, list):
                return [plain(item) for item in value]
            return value.decode(errors="replace") if isinstance(value, bytes) else value

        return {to_snake(a.name): plain(helper.get_attribute_value(a)) for a in node.attribute}

    def convert_standard(
        self, schema: onnx.defs.OpSchema, node: onnx.NodeProto, inputs: NodeValues, opsets: Opsets
    ) -> NodeValues:
        """Convert an operator of the standard, or only check it if a problem hides an input."""
        is_ready = has_all_inputs(node, inputs)
        is_known = is_ready and all(value.array is not None for value in inputs if value)
        is_constant = is_known and node.op_type not in _RANDOM
        if not is_constant:
            self._check_convertible(schema, node, inputs)
        if is_ready:
            return self._convert_ready(schema, node, inputs, opsets, is_constant)
        if node.op_type in CONVERTERS and not standard.is_outdated(schema, opsets):
            CONVERTERS[node.op_type].check_attributes(_attribute_names(node))
        return []

    def ask_for_sizes(self, values: NodeValues) -> None:
        """Raise `OpenDimensionError` if `--dim` would make constants of all these values."""
        deciders = [self.draft.deciders(x) for x in values if x and x.array is None]
        if deciders and all(deciders):
            raise OpenDimensionError(set().union(*deciders))

    def _check_convertible(
        self, schema: onnx.defs.OpSchema, node: onnx.NodeProto, inputs: NodeValues
    ) -> None:
        if schema.name in EXPANDED:
            return
        if schema.name not in CONVERTERS:
            self.ask_for_sizes(inputs)
            raise UnsupportedError(why_unsupported("", schema.name, is_standard=True))
        names = [each.name for each in schema.inputs]
        self._check_constant_inputs(CONVERTERS[schema.name], names, node, inputs)

    def _check_constant_inputs(
        self, converter: Converter, names: Sequence[str], node: onnx.NodeProto, inputs: NodeValues
    ) -> None:
        def is_missing(at: int) -> bool:
            if not (value := inputs[at]):
                return bool(self.origins.of([node.input[at]]))
            return value.array is None

        wanted = converter.fixed_places
        if places := [at for at in wanted if at < min(len(inputs), len(names)) and is_missing(at)]:
            if all(inputs[at] for at in places):
                self.ask_for_sizes([inputs[at] for at in places])
            raise DataDependentError(
                f"its input {' and '.join(names[at] for at in places)} must be a constant",
                (node.input[at] for at in places),
            )

    def convert_contrib(
        self, converter: Converter, node: onnx.NodeProto, inputs: NodeValues
    ) -> NodeValues:
        converter.check_signature(node.input, attributes := self.attributes(node))
        self._check_constant_inputs(converter, converter.input_names, node, inputs)
        if not has_all_inputs(node, inputs):
            return []
        count = max(len(converter.input_names), len(inputs) * converter.is_variadic)
        site = Site(self.draft, [None] * len(node.output), [None] * len(node.output))
        with self.draft.sharing():  # each layer of a model works out the same masks and positions
            results = converter(site, [*inputs, *[None] * count][:count], attributes)
        return self._check_results(node, as_list(results), site)

    def _convert_ready(
        self,
        schema: onnx.defs.OpSchema,
        node: onnx.NodeProto,
        inputs: NodeValues,
        opsets: Opsets,
        is_constant: bool,
    ) -> NodeValues:
        """Fold, expand or convert an up-to-date standard operator that has all its inputs."""
        if node.op_type == "Range":  # exporters, and ONNX's own functions, give it vectors of one
            inputs = [typed_like(x.reshape(), x) if x and x.is_single else x for x in inputs]
        if node.op_type == "STFT" and inputs and (signal := inputs[0]) and signal.rank == 2:
            real = typed_like(signal.reshape(*signal.shape, 1), signal)  # as PyTorch exports it
            inputs = [real, *inputs[1:]]
        sizes = tuple(size for value in inputs if value for size in value.shape)
        site = Site(self.draft, *standard.infer(schema, node, inputs, opsets), sizes)
        attributes = self.attributes(node)
        state_preconditions(site, node.op_type, inputs, attributes)
        if is_constant and is_folded(node.op_type, inputs, site):
            arrays = standard.evaluate(node, inputs, opsets)
            return [
                None if array is None else self.draft.constant(np.asarray(array, dtype))
                for array, dtype in zip(arrays, site.dtypes, strict=True)
            ]
        if node.op_type in EXPANDED:
            opsets = {**opsets, "": max(opsets[""], standard.BASE_OPSET)}
            return self._convert_replacement(
                node, inputs, standard.inline(node, inputs, opsets, None), opsets
            )
        if len(node.output) == 1 and is_fixed(*(shape := site.shapes[0] or ())) and 0 in shape:
            require(min(shape) == 0, f"its output's shape would be {list(shape)}")
            is_addressable = math.prod(filter(None, site.shape)) <= MAX_DIMENSION
            require(is_addressable, f"its output's shape {list(site.shape)} is too large")
            return [self.draft.constant(np.zeros(site.shape, site.dtype))]
        results = CONVERTERS[node.op_type](site, inputs, attributes)
        return self._check_results(node, as_list(results), site)

    def _check_results(
        self, node: onnx.NodeProto, results: Sequence[OnnxValue], site: Site
    ) -> NodeValues:
        """Check a converter's results against ONNX's inference, and give them ONNX's types."""
        for name in node.output[len(results) :]:
            require(
                not name,
                f"only its first {len(results)} of {len(node.output)} outputs can be computed",
            )
        checked = []
        for value, dtype, shape in zip(results, site.dtypes, site.shapes, strict=False):
            if dtype is not None:
                require(
                    (shape is None or _may_match(shape, value.shape))
                    and (dtype == value.dtype or webnn_type(dtype) == value.data_type),
                    f"WebNN gives {value.dtype} {value.shape} where ONNX has {dtype} {shape}",
                )
                if dtype != value.dtype:
                    array = None if value.array is None else value.array.astype(dtype)
                    value = replace(value, dtype=dtype, array=array)
            checked.append(value)
        return checked


def _attribute_names(node: onnx.NodeProto) -> list[str]:
    return [to_snake(attribute.name) for attribute in node.attribute]


def has_all_inputs(node: onnx.NodeProto, inputs: NodeValues) -> bool:
    return all(value or not name for name, value in zip(node.input, inputs, strict=True))


def _may_match(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(m == n for m, n in zip(a, b, strict=True) if is_fixed(m, n))
