"""The types that WebNN lacks: rounded as the model says, stored narrow, and exact or refused."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.importer.models import (
    computed,
    from_text,
    imported,
    in_onnxruntime,
    noise,
    one_node,
    opened,
)
from webnn_server.app.errors import InvalidError

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT8 = [np.dtype(f"float8_{name}") for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")]
SMALLER = [np.dtype(name) for name in ("float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn")]
E8M0 = np.dtype("float8_e8m0fnu")
FLAG = "--float64-as-float32"

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def result(engine, model, feeds, **choices):
    [y] = computed(engine, imported(model, **choices), feeds).values()
    return y


def assert_same_floats(actual, expected):
    expected = expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected, strict=True)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def every_tie_and_its_neighbours():
    ties = np.arange(0, 2**32, 2**15, np.uint32)
    return np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", [BFLOAT16, *FLOAT8, *SMALLER], ids=str)
def test_a_cast_rounds_to_the_nearest_value_of_the_type(engine, dtype, saturate):
    x = every_tie_and_its_neighbours()
    x = x[~np.isnan(x)] if dtype in SMALLER else x  # these have no NaN
    model, feeds = one_node("Cast", x, opset=28, to=code(dtype), saturate=saturate)
    is_clamped = saturate and dtype in FLOAT8
    expected = numpy_helper.saturate_cast(x, dtype) if is_clamped else x.astype(dtype)
    assert_same_floats(result(engine, model, feeds), expected)


@pytest.mark.parametrize(
    ("round_mode", "saturate", "expected"),
    [
        ("up", 1, [2.0**-127, 2.0**-127, 2.0**-126, 1, 2, 2, 2.0**127, np.nan]),
        ("down", 1, [2.0**-127, 2.0**-127, 2.0**-127, 1, 1, 1, 2.0**127, np.nan]),
        ("nearest", 0, [np.nan, 2.0**-127, 2.0**-127, 1, 1, 2, np.nan, np.nan]),
    ],
)
def test_a_cast_to_powers_of_two(engine, round_mode, saturate, expected):
    x = np.float32([0, 2.0**-127, 1.25 * 2.0**-127, 1, 1.25, 1.5, np.inf, np.nan])
    model, feeds = one_node(
        "Cast", x, opset=25, to=code(E8M0), round_mode=round_mode, saturate=saturate
    )
    assert_same_floats(result(engine, model, feeds), np.array(expected))


@pytest.mark.parametrize(
    "dtype", [np.dtype("f4"), np.dtype("f2"), BFLOAT16, *FLOAT8, E8M0], ids=str
)
def test_bits_become_floats_and_back(engine, dtype):
    whole = np.dtype(f"i{dtype.itemsize}")
    bits = np.concatenate([np.arange(256).astype(whole), noise(5000, dtype=whole)])
    model = from_text(
        f"""g (int{8 * whole.itemsize}[n] x) => (y, z) {{
            y = BitCast <to = {code(dtype)}> (x)  z = BitCast <to = {code(whole)}> (y)
        }}""",
        26,
    )
    y, z = computed(engine, imported(model), {"x": bits}).values()
    assert_same_floats(y.astype(np.float32), bits.view(dtype))
    is_kept = ~np.isnan(y) | (dtype.itemsize > 1)  # an 8-bit NaN loses its payload
    np.testing.assert_array_equal(z[is_kept], bits[is_kept], strict=True)


def test_bfloat16_is_rounded_at_its_input_and_after_every_node(engine):
    model = from_text(
        """g (bfloat16[n] x) => (y) {
            square = Mul(x, x)  sum = Add(square, w)  turned = Identity(sum)  y = Sub(turned, x)
        }""",
        w=np.array(0.3, BFLOAT16),
    )
    x = noise(999).astype(BFLOAT16)
    expected = x * x + np.array(0.3, BFLOAT16) - x
    assert_same_floats(result(engine, model, {"x": noise(999)}), expected)


def test_onnx_runtimes_own_operators_keep_bfloat16_but_for_statistics():
    x, scale = noise(3, 8).astype(BFLOAT16), noise(8).astype(BFLOAT16)
    model, feeds = one_node("SimplifiedLayerNormalization", x, scale, outputs=2)
    y, inverse = computed(None, imported(model), feeds).values()
    exact = (x.astype(float) ** 2).mean(1, keepdims=True) + 1e-5
    np.testing.assert_allclose(inverse, exact**-0.5, rtol=1e-6)
    assert_same_floats(y, (x.astype(float) * exact**-0.5 * scale.astype(float)).astype(BFLOAT16))
    model, feeds = one_node("QuickGelu", x, domain="com.microsoft")
    y = result(None, model, feeds)
    assert_same_floats(y, y.astype(BFLOAT16))


@pytest.mark.parametrize("dtype", [BFLOAT16, FLOAT8[0], np.dtype("i2"), np.dtype("u2")], ids=str)
def test_a_weight_stays_narrow_on_the_device(engine, dtype):
    w = noise(512, 512, dtype=dtype) if dtype.kind in "iu" else noise(512, 512).astype(dtype)
    reading = "Cast <to = 1> (w)" if dtype == BFLOAT16 else "DequantizeLinear(w, scale)"
    model = from_text(
        f"g (float[1,512] x) => (y) {{ wide = {reading}  y = MatMul(x, wide) }}",
        w=w,
        scale=np.float32(1),
    )
    graph = imported(model)
    assert sum(x.descriptor.byte_length for x in graph.constants.values()) < 1.1 * w.nbytes
    expected = noise(1, 512) @ w.astype(float)
    y = computed(engine, graph, {"x": noise(1, 512)})["y"]
    np.testing.assert_allclose(y, expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("dtype", ["int16", "uint16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [((), ""), ((10,), "<axis = -1>"), ((6, 5), "<block_size = 2>"), ((6, 4), "<block_size = 3>")],
)
def test_quantizing_agrees_with_onnx_runtime(dtype, shape, attributes):
    is_float = dtype.startswith("float")
    model = from_text(
        f"""g (float[n,10] x) => (y) {{
            q = QuantizeLinear {attributes} (x, scale, zero)
            y = DequantizeLinear {attributes} (q, scale, zero)
        }}""",
        21,
        scale=np.asarray((abs(noise(*shape)) + 1) * (4e-3 if is_float else 4e-5)),
        zero=np.zeros(shape, dtype) if is_float else np.asarray(noise(*shape, dtype=dtype)),
    )
    feeds = {"x": noise(6, 10)}
    expected = in_onnxruntime(model, feeds, fuses=False)["y"]
    np.testing.assert_array_equal(result(None, model, feeds), expected)


def test_16_bit_integers_move_and_wrap():
    for dtype, port in ("int16", "int16"), ("uint16", "int32"):
        model = from_text(f"g ({dtype}[n,3] x) => (y) {{ t = Transpose(x)  y = Mul(t, t) }}")
        x = noise(4, 3, dtype=dtype)
        y = result(None, model, {"x": x})
        np.testing.assert_array_equal(y, (x.T * x.T).astype(port), strict=True)


# Each of these would come out otherwise if it were rounded to float32 first.
TABLE = np.array(
    [[2.0**24 + 1, 1 + 2.0**-11 + 2.0**-40], [3 - 2.0**-30, 1e-60], [-(2.0**40) - 1, 0]]
)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "bool"])
def test_float64_that_is_moved_and_cast_is_exact(either_engine, dtype):
    model = from_text(
        f"""g (int64[n] i, float[n,2] x) => (y) {{
            rows = Gather(table, i)  wide = Cast <to = 11> (x)  sizes = Shape(x)
            filled = ConstantOfShape <value = double[1] {{16777219}}> (sizes)
            joined = Concat <axis = 0> (rows, wide, filled)  turned = Transpose(joined)
            y = Cast <to = {code(dtype)}> (turned)
        }}""",
        table=TABLE,
    )
    i, x = np.array([2, 0, 1]), noise(3, 2) * 9
    expected = np.concatenate([TABLE[i], x, np.full((3, 2), 16777219)]).T.astype(dtype)
    np.testing.assert_array_equal(result(either_engine, model, {"i": i, "x": x}), expected)


def test_long_integers_keep_53_bits_through_float64(either_engine):
    model = from_text("g (int64[n] x) => (y) { d = Cast <to = 11> (x)  y = Cast <to = 7> (d) }")
    x = noise(620, dtype=np.int64) >> np.arange(620) % 62 + 1
    x[:4] = 2**53 + 1, 2**53 + 3, -(2**53) - 1, -(2**63)
    expected = x.astype(float).astype(np.int64)
    np.testing.assert_array_equal(result(either_engine, model, {"x": x}), expected)


@pytest.mark.parametrize(
    ("body", "formula"),
    [
        ("w = Cast <to = 11> (x)  s = Add(w, w)  y = Cast <to = 1> (s)", lambda x: 2 * x),
        ("y = Sqrt(d)", np.sqrt),
        ("y = Identity(d)", lambda x: x),
        ("y = Cast <to = 7> (d)", np.trunc),
        ("i = Cast <to = 7> (x)  y = Gather(tenths, i)", lambda x: np.trunc(x) / 10),
    ],
)
def test_what_float32_would_round_is_refused_with_the_flag_that_allows_it(body, formula):
    model = from_text(f"g (float[3] x, double[3] d) => (y) {{ {body} }}", tenths=np.arange(9) / 10)
    with pytest.raises(InvalidError, match=FLAG):
        imported(model)
    x = np.float32([1.5, 2, 7.25])
    y = result(None, model, {"x": x, "d": x}, float64_as_float32=True)
    np.testing.assert_allclose(y, formula(x), rtol=1e-7)


def test_a_part_of_a_float64_result_is_exact_or_refused():
    model, feeds = one_node("Cast", noise(3, 2), to=11)
    graph = imported(opened(model, ["n"]), [], ["y0[1:]"])
    np.testing.assert_array_equal(computed(None, graph, feeds)["y0"], noise(3, 2)[1:])
    model = from_text("g (int64[n] i) => (y) { y = Gather(table, i) }", table=TABLE)
    with pytest.raises(InvalidError, match=FLAG):
        imported(model, [], ["y[1:]"])


def test_carried_types_pass_through_loops_sequences_and_to_outputs(either_engine):
    model = from_text(
        """g (bfloat16[n] x, int64 count) => (x, y) {
            last, all = Loop (count, "", x) <body = b (int64 i, bool go, bfloat16[n] s) =>
                (bool go, bfloat16[n] t, bfloat16[n] t) { t = Mul(s, x) }>
            rows = SplitToSequence(all)  joined = ConcatFromSequence <axis = 0> (rows)
            y = Add(joined, last)
        }"""
    )
    x = noise(5).astype(BFLOAT16)
    outputs = computed(either_engine, imported(model), {"x": x, "count": 2})
    assert_same_floats(outputs["x"], x)
    assert_same_floats(outputs["y"], np.stack([x * x, x * x * x]) + x * x * x)


def test_a_float64_signal_without_its_last_axis_is_refused_too():
    model = from_text(
        'g (double[1,16] x) => (y) { y = STFT(x, step, "", step) }',
        step=np.array(4),
    )
    with pytest.raises(InvalidError, match=FLAG):
        imported(model)
