"""An ONNX model to a checked WebNN graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from webnn_server.app.errors import InvalidError, UnreadableError, shown
from webnn_server.app.graph.check import MAX_NAMED_DIMENSIONS
from webnn_server.app.graph.model import Graph
from webnn_server.app.importer import standard
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.problems import UNSUPPORTED
from webnn_server.app.importer.values import OnnxValue, UnsupportedError, require
from webnn_server.app.importer.walk import Scope, Walk
from webnn_server.ops.parameters import MAX_DIMENSION_NAME

Track = Callable[[Sequence[onnx.NodeProto]], Iterable[onnx.NodeProto]]


def load_model(path: Path) -> onnx.ModelProto:
    """External data stays on disk until the conversion reads it."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise UnreadableError(f"cannot read {path}: {error.strerror}") from None
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise UnreadableError(f"{path} is not an ONNX model, or it is cut short")
    return model


def _sizes(info: onnx.ValueInfoProto) -> list[int | str]:
    """Each dimension's size, or else its name. One without a name is called INPUT:AXIS."""
    return [
        size.dim_value
        if size.HasField("dim_value") and size.dim_value >= 0
        else size.dim_param if size.dim_param.strip("?") else f"{info.name}:{axis}"
        for axis, size in enumerate(info.type.tensor_type.shape.dim)
    ]  # fmt: skip


def _input(walk: Walk, info: onnx.ValueInfoProto, dimensions: Mapping[str, int]) -> OnnxValue:
    tensor = info.type.tensor_type
    require(tensor.elem_type, "WebNN takes only tensors, not sequences, maps or optionals")
    require(tensor.HasField("shape"), "the model does not declare its rank")
    sizes = [dimensions.get(size, size) if isinstance(size, str) else size for size in _sizes(info)]
    sizing = walk.draft.sizing
    shape = tuple(sizing.named(size) if isinstance(size, str) else size for size in sizes)
    for name in {size for size in sizes if isinstance(size, str)}:
        if len(name) > MAX_DIMENSION_NAME:
            walk.problems.add_open([name], f"a name may have {MAX_DIMENSION_NAME} characters")
        elif len(sizing.names) > MAX_NAMED_DIMENSIONS:
            walk.problems.add_open([name], f"a graph may have {MAX_NAMED_DIMENSIONS} open ones")
    return walk.draft.input(info.name, standard.numpy_type(tensor.elem_type), shape)


def _check_dimensions(inputs: list[onnx.ValueInfoProto], dimensions: Mapping[str, int]) -> None:
    names = dict.fromkeys(size for info in inputs for size in _sizes(info) if isinstance(size, str))
    if unknown := [shown(name) for name in dimensions if name not in names]:
        known = f"it has {', '.join(map(shown, names))}" if names else "all its sizes are fixed"
        raise InvalidError(f"the model's inputs have no dimension {', '.join(unknown)}; {known}")


def convert_model(
    model: onnx.ModelProto, dimensions: Mapping[str, int], folder: Path, track: Track = iter
) -> Graph:
    """`folder` holds the external data. `track` sees the nodes go by, to show progress."""
    graph, opsets = model.graph, standard.opsets_of(model)
    if opsets.get("", 0) > onnx.defs.onnx_opset_version():
        raise InvalidError(
            f"the model has opset {opsets['']}; export it with {onnx.defs.onnx_opset_version()} "
            "or lower, which is what the installed onnx package knows"
        )
    walk = Walk(model, folder, Draft(info.name for info in (*graph.input, *graph.output)))
    scope: Scope = {}
    walk.add_initializers(graph, scope)
    inputs = [info for info in graph.input if info.name not in scope]
    _check_dimensions(inputs, dimensions)
    for info in inputs:
        try:
            scope[info.name] = _input(walk, info, dimensions)
        except (UnsupportedError, InvalidError) as error:
            walk.problems.add(UNSUPPORTED, f"input: {error}", shown(info.name))
            scope[info.name] = None
    for node in track(_needed_nodes(graph)):
        walk.add_node(node, scope, opsets)

    outputs: dict[str, OnnxValue] = {}
    for name in (info.name for info in graph.output):
        try:
            require(name in scope, "no node gives it")
            require(all(name != info.name for info in inputs), "it has the name of an input")
            if value := scope[name]:
                walk.draft.label = name
                outputs[name] = walk.draft.as_result(value, outputs.values())
        except (UnsupportedError, InvalidError) as error:
            walk.problems.add(UNSUPPORTED, f"output: {error}", shown(name))
    walk.problems.raise_any()
    return walk.draft.finish(outputs)


def _names_read(node: onnx.NodeProto) -> Iterable[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (info.name for info in attribute.g.output)
        for inner in attribute.g.node:
            yield from _names_read(inner)


def _needed_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """A node that no output depends on need not be supported."""
    needed, nodes = {info.name for info in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, _names_read(node)))
            nodes.append(node)
    return nodes[::-1]
