"""Running ONNX models in tests, here and in ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime

from app.graph.bundle import read_bundle, write_bundle
from app.graph.tensors import Tensor
from app.importer.model import convert_model


def imported(model, **dimensions):
    """The graph that a server would read from the model's bundle."""
    return read_bundle(b"".join(write_bundle(convert_model(model, dimensions, Path()))))


def computed(engine, graph, arrays):
    feeds = {
        name: Tensor(descriptor.data_type, np.asarray(arrays[name], descriptor.data_type.numpy))
        for name, descriptor in graph.inputs.items()
    }
    return {name: tensor.array for name, tensor in engine.compute_once(graph, feeds).items()}
