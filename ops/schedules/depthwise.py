"""A kernel for the usual depthwise convolutions, with far fewer loads than a reduction."""

from webnn_server.ops.ir.nodes import Computed, Read, Stage, Value
from webnn_server.ops.ir.views import stored
from webnn_server.ops.schedules.narrow import cheaply_decoded
from webnn_server.ops.sizes import is_below, larger
from webnn_server.ops.tensor import DataType, Shape
from webnn_server.shaders.counting import ceil_div

STRIP = 7
LARGEST_WINDOW = 9


def suits(image: Shape, weights: Shape, padding: Shape) -> bool:
    """The padded image is stored, so it must not dwarf the image."""
    is_padding_modest = max(padding) <= LARGEST_WINDOW or max(padding) <= min(image[1:3])
    return max(weights[:2]) <= LARGEST_WINDOW and weights[-1] % 4 == 0 and is_padding_modest


def depthwise(
    image: Value, weights: Value, shape: Shape, strides: Shape, dilations: Shape
) -> Value:
    """`image` is [n, h, w, c] and already padded; `weights` is [h, w, 1, c]."""
    batch, height, width, channels = shape
    rows, taps = weights.shape[:2]
    quads, length = channels // 4, width if is_below(width, STRIP) else STRIP
    strips, image_row = ceil_div(width, length), image.shape[2] * quads
    # A stride or a dilation that is never taken may be any size, even too large for WGSL.
    stride, dilation = strides[1] if width > 1 else 1, dilations[1] if taps > 1 else 1
    columns = sorted({i * stride + j * dilation for i in range(length) for j in range(taps)})
    threads = batch * height * strips * quads
    stage = Stage(
        "depthwise",
        threads=threads,
        reads={
            "pixel": Read(stored(image), quads=True),
            "weight": Read(
                cheaply_decoded(weights) if weights.grows else stored(weights), quads=True
            ),
        },
        stores="vec4<f32>",
        parameters={
            "channels": quads,
            "height": height,
            "width": width,
            "last_start": larger(width - length, 0),
            "strips": strips,
            "window_height": rows,
            "image_step": image.shape[1] * image_row,
            "line_step": strides[0] * image_row,
            "row_step": dilations[0] * image_row,
        },
        constants={
            "length": length,
            "taps": taps,
            "stride": stride,
            "dilation": dilation,
            "columns": columns,
        },
        multiplications=threads * rows * taps * length * 4,
        reloads=threads * rows * (taps + len(columns)),
    )
    return Computed(DataType.FLOAT32, shape, [stage])
