"""What convolution and pooling share: a window that slides over an image."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.arithmetic import add, cast, div, mul
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import coordinate, fill
from webnn_server.ops.ir.windows import take_padded, windows
from webnn_server.ops.operator import Operator
from webnn_server.ops.parameters import Padding, PositivePair
from webnn_server.ops.schedules.pieces import Piece, by_pieces, in_a_loop, is_too_much
from webnn_server.ops.schedules.strips import Axis
from webnn_server.ops.sizes import MAX_DIMENSION, larger
from webnn_server.ops.tensor import Array, DataType, Shape
from webnn_server.shaders.counting import ceil_div
from webnn_server.shaders.target import Target


class ScratchPerPixel(NamedTuple):
    """At most how many floats a layer takes for each pixel of its padded input and of its output.

    A value that is never stored counts a sixteenth: its partial sums may be, and it has to stay
    within the limit on elements.
    """

    per_input: int
    per_output: int


class Span(NamedTuple):
    """The pixels along an axis that some outputs need, and the padding that is left to apply."""

    first: int
    size: int
    padding: int = 0


@dataclass(frozen=True)
class Region:
    """The outputs to compute, and the part of an image that they need: by default, all of it."""

    image: Shape
    output: Shape
    sizes: Shape = ()
    starts: tuple[Value, ...] = ()

    def read(self, image: Value, value: float = 0) -> Value:
        """Return the pixels that this region needs, with `value` for those outside the image."""
        return self._read(image, (0, 1, 2), value)

    def presence(self, axes: Shape) -> Value:
        """Return 1 for each pixel inside the image and 0 for the others, along these axes alone."""
        shape = tuple(size if axis in axes else 1 for axis, size in enumerate(self.image))
        return self._read(fill(DataType.FLOAT32, 1, shape), axes, 0)

    def _read(self, image: Value, axes: Shape, value: float) -> Value:
        if not self.starts:
            return image
        shape = tuple(self.sizes[a] if a in axes else size for a, size in enumerate(image.shape))
        places = {axis: add(coordinate(shape, axis), self.starts[axis]) for axis in axes}
        return take_padded(image, shape, places, value)


class Sliding(Operator):
    """The base of convolution and pooling. Subclasses see images as [n, h, w, c]."""

    widens = False  # so that `slide` can keep a result in its own type

    padding: Padding = (0, 0, 0, 0)
    strides: PositivePair = (1, 1)
    dilations: PositivePair = (1, 1)

    def reach(self, window: Shape, i: int) -> int:
        """Return how far the dilated window extends along height (0) or width (1)."""
        return (window[i] - 1) * self.dilations[i] + 1

    def total_padding(self, i: int) -> int:
        return self.padding[2 * i] + self.padding[2 * i + 1]

    def positions(self, image: Shape, window: Shape) -> dict[str, Shape]:
        """Return how often the window fits along height and width, by the way of rounding."""
        floors, ceilings = [], []
        for i, direction in enumerate(("height", "width")):
            padded, reach = image[i] + self.total_padding(i), self.reach(window, i)
            require(
                window[i] and reach <= padded <= 2 * MAX_DIMENSION,
                None,
                f"the dilated window's {direction} is {reach} and the padded input's is {padded}; "
                f"the window must fit, and both be from 1 to {2 * MAX_DIMENSION}",
            )
            floors.append((padded - reach) // self.strides[i] + 1)
            ceilings.append(ceil_div(padded - reach, self.strides[i]) + 1)
        return {"floor": tuple(floors), "ceil": tuple(ceilings)}

    def reference_windows(self, image: Array, output: Shape, window: Shape) -> tuple[Array, Array]:
        """Return the windows of [n, h, w, c] as [n, output h, output w, window h, window w, c], and
        a mask of what is not padding.
        """
        rows, columns = (
            np.arange(output[i])[:, None] * self.strides[i]
            + np.arange(window[i]) * self.dilations[i]
            - self.padding[2 * i]
            for i in range(2)
        )
        rows, columns = rows[:, None, :, None], columns[None, :, None, :]
        height, width = image.shape[1:3]
        inside = ((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))[..., None]
        framed = np.pad(image, [(0, 0), (0, 1), (0, 1), (0, 0)])
        patches = framed[:, rows.clip(0, height), columns.clip(0, width)]
        return np.where(inside, patches, 0), inside

    def lower_windows(self, image: Value, output: Shape, window: Shape, value: float = 0) -> Value:
        return windows(
            image,
            output=output,
            window=window,
            padding=self.padding,
            strides=self.strides,
            dilations=self.dilations,
            value=value,
        )

    def axes(self, image: Shape, window: Shape, output: Shape) -> tuple[Axis, Axis]:
        moves = zip(window, self.strides, self.dilations, self.padding[0::2], strict=True)
        down, across = (Axis(image[i], output[i], *move) for i, move in enumerate(moves, 1))
        return down, across

    @property
    def pace(self) -> tuple[Shape, Shape]:
        """How many inputs go with how many outputs, along height and width."""
        return self.strides, (1, 1)

    def span(self, window: Shape, i: int, outputs: int) -> Span:
        """Return the pixels that the first `outputs` along height (0) or width (1) need."""
        return Span(-self.padding[2 * i], (outputs - 1) * self.strides[i] + self.reach(window, i))

    def _is_too_wide(
        self, target: Target, image: Value, window: Shape, scratch: ScratchPerPixel
    ) -> bool:
        """Return whether even the piece for one output would be large, and mostly padding."""
        spans = [self.span(window, i, 1).size for i in range(2)]
        return is_too_much(target, scratch.per_input * math.prod(spans), 0) and any(
            span > size for span, size in zip(spans, image.shape[1:3], strict=True)
        )

    def slide(
        self,
        target: Target,
        image: Value,
        window: Shape,
        shape: Shape,
        scratch: ScratchPerPixel,
        compute: Callable[[Self, Region], Value],
    ) -> Value:
        """Call `compute` for the whole layer or, if that takes too much scratch, for each piece."""
        whole = [self.span(window, i, shape[i + 1]).size for i in range(2)]
        read = image.shape[0] * math.prod(whole)
        floats = scratch.per_input * read + scratch.per_output * math.prod(shape[:3])
        tensors = (image.size + math.prod(shape)) * image.data_type.bits // 8
        if (
            in_a_loop(image)
            or not is_too_much(target, floats, tensors)
            or self._is_too_wide(target, image, window, scratch)
            or larger(*whole) > MAX_DIMENSION  # a piece's places would wrap
        ):
            return compute(self, Region(image.shape, shape))
        inputs, outputs = self.pace

        def compute_piece(piece: Piece) -> Value:
            spans = [self.span(window, i, piece.shape[i + 1]) for i in range(2)]
            corner = (
                add(mul(div(piece.starts[i + 1], outputs[i]), inputs[i]), spans[i].first % 2**32)
                for i in range(2)
            )
            sizes = (piece.shape[0], *(span.size for span in spans))
            region = Region(image.shape, piece.shape, sizes, (piece.starts[0], *corner))
            layer = self.model_copy(update={"padding": (spans[0].padding, 0, spans[1].padding, 0)})
            return cast(compute(layer, region), image.data_type)

        per_pixel = ceil_div(floats, math.prod(shape[:3]))
        return by_pieces(target, shape, (1, *outputs), per_pixel, compute_piece)
