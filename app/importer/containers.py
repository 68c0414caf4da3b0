"""ONNX's sequences and optionals, each of which is held as a few tensors."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from webnn_server.app.importer.values import (
    Container,
    Emitter,
    InvalidNodeError,
    OnnxValue,
    concat,
    emit,
    require,
)
from webnn_server.ops.sizes import is_fixed, larger, same, same_shape

# For each axis, the size that all elements of a sequence have, or None if they may differ.
SharedSizes = tuple[int | None, ...]


def typed_like(value: OnnxValue, model: OnnxValue) -> OnnxValue:
    """Give an operator's result an ONNX type that WebNN lacks, such as bool."""
    if value.dtype == model.dtype:
        return value
    array = None if value.array is None else value.array.astype(model.dtype)
    return replace(value, dtype=model.dtype, array=array)


def size_in(value: OnnxValue) -> int:
    """Return a tensor's only element as a size, which a call reads back if it must."""
    return larger(value.elements()[0], 0)


def _pick(x: OnnxValue, index: OnnxValue) -> OnnxValue:
    """Take one place of the first axis. A negative index counts from the end."""
    if index.array is None:
        return typed_like(emit("gather", x, index), x)
    at = int(index.array)
    return typed_like(x.narrow(0, at + x.shape[0] * (at < 0), 1).reshape(*x.shape[1:]), x)


def shared_sizes(*shapes: SharedSizes) -> SharedSizes:
    require(len(set(map(len, shapes))) == 1, "the elements of a sequence differ in rank")
    return tuple(
        first if first is not None and all(x is not None and same(x, first) for x in rest) else None
        for first, *rest in zip(*shapes, strict=True)
    )


class TensorSequence(Container):
    """A sequence of tensors. Its length may be an open size."""

    length: int

    def at(self, index: OnnxValue) -> OnnxValue:
        """Return an element. `index` is a scalar, and counts from the end if it is negative."""
        raise NotImplementedError

    def between(self, start: int, end: int) -> "TensorSequence":
        raise NotImplementedError

    def packed(self) -> "Stacked | Ragged":
        """Return the same sequence in a form that has no tensor for each element."""
        raise NotImplementedError


class Listed(TensorSequence):
    """A sequence with a tensor for each element."""

    def __init__(self, draft: Emitter, dtype: np.dtype[Any], items: Sequence[OnnxValue]) -> None:
        super().__init__(draft, items[0].dtype if items else dtype, items)
        if any(isinstance(x, Container) or x.dtype != self.dtype for x in items):
            raise InvalidNodeError("the elements of a sequence must be tensors of one type")
        self.length = len(items)

    def with_parts(self, parts: Sequence[OnnxValue]) -> "Listed":
        return Listed(self.draft, self.dtype, parts)

    def at(self, index: OnnxValue) -> OnnxValue:
        return self.packed().at(index) if index.array is None else self.parts[int(index.array)]

    def between(self, start: int, end: int) -> TensorSequence:
        if is_fixed(start, end):
            return self.with_parts(self.parts[start:end])
        return self.packed().between(start, end)

    def packed(self) -> "Stacked | Ragged":
        if not self.parts:
            raise InvalidNodeError("the sequence is empty")
        shapes = [x.shape for x in self.parts]
        if all(same_shape(shape, shapes[0]) for shape in shapes):
            return Stacked(
                typed_like(concat((x.reshape(1, *x.shape) for x in self.parts), 0), self)
            )
        return self.ragged()

    def ragged(self) -> "Ragged":
        shared = shared_sizes(*(x.shape for x in self.parts))
        flat = typed_like(concat((x.reshape(x.size) for x in self.parts), 0), self)
        return Ragged(flat, self.draft.sizes([[x.size, *x.shape] for x in self.parts]), shared)  # type: ignore[misc]


class Stacked(TensorSequence):
    """A sequence whose elements have one shape, and lie along the first axis of one tensor."""

    def __init__(self, data: OnnxValue) -> None:
        super().__init__(data.draft, data.dtype, [data])
        self.data, self.length = data, data.shape[0]

    def with_parts(self, parts: Sequence[OnnxValue]) -> "Stacked":
        return Stacked(*parts)

    def at(self, index: OnnxValue) -> OnnxValue:
        return _pick(self.data, index)

    def between(self, start: int, end: int) -> "Stacked":
        return Stacked(typed_like(self.data.narrow(0, start, end - start), self))

    def packed(self) -> "Stacked":
        return self

    def ragged(self) -> "Ragged":
        shape = self.data.shape[1:]
        table = self.draft.sizes([math.prod(shape), *shape]).expand((self.length, 1 + len(shape)))
        return Ragged(typed_like(self.data.reshape(self.data.size), self), table, shape)


class Ragged(TensorSequence):
    """A sequence whose elements have one rank, and lie one after the other in a vector.

    `table` has a row for each, with its number of elements and then its shape.
    """

    def __init__(self, flat: OnnxValue, table: OnnxValue, shared: SharedSizes) -> None:
        super().__init__(flat.draft, flat.dtype, [flat, table])
        self.flat, self.table, self.shared, self.length = flat, table, shared, table.shape[0]

    def with_parts(self, parts: Sequence[OnnxValue]) -> "Ragged":
        return Ragged(parts[0], parts[1], self.shared)

    def column(self, at: int) -> OnnxValue:
        return self.table.narrow(1, at, 1).reshape(self.length)

    def _offset(self, index: OnnxValue) -> int:
        ends = emit("cumulativeSum", emit("pad", self.column(0), [1], [0]), 0)
        return size_in(_pick(ends, index))

    def at(self, index: OnnxValue) -> OnnxValue:
        row = _pick(self.table, index)
        shape = [
            size_in(row.narrow(0, 1 + axis, 1)) if size is None else size
            for axis, size in enumerate(self.shared)
        ]
        start = size_in(_pick(emit("cumulativeSum", self.column(0), 0, exclusive=True), index))
        return typed_like(self.flat.narrow(0, start, math.prod(shape)).reshape(*shape), self)

    def between(self, start: int, end: int) -> "Ragged":
        first, last = (self._offset(self.draft.sizes(place)) for place in (start, end))
        flat = typed_like(self.flat.narrow(0, first, last - first), self)
        return Ragged(flat, self.table.narrow(0, start, end - start), self.shared)

    def packed(self) -> "Ragged":
        return self

    def ragged(self) -> "Ragged":
        return self


def _chained(a: TensorSequence, b: TensorSequence) -> TensorSequence:
    if same(a.length, 0) or same(b.length, 0):
        return b if same(a.length, 0) else a
    if isinstance(a, Listed) and isinstance(b, Listed):
        return a.with_parts([*a.parts, *b.parts])
    a, b = a.packed(), b.packed()
    both_stacked = isinstance(a, Stacked) and isinstance(b, Stacked)
    if not (both_stacked and same_shape(a.parts[0].shape[1:], b.parts[0].shape[1:])):
        a, b = a.ragged(), b.ragged()
        a = Ragged(a.flat, a.table, shared_sizes(a.shared, b.shared))
    pairs = zip(a.parts, b.parts, strict=True)
    return a.with_parts([typed_like(concat(pair, 0), pair[0]) for pair in pairs])


def chained(*sequences: TensorSequence) -> TensorSequence:
    """Return the elements of these sequences, one sequence after the other."""
    return reduce(_chained, sequences)


class Maybe(Container):
    """An optional that may be empty. One that never is, is simply its value."""

    def __init__(self, is_present: OnnxValue, value: OnnxValue | None = None) -> None:
        super().__init__(is_present.draft, is_present.dtype, [is_present, *parts_of(value)])
        self.is_present, self.value = is_present, value

    def with_parts(self, parts: Sequence[OnnxValue]) -> "Maybe":
        return Maybe(parts[0], self.value and rebuilt(self.value, parts[1:]))


def parts_of(value: OnnxValue | None) -> list[OnnxValue]:
    """Return the tensors that hold a value."""
    return value.parts if isinstance(value, Container) else [value] if value else []


def rebuilt(model: OnnxValue, parts: Sequence[OnnxValue]) -> OnnxValue:
    """Return a value of the same kind as `model`, which these tensors hold."""
    parts = [typed_like(*pair) for pair in zip(parts, parts_of(model), strict=True)]
    return model.with_parts(parts) if isinstance(model, Container) else parts[0]


def outline(model: OnnxValue) -> OnnxValue:
    """Return constants in the form of `model`, with 0 for each open size."""
    shapes = ((x, [size if is_fixed(size) else 0 for size in x.shape]) for x in parts_of(model))
    return rebuilt(model, [x.draft.filled(np.zeros((), x.dtype), shape) for x, shape in shapes])


def _widened_sequence(x: TensorSequence, other: TensorSequence) -> TensorSequence:
    ranks = [[part.rank for part in each.parts] for each in (x, other)]
    if isinstance(x, Listed) and isinstance(other, Listed) and ranks[0] == ranks[1]:
        return x
    if not x.parts:
        shared = tuple(n if is_fixed(n) else None for n in other.packed().ragged().shared)
        table = x.draft.constant(np.zeros((0, 1 + len(shared)), np.int64))
        return Ragged(x.draft.constant(np.zeros(0, other.dtype)), table, shared)
    own = x.packed().ragged()
    theirs = _widened_sequence(other, x) if not other.parts else other
    shared = shared_sizes(own.shared, theirs.packed().ragged().shared)
    return x if x is own and same_shape(shared, own.shared) else Ragged(own.flat, own.table, shared)  # type: ignore[arg-type]


def widened(x: OnnxValue, other: OnnxValue) -> OnnxValue:
    """Return a value in a form that can also hold `other`, or the value itself if it has one.

    The two sides of a branch, and a loop's state before and after an iteration, need one form.
    """
    if isinstance(x, Maybe) or isinstance(other, Maybe):
        own = x if isinstance(x, Maybe) else Maybe(x.draft.constant(np.array(True)), x)
        theirs = other.value if isinstance(other, Maybe) else other
        value = widened(own.value or outline(theirs), theirs) if theirs else own.value
        return own if value is own.value else Maybe(own.is_present, value)
    if isinstance(x, TensorSequence) and isinstance(other, TensorSequence):
        return _widened_sequence(x, other)
    if isinstance(x, Container) or isinstance(other, Container):
        raise InvalidNodeError("one value is a sequence here, and a tensor there")
    return x
