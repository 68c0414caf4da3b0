"""Arithmetic on shapes, with dimensions that each call sets."""

import itertools
from collections import Counter

import numpy as np
import pytest

from tests.importer.models import computed, difference, from_text, imported, noise, onnxruntime_of
from webnn_server.app.errors import InvalidError

# Every body below may use these. x is [a, b, 6], and y is [c].
PRELUDE = """
    a = Shape <end = 1> (x)
    b = Shape <start = 1, end = 2> (x)
    c = Shape(y)
    gap = Sub(b, c)
    scalar_b = Squeeze(b)
    scalar_c = Squeeze(c)
    scalar_gap = Squeeze(gap)
    float_b = Cast <to = 1> (scalar_b)
    image = Unsqueeze(x, zero)
"""
NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "minus": -1, "back": -2, "end": 2**63 - 1}
CONSTANTS = {name: np.array([number]) for name, number in NUMBERS.items()}
CONSTANTS |= {"step": np.array(2), "down": np.array(-1), "fraction": np.array(0.75, "f4")}
CONSTANTS |= {"table": noise(4, 6), "unit": noise(2)}


def model_of(body):
    inputs = "float[rows,columns,6] x, float[length] y"
    return from_text(f"g ({inputs}) => (z) {{ {PRELUDE} {body} }}", **CONSTANTS)


def feeds(rows, columns, length):
    return {"x": noise(rows, columns, 6), "y": noise(length)}


def joined(*parts):
    return f"s = Concat <axis = 0> ({', '.join(parts)})"


def resized(mode, transformation):
    attributes = f'mode = "{mode}", coordinate_transformation_mode = "{transformation}"'
    return f'{joined("one", "a", "c", "b")} z = Resize <{attributes}> (image, "", "", s)'


WITH_EMPTY = [
    "z = Shape(x)",
    "z = Size(x)",
    "z = Identity(b)",
    "z = Div(gap, two)",
    "z = Mod(gap, three)",
    "z = Mod <fmod = 1> (gap, three)",
    "z = Less(b, c)",
    "root = Sqrt(float_b) z = Mul(x, root)",
    "z = Range(scalar_c, scalar_b, step)",
    "z = Range(scalar_b, scalar_gap, down)",
    "z = Range(fraction, float_b, fraction)",
    f"{joined('c', 'two', 'b')} z = ConstantOfShape <value = int32[1] {{7}}> (s)",
    f"{joined('zero', 'b', 'two', 'three')} z = Reshape(x, s)",
    f"{joined('minus', 'three')} z = Reshape(x, s)",
    f"{joined('b', 'three', 'a', 'two')} z = Reshape <allowzero = 1> (x, s)",
    "z = Flatten <axis = -1> (x)",
    "z = Flatten <axis = 0> (x)",
    "z = Squeeze(image, zero)",
    f"{joined('c', 'one', 'b', 'one')} z = Expand(x, s)",
    f"{joined('a', 'minus')} free = Equal(s, minus) t = Where(free, one, s) z = Expand(y, t)",
    f"{joined('c', 'two', 'a')} z = Tile(x, s)",
    "z = Slice(table, zero, b)",
    "z = Slice(x, c, end, one)",
    "z = Slice(x, gap, minus, one)",
    "z = Slice(x, one, gap, one, two)",
    "z = Slice(x, gap, zero, one, minus)",
    "z = Slice(x, c, gap, one, back)",
    "last = Neg(c) z = Slice(x, last, end, one)",
    "half = Div(b, two) z = Slice(x, half, b, one)",
    f"{joined('c', 'a')} z = Pad(x, s, fraction, one)",
    f"{joined('zero', 'b')} long = Pad(y, s) t = Concat <axis = 0> (b, c) u, z = Split(long, t)",
    "z = Trilu(x, scalar_gap)",
    "z = Concat <axis = 1> (x, x)",
]
WITHOUT_EMPTY = [
    f"{joined('zero', 'minus', 'two')} z = Reshape(x, s)",
    "z = Gather <axis = 1> (x, down)",
    "last = Sub(b, one) z = Gather <axis = 1> (x, last)",
    f'{joined("c", "b")} z = Pad <mode = "edge"> (x, s, "", one)',
    f'{joined("c", "b")} z = Pad <mode = "wrap"> (x, s, "", one)',
    f"less = Sub(one, b) {joined('less', 'c')} z = Pad(x, s, fraction, one)",
    "whole = Cast <to = 7> (y) z = OneHot(whole, scalar_b, unit)",
    *itertools.starmap(
        resized,
        itertools.product(
            ["nearest", "linear", "cubic"],
            ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"],
        ),
    ),
    f"""{joined("one", "one", "c", "two")} scales = Cast <to = 1> (s)
        z = Resize <mode = "linear"> (image, "", scales)""",
]


@pytest.mark.parametrize("body", WITH_EMPTY + WITHOUT_EMPTY)
def test_shape_arithmetic_agrees_at_every_size(body):
    model = model_of(body)
    graph, expected = imported(model), onnxruntime_of(model, fuses=False)
    assert graph.dimensions == ("rows", "columns", "length") and not graph.has_decisions
    assert graph.extensions == bool(graph.rules)
    lengths = [0, 1, 2, 5, 7][body in WITHOUT_EMPTY :]
    for sizes in itertools.product([lengths[0], 3], lengths, lengths):
        arrays = feeds(*sizes)
        assert difference(computed(None, graph, arrays), expected(arrays)) <= 1e-5, sizes


def test_two_open_sizes_broadcast_either_way():
    graph = imported(model_of(f"{joined('c', 'one')} z = Expand(x, s)"))
    for columns, length in (1, 4), (4, 1), (4, 4), (0, 1), (1, 0):
        x = (arrays := feeds(2, columns, length))["x"]
        assert np.array_equal(computed(None, graph, arrays)["z"], x * np.ones((length, 1)))
    with pytest.raises(InvalidError, match="columns = 3, length = 4"):
        computed(None, graph, feeds(2, 3, 4))


def attention(layers):
    """With a cache and a causal mask, spelled as PyTorch's tracing exporter does."""
    steps = "".join(
        f"""shape{n} = Shape(x{n})
            rows{n} = Slice(shape{n}, zero, two)
            apart{n} = Concat <axis = 0> (rows{n}, two, minus)
            heads{n} = Reshape(x{n}, apart{n})
            q{n} = Transpose <perm = [0, 2, 1, 3]> (heads{n})
            k{n} = Concat <axis = 2> (past, q{n})
            scores{n} = Einsum <equation = "bhqd,bhkd->bhqk"> (q{n}, k{n})
            cached{n} = Shape <start = 2, end = 3> (past)
            diagonal{n} = Squeeze(cached{n})
            odds{n} = Exp(scores{n})
            seen{n} = Trilu <upper = 0> (odds{n}, diagonal{n})
            weights{n} = Softmax(seen{n})
            mixed{n} = MatMul(weights{n}, k{n})
            turned{n} = Transpose <perm = [0, 2, 1, 3]> (mixed{n})
            together{n} = Concat <axis = 0> (rows{n}, minus)
            x{n + 1} = Reshape(turned{n}, together{n})
        """
        for n in range(layers)
    )
    inputs = "float[batch,new,6] x0, float[batch,2,cached,3] past"
    return from_text(f"g ({inputs}) => (x{layers}, k0) {{ {steps} }}", **CONSTANTS)


def test_attention_from_an_empty_cache_on_the_device(engine):
    graph, expected = imported(attention(1)), onnxruntime_of(attention(1))
    assert graph.outputs["x1"].to_json()["shape"] == ["batch", "new", 6] and not graph.extensions
    for batch, new, cached in (2, 3, 0), (1, 1, 5):
        arrays = {"x0": noise(batch, new, 6), "past": noise(batch, 2, cached, 3)}
        assert difference(computed(engine, graph, arrays), expected(arrays)) <= 1e-5


def test_layers_share_their_arithmetic_on_sizes():
    def on_sizes(graph):
        nodes = (n for n in graph.nodes if not graph.descriptors[n.outputs[0]].data_type.is_float)
        return Counter(node.operator.name for node in nodes)

    assert on_sizes(imported(attention(3))) == on_sizes(imported(attention(1))) != Counter()


def test_with_every_size_given_no_arithmetic_on_sizes_is_left():
    graph = imported(attention(1), batch=2, new=3, cached=4)
    assert not graph.dimensions and not any(node.operator.is_proposed for node in graph.nodes)
    assert set(imported(attention(1), batch=2).dimensions) == {"new", "cached"}


def test_a_table_cut_to_a_length_leaves_that_length_its_name():
    graph = imported(model_of("cut = Slice(table, zero, b) z = Add(x, cut)"))
    assert graph.outputs["z"].to_json()["shape"] == ["rows", "columns", 6]


def test_an_integer_product_over_an_open_depth_is_exact():
    text = "g (uint8[2,depth] a, uint8[depth,3] b) => (y) { y = MatMulInteger(a, b) }"
    graph = imported(from_text(text))
    for depth in 0, 1, 256, 257, 1501:
        a, b = noise(2, depth, dtype=np.uint8) | 0xF1, noise(depth, 3, dtype=np.uint8) | 0xF1
        assert np.array_equal(computed(None, graph, {"a": a, "b": b})["y"], a.astype(int) @ b)


def test_a_dimension_without_a_name_is_called_after_its_input():
    graph = imported(from_text("g (float[?,3,?] x) => (y) { y = Relu(x) }"))
    assert graph.outputs["y"].to_json()["shape"] == ["x:0", 3, "x:2"]


def test_a_name_that_no_graph_may_have_must_be_fixed():
    model = from_text(f"g (float[{'n' * 257}] x) => (y) {{ y = Relu(x) }}")
    with pytest.raises(InvalidError, match=r"--dim n+=SIZE  \(a name may have 256 characters"):
        imported(model)
    assert imported(model, **{"n" * 257: 2}).outputs["y"].shape == (2,)


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ("z = Squeeze(x)", ["columns", "rows"]),
        ("z = Slice(x, zero, end, one, c)", ["length"]),
        ("s = Constant <value_ints = [1, 1]> () m = Reshape(float_b, s) z = Det(m)", ["columns"]),
        (f'{joined("one", "a", "c", "three")} '
         'z = Resize <coordinate_transformation_mode = "tf_crop_and_resize"> (image, "", "", s)',
         ["columns", "length"]),
    ],
)  # fmt: skip
def test_a_refusal_names_just_the_dimensions_to_fix(body, names):
    with pytest.raises(InvalidError) as caught:
        imported(model_of(body))
    lines = caught.value.detail.splitlines()[2:]
    assert [line.split()[1] for line in lines] == [f"{name}=SIZE" for name in names]
    assert imported(model_of(body), **dict.fromkeys(names, 3)).dimensions


@pytest.mark.parametrize(("op_type", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_a_recurrent_network_takes_any_number_of_steps(op_type, gates):
    text = f"""g (float[steps,batch,5] x) => (y, last) {{
        twice = Concat <axis = 0> (x, x)
        count = Shape <end = 1> (twice)  batch = Shape <start = 1, end = 2> (x)
        narrow = Cast <to = 6> (count)  lengths = Expand(narrow, batch)
        y, last = {op_type} <hidden_size = 3, direction = "bidirectional"> (twice, w, r, b, lengths)
    }}"""
    weights = {"w": (2, 3 * gates, 5), "r": (2, 3 * gates, 3), "b": (2, 6 * gates)}
    model = from_text(text, **{name: noise(*shape) for name, shape in weights.items()})
    graph, expected = imported(model), onnxruntime_of(model)
    for shape in (1, 1), (7, 2):
        arrays = {"x": noise(*shape, 5)}
        assert difference(computed(None, graph, arrays), expected(arrays)) <= 1e-5
