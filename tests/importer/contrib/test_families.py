"""Small models in the forms of `families.variants`, on the device."""

import numpy as np
import pytest
from onnx import helper
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from tests.importer.contrib.nodes import drawn
from tests.importer.contrib.test_attention import angles
from tests.importer.contrib.test_quantized import scales
from tests.importer.families.variants import FLOAT16_AGREEMENT, generation
from tests.importer.models import (
    AGREEMENT,
    computed,
    difference,
    from_text,
    imported,
    onnxruntime_of,
)


def with_contrib(text, opset, **constants):
    model = from_text(text, opset, **constants)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def in_blocks(name, depth, width):
    return {
        name: drawn(width, depth // 32, 16, dtype="u1"),
        f"{name}_s": scales(width, depth // 32),
    }


def product(x, name, depth, width):
    options = f"K = {depth}, N = {width}, bits = 4, block_size = 32"
    return f"com.microsoft.MatMulNBits <{options}> ({x}, {name}, {name}_s)"


def fused_encoder():
    """As the transformer optimizer writes BERT, with one product in 4 bits."""
    text = f"""g (int64[batch,tokens] ids, int64[batch,tokens] attention_mask)
        => (float[batch,tokens,32] states) {{
        short = Cast <to = 6> (ids)  mask = Cast <to = 6> (attention_mask)
        x, lengths = com.microsoft.EmbedLayerNormalization
            (short, "", words, places, "", gamma, beta, mask)
        mixed = com.microsoft.Attention <num_heads = 2> (x, qkv, qkv_bias, lengths)
        y = com.microsoft.SkipLayerNormalization(mixed, x, gamma, beta, beta)
        wide = MatMul(y, up)  curved = com.microsoft.FastGelu(wide, up_bias)
        states = {product("curved", "down", 64, 32)}
    }}"""
    shapes = {"words": (50, 32), "places": (20, 32), "gamma": (32,), "beta": (32,)}
    shapes |= {"qkv": (32, 96), "qkv_bias": (96,), "up": (32, 64), "up_bias": (64,)}
    weights = {name: drawn(*shape, seed=len(name)) / 3 for name, shape in shapes.items()}
    return with_contrib(text, 11, **weights, **in_blocks("down", 64, 32))


def in_codes(model):
    quantizer = MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, block_size=64)
    quantizer.process()
    assert "MatMulBnb4" in {node.op_type for node in quantizer.model.nodes()}
    return quantizer.model.model


def in_float16(model):
    halved = OnnxModel(convert_float_to_float16(model, keep_io_types=True))
    halved.topological_sort()
    return halved.model


def texts(*lengths):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    return {"ids": drawn(*mask.shape, dtype="i8") % 50, "attention_mask": mask}


@pytest.mark.parametrize(
    ("tool", "within"), [(in_codes, AGREEMENT), (in_float16, FLOAT16_AGREEMENT)]
)
def test_a_fused_encoder(engine, tool, within):
    model = tool(fused_encoder())
    graph, theirs = imported(model), onnxruntime_of(model)
    for arrays in texts(7, 3, 1), texts(20, 11):
        assert difference(computed(engine, graph, arrays), theirs(arrays)) <= within


def language_model():
    """One layer as onnxruntime-genai writes Llama, with the embedding tied to the head."""
    cache = "float[batch,1,past,size]"
    text = f"""g (int64[batch,new] input_ids, int64[batch,total] attention_mask,
        {cache} "past_key_values.0.key", {cache} "past_key_values.0.value")
        => (logits, "present.0.key", "present.0.value") {{
        counts = ReduceSum <keepdims = 0> (attention_mask, one)  ends = Sub(counts, one)
        lasts = Cast <to = 6> (ends)
        sizes = Shape(attention_mask)  length = Gather(sizes, second)  most = Cast <to = 6> (length)
        table = Reshape(head, rows)
        x = com.microsoft.GatherBlockQuantized <block_size = 32> (table, input_ids, head_s)
        a = SimplifiedLayerNormalization(x, gamma)  packed = {product("a", "qkv", 32, 64)}
        mixed, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1, do_rotary = 1>
            (packed, "", "", "past_key_values.0.key", "past_key_values.0.value",
             lasts, most, cos, sin)
        b = com.microsoft.SkipSimplifiedLayerNormalization(x, mixed, gamma)
        logits = {product("b", "head", 32, 300)}
    }}"""
    cos, sin = angles(32, 8)
    numbers = {"one": np.array([1]), "second": np.array(1), "rows": np.array([300, 16])}
    weights = in_blocks("qkv", 32, 64) | in_blocks("head", 32, 300)
    return with_contrib(text, 21, **numbers, **weights, gamma=drawn(32), cos=cos, sin=sin)


def test_a_language_model_generates(engine):
    model = language_model()
    graph, theirs = imported(model), onnxruntime_of(model)
    names = "past_key_values.0.key", "past_key_values.0.value"
    empty_cache = dict.fromkeys(names, np.zeros((1, 1, 0, 16), np.float32))

    def ours(arrays):
        return computed(engine, graph, arrays)

    for actual, expected in generation(ours, theirs, np.array([[5, 299, 0, 17]]), empty_cache, 3):
        assert difference(actual, expected) <= AGREEMENT


def test_a_tied_embedding_is_one_constant():
    shapes = [tensor.array.shape for tensor in imported(language_model()).constants.values()]
    assert shapes.count((300, 1, 32)) == 1
