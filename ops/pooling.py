"""The three poolings. Padding never counts, and a window of only padding gives 0."""

import math
from typing import Literal

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import call, choose, div, mul, test
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import fill, relayout, reshape
from webnn_server.ops.ir.windows import windows
from webnn_server.ops.operator import ANY, FLOATS
from webnn_server.ops.parameters import PositivePair
from webnn_server.ops.schedules.reduction import identity, reduce_axes
from webnn_server.ops.shapes import permutation, relabel
from webnn_server.ops.sizes import same_shape
from webnn_server.ops.sliding import Sliding
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape, bounds_of
from webnn_server.shaders.target import Target

# A larger window is reduced along the width and then the height, which does less work.
LARGEST_SINGLE_PASS = 25
_WINDOW_AXES = (3, 4)


class Pooling(Sliding):
    operands = {"input": FLOATS.at_rank(4)}

    window_dimensions: PositivePair | None = None
    layout: Literal["nchw", "nhwc"] = "nchw"
    output_shape_rounding: Literal["floor", "ceil"] = "floor"
    output_sizes: PositivePair | None = None

    def _geometry(self, image: Shape) -> tuple[Shape, Shape]:
        """The output's and the window's height and width, for an [n, h, w, c] image."""
        window = self.window_dimensions or image[1:3]
        sizes = self.positions(image[1:3], window)
        if self.output_sizes is None:
            return sizes[self.output_shape_rounding], window
        require(
            self.output_sizes in sizes.values(),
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
        return relayout(
            self.pool(target, relayout(input, self.layout, "nhwc")), "nhwc", self.layout
        )

    def formula(self, patches: Array, inside: Array) -> Array:
        raise NotImplementedError

    def pool(self, target: Target, image: Value) -> Value:
        raise NotImplementedError

    def _reduce_windows(self, target: Target, kind: str, image: Value) -> Value:
        output, window = self._geometry(image.shape)
        passes = [(True, True)]
        if math.prod(output) > 1 and math.prod(window) > LARGEST_SINGLE_PASS:
            passes = [(False, True), (True, False)]
        for slides in passes:
            patches = windows(
                image,
                output=tuple(output[i] if slides[i] else image.shape[i + 1] for i in range(2)),
                window=tuple(window[i] if slides[i] else 1 for i in range(2)),
                padding=tuple(self.padding[i] if slides[i // 2] else 0 for i in range(4)),
                strides=tuple(self.strides[i] if slides[i] else 1 for i in range(2)),
                dilations=self.dilations,
                value=identity(kind, image.data_type),
            )
            reduced = reduce_axes(target, kind, patches, _WINDOW_AXES)
            image = reshape(reduced, (*patches.shape[:3], image.shape[3]))
        return image

    def _counts(self, target: Target, image: Value) -> Value:
        """How many elements of each window are not padding."""
        output, window = self._geometry(image.shape)
        if not any(self.padding) and same_shape(
            output, self.positions(image.shape[1:3], window)["floor"]
        ):
            return fill(DataType.FLOAT32, math.prod(window))
        return self._reduce_windows(
            target, "add", fill(DataType.FLOAT32, 1, (1, *image.shape[1:3], 1))
        )

    def _may_miss(self, image: Shape) -> bool:
        """Whether some window might hold nothing but padding."""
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

    def pool(self, target: Target, image: Value) -> Value:
        return div(
            self._reduce_windows(target, "add", image), call("max", self._counts(target, image), 1)
        )


class L2Pool2d(Pooling, name="l2Pool2d"):
    def formula(self, patches: Array, inside: Array) -> Array:
        return np.sqrt((patches * patches).sum(_WINDOW_AXES))

    def pool(self, target: Target, image: Value) -> Value:
        return call("sqrt", self._reduce_windows(target, "add", mul(image, image)))


class MaxPool2d(Pooling, name="maxPool2d"):
    operands = {"input": ANY.at_rank(4)}

    def formula(self, patches: Array, inside: Array) -> Array:
        peaks = patches.max(_WINDOW_AXES, where=inside, initial=bounds_of(patches)[0])
        return np.where(inside.any(_WINDOW_AXES), peaks, 0)

    def pool(self, target: Target, image: Value) -> Value:
        peaks = self._reduce_windows(target, "max", image)
        if not self._may_miss(image.shape):
            return peaks
        return choose(test("not", test("equal", self._counts(target, image), 0)), peaks, 0)
