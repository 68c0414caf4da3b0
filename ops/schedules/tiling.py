"""Which contraction kernel suits a product on an adapter."""

from dataclasses import dataclass

from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target

# Quads of depth that one thread may sum; see the loop cap in `reduction`.
LONGEST_SPLIT = 2048
SHORTEST_SPLIT = 16
# Below this many multiplications, compiling a large tile costs more than it can save.
SMALL_PRODUCT = 1 << 20


@dataclass(frozen=True)
class Tiling:
    """A workgroup computes `rows` by `quads` x 4 results."""

    template: str
    workgroup_size: int
    rows: int
    quads: int
    shares_rows: bool = False

    def split_depth(self, target: Target, depth: int, tiles: int) -> int:
        """Thin products fill a GPU only if several workgroups share the depth."""
        wanted = (
            target.busy_threads // (tiles * self.workgroup_size) if target.variants == "gpu" else 1
        )
        splits = max(ceil_div(depth, LONGEST_SPLIT), min(wanted, depth // SHORTEST_SPLIT), 1)
        return ceil_div(depth, splits)


def choose_tiling(target: Target, rows: int, columns: int, multiplications: int) -> Tiling:
    if target.variants == "gpu":
        if rows <= 8:
            return Tiling("contract_registers", 64, 1 if rows == 1 else 4, 64)
        return Tiling("contract_workgroup", 256, 128 if rows >= 512 else 64, 16)
    # A software driver pays for every load and every barrier, so tiles live in registers.
    lanes = target.subgroup_size or 8
    if rows == 1:
        return Tiling("contract_registers", lanes, 1, 2 * lanes)
    if rows <= 8 or multiplications < SMALL_PRODUCT:
        return Tiling("contract_registers", lanes, 4, lanes)
    if target.subgroup_size is None:
        return Tiling("contract_registers", lanes, 8, 2 * lanes)
    if target.has_slow_loads and rows > 16:
        return Tiling("contract_registers", lanes, 32, 2 * lanes, shares_rows=True)
    return Tiling("contract_registers", lanes, 16, lanes, shares_rows=True)
