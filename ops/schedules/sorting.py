"""Ranking by a parallel radix sort."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from webnn_server.ops.ir.arithmetic import call, cast, test
from webnn_server.ops.ir.nodes import Computed, Position, Read, Stage, Value
from webnn_server.ops.ir.views import fill, narrow, reshape, stored, take_along
from webnn_server.ops.ir.windows import pad, pad_to_multiple
from webnn_server.ops.ir.writing import scatter
from webnn_server.ops.schedules.reduction import running_sum
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

DIGIT_BITS = 8
SORT_CHUNK = 512


class Sorted(NamedTuple):
    """Equal keys keep their order."""

    order: Value  # where each key was
    runs: Value  # for each key in this order, how many distinct keys come before it

    def ranks(self) -> Value:
        """`runs`, in the order that the keys came in."""
        return scatter(fill(DataType.UINT32, 0, self.order.shape), self.order, self.runs)


def _radix_pass(target: Target, pairs: Value, shift: int) -> Value:
    digits, chunks = 1 << DIGIT_BITS, ceil_div(pairs.size, SORT_CHUNK)

    def stage(stores: str, **reads: Value) -> Stage:
        return Stage(
            "radix",
            threads=chunks,
            reads={name: Read(value) for name, value in reads.items()},
            stores=stores,
            parameters={"count": pairs.size, "chunk_span": SORT_CHUNK, "shift": shift},
            constants={"digits": digits, "placing": "start" in reads},
        )

    counts = Computed(DataType.UINT32, (digits * chunks,), [stage("u32", pair=pairs)])
    starts = running_sum(target, counts, 0, exclusive=True)
    return Computed(DataType.UINT64, pairs.shape, [stage("vec2u", pair=pairs, start=starts)])


def _sort(target: Target, words: Sequence[Value], bits: int) -> Sorted:
    """Sort keys made of uint32 words of `bits` bits, the most significant first."""
    count = words[0].size
    order: Value = Position((count,))
    for word in reversed(words):
        keys = take_along(stored(word), 0, order)
        pairs = stored(call("join_words", keys, order, result=DataType.UINT64))
        for shift in range(0, bits, DIGIT_BITS):
            pairs = _radix_pass(target, pairs, shift)
        order = call("high_word", pairs, result=DataType.UINT32)
    in_order = [cast(pairs, DataType.UINT32), *(stored(take_along(w, 0, order)) for w in words[1:])]
    repeats = [
        test("equal", keys, narrow(pad(keys, [1], [0], mode="edge"), 0, 0, count))
        for keys in in_order
    ]
    is_new = call("not", reduce(lambda a, b: test("and", a, b), repeats), result=DataType.UINT32)
    return Sorted(order, running_sum(target, is_new, 0, exclusive=False))


def sort_rows(target: Target, keys: Value) -> Sorted:
    """Sort rows of uint32 keys.

    Neighbouring columns are ranked as pairs, which halves the width each round. No thread
    ever walks a row, and all rounds together sort about as many keys as there are.
    """
    rows, bits = keys.shape[0], 32
    if keys.shape[1] == 1:
        return _sort(target, [reshape(keys, (rows,))], bits)
    while True:
        even = stored(pad_to_multiple(keys, {1: 2}))
        pairs = reshape(even, (even.size // 2, 2))
        words = [reshape(narrow(pairs, 1, side, 1), pairs.shape[:1]) for side in (0, 1)]
        result = _sort(target, words, bits)
        if even.shape[1] == 2:
            return result
        keys = reshape(result.ranks(), (rows, even.shape[1] // 2))
        bits = keys.size.bit_length()
