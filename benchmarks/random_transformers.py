"""Transformers with random weights, spelled as the usual exporters spell them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from benchmarks.synthetic import CONTRIB, Network
from webnn_server.ops.tensor import Array

_BLOCK = 32  # weights that share a scale
_POSITIONS = 8192
_PARTS = "key", "value"


@dataclass(frozen=True)
class Llama:
    """The dimensions of a decoder with 4-bit weights, whose embedding is also its last product."""

    layers: int
    heads: int
    key_heads: int
    inner: int
    vocabulary: int
    head_size: int = 64

    def feeds(self, tokens: int, cached: int) -> dict[str, Array]:
        random = np.random.default_rng(0)
        past = random.standard_normal((1, self.key_heads, cached, self.head_size), np.float32)
        return {
            "input_ids": random.integers(0, self.vocabulary, (1, tokens)),
            "attention_mask": np.ones((1, cached + tokens), np.int64),
            **{f"past.{layer}.{part}": past for layer in range(self.layers) for part in _PARTS},
        }

    def model(self) -> onnx.ModelProto:
        net, width = Network(), self.heads * self.head_size
        random, outputs = np.random.default_rng(0), ["logits"]

        def quantized(depth: int, columns: int) -> tuple[str, str]:
            blocks = columns, depth // _BLOCK
            codes = np.frombuffer(random.bytes(columns * depth // 2), np.uint8)
            scales = net.weight(*blocks, scale=0.2 / depth**0.5)
            return net.initializer(codes.reshape(*blocks, _BLOCK // 2)), scales

        def dense(x: str, depth: int, columns: int, weight: tuple[str, ...] = ()) -> str:
            sizes: dict[str, Any] = {"K": depth, "N": columns, "bits": 4, "block_size": _BLOCK}
            weight = weight or quantized(depth, columns)
            return net.node("MatMulNBits", x, *weight, domain=CONTRIB, **sizes)

        def norm(x: str) -> str:
            return net.node("SimplifiedLayerNormalization", x, net.weight(width), epsilon=1e-5)

        one = net.initializer(np.array([1]))
        seen = net.node("Sub", net.node("ReduceSum", "attention_mask", one, keepdims=0), one)
        total = net.node(
            "Gather", net.node("Shape", "attention_mask"), net.initializer(np.array(1))
        )
        lengths = [net.node("Cast", x, to=TensorProto.INT32) for x in (seen, total)]
        angles = np.outer(range(_POSITIONS), np.geomspace(1, 1e-4, self.head_size // 2))
        rotary = net.constant(np.cos(angles)), net.constant(np.sin(angles))
        heads = {"num_heads": self.heads, "kv_num_heads": self.key_heads, "do_rotary": 1}
        codes, scales = embedding = quantized(width, self.vocabulary)
        table = net.node("Reshape", codes, net.initializer(np.array([self.vocabulary, -1])))
        x = net.node(
            "GatherBlockQuantized", table, "input_ids", scales, domain=CONTRIB, block_size=_BLOCK
        )
        for layer in range(self.layers):
            packed = dense(norm(x), width, width + 2 * self.key_heads * self.head_size)
            past = [f"past.{layer}.{part}" for part in _PARTS]
            outputs += (present := [f"present.{layer}.{part}" for part in _PARTS])
            operands = packed, "", "", *past, *lengths, *rotary
            mixed = net.node(
                "GroupQueryAttention", *operands, also=present, domain=CONTRIB, **heads
            )
            x = net.node("Add", x, dense(mixed, width, width))
            normed = norm(x)
            gate, up = dense(normed, width, self.inner), dense(normed, width, self.inner)
            hidden = net.node("Mul", net.node("Mul", gate, net.node("Sigmoid", gate)), up)
            x = net.node("Add", x, dense(hidden, self.inner, width))
        net.node("Identity", dense(norm(x), width, self.vocabulary, embedding), name="logits")

        declare = helper.make_tensor_value_info
        cache = "batch", self.key_heads, "cached", self.head_size
        inputs = [
            declare("input_ids", TensorProto.INT64, ["batch", "tokens"]),
            declare("attention_mask", TensorProto.INT64, ["batch", "total"]),
            *(declare(x.replace("present", "past"), TensorProto.FLOAT, cache) for x in outputs[1:]),
        ]
        return net.model_with(inputs, outputs)


SMOLLM2_135M = Llama(layers=30, heads=9, key_heads=3, inner=1536, vocabulary=49152)
LLAMA_1B = Llama(layers=16, heads=32, key_heads=8, inner=8192, vocabulary=128256)


def encoder(net: Network, tokens: int, layers: int = 6, heads: int = 12, head: int = 32) -> None:
    """Add the layers of a BERT encoder, by default with MiniLM's dimensions."""
    width = heads * head

    def dense(x: str, depth: int = width, columns: int = width) -> str:
        product = net.node("MatMul", x, net.weight(depth, columns, scale=depth**-0.5))
        return net.node("Add", product, net.weight(columns, scale=0.1))

    def reshaped(x: str, *rest: int) -> str:
        return net.node("Reshape", x, net.initializer(np.array([1, tokens, *rest])))

    def by_heads(x: str, *order: int) -> str:
        return net.node("Transpose", reshaped(dense(x), heads, head), perm=order)

    def residual(x: str, y: str) -> str:
        scale, bias = net.weight(width), net.weight(width)
        return net.node("LayerNormalization", net.node("Add", x, y), scale, bias)

    x = net.input(1, tokens, width)
    for _ in range(layers):
        scores = net.node("MatMul", by_heads(x, 0, 2, 1, 3), by_heads(x, 0, 2, 3, 1))
        shares = net.node("Softmax", net.node("Mul", scores, net.constant(head**-0.5)))
        mixed = net.node("MatMul", shares, by_heads(x, 0, 2, 1, 3))
        x = residual(x, dense(reshaped(net.node("Transpose", mixed, perm=[0, 2, 1, 3]), width)))
        x = residual(x, dense(net.node("Gelu", dense(x, width, 4 * width)), 4 * width, width))
