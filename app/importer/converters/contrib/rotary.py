"""Rotary position embedding."""

from collections.abc import Sequence

import numpy as np

from webnn_server.app.importer.converters.contrib.attention import in_heads
from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.table import Flag, Site, converts_contrib
from webnn_server.app.importer.values import OnnxValue, concat, emit, require
from webnn_server.ops.tensor import Array, DataType

_WIDE = DataType.FLOAT32


def rotated(
    x: OnnxValue, places: OnnxValue, cos: OnnxValue, sin: OnnxValue, is_interleaved: bool
) -> OnnxValue:
    """Rotate float32 [batch, token, head, size] by the tables' rows at `places`.

    `places` is [batch, token]. Elements past twice the tables' width are left as they are.
    """
    cos, sin = (emit("gather", table, places).cast(_WIDE) for table in (cos, sin))
    return _turned(x, cos, sin, is_interleaved)


def _turned(x: OnnxValue, cos: OnnxValue, sin: OnnxValue, is_interleaved: bool) -> OnnxValue:
    """Rotate [batch, token, head, size] by cosines and sines of the shape [batch, token, angle]."""
    *outer, size = x.shape
    half = cos.shape[2]
    require(2 * half <= size, f"it turns {2 * half} elements of a head of {size}")
    axis, pair, each = (4, (half, 2), (half, 1)) if is_interleaved else (3, (2, half), (1, half))
    cos, sin = (rows.reshape(*rows.shape[:2], 1, *each) for rows in (cos, sin))
    signs = x.like(np.array([-1, 1])).along(axis, 5)
    pairs = x.narrow(3, 0, 2 * half).reshape(*outer, *pair)
    turned = pairs * cos + emit("reverse", pairs, axes=[axis]) * (sin * signs)
    rest = [x.narrow(3, 2 * half, size - 2 * half)] if size > 2 * half else []
    return concat([turned.reshape(*outer, 2 * half), *rest], 3)


def _heads(x: OnnxValue, count: int, rotary_embedding_dim: int, table: OnnxValue) -> OnnxValue:
    """Return either form of an operator's input as [batch, token, head, size]."""
    if x.rank == 4:
        return x.transpose(0, 2, 1, 3)
    require(count or not rotary_embedding_dim, "rotary_embedding_dim needs num_heads")
    return in_heads(x, count or x.shape[2] // (2 * table.shape[1]))


def _shaped_like(x: OnnxValue, heads: OnnxValue) -> OnnxValue:
    """Undo `_heads`, and return to the input's type."""
    heads = heads.cast(x.data_type)
    return heads.transpose(0, 2, 1, 3) if x.rank == 4 else heads.reshape(*x.shape)


def _in_rows_of(table: OnnxValue, half: int, head_size: int) -> OnnxValue:
    """Read a table in rows of `half` angles, as ONNX Runtime does even if it is a head wide."""
    rows, width = table.shape
    require(width in (half, head_size // 2), f"a table has {width} angles a row, not {half}")
    if width == half:
        return table
    return table.reshape(table.size).narrow(0, 0, rows * half).reshape(rows, half)


@converts_contrib(
    "com.microsoft.RotaryEmbedding",
    note="No `scale` or `is_packed_batching`. With `rotary_embedding_dim`, a table of a whole "
    "head's width is read as consecutive shorter rows, as in ONNX Runtime.",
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
    heads = _heads(x, num_heads, rotary_embedding_dim, cos_cache)
    if position_ids.rank < 2:  # where the sequence starts
        position_ids = position_ids.reshape(1, 1) + positions(position_ids, heads.shape[:2], 1)
    rules = site.draft.rules
    rules.require_equal(position_ids.shape[1], heads.shape[1], "the length of position_ids")
    rules.require_rows(position_ids, cos_cache, "a position")
    half = (rotary_embedding_dim or heads.shape[3]) // 2
    cos, sin = (_in_rows_of(table, half, heads.shape[3]) for table in (cos_cache, sin_cache))
    y = rotated(heads.cast(_WIDE), position_ids, cos, sin, bool(interleaved))
    return _shaped_like(x, y)


def _streams(sections: Sequence[int], half: int, is_alternating: bool) -> Array:
    """Return which of a token's three positions gives each angle."""
    is_whole = len(sections) == 3 and min(sections) >= 0 and sum(sections) == half
    require(is_whole, f"mrope_section must be three numbers that add up to {half}")
    if not is_alternating:
        return np.repeat([0, 1, 2], sections)
    turn, stream = np.divmod(np.arange(half), 3)
    return np.where(turn < np.take(sections, stream), stream, 0)


@converts_contrib(
    "com.microsoft.MRotaryEmbedding",
    note="No `is_packed_batching`.",
    ranks="x:3,4 position_ids:3 cos_cache:2 sin_cache:2",
)
def multimodal_rotary_embedding(
    site: Site,
    x: OnnxValue,
    position_ids: OnnxValue,
    cos_cache: OnnxValue,
    sin_cache: OnnxValue,
    *,
    mrope_section: Sequence[int],
    mrope_layout: Flag = 0,
    interleaved: Flag = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> OnnxValue:
    """Rotate by three positions for each token: its time, its row and its column."""
    require(not is_packed_batching, "the attribute is_packed_batching is not supported")
    heads, rules = _heads(x, num_heads, rotary_embedding_dim, cos_cache), site.draft.rules
    for axis, size in enumerate((3, *heads.shape[:2])):
        rules.require_equal(position_ids.shape[axis], size, f"axis {axis} of position_ids")
    half = (rotary_embedding_dim or heads.shape[3]) // 2
    streams = _streams(mrope_section, half, bool(mrope_layout))
    places = position_ids.transpose(1, 2, 0).take(streams, 2)

    def angles(table: OnnxValue) -> OnnxValue:
        width = table.shape[1]
        require(width == half, f"a table has {width} angles a row, not {half}")
        rules.require_rows(position_ids, table, "a position")
        flat = places.cast(DataType.INT32) * half + np.arange(half, dtype=np.int32)
        taken = emit("gather", table.reshape(-1), flat).cast(_WIDE)
        return taken if scale == 1 else taken * scale

    y = _turned(heads.cast(_WIDE), angles(cos_cache), angles(sin_cache), bool(interleaved))
    return _shaped_like(x, y)
