"""conv2d and convTranspose2d. Both work channels-last, whatever the layout of the call."""

import math
from typing import Literal, Self

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import add, call, cast, choose, copy, div, mul, sub, test, widen
from webnn_server.ops.ir.nodes import Value, View, packing_of
from webnn_server.ops.ir.views import coordinate, fill, relayout, reshape, take, transpose
from webnn_server.ops.ir.windows import pad, pad_to_multiple
from webnn_server.ops.operator import FLOATS
from webnn_server.ops.parameters import Positive, PositivePair, UnsignedPair
from webnn_server.ops.schedules import depthwise, winograd
from webnn_server.ops.schedules.contraction import matmul
from webnn_server.ops.schedules.pieces import is_too_much, product_floats
from webnn_server.ops.schedules.reduction import reduce_axes
from webnn_server.ops.shapes import check_shape, permutation, relabel
from webnn_server.ops.sizes import smaller
from webnn_server.ops.sliding import Region, Scratch, Sliding, Span
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape
from webnn_server.shaders.counting import ceil_div, round_up
from webnn_server.shaders.target import Target


class Convolution(Sliding):
    """Subclasses see the image as [n, h, w, c] and the filter as [h, w, i, o]."""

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
        require(
            channels % self.groups == 0,
            "groups",
            f"groups is {self.groups}; it must divide the {channels} {side} channels",
        )

    def _check_filter_inputs(self, given: int, expected: int) -> None:
        require(
            given == expected,
            "filter",
            f"filter has {given} input channels; it must have {expected}",
        )

    def output_shape(self, image: Shape, weights: Shape) -> Shape:
        raise NotImplementedError

    def formula(self, image: Array, weights: Array, shape: Shape) -> Array:
        raise NotImplementedError

    def scratch(self, target: Target, weights: Value, shape: Shape) -> Scratch:
        raise NotImplementedError

    def convolve(self, target: Target, image: Value, weights: Value, shape: Shape) -> Value:
        raise NotImplementedError


class Conv2d(Convolution, name="conv2d"):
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

    def _suits_winograd(self, target: Target, weights: Value, shape: Shape) -> bool:
        is_plain = self.groups == 1 and self.strides == self.dilations == (1, 1)
        # A filter that is an input is transformed and packed in scratch.
        filter_floats = 0 if weights.is_constant else 5 * weights.size
        return (
            is_plain
            and winograd.suits(target, weights, shape)
            and not is_too_much(target, filter_floats, 0)
        )

    def scratch(self, target: Target, weights: Value, shape: Shape) -> Scratch:
        height, width, inputs, outputs = weights.shape
        if self._is_depthwise(weights):
            return Scratch(outputs, outputs + height * width * outputs // 16)
        if self._suits_winograd(target, weights, shape):  # 16 planes, each of a quarter
            return Scratch(5 * inputs, outputs + 4 * product_floats(inputs, outputs))
        depth = height * width * round_up(inputs, 4)
        per_group = product_floats(depth, outputs // self.groups) + depth // 16
        return Scratch(self.groups * round_up(inputs, 4), self.groups * per_group)

    def convolve(self, target: Target, image: Value, weights: Value, shape: Shape) -> Value:
        groups, window, inputs = self.groups, weights.shape[:2], weights.shape[2]
        if self._is_depthwise(weights):  # nothing to contract but the window
            if depthwise.suits(image.shape, weights.shape, self.padding):
                padded = pad(image, (0, *self.padding[0::2], 0), (0, *self.padding[1::2], 0))
                return depthwise.depthwise(padded, weights, shape, self.strides, self.dilations)
            patches = self.lower_windows(image, shape[1:3], window)
            products = mul(patches, reshape(weights, (*window, groups)))
            return reshape(reduce_axes(target, "add", products, (3, 4)), shape)
        if self._suits_winograd(target, weights, shape):
            return winograd.convolve(target, image, weights, self.padding, shape)
        # With channels in whole quads, the product reads its patches straight from the image.
        grouped = pad_to_multiple(reshape(image, (*image.shape[:3], groups, inputs)), {4: 4})
        is_scattered = isinstance(grouped, View) and not grouped.layout.keeps_quads
        if is_scattered and not any(self.padding) and math.prod(window) > math.prod(self.strides):
            grouped = copy(grouped)  # rather than every one of its overlapping patches
        patches = relayout(self.lower_windows(grouped, shape[1:3], window), "nyxhwgi", "gnyxhwi")
        depth, outputs = math.prod(patches.shape[4:]), shape[3] // groups
        filters = pad_to_multiple(reshape(weights, (*window, inputs, groups, outputs)), {2: 4})
        filters = packing_of(weights, filters)
        product = matmul(
            target,
            reshape(patches, (groups, math.prod(shape[:3]), depth)),
            reshape(relayout(filters, "hwigo", "ghwio"), (groups, depth, outputs)),
        )
        return reshape(transpose(product, (1, 0, 2)), shape)


class ConvTranspose2d(Convolution, name="convTranspose2d"):
    """WPT accepts groups that do not divide the input channels; the missing ones count as 0."""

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

    def scratch(self, target: Target, weights: Value, shape: Shape) -> Scratch:
        height, width, channels, outputs = weights.shape
        depth = round_up(ceil_div(channels, self.groups), 4)
        shares = product_floats(depth, height * width * outputs)
        # Each row of taps is summed along the width first.
        rows = self.strides[1] * height * outputs
        per_group = depth + shares + rows + rows * width // 16
        return Scratch(self.groups * per_group, shape[3] + height * shape[3] // 16)

    def convolve(self, target: Target, image: Value, weights: Value, shape: Shape) -> Value:
        """Multiply every pixel by every tap, then sum the shares that land on each output."""
        groups = self.groups
        image = pad_to_multiple(image, {3: groups})
        weights = packing_of(weights, pad_to_multiple(weights, {2: groups}))
        height, width, channels, outputs = weights.shape
        pixels = reshape(image, (math.prod(image.shape[:3]), groups, channels // groups))
        filters = reshape(weights, (height * width, groups, channels // groups, outputs))
        product = matmul(
            target,
            transpose(pixels, (1, 0, 2)),
            reshape(
                relayout(filters, "tgio", "gito"),
                (groups, channels // groups, height * width * outputs),
            ),
        )
        shares = reshape(product, (groups, *image.shape[:3], height, width, outputs))
        shares = relayout(shares, "gnyxhwo", "nyhxwgo")
        shares = self._collect(target, shares, axis=3, i=1, size=shape[2])
        return reshape(self._collect(target, shares, axis=1, i=0, size=shape[1]), shape)

    def _collect(self, target: Target, shares: Value, *, axis: int, i: int, size: int) -> Value:
        """Turn [..., input place, tap, ...] at `axis` into [..., output place, 1, ...]."""
        (count, taps), stride = shares.shape[axis : axis + 2], self.strides[i]
        # Without dilation, only one tap in each `stride` can land on an output.
        period = stride if self.dilations[i] == 1 else 1
        shape = (*shares.shape[:axis], size, ceil_div(taps, period), *shares.shape[axis + 2 :])
        wide = DataType.UINT32 if size + self.total_padding(i) < 2**32 else DataType.UINT64
        place = add(cast(coordinate(shape, axis), wide), self.padding[2 * i])
        tap = cast(coordinate(shape, axis + 1), wide)
        if period > 1:
            tap = add(mul(tap, period), sub(place, mul(div(place, period), period)))
        tap_offset = mul(tap, self.dilations[i])
        distance = sub(place, tap_offset)
        source = call("min", div(distance, stride), count - 1)
        lands = test(
            "and",
            test("less_equal", tap_offset, place),
            test("equal", mul(source, stride), distance),
        )
        places = {axis: cast(source, DataType.UINT32)}
        if period > 1:
            lands = test("and", lands, test("less", tap, taps))
            places[axis + 1] = cast(call("min", tap, taps - 1), DataType.UINT32)
        return reduce_axes(target, "add", choose(lands, take(shares, shape, places), 0), [axis + 1])
