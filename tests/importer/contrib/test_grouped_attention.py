"""GroupQueryAttention."""

import numpy as np
import pytest

from tests.importer.contrib.nodes import HALF, Fed, Node, SizeOf, drawn
from tests.importer.contrib.test_attention import angles
from tests.importer.models import computed, difference, imported, in_onnxruntime
from webnn_server.app.errors import ServiceError

HEADS, GROUPS, SIZE = 4, 2, 16
_LATER_INPUTS = "cos sin places bias sink k_scale v_scale q_norm k_norm counts"


def call(tokens, lengths, past):
    """`lengths` are the sequences' after the call, and `past` is the length of the cache."""
    sizes = {"batch": len(lengths), "tokens": tokens, "past": past}
    return sizes | {"total": max(lengths), "lengths": lengths}


GROWING = [call(5, [5, 5], 0), call(1, [7], 6), call(3, [7], 4), call(1, [1], 0)]
FIXED = [call(5, [5, 5], 9), call(1, [7], 9), call(3, [7], 9), call(1, [9, 9], 9)]
PADDED = [call(5, [5, 2, 1], 0), call(4, [3, 4], 9), call(1, [3, 6], 5), call(1, [6, 1, 2], 9)]


def without_padding(tokens, lengths, counts=None, **others):
    return np.arange(tokens)[:, None] < np.array(counts or lengths)[:, None, None]


def attention(
    is_packed=False, has_past=True, dtype="f4", rotary=0, inputs=None, total=None, **attributes
):
    def heads(count):
        return Fed("batch", "tokens", count * SIZE, dtype=dtype)

    later = dict.fromkeys(_LATER_INPUTS.split()) | (inputs or {})
    if rotary:
        later["cos"], later["sin"] = (table.astype(dtype) for table in angles(12, rotary // 2))
    packed = heads(HEADS + 2 * GROUPS), None, None
    return Node(
        "GroupQueryAttention",
        *(packed if is_packed else map(heads, (HEADS, GROUPS, GROUPS))),
        *[Fed("batch", GROUPS, "past", SIZE, dtype=dtype) if has_past else None] * 2,
        Fed("batch", dtype="i4", values=lambda lengths, **_: np.array(lengths) - 1),
        total or SizeOf("total"),
        *later.values(),
        outputs="ykv",
        **{"num_heads": HEADS, "kv_num_heads": GROUPS, "do_rotary": bool(rotary)} | attributes,
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_packed": True, "rotary": SIZE},
        {"rotary": SIZE, "rotary_interleaved": 1, "scale": 0.1},
        {"local_window_size": 2, "softcap": 1.5},
        {"local_window_size": 1},
        {"smooth_softmax": 1},
        {"causal": 0},
        {"inputs": {"sink": drawn(HEADS)}},
        {"inputs": {"bias": Fed("batch", 1, "tokens", "total")}, "softcap": 2.0},
        {"inputs": {"bias": Fed(1, HEADS, "tokens", "total")}},
        {
            "inputs": {"places": Fed("batch", "tokens", dtype="i8", values=range(8))},
            "rotary": SIZE,
        },
    ],
)
def test_options(options):
    attention(**options).check(GROWING + FIXED + PADDED, specified=without_padding)


def borrowing(new, **attributes):
    """A layer with `new` keys and values of its own."""
    own = [Fed("batch", new, GROUPS * SIZE)] * 2
    cache = [Fed("batch", GROUPS, "past", SIZE)] * 2
    last = Fed("batch", dtype="i4", values=lambda lengths, **_: np.array(lengths) - 1)
    given = Fed("batch", "tokens", HEADS * SIZE), *own, *cache, last, SizeOf("total")
    heads = {"num_heads": HEADS, "kv_num_heads": GROUPS, "do_rotary": 1}
    tables = angles(12, SIZE // 2)
    return Node("GroupQueryAttention", *given, *tables, outputs="ykv", **heads, **attributes)


BORROWED = [call(5, [5, 5], 5), call(1, [7], 7), call(3, [7], 7), call(1, [7], 9)]
BORROWED += [call(5, [5, 2], 5), call(1, [3, 6], 6)]


@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 2}])
def test_a_layer_without_keys_borrows_its_cache(attributes):
    borrowing(0, **attributes).check(BORROWED, specified=without_padding)


def test_each_call_may_bring_keys_or_borrow():
    node = borrowing("new")
    calls = [x | {"new": 0} for x in BORROWED] + [x | {"new": x["tokens"]} for x in GROWING]
    node.check(calls, specified=without_padding)
    for sizes, reason in (
        (call(3, [7], 7) | {"new": 2}, "as many tokens as query, or none"),
        (call(3, [7], 4) | {"new": 0}, "total_sequence_length is 7"),
    ):
        with pytest.raises(ServiceError, match=reason):
            computed(None, imported(node.model), node.feeds(sizes))


def test_norms_of_queries_and_keys():
    """ONNX Runtime's CPU provider lacks them, so it is given normalised ones."""

    def normalised(name, weight, epsilon):
        x = node.feeds(sizes)[name].reshape(2, 5, -1, SIZE)
        return (x / np.sqrt((x * x).mean(3, keepdims=True) + epsilon) * weight).reshape(2, 5, -1)

    sizes, weights = GROWING[0], {"q_norm": drawn(SIZE), "k_norm": drawn(SIZE, seed=1)}
    node = attention(rotary=SIZE, inputs=weights, qk_norm_epsilon=0.1, k_norm_epsilon=0.5)
    plain = attention(rotary=SIZE)
    expected = in_onnxruntime(
        plain.model,
        plain.feeds(sizes)
        | {"x0": normalised("x0", weights["q_norm"], 0.1)}
        | {"x1": normalised("x1", weights["k_norm"], 0.5)},
    )
    assert difference(computed(None, imported(node.model), node.feeds(sizes)), expected) <= 1e-5


@pytest.mark.parametrize("shape", [(), (1,)])
def test_the_total_as_an_input_of_the_model(shape):
    total = Fed(*shape, dtype="i4", values=lambda total, **_: total)
    attention(rotary=SIZE, total=total).check(GROWING + FIXED)


def test_without_a_cache():
    attention(has_past=False, rotary=SIZE).check([GROWING[0], PADDED[0]])


def test_chunks_of_a_fixed_length():
    counts = Fed("batch", dtype="i4", values=lambda counts, **_: counts)
    calls = [call(3, [7, 2], 9) | {"counts": [3, 1]}, call(1, [4, 5], 9) | {"counts": [0, 1]}]
    attention(rotary=SIZE, inputs={"counts": counts}).check(calls, specified=without_padding)


def test_on_the_device(engine):
    total = Fed(dtype="i4", values=lambda total, **_: total)
    node = attention(rotary=SIZE, local_window_size=3, dtype="f2", total=total)
    node.check([PADDED[2], PADDED[3]], engine=engine, within=HALF)


@pytest.mark.parametrize("sizes", [call(1, [13], 12), call(3, [2], 0)])
def test_a_total_that_the_tables_or_the_tokens_do_not_fit_is_refused(sizes):
    node = attention(rotary=SIZE)
    graph = imported(node.model)
    with pytest.raises(ServiceError, match="total"):
        computed(None, graph, node.feeds(sizes))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"qk_output": 1}, "qk_output"),
        ({"sliding_window_cache": 1}, "sliding_window_cache"),
        ({"k_quant_type": "PER_TENSOR"}, "quantized cache"),
        ({"inputs": {"v_scale": drawn(1)}}, "quantized cache"),
        ({"do_rotary": 1}, "needs cos_cache"),
        ({"kv_num_heads": 3}, "do not make groups"),
        ({"causal": 0, "local_window_size": 2}, "must be causal"),
    ],
)
def test_refusals(options, reason):
    attention(**options).check_refused(reason)
