"""Operators whose result depends only on shapes and constants."""

from typing import Any

import numpy as np

from webnn_server.app.importer.converters.indexing import diagonals
from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, emit, require, webnn_type
from webnn_server.ops.sizes import MAX_DIMENSION, is_fixed
from webnn_server.ops.tensor import Array, DataType


@converts("Constant", knows_types=True)
def constant(site: Site, **attributes: Any) -> OnnxValue:
    require(len(attributes) == 1, "it must have exactly one attribute")
    [(name, value)] = attributes.items()
    dtype = np.float32 if "float" in name else np.int64 if "int" in name else None
    return site.draft.constant(np.asarray(value, dtype))


@converts("ConstantOfShape", sized="shape")
def constant_of_shape(site: Site, shape: OnnxValue, *, value: Array | None = None) -> OnnxValue:
    element = np.zeros((), np.float32) if value is None else value.reshape(())
    return site.draft.filled(element, shape.elements())


@converts("Shape")
def shape(site: Site, x: OnnxValue, *, start: int = 0, end: int | None = None) -> OnnxValue:
    return site.draft.sizes(x.shape[start:end])


@converts("Size")
def size(site: Site, x: OnnxValue) -> OnnxValue:
    return site.draft.sizes(x.size)


@converts("Range", sized="start limit delta")
def range_(
    site: Site, start: OnnxValue, limit: OnnxValue, delta: OnnxValue, *, stash_type: int = 1
) -> OnnxValue:
    if start.array is None or limit.array is None or delta.array is None:
        wide = DataType.FLOAT32 if start.data_type.is_float else start.data_type
        return emit("range", *(x.cast(wide) for x in (start, limit, delta))).cast(start.data_type)
    require(site.shape[0] <= MAX_DIMENSION, f"a tensor holds at most {MAX_DIMENSION} elements")
    steps = np.arange(site.shape[0]) * delta.array
    return site.draft.constant((start.array + steps).astype(site.dtype))


@converts("EyeLike")
def eye_like(site: Site, x: OnnxValue, *, dtype: int = 0, k: int = 0) -> OnnxValue:
    if is_fixed(*x.shape):
        return site.draft.constant(np.eye(x.shape[0], x.shape[1], k, site.dtype))
    return emit("equal", diagonals(x), k).cast(webnn_type(site.dtype))
