"""Reductions, arg-extrema and running totals."""

import math
from collections.abc import Sequence

from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.table import Site, converts, needs
from webnn_server.app.importer.values import OnnxValue, emit, where
from webnn_server.ops.sizes import depends_on_data, is_fixed
from webnn_server.ops.tensor import Array

# Each with its result for no elements.
_REDUCTIONS = {
    "ReduceL1": ("reduceL1", 0),
    "ReduceL2": ("reduceL2", 0),
    "ReduceLogSum": ("reduceLogSum", -math.inf),
    "ReduceLogSumExp": ("reduceLogSumExp", -math.inf),
    "ReduceMax": ("reduceMax", -math.inf),
    "ReduceMean": ("reduceMean", 0),
    "ReduceMin": ("reduceMin", math.inf),
    "ReduceProd": ("reduceProduct", 1),
    "ReduceSum": ("reduceSum", 0),
    "ReduceSumSquare": ("reduceSumSquare", 0),
}


def _register_reduction(op_type: str, name: str, of_nothing: float) -> None:
    @converts(op_type, fixed="axes")
    def reduce(
        site: Site,
        x: OnnxValue,
        axes: Array | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> OnnxValue:
        chosen: Sequence[int] = [] if axes is None else sorted({a % x.rank for a in axes.ravel()})
        if not chosen and not noop_with_empty_axes:
            chosen = range(x.rank)
        if x.is_empty:
            return x.full(x.data_type.convert(of_nothing), site.shape)
        count = math.prod(x.shape[axis] for axis in chosen)
        if name == "reduceMean" and not x.data_type.is_float:
            total = emit("reduceSum", x, axes=chosen, keep_dimensions=bool(keepdims))
            return total / count
        if name == "reduceMean" and depends_on_data(count):  # an empty bag of rows gives 0
            means = emit(name, x, axes=chosen, keep_dimensions=bool(keepdims))
            return where(site.draft.sizes(count) > 0, means, 0)
        if name in ("reduceMax", "reduceMin") and not x.data_type.is_float:
            # WebNN has no extreme of no integers, and an open axis may be empty.
            extra = [int(axis in chosen and not is_fixed(n)) for axis, n in enumerate(x.shape)]
            neutral = of_nothing > 0 if x.dtype == bool else x.data_type.convert(of_nothing)
            x = pad_with(x, [0] * x.rank, extra, neutral + 0)
        return emit(name, x, axes=chosen, keep_dimensions=bool(keepdims))


def _register_arg_extremum(op_type: str, name: str) -> None:
    @converts(op_type)
    def arg_extremum(
        site: Site, x: OnnxValue, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> OnnxValue:
        axis %= x.rank
        if select_last_index:
            x = emit("reverse", x, axes=[axis])
        index = emit(name, x, axis, keep_dimensions=bool(keepdims), output_data_type="int64")
        return emit("sub", x.shape[axis] - 1, index) if select_last_index else index


for _op_type, _entry in _REDUCTIONS.items():
    _register_reduction(_op_type, *_entry)
_register_arg_extremum("ArgMax", "argMax")
_register_arg_extremum("ArgMin", "argMin")


@converts("Hardmax")
def hardmax(site: Site, x: OnnxValue, *, axis: int = -1) -> OnnxValue:
    peaks = emit("argMax", x, axis % x.rank, keep_dimensions=True)
    return emit("equal", peaks, positions(peaks, x.shape, axis % x.rank)).cast(x.data_type)


def _register_cumulative(op_type: str, name: str, note: str = "") -> None:
    @converts(op_type, fixed="axis", note=note)
    def cumulative(
        site: Site, x: OnnxValue, axis: Array, *, exclusive: int = 0, reverse: int = 0
    ) -> OnnxValue:
        along = axis.item() % x.rank
        return emit(name, x, along, exclusive=bool(exclusive), reversed=bool(reverse))


_register_cumulative("CumSum", "cumulativeSum")
_register_cumulative("CumProd", "cumulativeProduct", needs("cumulativeProduct"))


@converts("LogCumSumExp", note=needs("cumulativeLogSumExp"))
def cumulative_log_sum_exp(site: Site, x: OnnxValue, *, axis: int = 0) -> OnnxValue:
    return emit("cumulativeLogSumExp", x, axis % x.rank)
