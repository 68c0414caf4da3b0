"""How elements lie in buffers and in registers, using core WGSL only.

Narrow types are packed into words and widened on load; float16 stays as its bits until a
cast; a 64-bit integer is two words.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from webnn_server.shaders.counting import ceil_div


@dataclass(frozen=True)
class Format:
    """How the elements of one data type are stored, and the WGSL types that hold them."""

    bits: int
    register: str  # the suffix of the maths library's functions: f32, i32, u32, i64 or u64

    @property
    def scalar(self) -> str:
        return "vec2u" if self.bits == 64 else self.register

    @property
    def vec4(self) -> str:
        """The type of four consecutive elements."""
        return "array<vec2u, 4>" if self.bits == 64 else f"vec4<{self.register}>"

    def literal(self, bits: int) -> str:
        return self.of_words([f"0x{bits >> at & 0xFFFFFFFF:x}u" for at in range(0, self.bits, 32)])

    def of_words(self, words: Sequence[str]) -> str:
        """Return code for the element of these words, low one first, hidden from the optimiser."""
        maker = "vec2u" if self.bits == 64 else f"bitcast<{self.register}>"
        return f"{maker}({', '.join(f'{word} + hidden_zero' for word in words)})"

    def unpack(self, word: str, place: str) -> str:
        """Return code for element number `place` of a word that holds several."""
        aligned = f"({word} << ({32 - self.bits}u - {place} * {self.bits}u))"
        return f"({self.register}{aligned} >> {32 - self.bits}u)"

    def pack(self, elements: Sequence[str]) -> str:
        mask = (1 << self.bits) - 1
        return " | ".join(
            f"((u32({element}) & {mask}u) << {place * self.bits}u)"
            for place, element in enumerate(elements)
        )


def buffer_bytes(count: int, bits: int) -> int:
    """Return a buffer's size, in whole vec4s, so that no access needs a tail case and no binding is
    empty.
    """
    return 16 * ceil_div(ceil_div(count, 4) * bits, 32) or 16
