"""Parallel reductions and running sums.

No thread loops for long: Mesa 22's software driver silently ends all loops of an invocation
after 65,535 iterations in total, and short chains of additions also lose less precision.
"""

import math
from collections.abc import Sequence

from webnn_server.ops.ir.arithmetic import plain_name
from webnn_server.ops.ir.nodes import Computed, Read, Stage, Value
from webnn_server.ops.ir.views import around, fill, reshape, transpose
from webnn_server.ops.sizes import is_below, is_fixed, is_multiple, same
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

LONGEST_CHUNK = 512
SHORTEST_CHUNK = 16
SCAN_CHUNK = 64
# Another number of passes is another plan, so a length that varies stays in one for longer.
LONGEST_VARYING = 1024


def identity(kind: str, data_type: DataType) -> float:
    low, high = data_type.bounds
    return {"add": -0.0 if data_type.is_float else 0, "mul": 1, "max": low, "min": high}[kind]


def _combiner(kind: str, data_type: DataType) -> str:
    name = plain_name(kind, data_type) if kind in ("add", "mul") else kind
    return f"{name}_{data_type.storage.register}"


def _span(target: Target, lines: int, length: int, is_first_pass: bool) -> int:
    """How many elements one thread combines."""
    if not is_fixed(length):
        if target.variants == "gpu" and is_first_pass:
            return 2 * SHORTEST_CHUNK
        return length if length <= LONGEST_VARYING else LONGEST_CHUNK // 2
    is_busy = not is_below(lines * 8, target.busy_threads)
    if length <= (LONGEST_CHUNK if is_busy else 4 * SHORTEST_CHUNK):
        return length
    spread = length * lines // target.busy_threads
    return max(spread, SHORTEST_CHUNK) if is_below(spread, LONGEST_CHUNK) else LONGEST_CHUNK


def _reduce_chunks(
    target: Target, kind: str, source: Value, span: int | None = None, *, is_first_pass: bool = True
) -> Value:
    """[outer, length, inner] to [outer, chunks, inner], by chunks of `span` if that is given."""
    outer, length, inner = source.shape
    form = source.data_type.storage
    lanes = None
    if form.bits == 32 and is_multiple(inner, 4):
        lanes, inner = "inner", inner // 4
    elif form.bits == 32 and same(inner, 1) and is_multiple(length, 4):
        lanes, length, span = "length", length // 4, span and span // 4
    # On a GPU, neighbouring threads should read neighbouring elements.
    interleaved = span is None and target.variants == "gpu"
    span = span or _span(target, outer * inner, length, is_first_pass)
    chunks = 1 if same(span, length) else ceil_div(length, span)
    stage = Stage(
        "reduce",
        threads=outer * chunks * inner,
        reads={"element": Read(source, quads=lanes is not None)},
        stores=form.quad if lanes == "inner" else form.scalar,
        parameters={
            "length": length,
            "inner": inner,
            "chunks": chunks,
            "chunk_stride": 1 if interleaved else span,
            "chunk_span": length if interleaved else span,
            "step": chunks if interleaved else 1,
        },
        constants={
            "format": form,
            "lanes": lanes,
            "combine": _combiner(kind, source.data_type),
            "identity": form.literal(fill(source.data_type, identity(kind, source.data_type)).bits),
        },
    )
    return Computed(source.data_type, (outer, chunks, source.shape[2]), [stage])


def reduce_axes(target: Target, kind: str, source: Value, axes: Sequence[int]) -> Value:
    """Combine with "add", "mul", "max" or "min" over `axes`, which remain with size 1."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape))
    if not source.size:
        return fill(
            source.data_type, 0 if kind == "add" else identity(kind, source.data_type), shape
        )
    reduced = sorted(axis for axis in axes if not same(source.shape[axis], 1))
    if not reduced:
        return source
    before = [axis for axis in range(reduced[-1]) if axis not in reduced]
    groups = before, reduced, range(reduced[-1] + 1, source.rank)
    ordered = transpose(source, [axis for group in groups for axis in group])
    partial = reshape(ordered, [math.prod(source.shape[a] for a in group) for group in groups])
    partial = _reduce_chunks(target, kind, partial)
    while not same(partial.shape[1], 1):
        partial = _reduce_chunks(target, kind, partial, is_first_pass=False)
    return reshape(partial, shape)


def running_sum(target: Target, source: Value, axis: int, *, exclusive: bool) -> Value:
    lines = around(source, axis)
    outer, length, inner = lines.shape
    is_whole = length <= (SCAN_CHUNK if is_fixed(length) else LONGEST_VARYING)
    span, chunks = (length, 1) if is_whole else (SCAN_CHUNK, ceil_div(length, SCAN_CHUNK))
    carry: Value = fill(source.data_type, 0, (outer, chunks, inner))
    if not is_whole:
        totals = _reduce_chunks(target, "add", lines, SCAN_CHUNK)
        carry = running_sum(target, totals, 1, exclusive=True)
    stage = Stage(
        "scan",
        threads=outer * chunks * inner,
        reads={"element": Read(lines), "carry": Read(carry)},
        stores=source.data_type.storage.scalar,
        parameters={"length": length, "inner": inner, "chunks": chunks, "chunk_span": span},
        constants={"combine": _combiner("add", source.data_type), "exclusive": exclusive},
    )
    return Computed(source.data_type, source.shape, [stage])
