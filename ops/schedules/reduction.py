"""Parallel reductions and running sums.

No thread loops for long: Mesa 22's software driver silently ends all loops of an invocation
after 65,535 iterations in total, and short chains of additions also lose less precision.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from webnn_server.ops.ir.arithmetic import call, invoke, plain_name
from webnn_server.ops.ir.nodes import Computed, Literal, Stage, StageInput, Value
from webnn_server.ops.ir.views import around, broadcast, fill, reshape, transpose
from webnn_server.ops.sizes import is_below, is_fixed, is_multiple, same
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders import library
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

LONGEST_CHUNK = 512
SHORTEST_CHUNK = 16
SCAN_CHUNK = 64
RUN_CHUNK = 1024
# Another number of passes is another plan, so a length that varies stays in one for longer.
LONGEST_VARYING = 1024
# The threads of a workgroup that shares a chunk of a row, and the most that each of them reads.
ROW_TEAM = 64
SHARED_CHUNK = 32 * ROW_TEAM
_SCALED = DataType.UINT64
_POWER_OF_ZERO = -1000  # below any other, since a sum takes the higher of two


def identity(kind: str, data_type: DataType) -> float:
    """Return the number that changes nothing when combined by "add", "mul", "max" or "min"."""
    low, high = data_type.bounds
    return {"add": -0.0 if data_type.is_float else 0, "mul": 1, "max": low, "min": high}[kind]


def _combiner(kind: str, data_type: DataType) -> str:
    name = plain_name(kind, data_type) if kind in ("add", "mul") else kind
    return f"{name}_{data_type.storage.register}"


def scaled(number: float, shape: Shape = ()) -> Literal:
    """Encode a number as a float32 and an even power of two, as `maths/moment.wgsl` expects."""
    fraction, power = math.frexp(number) if number else (number, _POWER_OF_ZERO)
    bits = fill(DataType.FLOAT32, fraction * 2 ** (power % 2)).bits
    return fill(_SCALED, (power - power % 2) % 2**32 << 32 | bits, shape)


@dataclass(frozen=True)
class _Method:
    """How a pass combines elements, and what the last one makes of each total."""

    combine: str
    identity: Literal
    template: str = "reduce"
    squares: bool = False
    finish: str = ""
    arguments: Sequence[Value] = ()
    partial_type: DataType | None = None  # of a total, if that is not the elements' own
    finished_type: DataType = DataType.FLOAT32


def _plainly(kind: str, data_type: DataType) -> _Method:
    return _Method(_combiner(kind, data_type), fill(data_type, identity(kind, data_type)))


def _span(target: Target, lines: int, length: int, is_first_pass: bool) -> int:
    """Return how many elements one thread combines."""
    if not is_fixed(length):
        if target.tuning.interleaves and is_first_pass:
            return 2 * SHORTEST_CHUNK
        return length if length <= LONGEST_VARYING else LONGEST_CHUNK // 2
    is_busy = not is_below(lines * 8, target.busy_threads)
    if length <= (LONGEST_CHUNK if is_busy else 4 * SHORTEST_CHUNK):
        return length
    spread = length * lines // target.busy_threads
    return max(spread, SHORTEST_CHUNK) if is_below(spread, LONGEST_CHUNK) else LONGEST_CHUNK


def _shares_rows(target: Target, length: int, inner: int, is_first_pass: bool) -> bool:
    """Return whether a workgroup should combine a chunk together, as suits a GPU's long rows."""
    is_long = length >= ROW_TEAM if is_fixed(length) else is_first_pass
    return target.tuning.shares_rows and same(inner, 1) and is_long


def _reduce_chunks(
    target: Target,
    method: _Method,
    source: Value,
    span: int | None = None,
    *,
    is_first_pass: bool = True,
) -> Value:
    """Reduce [outer, length, inner] to [outer, chunks, inner], by chunks of `span` if that is
    given.
    """
    outer, length, inner = source.shape
    form = source.data_type.storage
    lanes = None
    if form.bits == 32 and is_multiple(inner, 4):
        lanes, inner = "inner", inner // 4
    elif form.bits == 32 and same(inner, 1) and is_multiple(length, 4):
        lanes, length, span = "length", length // 4, span and span // 4
    # On a GPU, neighbouring threads should read neighbouring elements.
    is_shared = span is None and _shares_rows(target, length, source.shape[2], is_first_pass)
    span = SHARED_CHUNK if is_shared else span
    interleaved = span is None and target.tuning.interleaves
    span = span or _span(target, outer * inner, length, is_first_pass)
    chunks = 1 if same(span, length) else ceil_div(length, span)
    result = partial_type = method.partial_type or source.data_type
    finish, arguments = "", {}
    if method.finish and same(chunks, 1):
        result, finish = method.finished_type, method.finish
        arguments = {
            f"argument{at}": StageInput(value, as_vec4=lanes == "inner")
            for at, value in enumerate(method.arguments)
        }
    vec4 = "vec4u" if result.bits == 64 else result.storage.vec4
    stage = Stage(
        method.template,
        threads=outer * chunks * inner * (ROW_TEAM if is_shared else 1),
        reads={"element": StageInput(source, as_vec4=lanes is not None), **arguments},
        stores=vec4 if lanes == "inner" else result.storage.scalar,
        parameters={
            "length": length,
            "inner": inner,
            "chunks": chunks,
            "chunk_stride": 1 if interleaved else span,
            "chunk_span": length if interleaved else span,
            "step": chunks if interleaved else ROW_TEAM if is_shared else 1,
        },
        constants={
            "format": form,
            "lanes": lanes,
            "result": result.storage,
            "combine": method.combine,
            "identity": form.literal(method.identity.bits),
            "squares": method.squares,
            "finish": finish,
            "arguments": list(arguments),
            "partial": partial_type.storage,
            "is_shared": is_shared,
            "by_subgroup": target.has_subgroups and library.defines(f"subgroup_{method.combine}"),
        },
        workgroup_size=ROW_TEAM if is_shared else None,
    )
    return Computed(result, (outer, chunks, source.shape[2]), [stage])


def _without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _reduce(
    target: Target, first: _Method, later: _Method, source: Value, axes: Sequence[int]
) -> Value:
    reduced = sorted(axis for axis in axes if not same(source.shape[axis], 1))
    last = max(reduced, default=-1)
    groups = [a for a in range(last) if a not in reduced], reduced, range(last + 1, source.rank)
    ordered = transpose(source, [axis for group in groups for axis in group])
    partial = reshape(ordered, [math.prod(source.shape[a] for a in group) for group in groups])
    partial = _reduce_chunks(target, first, partial)
    while not same(partial.shape[1], 1):
        partial = _reduce_chunks(target, later, partial, is_first_pass=False)
    return reshape(partial, _without(source.shape, axes))


def reduce_axes(target: Target, kind: str, source: Value, axes: Sequence[int]) -> Value:
    """Combine with "add", "mul", "max" or "min" over `axes`, which remain with size 1."""
    if not source.size:
        nothing = 0 if kind == "add" else identity(kind, source.data_type)
        return fill(source.data_type, nothing, _without(source.shape, axes))
    if all(same(source.shape[axis], 1) for axis in axes):
        return source
    method = _plainly(kind, source.data_type)
    if source.data_type.is_float and kind in ("max", "min"):
        source = call(f"{kind}_rank", source, result=DataType.INT32)
        method = replace(_plainly("max", DataType.INT32), finish=f"{kind}_of_rank")
    return _reduce(target, method, method, source, axes)


def moment(
    target: Target,
    name: str,
    source: Value,
    axes: Sequence[int],
    *arguments: Value,
    squares: bool = False,
) -> Value:
    """Return the "mean", "log", "root" or "deviation" of a sum that float32 need not be able to
    hold.

    The sum is of the elements or their squares. `arguments` broadcast to the result.
    """
    shape, finish = _without(source.shape, axes), f"{name}_of_scaled"
    arguments = tuple(broadcast(value, shape) for value in arguments)
    if not source.size:
        return invoke(finish, DataType.FLOAT32, scaled(0.0, shape), *arguments)
    later = _Method("add_scaled", scaled(-0.0), finish=finish, arguments=arguments)
    zero = fill(DataType.FLOAT32, -0.0)
    first = replace(later, template="moment", identity=zero, squares=squares, partial_type=_SCALED)
    return _reduce(target, first, later, source, axes)


def extreme_place(target: Target, kind: str, source: Value, axis: int) -> Value:
    """Return the first place of the "max" or "min" along an axis, in one read of 32-bit elements.

    NaN counts as the extreme.
    """
    keys = call(f"{kind}_key", source, result=DataType.UINT32)
    later = replace(
        _plainly("max", DataType.UINT64), finish="place_of_key", finished_type=DataType.UINT32
    )
    least_key = fill(DataType.UINT32, 0)
    first = replace(
        later, template="reduce_places", identity=least_key, partial_type=DataType.UINT64
    )
    return _reduce(target, first, later, keys, [axis])


def running_sum(target: Target, source: Value, axis: int, *, exclusive: bool) -> Value:
    method = _Method(_combiner("add", source.data_type), fill(source.data_type, 0))
    return _scan(target, method, source, axis, exclusive)


def running_product(target: Target, source: Value, axis: int, *, exclusive: bool) -> Value:
    """Multiply along an axis. Floats keep their exponents apart, so that no chunk overflows."""
    if not source.data_type.is_float:
        return _scan(target, _plainly("mul", source.data_type), source, axis, exclusive)
    factors = invoke("split_exponent", _SCALED, source)
    products = _scan(target, _Method("mul_split", scaled(1)), factors, axis, exclusive)
    return invoke("join_exponent", source.data_type, products)


def running_log_sum_exp(target: Target, source: Value, axis: int, *, exclusive: bool) -> Value:
    method = _Method("log_add_exp", fill(source.data_type, -math.inf))
    return _scan(target, method, source, axis, exclusive)


def _scan(target: Target, method: _Method, source: Value, axis: int, exclusive: bool) -> Value:
    lines = around(source, axis)
    outer, length, inner = lines.shape
    is_whole = length <= (SCAN_CHUNK if is_fixed(length) else LONGEST_VARYING)
    span, chunks = (length, 1) if is_whole else (SCAN_CHUNK, ceil_div(length, SCAN_CHUNK))
    carry: Value = broadcast(method.identity, (outer, chunks, inner))
    if not is_whole:
        totals = _reduce_chunks(target, method, lines, SCAN_CHUNK)
        carry = _scan(target, method, totals, 1, True)
    stage = Stage(
        "scan",
        threads=outer * chunks * inner,
        reads={"element": StageInput(lines), "carry": StageInput(carry)},
        stores=source.data_type.storage.scalar,
        parameters={"length": length, "inner": inner, "chunks": chunks, "chunk_span": span},
        constants={"combine": method.combine, "exclusive": exclusive},
    )
    return Computed(source.data_type, source.shape, [stage])


def reduce_runs(kind: str, source: Value, keys: Value) -> Value:
    """Reduce the runs of equal keys in [length, inner], which has a key for each row.

    The first row of a run gets its total, and the other rows mean nothing.
    """
    (length, inner), step = source.shape, 1
    form = source.data_type.storage
    vec4 = form.vec4 if form.bits == 32 and is_multiple(inner, 4) else None
    inner //= 4 if vec4 else 1
    while step < length:
        stage = Stage(
            "reduce_runs",
            threads=length * inner,
            reads={"element": StageInput(source, as_vec4=bool(vec4)), "key": StageInput(keys)},
            stores=vec4 or form.scalar,
            parameters={"length": length, "inner": inner, "step": step},
            constants={
                "combine": _combiner(kind, source.data_type),
                "span": RUN_CHUNK,
                "vec4": vec4,
            },
        )
        source, step = Computed(source.data_type, source.shape, [stage]), step * RUN_CHUNK
    return source
