"""softmax(query · key) · value in one pass over the keys, so that no score reaches memory."""

import math
from collections.abc import Callable

from webnn_server.ops.ir.inlining import Inlined, inline
from webnn_server.ops.ir.nodes import Call, Computed, Given, Literal, Stage, StageInput, Value, View
from webnn_server.ops.ir.views import (
    is_plain_view,
    narrow,
    reshape,
    steady_run,
    stored,
)
from webnn_server.ops.ir.windows import pad_to_multiple
from webnn_server.ops.sizes import is_below, is_fixed, larger, quotient, same, smaller
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

WIDEST_HEAD = 256
MOST_OWN_VEC4S = 32  # of a head, in one thread's registers
MOST_TILE_VEC4S = 32  # of queries and sums together
MOST_ITERATION_LOADS = 16  # of keys and values, in one iteration of the loop
FEW_ROWS = 8  # a decoder's step, in which the keys must be shared out to fill the device
LONGEST_SPLIT = 8192  # keys for one thread; see the loop cap in `reduction`
SHORTEST_SPLIT = 32
MOST_SPLITS = 128
SOFTMAX_STEP = 16  # takes as long as this many multiplications for each score
_OWN_BINDINGS = 4
_ROW_AXIS, _KEY_AXIS = 3, 4


def _team(target: Target) -> int:
    """Return how many threads share a row. Each takes a slice of the head."""
    team = target.tuning.attention_team
    if team == "subgroup":
        return target.subgroup_size or 1
    return team if target.has_subgroups else 1


def fits_registers(target: Target, *head_sizes: int) -> bool:
    """Return whether heads of these sizes are narrow enough for the attention kernel."""
    widest = min(WIDEST_HEAD, 4 * MOST_OWN_VEC4S * _team(target))
    return all(is_below(size, widest + 1) for size in head_sizes)


def _is_rescaling(call: Value) -> bool:
    if not isinstance(call, Call):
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


def _scores(target: Target, adjusted: Value) -> Value:
    """Inline the scaling and masking of the scores, so that only the parts of a mask that grow
    linearly with the length are stored.
    """

    def is_square(_: Call, placed: Value) -> bool:
        axes = (_ROW_AXIS, _KEY_AXIS)
        return not any(same(steady_run(placed, axis), placed.shape[axis]) for axis in axes)

    inlined = inline(adjusted, is_square)
    if len(inlined.leaves) > target.max_bindings - _OWN_BINDINGS:
        inlined = inline(adjusted, lambda *_: False)
    return inlined.value


def _tile(team: int, rows: int, own_vec4s: int) -> tuple[int, int]:
    """Return how many rows a team takes, and how many of those make a band: a power of two."""
    most = max(MOST_TILE_VEC4S // own_vec4s, 1)
    if not is_below(rows, FEW_ROWS + 1):
        return 1 if team == 1 else max(min(most, 16) // team, 1) * team, team
    band = min(1 << (int(rows) - 1).bit_length(), team)
    return max(min(ceil_div(rows, band), most // band), 1) * band, band


def _split_keys(target: Target, rows: int, keys: int, threads: int) -> int:
    """Return how many keys one team takes."""
    if not is_below(rows, FEW_ROWS + 1):
        return keys if keys <= LONGEST_SPLIT else LONGEST_SPLIT
    if is_below(keys, 8 * SHORTEST_SPLIT):
        return keys
    splits = smaller(ceil_div(target.busy_threads, 4 * threads), MOST_SPLITS)
    return smaller(larger(ceil_div(keys, splits), SHORTEST_SPLIT), LONGEST_SPLIT)


def _merged(partial: Value, *, zeroes_nan: bool) -> Value:
    """Merge the splits of the keys, from [split, row, width + 4] to [row, width].

    The last vec4 says how much each split weighs.
    """
    splits, rows, width = *partial.shape[:2], partial.shape[2] - 4
    stage = Stage(
        "attention_merge",
        threads=rows * (width // 4),
        reads={"partial": StageInput(partial, as_vec4=True)},
        stores="vec4<f32>",
        parameters={"splits": splits, "rows": rows, "width": width // 4},
        constants={"zeroes_nan": zeroes_nan},
    )
    return Computed(DataType.FLOAT32, (rows, width), [stage])


def attend(
    target: Target,
    query: Value,
    key: Value,
    value: Value,
    adjust: Callable[[Value], Value],
    *,
    zeroes_nan: bool,
) -> Value:
    """Compute attention as [matrices, rows, width], from a query [..., rows, depth], a key [...,
    keys, depth] and a value [..., keys, width].

    All are float32 and have as many matrices. `adjust` scales and masks the scores, element by
    element. With `zeroes_nan`, a row whose softmax is NaN has shares of 0 instead.
    """
    batch, (length, _), (keys, width) = query.shape[:-2], query.shape[-2:], value.shape[-2:]
    query, key, value = (
        pad_to_multiple(reshape(x, (math.prod(batch), *x.shape[-2:])), {2: 4})
        for x in (query, key, value)
    )
    outer, heads, group = leading = _grouping(batch, key, value)
    query, key, value = (reshape(x, (*leading, *x.shape[1:])) for x in (query, key, value))
    scores = reshape(adjust(Given((*batch, length, keys))), (*leading, length, keys))

    team, rows, matrices = _team(target), group * length, outer * heads
    depth_vec4s, width_vec4s = query.shape[-1] // 4, value.shape[-1] // 4
    own_vec4s = ceil_div(depth_vec4s, team) + ceil_div(width_vec4s, team)
    tile_rows, band = _tile(team, rows, own_vec4s)
    row_tiles = ceil_div(rows, tile_rows)
    split_keys = _split_keys(target, rows, keys, matrices * row_tiles * team)
    is_split = not same(split_keys, keys)
    splits = ceil_div(keys, split_keys) if is_split else 1
    steps = matrices * row_tiles * keys
    stage = Stage(
        "attention",
        threads=splits * matrices * row_tiles * team,
        reads={
            "query": StageInput(query, as_vec4=True, by_axes=True),
            "key": StageInput(_cached(key).value, as_vec4=True, by_axes=True),
            "value": StageInput(_cached(value).value, as_vec4=True, by_axes=True),
            "score": StageInput(_scores(target, scores), by_axes=True, is_given=True),
        },
        stores="vec4<f32>",
        parameters={
            "heads": heads,
            "matrices": matrices,
            "length": length,
            "rows": rows,
            "row_tiles": row_tiles,
            "keys": keys,
            "split_keys": split_keys,
        },
        constants={
            "team": team,
            "tile_rows": tile_rows,
            "band": band,
            "keys_at_once": next((n for n in (4, 2) if n * own_vec4s <= MOST_ITERATION_LOADS), 1),
            "depth_vec4s": depth_vec4s,
            "width_vec4s": width_vec4s,
            "is_split": is_split,
            "zeroes_nan": zeroes_nan,
        },
        workgroup_size=team if team > 1 else 64,
        multiplications=steps * tile_rows * (4 * team * own_vec4s + SOFTMAX_STEP),
        reloads=steps * team * own_vec4s,
    )
    shape = splits, matrices * rows, 4 * (width_vec4s + is_split)
    result: Value = Computed(DataType.FLOAT32, shape, [stage])
    if is_split:
        result = _merged(result, zeroes_nan=zeroes_nan)
    return narrow(reshape(result, (matrices * group, length, 4 * width_vec4s)), 2, 0, width)
