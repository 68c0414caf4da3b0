"""Sliding windows with too few channels in a group for a matrix product.

A thread computes a strip of outputs for one vec4 of channels. Their windows overlap, so it loads
most pixels only once. Padding is never stored.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from webnn_server.ops.ir.nodes import (
    ANY_EPILOGUE,
    CHEAP_EPILOGUE,
    Computed,
    Stage,
    StageInput,
    Value,
    packing_of,
)
from webnn_server.ops.ir.views import broadcast, narrow, reshape, stored
from webnn_server.ops.ir.windows import pad_to_multiple
from webnn_server.ops.schedules.channels import in_vec4s
from webnn_server.ops.schedules.narrow import cheaply_decoded
from webnn_server.ops.schedules.tiling import is_staged
from webnn_server.ops.sizes import (
    is_below,
    is_fixed,
    larger,
    smaller,
)
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders.counting import ceil_div, round_up
from webnn_server.shaders.target import Target

# How many vec4s of weights a thread may keep for all its rows, or load in one iteration.
MOST_KEPT = 49
MOST_LOADED = 20
MOST_TAPS = 11  # in one iteration
MOST_ITERATIONS = 2048  # see the loop cap in `reduction`
LONGEST_STRIP = 14
SHORTEST_BAND, LONGEST_BAND = 4, 32
# By a group's channels: the lanes of a pixel's vec4 that each vec4 of weights multiplies.
_SHARED_VEC4 = {1: ("xyzw",), 2: ("xxzz", "yyww")}
_OWN_VEC4S = ("xxxx", "yyyy", "zzzz", "wwww")


class Axis(NamedTuple):
    """How a window moves along the height or the width."""

    size: int
    outputs: int
    window: int
    stride: int
    dilation: int
    before: int

    @property
    def step(self) -> int:
        """The distance between outputs that read the same pixels."""
        return 1 if self.window == 1 else self.dilation // math.gcd(self.stride, self.dilation)

    @property
    def chain(self) -> int:
        """How many outputs are a `step` apart."""
        return ceil_div(self.outputs, self.step)

    def fresh(self, taps: int) -> int:
        """Return how many of `taps` an output of a chain does not share with the one before."""
        return min(taps, self.stride // math.gcd(self.stride, self.dilation))

    def pieces(self, length: int) -> int:
        return smaller(self.step, self.outputs) * ceil_div(self.chain, length)

    def parameters(self, prefix: str, length: int) -> dict[str, int]:
        numbers = self._asdict() | {
            "step": self.step,
            "phases": smaller(self.step, self.outputs),
            "length": length,
            "pieces": self.pieces(length),
        }
        return {f"{prefix}_{name}": number for name, number in numbers.items()}


@dataclass(frozen=True)
class _Layer:
    """A convolution or, with no weights, a max pooling that runs as strips.

    `image` and `weights` have their channels in whole vec4s.
    """

    target: Target
    image: Value
    weights: Value | None
    down: Axis
    across: Axis
    channels: int  # of the result; any more in its last vec4 may hold anything
    swizzles: tuple[str, ...] = _SHARED_VEC4[1]
    group_inputs: int = 1  # in vec4s
    group_outputs: int = 1

    @property
    def shape(self) -> Shape:
        width = round_up(self.channels, 4)
        return self.image.shape[0], self.down.outputs, self.across.outputs, width

    @property
    def rolls(self) -> bool:
        """Whether a thread keeps the whole filter, and so can go down many rows."""
        most = MOST_LOADED if self.weights and self.weights.grows else MOST_KEPT
        kept = self.down.window * self.across.window * len(self.swizzles)
        return self.group_inputs == 1 and kept <= most and self.across.window <= MOST_TAPS

    def _band(self, threads_a_row: int) -> int:
        """Return the rows for each thread: as many as still keep the device busy, evenly shared."""
        most = threads_a_row * self.down.outputs // self.target.busy_threads
        most = smaller(larger(most, SHORTEST_BAND), LONGEST_BAND)
        chain = larger(self.down.chain, 1)
        return ceil_div(chain, ceil_div(chain, most))

    def stage(self) -> Stage:
        down, across, factors = self.down, self.across, len(self.swizzles)
        vec4s = self.shape[3] // 4
        strip: int = self.target.tuning.strip
        chunks = 1 if self.rolls else _chunks(across.window, factors)
        taps = ceil_div(across.window, chunks)
        if not self.rolls and across.fresh(taps) == 1:  # each strip loads all the weights again
            strip = min(2 * strip, LONGEST_STRIP)
        length = across.chain if is_below(across.chain, strip) else strip
        columns = (length - 1) * across.fresh(taps) + taps
        threads_a_row = self.shape[0] * across.pieces(length) * vec4s
        band = self._band(threads_a_row) if self.rolls else 1
        threads = threads_a_row * down.pieces(band)
        rows = (band - 1) * down.fresh(down.window) + down.window
        iterations = rows * chunks * self.group_inputs
        reads = {"pixel": StageInput(stored(self.image), as_vec4=True)}
        parameters = down.parameters("y", band) | across.parameters("x", length)
        if self.weights:
            reads["weight"] = StageInput(self.weights, as_vec4=True)
        sums = threads * band * length * down.window * chunks * taps * self.group_inputs
        return Stage(
            "strip_rolling" if self.rolls else "strip_looping",
            threads=threads,
            reads=reads,
            stores="vec4<f32>",
            parameters={
                **parameters,
                "vec4s": vec4s,
                "pixel_vec4s": self.image.shape[3] // 4,
                "group_inputs": self.group_inputs,
                "group_outputs": self.group_outputs,
            },
            constants={
                "length": length,
                "taps": taps,
                "sure_taps": across.window - (chunks - 1) * taps,
                "fresh": across.fresh(taps),
                "columns": columns,
                "rows": down.window,
                "fresh_rows": down.fresh(down.window),
                "swizzles": self.swizzles if self.weights else None,
            },
            multiplications=4 * factors * sums,
            reloads=threads * iterations * (columns + (0 if self.rolls else taps * factors)),
            result_vec4s=vec4s,
            epilogue_cost=ANY_EPILOGUE if is_staged(self.target) else CHEAP_EPILOGUE,
        )

    def result(self) -> Value:
        return Computed(DataType.FLOAT32, self.shape, [self.stage()])


def _chunks(window: int, factors: int) -> int:
    return ceil_div(window, min(MOST_TAPS, MOST_LOADED // factors))


def _has_shared_vec4s(inputs: int, outputs: int) -> bool:
    return inputs == outputs and inputs in _SHARED_VEC4


def _repeats_channels(groups: int, inputs: int, outputs: int) -> bool:
    """Return whether to run a layer with a channel multiplier as a depthwise one on repeated
    channels.
    """
    return inputs == 1 and outputs > 1 and (groups > 1 or outputs < 4)


def suits(target: Target, weights: Shape, groups: int) -> bool:
    """Return whether a filter of this shape runs as strips, rather than as a matrix product."""
    height, width, inputs, outputs = weights
    if height * _chunks(width, min(inputs, 4)) * ceil_div(inputs, 4) > MOST_ITERATIONS:
        return False
    is_shallow = inputs <= 4 and height * width * inputs <= MOST_KEPT
    return is_shallow or inputs == 1 or outputs // groups <= target.tuning.strip_outputs


def floats_a_pixel(weights: Shape, groups: int) -> tuple[int, int]:
    """Return the floats in a pixel of the image and of the result, as the kernels pad them."""
    inputs, outputs = weights[2], weights[3] // groups
    if _repeats_channels(groups, inputs, outputs) or _has_shared_vec4s(inputs, outputs):
        return round_up(weights[3], 4), round_up(weights[3], 4)
    return groups * round_up(inputs, 4), groups * round_up(outputs, 4)


def _filters(weights: Value, groups: int) -> Value:
    """Pad each group's outputs, and its inputs if they are more than four, to whole vec4s."""
    *window, inputs, outputs = weights.shape
    source = cheaply_decoded(weights) if weights.grows else weights
    grouped = reshape(source, (*window, inputs, groups, outputs // groups))
    padded = pad_to_multiple(grouped, {2: 4 if inputs > 4 else 1, 4: 4})
    return padded if weights.grows else stored(packing_of(weights, padded))


def convolve(target: Target, image: Value, weights: Value, axes: tuple[Axis, Axis]) -> Value:
    """Convolve an [n, h, w, c] image with weights [h, w, inputs of a group, outputs]."""
    *leading, channels = image.shape
    inputs, total = weights.shape[2:]
    groups = channels // inputs
    outputs = total // groups
    if _repeats_channels(groups, inputs, outputs):
        repeated = broadcast(reshape(image, (*image.shape, 1)), (*image.shape, outputs))
        return convolve(target, reshape(repeated, (*leading, total)), weights, axes)
    if _has_shared_vec4s(inputs, outputs):
        filters, swizzles = _filters(weights, 1), _SHARED_VEC4[inputs]
        layer = _Layer(target, in_vec4s(image), filters, *axes, total, swizzles)
        return narrow(layer.result(), 3, 0, total)
    width = round_up(outputs, 4)
    layer = _Layer(
        target,
        in_vec4s(image, groups),
        _filters(weights, groups),
        *axes,
        channels=total if groups == 1 else groups * width,
        swizzles=_OWN_VEC4S[:inputs],
        group_inputs=ceil_div(inputs, 4),
        group_outputs=width // 4,
    )
    result = layer.result()
    grouped = reshape(result, (*result.shape[:3], groups, width))
    return reshape(narrow(grouped, 4, 0, outputs), (*result.shape[:3], total))


def maxima(target: Target, image: Value, axes: tuple[Axis, Axis]) -> Value | None:
    """Return the maximum of each window of a float32 image, or None for a large window.

    Padding counts as -infinity.
    """
    channels = image.shape[3]
    if not is_fixed(channels, *(axis.window for axis in axes)):
        return None
    layer = _Layer(target, in_vec4s(image), None, *axes, channels)
    return narrow(layer.result(), 3, 0, channels) if layer.rolls else None
