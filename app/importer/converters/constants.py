"""Operators whose result is known on import."""

from typing import Any

import numpy as np

from webnn_server.app.importer.table import Site, converts
from webnn_server.app.importer.values import OnnxValue, require
from webnn_server.ops.sizes import MAX_DIMENSION
from webnn_server.ops.tensor import Array


@converts("Constant")
def constant(site: Site, **attributes: Any) -> OnnxValue:
    require(len(attributes) == 1, "it must have exactly one attribute")
    [(name, value)] = attributes.items()
    dtype = np.float32 if "float" in name else np.int64 if "int" in name else None
    return site.draft.constant(np.asarray(value, dtype))


@converts("ConstantOfShape", fixed="shape")
def constant_of_shape(site: Site, shape: Array, *, value: Array | None = None) -> OnnxValue:
    element = np.float32(0) if value is None else value.reshape(())
    return site.draft.constant(np.broadcast_to(element, site.shape))


@converts("Shape")
def shape(site: Site, x: OnnxValue, *, start: int = 0, end: int | None = None) -> OnnxValue:
    return site.draft.constant(np.array(x.shape[start:end], np.int64))


@converts("Size")
def size(site: Site, x: OnnxValue) -> OnnxValue:
    return site.draft.constant(np.array(x.size, np.int64))


@converts("Range", fixed="start limit delta")
def range_(
    site: Site, start: Array, limit: Array, delta: Array, *, stash_type: int = 1
) -> OnnxValue:
    require(site.shape[0] <= MAX_DIMENSION, f"a tensor holds at most {MAX_DIMENSION} elements")
    return site.draft.constant((start + np.arange(site.shape[0]) * delta).astype(site.dtype))


@converts("EyeLike")
def eye_like(site: Site, x: OnnxValue, *, dtype: int = 0, k: int = 0) -> OnnxValue:
    return site.draft.constant(np.eye(x.shape[0], x.shape[1], k, site.dtype))
