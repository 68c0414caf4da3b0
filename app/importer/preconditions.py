"""The rules that ONNX Runtime holds the inputs of standard operators to, and WebNN does not.

They are apart from the converters, since they also apply to nodes that are folded or expanded.
Each function takes the node's inputs in order, and its attributes as snake_case keywords.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from webnn_server.app.importer.dimensions import require_fixed
from webnn_server.app.importer.rules import Rules, outside
from webnn_server.app.importer.standard import NodeValues
from webnn_server.app.importer.table import Site
from webnn_server.app.importer.values import OnnxValue, emit, require
from webnn_server.ops.sizes import depends_on_data, is_fixed

Check = TypeVar("Check", bound=Callable[..., None])
_CHECKS: dict[str, Callable[..., None]] = {}
_INT64_MAX = 2**63 - 1
_COMPARISONS = {
    "notEqual": np.not_equal,
    "greater": np.greater,
    "greaterOrEqual": np.greater_equal,
    "lesserOrEqual": np.less_equal,
}


def state_preconditions(
    site: Site, op_type: str, inputs: NodeValues, attributes: Mapping[str, Any]
) -> None:
    """Add the rules of one node, whose input types ONNX has already checked."""
    if check := _CHECKS.get(op_type):
        with site.errors_as_refusals():
            check(site.draft.rules, *inputs, **attributes)


def _checks(*op_types: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        _CHECKS.update(dict.fromkeys(op_types, check))
        return check

    return register


def _require_all(rules: Rules, x: OnnxValue, comparison: str, number: int, message: str) -> None:
    """Require a comparison of every element, for a rule that is no range of integers."""
    if x.array is not None:
        holds = x.draft.constant(np.asarray(_COMPARISONS[comparison](x.array, number)))
    else:
        holds = emit(comparison, x, number)
    rules.require_range(holds, 1, 1, message)


def _axis_length(x: OnnxValue, axis: int) -> int:
    require(-x.rank <= axis < x.rank, f"its input has no axis {axis}")
    return x.shape[axis]


def _require_indices(rules: Rules, indices: OnnxValue, x: OnnxValue, axis: int) -> None:
    length = _axis_length(x, axis)
    rules.require_range(indices, -length, length - 1, outside(f"an index on axis {axis % x.rank}"))


@_checks("Gather")
def _gather(rules: Rules, x: OnnxValue, indices: OnnxValue, *, axis: int = 0) -> None:
    is_slice = indices.array is not None and indices.is_single  # which has this rule itself
    if not is_slice or is_fixed(_axis_length(x, axis)):
        _require_indices(rules, indices, x, axis)


@_checks("GatherElements", "ScatterElements")
def _by_elements(
    rules: Rules, x: OnnxValue, indices: OnnxValue, *_: OnnxValue, axis: int = 0, **__: Any
) -> None:
    _require_indices(rules, indices, x, axis)
    for other, (size, length) in enumerate(zip(indices.shape, x.shape, strict=False)):
        if other != axis % x.rank:
            rules.require_size(size, 0, length, outside(f"the size of indices on axis {other}"))


@_checks("ScatterND")
def _by_coordinates(
    rules: Rules, x: OnnxValue, indices: OnnxValue, *_: OnnxValue, batch_dims: int = 0, **__: Any
) -> None:
    require_fixed(depth := _axis_length(indices, -1))
    for at in range(depth):
        if indices.array is None:
            column = indices.narrow(indices.rank - 1, at, 1)
        else:
            column = indices.draft.constant(indices.array[..., at])
        _require_indices(rules, column, x, batch_dims + at)


@_checks("GatherND")
def _gather_nd(rules: Rules, x: OnnxValue, indices: OnnxValue, *, batch_dims: int = 0) -> None:
    if x.is_empty:  # ONNX Runtime checks nothing then
        return
    _by_coordinates(rules, x, indices, batch_dims=batch_dims)
    batches, slices = math.prod(x.shape[:batch_dims]), math.prod(indices.shape[:-1])
    rules.require_size(slices % batches, 0, 0, "indices does not divide among the batches")


@_checks("TensorScatter")
def _tensor_scatter(
    rules: Rules,
    cache: OnnxValue,
    update: OnnxValue,
    starts: OnnxValue | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> None:
    capacity, length = _axis_length(cache, axis), _axis_length(update, axis)
    rules.require_size(length, 0, capacity, outside("the update's length"))
    if starts:
        rules.require_equal(starts.size, cache.shape[0], "the length of write_indices")
        last = _INT64_MAX if mode == "circular" else capacity - length
        rules.require_range(starts, 0, last, outside("a write index"))


@_checks("ReverseSequence")
def _reverse_sequence(
    rules: Rules, x: OnnxValue, lengths: OnnxValue, *, batch_axis: int = 1, time_axis: int = 0
) -> None:
    rules.require_equal(lengths.size, _axis_length(x, batch_axis), "the length of sequence_lens")
    rules.require_range(lengths, 0, _axis_length(x, time_axis), outside("a sequence's length"))


@_checks("Div", "Mod")
def _division(rules: Rules, a: OnnxValue, b: OnnxValue, **_: Any) -> None:
    if b.dtype.kind in "iu":
        _require_all(rules, b, "notEqual", 0, "an integer divisor is 0")


@_checks("Expand")
def _expand(rules: Rules, x: OnnxValue, shape: OnnxValue) -> None:
    for size in shape.elements():
        if is_fixed(size) or depends_on_data(size):
            rules.require_size(size, 0, _INT64_MAX, "a size in shape is {value}, which is negative")


@_checks("Resize")
def _resize(
    rules: Rules,
    x: OnnxValue,
    roi: OnnxValue | None = None,
    scales: OnnxValue | None = None,
    *_: OnnxValue | None,
    **__: Any,
) -> None:
    if scales:
        _require_all(rules, scales, "greater", 0, "a scale is not greater than 0")


@_checks("DepthToSpace")
def _depth_to_space(rules: Rules, x: OnnxValue, *, blocksize: int, **_: Any) -> None:
    if is_fixed(depth := _axis_length(x, 1)):  # for an open one, the reshape has this rule
        require(depth % blocksize**2 == 0, f"a depth of {depth} does not make whole blocks")


@_checks("CumSum", "CumProd")
def _cumulative(rules: Rules, x: OnnxValue, axis: OnnxValue, **_: Any) -> None:
    rules.require_range(axis, -x.rank, x.rank - 1, outside("the axis"))


@_checks("RoiAlign")
def _roi_align(rules: Rules, x: OnnxValue, rois: OnnxValue, batches: OnnxValue, **_: Any) -> None:
    rules.require_rows(batches, x, "a batch index")


@_checks("NonMaxSuppression")
def _non_max_suppression(rules: Rules, *inputs: OnnxValue | None, **_: Any) -> None:
    for threshold in filter(None, inputs[3:4]):
        _require_all(rules, threshold, "greaterOrEqual", 0, "iou_threshold is not from 0 to 1")
        _require_all(rules, threshold, "lesserOrEqual", 1, "iou_threshold is not from 0 to 1")


@_checks("RotaryEmbedding")
def _rotary_embedding(
    rules: Rules,
    x: OnnxValue,
    cos: OnnxValue,
    sin: OnnxValue,
    position_ids: OnnxValue | None = None,
    **_: Any,
) -> None:
    if position_ids:
        rules.require_equal(
            _axis_length(position_ids, 1), _axis_length(x, -2), "the length of position_ids"
        )
        rules.require_rows(position_ids, cos, "a position")


@_checks("Attention")
def _attention(
    rules: Rules, query: OnnxValue, key: OnnxValue, *others: OnnxValue | None, **_: Any
) -> None:
    past_key, _past_value, lengths = [*others[2:], None, None, None][:3]
    if lengths:
        total = _axis_length(key, -2) + (_axis_length(past_key, -2) if past_key else 0)
        rules.require_range(lengths, 0, total, outside("nonpad_kv_seqlen"))
