"""Adds a model's inputs to the draft: as operands, or as constants where `--set` gives a value."""

import math
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np
import onnx

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.graph.check import MAX_NAMED_DIMENSIONS
from webnn_server.app.graph.model import axis_name
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.importer import standard
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.declared import DeclaredShape, declared_sizes
from webnn_server.app.importer.leeway import Leeway
from webnn_server.app.importer.problems import UNSUPPORTED
from webnn_server.app.importer.values import OnnxValue, UnsupportedError, require, webnn_type
from webnn_server.app.importer.walk import Scope, Walk
from webnn_server.ops.parameters import MAX_DIMENSION_NAME
from webnn_server.ops.tensor import Array, Descriptor


def _dtype(info: onnx.ValueInfoProto) -> np.dtype[Any]:
    element_type = info.type.tensor_type.elem_type
    require(element_type, "it must be a tensor, or a sequence or optional of tensors")
    return standard.numpy_type(element_type)


def _operand(
    walk: Walk, info: onnx.ValueInfoProto, sizes: DeclaredShape, hints: Mapping[str, str]
) -> OnnxValue:
    dtype, sizing = _dtype(info), walk.draft.sizing
    require(info.type.tensor_type.HasField("shape"), "the model does not declare its rank")
    shape = tuple(sizing.named(size) if isinstance(size, str) else size for size in sizes)
    for name in {size for size in sizes if isinstance(size, str)}.difference(hints):
        if len(name) > MAX_DIMENSION_NAME:
            walk.problems.add_open([name], f"a name may have {MAX_DIMENSION_NAME} characters")
        elif len(sizing.names.difference(hints)) > MAX_NAMED_DIMENSIONS:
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


def _check_names(kind: str, given: Iterable[str], known: list[str], if_none: str) -> None:
    if unknown := [shown(name) for name in given if name not in known]:
        listed = f"it has {', '.join(map(shown, dict.fromkeys(known)))}" if known else if_none
        raise InvalidError(f"{kind} {', '.join(unknown)}; {listed}")


def _add_optional(walk: Walk, info: onnx.ValueInfoProto, scope: Scope) -> Array | None:
    """Put an operand in place of an input's default, and return that, if a call could give it."""
    default = scope[info.name]
    assert default and default.array is not None
    has_rank, shape = info.type.tensor_type.HasField("shape"), default.shape
    sizes = declared_sizes(info, {}) if has_rank else shape
    pairs = list(zip(sizes, shape, strict=False))
    fits = len(sizes) == len(shape) and all(isinstance(a, str) or a == b for a, b in pairs)
    if not fits or default.dtype.kind not in "biuf" or default.dtype == np.float64:
        return None
    named = walk.draft.sizing.named
    own = (named(axis_name(info.name, at)) if a != b else b for at, (a, b) in enumerate(pairs))
    scope[info.name] = walk.draft.input(info.name, default.dtype, tuple(own))
    walk.origins.add_input(info.name, scope[info.name])
    return default.array


def add_inputs(
    walk: Walk,
    graph: onnx.GraphProto,
    scope: Scope,
    choices: Choices,
    needed: Container[str],
    leeway: Leeway,
) -> dict[str, Array]:
    """Put the model's inputs in `scope`, which has the initializers, and return their defaults.

    An input that has an initializer is a constant, unless `leeway` keeps it optional.
    """
    _check_names(
        "the model has no input", choices.values, [i.name for i in graph.input], "it has none"
    )
    inputs = [info for info in graph.input if info.name not in scope or info.name in choices.values]
    names = [x for info in inputs for x in declared_sizes(info, {}) if isinstance(x, str)]
    other_names = {
        name
        for info in inputs
        for axis, size in enumerate(declared_sizes(info, {}))
        for name in (axis_name(info.name, axis), info.type.tensor_type.shape.dim[axis].dim_param)
        if isinstance(size, str)
    }
    unknown = [name for name in choices.dimensions if name not in other_names]
    _check_names("the model's inputs have no dimension", unknown, names, "all its sizes are fixed")
    dimensions = dict(choices.dimensions)
    arrays = {
        info.name: _constant_from_set(info, choices.values[info.name], dimensions)
        for info in inputs
        if info.name in choices.values
    }
    for info in sorted(inputs, key=lambda info: info.name in arrays):
        sizes, array = declared_sizes(info, dimensions), arrays.get(info.name)
        for axis, size in enumerate(sizes):
            if isinstance(size, str) and (own := axis_name(info.name, axis)) in leeway.hints:
                sizes[axis] = own
        walk.draft.label = info.name
        try:
            if array is None:
                scope[info.name] = _operand(walk, info, sizes, leeway.hints)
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
    optional = {x.name: x for x in graph.input if x.name in leeway.optional}
    defaults = {
        name: _add_optional(walk, info, scope)
        for name, info in optional.items()
        if name in needed or not choices.results
    }
    return {name: array for name, array in defaults.items() if array is not None}
