"""The built-in workloads: one or two for each family of kernels.

Their sizes fall just short of round ones, so that the last tile is a partial one and a check
sees it, while no candidate is charged for much padding.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from webnn_server.app.graph.check import GraphBuilder
from webnn_server.app.graph.documents import OperatorDocument
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.tuning.workload import Workload
from webnn_server.ops.tensor import DataType, Descriptor

# Sizes grow with these, so that a probe takes some milliseconds on either kind of device.
SOFTWARE_SCALE, HARDWARE_SCALE = 4, 16
TOLERANCE = 1e-4
_BLOCK = 32


class _Net:
    """A shorthand for building a probe's graph, with random weights."""

    def __init__(self) -> None:
        self.builder, self._random = GraphBuilder(), np.random.default_rng(0)

    def _name(self) -> str:
        return f"v{len(self.builder.descriptors)}"

    def input(self, *shape: int) -> str:
        self.builder.add_input(name := self._name(), Descriptor(DataType.FLOAT32, shape))
        return name

    def _constant(self, data_type: DataType, array: Any) -> str:
        self.builder.add_constant(name := self._name(), Tensor(data_type, array))
        return name

    def weight(self, *shape: int) -> str:
        return self._constant(DataType.FLOAT32, self._random.standard_normal(shape, np.float32))

    def four_bit_weight(self, depth: int, columns: int) -> str:
        levels, zeros = (
            self._constant(DataType.UINT4, self._random.integers(0, 16, (rows, columns), np.uint8))
            for rows in (depth, depth // _BLOCK)
        )
        scale = self.weight(depth // _BLOCK, columns)
        return self.call("dequantizeLinear", input=levels, scale=scale, zeroPoint=zeros)

    def call(self, operator: str, **arguments: Any) -> str:
        spelled = {"name": operator, "arguments": arguments, "outputs": (name := self._name())}
        self.builder.add_operator(OperatorDocument.model_validate(spelled))
        return name

    def product(self, a: str, b: str) -> str:
        return self.call("matmul", a=a, b=b)

    def convolution(self, size: int, groups: int, width: int) -> str:
        """Add a 3 × 3 convolution of a new input, with `width` channels in each group."""
        image, weights = self.input(1, size, size, groups * width), (groups * width, width, 3, 3)
        options = {"padding": [1] * 4, "groups": groups, "inputLayout": "nhwc"}
        return self.call("conv2d", input=image, filter=self.weight(*weights), options=options)


def _layer(net: _Net, n: int) -> list[str]:
    return [net.product(net.input(32 * n - 2, 128 * n - 4), net.weight(128 * n - 4, 192 * n - 4))]


def _tall_product(net: _Net, n: int) -> list[str]:
    rows = 128 * max(n, 5) - 2
    return [net.product(net.input(rows, 64 * n - 4), net.input(64 * n - 4, 64 * n - 4))]


def _deep_product(net: _Net, n: int) -> list[str]:
    return [net.product(net.input(30, 512 * n - 4), net.weight(512 * n - 4, 32 * n - 4))]


def _vector(net: _Net, n: int) -> list[str]:
    return [net.product(net.input(1, 256 * n - 4), net.weight(256 * n - 4, 256 * n - 4))]


def _four_bit_vector(net: _Net, n: int) -> list[str]:
    shapes = (128 * n, 512 * n - 4), (512 * n, 64 * n - 4)
    return [net.product(net.input(1, shape[0]), net.four_bit_weight(*shape)) for shape in shapes]


def _four_bit_prompt(net: _Net, n: int) -> list[str]:
    rows = 8 * max(n, 4) - 2  # too many for a thin tile
    return [net.product(net.input(rows, 128 * n), net.four_bit_weight(128 * n, 256 * n - 4))]


def _convolutions(net: _Net, n: int) -> list[str]:
    return [net.convolution(320 * n // width + 5, 1, width) for width in (32, 128)]


def _grouped(net: _Net, n: int) -> list[str]:
    return [net.convolution(7 * n - 1, 48 // width, width) for width in (8, 16, 24)]


def _depthwise(net: _Net, n: int) -> list[str]:
    options = {"windowDimensions": [3, 3], "strides": [2, 2], "layout": "nhwc"}
    return [net.call("maxPool2d", input=net.convolution(14 * n - 1, 96, 1), options=options)]


def _element_wise(net: _Net, n: int) -> list[str]:
    x, y = (net.input(128 * n - 1, 256 * n) for _ in range(2))
    return [net.call("gelu", input=net.call("add", a=x, b=net.call("mul", a=y, b=net.weight(1))))]


def _reductions(net: _Net, n: int) -> list[str]:
    x = net.input(128 * n - 1, 256 * n - 4)
    return [net.call("reduceSum", input=x, options={"axes": axes}) for axes in ([0], [1], [0, 1])]


def _rows(net: _Net, n: int) -> list[str]:
    x = net.input(64 * n - 1, 128 * n - 4)
    return [net.call("softmax", input=x, axis=1), net.call("layerNormalization", input=x)]


def _attention(net: _Net, n: int) -> list[str]:
    def attend(rows: int, keys: int) -> str:
        query, key, value = (net.input(1, 2 * n, size, 64) for size in (rows, keys, keys))
        flipped = net.call("transpose", input=key, options={"permutation": [0, 1, 3, 2]})
        return net.product(net.call("softmax", input=net.product(query, flipped), axis=3), value)

    return [attend(32 * n - 2, 32 * n - 2), attend(1, 160 * n - 2)]


PROBES: dict[str, Callable[[_Net, int], list[str]]] = {
    "dense layer": _layer,
    "tall product": _tall_product,
    "deep product": _deep_product,
    "matrix-vector": _vector,
    "4-bit matrix-vector": _four_bit_vector,
    "4-bit product": _four_bit_prompt,
    "convolution": _convolutions,
    "grouped convolution": _grouped,
    "depthwise and pooling": _depthwise,
    "element-wise": _element_wise,
    "reduction": _reductions,
    "softmax and norm": _rows,
    "attention": _attention,
}


def probe(name: str, scale: int) -> Workload:
    """Build a built-in workload, with expected outputs from the NumPy reference."""
    net = _Net()
    graph = net.builder.finish(PROBES[name](net, scale))
    workload = Workload(name, graph, {}, TOLERANCE)
    workload.expected = evaluate(graph, workload.checked_feeds)
    return workload
