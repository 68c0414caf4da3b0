"""The choices that decide how fast kernels run on a device. Every value is right on any device.

To add a choice, give `Tuning` a `bool` or `Literal` field, and read it from `target.tuning`. The
search tries every field, so some workload in `app/tuning/probes.py` must reach the new one.
`pytest tests/device --tuned='{"tile": "staged 32x32"}'` runs the tests on any candidate.
"""

from collections.abc import Iterator
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, field_validator


class Tuning(BaseModel):
    """One value for each choice of kernels.

    A field's type lists the candidates that `webnn-server tune` tries.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    # The rows x columns of a product that one workgroup computes. See `tiling.py`.
    # - "staged": both factors pass through workgroup memory. A small product gets a smaller tile.
    #   32x32 is the tile of ONNX Runtime's WebGPU provider; llama.cpp's Vulkan back end has all
    #   three square ones.
    # - "registers 8": each thread has 8 x 8 results, and uses no barrier and no subgroup.
    # - "subgroup": that many rows stay in registers, and a subgroup shares their loads. It is for
    #   software drivers, whose subgroup size is fixed. "unfused" does without `fma`.
    # - "subgroups 16x256": the same for any subgroup size. 64 threads share rows in fours.
    tile: Literal[
        "staged 32x32",
        "staged 64x64",
        "staged 128x64",
        "staged 128x128",
        "registers 8",
        "subgroup 16",
        "subgroup 16 unfused",
        "subgroup 32",
        "subgroup 32 by twos",
        "subgroup 64",
        "subgroups 16x256",
    ]
    # How the threads share a product of one or a few rows.
    # - "subgroup": the threads of a small workgroup share their loads of the vector.
    # - "columns": a thread sums four columns over the whole depth, or over its split.
    # - "slices": 4 to 256 slices of a workgroup share the depth, and add their sums in workgroup
    #   memory. The narrower the product, the more slices it gets.
    thin_tile: Literal["subgroup", "columns", "slices"]
    # The least depth for which a small product gets a further workgroup; None for never.
    split_depth: Literal[64, 256] | None
    # A vec4 moves as two 64-bit words, for a driver that pays for each component, however wide.
    pairs_words: bool
    # How many threads' work one invocation may do, where starting an invocation is costly.
    most_turns: Literal[1, 4, 32]
    # How many threads it takes to occupy the device.
    busy_threads: Literal[512, 4096, 32768, 131072]
    # Neighbouring threads read neighbouring elements, rather than each a run of its own.
    interleaves: bool
    # A workgroup takes a row of a softmax or a norm together, rather than a thread each row.
    shares_rows: bool
    # The threads that share a row of attention. A subgroup of unknown size counts as 1.
    attention_team: Literal[1, "subgroup", "workgroup"]
    # Threads in a workgroup of an element-wise kernel, and of a reduction or a sliding window.
    map_workgroup: Literal[64, 128, 256]
    loop_workgroup: Literal[16, 64, 256]
    # How many neighbouring outputs of a sliding window one thread computes.
    strip: Literal[2, 4, 7, 14]
    # The most output channels of a group that strips compute, rather than a matrix product.
    strip_outputs: Literal[4, 8, 16, 24]

    @field_validator("thin_tile", mode="before")
    @classmethod
    def _without_slice_count(cls, given: Any) -> Any:
        """Accept the numbers of slices that saved files hold. The product's shape now decides."""
        return "slices" if given in ("4 slices", "16 slices") else given

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def _values(annotation: Any) -> Iterator[Any]:
    if annotation is bool:
        yield from (False, True)
    elif members := get_args(annotation):
        for member in members:
            yield from _values(member)
    else:
        yield None if annotation is type(None) else annotation


def candidates(field: str) -> tuple[Any, ...]:
    return tuple(_values(Tuning.model_fields[field].annotation))


CPU = Tuning(
    tile="subgroup 32 by twos",
    thin_tile="subgroup",
    split_depth=None,
    pairs_words=True,
    most_turns=32,
    busy_threads=512,
    interleaves=False,
    shares_rows=False,
    attention_team="subgroup",
    map_workgroup=256,
    loop_workgroup=64,
    strip=7,
    strip_outputs=16,
)
GPU = Tuning(
    tile="staged 128x64",
    thin_tile="slices",
    split_depth=64,
    pairs_words=False,
    most_turns=1,
    busy_threads=32768,
    interleaves=True,
    shares_rows=True,
    attention_team="workgroup",
    map_workgroup=256,
    loop_workgroup=64,
    strip=4,
    strip_outputs=16,
)
