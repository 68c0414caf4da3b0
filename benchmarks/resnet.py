"""timm's ResNet-18 as an ONNX model, written from its weights so that it needs no PyTorch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.synthetic import PICTURES
from webnn_server.ops.tensor import Array


def random_weights() -> dict[str, Array]:
    """Make up weights with the names and shapes of timm's."""
    random, weights = np.random.default_rng(0), {}

    def add(name: str, norm: str, outputs: int, inputs: int, size: int) -> None:
        filters = random.standard_normal((outputs, inputs, size, size), np.float32)
        weights[f"{name}.weight"] = filters * filters[0].size ** -0.5
        for part in "weight", "bias", "running_mean", "running_var":
            weights[f"{norm}.{part}"] = random.uniform(0.5, 1, outputs).astype(np.float32)

    add("conv1", "bn1", channels := 64, 3, 7)
    for layer, index in ((layer, index) for layer in range(1, 5) for index in range(2)):
        block, inputs, channels = f"layer{layer}.{index}", channels, 32 << layer
        add(f"{block}.conv1", f"{block}.bn1", channels, inputs, 3)
        add(f"{block}.conv2", f"{block}.bn2", channels, channels, 3)
        if inputs != channels:
            add(f"{block}.downsample.0", f"{block}.downsample.1", channels, inputs, 1)
    last = random.standard_normal((1000, channels + 1), np.float32)
    return weights | {"fc.weight": last[:, 1:], "fc.bias": last[:, 0]}


def resnet18_model(weights: Mapping[str, Array]) -> onnx.ModelProto:
    """Batch normalization is folded into the convolutions, as PyTorch's exporter does."""
    nodes: list[onnx.NodeProto] = []
    constants: dict[str, Array] = {name: weights[name] for name in ("fc.weight", "fc.bias")}

    def node(op_type: str, name: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def convolve(x: str, name: str, norm: str, stride: int = 1) -> str:
        gain = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + 1e-5) ** 0.5
        kernel = constants[f"{name}.weight"] = weights[f"{name}.weight"] * gain[:, None, None, None]
        constants[f"{name}.bias"] = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        geometry = {"strides": [stride] * 2, "pads": [kernel.shape[2] // 2] * 4}
        return node("Conv", name, x, f"{name}.weight", f"{name}.bias", **geometry)

    x = node("Relu", "act1", convolve("pixel_values", "conv1", "bn1", stride=2))
    x = node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{index}" for layer in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = node("Relu", f"{block}.act1", convolve(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2")
        if stride == 2:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = node("Relu", f"{block}.act2", node("Add", f"{block}.add", y, x))
    x = node("Flatten", "flatten", node("GlobalAveragePool", "pool", x))
    node("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)

    float32 = onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("pixel_values", float32, PICTURES)],
        [helper.make_tensor_value_info("logits", float32, ["batch_size", 1000])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
