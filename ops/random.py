"""The extension `random`. Each element is a function of a key and of the element's flat place.

That function is Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as
1, 2, 3", 2011). A pair of elements takes the two words that it gives for the pair's number.
"""

import math
import secrets
from typing import Literal

import numpy as np

from webnn_server.ops.ir.nodes import Computed, Stage, Value
from webnn_server.ops.operator import ANY, Operand, Operator
from webnn_server.ops.parameters import Unsigned
from webnn_server.ops.tensor import Array, DataType, Descriptor
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.kernel import Entropy
from webnn_server.shaders.target import Target

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_KEY_PARITY = 0x1BD11BDA
_ANGLE_STEP = float(np.float32(math.tau / 2**24))


def threefry(counters: Array, key: tuple[int, int]) -> tuple[Array, Array]:
    """Return Threefry's two words for each uint32 counter, whose second word is taken as 0."""
    keys = np.array([*key, key[0] ^ key[1] ^ _KEY_PARITY], np.uint32)
    a, b = counters + keys[0], np.full_like(counters, keys[1])
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            a = a + b
            b = (b << bits | b >> 32 - bits) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return a, b


class Random(Operator, name="random"):
    """Gives random numbers, uniform in [0, 1) or standard normal, in the shape of `input`, whose
    data is not read.

    Without a seed, each call of the operator gets a new 64-bit key at each compute.
    """

    is_extension = is_random = True
    operands = {"input": ANY}
    results = {"output": Operand((DataType.FLOAT32,))}
    widens = False

    distribution: Literal["uniform", "normal"] = "uniform"
    seed: Unsigned | None = None

    def infer(self, input: Descriptor) -> Descriptor:
        return Descriptor(DataType.FLOAT32, input.shape)

    def reference(self, input: Array) -> Array:
        key = (secrets.randbits(32), secrets.randbits(32)) if self.seed is None else (self.seed, 0)
        a, b = threefry(np.arange(ceil_div(input.size, 2), dtype=np.uint32), key)
        if self.distribution == "uniform":
            pairs = (a >> 8) / 2**24, (b >> 8) / 2**24
        else:  # Box and Muller's transform, from the same float32 values as on the device
            radius = np.sqrt(-2 * np.log((a | 1).astype(np.float32).astype(float) / 2**32))
            angle = ((b >> 8) * _ANGLE_STEP).astype(np.float32).astype(float)
            pairs = radius * np.cos(angle), radius * np.sin(angle)
        return np.stack(pairs, 1).ravel()[: input.size].reshape(input.shape)

    def lower(self, target: Target, input: Value) -> Value:
        low, high = (Entropy(), Entropy()) if self.seed is None else (self.seed, 0)
        stage = Stage(
            "random",
            threads=ceil_div(input.size, 4),
            reads={},
            stores=DataType.FLOAT32.storage.vec4,
            parameters={"key_low": low, "key_high": high},
            constants={
                "is_normal": self.distribution == "normal",
                "rotations": _ROTATIONS,
                "key_parity": _KEY_PARITY,
                "angle_step": _ANGLE_STEP.hex(),
            },
            workgroup_size=256,
        )
        result = Computed(DataType.FLOAT32, input.shape, [stage])
        result.is_constant = False
        return result
