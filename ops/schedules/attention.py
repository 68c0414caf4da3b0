"""softmax(query · key) · value in one pass over the keys, so that no score reaches memory.

A decoder's step shares out its keys among workgroups, and a second dispatch merges their results.
Each call with up to 256 keys leaves that dispatch out, so one plan serves a cache of any length.

A prompt of over 128 tokens skips masked keys, if its mask differs from token to token. Small
kernels find the longest query and key, which bound every product, and from that each row's first
and last key that can have a share above 0. Only the tiles between those two are read. So that
skipping changes no result, all keys are read if:

- the largest products could outweigh the mask's penalty;
- any query, key or value has a NaN or an infinity, which must spread as in the separate operators;
- a finite penalty hides a whole row, whose shares are then still a softmax.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from webnn_server.ops.ir.inlining import Inlined, inline
from webnn_server.ops.ir.nodes import (
    Computed,
    FunctionCall,
    Given,
    Literal,
    Stage,
    StageInput,
    Value,
    View,
)
from webnn_server.ops.ir.views import (
    broadcast,
    fill,
    is_plain_view,
    reshape,
    steady_run,
    stored,
    strided,
)
from webnn_server.ops.ir.windows import pad_to_multiple
from webnn_server.ops.ir.writing import map_stage
from webnn_server.ops.sizes import apply, is_below, is_fixed, larger, quotient, same, smaller
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

WIDEST_HEAD = 256
MOST_OWN_VEC4S = 32  # of a head, in one thread's registers
MOST_TILE_VEC4S = 32  # of queries and sums together; twice as many for a long prompt
MOST_ITERATION_LOADS = 16  # of keys and values, in one iteration of the loop
FEW_ROWS = 8  # a decoder's step, in which the keys must be shared out to fill the device
MOST_SPLITS = 128
MOST_UNSPLIT_KEYS = 256  # so few that a second dispatch would cost more than it saves
LONGEST_SPLIT = 8192  # see the loop cap in `reduction`
SPLIT_UNIT = 64  # a split has a multiple of this many keys, and so whole blocks of any kernel
MOST_UNSKIPPED_TOKENS = 128  # in a shorter prompt, finding the masked keys saves nothing
SOFTMAX_STEP = 16  # takes as long as this many multiplications for each score
_STAGING_THREADS = 64
_STAGED_VEC4S = 16  # of each head at a time, so that a tile fits 16 KiB of workgroup memory
_OWN_BINDINGS = 4
_ROW_AXIS, _KEY_AXIS = 3, 4


class _Tiling(NamedTuple):
    """How one of the attention kernels divides its work."""

    template: str
    team: int  # the threads that share a row
    threads: int  # of a tile
    rows: int  # of a tile
    block_keys: int  # taken in one iteration of its loop
    usual_split: int = LONGEST_SPLIT  # the most keys in a split, until there are `MOST_SPLITS`
    longest_split: int = LONGEST_SPLIT
    constants: Mapping[str, int] = {}


def _register_team(target: Target) -> int:
    """Return how many threads share a row in the kernel that has no barrier."""
    return (target.subgroup_size or 1) if target.tuning.attention_team == "subgroup" else 1


def _shares_workgroup(target: Target) -> bool:
    """Return whether to use workgroup memory. It also stands in for a GPU's subgroups."""
    team, is_size_unknown = target.tuning.attention_team, target.subgroup_size is None
    return team == "workgroup" or (
        team == "subgroup" and is_size_unknown and target.variants == "gpu"
    )


def fits_registers(target: Target, *head_sizes: int) -> bool:
    """Return whether heads of these sizes are narrow enough for the attention kernel."""
    in_registers = 4 * MOST_OWN_VEC4S * _register_team(target)
    widest = WIDEST_HEAD if _shares_workgroup(target) else min(WIDEST_HEAD, in_registers)
    return all(is_below(size, widest + 1) for size in head_sizes)


def _is_rescaling(call: Value) -> bool:
    if not isinstance(call, FunctionCall):
        return False
    if call.function == "f32_to_f16":
        return _is_rescaling(call.inputs[0])
    has_scalar = any(isinstance(x, Literal) for x in call.inputs)
    return call.function == "f16_to_f32" or (has_scalar and call.function in ("mul_f32", "div_f32"))


def _cached(matrices: Value) -> Inlined:
    """Store keys or values in their narrowest form, since every tile of rows reads them again.

    Scaling and widening are left to the kernel.
    """
    inlined = inline(matrices, lambda call, _: _is_rescaling(call))
    for leaf in inlined.leaves:
        while isinstance(leaf, View) and is_plain_view(leaf):
            leaf = leaf.source
        stored(leaf)
    return inlined


def _grouping(batch: Shape, key: Value, value: Value) -> Shape:
    """Split the batch into [outer, heads, group], where a group shares its keys and values."""
    runs = [steady_run(leaf, 0) for x in (key, value) for leaf in _cached(x).leaves]
    group = math.gcd(*runs) if runs and is_fixed(*runs) else 1
    tails = (quotient(math.prod(batch[at:]), group) for at in reversed(range(len(batch))))
    heads = next((size for size in tails if size is not None and not same(size, 1)), 1)
    return math.prod(batch) // group // heads, heads, group


def _varies(value: Value, axis: int) -> bool:
    return not same(steady_run(value, axis), value.shape[axis])


def _scores(target: Target, adjusted: Value) -> Inlined:
    """Inline the scaling and masking of the scores, so that only the parts of a mask that grow
    linearly with the length are stored.
    """

    def is_square(_: FunctionCall, placed: Value) -> bool:
        return _varies(placed, _ROW_AXIS) and _varies(placed, _KEY_AXIS)

    inlined = inline(adjusted, is_square)
    if len(inlined.leaves) > target.max_bindings - _OWN_BINDINGS:
        inlined = inline(adjusted, lambda *_: False)
    return inlined


def _register_tiling(
    target: Target, rows: int, depth_vec4s: int, width_vec4s: int, *, is_long: bool
) -> _Tiling:
    """Tile for `attention.wgsl`. A team's rows come in bands, whose size is a power of two.

    Only a long prompt repays the time that it takes to compile a taller tile.
    """
    team = _register_team(target)
    own_vec4s = ceil_div(depth_vec4s, team) + ceil_div(width_vec4s, team)
    most = max(MOST_TILE_VEC4S * (2 if is_long else 1) // own_vec4s, 1)
    if is_below(rows, FEW_ROWS + 1):
        band = min(1 << (int(rows) - 1).bit_length(), team)
        tile_rows = max(min(ceil_div(rows, band), most // band), 1) * band
    else:
        band, tile_rows = team, 1 if team == 1 else max(min(most, 16) // team, 1) * team
    block_keys = next((n for n in (4, 2) if n * own_vec4s <= MOST_ITERATION_LOADS), 1)
    return _Tiling("attention", team, team, tile_rows, block_keys, constants={"band": band})


def _workgroup_tiling(rows: int, length: int, width_vec4s: int) -> _Tiling:
    """Tile for a GPU: `attention_step.wgsl` for few queries, or else `attention_staged.wgsl`."""
    if same(length, 1) or is_below(rows, FEW_ROWS + 1):
        return _Tiling("attention_step", 16, threads=256, rows=1, block_keys=64, usual_split=512)
    team = 4 if width_vec4s <= MOST_OWN_VEC4S else 8
    return _Tiling(
        "attention_staged",
        team,
        threads=_STAGING_THREADS,
        rows=2 * _STAGING_THREADS // team,
        block_keys=16,
        longest_split=LONGEST_SPLIT // 2,  # it has more loops for each key
        constants={"staged_vec4s": _STAGED_VEC4S},
    )


def _keys_in_split(keys: int, wanted_splits: int, usual: int, longest: int) -> int:
    if keys <= MOST_UNSPLIT_KEYS:
        return MOST_UNSPLIT_KEYS
    wanted_splits = min(wanted_splits, ceil_div(keys, MOST_UNSPLIT_KEYS))  # each stores its sums
    splits = min(max(wanted_splits, ceil_div(keys, usual)), MOST_SPLITS)
    return min(ceil_div(keys, splits * SPLIT_UNIT) * SPLIT_UNIT, longest)


def _split_keys(target: Target, tiling: _Tiling, rows: int, keys: int, tiles: int) -> int:
    """Return how many keys one tile takes.

    For a decoder's step this records no guard, so one plan serves a cache of any length.
    """
    if not (_shares_workgroup(target) or is_below(rows, FEW_ROWS + 1)):
        return keys if keys <= tiling.longest_split else tiling.longest_split
    splits = ceil_div(target.busy_threads, 4 * tiles * tiling.threads)
    arguments = keys, splits, tiling.usual_split, tiling.longest_split
    most = apply(_keys_in_split, *arguments, limits=(SPLIT_UNIT, tiling.longest_split))
    return smaller(most, keys)


def _merge_stage(splits: int, rows: int, width_vec4s: int, *, zeroes_nan: bool) -> Stage:
    """Return the stage that blends all splits into the first. With one split it has no threads."""
    return Stage(
        "attention_merge",
        threads=rows * width_vec4s * smaller(splits - 1, 1),
        reads={},
        stores="vec4<f32>",
        parameters={"splits": splits, "rows": rows, "width": width_vec4s},
        constants={"zeroes_nan": zeroes_nan, "reads_output": True},
        reloads=2 * (splits - 1) * rows * width_vec4s,
        may_idle=True,
    )


def _largest_squares(vectors: Mapping[str, StageInput]) -> Value:
    """Return the bits of the largest squared length among the queries, the keys and the values."""
    outer, heads, group, length, depth = vectors["query"].value.shape
    *_, keys, width = vectors["value"].value.shape
    count = larger(group * length, keys)
    stage = Stage(
        "attention_lengths",
        threads=outer * heads * count,
        reads=vectors,
        stores="atomic<u32>",
        parameters={"heads": heads, "count": count, "group": group, "length": length, "keys": keys},
        constants={"atomic": "atomicMax", "depth_vec4s": depth // 4, "width_vec4s": width // 4},
    )
    return Computed(DataType.UINT32, (4,), [map_stage(fill(DataType.UINT32, 0, (4,))), stage])


def _key_spans(target: Target, vectors: Mapping[str, StageInput], scores: Inlined) -> Value | None:
    """Return where each row's keys that can have a share start and end, rounded out to fours.

    The result is [outer, heads, group, token, 2], or None where it would not repay its cost.
    """
    *whole, keys = scores.value.shape
    varying = [any(_varies(leaf, axis) for leaf in scores.leaves) for axis in range(_KEY_AXIS + 1)]
    has_room = len(scores.leaves) < target.max_bindings - _OWN_BINDINGS
    if not (has_room and all(varying[_ROW_AXIS:]) and whole[_ROW_AXIS] > MOST_UNSKIPPED_TOKENS):
        return None
    shape = [size if varies else 1 for size, varies in zip(whole, varying, strict=False)]
    _, heads, group, length = shape
    stage = Stage(
        "attention_spans",
        threads=math.prod(shape),
        reads={
            "score": StageInput(scores.value, by_axes=True, is_given=True),
            "largest_square": StageInput(_largest_squares(vectors)),
        },
        stores="vec2u",
        parameters={"heads": heads, "group": group, "length": length, "keys": keys},
    )
    return broadcast(Computed(DataType.UINT32, (*shape, 2), [stage]), (*whole, 2))


def attend(
    target: Target,
    query: Value,
    key: Value,
    value: Value,
    adjust: Callable[[Value], Value],
    *,
    zeroes_nan: bool,
    is_monotonic: bool,
) -> Value:
    """Compute attention as [matrices, rows, width], from a query [..., rows, depth], a key [...,
    keys, depth] and a value [..., keys, width].

    All are float32 and have as many matrices. `adjust` scales and masks the scores, element by
    element. With `zeroes_nan`, a row whose softmax is NaN has shares of 0 instead. If `adjust`
    `is_monotonic`, a long prompt skips the keys that its mask is certain to give a share of 0.
    """
    batch, (length, _), (keys, width) = query.shape[:-2], query.shape[-2:], value.shape[-2:]
    query, key, value = (
        pad_to_multiple(reshape(x, (math.prod(batch), *x.shape[-2:])), {2: 4})
        for x in (query, key, value)
    )
    outer, heads, group = leading = _grouping(batch, key, value)
    query, key, value = (reshape(x, (*leading, *x.shape[1:])) for x in (query, key, value))
    adjusted = reshape(adjust(Given((*batch, length, keys))), (*leading, length, keys))
    scores = _scores(target, adjusted)
    vectors = {"query": query, "key": _cached(key).value, "value": _cached(value).value}
    reads = {name: StageInput(x, as_vec4=True, by_axes=True) for name, x in vectors.items()}
    spans = _key_spans(target, dict(reads), scores) if is_monotonic else None
    reads["score"] = StageInput(scores.value, by_axes=True, is_given=True)
    if spans:
        reads["span"] = StageInput(spans, by_axes=True)

    rows, matrices = group * length, outer * heads
    depth_vec4s, width_vec4s = query.shape[-1] // 4, value.shape[-1] // 4
    is_long = spans is not None or (is_fixed(length) and length > MOST_UNSKIPPED_TOKENS)
    tiling = (
        _workgroup_tiling(rows, length, width_vec4s)
        if _shares_workgroup(target)
        else _register_tiling(target, rows, depth_vec4s, width_vec4s, is_long=is_long)
    )
    row_tiles = ceil_div(rows, tiling.rows)
    split_keys = _split_keys(target, tiling, rows, keys, matrices * row_tiles)
    is_split = not same(split_keys, keys)
    splits = ceil_div(keys, split_keys) if is_split else 1
    result_rows = splits * matrices * rows
    visits = matrices * row_tiles * keys
    loads = tiling.team * sum(ceil_div(n, tiling.team) for n in (depth_vec4s, width_vec4s))
    stages = [
        Stage(
            tiling.template,
            threads=splits * matrices * row_tiles * tiling.threads,
            reads=reads,
            stores="vec4<f32>",
            parameters={
                "heads": heads,
                "matrices": matrices,
                "length": length,
                "rows": rows,
                "row_tiles": row_tiles,
                "keys": keys,
                "split_keys": split_keys,
                "weights_start": result_rows * width_vec4s,
            },
            constants={
                "team": tiling.team,
                "tile_rows": tiling.rows,
                "block_keys": tiling.block_keys,
                "depth_vec4s": depth_vec4s,
                "width_vec4s": width_vec4s,
                "is_split": is_split,
                "skips": spans is not None,
                "zeroes_nan": zeroes_nan,
                **tiling.constants,
            },
            workgroup_size=tiling.threads if tiling.threads > 1 else 64,
            multiplications=visits * tiling.rows * (4 * loads + SOFTMAX_STEP),
            reloads=visits * loads,
        )
    ]
    if is_split:
        stages.append(_merge_stage(splits, matrices * rows, width_vec4s, zeroes_nan=zeroes_nan))
    result = Computed(DataType.FLOAT32, (result_rows * 4 * (width_vec4s + is_split),), stages)
    return strided(
        result, (matrices * group, length, width), (length * 4 * width_vec4s, 4 * width_vec4s, 1)
    )
