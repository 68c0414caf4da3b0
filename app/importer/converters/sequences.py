"""The operators on sequences and optionals."""

import itertools
import math
from typing import Any

import numpy as np
import onnx

from webnn_server.app.importer import standard
from webnn_server.app.importer.containers import (
    Listed,
    Maybe,
    Ragged,
    Stacked,
    TensorSequence,
    chained,
    size_in,
    typed_like,
)
from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.repetition import Iteration, one, repeat
from webnn_server.app.importer.rules import outside
from webnn_server.app.importer.table import CONTAINERS, Site, converts
from webnn_server.app.importer.values import Container, InvalidNodeError, OnnxValue, concat, emit
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.sizes import MAX_DIMENSION, is_fixed, larger, same, smaller
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.counting import ceil_div

_MOST_LISTED = 256  # pieces of a split that become a tensor each


def _valid(condition: object, reason: str) -> None:
    if not condition:
        raise InvalidNodeError(reason)


def _sequence(value: OnnxValue) -> TensorSequence:
    if not isinstance(value, TensorSequence):
        raise InvalidNodeError("its first input must be a sequence")
    return value


def _integers(value: OnnxValue, name: str) -> OnnxValue:
    is_right = not isinstance(value, Container) and value.dtype.kind == "i" and value.rank < 2
    _valid(is_right, f"its input {name} must be a tensor of integers, with at most one axis")
    return value


def checked_axis(axis: int, rank: int) -> int:
    _valid(-rank <= axis < rank, f"its axis is {axis}, where the rank is {rank}")
    return axis % rank


def moved_axis(x: OnnxValue, source: int, destination: int) -> OnnxValue:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(destination, source)
    return typed_like(x.transpose(*order), x)


def _position(site: Site, position: OnnxValue, length: int, highest: int) -> OnnxValue:
    position = _integers(position, "position").reshape()
    site.draft.rules.require_range(position, -length, highest, outside("the position"))
    return position


def _place(site: Site, position: OnnxValue, length: int, highest: int) -> int:
    """Count a position from the start. It is clamped, so that only its rule refuses a call."""
    (index,) = _position(site, position, length, highest).elements()
    return larger(smaller(index + length * smaller(larger(-index, 0), 1), highest), 0)


def _common_size(draft: Draft, sequence: Ragged, axis: int) -> int:
    """Return the size that all elements must have on an axis, or 0 if there are none."""
    if (size := sequence.shared[axis]) is None:
        sizes = sequence.column(1 + axis)
        size = size_in(emit("reduceSum", sizes)) // larger(sequence.length, 1)
        message = f"the elements differ in size on axis {axis}, where one has {{value}}"
        draft.rules.require_range(sizes, size, size, message)
    return size


def stacked(draft: Draft, sequence: TensorSequence, axis: int) -> OnnxValue:
    """Join elements of one shape along a new axis."""
    packed = sequence.packed()
    if isinstance(packed, Ragged):
        shape = [_common_size(draft, packed, at) for at in range(len(packed.shared))]
        packed = Stacked(typed_like(packed.flat.reshape(packed.length, *shape), packed))
    return moved_axis(packed.data, 0, checked_axis(axis, packed.data.rank))


def _concatenated(draft: Draft, sequence: TensorSequence, axis: int) -> OnnxValue:
    if isinstance(sequence, Listed) and sequence.parts:
        return concat(sequence.parts, checked_axis(axis, sequence.parts[0].rank))
    packed = sequence.packed()
    if isinstance(packed, Stacked):
        length, *shape = packed.data.shape
        axis = checked_axis(axis, len(shape))
        joined = replace_axis(tuple(shape), axis, length * shape[axis])
        return moved_axis(packed.data, 0, axis).reshape(*joined)
    if axis := checked_axis(axis, len(packed.shared)):
        (turned,) = repeat(
            draft,
            draft.sizes(packed.length),
            [],
            lambda index, _: Iteration([], [one(moved_axis(packed.at(index), axis, 0))]),
        ).appended
        return moved_axis(_concatenated(draft, turned, 0), 0, axis)
    others = [_common_size(draft, packed, at) for at in range(1, len(packed.shared))]
    is_told = is_fixed(row := math.prod(others)) and row
    total = packed.flat.size // row if is_told else size_in(emit("reduceSum", packed.column(1)))
    return packed.flat.reshape(total, *others)


@converts("ConcatFromSequence", table=CONTAINERS)
def concat_from_sequence(
    site: Site, items: OnnxValue, *, axis: int, new_axis: int = 0
) -> OnnxValue:
    join = stacked if new_axis else _concatenated
    return typed_like(join(site.draft, _sequence(items), axis), items)


def _in_pieces(draft: Draft, x: OnnxValue, lengths: OnnxValue, axis: int) -> TensorSequence:
    """Split a tensor into pieces of these lengths, however many they are."""
    rest, count = replace_axis(x.shape, axis), lengths.size
    factors = draft.sizes([math.prod(rest), 1, *[0] * len(rest)])
    table = lengths.reshape(count, 1) * factors + draft.sizes([0, 0, *rest])
    turned = Ragged(typed_like(moved_axis(x, axis, 0).reshape(x.size), x), table, (None, *rest))
    if not axis:
        return turned
    return repeat(
        draft,
        draft.sizes(count),
        [],
        lambda index, _: Iteration([], [one(moved_axis(turned.at(index), 0, axis))]),
    ).appended[0]


@converts("SplitToSequence", table=CONTAINERS)
def split_to_sequence(
    site: Site, x: OnnxValue, split: OnnxValue | None = None, *, axis: int = 0, keepdims: int = 1
) -> OnnxValue:
    draft, axis = site.draft, checked_axis(axis, x.rank)
    total, rules = x.shape[axis], site.draft.rules
    spread = split and _integers(split, "split").rank and split.arguments_of("expand")
    if split and spread and spread["input"].is_single:  # PyTorch spells equal pieces so
        (size,) = spread["input"].elements()
        rules.require_equal(split.size * size, total, "the sum of split")
        pieces = x.reshape(*replace_axis(x.shape, axis, split.size, size))
        return Stacked(moved_axis(typed_like(pieces, x), axis, 0))
    if split and split.rank:
        rules.require_range(split, 0, total, outside("a length in split"))
        if not (is_fixed(split.size) and split.size <= _MOST_LISTED):
            lengths = split.cast(DataType.INT64)
            message = "the lengths in split add up to {value}, not {min}"
            rules.require_range(emit("reduceSum", lengths), total, total, message)
            return _in_pieces(draft, x, lengths, axis)
        sizes = [larger(size, 0) for size in split.elements()]
        rules.require_equal(sum(sizes), total, "the sum of split")
    else:
        (size,) = split.elements() if split else [1]
        rules.require_size(size, 1, MAX_DIMENSION, outside("split"))
        count = ceil_div(total, size := larger(size, 1))
        if same(count * size, total):
            # Like ONNX Runtime, it drops the axis also for a split of 1.
            piece = [size] * bool(keepdims or not same(size, 1))
            pieces = x.reshape(*replace_axis(x.shape, axis, count, *piece))
            return Stacked(moved_axis(typed_like(pieces, x), axis, 0))
        if not (is_fixed(count) and count <= _MOST_LISTED):
            starts = positions(draft.sizes(0), (count,), 0) * size
            return _in_pieces(draft, x, emit("min", emit("sub", total, starts), size), axis)
        sizes = [smaller(size, total - at * size) for at in range(count)]
    pairs = zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
    return Listed(draft, x.dtype, [typed_like(x.narrow(axis, *pair), x) for pair in pairs])


@converts("SequenceEmpty", table=CONTAINERS)
def sequence_empty(site: Site, *, dtype: int = onnx.TensorProto.FLOAT) -> OnnxValue:
    return Listed(site.draft, standard.numpy_type(dtype), [])


@converts("SequenceConstruct", table=CONTAINERS)
def sequence_construct(site: Site, *items: OnnxValue) -> OnnxValue:
    return Listed(site.draft, items[0].dtype, items)


@converts("SequenceLength", table=CONTAINERS)
def sequence_length(site: Site, items: OnnxValue) -> OnnxValue:
    return site.draft.sizes(_sequence(items).length)


@converts("SequenceAt", table=CONTAINERS)
def sequence_at(site: Site, items: OnnxValue, position: OnnxValue) -> OnnxValue:
    sequence = _sequence(items)
    _valid(not same(sequence.length, 0), "the sequence is empty")
    return sequence.at(_position(site, position, sequence.length, sequence.length - 1))


@converts("SequenceInsert", table=CONTAINERS)
def sequence_insert(
    site: Site, items: OnnxValue, x: OnnxValue, position: OnnxValue | None = None
) -> OnnxValue:
    sequence, length = _sequence(items), _sequence(items).length
    if not position:
        return chained(sequence, one(x))
    place = _place(site, position, length, length)
    if same(length, 0):
        return one(x)
    return chained(sequence.between(0, place), one(x), sequence.between(place, length))


@converts("SequenceErase", table=CONTAINERS)
def sequence_erase(site: Site, items: OnnxValue, position: OnnxValue | None = None) -> OnnxValue:
    sequence, length = _sequence(items), _sequence(items).length
    place = _place(site, position or site.draft.sizes(-1), length, length - 1)
    before = sequence.between(0, place)
    return chained(before, sequence.between(place + 1, length)) if position else before


@converts("Optional", table=CONTAINERS)
def optional(site: Site, value: OnnxValue | None = None, *, type: Any = None) -> OnnxValue:
    return value or Maybe(site.draft.constant(np.array(False)))


@converts("OptionalHasElement", table=CONTAINERS)
def optional_has_element(site: Site, value: OnnxValue | None = None) -> OnnxValue:
    if isinstance(value, Maybe):
        return value.is_present
    return site.draft.constant(np.array(value is not None))


def present_value(draft: Draft, value: Maybe) -> OnnxValue:
    if value.value is None:
        raise InvalidNodeError("the optional is empty")
    draft.rules.require_range(value.is_present, 1, 1, "the optional is empty")
    return value.value


@converts("OptionalGetElement", table=CONTAINERS)
def optional_get_element(site: Site, value: OnnxValue) -> OnnxValue:
    return present_value(site.draft, value) if isinstance(value, Maybe) else value
