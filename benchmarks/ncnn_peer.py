"""ncnn's Vulkan back end in float32, as a second peer for convolutional networks.

Its converter needs PyTorch, so the few kinds of layer that the workloads have are written here.
Activations are fused into their convolutions, as ncnn's own optimizer does.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
import onnx
from onnx.numpy_helper import to_array

from benchmarks.contenders import Arrays, Compute, Job
from webnn_server.ops.tensor import Array

_FLOAT32_TAG = bytes(4)  # precedes a layer's weights, but not its bias
_ACTIVATION, _ACTIVATION_BOUNDS = 9, -23310
_RELU, _CLIP = 1, 3


@dataclass
class _Layer:
    """One line of a `.param` file. ncnn knows a layer's options by their numbers."""

    kind: str
    inputs: list[str]
    outputs: list[str]
    options: dict[int, object] = field(default_factory=dict)
    weights: bytes = b""

    def __str__(self) -> str:
        counts = len(self.inputs), len(self.outputs)
        options = (f"{number}={value}" for number, value in self.options.items())
        words = self.kind, self.outputs[0], *counts, *self.inputs, *self.outputs, *options
        return " ".join(map(str, words))


def _layer(node: onnx.NodeProto, constants: Mapping[str, Array]) -> _Layer:
    given: Any = {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}
    arrays = [constants[name] for name in node.input if name in constants]
    inputs = [name for name in node.input if name not in constants]
    weights = b"".join([_FLOAT32_TAG, *(array.tobytes() for array in arrays)]) if arrays else b""
    layer = _Layer("", inputs, list(node.output), weights=weights)
    match node.op_type:
        case "Conv":
            filters, groups = arrays[0], given.get("group", 1)
            window = {1: filters.shape[2], 3: given["strides"][0], 4: given["pads"][0]}
            layer.kind = "Convolution" if groups == 1 else "ConvolutionDepthWise"
            layer.options = {0: len(filters), **window, 5: 1, 6: filters.size, 7: groups}
        case "Gemm":
            layer.kind, layer.options = "InnerProduct", {0: len(arrays[0]), 1: 1, 2: arrays[0].size}
        case "MaxPool":
            window = {1: given["kernel_shape"][0], 2: given["strides"][0], 3: given["pads"][0]}
            layer.kind, layer.options = "Pooling", {0: 0, **window, 5: 1}
        case "GlobalAveragePool":
            layer.kind, layer.options = "Pooling", {0: 1, 4: 1}
        case "Add":
            layer.kind, layer.options = "BinaryOp", {0: 0}
        case other:
            layer.kind = {"Relu": "ReLU", "Flatten": "Flatten"}[other]
    return layer


def _fused_layers(graph: onnx.GraphProto) -> list[_Layer]:
    constants = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    layers = [_Layer("Input", [], [graph.input[0].name])]
    for node in graph.node:
        last = layers[-1]
        follows_convolution = last.kind.startswith("Conv") and last.outputs == node.input[:1]
        if not (follows_convolution and node.op_type in ("Relu", "Clip")):
            layers.append(_layer(node, constants))
            continue
        last.outputs = list(node.output)
        last.options[_ACTIVATION] = _RELU if node.op_type == "Relu" else _CLIP
        if bounds := [f"{constants[name]:e}" for name in node.input[1:]]:
            last.options[_ACTIVATION_BOUNDS] = ",".join([str(len(bounds)), *bounds])
    return layers


def _with_splits(layers: list[_Layer]) -> Iterator[_Layer]:
    """Give each reader of a value its own name for it, as ncnn requires."""
    readers = Counter(name for layer in layers for name in layer.inputs)
    unread: dict[str, list[str]] = {}
    for layer in layers:
        layer.inputs = [unread[name].pop() if name in unread else name for name in layer.inputs]
        yield layer
        if readers[name := layer.outputs[0]] > 1:
            unread[name] = [f"{name}/{reader}" for reader in range(readers[name])]
            yield _Layer("Split", [name], list(unread[name]))


def _load(graph: onnx.GraphProto) -> Any:
    layers = list(_with_splits(_fused_layers(graph)))
    counts = f"{len(layers)} {sum(len(layer.outputs) for layer in layers)}"
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.set_vulkan_device(0)
    with tempfile.TemporaryDirectory() as folder:
        text, weights = Path(folder, "net.param"), Path(folder, "net.bin")
        text.write_text("\n".join(["7767517", counts, *map(str, layers), ""]))
        weights.write_bytes(b"".join(layer.weights for layer in layers))
        if net.load_param(str(text)) or net.load_model(str(weights)):
            raise RuntimeError("ncnn could not load the network")
    if not net.opt.use_vulkan_compute:
        raise RuntimeError("ncnn found no Vulkan device")
    return net


def _build(job: Job) -> Compute:
    graph = onnx.load(job.onnx).graph
    net, source, result = _load(graph), graph.input[0].name, graph.output[0].name

    def compute(feeds: Arrays) -> Arrays:
        picture = feeds[source][0]  # ncnn has no batch axis
        with net.create_extractor() as extractor:
            extractor.input(source, ncnn.Mat(picture).clone())
            return {result: np.array(extractor.extract(result)[1])[None]}

    return compute


def vulkan() -> Callable[[Job], Compute]:
    return _build
