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
from webnn_server.app.errors import InvalidError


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


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_compress_by_a_condition_that_may_be_short_or_constant(axis):
    x, flags = noise(4, 5), np.array([True, False, True])
    model, feeds = one_node("Compress", x, flags, axis=axis)
    check(opened(model, ["a", "b"], ["n"]), feeds, {"x0": x, "x1": np.zeros(4, bool)})
    check(*one_node("Compress", x, flags.tolist(), axis=axis))


def test_a_detectors_last_steps_on_the_device(engine):
    model = from_text("""
        g (float[1, 6, h, w] image, float[1, n, 4] boxes, float[1, 1, n] scores) => (best, crops) {
            most = Constant<value_ints = [20]>()
            column = Constant<value_int = 2>()
            zero = Constant<value_int = 0>()
            overlap = Constant<value_floats = [0.3]>()
            least = Constant<value_floats = [0.5]>()
            chosen = NonMaxSuppression(boxes, scores, most, overlap, least)
            places = Gather<axis = 1>(chosen, column)
            images = Gather<axis = 1>(chosen, zero)
            every = Gather(boxes, zero)
            best = Gather(every, places)
            crops = RoiAlign<output_height = 2, output_width = 2>(image, best, images)
        }""", opset=16)  # fmt: skip
    graph, boxes = imported(model), np.sort(abs(noise(1, 200, 4)) * 6)
    for scores in noise(1, 1, 200), noise(1, 1, 200) - 9:  # the second finds nothing
        feeds = {"image": noise(1, 6, 9, 11), "boxes": boxes, "scores": scores}
        assert difference(computed(engine, graph, feeds), in_onnxruntime(model, feeds)) < 1e-5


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


@pytest.mark.parametrize(("op_type", "updates"), [("GatherND", ()), ("ScatterND", (noise(3),))])
def test_an_open_number_of_coordinates_asks_for_its_size(op_type, updates):
    model, _ = one_node(op_type, noise(4, 5), np.zeros((3, 2), int), *updates)
    with pytest.raises(InvalidError, match="--dim depth=SIZE"):
        imported(opened(model, [], [None, "depth"]))


def test_whole_rows_are_added_as_pytorch_exports_it():
    model = from_text("""
        g (float[m, 5] x, int64[n, 1] rows, float[n, 5] updates) => (float[m, 5] y) {
            shape = Shape(updates)
            places = Expand(rows, shape)
            y = ScatterElements<reduction = "add">(x, places, updates)
        }""")
    rows = noise(9, 1, dtype=np.int64) % 4
    check(model, {"x": noise(4, 5), "rows": rows, "updates": noise(9, 5)}, within=1e-6)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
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
