"""What a kernel may assume about the adapter that runs it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.tuning import CPU, GPU, Tuning

Variants = Literal["cpu", "gpu"]


@dataclass(frozen=True)
class Target:
    """An adapter's limits, features and tuning.

    The defaults are the limits that WebGPU guarantees.
    """

    variants: Variants = "cpu"
    subgroup_size: int | None = None
    max_binding_bytes: int = 128 << 20
    max_bindings: int = 8
    max_buffer_bytes: int = 256 << 20
    has_int64: bool = False
    # Loads in Mesa 22 cost several times those in Mesa 26, which pays for a larger tile.
    has_slow_loads: bool = False
    # A processor without AVX-512 has 16 vector registers, and does better without `fma`.
    has_few_registers: bool = False
    # Division and sqrt are correctly rounded. WGSL allows a few ULP, and GPUs take them.
    rounds_correctly: bool = False
    # Of at least 4 threads. On hardware their size may differ from shader to shader.
    has_subgroups: bool = False
    tuned: Tuning | None = None  # in place of the defaults that `variants` names

    @property
    def default_tuning(self) -> Tuning:
        if self.variants == "gpu":
            return GPU
        if self.has_slow_loads:  # Mesa 22 also runs both sides of every branch
            return CPU.but(tile="subgroup 32")
        if self.subgroup_size != 8:
            return CPU.but(tile="subgroup 16")
        return CPU.but(tile="subgroup 16 unfused") if self.has_few_registers else CPU

    @cached_property
    def tuning(self) -> Tuning:
        return self.tuned or self.default_tuning

    @property
    def pairs_words(self) -> bool:
        return self.has_int64 and self.tuning.pairs_words

    @property
    def gains_by_prefetching(self) -> bool:
        """Whether a load at one address for all lanes is a single cheap load, as in Mesa 26."""
        return self.subgroup_size == 8 and not self.has_slow_loads

    @property
    def segment_bytes(self) -> int:
        """The size of one binding. A larger buffer is bound as several segments."""
        return 1 << (self.max_binding_bytes.bit_length() - 1)

    @property
    def max_tensor_bytes(self) -> int:
        """The largest size at which three operands and a result still fit the bindings."""
        bindable = self.segment_bytes * (self.max_bindings // 4)
        return min(bindable, self.max_buffer_bytes, 2**31 - 1) // 16 * 16

    @property
    def busy_threads(self) -> int:
        return self.tuning.busy_threads

    def segments(self, byte_length: int) -> int:
        return (
            1
            if byte_length <= self.segment_bytes
            else int(ceil_div(byte_length, self.segment_bytes))
        )
