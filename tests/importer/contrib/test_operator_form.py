"""What ONNX Runtime's quantizer writes, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from tests.importer.contrib.nodes import SIZES, Fed, Node, drawn
from tests.importer.models import computed, from_text, imported, in_onnxruntime, noise, one_node

f32 = np.float32


def nodes(dtype):
    """Each operator, with scales at which its results neither tie nor all saturate."""

    def levels(*shape, scale=0.0213, zero=3):
        return Fed(*shape, dtype=dtype), f32(scale), np.array(zero + middle, dtype)

    middle = 128 * (dtype == "uint8")
    out = f32(0.0317), np.array(middle - 9, dtype)
    rows, image = levels("batch", "tokens", 6), levels("batch", 4, "tokens", 7)
    pixels = levels("batch", "tokens", 7, 4)
    other, shares = levels("tokens", 1, scale=0.0171, zero=-20), (f32(1 / 256), out[1] - 119)
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 2]}
    weights = drawn(5, 6, dtype="int8") // 2, abs(drawn(5)) / 200, np.zeros(5, "int8")
    kernel = drawn(5, 4, 3, 2, dtype="int8") // 2, *weights[1:]
    bias = drawn(5, dtype="int8").astype("int32") * 9
    yield Node("QLinearAdd", *rows, *other, *out)
    yield Node("QLinearAdd", *rows, *other, f32(0.0417))
    yield Node("QLinearMul", *rows, *other, *out)
    yield Node("QLinearSigmoid", *rows, *shares)
    yield Node("QLinearLeakyRelu", *rows, *out, alpha=0.2)
    yield Node("QLinearSoftmax", *rows, *shares, opset=13)
    yield Node("QLinearSoftmax", *rows, *shares, opset=13, axis=1)
    yield Node("QLinearSoftmax", *rows, *shares, opset=11, axis=1)
    yield Node("QLinearWhere", Fed(6, dtype=bool, values=range(2)), *rows, *other, *out)
    yield Node("QLinearConcat", *out, *rows, *levels("batch", "tokens", 2, scale=0.05), axis=-1)
    yield Node("QLinearGlobalAveragePool", *image, *out)
    yield Node("QLinearGlobalAveragePool", *pixels, *out, channels_last=1)
    yield Node("QLinearAveragePool", *image, *out, **window)
    yield Node("QLinearAveragePool", *image, *out, **window, count_include_pad=1)
    overhanging = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 0], "strides": [2, 2], "ceil_mode": 1}
    yield Node("QLinearAveragePool", *image, *out, **overhanging, count_include_pad=1)
    yield Node("QLinearAveragePool", *pixels, *out, **window, ceil_mode=1, channels_last=1)
    yield Node("QLinearAveragePool", *rows, *out, kernel_shape=[3], auto_pad="SAME_UPPER")
    yield Node("NhwcMaxPool", pixels[0], **window)
    yield Node("QLinearConv", *pixels, *kernel, *out, bias, **window, channels_last=1)
    yield Node("QGemm", *levels("batch", 6), *weights, bias, *out, transB=1, alpha=0.7)
    yield Node("QGemm", *levels(5, "batch"), weights[0], f32(0.01), np.int8(2), transA=1)
    yield Node("DequantizeLinear", rows[0], abs(drawn(6)), drawn(6, dtype=dtype), axis=2)
    yield Node("QuantizeLinear", Fed("batch", 6), f32(1e-4), np.int16(-7))


@pytest.mark.parametrize(
    "node", [*nodes("uint8"), *nodes("int8")], ids=lambda node: node.model.graph.name
)
def test_each_operator_gives_onnx_runtimes_levels(node):
    node.check(within=1e-6)


@pytest.mark.parametrize("by_column", [False, True])
def test_quantized_attention(by_column):
    shape = (24,) * by_column
    weights = drawn(8, 24, dtype="int8") // 2
    x, mask = Fed("batch", "tokens", 8, dtype="uint8"), Fed("batch", dtype="i4", values=range(1, 2))
    scales = f32(0.01), abs(drawn(*shape)) / 99
    for given in (mask, np.uint8(120), drawn(*shape, dtype="int8") // 16), ():
        node = Node("QAttention", x, weights, drawn(24), *scales, *given, num_heads=2)
        node.check(SIZES)


@pytest.mark.parametrize("has_segments", [False, True])
def test_quantized_embeddings(has_segments):
    def given(items):
        return [x if has_segments or at != 2 else None for at, x in enumerate(items)]

    ids, segments, mask = (
        Fed("batch", "tokens", dtype="i4", values=range(*span)) for span in ((9,), (2,), (1, 2))
    )
    shapes = (9, 8), (6, 8), (2, 8), (8,), (8,)
    tables = given(drawn(*shape, dtype="uint8", seed=at) for at, shape in enumerate(shapes))
    scales, zeros = given(f32([1, 2, 3, 4, 5]) / 99), given(np.uint8([99, 128, 7, 100, 140]))
    inputs = ids, segments if has_segments else None, *tables, mask, *scales, *zeros
    Node("QEmbedLayerNormalization", *inputs, outputs="ym", epsilon=1e-5).check()


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self._feeds = iter([{"x": noise(4, 3, 8, 8)}])

    def get_next(self):
        return next(self._feeds, None)


@pytest.mark.parametrize(
    ("form", "kind"), [("QOperator", "QUInt8"), ("QDQ", "QUInt16"), ("QDQ", "QInt16")]
)
def test_a_network_as_the_quantizer_writes_it(engine, tmp_path, form, kind):
    model = from_text(
        """g (float[n,3,8,8] x) => (float[n,5] y) {
            c = Conv <pads = [1, 1, 1, 1]> (x, w, b)  leaky = LeakyRelu(c)  gate = Sigmoid(c)
            gated = Mul(leaky, gate)  sum = Add(gated, c)  both = Concat <axis = 1> (sum, gate)
            mean = AveragePool <kernel_shape = [3, 3]> (both)
            most = MaxPool <kernel_shape = [2, 2]> (mean)  pooled = GlobalAveragePool(most)
            flat = Flatten(pooled)  logits = Gemm <transB = 1> (flat, v, u)  y = Softmax(logits)
        }""",
        17,
        w=noise(4, 3, 3, 3) / 4,
        b=noise(4),
        v=noise(5, 8) / 3,
        u=noise(5),
    )
    del model.opset_import[1]
    quantization.quantize_static(
        model,
        tmp_path / "model.onnx",
        Samples(),
        quantization.QuantFormat[form],
        per_channel=True,
        activation_type=quantization.QuantType[kind],
        weight_type=quantization.QuantType[kind],
    )
    model, feeds = onnx.load(tmp_path / "model.onnx"), {"x": noise(2, 3, 8, 8)}
    assert ("QLinearAdd" in {node.op_type for node in model.graph.node}) == (form == "QOperator")
    y = computed(engine, imported(model), feeds)["y"]
    level = 2.0 ** -(16 if "16" in kind else 8)
    np.testing.assert_allclose(y, in_onnxruntime(model, feeds, fuses=False)["y"], atol=2 * level)


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("image", "kernel", "attributes"),
    [
        ((2, 3, 40, 37), (4, 3, 17, 18), {"strides": [9, 5], "pads": [3, 0, 1, 2]}),
        ((1, 2, 1300), (4, 1, 601), {"dilations": [2], "group": 2, "strides": [33]}),
        ((1, 1, 5, 300), (2, 1, 2, 290), {"auto_pad": "SAME_LOWER", "strides": [2, 70]}),
        ((1, 2, 5, 18, 18), (2, 2, 2, 17, 17), {"dilations": [2, 1, 1]}),
    ],
)
def test_an_integer_convolution_is_exact_with_any_window(image, kernel, attributes, is_constant):
    x, weights = (noise(*shape, dtype=np.uint8) | 0xF1 for shape in (image, kernel))
    model, feeds = one_node("ConvInteger", x, weights, np.array(2, np.uint8), **attributes)
    if is_constant:
        model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop("x1"), "x1"))
        del model.graph.input[1]
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "height"
    expected = in_onnxruntime(model, feeds)["y0"]
    assert expected.max() > 2**24
    np.testing.assert_array_equal(computed(None, imported(model), feeds)["y0"], expected)
