"""The three poolings. Padding never counts, and a window of only padding gives 0."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import call, choose, test, widen
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import fill, narrow, relayout, reshape
from webnn_server.ops.ir.windows import windows
from webnn_server.ops.operator import ANY, FLOATS
from webnn_server.ops.parameters import PositivePair
from webnn_server.ops.schedules import strips
from webnn_server.ops.schedules.channels import in_vec4s
from webnn_server.ops.schedules.reduction import identity, moment, reduce_axes
from webnn_server.ops.shapes import permutation, relabel
from webnn_server.ops.sizes import assume_equal, is_below, same_shape
from webnn_server.ops.sliding import Region, ScratchPerPixel, Sliding
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape, bounds_of
from webnn_server.shaders.counting import round_up
from webnn_server.shaders.target import Target

# A larger window is reduced along the width and then the height, which does less work.
LARGEST_SINGLE_PASS = 25
_WINDOW_AXES = (3, 4)


@dataclass(frozen=True)
class _Pass:
    """A pooling along the height, the width or both, as `slides` says."""

    options: Sliding
    region: Region
    window: Shape
    slides: tuple[bool, bool]
    meets_padding: bool

    def _where_sliding(self, sizes: Shape, otherwise: Shape = (1, 1)) -> Shape:
        return tuple(sizes[i] if self.slides[i] else otherwise[i] for i in range(2))

    def patches(self, image: Value, value: float = -0.0) -> Value:
        return windows(
            image,
            output=self._where_sliding(self.region.output[1:3], image.shape[1:3]),
            window=self._where_sliding(self.window),
            padding=tuple(self.options.padding[i] if self.slides[i // 2] else 0 for i in range(4)),
            strides=self._where_sliding(self.options.strides),
            dilations=self.options.dilations,
            value=value,
        )

    def maxima(self, target: Target, image: Value) -> Value:
        if image.data_type is DataType.FLOAT32:
            axes = self.options.axes(image.shape, self.window, self.region.output)
            down, across = (
                axis if slides else strips.Axis(axis.size, axis.size, 1, 1, 1, 0)
                for axis, slides in zip(axes, self.slides, strict=True)
            )
            if found := strips.maxima(target, image, (down, across)):
                return found
        patches = self.patches(image, identity("max", image.data_type))
        return _as_image(reduce_axes(target, "max", patches, _WINDOW_AXES))

    def counts(self, target: Target) -> Value:
        """Return how many elements of each patch are not padding."""
        if not self.meets_padding:
            return fill(DataType.FLOAT32, math.prod(self._where_sliding(self.window)), (1,) * 6)
        ones = self.region.presence(tuple(i + 1 for i in range(2) if self.slides[i]))
        return reduce_axes(target, "add", self.patches(ones), _WINDOW_AXES)


def _as_image(reduced: Value) -> Value:
    return reshape(reduced, (*reduced.shape[:3], reduced.shape[5]))


class Pooling(Sliding):
    operands = {"input": FLOATS.at_rank(4)}
    combines: ClassVar[str] = "add"

    window_dimensions: PositivePair | None = None
    layout: Literal["nchw", "nhwc"] = "nchw"
    output_shape_rounding: Literal["floor", "ceil"] = "floor"
    output_sizes: PositivePair | None = None

    def _geometry(self, image: Shape) -> tuple[Shape, Shape]:
        """Return the output's and the window's height and width, for an [n, h, w, c] image."""
        window = self.window_dimensions or image[1:3]
        sizes = self.positions(image[1:3], window)
        if self.output_sizes is None:
            return sizes[self.output_shape_rounding], window
        require(
            any(all(map(assume_equal, self.output_sizes, each)) for each in sizes.values()),
            "outputSizes",
            f"outputSizes is {list(self.output_sizes)}; "
            f"allowed: {list(sizes['floor'])} or {list(sizes['ceil'])}",
        )
        return self.output_sizes, window

    def infer(self, input: Descriptor) -> Descriptor:
        image = relabel(input.shape, self.layout, "nhwc")
        output, _ = self._geometry(image)
        return input.with_shape(relabel((image[0], *output, image[3]), "nhwc", self.layout))

    def reference(self, input: Array) -> Array:
        image = input.transpose(permutation(self.layout, "nhwc"))
        patches, inside = self.reference_windows(image, *self._geometry(image.shape))
        pooled = self.formula(patches, np.broadcast_to(inside, patches.shape))
        return pooled.transpose(permutation("nhwc", self.layout))

    def lower(self, target: Target, input: Value) -> Value:
        image = relayout(input, self.layout, "nhwc")
        output, window = self._geometry(image.shape)
        shape, channels = (image.shape[0], *output, image.shape[3]), round_up(image.shape[3], 4)
        meets_padding = any(self.padding) or not same_shape(
            output, self.positions(image.shape[1:3], window)["floor"]
        )
        directions = [(True, True)]
        scratch = ScratchPerPixel(channels + 1, channels + 1 + channels * math.prod(window) // 16)
        if math.prod(output) > 1 and math.prod(window) > LARGEST_SINGLE_PASS:
            directions = [(False, True), (True, False)]
            rows = (channels + channels * window[1] // 16) // self.strides[1]
            scratch = ScratchPerPixel(channels + rows + 1, channels + channels * window[0] // 16)

        def compute(layer: Self, region: Region) -> Value:
            passes = [_Pass(layer, region, window, each, meets_padding) for each in directions]
            pixels = widen(region.read(image, identity(self.combines, image.data_type)))
            if self.combines == "max" or self.window_dimensions is None or is_below(shape[3], 3):
                return self.pool(target, pixels, passes)
            # Sums are several times quicker by vec4s.
            return narrow(self.pool(target, in_vec4s(pixels), passes), 3, 0, shape[3])

        if self.window_dimensions is None and not meets_padding:  # a plain reduction
            result = compute(self, Region(image.shape, shape))
        else:
            result = self.slide(target, image, window, shape, scratch, compute)
        return relayout(result, "nhwc", self.layout)

    def formula(self, patches: Array, inside: Array) -> Array:
        raise NotImplementedError

    def pool(self, target: Target, image: Value, passes: list[_Pass]) -> Value:
        raise NotImplementedError

    def _may_miss(self, image: Shape) -> bool:
        """Return whether some window might hold nothing but padding."""
        output, window = self._geometry(image)
        return any(
            self.padding[2 * i] >= self.reach(window, i)
            or (output[i] - 1) * self.strides[i] >= self.padding[2 * i] + image[i + 1]
            or self.dilations[i] > image[i + 1]
            for i in range(2)
        )


class AveragePool2d(Pooling, name="averagePool2d"):
    def formula(self, patches: Array, inside: Array) -> Array:
        return patches.sum(_WINDOW_AXES) / np.maximum(inside.sum(_WINDOW_AXES), 1)

    def pool(self, target: Target, image: Value, passes: list[_Pass]) -> Value:
        for each in passes:
            counts = call("max", each.counts(target), 1)
            image = _as_image(moment(target, "mean", each.patches(image), _WINDOW_AXES, counts))
        return image


class L2Pool2d(Pooling, name="l2Pool2d"):
    def formula(self, patches: Array, inside: Array) -> Array:
        return np.sqrt((patches * patches).sum(_WINDOW_AXES))

    def pool(self, target: Target, image: Value, passes: list[_Pass]) -> Value:
        for each in passes:
            patches = each.patches(image)
            image = _as_image(moment(target, "root", patches, _WINDOW_AXES, squares=True))
        return image


class MaxPool2d(Pooling, name="maxPool2d"):
    operands = {"input": ANY.at_rank(4)}
    combines = "max"

    def formula(self, patches: Array, inside: Array) -> Array:
        peaks = patches.max(_WINDOW_AXES, where=inside, initial=bounds_of(patches)[0])
        return np.where(inside.any(_WINDOW_AXES), peaks, 0)

    def pool(self, target: Target, image: Value, passes: list[_Pass]) -> Value:
        for each in passes:
            image = each.maxima(target, image)
        for each in passes if self._may_miss(passes[0].region.image) else ():
            is_met = test("not", test("equal", each.counts(target), 0))
            image = choose(_as_image(is_met), image, 0)
        return image
