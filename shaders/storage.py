"""How elements lie in buffers and in registers, using core WGSL only.

Narrow types are packed into words and widened on load; float16 stays as its bits until a
cast; a 64-bit integer is two words.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from webnn_server.shaders.counting import round_up


@dataclass(frozen=True)
class Format:
    bits: int
    register: str  # the suffix of the maths library's functions: f32, i32, u32, i64 or u64

    @property
    def scalar(self) -> str:
        return "vec2u" if self.bits == 64 else self.register

    @property
    def quad(self) -> str:
        """The type of four consecutive elements."""
        return "array<vec2u, 4>" if self.bits == 64 else f"vec4<{self.register}>"

    def literal(self, bits: int) -> str:
        """The element with these bits, hidden from the optimiser where it is a float."""
        if self.bits == 64:
            return f"vec2u({bits & 0xFFFFFFFF}u, {bits >> 32 & 0xFFFFFFFF}u)"
        word = f"0x{bits & 0xFFFFFFFF:x}u"
        return {"f32": f"from_bits({word})", "i32": f"u32_to_i32({word})"}.get(self.register, word)

    def unpack(self, word: str, place: str) -> str:
        """Element number `place` of a word that holds several."""
        aligned = f"({word} << ({32 - self.bits}u - {place} * {self.bits}u))"
        return f"({self.register}{aligned} >> {32 - self.bits}u)"

    def pack(self, elements: Sequence[str]) -> str:
        mask = (1 << self.bits) - 1
        return " | ".join(
            f"((u32({element}) & {mask}u) << {place * self.bits}u)"
            for place, element in enumerate(elements)
        )


def buffer_bytes(count: int, bits: int) -> int:
    """Room for whole quads, so that no access needs a tail case and no binding is empty."""
    return max(16, round_up(round_up(count, 4) * bits, 128) // 8)
