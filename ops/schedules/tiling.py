"""Which contraction kernel suits a product on an adapter."""

from dataclasses import dataclass

from webnn_server.ops.sizes import is_below, is_fixed, same
from webnn_server.shaders.counting import ceil_div, round_up
from webnn_server.shaders.target import Target

# Quads of depth that one thread may sum; see the loop cap in `reduction`.
LONGEST_SPLIT = 2048
SHORTEST_SPLIT = 16
# Below this many multiplications, compiling a large tile costs more than it can save.
SMALL_PRODUCT = 1 << 20


@dataclass(frozen=True)
class Decoding:
    """How a kernel turns the words of a packed weight into floats."""

    bits: int
    scale_bits: int | None = None
    rounds: bool = False  # to float16
    across: bool = False  # blocks run along the columns, not the depth
    steps: int = 1  # quads of depth that one load holds, with no block ending among them


@dataclass(frozen=True)
class Tiling:
    """A workgroup computes `rows` by `quads` x 4 results."""

    template: str
    workgroup_size: int
    rows: int
    quads: int
    shares_rows: bool = False
    steps: int = 1  # quads of depth in one turn of the loop

    @property
    def loads(self) -> int:
        """By a whole workgroup, for one quad of depth."""
        shares = self.shares_rows or self.template == "contract_workgroup"
        return self.rows * (1 if shares else self.workgroup_size) + 4 * self.quads

    def split_depth(self, target: Target, depth: int, tiles: int, most_splits: int) -> int:
        """Thin products fill a GPU only if several workgroups share the depth."""
        splits = 1 if depth <= LONGEST_SPLIT else ceil_div(depth, LONGEST_SPLIT)
        if target.variants == "gpu" and is_fixed(depth, tiles, most_splits):
            wanted = target.busy_threads // (tiles * self.workgroup_size)
            splits = max(splits, min(wanted, most_splits, depth // SHORTEST_SPLIT))
        return round_up(ceil_div(depth, splits), self.steps)


def _lanes(target: Target) -> int:
    return target.subgroup_size or 8


def panel_quads(target: Target) -> int:
    """The width of a packed factor's panels. Every tile is a whole number of them wide."""
    return 16 if target.variants == "gpu" else _lanes(target)


def choose_tiling(
    target: Target, rows: int, multiplications: int, decoding: Decoding | None
) -> Tiling:
    steps = decoding.steps if decoding else 1
    if target.variants == "gpu":
        if rows <= 8:
            return Tiling("contract_registers", 64, 1 if same(rows, 1) else 4, 64, steps=steps)
        return Tiling("contract_workgroup", 256, 128 if is_fixed(rows) and rows >= 512 else 64, 16)
    # A software driver pays for every load and every barrier, so tiles live in registers.
    lanes = _lanes(target)
    if same(rows, 1):
        return Tiling("contract_registers", lanes, 1, 2 * lanes, steps=steps)
    if is_below(multiplications, SMALL_PRODUCT):
        return Tiling("contract_registers", lanes, 4, lanes, steps=steps)
    if target.subgroup_size is None:
        return Tiling("contract_registers", lanes, 8, 2 * lanes)
    if rows <= 8:
        return Tiling("contract_registers", lanes, max(lanes, 8), 2 * lanes, shares_rows=True)
    if target.has_slow_loads and not is_below(rows, 17):
        return Tiling("contract_registers", lanes, 32, 2 * lanes, shares_rows=True)
    return Tiling("contract_registers", lanes, 16, lanes, shares_rows=True)
