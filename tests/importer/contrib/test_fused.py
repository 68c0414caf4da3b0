"""Norms, activations, and products and convolutions that have been merged with others."""

import itertools

import numpy as np
import pytest
from onnx.defs import get_schema
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from pydantic.alias_generators import to_snake

from tests.importer.contrib.nodes import HALF, Fed, Node, drawn
from webnn_server.app.importer.table import CONTRIB

X = Fed("batch", "tokens", 8)
GAMMA, BETA, BIAS = (drawn(8, seed=seed) for seed in range(3))


@pytest.mark.parametrize(
    "node",
    [
        Node("Gelu", X),
        Node("BiasGelu", X, BIAS),
        Node("FastGelu", X),
        Node("FastGelu", X, BIAS),
        Node("QuickGelu", X),
        Node("QuickGelu", X, alpha=1.0),
    ],
)
def test_activations(node):
    node.check()


@pytest.mark.parametrize("axis", [-1, 2, 1])
def test_norms(axis):
    x, shape = Fed("batch", 3, 8), (3, 8)[-1 if axis != 1 else 0 :]
    scale, bias, options = drawn(*shape), drawn(*shape, seed=1), {"axis": axis, "epsilon": 0.1}
    Node("LayerNormalization", x, scale, bias, outputs="ymd", **options).check()
    Node("LayerNormalization", x, scale, axis=axis).check()
    Node("SimplifiedLayerNormalization", x, scale, outputs="yd", **options).check()


@pytest.mark.parametrize("skip", [X, Fed(1, "tokens", 8), Fed("tokens", 8)])
def test_norms_of_sums(skip):
    Node("SkipLayerNormalization", X, skip, GAMMA).check()
    Node("SkipLayerNormalization", X, skip, GAMMA, BETA, BIAS, outputs="ymds", epsilon=0.1).check()
    Node("SkipSimplifiedLayerNormalization", X, skip, GAMMA, outputs="y--s").check()
    Node("SkipSimplifiedLayerNormalization", X, skip, GAMMA, BIAS, outputs="ymds").check()


def test_float16_norms_take_values_whose_squares_it_cannot_hold(engine):
    x = Fed("batch", "tokens", 8, dtype="f2", values=range(-9000, 9000))
    for op_type in "SkipLayerNormalization", "SkipSimplifiedLayerNormalization":
        Node(op_type, x, x, GAMMA.astype("f2"), outputs="y--s").check(engine=engine, within=HALF)


@pytest.mark.parametrize(("has_segments", "has_mask", "has_places"), np.eye(4, 3))
def test_embeddings(has_segments, has_mask, has_places):
    def ids(count):
        return Fed("batch", "tokens", dtype="i4", values=range(count))

    def ones_first(batch, tokens):
        return np.arange(tokens) < tokens - np.arange(batch)[:, None]

    Node(
        "EmbedLayerNormalization",
        ids(11),
        ids(2) if has_segments else None,
        drawn(11, 8),
        drawn(7, 8),
        drawn(2, 8) if has_segments else None,
        GAMMA,
        BETA,
        Fed("batch", "tokens", dtype="i4", values=ones_first) if has_mask else None,
        ids(7) if has_places else None,
        outputs="yms",
    ).check()


@pytest.mark.parametrize("flags", list(itertools.product((0, 1), repeat=4)))
def test_products_with_transposes(flags):
    def factor(rows, columns, swaps, has_rows_first):
        rows, columns = (columns, rows) if swaps else (rows, columns)
        return Fed(rows, "batch", 2, columns) if has_rows_first else Fed("batch", 2, rows, columns)

    names = "transA", "transBatchA", "transB", "transBatchB"
    factors = factor("tokens", 4, *flags[:2]), factor(4, 6, *flags[2:])
    Node("FusedMatMul", *factors, alpha=0.3, **dict(zip(names, flags, strict=True))).check()


def test_products_of_vectors():
    Node("FusedMatMul", X, drawn(8), transB=1).check()
    Node("FusedMatMul", drawn(8), Fed("batch", 8, "tokens"), transA=1).check()


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("HardSwish", None),
        ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_convolutions(activation, parameters):
    x, weights = Fed("batch", 4, "tokens", 6), drawn(6, 2, 3, 3) / 4
    options = {"activation": activation, "activation_params": parameters, "group": 2}
    Node("FusedConv", x, weights, auto_pad="SAME_UPPER", strides=[2, 1], **options).check()
    addend = Fed("batch", 6, "tokens", 6)
    Node("FusedConv", x, weights, drawn(6), addend, pads=[1] * 4, **options).check()


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "Relu"},
        {"activation": "Softplus"},
        {"activation": "Softsign"},
        {"activation": "Elu", "activation_alpha": 0.7},
        {"activation": "HardSigmoid", "activation_alpha": 0.1, "activation_beta": 0.3},
    ],
)
def test_gemm(options):
    factors = Fed("tokens", 4), drawn(8, 4)
    Node("FusedGemm", *factors, BIAS, transB=1, alpha=0.5, beta=2.0, **options).check()


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (Node("Gelu", X, sharpness=2), "attribute sharpness is not supported"),
        (Node("Gelu", X, BIAS), "its input 1, .x1., is not supported"),
        (Node("Gelu", X, outputs="yz"), "only its first 1 of 2 outputs"),
        (Node("QuickGelu", X, alpha="2"), "attribute alpha has the wrong type"),
        (Node("FusedConv", X, drawn(2, 2, 1), strides=[1.0]), "strides has the wrong type"),
        (Node("FusedConv", X, drawn(2, 2)), "weights has 2 axes, not 3 or 4 or 5"),
        (Node("FusedConv", X, drawn(2, 2, 1), kernel_shape=[3]), "kernel_shape is not"),
        (Node("FusedConv", X, drawn(2, 2, 1), pads=[1]), "does not fit a window of 1 axes"),
        (Node("BiasGelu", X), "lacks its input bias"),
        (Node("BiasGelu", X, drawn(7)), "broadcast"),
        (Node("SimplifiedLayerNormalization", X, GAMMA, axis=3), "no axis 3"),
        (Node("SimplifiedLayerNormalization", X, GAMMA, stash_type=11), "stash_type"),
        (Node("FusedConv", X, drawn(2, 2, 1), activation="Mish"), "activation Mish"),
        (Node("FusedConv", X, drawn(2, 2, 1), activation="Clip"), "takes 2 parameters"),
        (Node("FusedConv", X, drawn(2, 2, 1), layout=1), "attribute layout is not supported"),
        (Node("FusedConv", X, drawn(2, 2, 1), auto_pad="MIRROR"), "auto_pad"),
        (Node("FusedGemm", Fed(2, 8), drawn(8, 2), activation_gamma=1.0), "activation_gamma"),
        (Node("QOrderedGelu", X), "com.microsoft.QOrderedGelu: this ONNX Runtime operator is not"),
    ],
)
def test_refusals(node, reason):
    node.check_refused(reason)


def test_no_converter_takes_more_than_onnx_runtime_defines():
    schemas = {
        ".".join(filter(None, (schema.domain, schema.name))): schema
        for schema in get_all_operator_schema()
        if schema.since_version == 1
    }
    for name, converter in CONTRIB.items():
        assert len(converter.input_names) <= len(schemas[name].inputs), name
        defined, standard = set(schemas[name].attributes), schemas[name].name
        if standard == "LinearAttention":  # one converter serves ONNX's own form too
            defined |= set(get_schema(standard).attributes)
        assert converter.attribute_names <= set(map(to_snake, defined)), name
