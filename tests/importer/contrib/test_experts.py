"""MoE, QMoE and GatedAdd."""

import numpy as np
import pytest
from onnx import numpy_helper

from tests.compiler.test_narrow_weights import each_target
from tests.importer.contrib.nodes import HALF, Fed, Node, drawn
from tests.importer.contrib.test_quantized import scales
from tests.importer.models import computed, difference, imported
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.errors import InvalidError

EXPERTS, HIDDEN, INNER = 5, 64, 96
SIZES = [{"tokens": count} for count in (1, 4, 30)]
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def weights(outputs, inputs, seed=0):
    return drawn(EXPERTS, outputs, inputs, seed=seed) / 8


def mixture(first=None, third=None, scores=None, k=2, **attributes):
    if first is None:
        first = weights(INNER * (2 if "swiglu_fusion" in attributes else 1), HIDDEN)
    layers = first, None, weights(HIDDEN, INNER), drawn(EXPERTS, HIDDEN), third
    inputs = Fed("tokens", HIDDEN), scores or Fed("tokens", EXPERTS)
    return Node("MoE", *inputs, *layers, k=k, **attributes)


def quantized(bits=4, block=0, zeros=False, dtype="f4", sizes=None, shares=None, **attributes):
    experts, hidden, inner = sizes or (EXPERTS, HIDDEN, INNER)
    layers, zero_points = [], []
    for outputs, inputs in (2 * inner, hidden), (hidden, inner):
        shape = (experts, outputs, inputs // block) if block else (experts, outputs)
        layers += [drawn(experts, outputs, inputs * bits // 8, dtype="u1")]
        layers += [(scales(*shape) / 2**bits).astype(dtype), drawn(experts, outputs, dtype=dtype)]
        packed = drawn(*shape[:-1], -(-shape[-1] * bits // 8), dtype="u1")
        zero_points += [packed if zeros else None]
    return Node(
        "QMoE",
        *(Fed(1, "tokens", hidden, dtype=dtype), Fed("tokens", experts, dtype=dtype)),
        *(*layers, None, None, None, *zero_points, None, shares),
        **{"k": 2, "expert_weight_bits": bits, **SWIGLU} | attributes,
        **({"block_size": block} if block else {}),
    )


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"activation_type": "gelu", "normalize_routing_weights": 1},
        {"activation_type": "silu", "k": EXPERTS},
        {"activation_type": "identity", "k": 1},
        {"scores": Fed("tokens", EXPERTS, values=range(2))},
        SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7},
    ],
)
def test_a_mixture(attributes):
    mixture(**attributes).check(SIZES)


def test_a_layer_may_have_a_width_of_its_own():
    widths = {"expert_weight_bits": 8, "fc1_expert_weight_bits": 4, "fc2_expert_weight_bits": 4}
    quantized(**widths).check(SIZES, like=quantized())


def test_the_forms_of_a_gate_that_the_cpu_provider_lacks_match_the_one_that_it_has():
    gate, up = weights(INNER, HIDDEN), weights(INNER, HIDDEN, seed=1)
    alternating = mixture(np.stack([gate, up], 2).reshape(EXPERTS, -1, HIDDEN), **SWIGLU)
    for node in (
        mixture(np.concatenate([gate, up], 1), activation_type="swiglu", swiglu_fusion=2),
        mixture(gate, up, activation_type="swiglu"),
        mixture(gate, up, activation_type="silu"),
    ):
        node.check(SIZES, like=alternating)


@pytest.mark.parametrize(
    ("activation", "formula"),
    [
        ("relu2", lambda h: np.maximum(h[:, :INNER], 0) ** 2),
        ("geglu", lambda h: tanh_gelu(h[:, ::2]) * h[:, 1::2]),
    ],
)
def test_activations_that_the_cpu_provider_lacks(activation, formula):
    first = weights(INNER * (1 + (activation == "geglu")), HIDDEN)
    node = mixture(
        first, k=1, activation_type=activation, swiglu_fusion=1, normalize_routing_weights=1
    )
    x, scores = (feeds := node.feeds(SIZES[1])).values()
    best = scores.argmax(1)
    inner = formula(np.einsum("th,tih->ti", x, first[best]))
    y = np.einsum("ti,thi->th", inner, weights(HIDDEN, INNER)[best]) + drawn(EXPERTS, HIDDEN)[best]
    assert difference(computed(None, imported(node.model), feeds), {"y": y}) <= 1e-5


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize(("bits", "block"), [(4, 0), (4, 16), (4, 32), (8, 0), (2, 32)])
def test_a_quantized_mixture(bits, block, zeros):
    quantized(bits, block, zeros).check(SIZES)


@pytest.mark.parametrize("zeros", [False, True])
def test_blocks_of_8_bits_match_their_floats(zeros):
    """For these, ONNX Runtime's QMoE rounds the activations."""
    node, layers = quantized(8, 32, zeros), []
    given = {x.name: numpy_helper.to_array(x) for x in node.model.graph.initializer}
    for at, zero_points in (2, "x11"), (5, "x12"):
        levels, factors, bias = (given[f"x{at + n}"] for n in range(3))
        zero = given[zero_points].repeat(32, 2) if zeros else 128
        layers += [(levels.astype("f4") - zero) * factors.repeat(32, 2), bias]
    inputs = Fed(1, "tokens", HIDDEN), Fed("tokens", EXPERTS)
    node.check(
        SIZES, like=Node("MoE", *inputs, *layers, k=2, normalize_routing_weights=1, **SWIGLU)
    )


@pytest.mark.parametrize("normalizes", [0, 1])
def test_shares_apart_from_the_scores(normalizes):
    shares = Fed("tokens", EXPERTS, values=range(-1, 4))
    quantized(shares=shares, normalize_routing_weights=normalizes).check(SIZES)


def test_float16_experts_on_the_device(either_engine):
    quantized(block=32, zeros=True, dtype="f2").check(SIZES[::2], engine=either_engine, within=HALF)


def plan_of(experts, tokens, target, **options):
    model = quantized(sizes=(experts, 512, 256), k=4, **options).model
    return compile_graph(imported(model), target, {"tokens": tokens}), model.ByteSize()


@each_target
def test_the_work_of_a_token_does_not_grow_with_the_experts(target):
    few, many = (plan_of(experts, 1, target, block=32)[0] for experts in (4, 32))
    assert len(many.steps) == len(few.steps)
    assert sum(step.work for step in many.steps) <= 1.05 * sum(step.work for step in few.steps)


@each_target
@pytest.mark.parametrize("tokens", [1, 24])
@pytest.mark.parametrize("options", [{"block": 32, "zeros": True, "dtype": "f2"}, {"bits": 8}])
def test_experts_stay_narrow(target, tokens, options):
    plan, file_bytes = plan_of(32, tokens, target, **options)
    assert plan.bytes_of("constant") + plan.bytes_of("intermediate") <= 1.2 * file_bytes
    products = [step.kernel for step in plan.steps if step.kernel.name.startswith("contract")]
    assert ["fn decode(" in kernel.source for kernel in products] == [True, True]


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (mixture(k=6), "k is 6, and there are 5 experts"),
        (mixture(use_sparse_mixer=1), "use_sparse_mixer is not supported"),
        (mixture(activation_type="tanh"), "no activation"),
        (mixture(weights(HIDDEN, INNER)), "laid out for the CUDA provider"),
        (mixture(weights(2 * INNER, HIDDEN), activation_type="swiglu"), "needs fc3"),
        (quantized(weights_prepacked=1), "laid out for CUDA"),
        (quantized(quant_type="fp4"), "it must be int"),
        (quantized(bits=3), "fc1 has 3 bits"),
        (quantized(block=64), "make no whole blocks"),
    ],
)
def test_refusals(node, reason):
    node.check_refused(reason)


def test_a_router_must_have_a_row_for_each_token():
    node = mixture(scores=Fed("rows", EXPERTS))
    with pytest.raises(InvalidError, match="router_probs is 1; it must be 3"):
        computed(None, imported(node.model), node.feeds({"tokens": 3, "rows": 1}))


def test_a_gated_sum():
    Node("GatedAdd", *[Fed("batch", "tokens", 6)] * 2, Fed("batch", "tokens", 1)).check()
