"""Adds a model's inputs to the draft: as operands, or as constants where `--set` gives a value."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import onnx

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.graph.check import MAX_NAMED_DIMENSIONS
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.importer import standard
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.origins import names_read
from webnn_server.app.importer.problems import UNSUPPORTED
from webnn_server.app.importer.values import OnnxValue, UnsupportedError, require, webnn_type
from webnn_server.app.importer.walk import Scope, Walk
from webnn_server.ops.parameters import MAX_DIMENSION_NAME
from webnn_server.ops.tensor import Array, Descriptor

DeclaredShape = list[int | str]


def declared_sizes(info: onnx.ValueInfoProto, dimensions: Mapping[str, int]) -> DeclaredShape:
    """Return each dimension's size, or else its name. An unnamed one is called INPUT:AXIS."""
    declared = [
        size.dim_value
        if size.HasField("dim_value") and size.dim_value >= 0
        else size.dim_param if size.dim_param.strip("?") else f"{info.name}:{axis}"
        for axis, size in enumerate(info.type.tensor_type.shape.dim)
    ]  # fmt: skip
    return [dimensions.get(size, size) if isinstance(size, str) else size for size in declared]


def _sides_reading(graph: onnx.GraphProto, flags: Container[str]) -> dict[str, set[object]]:
    """Map each tensor to the sides that read it, of the `If` nodes on one of `flags`.

    None stands for a reader outside those sides.
    """
    sides: dict[str, set[object]] = defaultdict(set)
    for node in graph.node:
        flag = node.input[0] if node.op_type == "If" and node.input else ""
        for side in node.attribute if flag in flags else ():
            for name in names_read(onnx.NodeProto(attribute=[side])):
                sides[name].add((flag, side.name))
        for name in node.input if flag in flags else names_read(node):
            sides[name].add(None)
    return sides


def _separate_by_side(
    graph: onnx.GraphProto, declared: Mapping[str, DeclaredShape]
) -> dict[str, DeclaredShape]:
    """Rename dimensions, so that inputs of different sides of an `If` share only the batch.

    Callers give a placeholder of any size for an input that only the other side reads.
    """
    sides, separated = _sides_reading(graph, declared), {}
    own = {name: sides[name].pop() if len(sides[name]) == 1 else None for name in declared}
    batches = {sizes[0] for sizes in declared.values() if sizes}
    spellings: dict[str, dict[object, str]] = defaultdict(dict)
    for name in sorted(declared, key=lambda name: own[name] is not None):
        separated[name] = sizes = list(declared[name])
        for axis, size in enumerate(sizes):
            if isinstance(size, str) and size not in batches:
                by_side = spellings[size]
                sizes[axis] = by_side.setdefault(own[name], f"{name}:{axis}" if by_side else size)
    return separated


def _dtype(info: onnx.ValueInfoProto) -> np.dtype[Any]:
    element_type = info.type.tensor_type.elem_type
    require(element_type, "WebNN takes only tensors, not sequences, maps or optionals")
    return standard.numpy_type(element_type)


def _operand(walk: Walk, info: onnx.ValueInfoProto, sizes: DeclaredShape) -> OnnxValue:
    dtype, sizing = _dtype(info), walk.draft.sizing
    require(info.type.tensor_type.HasField("shape"), "the model does not declare its rank")
    shape = tuple(sizing.named(size) if isinstance(size, str) else size for size in sizes)
    for name in {size for size in sizes if isinstance(size, str)}:
        if len(name) > MAX_DIMENSION_NAME:
            walk.problems.add_open([name], f"a name may have {MAX_DIMENSION_NAME} characters")
        elif len(sizing.names) > MAX_NAMED_DIMENSIONS:
            walk.problems.add_open([name], f"a graph may have {MAX_NAMED_DIMENSIONS} open ones")
    return walk.draft.input(info.name, dtype, shape)


def _list_shape(data: Any, sizes: DeclaredShape) -> tuple[int, ...]:
    """Return the shape of a `--set` list. A flat one fits any rank with at most one open size."""
    shape = []
    while isinstance(data, list):
        shape.append(len(data))
        data = data[0] if data else None
    if len(shape) > 1 or sum(isinstance(size, str) for size in sizes) > 1:
        return tuple(shape)
    rest = math.prod(size for size in sizes if isinstance(size, int))
    return tuple(shape[0] // (rest or 1) if isinstance(size, str) else size for size in sizes)


def _constant_from_set(info: onnx.ValueInfoProto, data: Any, dimensions: dict[str, int]) -> Array:
    """Convert a `--set` value to an array of the input's type.

    A list also fixes the input's open sizes, in `dimensions`. A single number stays a scalar.
    """
    sizes = declared_sizes(info, dimensions)
    shape: tuple[int, ...] = ()
    try:
        if isinstance(data, list):
            has_rank = info.type.tensor_type.HasField("shape")
            shape = _list_shape(data, sizes if has_rank else [info.name])
            fits = len(shape) == len(sizes) and all(
                n == (dimensions.setdefault(size, n) if isinstance(size, str) else size)
                for n, size in zip(shape, sizes, strict=True)
            )
            require(fits or not has_rank, f"its shape is {sizes}, and the list's is {list(shape)}")
        array = Tensor.from_json(Descriptor(webnn_type(_dtype(info)), shape), data).array
        require(_dtype(info).kind != "b" or (array <= 1).all(), "it takes only true and false")
    except (UnsupportedError, InvalidError) as error:
        raise InvalidError(f"--set cannot give {shown(info.name)} that value: {error}") from None
    return array.astype(_dtype(info))


def _filled(
    walk: Walk, info: onnx.ValueInfoProto, element: Array, sizes: DeclaredShape
) -> OnnxValue:
    """Fill an input with one number. Its open dimensions take their sizes from other inputs."""
    sizing = walk.draft.sizing
    if unknown := [size for size in sizes if isinstance(size, str) and size not in sizing.names]:
        walk.problems.add_open(unknown, f"--set {shown(info.name)}")
    shape = tuple(sizing.named(size) if isinstance(size, str) else size for size in sizes)
    if unknown:
        return walk.draft.stand_in(element.dtype, shape)
    return walk.draft.filled(element, shape)


def _check_names(kind: str, given: Mapping[str, Any], known: list[str], if_none: str) -> None:
    if unknown := [shown(name) for name in given if name not in known]:
        listed = f"it has {', '.join(map(shown, dict.fromkeys(known)))}" if known else if_none
        raise InvalidError(f"{kind} {', '.join(unknown)}; {listed}")


def add_inputs(
    walk: Walk, graph: onnx.GraphProto, scope: Scope, choices: Choices, needed: Container[str]
) -> None:
    """Put the model's inputs in `scope`, which already has the initializers.

    An input that has an initializer is a constant, which `--set` may replace.
    """
    _check_names(
        "the model has no input", choices.values, [i.name for i in graph.input], "it has none"
    )
    inputs = [info for info in graph.input if info.name not in scope or info.name in choices.values]
    declared = {info.name: declared_sizes(info, {}) for info in inputs}
    fed = _separate_by_side(graph, {x: declared[x] for x in declared if x not in choices.values})
    shapes = (*declared.values(), *fed.values())
    names = [size for shape in shapes for size in shape if isinstance(size, str)]
    _check_names(
        "the model's inputs have no dimension", choices.dimensions, names, "all its sizes are fixed"
    )
    dimensions = dict(choices.dimensions)
    arrays = {
        info.name: _constant_from_set(info, choices.values[info.name], dimensions)
        for info in inputs
        if info.name in choices.values
    }
    for info in sorted(inputs, key=lambda info: info.name in arrays):
        sizes, array = declared_sizes(info, dimensions), arrays.get(info.name)
        # `--dim` may name a separated dimension, or the declared one that it came from.
        for axis, size in enumerate(fed.get(info.name, ())):
            if isinstance(size, str) and (size in dimensions or isinstance(sizes[axis], str)):
                sizes[axis] = dimensions.get(size, size)
        walk.draft.label = info.name
        try:
            if array is None:
                scope[info.name] = _operand(walk, info, sizes)
            elif array.ndim:
                scope[info.name] = walk.draft.constant(array)
            else:
                scope[info.name] = _filled(walk, info, array, sizes)
        except (UnsupportedError, InvalidError) as error:
            if info.name in needed or not choices.results:
                walk.problems.add(UNSUPPORTED, f"input: {error}", shown(info.name))
            scope[info.name] = None
        if array is None:
            walk.origins.add_input(info.name, scope[info.name])
