"""Whole models, over HTTP, and the examples that use them."""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnxruntime import quantization

from benchmarks.models import MINILM, MODELS, minilm
from tests.importer.families.text import SENTENCES, cosines_to_float, embeddings, padded, tokenized
from tests.importer.models import (
    AGREEMENT,
    difference,
    from_text,
    in_onnxruntime,
    noise,
    onnxruntime_of,
    served,
    upload,
)
from tests.outside import unavailable
from webnn_server.app.cli.import_model import import_model

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def vocabulary():
    """MiniLM's. Every test that downloads asks for it first."""
    try:
        return hf_hub_download(MINILM, "vocab.txt")
    except OSError as error:
        unavailable(f"needs models from the Hugging Face Hub: {error}")


def bundled(path, dimensions, folder):
    import_model(path, folder / "bundle", [f"{name}={n}" for name, n in dimensions.items()])
    return folder / "bundle"


def run_example(name, server, *arguments):
    command = [sys.executable, EXAMPLES / name, "--url", server.url, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return [line.strip().split("  ") for line in result.stdout.splitlines()]


def network(kind="float"):
    """A stem, a depthwise residual block with a squeeze, an upsampling and a classifier."""
    shapes = {"stem": (8, 3, 3, 3), "deep": (8, 1, 3, 3), "point": (8, 8, 1, 1), "head": (5, 8)}
    weights = {name: noise(*shape) / 3 for name, shape in shapes.items()}
    weights |= {"bias": noise(8), "spread": abs(noise(8)) + 1}
    return from_text(
        f"""g ({kind}[batch,3,17,17] image) => ({kind}[batch,5] scores) {{
            a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, stem, bias)
            b = BatchNormalization(a, spread, bias, bias, spread)
            c = Relu(b)
            d = MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1> (c)
            e = Conv <group = 8, auto_pad = "SAME_UPPER"> (d, deep)
            f = GlobalAveragePool(e)
            g = Conv(f, point)
            h = Sigmoid(g)
            i = Mul(e, h)
            j = Add(i, d)
            twice = Constant <value = float[4] {{1, 1, 2, 2}}> ()
            k = Resize <mode = "nearest"> (j, "", twice)
            l = ReduceMean <axes = [2, 3], keepdims = 0> (k)
            scores = Gemm <transB = 1> (l, head)
        }}""",
        opset=13,
        **{name: x.astype("f4" if kind == "float" else "f2") for name, x in weights.items()},
    )


def network_difference(client, path, image, fuses=True):
    graph_id = upload(client, bundled(path, {"batch": 2}, path.parent))
    inputs = {"image": image}
    return difference(served(client, graph_id, inputs), in_onnxruntime(path, inputs, fuses))


# ONNX Runtime rounds to float16 only at the end, and WebNN after each operator.
@pytest.mark.parametrize(("kind", "within"), [("float", AGREEMENT), ("float16", 4 * 2**-10)])
def test_a_convolutional_network(client, tmp_path, kind, within):
    onnx.save(network(kind), tmp_path / "model.onnx")
    image = noise(2, 3, 17, 17, dtype="f4" if kind == "float" else "f2")
    assert network_difference(client, tmp_path / "model.onnx", image) <= within


def test_the_network_as_onnx_runtime_quantizes_it(client, tmp_path):
    image = noise(2, 3, 17, 17)

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"image": image}])

        def get_next(self):
            return next(self.batches, None)

    onnx.save(network(), tmp_path / "float.onnx")
    path = tmp_path / "model.onnx"
    quantization.quantize_static(tmp_path / "float.onnx", path, Calibration(), per_channel=True)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(path).graph.node}
    # On x86 without VNNI, ONNX Runtime's fused 8-bit products saturate.
    assert network_difference(client, path, image, fuses=False) <= 1 / 127  # one step of the output


def assert_the_readmes_call_by_name_gives_what_it_shows(client, graph_id):
    readme = (EXAMPLES.parent / "README.md").read_text()
    call = r"--model (\w+)=.*?localhost:8000(\S+).*?-d '(.*?)'\n# (.*?)…"
    name, route, body, shown = re.search(call, readme, re.DOTALL).groups()
    client.put(f"/v1/names/{name}", json={"id": graph_id})
    assert client.post(route, content=body).text.startswith(shown)


def test_minilm_in_a_padded_batch_and_the_similarity_example(server, vocabulary, tmp_path):
    model = MODELS["minilm_padded"]()
    bundle = bundled(model.path, {}, tmp_path)
    graph_id = upload(server.client, bundle)
    actual = served(server.client, graph_id, model.inputs)
    assert difference(actual, in_onnxruntime(model.path, model.inputs)) <= AGREEMENT
    assert_the_readmes_call_by_name_gives_what_it_shows(server.client, graph_id)

    sentences = SENTENCES[:3]
    inputs = padded(tokenized(sentences))
    first, *others = embeddings(in_onnxruntime(model.path, inputs), inputs)
    lines = run_example("similarity.py", server, *sentences)
    assert lines[0][1] == sentences[1]
    expected = dict(zip(sentences[1:], others @ first, strict=True))
    assert {text: float(score) for score, text in lines} == pytest.approx(expected, abs=1e-3)


def test_quantized_minilm_is_as_close_to_float_as_in_onnx_runtime(client, vocabulary, tmp_path):
    path = minilm(file="model_quantized").path
    graph_id = upload(client, bundled(path, {}, tmp_path))
    ours, theirs = cosines_to_float(
        padded(tokenized(SENTENCES)), partial(served, client, graph_id), onnxruntime_of(path)
    )
    assert ours > max(theirs - 0.005, 0.98)


@pytest.mark.usefixtures("vocabulary")
def test_resnet_in_the_classification_example(server, tmp_path):
    model = MODELS["resnet18"]()
    labels = Path(hf_hub_download("google/vit-base-patch16-224", "config.json"))
    rows, columns = np.indices((224, 300))
    picture = np.stack([rows, columns // 16 % 2 * 255, rows * columns // 300], 2).astype(np.uint8)
    (tmp_path / "a.ppm").write_bytes(b"P6\n# stripes\n300 224\n255\n" + picture.tobytes())
    bundle = bundled(model.path, {}, tmp_path)
    lines = run_example("classify.py", server, bundle, tmp_path / "a.ppm")

    mean, deviation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    middle = ((picture[:, 38:262] / 255 - mean) / deviation).transpose(2, 0, 1)
    [logits] = in_onnxruntime(model.path, {"pixel_values": middle[None].astype("f4")})["logits"]
    names, percents = json.loads(labels.read_text())["id2label"], 100 * np.exp(logits)
    expected = {names[str(i)]: percents[i] / np.exp(logits).sum() for i in np.argsort(-logits)[:5]}
    assert {name: float(share[:-1]) for share, name in lines} == pytest.approx(expected, abs=0.06)
