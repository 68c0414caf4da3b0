"""conv2d and convTranspose2d. Both work channels-last, whatever the layout of the call."""

import math
from typing import Literal, Self

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import add, copy, mul, widen
from webnn_server.ops.ir.nodes import Value, View, packing_of
from webnn_server.ops.ir.views import fill, relayout, reshape, transpose
from webnn_server.ops.ir.windows import pad_to_multiple, windows_padded_on_load
from webnn_server.ops.operator import FLOATS
from webnn_server.ops.parameters import Positive, PositivePair, UnsignedPair
from webnn_server.ops.schedules import strips, transposed
from webnn_server.ops.schedules.channels import in_vec4s
from webnn_server.ops.schedules.contraction import matmul
from webnn_server.ops.schedules.pieces import product_floats
from webnn_server.ops.schedules.reduction import reduce_axes
from webnn_server.ops.schedules.tiling import is_staged
from webnn_server.ops.shapes import check_shape, permutation, relabel, require_equal
from webnn_server.ops.sizes import smaller
from webnn_server.ops.sliding import Region, ScratchPerPixel, Sliding, Span
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape
from webnn_server.shaders.counting import ceil_div, round_up
from webnn_server.shaders.target import Target


class Convolution(Sliding):
    """The base of both convolutions.

    Subclasses see the image as [n, h, w, c] and the filter as [h, w, i, o].
    """

    positional = ("input", "filter")
    operands = {
        "input": FLOATS.at_rank(4),
        "filter": FLOATS.at_rank(4).like("input"),
        "bias": FLOATS.at_rank(1).like("input"),
    }

    groups: Positive = 1
    input_layout: Literal["nchw", "nhwc"] = "nchw"
    filter_layout: str

    def infer(
        self, input: Descriptor, filter: Descriptor, bias: Descriptor | None = None
    ) -> Descriptor:
        image = relabel(input.shape, self.input_layout, "nhwc")
        shape = self.output_shape(image, relabel(filter.shape, self.filter_layout, "hwio"))
        check_shape("bias", bias, shape[3:])
        return input.with_shape(relabel(shape, "nhwc", self.input_layout))

    def reference(self, input: Array, filter: Array, bias: Array | None = None) -> Array:
        image = input.transpose(permutation(self.input_layout, "nhwc"))
        weights = filter.transpose(permutation(self.filter_layout, "hwio"))
        result = self.formula(image, weights, self.output_shape(image.shape, weights.shape))
        return (result + (0 if bias is None else bias)).transpose(
            permutation("nhwc", self.input_layout)
        )

    def lower(
        self, target: Target, input: Value, filter: Value, bias: Value | None = None
    ) -> Value:
        image = relayout(input, self.input_layout, "nhwc")
        weights = relayout(widen(filter), self.filter_layout, "hwio")
        shape = self.output_shape(image.shape, weights.shape)

        def with_bias(result: Value) -> Value:
            return result if bias is None else add(result, widen(bias))

        def compute(layer: Self, region: Region) -> Value:
            return with_bias(
                layer.convolve(target, widen(region.read(image)), weights, region.output)
            )

        if image.size and weights.size:
            scratch = self.scratch(target, weights, shape)
            result = self.slide(target, image, weights.shape[:2], shape, scratch, compute)
        else:
            result = with_bias(fill(DataType.FLOAT32, 0, shape))
        return relayout(result, "nhwc", self.input_layout)

    def _check_grouped(self, side: str, channels: int) -> None:
        require_equal(
            channels % self.groups,
            0,
            "groups",
            f"groups is {self.groups}; it must divide the {channels} {side} channels",
        )

    def _check_filter_inputs(self, given: int, expected: int) -> None:
        require_equal(
            given,
            expected,
            "filter",
            f"filter has {given} input channels; it must have {expected}",
        )

    def output_shape(self, image: Shape, weights: Shape) -> Shape:
        raise NotImplementedError

    def formula(self, image: Array, weights: Array, shape: Shape) -> Array:
        raise NotImplementedError

    def scratch(self, target: Target, weights: Value, shape: Shape) -> ScratchPerPixel:
        raise NotImplementedError

    def convolve(self, target: Target, image: Value, weights: Value, shape: Shape) -> Value:
        raise NotImplementedError


class Conv2d(Convolution, name="conv2d"):
    """Convolves an image with a filter."""

    filter_layout: Literal["oihw", "hwio", "ohwi", "ihwo"] = "oihw"

    def output_shape(self, image: Shape, weights: Shape) -> Shape:
        self._check_grouped("input", image[3])
        self._check_filter_inputs(weights[2], image[3] // self.groups)
        self._check_grouped("output", weights[3])
        return (image[0], *self.positions(image[1:3], weights[:2])["floor"], weights[3])

    def formula(self, image: Array, weights: Array, shape: Shape) -> Array:
        patches, _ = self.reference_windows(image, shape[1:3], weights.shape[:2])
        pairs = zip(
            np.split(patches, self.groups, 5), np.split(weights, self.groups, 3), strict=True
        )
        return np.concatenate([np.tensordot(x, w, 3) for x, w in pairs], 3)

    def _is_depthwise(self, weights: Value) -> bool:
        return weights.shape[2] == 1 and weights.shape[3] == self.groups

    def scratch(self, target: Target, weights: Value, shape: Shape) -> ScratchPerPixel:
        height, width, inputs, outputs = weights.shape
        if strips.suits(target, weights.shape, self.groups):
            return ScratchPerPixel(*strips.floats_a_pixel(weights.shape, self.groups))
        if self._is_depthwise(weights):
            return ScratchPerPixel(outputs, outputs + height * width * outputs // 16)
        depth = height * width * round_up(inputs, 4)
        per_group = product_floats(depth, outputs // self.groups) + depth // 16
        return ScratchPerPixel(self.groups * round_up(inputs, 4), self.groups * per_group)

    def _patches(self, target: Target, image: Value, shape: Shape, window: Shape) -> Value:
        # A staged tile loads each pixel for many products, so testing it is cheaper than a copy.
        if any(self.padding) and is_staged(target) and not image.is_constant:
            moves = {"padding": self.padding, "strides": self.strides, "dilations": self.dilations}
            if patches := windows_padded_on_load(image, output=shape[1:3], window=window, **moves):
                return patches
        return self.lower_windows(image, shape[1:3], window)

    def convolve(self, target: Target, image: Value, weights: Value, shape: Shape) -> Value:
        groups, window, inputs = self.groups, weights.shape[:2], weights.shape[2]
        if strips.suits(target, weights.shape, groups):
            return strips.convolve(target, image, weights, self.axes(image.shape, window, shape))
        if self._is_depthwise(weights):  # nothing to contract but a vast window
            patches = self.lower_windows(image, shape[1:3], window)
            products = mul(patches, reshape(weights, (*window, groups)))
            return reshape(reduce_axes(target, "add", products, (3, 4)), shape)
        # With channels in whole vec4s, the product reads its patches straight from the image.
        grouped = reshape(in_vec4s(image, groups), (*image.shape[:3], groups, round_up(inputs, 4)))
        is_scattered = isinstance(grouped, View) and not grouped.layout.keeps_vec4s
        if is_scattered and not any(self.padding) and math.prod(window) > math.prod(self.strides):
            grouped = copy(grouped)  # rather than every one of its overlapping patches
        patches = relayout(self._patches(target, grouped, shape, window), "nyxhwgi", "gnyxhwi")
        depth, outputs = math.prod(patches.shape[4:]), shape[3] // groups
        filters = pad_to_multiple(reshape(weights, (*window, inputs, groups, outputs)), {2: 4})
        filters = packing_of(weights, filters)
        product = matmul(
            target,
            reshape(patches, (groups, math.prod(shape[:3]), depth)),
            reshape(relayout(filters, "hwigo", "ghwio"), (groups, depth, outputs)),
            is_convolution=True,
        )
        return reshape(transpose(product, (1, 0, 2)), shape)


class ConvTranspose2d(Convolution, name="convTranspose2d"):
    """Computes a transposed convolution.

    As WPT requires, groups need not divide the input channels; the missing ones count as 0.
    """

    filter_layout: Literal["iohw", "hwoi", "ohwi"] = "iohw"
    output_padding: UnsignedPair = (0, 0)
    output_sizes: PositivePair | None = None

    def _output_size(self, image: Shape, weights: Shape, i: int) -> int:
        stride = self.strides[i]
        least = (image[i + 1] - 1) * stride + self.reach(weights, i) - self.total_padding(i)
        if self.output_sizes is not None:
            require(
                least <= self.output_sizes[i] < least + stride,
                "outputSizes",
                f"outputSizes[{i}] is {self.output_sizes[i]}; "
                f"allowed: {least} to {least + stride - 1}",
            )
            return self.output_sizes[i]
        extra = self.output_padding[i]
        require(
            extra < stride,
            "outputPadding",
            f"outputPadding[{i}] is {extra}; it must be less than strides[{i}], {stride}",
        )
        require(
            least + extra > 0, "padding", f"padding is {list(self.padding)}, which leaves no output"
        )
        return least + extra

    def output_shape(self, image: Shape, weights: Shape) -> Shape:
        self._check_filter_inputs(weights[2], image[3])
        sizes = (self._output_size(image, weights, i) for i in range(2))
        return (image[0], *sizes, weights[3] * self.groups)

    def formula(self, image: Array, weights: Array, shape: Shape) -> Array:
        cuts = np.arange(1, self.groups) * ceil_div(image.shape[3], self.groups)
        pairs = list(zip(np.split(image, cuts, 3), np.split(weights, cuts, 2), strict=True))
        result = np.zeros(shape)
        for tap in np.ndindex(*weights.shape[:2]):
            rows, columns = (
                np.arange(image.shape[i + 1]) * self.strides[i]
                + (tap[i] * self.dilations[i] - self.padding[2 * i])
                for i in range(2)
            )
            in_rows, in_columns = (
                (rows >= 0) & (rows < shape[1]),
                (columns >= 0) & (columns < shape[2]),
            )
            share = np.concatenate([x @ w[tap] for x, w in pairs], 3)[:, in_rows][:, :, in_columns]
            result[:, rows[in_rows, None], columns[in_columns]] += share
        return result

    @property
    def pace(self) -> tuple[Shape, Shape]:
        return (1, 1), self.strides

    def span(self, window: Shape, i: int, outputs: int) -> Span:
        before, stride = self.padding[2 * i], self.strides[i]
        first = smaller(ceil_div(before + 1 - self.reach(window, i), stride), before // stride)
        return Span(first, (before + outputs - 1) // stride + 1 - first, before - first * stride)

    def _has_phases(self, weights: Value) -> bool:
        moves = weights.shape[:2], self.strides, self.dilations, self.padding[0::2]
        return all(map(transposed.has_phases, *moves))

    def scratch(self, target: Target, weights: Value, shape: Shape) -> ScratchPerPixel:
        height, width, channels, outputs = weights.shape
        depth = round_up(ceil_div(channels, self.groups), 4)
        if self._has_phases(weights):
            taps = ceil_div(height, self.strides[0]) * ceil_div(width, self.strides[1])
            phases = product_floats(depth * taps, math.prod(self.strides) * outputs)
            copies = 2  # one more for padding and repeated channels
            joins = (height % self.strides[0] > 0) + (width % self.strides[1] > 0)
            return ScratchPerPixel(self.groups * copies * (depth + phases), (1 + joins) * shape[3])
        shares = product_floats(depth, height * width * outputs)
        # Each row of taps is summed along the width first.
        rows = self.strides[1] * height * outputs
        per_group = depth + shares + rows + rows * width // 16
        return ScratchPerPixel(self.groups * per_group, shape[3] + height * shape[3] // 16)

    def convolve(self, target: Target, image: Value, weights: Value, shape: Shape) -> Value:
        image = pad_to_multiple(image, {3: self.groups})
        weights = packing_of(weights, pad_to_multiple(weights, {2: self.groups}))
        axes = self.axes(image.shape, weights.shape[:2], shape)
        if not self._has_phases(weights):
            return transposed.by_shares(target, image, weights, self.groups, axes)

        def plainly(filters: Value, before: Shape, result: Shape) -> Value:
            layer = Conv2d.model_construct(
                padding=(before[0], 0, before[1], 0), dilations=self.dilations, groups=self.groups
            )
            return layer.convolve(target, image, filters, result)

        return transposed.by_phases(weights, self.groups, axes, shape, plainly)
