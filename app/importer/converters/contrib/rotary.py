"""Rotary position embedding."""

import numpy as np

from webnn_server.app.importer.converters.contrib.attention import in_heads
from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.table import Flag, Site, converts_contrib
from webnn_server.app.importer.values import OnnxValue, concat, emit, require
from webnn_server.ops.tensor import DataType

_WIDE = DataType.FLOAT32


def rotated(
    x: OnnxValue, places: OnnxValue, cos: OnnxValue, sin: OnnxValue, is_interleaved: bool
) -> OnnxValue:
    """Rotate float32 [batch, token, head, size] by the tables' rows at `places`.

    `places` is [batch, token]. Elements past twice the tables' width are left as they are.
    """
    *outer, size = x.shape
    half = cos.shape[1]
    require(2 * half <= size, f"it turns {2 * half} elements of a head of {size}")
    axis, pair, each = (4, (half, 2), (half, 1)) if is_interleaved else (3, (2, half), (1, half))
    cos, sin = (
        emit("gather", table, places).cast(_WIDE).reshape(*places.shape, 1, *each)
        for table in (cos, sin)
    )
    signs = x.like(np.array([-1, 1])).along(axis, 5)
    pairs = x.narrow(3, 0, 2 * half).reshape(*outer, *pair)
    turned = pairs * cos + emit("reverse", pairs, axes=[axis]) * (sin * signs)
    rest = [x.narrow(3, 2 * half, size - 2 * half)] if size > 2 * half else []
    return concat([turned.reshape(*outer, 2 * half), *rest], 3)


@converts_contrib(
    "com.microsoft.RotaryEmbedding",
    note="No `scale` or `is_packed_batching`.",
    ranks="x:3,4 position_ids:0,1,2 cos_cache:2 sin_cache:2",
)
def rotary_embedding(
    site: Site,
    x: OnnxValue,
    position_ids: OnnxValue,
    cos_cache: OnnxValue,
    sin_cache: OnnxValue,
    *,
    interleaved: Flag = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> OnnxValue:
    require(not is_packed_batching, "the attribute is_packed_batching is not supported")
    require(scale == 1, "the attribute scale is not supported")
    if x.rank == 4:
        heads = x.transpose(0, 2, 1, 3)
    else:
        require(num_heads or not rotary_embedding_dim, "rotary_embedding_dim needs num_heads")
        heads = in_heads(x, num_heads or x.shape[2] // (2 * cos_cache.shape[1]))
    if position_ids.rank < 2:  # where the sequence starts
        position_ids = position_ids.reshape(1, 1) + positions(position_ids, heads.shape[:2], 1)
    rules = site.draft.rules
    rules.require_equal(position_ids.shape[1], heads.shape[1], "the length of position_ids")
    rules.require_rows(position_ids, cos_cache, "a position")
    half = (rotary_embedding_dim or heads.shape[3]) // 2
    for table in cos_cache, sin_cache:
        require(table.shape[1] == half, f"a table has {table.shape[1]} angles a row, not {half}")
    y = rotated(heads.cast(_WIDE), position_ids, cos_cache, sin_cache, bool(interleaved))
    y = y.cast(x.data_type)
    return y.transpose(0, 2, 1, 3) if x.rank == 4 else y.reshape(*x.shape)
