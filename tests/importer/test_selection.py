"""Sorting, selecting, scattering and bits, against ONNX Runtime or NumPy."""

import numpy as np
import pytest

from tests.importer.models import (
    computed,
    difference,
    from_text,
    imported,
    in_onnxruntime,
    noise,
    one_node,
    opened,
)


def check(model, *trials, within=0):
    """Imported once, for each of these feeds."""
    graph = imported(model)
    for feeds in trials:
        assert difference(computed(None, graph, feeds), in_onnxruntime(model, feeds)) <= within


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_breaks_ties_by_place(k, largest):
    model, _ = one_node("TopK", noise(2, 4, 3), [k], outputs=2, axis=1, largest=largest)
    check(opened(model, ["a", "b"]), *({"x0": noise(2, n, 3).round()} for n in (3, 70)))


def test_top_k_of_at_most_the_open_length():
    model = from_text("""
        g (float[n] x) => (float[k] values, int64[k] places) {
            most = Constant<value_ints = [5]>()
            length = Shape(x)
            k = Min(most, length)
            values, places = TopK(x, k)
        }""")
    check(model, {"x": noise(3)}, {"x": noise(9)})


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4)])
def test_non_zero(shape):
    check(*one_node("NonZero", np.asarray(noise(*shape) < 1)))


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatters_combine_repeated_places(reduction):
    x, places = noise(4, 5), noise(9, 5, dtype=np.int64) % 8 - 4
    for op_type, indices, updates in (
        ("ScatterElements", places, noise(9, 5)),
        ("ScatterElements", places[:, :3], noise(9, 3)),
        ("ScatterND", places[:, :1], noise(9, 5)),
        ("ScatterND", places[:, :2], noise(9)),
    ):
        model, feeds = one_node(op_type, x, indices.copy(), updates, reduction=reduction)
        check(opened(model, ["slots"], ["n"], ["n"]), feeds, within=1e-6)


def test_whole_rows_are_added_as_pytorch_exports_it():
    model = from_text("""
        g (float[m, 5] x, int64[n, 1] rows, float[n, 5] updates) => (float[m, 5] y) {
            shape = Shape(updates)
            places = Expand(rows, shape)
            y = ScatterElements<reduction = "add">(x, places, updates)
        }""")
    rows = noise(9, 1, dtype=np.int64) % 4
    check(model, {"x": noise(4, 5), "rows": rows, "updates": noise(9, 5)}, within=1e-6)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_bits_over_the_whole_range_of_a_type(dtype):
    a, b = noise(2, 200, dtype=dtype)
    amounts = (np.arange(200) % 70 - 2).astype(dtype)
    for op_type, inputs, options, expected in (
        ("BitwiseAnd", (a, b), {}, a & b),
        ("BitwiseOr", (a, b), {}, a | b),
        ("BitwiseXor", (a, b), {}, a ^ b),
        ("BitwiseNot", (a,), {}, ~a),
        ("BitShift", (a, amounts), {"direction": "LEFT"}, a << amounts),
        ("BitShift", (a, amounts), {"direction": "RIGHT"}, a >> amounts),
    ):
        model, feeds = one_node(op_type, *inputs, opset=29, **options)
        np.testing.assert_array_equal(computed(None, imported(model), feeds)["y0"], expected)


@pytest.mark.parametrize(("op_type", "exact"), [("Asin", np.arcsin), ("Acos", np.arccos)])
def test_inverse_sines_keep_their_digits_at_the_ends(op_type, exact):
    ends = [0, 1e-30, 1 - 2**-24, 1, 1 + 2**-23, np.inf, np.nan]
    x = np.array([*ends, *np.negative(ends), *np.linspace(-1, 1, 999)], np.float32)
    model, feeds = one_node(op_type, x)
    with np.errstate(invalid="ignore"):
        expected = exact(x.astype(float))
    np.testing.assert_allclose(computed(None, imported(model), feeds)["y0"], expected, rtol=3e-7)
