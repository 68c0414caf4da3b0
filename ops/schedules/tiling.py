"""Chooses the kernel and the tile size for a matrix product."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from webnn_server.ops.sizes import is_below, is_derived, is_fixed, same, typical
from webnn_server.shaders.counting import ceil_div, round_up
from webnn_server.shaders.target import Target

# The vec4s of depth that one thread may sum; see the loop cap in `reduction`.
LONGEST_SPLIT = 2048
# The same for a workgroup whose threads share the depth, or whose threads sum it block by block.
LONGEST_SHARED_SPLIT = 8192
# Several workgroups share a depth only if the tiles alone occupy less than this part of the device.
LEAST_OCCUPANCY = 1 / 4
# Below this many multiplications, compiling a large tile costs more than it can save.
SMALL_PRODUCT = 1 << 20
# Up to this many rows, decoding a 4-bit weight for each is quicker than a taller band of rows.
FEW_ROWS = 4
# Past this many rows, the branches that skip absent rows cost more than they save.
MOST_SKIPPING_ROWS = 128
# Up to this many rows, a staged tile would be mostly padding.
THIN_ROWS = 16
# A named number of rows is tiled like the second number of the first pair whose limit holds it.
# All products compare with the same limits, so that a graph needs only a few plans.
ROW_CLASSES = ((THIN_ROWS, 8), (256, 128), (2048, 1024))
MANY_ROWS = 8192
# The padding that a wider tile adds may make a product this much larger.
MOST_WIDENING = 1.1
# Every subgroup has at least this many threads.
LEAST_SUBGROUP = 4
_WIDE_PANEL = 16
_NARROW_PANEL = 4  # 64 bytes, which neighbouring threads of a GPU load at once
_SLICED_WORKGROUP = 256
_SLICE_COUNTS = (4, 16, 64, 256)
Sharing = Literal["broadcasts", "swaps"]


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
    spread: int = 1  # steps of one row that the lanes of a subgroup load at once
    slices: int = 1  # groups of a workgroup's threads, which share out the depth

    @property
    def is_in_registers(self) -> bool:
        return self.template == "contract_registers"

    @property
    def is_thin(self) -> bool:
        """Whether this is a kernel for one row, or the kernel of slices for a few."""
        return self.rows == 1 or self.template == "contract_slices"

    @property
    def band(self) -> int:
        """How many rows the threads load at once and share. A wide workgroup has several bands."""
        if not self.share:
            return 1
        lanes = self.workgroup_size if self.workgroup_size <= 16 else LEAST_SUBGROUP
        return min(self.rows, lanes // self.spread)

    def scales_sums(self, decoding: Decoding | None) -> bool:
        """Return whether to scale a block's sum rather than each weight, as suits a single row."""
        if decoding is None or decoding.across or decoding.rounds:
            return False
        return self.is_in_registers and self.rows == 1 and bool(decoding.scale_bits)

    def computed_rows(self, rows: int) -> int:
        return round_up(rows, self.band if self.skips else self.rows)

    def loads(self, rows: int) -> int:
        """Return the loads that the workgroups of one panel make for one vec4 of depth."""
        shares = self.share or not self.is_in_registers
        of_left = self.computed_rows(rows) * (1 if shares else self.workgroup_size)
        return of_left + ceil_div(rows, self.rows) * 4 * self.vec4s

    def threads(self, product: "ProductShape") -> int:
        """Return how many threads a product has before its depth is split."""
        tiles = ceil_div(product.rows, self.rows) * ceil_div(product.vec4s, self.vec4s)
        return product.batches * tiles * self.workgroup_size


class ProductShape(NamedTuple):
    """What the choice of a tiling depends on."""

    batches: int
    rows: int
    vec4s: int  # the columns, in fours
    depth: int  # in vec4s
    multiplications: int
    decoding: Decoding | None
    run: int  # vec4s of depth that lie together in the left factor, and in one block of the right
    is_windowed: bool  # the rows are the windows of a convolution

    @property
    def is_picture(self) -> bool:
        """Whether the rows look like pixels.

        A picture has other rows at each of its scales, so guards on them would multiply the plans.
        """
        return self.is_windowed or is_derived(self.rows)

    @property
    def has_row_class(self) -> bool:
        """Whether the rows are named, and guards sort them into one of `ROW_CLASSES`."""
        return not is_fixed(self.rows) and not self.is_picture

    def representative(self) -> "ProductShape":
        """Return a product of fixed sizes that stands for all those which this plan will serve."""
        batches, rows, vec4s, depth = map(
            typical, (self.batches, self.rows, self.vec4s, self.depth)
        )
        if self.has_row_class:
            rows = next((usual for limit, usual in ROW_CLASSES if self.rows <= limit), MANY_ROWS)
        return self._replace(batches=batches, rows=rows, vec4s=vec4s, depth=depth)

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
    # Prefetching works best on a single stream of memory, which is one panel.
    width = lanes if target.gains_by_prefetching else 2 * lanes
    tiling = Tiling("contract_registers", lanes, 1, width, steps=steps)
    if target.subgroup_size and steps > 1:
        return replace(tiling, share="broadcasts", spread=steps)
    return tiling


def _thin_by_columns(target: Target, product: ProductShape) -> Tiling:
    height = 1 if same(product.rows, 1) else 4
    return Tiling("contract_registers", 64, height, 64, steps=product.steps_for_words(1))


def _thin_by_slices(target: Target, product: ProductShape) -> Tiling:
    """Return a tiling with enough slices to occupy the device, as far as each gets some depth."""
    height = 1 if same(product.rows, 1) else 4
    usual = product.representative()
    usual = usual._replace(rows=min(usual.rows, THIN_ROWS))

    def sliced(slices: int, words: int = 1) -> Tiling:
        width, steps = _SLICED_WORKGROUP // slices, product.steps_for_words(words)
        return Tiling(
            "contract_slices", _SLICED_WORKGROUP, height, width, steps=steps, slices=slices
        )

    def has_work(tiling: Tiling, iterations: int = 1) -> bool:
        return tiling.slices * tiling.steps * iterations <= usual.depth

    fewest, *more = map(sliced, _SLICE_COUNTS)
    useful = [tiling for tiling in more if has_work(tiling)] or [fewest]
    chosen = _first_that_occupies(target, usual, useful)
    # Several words in an iteration share their block's scale and zero point.
    longer = sliced(chosen.slices, words=4)
    return longer if has_work(longer, iterations=2) else chosen


def _first_that_occupies(target: Target, product: ProductShape, tilings: list[Tiling]) -> Tiling:
    """Return the first tiling that has threads for the whole device, or else the last."""
    filling = (tiling for tiling in tilings if tiling.threads(product) >= target.busy_threads)
    return next(filling, tilings[-1])


# For a product of one row or a few, by the values of `Tuning.thin_tile`.
_THIN_TILES: dict[str, Callable[[Target, ProductShape], Tiling]] = {
    "subgroup": _thin_by_subgroup,
    "columns": _thin_by_columns,
    "slices": _thin_by_slices,
}


def _thin(target: Target, product: ProductShape) -> Tiling:
    return _THIN_TILES[target.tuning.thin_tile](target, product)


@dataclass(frozen=True)
class _StagedTile:
    """A tile whose factors pass through workgroup memory, which suits hardware GPUs."""

    tiling: Tiling

    def panel_vec4s(self, target: Target) -> int:
        return _NARROW_PANEL

    def choose(self, target: Target, product: ProductShape) -> Tiling:
        """Return the largest tile that the product fills and that occupies the device."""
        if product.rows <= THIN_ROWS:
            return _thin(target, product)
        usual = product.representative()

        def is_filled(tile: Tiling) -> bool:
            least_rows = 4 * tile.rows if tile.rows > _SQUARE.rows else tile.rows // 2 + 1
            return usual.rows >= least_rows and usual.vec4s > tile.vec4s // 2

        large = [self.tiling, _SQUARE] if self.tiling.rows > _SQUARE.rows else [self.tiling]
        # In a shallow product, most slices would have only padding to multiply.
        small = _SLICED if usual.depth >= _SLICED.steps else _SMALL
        return _first_that_occupies(target, usual, [*filter(is_filled, large), small])


def _unshared(lanes: int, product: ProductShape) -> Tiling:
    return Tiling("contract_registers", lanes, 8, 2 * lanes)


@dataclass(frozen=True)
class _RegisterTile:
    """A tile that stays in registers, since a software driver pays for every load and barrier."""

    large: Callable[[int, ProductShape], Tiling]  # takes the number of lanes in a subgroup
    suits_any_subgroup: bool = False

    def panel_vec4s(self, target: Target) -> int:
        return _WIDE_PANEL if self.suits_any_subgroup else _lanes(target)

    def choose(self, target: Target, product: ProductShape) -> Tiling:
        lanes = _lanes(target)
        is_usable = target.has_subgroups if self.suits_any_subgroup else bool(target.subgroup_size)
        if same(product.rows, 1):
            return _thin(target, product)
        large = (self.large if is_usable else _unshared)(lanes, product)
        is_coarse = large.skips and large.band > FEW_ROWS
        if is_coarse and product.per_word == 8 and product.rows <= FEW_ROWS:
            return _thin(target, product)
        if is_below(product.multiplications, SMALL_PRODUCT):
            return Tiling("contract_registers", lanes, 4, lanes, steps=product.steps_for_words(1))
        return large


def _sharing_rows(lanes: int, rows: int, vec4s: int) -> Tiling:
    """Return a tiling in which one subgroup shares its loads of the left factor's rows."""
    # Mesa swaps eight lanes in one instruction, and any other number in a loop.
    return Tiling("contract_registers", lanes, rows, vec4s, "swaps" if lanes == 8 else "broadcasts")


def _fills_double_width(vec4s: int, lanes: int) -> bool:
    return round_up(vec4s, 2 * lanes) <= MOST_WIDENING * round_up(vec4s, lanes)


def _up_to_16_rows(lanes: int, product: ProductShape) -> Tiling:
    if product.rows <= 8:
        return _sharing_rows(lanes, max(lanes, 8), 2 * lanes)
    return _sharing_rows(lanes, 16, lanes)


def _up_to_32_rows(lanes: int, product: ProductShape) -> Tiling:
    # A batch of decoding steps on a narrow weight is worth a plan of its own.
    is_short = product.rows <= 16 if product.decoding else is_below(product.rows, 17)
    if is_short or product.rows <= 8:
        return _up_to_16_rows(lanes, product)
    return _sharing_rows(lanes, 32, 2 * lanes)


def _16_rows_unfused(lanes: int, product: ProductShape) -> Tiling:
    width = 2 * lanes if _fills_double_width(product.vec4s, lanes) else lanes
    return replace(_sharing_rows(lanes, 16, width), fuses=False, skips=bool(product.decoding))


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
    if product.run % 2 == 0:
        # A load takes both steps of half as many rows, so time grows by that few rows at a time.
        tall = replace(tall, share="broadcasts", steps=2, spread=2)
    # Integers load so quickly that a wider tile gains by loading and sharing fewer rows.
    if decoding.bits <= 8 and not decoding.rounds and may_widen:
        skips = not product.is_picture and product.rows <= MOST_SKIPPING_ROWS
        return replace(tall, rows=16, vec4s=2 * lanes, skips=skips)
    return tall


def _64_rows(lanes: int, product: ProductShape) -> Tiling:
    return replace(_sharing_rows(lanes, 64, lanes), skips=True)


def _several_subgroups(lanes: int, product: ProductShape) -> Tiling:
    return Tiling("contract_registers", 64, 16, 64, "swaps")


_SMALL = Tiling("contract_workgroup", 64, 32, 8, steps=8)
_SLICED = replace(_SMALL, workgroup_size=256, steps=16, slices=4)
_SQUARE = Tiling("contract_workgroup", 256, 64, 16, steps=4)
# By the values of `Tuning.tile`, which saved tuning files hold.
_TILES: dict[str, _StagedTile | _RegisterTile] = {
    "staged 32x32": _StagedTile(_SMALL),
    "staged 64x64": _StagedTile(_SQUARE),
    "staged 128x64": _StagedTile(replace(_SQUARE, rows=128)),
    "staged 128x128": _StagedTile(replace(_SQUARE, rows=128, vec4s=32)),
    "registers 8": _RegisterTile(_unshared),
    "subgroup 16": _RegisterTile(_up_to_16_rows),
    "subgroup 16 unfused": _RegisterTile(_16_rows_unfused),
    "subgroup 32": _RegisterTile(_up_to_32_rows),
    "subgroup 32 by twos": _RegisterTile(_32_rows_by_twos),
    "subgroup 64": _RegisterTile(_64_rows),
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


def choose_split(target: Target, product: ProductShape, tiling: Tiling, weight_bytes: int) -> int:
    """Return the vec4s of depth that one workgroup sums. A second kernel adds up several splits.

    A depth is split if it is very long, or if the product has too few tiles to occupy a GPU.
    `weight_bytes` is the size of the right factor if that is a narrow weight, and else 0.
    """
    depth, is_sliced = product.depth, tiling.template == "contract_slices"
    is_shared = is_sliced or (tiling.scales_sums(product.decoding) and tiling.steps > 1)
    longest = LONGEST_SHARED_SPLIT if is_shared else LONGEST_SPLIT
    splits = 1 if depth <= longest else ceil_div(depth, longest)
    shortest = target.tuning.split_depth
    # Partial sums take memory, so only a product whose sizes are bounded gets more of them.
    is_bounded = is_fixed(depth, product.vec4s, product.batches, weight_bytes) and (
        is_fixed(product.rows) or product.has_row_class
    )
    if shortest and is_bounded and not is_sliced:
        usual = product.representative()
        threads = tiling.threads(usual)
        if threads < LEAST_OCCUPANCY * target.busy_threads and usual.rows < MANY_ROWS:
            wanted = min(target.busy_threads // threads, 4 * depth // (shortest * tiling.slices))
            if weight_bytes:  # partial sums must stay slight beside it
                result_bytes = 16 * usual.batches * usual.rows * usual.vec4s
                wanted = min(wanted, weight_bytes // (16 * result_bytes))
            splits = max(splits, wanted)
    return round_up(ceil_div(depth, splits), tiling.steps)
