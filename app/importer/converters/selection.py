"""Operators that pick elements by their values."""

import numpy as np

from webnn_server.app.importer.table import Site, converts, needs
from webnn_server.app.importer.values import OnnxValue, concat, emit, require
from webnn_server.ops.sizes import bounds, is_fixed, same, smaller
from webnn_server.ops.tensor import DataType


@converts("TopK", sized="k", note=needs("argSort") + " NaN counts as the greatest.")
def top_k(
    site: Site, x: OnnxValue, k: OnnxValue, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[OnnxValue]:
    """Convert TopK. The results are always sorted, which also serves where any order would do."""
    [count], axis = k.elements(), axis % x.rank
    length = x.shape[axis]
    require(bounds(length - count)[1] >= 0, f"k is {count}, and the axis has {length} elements")
    if same(count, 1) and largest:
        places = emit("argMax", x, axis, keep_dimensions=True, output_data_type="int64")
    else:
        places = emit("argSort", x, axis=axis, descending=bool(largest)).narrow(axis, 0, count)
    return [emit("gatherElements", x, places, axis=axis), places]


@converts("NonZero", note=needs("nonZero") + " A scalar counts as a vector, as in ONNX Runtime.")
def non_zero(site: Site, x: OnnxValue) -> OnnxValue:
    return emit("nonZero", x if x.rank else x.reshape(1))


@converts("Compress", note=needs("nonZero"))
def compress(
    site: Site, x: OnnxValue, condition: OnnxValue, *, axis: int | None = None
) -> OnnxValue:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis % x.rank)
    if condition.array is not None and is_fixed(x.shape[axis]):
        return x.take(np.flatnonzero(condition.array[: x.shape[axis]]), axis)
    flags = condition.narrow(0, 0, smaller(condition.size, x.shape[axis]))
    return emit("gather", x, emit("squeeze", emit("nonZero", flags), axes=[0]), axis=axis)


def _as_count(x: OnnxValue) -> OnnxValue:
    """Clamp a count to uint32. A constant stays one, so that the work estimate can use it."""
    if x.array is not None:
        return x.draft.constant(np.asarray(x.array.clip(0, 2**32 - 1), np.uint32))
    return emit("clamp", x, min_value=0, max_value=2**32 - 1).cast(DataType.UINT32)


@converts("NonMaxSuppression", note=needs("nonMaxSuppression"))
def non_max_suppression(
    site: Site,
    boxes: OnnxValue,
    scores: OnnxValue,
    *limits: OnnxValue | None,
    center_point_box: int = 0,
) -> OnnxValue:
    given = [x.reshape() if x and not x.is_empty else None for x in limits]
    most, overlap, least = [*given, None, None, None][:3]
    a, b = boxes.narrow(2, 0, 2), boxes.narrow(2, 2, 2)
    ends = (
        (a - b * 0.5, a + b * 0.5) if center_point_box else (emit("min", a, b), emit("max", a, b))
    )
    return emit(
        "nonMaxSuppression",
        concat(ends, 2),
        scores,
        overlap or 0,
        score_threshold=least,
        max_per_class=_as_count(most or site.draft.sizes(0)),
    )
