"""The geometry that convolution and pooling share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from webnn_server.app.importer.converters.movement import pad_with
from webnn_server.app.importer.values import OnnxValue, require
from webnn_server.ops.sizes import is_fixed, larger
from webnn_server.ops.tensor import Shape

_AUTO_PADS = "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"


@dataclass(frozen=True)
class Window:
    """How a window slides along one axis. The default leaves an axis as it is."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def count(self, length: int) -> int:
        """Return how many places the window takes along an axis of this length."""
        return (length + self.before + self.after - self.reach) // self.stride + 1


def split_padding(total: int, auto_pad: str) -> tuple[int, int]:
    """Return the padding before and after. Only SAME_UPPER puts an odd one at the end."""
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


def check_auto_pad(auto_pad: str, pads: Sequence[int] | None) -> None:
    """Refuse an unknown `auto_pad`, and VALID with `pads`.

    ONNX would apply those pads and ONNX Runtime would not. An empty string means NOTSET.
    """
    require(auto_pad in ("", *_AUTO_PADS), f"auto_pad must be one of {', '.join(_AUTO_PADS)}")
    require(auto_pad != "VALID" or not any(pads or ()), "auto_pad is VALID, and pads are not 0")


def read_windows(
    image: Shape,
    kernel_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
) -> list[Window]:
    """Return a window for each of the image's axes, from ONNX's attributes."""
    check_auto_pad(auto_pad, pads)
    windows = []
    for axis, (length, size) in enumerate(zip(image, kernel_shape, strict=True)):
        stride, dilation = strides[axis] if strides else 1, dilations[axis] if dilations else 1
        padding = (pads[axis], pads[axis + len(image)]) if pads else (0, 0)
        if auto_pad.startswith("SAME"):
            reach = Window(size, stride, dilation).reach
            total = (length - 1) // stride * stride + reach - length
            padding = split_padding(total if reach >= stride else larger(total, 0), auto_pad)
        windows.append(Window(size, stride, dilation, *padding))
    return windows


def has_open_padding(windows: Sequence[Window]) -> bool:
    """Return whether padding depends on open sizes, which WebNN's option cannot express."""
    return not all(is_fixed(window.before, window.after) for window in windows)


def padded(x: OnnxValue, windows: Sequence[Window], value: float = 0) -> OnnxValue:
    return pad_with(
        x, [0, 0, *(w.before for w in windows)], [0, 0, *(w.after for w in windows)], value
    )


def without_padding(windows: Sequence[Window]) -> list[Window]:
    return [replace(window, before=0, after=0) for window in windows]


def sliding_options(rows: Window, columns: Window) -> dict[str, Any]:
    return {
        "padding": (rows.before, rows.after, columns.before, columns.after),
        "strides": (rows.stride, columns.stride),
        "dilations": (rows.dilation, columns.dilation),
    }
