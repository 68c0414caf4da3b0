"""Ranking by a parallel radix sort, and picking out the places of flags."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from webnn_server.ops.ir.arithmetic import add, call, cast, choose, mul, sub, test
from webnn_server.ops.ir.nodes import Computed, Position, Stage, StageInput, Value
from webnn_server.ops.ir.views import coordinate, fill, narrow, reshape, stored, take_along
from webnn_server.ops.ir.windows import pad, pad_to_multiple
from webnn_server.ops.ir.writing import scatter
from webnn_server.ops.schedules.reduction import reduce_axes, running_sum
from webnn_server.ops.sizes import is_below
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

DIGIT_BITS = 8
SORT_CHUNK = 512
# In a row this short, comparing all pairs is less work than keeping a count for each digit.
LONGEST_COMPARED = 64
# So few pairs in all take less than the sort's dispatches, as when a token picks among 256 experts.
FEW_PAIRS = 1 << 17


class Sorted(NamedTuple):
    """The result of a stable sort."""

    order: Value  # where each key was
    runs: Value  # for each key in this order, how many distinct keys come before it

    def ranks(self) -> Value:
        """Return `runs` in the order that the keys came in."""
        return scatter(fill(DataType.UINT32, 0, self.order.shape), self.order, self.runs)


def _radix_pass(target: Target, pairs: Value, shift: int) -> Value:
    digits, length = 1 << DIGIT_BITS, pairs.shape[-1]
    chunks = ceil_div(length, SORT_CHUNK)
    threads = pairs.size // length * chunks

    def stage(stores: str, **reads: Value) -> Stage:
        return Stage(
            "radix",
            threads=threads,
            reads={name: StageInput(value) for name, value in reads.items()},
            stores=stores,
            parameters={
                "length": length,
                "chunks": chunks,
                "chunk_span": SORT_CHUNK,
                "shift": shift,
            },
            constants={"digits": digits, "placing": "start" in reads},
        )

    counts = Computed(DataType.UINT32, (digits * threads,), [stage("u32", pair=pairs)])
    starts = running_sum(target, counts, 0, exclusive=True)
    return Computed(DataType.UINT64, pairs.shape, [stage("vec2u", pair=pairs, start=starts)])


def _sorted_pairs(target: Target, words: Sequence[Value], bits: int) -> Value:
    """Sort along the last axis. A pair has a key's first word, and the flat place it came from."""
    order: Value = Position(words[0].shape)
    for word in reversed(words):
        keys = take_along(stored(reshape(word, (word.size,))), 0, order)
        pairs = stored(call("join_words", keys, order, result=DataType.UINT64))
        for shift in range(0, bits, DIGIT_BITS):
            pairs = _radix_pass(target, pairs, shift)
        order = call("high_word", pairs, result=DataType.UINT32)
    return pairs


def _sort(target: Target, words: Sequence[Value], bits: int) -> Sorted:
    """Sort keys made of uint32 words of `bits` bits, the most significant first."""
    count, pairs = words[0].size, _sorted_pairs(target, words, bits)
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


def _ranks_by_comparing(target: Target, keys: Value) -> Value:
    rows, length = keys.shape
    own, other = reshape(keys, (rows, length, 1)), reshape(keys, (rows, 1, length))
    is_earlier = test("less", coordinate((length, length), 1), coordinate((length, length), 0))
    is_ahead = choose(is_earlier, test("less_equal", other, own), test("less", other, own))
    return reshape(reduce_axes(target, "add", cast(is_ahead, DataType.UINT32), [2]), keys.shape)


def order_of(target: Target, rows: Value, *, descending: bool = False, below: int = 2**32) -> Value:
    """Return for each row the columns that sort it. Ties keep their order, and NaN is greatest.

    `below` is a bound on uint32 numbers in ascending order, which saves passes.
    """
    key_type = DataType.UINT64 if rows.data_type.bits == 64 else DataType.UINT32
    keys, greatest = call("sort_key", rows, result=key_type), fill(key_type, key_type.bounds[1])
    if rows.data_type.is_float:
        keys = choose(test("is_nan", rows), greatest, keys)
    keys = sub(greatest, keys) if descending else keys
    starts = mul(coordinate(rows.shape, 0), rows.shape[1])
    if rows.shape[1] <= LONGEST_COMPARED or is_below(rows.size * rows.shape[1], FEW_PAIRS):
        places = add(_ranks_by_comparing(target, stored(keys)), starts)
        return scatter(
            fill(DataType.UINT32, 0, rows.shape), places, sub(Position(rows.shape), starts)
        )
    words = [cast(keys, DataType.UINT32)]
    if key_type is DataType.UINT64:
        words.insert(0, call("high_word", keys, result=DataType.UINT32))
    pairs = _sorted_pairs(target, words, 16 if below <= 2**16 else 32)
    return sub(call("high_word", pairs, result=DataType.UINT32), starts)


def true_places(target: Target, flags: Value) -> tuple[Value, Value]:
    """Return the flat places at which `flags` is 1, followed by zeros, and how many they are."""
    size = flags.size
    flat = cast(stored(reshape(flags, (size,))), DataType.UINT32)
    totals = running_sum(target, flat, 0, exclusive=False)
    # Every other place goes to a slot in front, which is dropped.
    slots = scatter(fill(DataType.UINT32, 0, (size + 1,)), mul(totals, flat), Position((size,)))
    return narrow(slots, 0, 1, size), narrow(totals, 0, size - 1, 1)
