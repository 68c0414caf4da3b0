"""LFM2, LFM2-MoE and Qwen3.5 with random weights, as onnxruntime-genai's builder writes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from webnn_server.ops.tensor import Array

BLOCK = 32
_CONTRIB = "com.microsoft"


@dataclass(frozen=True)
class Config:
    """A model's layers and sizes. The defaults are tiny."""

    layers: tuple[str, ...]  # each is "conv", "delta" or "attention"
    hidden: int = 64
    inner: int = 96
    heads: int = 4
    head: int = 16
    experts: int = 0
    picks: int = 2
    vocabulary: int = 256
    dtype: str = "float32"

    @property
    def is_qwen(self) -> bool:
        return "delta" in self.layers


class Writer:
    """Collects the nodes of a model. Each method returns the names of its results."""

    def __init__(self, config: Config) -> None:
        self.config, self.dtype = config, np.dtype(config.dtype)
        self.graph = helper.make_graph([], "hybrid", [], [])
        self._random = np.random.default_rng(0)

    def input(self, name: str, *shape: int | str, dtype: Any = None) -> str:
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.graph.input.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def output(self, name: str, value: str) -> None:
        self.graph.node.append(helper.make_node("Identity", [value], [name]))
        self.graph.output.append(helper.make_empty_tensor_value_info(name))

    def _name(self, given: str | Array | list[int]) -> str:
        if isinstance(given, str):
            return given
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(given), name))
        return name

    def many(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        domain, _, operator = operator.rpartition(".")
        names = [f"node{len(self.graph.node)}.{at}" for at in range(count)]
        given = list(map(self._name, inputs))
        self.graph.node.append(
            helper.make_node(operator, given, names, domain=domain, **attributes)
        )
        return names

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(1, operator, *inputs, **attributes)[0]

    def finish(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", 22), helper.make_opsetid(_CONTRIB, 1)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=10)

    def noise(self, *shape: int, scale: float = 1, mean: float = 0) -> Array:
        return (self._random.standard_normal(shape, np.float32) * scale + mean).astype(self.dtype)

    def number(self, value: float) -> Array:
        return np.array(value, self.dtype)

    def quantized(self, *shape: int) -> tuple[Array, Array]:
        """Return the 4-bit levels of [..., output, input], and their scales."""
        *outer, depth = shape
        levels = self._random.integers(0, 256, (*outer, depth // 2), np.uint8)
        return levels, self.noise(*outer, depth // BLOCK, scale=0.2 / depth**0.5)

    def linear(self, x: str, depth: int, width: int) -> str:
        levels, scales = self.quantized(width, depth)
        weight = levels.reshape(width, -1, BLOCK // 2), scales
        return self.node(f"{_CONTRIB}.MatMulNBits", x, *weight, K=depth, N=width, block_size=BLOCK)

    def float_linear(self, x: str, width: int) -> str:
        hidden = self.config.hidden
        return self.node("MatMul", x, self.noise(hidden, width, scale=hidden**-0.5))

    def norm(self, x: str, width: int) -> str:
        return self.node("SimplifiedLayerNormalization", x, self.noise(width, scale=0.1, mean=1))

    def by_head(self, x: str, width: int, operator: str = "") -> str:
        """Normalise each head of [batch, token, width], by default with an RMS norm."""
        heads = self.node("Reshape", x, [0, -1, self.config.head])
        heads = self.node(operator, heads) if operator else self.norm(heads, self.config.head)
        return self.node("Reshape", heads, [0, -1, width])

    def causal(self, layer: int, x: str, channels: int, taps: int, activation: str) -> str:
        past = self.input(f"past.{layer}.conv", "batch", channels, taps - 1)
        given = x, self.noise(channels, 1, taps, scale=0.5), "", past
        y, state = self.many(2, f"{_CONTRIB}.CausalConvWithState", *given, activation=activation)
        self.output(f"present.{layer}.conv", state)
        return y

    def swapped(self, x: str) -> str:
        return self.node("Transpose", x, perm=[0, 2, 1])

    def conv(self, layer: int, x: str) -> str:
        """LFM2's gated short convolution."""
        hidden = self.config.hidden
        wide = self.swapped(self.linear(x, hidden, 3 * hidden))
        before, after, x = self.many(3, "Split", wide, [hidden] * 3, axis=1)
        y = self.causal(layer, self.node("Mul", before, x), hidden, 3, "none")
        return self.linear(self.swapped(self.node("Mul", after, y)), hidden, hidden)

    def delta(self, layer: int, x: str) -> str:
        """Qwen3.5's gated DeltaNet, with two heads of values for each of keys."""
        hidden, heads, head = self.config.hidden, self.config.heads, self.config.head
        values, keys = heads * head, heads * head // 2
        wide = self.swapped(self.linear(x, hidden, 2 * keys + values))
        wide = self.swapped(self.causal(layer, wide, 2 * keys + values, 4, "silu"))
        q, k, v = self.many(3, "Split", wide, [keys, keys, values], axis=-1)
        q, k = (self.by_head(each, keys, "LpNormalization") for each in (q, k))
        per_head = self.noise(heads).astype("f4"), -abs(self.noise(heads, scale=0.3)).astype("f4")
        a, b = self.float_linear(x, heads), self.float_linear(x, heads)
        y, state = self.many(
            2,
            f"{_CONTRIB}.LinearAttention",
            *(self.node("Mul", q, self.number(head**-0.5)), k, v),
            self.input(f"past.{layer}.recurrent", "batch", heads, head, head),
            *self.many(2, f"{_CONTRIB}.LinearAttentionGate", a, *per_head, b),
            q_num_heads=heads // 2,
            kv_num_heads=heads,
            scale=1.0,
        )
        self.output(f"present.{layer}.recurrent", state)
        gate = self.linear(x, hidden, values)
        y = self.node(f"{_CONTRIB}.GatedRMSNorm", y, self.noise(head, scale=0.1, mean=1), gate)
        return self.linear(y, values, hidden)

    def attention(self, layer: int, x: str) -> str:
        """Attention with normalised heads. Qwen3.5's has three positions a token, and a gate."""
        config, head = self.config, self.config.head
        width, groups = config.heads * head, config.heads // 2
        widths = [width, groups * head, groups * head]
        q, k, v = self.many(3, "Split", self.linear(x, config.hidden, sum(widths)), widths, axis=-1)
        q, k = self.by_head(q, width), self.by_head(k, groups * head)
        half = head // 4 if config.is_qwen else head // 2
        turns = np.arange(1024)[:, None] * 1e4 ** -np.linspace(0, 1, half)
        tables = [curve(turns).astype(self.dtype) for curve in (np.cos, np.sin)]
        if config.is_qwen:
            sections = [half - half // 3 * 2, half // 3, half // 3]
            form = {"rotary_embedding_dim": 2 * half, "mrope_section": sections, "mrope_layout": 1}
            rotary = f"{_CONTRIB}.MRotaryEmbedding"
            q = self.node(rotary, q, "position_ids", *tables, num_heads=config.heads, **form)
            k = self.node(rotary, k, "position_ids", *tables, num_heads=groups, **form)
        parts = f"{layer}.key", f"{layer}.value"
        last = self.node("Sub", self.node("ReduceSum", "attention_mask", [1], keepdims=0), [1])
        total = self.node("Gather", self.node("Shape", "attention_mask"), np.array(1))
        y, *presents = self.many(
            3,
            f"{_CONTRIB}.GroupQueryAttention",
            *(q, k, v),
            *(self.input(f"past_key_values.{x}", "batch", groups, "past", head) for x in parts),
            *(self.node("Cast", each, to=onnx.TensorProto.INT32) for each in (last, total)),
            *([] if config.is_qwen else tables),
            num_heads=config.heads,
            kv_num_heads=groups,
            do_rotary=not config.is_qwen,
        )
        for part, present in zip(parts, presents, strict=True):
            self.output(f"present.{part}", present)
        if config.is_qwen:
            y = self.node("Mul", y, self.node("Sigmoid", self.linear(x, config.hidden, width)))
        return self.linear(y, width, config.hidden)

    def dense(self, x: str) -> str:
        hidden, inner = self.config.hidden, self.config.inner
        gate, up = self.linear(x, hidden, inner), self.linear(x, hidden, inner)
        curved = self.node("Mul", gate, self.node("Sigmoid", gate))
        return self.linear(self.node("Mul", curved, up), inner, hidden)

    def mixture(self, x: str) -> str:
        """LFM2's experts. It picks by biased scores itself, and hides the others from QMoE."""
        config, experts = self.config, self.config.experts
        logits = self.node("Reshape", self.float_linear(x, experts), [-1, experts])
        scores = self.node("Sigmoid", logits)
        biased = self.node("Add", scores, self.noise(experts, scale=0.05))
        _, picks = self.many(2, "TopK", biased, [config.picks])
        logs = self.node("Log", self.node("GatherElements", scores, picks, axis=1))
        low = numpy_helper.from_array(self.number(-1e4).reshape(1))
        hidden = self.node("ConstantOfShape", self.node("Shape", scores), value=low)
        return self.node(
            f"{_CONTRIB}.QMoE",
            *(x, self.node("ScatterElements", hidden, picks, logs, axis=1)),
            *self.quantized(experts, 2 * config.inner, config.hidden),
            np.zeros((experts, 2 * config.inner), self.dtype),
            *self.quantized(experts, config.hidden, config.inner),
            np.zeros((experts, config.hidden), self.dtype),
            activation_type="swiglu",
            swiglu_fusion=1,
            block_size=BLOCK,
            k=config.picks,
            normalize_routing_weights=1,
        )


def language_model(config: Config) -> onnx.ModelProto:
    model, hidden = Writer(config), config.hidden
    ids = model.input("input_ids", "batch", "tokens", dtype="i8")
    model.input("attention_mask", "batch", "total", dtype="i8")
    if config.is_qwen:
        model.input("position_ids", 3, "batch", "tokens", dtype="i8")
    total = model.node("Gather", model.noise(config.vocabulary, hidden), ids)
    x = model.norm(total, hidden)
    for layer, kind in enumerate(config.layers):
        for is_mixer in True, False:
            feed_forward = model.mixture if config.experts else model.dense
            y = getattr(model, kind)(layer, x) if is_mixer else feed_forward(x)
            given = total, y, model.noise(hidden, scale=0.1, mean=1)
            x, _, _, total = model.many(4, f"{_CONTRIB}.SkipSimplifiedLayerNormalization", *given)
    model.output("logits", model.linear(x, hidden, config.vocabulary))
    return model.finish()


def empty_states(model: onnx.ModelProto, batch: int = 1) -> dict[str, Array]:
    """Return the caches and states with which a sequence starts."""
    sizes, states = {"batch": batch, "past": 0}, {}
    for info in (info for info in model.graph.input if info.name.startswith("past")):
        tensor = info.type.tensor_type
        shape = [sizes.get(size.dim_param, size.dim_value) for size in tensor.shape.dim]
        states[info.name] = np.zeros(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return states


def next_states(outputs: dict[str, Array], names: dict[str, Array]) -> dict[str, Array]:
    """Return the states among a call's outputs, under their names as inputs."""
    return {name: outputs[f"present.{name.partition('.')[2]}"] for name in names}


def text_inputs(config: Config, ids: Array, earlier: int) -> dict[str, Array]:
    """Return the inputs for tokens that follow `earlier` ones."""
    batch, tokens = ids.shape
    inputs = {"input_ids": ids, "attention_mask": np.ones((batch, earlier + tokens), np.int64)}
    places = np.tile(earlier + np.arange(tokens), (3, batch, 1))
    return inputs | ({"position_ids": places} if config.is_qwen else {})
