"""Generated ONNX models with seeded random weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from webnn_server.ops.tensor import Array

CONTRIB = "com.microsoft"
PICTURES = "batch_size", 3, "height", "width"
# MobileNetV2's stages: expansion, channels, repeats, stride.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


@dataclass
class Network:
    """The last node's result is the output."""

    feeds: dict[str, Array] = field(default_factory=dict)
    _nodes: list[onnx.NodeProto] = field(default_factory=list)
    _weights: list[onnx.TensorProto] = field(default_factory=list)
    _opset: int = 20
    _random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def input(self, *shape: int) -> str:
        name = f"input{len(self.feeds)}"
        self.feeds[name] = self._random.standard_normal(shape, np.float32)
        return name

    def initializer(self, array: Array) -> str:
        self._weights.append(numpy_helper.from_array(array, f"weight{len(self._weights)}"))
        return self._weights[-1].name

    def constant(self, value: Any) -> str:
        return self.initializer(np.asarray(value, np.float32))

    def weight(self, *shape: int, scale: float = 1) -> str:
        return self.constant(self._random.standard_normal(shape, np.float32) * scale)

    def int4(self, *shape: int) -> str:
        name, data = f"weight{len(self._weights)}", self._random.bytes(math.prod(shape) // 2)
        self._weights.append(helper.make_tensor(name, onnx.TensorProto.INT4, shape, data, raw=True))
        self._opset = 21
        return name

    def node(self, operator: str, *inputs: str, also: Sequence[str] = (), **attributes: Any) -> str:
        """Add a node, and return its first output. `also` names its further outputs."""
        name: str = attributes.get("name", f"node{len(self._nodes)}")
        self._nodes.append(helper.make_node(operator, inputs, [name, *also], **attributes))
        return name

    def conv(
        self, x: str, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
    ) -> str:
        shape = (outputs, inputs // groups, size, size)
        filters = self.weight(*shape, scale=math.sqrt(2 / math.prod(shape[1:])))
        bias = self.weight(outputs, scale=0.1)
        return self.node(
            "Conv", x, filters, bias, pads=[size // 2] * 4, strides=[stride] * 2, group=groups
        )

    def model(self, open_shape: Sequence[int | str] = ()) -> onnx.ModelProto:
        """`open_shape` is declared in place of the input's own."""
        inputs = [
            helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, open_shape or x.shape)
            for n, x in self.feeds.items()
        ]
        return onnx.shape_inference.infer_shapes(
            self.model_with(inputs, self._nodes[-1].output[:1])
        )

    def model_with(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[str]
    ) -> onnx.ModelProto:
        results = [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None) for x in outputs]
        graph = helper.make_graph(self._nodes, "benchmark", inputs, results, self._weights)
        versions = {"": self._opset} | {node.domain: 1 for node in self._nodes if node.domain}
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def matmul(net: Network, rows: int, depth: int, columns: int) -> None:
    net.node("MatMul", net.input(rows, depth), net.input(depth, columns))


def matrix_vector(net: Network, depth: int, columns: int) -> None:
    net.node("MatMul", net.input(1, depth), net.weight(depth, columns))


def four_bit_matrix_vector(net: Network, depth: int, columns: int) -> None:
    scales = net.weight(depth // 32, columns, scale=0.1)
    weight = net.node("DequantizeLinear", net.int4(depth, columns), scales, axis=0, block_size=32)
    net.node("MatMul", net.input(1, depth), weight)


def convolution(
    net: Network, inputs: int, outputs: int, image: int, size: int, groups: int = 1
) -> None:
    net.conv(net.input(1, inputs, image, image), inputs, outputs, size, groups=groups)


def softmax(net: Network, *shape: int) -> None:
    net.node("Softmax", net.input(*shape))


def layer_normalization(net: Network, rows: int, width: int) -> None:
    net.node("LayerNormalization", net.input(rows, width), net.weight(width), net.weight(width))


def negation(net: Network) -> None:
    net.node("Neg", net.input(4))


def add(net: Network, count: int) -> None:
    net.node("Add", net.input(count), net.input(count))


def chain(net: Network, rows: int, width: int) -> None:
    """tanh(max(sigmoid(s) * s, -0.1) - x), where s = x * scale + shift."""
    x = net.input(rows, width)
    s = net.node("Add", net.node("Mul", x, net.weight(width)), net.weight(width))
    gated = net.node("Max", net.node("Mul", net.node("Sigmoid", s), s), net.constant(-0.1))
    net.node("Tanh", net.node("Sub", gated, x))


def mobilenet(net: Network, image: int, spare: int = 0) -> None:
    """Every layer has `spare` channels fewer than MobileNetV2's, as a pruned network may."""
    low, high = net.constant(0), net.constant(6)

    def relu6(x: str) -> str:
        return net.node("Clip", x, low, high)

    channels = 32 - spare
    x = relu6(net.conv(net.input(1, 3, image, image), 3, channels, 3, stride=2))
    for expansion, usual, repeats, first_stride in _STAGES:
        for stride in (first_stride, *[1] * (repeats - 1)):
            wide, outputs = (channels + spare) * expansion - spare, usual - spare
            y = relu6(net.conv(x, channels, wide, 1)) if expansion > 1 else x
            y = net.conv(relu6(net.conv(y, wide, wide, 3, stride, groups=wide)), wide, outputs, 1)
            x, channels = (
                net.node("Add", x, y) if stride == 1 and channels == outputs else y,
                outputs,
            )
    pooled = net.node("GlobalAveragePool", relu6(net.conv(x, channels, 1280, 1)))
    net.node(
        "Gemm",
        net.node("Flatten", pooled),
        net.weight(1000, 1280, scale=0.03),
        net.weight(1000),
        transB=1,
    )
