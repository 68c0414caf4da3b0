"""What a kernel may assume about the adapter that runs it."""

from dataclasses import dataclass
from typing import Literal

from webnn_server.shaders.counting import ceil_div

Variants = Literal["cpu", "gpu"]


@dataclass(frozen=True)
class Target:
    """The defaults are the limits that WebGPU guarantees."""

    variants: Variants = "cpu"
    subgroup_size: int | None = None
    max_binding_bytes: int = 128 << 20
    max_bindings: int = 8
    max_buffer_bytes: int = 256 << 20
    # A software driver pays for each component that it loads or stores, whatever its width.
    pairs_words: bool = False
    # Loads in Mesa 22 cost several times those in Mesa 26, which pays for a larger tile.
    has_slow_loads: bool = False

    @property
    def segment_bytes(self) -> int:
        """A buffer larger than this is bound as several segments."""
        return 1 << (self.max_binding_bytes.bit_length() - 1)

    @property
    def max_tensor_bytes(self) -> int:
        """The largest size at which three operands and a result still fit the bindings."""
        bindable = self.segment_bytes * (self.max_bindings // 4)
        return min(bindable, self.max_buffer_bytes, 2**31 - 1) // 16 * 16

    @property
    def busy_threads(self) -> int:
        """How many threads it takes to occupy the device."""
        return 32768 if self.variants == "gpu" else 512

    def segments(self, byte_length: int) -> int:
        return (
            1
            if byte_length <= self.segment_bytes
            else int(ceil_div(byte_length, self.segment_bytes))
        )
