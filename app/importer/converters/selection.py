"""Operators that pick elements by their values."""

from webnn_server.app.importer.table import Site, converts, needs
from webnn_server.app.importer.values import OnnxValue, emit, require
from webnn_server.ops.sizes import bounds, same


@converts("TopK", sized="k", note=needs("argSort") + " NaN counts as the greatest.")
def top_k(
    site: Site, x: OnnxValue, k: OnnxValue, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[OnnxValue]:
    """Sorted results also serve where any order would do."""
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
