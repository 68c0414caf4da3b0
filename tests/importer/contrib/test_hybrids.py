"""LFM2, LFM2-MoE and Qwen3.5, and the operators that give them a state in place of a cache."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.hybrid_models import Config, empty_states, language_model, next_states, text_inputs
from tests.importer.contrib.nodes import SIZES, Fed, Node, drawn
from tests.importer.contrib.test_attention import angles
from tests.importer.families.variants import FLOAT16_AGREEMENT
from tests.importer.models import AGREEMENT, computed, difference, imported, onnxruntime_of
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.tensors import Tensor

LFM2, QWEN = Config(("conv", "attention")), Config(("delta", "attention"))
MODELS = {
    "LFM2": LFM2,
    "LFM2-MoE": replace(LFM2, experts=8),
    "Qwen3.5": QWEN,
    "Qwen3.5 in float16": replace(QWEN, dtype="float16"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_prompt_and_16_steps(engine, name):
    """Each side keeps its own states."""
    config, earlier = MODELS[name], 0
    within = AGREEMENT if config.dtype == "float32" else FLOAT16_AGREEMENT
    model = language_model(config)
    graph, theirs = imported(model), onnxruntime_of(model)
    ids, states = drawn(1, 21, dtype="u1").astype(np.int64), [empty_states(model)] * 2
    held = engine.hold(graph)
    for _ in range(17):
        text = text_inputs(config, ids, earlier)
        feeds = {
            key: Tensor(graph.inputs[key].data_type, x) for key, x in (text | states[0]).items()
        }
        actual = {key: x.array for key, x in engine.compute(held, feeds).items()}
        expected = theirs(text | states[1])
        assert difference(actual, expected) <= within
        states = [next_states(outputs, states[0]) for outputs in (actual, expected)]
        ids, earlier = expected["logits"][:, -1:].argmax(2), earlier + ids.size
    engine.release(held).result()


def linear_attention(rule="gated_delta", heads=(2, 2, 2), factors=1, rates=None, **attributes):
    """`heads` are those of the queries, the keys and the values."""
    q, k, v = (Fed("batch", "tokens", n * size) for n, size in zip(heads, (6, 6, 5), strict=True))
    return Node(
        "LinearAttention",
        *(q, k, v, attributes.pop("past", Fed("batch", heads[2], 6, 5))),
        Fed("batch", "tokens", heads[2] * factors) if "gated" in rule else None,
        Fed("batch", "tokens", rates or heads[2]) if "delta" in rule else None,
        outputs="ys",
        **{"q_num_heads": heads[0], "kv_num_heads": heads[2], "update_rule": rule} | attributes,
    )


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(
    "options",
    [
        {"past": None, "scale": 0.3, "chunk_size": 2},
        {"heads": (6, 2, 2), "factors": 6},
        {"heads": (2, 2, 4), "rates": 1},
        {"heads": (4, 1, 2)},
    ],
)
def test_linear_attention(rule, options):
    linear_attention(rule, **options).check([*SIZES, {"batch": 2, "tokens": 0}])


def test_a_state_must_be_of_its_batch():
    node = linear_attention(past=Fed("other", 2, 6, 5))
    with pytest.raises(InvalidError, match="axis 0 of past_state is 1; it must be 2"):
        computed(None, imported(node.model), node.feeds(SIZES[0] | {"other": 1}))


def convolution(taps=3, has_past=True, dilation=1, channels=None, **attributes):
    """With `channels`, they are the last axes."""

    def fed(length):
        return Fed("batch", length, *channels) if channels else Fed("batch", 6, length)

    past = fed((taps - 1) * dilation) if has_past else None
    given = fed("tokens"), drawn(6, 1, taps), drawn(6) if has_past else None, past
    layout = {"dilation": dilation, "channels_last": bool(channels)}
    return Node("CausalConvWithState", *given, outputs="ys", **layout, **attributes)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"taps": 1, "has_past": False},
        {"taps": 4, "has_past": False, "activation": "silu"},
        {"dilation": 3, "activation": "swish"},
        {"channels": (2, 3), "dilation": 2},
    ],
)
def test_a_causal_convolution(options):
    convolution(**options).check()


def test_the_gates_and_the_gated_norm():
    x = Fed("batch", "tokens", 12)
    Node("LinearAttentionGate", x, drawn(12), drawn(12, seed=1), x, outputs="yb").check()
    Node("LinearAttentionGate", x, drawn(12), drawn(12, seed=1)).check()
    Node("GatedRMSNorm", x, drawn(4), x).check()
    Node("GatedRMSNorm", x, drawn(12), x, activation="sigmoid", epsilon=0.5).check()


def rotary(x=None, half=8, places=range(9), **attributes):
    ids = Fed(3, "batch", "tokens", dtype="i8", values=places)
    given = x or Fed("batch", "tokens", 32), ids, *angles(9, half)
    return Node(
        "MRotaryEmbedding", *given, **{"mrope_section": [4, 3, 1], "num_heads": 2} | attributes
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mrope_layout": 1, "scale": 1.5},
        {"mrope_layout": 1, "mrope_section": [0, 2, 6], "interleaved": 1},
        {"x": Fed("batch", 3, "tokens", 16), "num_heads": 0},
        {"half": 4, "rotary_embedding_dim": 8, "mrope_section": [2, 1, 1]},
    ],
)
def test_a_rotation_by_three_positions(options):
    rotary(**options).check()


def test_a_position_past_the_tables_refuses_the_call():
    node = rotary(places=range(9, 10))
    with pytest.raises(InvalidError, match="a position is 9"):
        computed(None, imported(node.model), node.feeds(SIZES[0]))


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (linear_attention(state_window=2), "state_window is not supported"),
        (linear_attention("linear", update_rule="gated"), "needs the input decay"),
        (linear_attention(heads=(3, 2, 2)), "do not make groups"),
        (linear_attention(factors=2), "decay has shape"),
        (convolution(ndim=2), "ndim is 2"),
        (convolution(activation="relu"), "no activation"),
        (rotary(mrope_section=[4, 4, 4]), "add up to 8"),
    ],
)
def test_refusals(node, reason):
    node.check_refused(reason)
