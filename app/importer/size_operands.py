"""Builds the operands that hold open sizes. Each size, and each list of them, is built once."""

import itertools
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce

import numpy as np

from webnn_server.app.importer.dimensions import OpenDimensionError, names_in
from webnn_server.app.importer.values import Emitter, OnnxValue, concat, emit, where
from webnn_server.ops.shapes import other_than_one
from webnn_server.ops.sizes import Size, bounds, is_fixed
from webnn_server.ops.sizes.size import floor_divide
from webnn_server.ops.tensor import Array, DataType, Shape

_COMPUTED = (min, max, operator.mul, other_than_one, floor_divide)


class SizeOperands:
    """Turns size expressions into operators. A size is an int64 vector of one element."""

    def __init__(self, draft: Emitter) -> None:
        self._draft = draft
        # Where each size was first seen: as an axis of a tensor, or else as an element of one.
        self._sources: dict[int, tuple[OnnxValue, int, bool]] = {}
        self._sources_on_a_side: dict[int, tuple[OnnxValue, int, bool]] = {}
        self._singles: dict[int, OnnxValue] = {}
        self._arrays: dict[tuple[Shape, Shape], OnnxValue] = {}

    @contextmanager
    def on_one_side(self) -> Iterator[None]:
        """Forget the sources that are noted within the block, which is one side of a branch.

        A size taken from there would make every call meet that side's shape requirements.
        """
        before = dict(self._sources), dict(self._singles), dict(self._arrays)
        try:
            yield
        finally:
            self._sources_on_a_side |= self._sources
            self._sources, self._singles, self._arrays = before

    @contextmanager
    def in_loop(self) -> Iterator[Callable[[int], bool]]:
        """Forget all that is noted within the block, which is a loop's body.

        It gives a test of whether a size can be computed outside, and so is the same throughout.
        """
        outside, on_a_side = dict(self._sources), dict(self._sources_on_a_side)

        def is_invariant(size: int) -> bool:
            if not isinstance(size, Size) or size in outside:
                return True
            if made := size.sizing.definition(size):
                return made.function in _COMPUTED and all(map(is_invariant, made.arguments))
            numbers = {number for monomial in size.terms for number in monomial}
            return all(is_invariant(size.sizing.size({(number,): 1})) for number in numbers)

        try:
            with self.on_one_side():
                yield is_invariant
        finally:
            self._sources_on_a_side = on_a_side

    def note(self, value: OnnxValue, elements: Array | None = None) -> None:
        """Remember a new operand as a source of its dimensions, and of the sizes that it holds."""
        for is_axis, sizes in (
            (True, value.shape),
            (False, [] if elements is None else elements.flat),
        ):
            for at, size in enumerate(sizes):
                if not is_fixed(size):
                    self._sources.setdefault(size, (value, at, is_axis))

    def array(self, sizes: Array) -> OnnxValue:
        key = sizes.shape, tuple(sizes.flat)
        if key not in self._arrays:
            parts: list[OnnxValue] = []
            for are_fixed, group in itertools.groupby(sizes.flat, is_fixed):
                run = list(group)
                parts += [self._draft.sizes(run)] if are_fixed else map(self._single, run)
            self._arrays[key] = concat(parts, 0).reshape(*sizes.shape)
        return self._arrays[key]

    def _single(self, size: int) -> OnnxValue:
        if not isinstance(size, Size):
            return self._draft.constant(np.array([size], np.int64))
        if size not in self._singles:
            source = self._sources.get(size)
            self._singles[size] = self._read(*source) if source else self._sum(size)
        return self._singles[size]

    def _read(self, source: OnnxValue, at: int, is_axis: bool) -> OnnxValue:
        vector = emit("shape", source) if is_axis else source.reshape(-1)
        return vector.cast(DataType.INT64).narrow(0, at, 1)

    def _sum(self, size: Size) -> OnnxValue:
        if made := size.sizing.definition(size):
            return self._applied(size, made.function, made.arguments)
        products = (
            [size.sizing.size({(number,): 1}) for number in monomial]
            + [factor] * (factor != 1 or not monomial)
            for monomial, factor in size.terms.items()
        )
        return reduce(operator.add, (reduce(operator.mul, map(self._single, p)) for p in products))

    def _applied(self, size: Size, function: object, arguments: Shape) -> OnnxValue:
        if function not in _COMPUTED:
            if size in self._sources_on_a_side:  # only that side's results lead to it
                return self._read(*self._sources_on_a_side[size])
            raise OpenDimensionError(names_in([size]))
        a, b = map(self._single, arguments)
        if function is other_than_one:
            return where(emit("equal", a, 1), b, a)
        if function is floor_divide:  # div rounds toward 0
            is_natural = all(bounds(argument)[0] >= 0 for argument in arguments)
            return (a if is_natural else a - emit("modulusFloor", a, b)) / b
        return emit(function.__name__, a, b)
