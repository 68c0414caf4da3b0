"""Chooses the kernel and the tile size for a matrix product."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from webnn_server.ops.sizes import is_below, is_fixed, same
from webnn_server.shaders.counting import ceil_div, round_up
from webnn_server.shaders.target import Target

# The vec4s of depth that one thread may sum; see the loop cap in `reduction`.
LONGEST_SPLIT = 2048
# Below this many multiplications, compiling a large tile costs more than it can save.
SMALL_PRODUCT = 1 << 20
# Up to this many rows, decoding a 4-bit weight for each is quicker than a whole band of rows.
FEW_ROWS = 4
# Up to this many, a staged tile would be nearly all padding.
THIN_ROWS = 8
# The padding that a wider tile adds may make a product this much larger.
MOST_WIDENING = 1.1
# Every subgroup has at least this many threads.
LEAST_SUBGROUP = 4
_WIDE_PANEL = 16
Sharing = Literal["rows", "swaps", "depth"]


@dataclass(frozen=True)
class Decoding:
    """How a kernel decodes the words of a packed weight into floats."""

    bits: int
    scale_bits: int | None = None
    offset_bits: int | None = None
    rounds: bool = False  # to float16
    across: bool = False  # blocks run along the columns, not the depth


@dataclass(frozen=True)
class Tiling:
    """How a product is divided: each workgroup computes `rows` by 4 x `vec4s` results."""

    template: str
    workgroup_size: int
    rows: int
    vec4s: int
    share: Sharing | None = None  # see `contract_registers.wgsl`
    skips: bool = False  # the bands of a tile that lie past the last row
    steps: int = 1  # vec4s of depth in one iteration of the loop
    straddles: bool = False  # an iteration may cross the end of a run, or of the depth
    fuses: bool = True  # each multiplication with its addition

    @property
    def band(self) -> int:
        """How many threads load a row each and share them. A wide workgroup has several bands."""
        if self.share not in ("rows", "swaps"):
            return 1
        return self.workgroup_size if self.workgroup_size <= 16 else LEAST_SUBGROUP

    def scales_sums(self, decoding: Decoding | None) -> bool:
        """Return whether to scale a block's sum rather than each weight, as suits a single row."""
        if decoding is None or decoding.across or decoding.rounds:
            return False
        return (
            self.template == "contract_registers" and self.rows == 1 and bool(decoding.scale_bits)
        )

    def computed_rows(self, rows: int) -> int:
        return round_up(rows, self.workgroup_size if self.skips else self.rows)

    def loads(self, rows: int) -> int:
        """Return the loads that the workgroups of one panel make for one vec4 of depth."""
        shares = self.share or self.template != "contract_registers"
        of_left = self.computed_rows(rows) * (1 if shares else self.workgroup_size)
        return of_left + ceil_div(rows, self.rows) * 4 * self.vec4s

    def split_depth(self, target: Target, depth: int, tiles: int, most_splits: int) -> int:
        """Return the vec4s of depth that one workgroup sums.

        A thin product fills a GPU only if several workgroups share its depth.
        """
        splits = 1 if depth <= LONGEST_SPLIT else ceil_div(depth, LONGEST_SPLIT)
        shortest = target.tuning.split_depth
        if shortest and is_fixed(depth, tiles, most_splits):
            wanted = target.busy_threads // (tiles * self.workgroup_size)
            splits = max(splits, min(wanted, most_splits, 4 * depth // shortest))
        return round_up(ceil_div(depth, splits), self.steps)


class ProductShape(NamedTuple):
    """What the choice of a tiling depends on."""

    rows: int
    vec4s: int  # the columns, in fours
    multiplications: int
    decoding: Decoding | None
    run: int  # vec4s of depth that lie together in the left factor, and in one block of the right
    is_windowed: bool  # the rows are the windows of a convolution

    @property
    def per_word(self) -> int:
        """How many elements of the right factor one 32-bit word holds."""
        return 32 // self.decoding.bits if self.decoding else 1

    def steps_for_words(self, words: int) -> int:
        """Return the vec4s of depth that take this many words of a column, but at least one."""
        return math.gcd(self.run, ceil_div(words * self.per_word, 4))


def _lanes(target: Target) -> int:
    return target.subgroup_size or 8


def _thin_by_subgroup(target: Target, product: ProductShape) -> Tiling:
    lanes = _lanes(target)
    steps = math.gcd(product.run, product.per_word, lanes)
    share: Sharing | None = "depth" if target.subgroup_size and steps > 1 else None
    return Tiling("contract_registers", lanes, 1, 2 * lanes, share, steps=steps)


def _thin_by_columns(target: Target, product: ProductShape) -> Tiling:
    height = 1 if same(product.rows, 1) else 4
    return Tiling("contract_registers", 64, height, 64, steps=product.steps_for_words(1))


def _thin_by_slices(slices: int, target: Target, product: ProductShape) -> Tiling:
    height, steps = 1 if same(product.rows, 1) else 4, product.steps_for_words(2)
    return Tiling("contract_slices", slices * _WIDE_PANEL, height, _WIDE_PANEL, steps=steps)


# For a product of one row or a few, by the values of `Tuning.thin_tile`.
_THIN_TILES: dict[str, Callable[[Target, ProductShape], Tiling]] = {
    "subgroup": _thin_by_subgroup,
    "columns": _thin_by_columns,
    "4 slices": partial(_thin_by_slices, 4),
    "16 slices": partial(_thin_by_slices, 16),
}


def _thin(target: Target, product: ProductShape) -> Tiling:
    return _THIN_TILES[target.tuning.thin_tile](target, product)


@dataclass(frozen=True)
class _StagedTile:
    """A tile whose factors pass through workgroup memory, which suits hardware GPUs."""

    tiling: Tiling

    def panel_vec4s(self, target: Target) -> int:
        return min(self.tiling.vec4s, _WIDE_PANEL)

    def choose(self, target: Target, product: ProductShape) -> Tiling:
        rows, height = product.rows, self.tiling.rows
        if rows <= THIN_ROWS:
            return _thin(target, product)
        is_filled = height <= _SQUARE.rows or (is_fixed(rows) and rows >= 4 * height)
        return self.tiling if is_filled else _SQUARE


def _unshared(lanes: int, product: ProductShape) -> Tiling:
    return Tiling("contract_registers", lanes, 8, 2 * lanes)


@dataclass(frozen=True)
class _RegisterTile:
    """A tile that stays in registers, since a software driver pays for every load and barrier."""

    large: Callable[[int, ProductShape], Tiling]  # takes the number of lanes in a subgroup
    has_fixed_height: bool = False  # so it would be mostly padding for a few rows
    suits_any_subgroup: bool = False

    def panel_vec4s(self, target: Target) -> int:
        return _WIDE_PANEL if self.suits_any_subgroup else _lanes(target)

    def choose(self, target: Target, product: ProductShape) -> Tiling:
        lanes = _lanes(target)
        is_usable = target.has_subgroups if self.suits_any_subgroup else bool(target.subgroup_size)
        is_wasteful = is_usable and self.has_fixed_height and product.per_word == 8
        if same(product.rows, 1) or (is_wasteful and product.rows <= FEW_ROWS):
            return _thin(target, product)
        if is_below(product.multiplications, SMALL_PRODUCT):
            return Tiling("contract_registers", lanes, 4, lanes, steps=product.steps_for_words(1))
        return (self.large if is_usable else _unshared)(lanes, product)


def _sharing_rows(lanes: int, rows: int, vec4s: int) -> Tiling:
    """Return a tiling in which one subgroup shares its loads of the left factor's rows."""
    # Mesa swaps eight lanes in one instruction, and any other number in a loop.
    return Tiling("contract_registers", lanes, rows, vec4s, "swaps" if lanes == 8 else "rows")


def _fills_double_width(vec4s: int, lanes: int) -> bool:
    return round_up(vec4s, 2 * lanes) <= MOST_WIDENING * round_up(vec4s, lanes)


def _up_to_16_rows(lanes: int, product: ProductShape) -> Tiling:
    if product.rows <= 8:
        return _sharing_rows(lanes, max(lanes, 8), 2 * lanes)
    return _sharing_rows(lanes, 16, lanes)


def _up_to_32_rows(lanes: int, product: ProductShape) -> Tiling:
    if product.rows <= 8 or is_below(product.rows, 17):
        return _up_to_16_rows(lanes, product)
    return _sharing_rows(lanes, 32, 2 * lanes)


def _16_rows_unfused(lanes: int, product: ProductShape) -> Tiling:
    width = 2 * lanes if _fills_double_width(product.vec4s, lanes) else lanes
    return replace(_sharing_rows(lanes, 16, width), fuses=False)


def _32_rows_by_twos(lanes: int, product: ProductShape) -> Tiling:
    """Return a tiling that takes two vec4s at a time, of the depth or else of the columns.

    More products in one iteration would overflow a processor's instruction cache.
    """
    tall, decoding = replace(_sharing_rows(lanes, 32, lanes), skips=True), product.decoding
    may_widen = _fills_double_width(product.vec4s, lanes)
    if decoding is None:
        if product.is_windowed and may_widen and not is_below(product.rows, tall.rows):
            return replace(tall, vec4s=2 * lanes, skips=False)
        return replace(tall, steps=2, straddles=True)
    tall = replace(tall, steps=math.gcd(product.run, 2))
    # Integers load so quickly that a wider tile gains by loading and sharing fewer rows.
    if decoding.bits <= 8 and not decoding.rounds and may_widen:
        return replace(tall, rows=16, vec4s=2 * lanes, skips=False)
    return tall


def _64_rows(lanes: int, product: ProductShape) -> Tiling:
    return replace(_sharing_rows(lanes, 64, lanes), skips=True)


def _several_subgroups(lanes: int, product: ProductShape) -> Tiling:
    return Tiling("contract_registers", 64, 16, 64, "swaps")


_SQUARE = Tiling("contract_workgroup", 256, 64, 16, steps=4)
# By the values of `Tuning.tile`, which saved tuning files hold.
_TILES: dict[str, _StagedTile | _RegisterTile] = {
    "staged 32x32": _StagedTile(Tiling("contract_workgroup", 64, 32, 8, steps=8)),
    "staged 64x64": _StagedTile(_SQUARE),
    "staged 128x64": _StagedTile(replace(_SQUARE, rows=128)),
    "staged 128x128": _StagedTile(replace(_SQUARE, rows=128, vec4s=32)),
    "registers 8": _RegisterTile(_unshared),
    "subgroup 16": _RegisterTile(_up_to_16_rows),
    "subgroup 16 unfused": _RegisterTile(_16_rows_unfused, has_fixed_height=True),
    "subgroup 32": _RegisterTile(_up_to_32_rows),
    "subgroup 32 by twos": _RegisterTile(_32_rows_by_twos, has_fixed_height=True),
    "subgroup 64": _RegisterTile(_64_rows, has_fixed_height=True),
    "subgroups 16x256": _RegisterTile(_several_subgroups, suits_any_subgroup=True),
}


def is_staged(target: Target) -> bool:
    """Return whether the target's products pass their factors through workgroup memory."""
    return isinstance(_TILES[target.tuning.tile], _StagedTile)


def panel_vec4s(target: Target) -> int:
    """Return the width, in vec4s, of the panels that a right factor is packed into."""
    return _TILES[target.tuning.tile].panel_vec4s(target)


def choose_tiling(target: Target, product: ProductShape) -> Tiling:
    """Choose the kernel and the tile for a product, as the target's tuning says."""
    return _TILES[target.tuning.tile].choose(target, product)
