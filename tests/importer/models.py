"""Running ONNX models in tests, here and in ONNX Runtime."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import safetensors.numpy
from onnx import helper, numpy_helper

from webnn_server.app.graph.bundle import read_bundle, write_bundle
from webnn_server.app.graph.overrides import inputs_among
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.model import convert_model

BINARY = "application/octet-stream"
AGREEMENT = 1e-4  # of the largest output


def from_text(text, opset=22, **constants):
    """A model from a graph in ONNX's text syntax."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in constants.items())
    return model


def one_node(op_type, *inputs, opset=22, outputs=1, **attributes):
    """A model and its feeds. An array is a runtime input, a list a constant, and None is absent."""
    names = ["" if x is None else f"x{at}" for at, x in enumerate(inputs)]
    given = dict(zip(names, inputs, strict=True))
    feeds = {name: x for name, x in given.items() if isinstance(x, np.ndarray)}
    constants = {name: np.array(x) for name, x in given.items() if isinstance(x, list)}
    results = [f"y{at}" for at in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, **attributes)],
        op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [
            numpy_helper.from_array(x.astype("f4") if x.dtype.kind == "f" else x, name)
            for name, x in constants.items()
        ],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def opened(model, *shapes):
    """With names for sizes of its first inputs. In a shape, None leaves a size as it is."""
    for info, shape in zip(model.graph.input, shapes, strict=False):
        for size, name in zip(info.type.tensor_type.shape.dim, shape, strict=False):
            if name:
                size.dim_param = name
    return model


def noise(*shape, dtype=np.float32):
    generator = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        return generator.standard_normal(shape).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)


def imported(model, sets=(), results=(), /, float64_as_float32=False, **dimensions):
    """The graph that a server would read from the model's bundle."""
    choices = replace(Choices.read((), sets, results), dimensions=dimensions)
    choices = replace(choices, float64_as_float32=float64_as_float32)
    return read_bundle(b"".join(write_bundle(convert_model(model, choices, {}))))


def computed(engine, graph, arrays):
    """Without an engine, the NumPy reference computes, and no shader need be compiled."""
    feeds = {
        name: Tensor(descriptor.data_type, np.asarray(arrays[name], descriptor.data_type.numpy))
        for name, descriptor in inputs_among(graph, arrays).items()
    }
    results = engine.compute_once(graph, feeds) if engine else evaluate(graph, feeds)
    return {name: tensor.array for name, tensor in results.items()}


def upload(client, bundle):
    with bundle.open("rb") as file:
        reply = client.post("/v1/graphs", content=file, headers={"Content-Type": BINARY})
    assert reply.status_code == 201, reply.text
    return reply.json()["id"]


def served(client, graph_id, arrays):
    reply = client.post(
        f"/v1/graphs/{graph_id}/compute",
        content=safetensors.numpy.save(arrays),
        headers={"Content-Type": BINARY, "Accept": BINARY},
    )
    assert reply.status_code == 200, reply.text
    return safetensors.numpy.load(reply.content)


def onnxruntime_of(model, fuses=True):
    """A function from the model's inputs to its outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not fuses:  # some fusions quantize the activations too
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda arrays: dict(zip(names, session.run(names, arrays), strict=True))


def in_onnxruntime(model, arrays, fuses=True):
    return onnxruntime_of(model, fuses)(arrays)


def difference(actual, expected):
    """The largest difference in any output, as a share of that output's largest value."""
    assert {n: x.shape for n, x in actual.items()} == {n: x.shape for n, x in expected.items()}
    shares = [
        abs(actual[name] - x.astype(float)).max() / (abs(x.astype(float)).max() or 1)
        for name, x in expected.items()
        if x.size
    ]
    return np.max(shares, initial=0)
