"""What convolution and pooling share: a window that slides over an image."""

import numpy as np

from webnn_server.ops.errors import require
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.windows import windows
from webnn_server.ops.operator import Operator
from webnn_server.ops.parameters import Padding, PositivePair
from webnn_server.ops.sizes import MAX_DIMENSION
from webnn_server.ops.tensor import Array, Shape
from webnn_server.shaders.counting import ceil_div


class Sliding(Operator):
    padding: Padding = (0, 0, 0, 0)
    strides: PositivePair = (1, 1)
    dilations: PositivePair = (1, 1)

    def reach(self, window: Shape, i: int) -> int:
        """How far the dilated window extends along height (0) or width (1)."""
        return (window[i] - 1) * self.dilations[i] + 1

    def total_padding(self, i: int) -> int:
        return self.padding[2 * i] + self.padding[2 * i + 1]

    def positions(self, image: Shape, window: Shape) -> dict[str, Shape]:
        """How often the window fits along height and width, by the way of rounding."""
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
        """[n, h, w, c] as [n, output h, output w, window h, window w, c], and its mask."""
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
