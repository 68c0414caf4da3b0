"""Sliding windows over channels, groups, strides, dilations and odd sizes, to find slow paths.

`python -m benchmarks.cliffs [TEXT ...]` prints the sweeps whose title contains a text.
"""

import math
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.graphs import call, operand
from webnn_server.app.engine.engine import Engine
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import DataType

ROUNDS = 7
# Reading or writing an element counts as this many multiply-adds, or no thin layer could compare.
MOVE = 8


@dataclass(frozen=True)
class Layer:
    """Channels-last and with a constant filter, as it runs inside a network."""

    operator: str
    groups: int = 1
    inputs: int = 1  # channels of each group
    outputs: int = 1
    window: int = 3
    stride: int = 1
    dilation: int = 1
    size: int = 56

    def graph(self) -> Graph:
        channels, window = self.groups * self.inputs, [self.window] * 2
        inputs = {"input": operand("float32", 1, self.size, self.size, channels)}
        options: dict[str, Any] = {
            "padding": [(self.window - 1) * self.dilation // 2] * 4,
            "strides": [self.stride] * 2,
            "dilations": [self.dilation] * 2,
        }
        if self.operator.startswith("conv"):
            plain = self.operator == "conv2d"
            pair = (self.groups * self.outputs, self.inputs) if plain else (channels, self.outputs)
            data = _noise((*pair, *window)).array.ravel().tolist()
            inputs["filter"] = operand("float32", *pair, *window) | {"constant": True, "data": data}
            options |= {"groups": self.groups, "inputLayout": "nhwc"}
        else:
            options |= {"windowDimensions": window, "layout": "nhwc"}
        layer = call(self.operator, "y", **{name: name for name in inputs}, options=options)
        return check_graph({"inputs": inputs, "operators": [layer], "outputs": ["y"]})

    def operations(self, graph: Graph) -> int:
        read, written = graph.inputs["input"].size, graph.outputs["y"].size
        sums = read * self.outputs if self.operator == "convTranspose2d" else written * self.inputs
        return sums * self.window**2 + MOVE * (read + written)


def _noise(shape: Sequence[int]) -> Tensor:
    return Tensor(DataType.FLOAT32, np.random.default_rng(0).standard_normal(shape, np.float32))


Sweep = Mapping[str, Layer]


def _varied(title: str, base: Layer, **values: Sequence[int]) -> Iterator[tuple[str, Sweep]]:
    for field, numbers in values.items():
        changes: dict[str, Any] = {str(n): {field: n} for n in numbers}
        yield f"{title}: {field}", {label: replace(base, **x) for label, x in changes.items()}


def _grouped(title: str, base: Layer, *widths: int) -> tuple[str, Sweep]:
    layers = {str(n): replace(base, groups=120 // n, inputs=n, outputs=n) for n in widths}
    return f"{title}: channels a group", layers


def sweeps() -> Iterator[tuple[str, Sweep]]:
    geometry = {"stride": (1, 2, 3), "dilation": (1, 2, 5), "size": (55, 56, 57)}
    channels = (30, 32, 33, 122, 128, 250)
    depthwise, dense = Layer("conv2d", groups=96), Layer("conv2d", inputs=48, outputs=48)
    yield from _varied("depthwise", depthwise, groups=channels, outputs=(1, 2, 3, 4, 8))
    yield from _varied("depthwise", depthwise, window=(2, 3, 5, 7, 9, 11, 13, 31), **geometry)
    yield _grouped("grouped", dense, 1, 2, 3, 4, 6, 8, 15, 24, 30, 40, 60)
    yield from _varied("grouped", Layer("conv2d", 24, 4, 4), window=(1, 3, 5, 7), **geometry)
    widths = (1, 2, 3, 4, 8, 16, 30, 32, 33, 64)
    yield from _varied("dense", dense, inputs=widths, outputs=widths, window=(1, 2, 3, 5, 7))
    yield from _varied("dense", dense, **geometry)
    yield from _varied("pointwise", replace(dense, window=1), inputs=widths, outputs=widths)
    yield "dense: channels", {str(n): Layer("conv2d", 1, n, n) for n in (62, 64, 66, 122, 128)}
    up = Layer("convTranspose2d", 1, 48, 48, window=4, stride=2, size=28)
    yield from _varied("transposed", up, outputs=(1, 3, 16, 30, 32), window=(2, 3, 4, 5, 8))
    yield from _varied("transposed", up, stride=(1, 2, 3, 4), dilation=(1, 2, 3), size=(27, 28, 29))
    yield _grouped("transposed", up, 1, 2, 3, 4, 8, 15, 30, 60)
    for name in ("maxPool2d", "averagePool2d"):
        pooling = Layer(name, groups=96)
        yield from _varied(name, pooling, groups=channels, window=(2, 3, 5, 7, 13), **geometry)


def picoseconds(engine: Engine, layer: Layer) -> float:
    """On the device, for each operation."""
    graph = layer.graph()
    feeds = {"input": _noise(graph.inputs["input"].shape)}
    with engine.holding(graph) as model:
        runs = [[time for _, time in engine.profile(model, feeds)] for _ in range(ROUNDS)]
    return float(np.min(runs, axis=0).sum()) * 1e9 / layer.operations(graph)


def _worst_step(times: Sequence[float]) -> float:
    """The most that one case takes over the mean of those beside it."""
    padded = [times[1], *times, times[-2]]
    return max(
        time / statistics.geometric_mean((padded[at], padded[at + 2]))
        for at, time in enumerate(times)
    )


def main(wanted: Sequence[str]) -> None:
    engine, known = Engine(), dict[Layer, float]()
    print("Sweep | Value: picoseconds an operation | Worst over its neighbours")
    for title, sweep in sweeps():
        if any(text in title for text in wanted):
            known |= {x: picoseconds(engine, x) for x in sweep.values() if x not in known}
            times = {label: known[layer] for label, layer in sweep.items()}
            cases = ", ".join(f"{label}: {math.ceil(time)}" for label, time in times.items())
            print(title, cases, f"{_worst_step(list(times.values())):.1f}×", sep=" | ", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [""])
