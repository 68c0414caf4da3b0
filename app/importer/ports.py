"""Turns a model's sequence and optional inputs and outputs into tensors, which a graph needs.

A sequence NAME becomes NAME.0, NAME.1 and so on. An optional is its value.
"""

from dataclasses import replace

import onnx
from onnx import helper

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.containers import Maybe, TensorSequence
from webnn_server.app.importer.converters.sequences import present_value
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.problems import Problems
from webnn_server.app.importer.values import OnnxValue, require
from webnn_server.ops.sizes import is_fixed

MAX_ELEMENTS = 256


def _element_inputs(name: str, element: onnx.TypeProto, count: int) -> list[onnx.ValueInfoProto]:
    if count > MAX_ELEMENTS:
        raise InvalidError(f"the input {shown(name)} may have at most {MAX_ELEMENTS} elements")
    inputs = [helper.make_value_info(f"{name}.{at}", element) for at in range(count)]
    for size in (size for info in inputs for size in info.type.tensor_type.shape.dim):
        size.ClearField("dim_param")  # each element has sizes of its own
    return inputs


def with_tensor_inputs(model: onnx.ModelProto, choices: Choices) -> tuple[onnx.ModelProto, Choices]:
    """Return a model whose first nodes build such inputs from tensors, and the remaining choices.

    `--dim NAME:length=N` gives a sequence's length, and `--dim NAME:present=0` empties an optional.
    """
    kinds = {info.type.WhichOneof("value") for info in model.graph.input}
    if kinds.isdisjoint(("sequence_type", "optional_type")):
        return model, choices
    dimensions, problems = dict(choices.dimensions), Problems()
    inputs, nodes = [], []
    for info in model.graph.input:
        name, kind = info.name, info.type
        if kind.HasField("optional_type"):
            kind = kind.optional_type.elem_type
            if not dimensions.pop(f"{name}:present", 1):
                nodes.append(helper.make_node("Optional", [], [name]))
                continue
        if not kind.HasField("sequence_type"):
            inputs.append(helper.make_value_info(name, kind))
            continue
        element, length = kind.sequence_type.elem_type, f"{name}:length"
        if length not in dimensions:
            problems.add_open([length], f"the sequence {shown(name)}")
        inputs += (items := _element_inputs(name, element, dimensions.pop(length, 0)))
        nodes.append(
            helper.make_node("SequenceConstruct", [x.name for x in items], [name])
            if items
            else helper.make_node("SequenceEmpty", [], [name], dtype=element.tensor_type.elem_type)
        )
    problems.raise_any()
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    del changed.graph.input[:]
    changed.graph.input.extend(inputs)
    changed.graph.node.extend(nodes)  # they are sorted later
    return changed, replace(choices, dimensions=dimensions)


def output_tensors(draft: Draft, name: str, value: OnnxValue) -> dict[str, OnnxValue]:
    """Return the tensors that stand for an output. A call that leaves it empty is refused."""
    if isinstance(value, Maybe):
        value = present_value(draft, value)
    if not isinstance(value, TensorSequence):
        return {name: value}
    advice = "fix that with --dim or --set, or join it with ConcatFromSequence"
    require(is_fixed(value.length), f"it is a sequence whose length varies; {advice}")
    require(0 < value.length <= MAX_ELEMENTS, f"it is a sequence of {value.length} elements")
    return {f"{name}.{at}": value.at(draft.sizes(at)) for at in range(value.length)}
