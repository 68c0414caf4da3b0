"""Lets a converter that knows only WebNN's types serve the types that are carried in those."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from webnn_server.app.importer.element_types import (
    BFLOAT16,
    Conversion,
    allow_float32,
    converted,
    fits_float32,
)
from webnn_server.app.importer.values import Float64Source, OnnxValue, is_carried, webnn_type

Inputs = Sequence[OnnxValue | None]
Types = Sequence[np.dtype[Any] | None]
# A converter, as a function of the inputs, the outputs' types and the attributes.
Convert = Callable[[Inputs, Types, Mapping[str, Any]], list[OnnxValue]]

# Unless they have a `reduction`, these give only zeros, sizes and their inputs' own elements.
MOVING_OPERATORS = frozenset(
    """
    Compress Concat ConstantOfShape DepthToSpace Dropout Expand EyeLike Flatten Gather
    GatherElements GatherND Identity Pad Reshape ReverseSequence ScatterElements ScatterND Shape
    Size Slice SpaceToDepth Split Squeeze TensorScatter Tile Transpose Trilu Unsqueeze Where
    """.split()  # noqa: SIM905
)


def _is_float64(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and dtype == np.float64


def _carrier_type(dtype: np.dtype[Any] | None) -> np.dtype[Any] | None:
    return webnn_type(dtype).numpy if dtype is not None and is_carried(dtype) else dtype


def _retyped(value: OnnxValue, dtype: np.dtype[Any]) -> OnnxValue:
    """Give a carrier the type that it carries, without rounding its elements."""
    array = None if value.array is None else value.array.astype(dtype)
    return replace(value, dtype=dtype, array=array, as_output=None)


def _moved_float64(
    convert: Convert, inputs: Inputs, dtypes: Types, attributes: Mapping[str, Any]
) -> list[Float64Source]:
    """Describe the float64 results of a node that only moves elements.

    Casting commutes with moving, so an exact cast of a result is the same node on cast inputs.
    """
    arrays = {name: x for name, x in attributes.items() if isinstance(x, np.ndarray)}
    draft = next(filter(None, inputs)).draft
    tensors = {name: draft.constant(array) for name, array in arrays.items()}
    sources = [x for x in (*inputs, *tensors.values()) if x and _is_float64(x.dtype)]

    @cache
    def results(conversion: Conversion) -> list[OnnxValue]:
        return convert_carried(
            convert,
            [conversion(x) if x and _is_float64(x.dtype) else x for x in inputs],
            [conversion.dtype if _is_float64(dtype) else dtype for dtype in dtypes],
            {**attributes, **{name: conversion(x).array for name, x in tensors.items()}},
            is_moving=True,
        )

    def source(at: int) -> Float64Source:
        return Float64Source(fits, lambda conversion: results(conversion)[at])

    fits = all(map(fits_float32, sources))
    return [source(at) for at in range(len(dtypes))]


def _inferred_types(inputs: Inputs, results: Sequence[OnnxValue], known: Types) -> Types:
    """Return the results' types for an operator that ONNX cannot infer: its first float input's."""
    first = next((x.dtype for x in inputs if x and x.data_type.is_float), None)
    is_kept = first is not None and first in (BFLOAT16, np.float64)
    pairs = zip(results, known, strict=False)
    return [first if is_kept and own is None and y.dtype == np.float32 else own for y, own in pairs]


def convert_carried(
    convert: Convert,
    inputs: Inputs,
    dtypes: Types,
    attributes: Mapping[str, Any],
    *,
    is_moving: bool,
) -> list[OnnxValue]:
    """Convert a node in the carriers' types, and round each result to its own type."""
    types = [*(x.dtype for x in inputs if x), *(dtype for dtype in dtypes if dtype is not None)]
    if not any(map(is_carried, types)):
        return convert(inputs, dtypes, attributes)
    carriers = [x and x.carrier() for x in inputs]
    results = convert(carriers, list(map(_carrier_type, dtypes)), attributes)
    if dtypes[0] is None:
        dtypes = _inferred_types(inputs, results, dtypes)
    sources: Sequence[Float64Source | None] = [None] * len(dtypes)
    if any(map(_is_float64, types)):
        if is_moving:
            sources = _moved_float64(convert, inputs, dtypes, attributes)
        else:
            allow_float32(results[0], "its arithmetic")
    for at, (y, dtype, source) in enumerate(zip(results, dtypes, sources, strict=False)):
        if dtype is None or not is_carried(dtype) or y.dtype == dtype:
            continue
        if _is_float64(dtype):  # without its array, which has been rounded
            operand = y.draft.operand(y)
            results[at] = replace(y, dtype=dtype, operand=operand, array=None, float64=source)
        else:
            results[at] = _retyped(y, dtype) if is_moving else converted(y, dtype)
    return results
