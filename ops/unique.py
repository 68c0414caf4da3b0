"""The extension `unique`, as ONNX Runtime's CPU kernel defines it.

That kernel looks each slice up in an ordered map whose comparison stops at the first unequal
element. So a slice with a NaN stands for every slice that starts as it does: it joins the
smallest such slice seen so far, or, if there is none, takes in all that come later.
"""

import bisect
from functools import cmp_to_key
from typing import NamedTuple

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import call, cast, choose, test, widen
from webnn_server.ops.ir.nodes import Computed, Position, Stage, StageInput, Value
from webnn_server.ops.ir.views import fill, narrow, reshape, stored, take_along, transpose
from webnn_server.ops.ir.writing import concatenate, map_stage, scatter
from webnn_server.ops.operator import ANY_OR_EXTENDED, Operand, Operator
from webnn_server.ops.parameters import Boolean, Long
from webnn_server.ops.schedules.reduction import reduce_axes, running_sum
from webnn_server.ops.schedules.sorting import sort_rows
from webnn_server.ops.tensor import Array, DataType, Descriptor
from webnn_server.shaders.target import Target

U32 = DataType.UINT32
NOBODY = 2**32 - 1


def _compare(a: list[float], b: list[float]) -> int:
    return next(((x > y) - (x < y) for x, y in zip(a, b, strict=True) if x != y), 0)


def _sort_keys(rows: Value) -> Value:
    """Return rows of uint32 words that sort as the rows of numbers do."""
    if rows.data_type.bits < 64:
        return call("sort_key", rows, result=U32)
    keys = reshape(call("sort_key", rows, result=DataType.UINT64), (*rows.shape, 1))
    words = concatenate([call("high_word", keys, result=U32), cast(keys, U32)], 2)
    return reshape(words, (rows.shape[0], 2 * rows.shape[1]))


def _leaders_despite_nan(low: Value, high: Value, span: int) -> Value:
    """Return the first slice of each slice's group, where slice i matches ranks low[i] to high[i] -
    1.
    """
    count, leaves = low.size, 1 << span.bit_length()
    me = Position((count,))

    def stage(template: str, stores: str, **reads: Value) -> Stage:
        offered = {name: StageInput(value) for name, value in {"low": low, **reads}.items()}
        return Stage(template, count, offered, stores, {"leaves": leaves}, {"atomic": "atomicMin"})

    def tree(template: str, **reads: Value) -> Value:
        empty = map_stage(fill(U32, NOBODY, (2 * leaves,)))
        return Computed(U32, (2 * leaves,), [empty, stage(template, "atomic<u32>", **reads)])

    def query(template: str, searched: Value) -> Value:
        return Computed(U32, (count,), [stage(template, "u32", tree=searched)])

    # A slice that comes first among all it matches starts a group, unless an earlier one took it.
    claims = tree("tree_claim", high=high, tree=tree("tree_lower", element=me))
    claimant = query("tree_covering", claims)
    leaders = tree("tree_lower", element=choose(test("equal", claimant, me), me, NOBODY))
    return choose(test("equal", claimant, NOBODY), query("tree_search", leaders), claimant)


class _Groups(NamedTuple):
    """The groups of equal rows.

    `firsts` and `counts` have an entry for each row, of which only the first `total` are valid.
    """

    firsts: Value
    inverse: Value
    counts: Value
    total: Value


def _runs(target: Target, rows: Value) -> _Groups:
    """Group rows that have no NaN, as runs of the sorted rows.

    Reading in that order spares the cache.
    """
    count, by_key = rows.shape[0], sort_rows(target, _sort_keys(rows))
    edges = scatter(fill(U32, count, (count + 1,)), by_key.runs, Position((count,)), "atomicMin")
    starts, ends = (narrow(edges, 0, first, count) for first in (0, 1))
    firsts = stored(take_along(by_key.order, 0, call("min", starts, count - 1)))
    total = call("add", narrow(by_key.runs, 0, count - 1, 1), 1)
    return _Groups(firsts, by_key.ranks(), call("sub", ends, starts), total)


def _numbered(target: Target, leaders: Value, ranks: Value | None, span: int) -> _Groups:
    """Number the groups in the order of their leaders' `ranks`, which are below `span`.

    Without ranks, number them in order of appearance.
    """
    count = leaders.size
    leads = stored(call("equal", leaders, Position((count,))))
    flags, place = leads, leaders
    if ranks is not None:
        flags = scatter(fill(U32, 0, (span,)), ranks, leads, "atomicMax")
        place = take_along(ranks, 0, leaders)
    inverse = stored(take_along(running_sum(target, flags, 0, exclusive=True), 0, place))
    firsts = scatter(fill(U32, 0, (count,)), inverse, leaders)
    counts = scatter(fill(U32, 0, (count,)), inverse, fill(U32, 1, (count,)), "atomicAdd")
    return _Groups(firsts, inverse, counts, reduce_axes(target, "add", leads, [0]))


def _group(target: Target, rows: Value, *, is_sorted: bool) -> _Groups:
    count = rows.shape[0]
    if not rows.data_type.is_float:
        runs = _runs(target, rows)
        if is_sorted:
            return runs
        return _numbered(target, stored(take_along(runs.firsts, 0, runs.inverse)), None, count)
    # From its first NaN on, a row is ranked twice: as the least and as the greatest it matches.
    nans = running_sum(target, call("is_nan", rows, result=U32), 1, exclusive=False)
    known, keys = test("equal", nans, 0), _sort_keys(rows)
    twice = concatenate([choose(known, keys, 0), choose(known, keys, NOBODY)], 0)
    both = sort_rows(target, twice).ranks()
    low, high = narrow(both, 0, 0, count), call("add", narrow(both, 0, count, count), 1)
    leaders = stored(_leaders_despite_nan(low, high, 2 * count))
    return _numbered(target, leaders, low if is_sorted else None, 2 * count)


class Unique(Operator, name="unique"):
    is_extension = True
    operands = {"input": ANY_OR_EXTENDED}
    results = {
        "values": ANY_OR_EXTENDED.from_rank(1),
        **dict.fromkeys(("indices", "inverseIndices", "counts"), Operand((U32,)).at_rank(1)),
    }
    returns_list = True
    widens = False

    axis: Long | None = None
    sorted: Boolean = True

    def infer(self, input: Descriptor) -> list[Descriptor]:
        require(
            self.axis is None or -input.rank <= self.axis < input.rank,
            "axis",
            f"axis is {self.axis}; allowed: {-input.rank} to {input.rank - 1}",
        )
        shape = (input.size,) if self.axis is None else input.shape
        axis = (self.axis or 0) % len(shape)
        per_group = Descriptor(U32, (shape[axis],), counted_axis=0)
        values = Descriptor(input.data_type, shape, counted_axis=axis)
        return [values, per_group, Descriptor(U32, (shape[axis],)), per_group]

    def reference(self, input: Array) -> list[Array]:
        data, axis = (input.ravel(), 0) if self.axis is None else (input, self.axis)
        key = cmp_to_key(_compare)
        rows = [key(row.ravel().tolist()) for row in np.moveaxis(data, axis, 0)]
        ordered: list[int] = []
        leaders = []
        for index, row in enumerate(rows):
            at = bisect.bisect_left(ordered, row, key=rows.__getitem__)
            if at == len(ordered) or row < rows[ordered[at]]:
                ordered.insert(at, index)
            leaders.append(ordered[at])
        firsts = np.array(ordered if self.sorted else sorted(ordered), int)
        slots = np.zeros(len(rows), int)
        slots[firsts] = np.arange(len(firsts))
        inverse = slots[np.array(leaders, int)]
        return [data.take(firsts, axis), firsts, inverse, np.bincount(inverse)]

    def lower(self, target: Target, input: Value) -> list[Value]:
        # The sort's passes depend on the sizes, so they are pinned.
        data = reshape(
            input, [int(n) for n in ((input.size,) if self.axis is None else input.shape)]
        )
        axis = (self.axis or 0) % data.rank
        count = data.shape[axis]
        zeros = fill(U32, 0, (count,))
        if not count:
            return [data, zeros, zeros, zeros, fill(U32, 0)]
        rows: Value = fill(U32, 0, (count, 1))  # empty slices are all equal
        if data.size:
            others = [other for other in range(data.rank) if other != axis]
            rows = widen(reshape(transpose(data, (axis, *others)), (count, data.size // count)))
        groups = _group(target, rows, is_sorted=self.sorted)
        return [take_along(data, axis, groups.firsts), *groups]
