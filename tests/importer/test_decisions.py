"""`If`, and sizes that a model computes, against ONNX Runtime."""

import numpy as np
import pytest

from tests.importer.models import (
    AGREEMENT,
    computed,
    difference,
    from_text,
    imported,
    noise,
    one_node,
    onnxruntime_of,
)
from webnn_server.app.errors import InvalidError
from webnn_server.app.importer.branches import MAX_FORKS


def agreeing(model, calls, engine=None):
    graph, theirs = imported(model), onnxruntime_of(model, fuses=False)
    for arrays in calls:
        assert difference(computed(engine, graph, arrays), theirs(arrays)) <= AGREEMENT, arrays
    return graph


def squeezing(x, y):
    """As PyTorch exports `squeeze(-1)`."""
    return f"""
        {y}_last = Shape<start = -1>({x})
        {y}_one = Constant<value_ints = [1]>()
        {y}_axis = Constant<value_ints = [-1]>()
        {y}_is_one = Equal({y}_last, {y}_one)
        {y} = If({y}_is_one) <
            then_branch = a () => ({y}_a) {{ {y}_a = Squeeze({x}, {y}_axis) }},
            else_branch = b () => ({y}_b) {{ {y}_b = Identity({x}) }}>
    """


def voice_detector():
    """Silero's structure: a network for each sample rate, with one frame for its LSTM."""

    def network(name, window):
        return f"""{name} () => ({name}_out) {{
            {name}_wave = Unsqueeze(input, one)
            {name}_frames = Conv<strides = [{window}]>({name}_wave, {name}_filter)
            {squeezing(f"{name}_frames", f"{name}_frame")}
            {name}_steps = Unsqueeze({name}_frame, zero)
            {name}_all, {name}_out = LSTM<hidden_size = 2>({name}_steps, w, r, "", "", state)
        }}"""

    return from_text(
        f"""g (float[batch, samples] input, float[1, batch, 2] state, int64 sr) => (stateN) {{
            is_high = Equal(sr, high)
            stateN = If(is_high) <
                then_branch = {network("wide", 8)}, else_branch = {network("narrow", 4)}>
        }}""",
        16,
        zero=np.array([0]),
        one=np.array([1]),
        high=np.array(16000),
        wide_filter=noise(3, 1, 8),
        narrow_filter=noise(3, 1, 4),
        w=noise(1, 8, 3),
        r=noise(1, 8, 2),
    )


def sound(batch, samples, rate):
    return {"input": noise(batch, samples), "state": noise(1, batch, 2), "sr": np.array(rate)}


def test_a_voice_detector_chooses_its_network_by_the_sample_rate(engine):
    graph = agreeing(voice_detector(), [sound(1, 8, 16000), sound(3, 5, 8000)], engine)
    assert {"wide_frames", "narrow_frames"} <= graph.descriptors.keys()
    with pytest.raises(InvalidError, match=r"\[wide_frame\] branch: the condition is false"):
        computed(None, graph, sound(1, 16, 16000))


def test_a_merged_decoder_takes_an_empty_cache_and_then_its_own(engine):
    model = from_text(
        """g (float[1, new, 4] x, float[1, source, 4] encoded, float[1, cached, 4] past,
              float[1, source, 4] past_source, bool[1] use_cache_branch)
              => (logits, present, present_source) {
            logits, present, present_source = If(use_cache_branch) <
                then_branch = a () => (y1, k1, s1) {
                    own1 = MatMul(x, w)
                    k1 = Concat<axis = 1>(past, own1)
                    all1 = Concat<axis = 1>(k1, past_source)
                    y1 = Einsum<equation = "bnd,bkd->bnk">(x, all1)
                    s1 = Identity(nothing)
                },
                else_branch = b () => (y0, k0, s0) {
                    k0 = MatMul(x, w)
                    s0 = MatMul(encoded, w)
                    all0 = Concat<axis = 1>(k0, s0)
                    y0 = Einsum<equation = "bnd,bkd->bnk">(x, all0)
                }>
        }""",
        w=noise(4, 4),
        nothing=np.zeros((0, 1, 4), np.float32),
    )
    calls = [
        {"x": noise(1, new, 4), "encoded": noise(1, 5, 4), "past": noise(1, cached, 4)}
        | {"past_source": noise(1, kept, 4), "use_cache_branch": np.array([cached > 0])}
        for new, cached, kept in ((3, 0, 0), (1, 3, 5))
    ]
    assert len(agreeing(model, calls, engine).constants) == 2


def test_a_size_is_never_taken_from_the_other_side():
    model = from_text(
        """g (float[n] x, bool flag) => (y) {
            y = If(flag) <
                then_branch = a () => (p) { pair = Concat<axis = 0>(x, x) p = Add(pair, six) },
                else_branch = b () => (q) {
                    length = Shape(x) twice = Add(length, length) q = ConstantOfShape(twice)
                }>
        }""",
        six=noise(6),
    )
    agreeing(model, [{"x": noise(n), "flag": np.array(n == 3)} for n in (3, 5)])


def test_ranks_may_differ_until_they_meet_again():
    model = from_text(
        f"""g (float[2, m, n] x) => (y) {{
            {squeezing("x", "a")} {squeezing("a", "b")}
            rank = Shape(b) sums = ReduceSum<keepdims = 0>(b) count = Size(rank)
            scale = Cast<to = 1>(count) y = Mul(sums, scale)
        }}"""
    )
    agreeing(model, [{"x": noise(2, m, n)} for m in (1, 3) for n in (1, 4)])


def test_ranks_that_never_meet_are_refused_with_the_flag_that_settles_them():
    model = from_text(f"g (float[2, n] x) => (y) {{ {squeezing('x', 'a')} y = Relu(a) }}")
    with pytest.raises(InvalidError, match="--dim n=SIZE"):
        imported(model)
    assert imported(model, n=1).outputs["y"].shape == (2,)


def test_the_copies_of_what_follows_are_limited():
    count = MAX_FORKS.bit_length() + 1
    inputs = ", ".join(f"float[n{at}] x{at}" for at in range(count))
    body = "".join(squeezing(f"x{at}", f"a{at}") for at in range(count))
    terms = ", ".join(f"a{at}" for at in range(count))
    with pytest.raises(InvalidError, match="--dim n"):
        imported(from_text(f"g ({inputs}) => (y) {{ {body} s = Sum({terms}) y = Size(s) }}"))


def test_what_one_side_lacks_is_refused_and_not_left_out():
    model = from_text(
        """g (float[2, 2] x, bool flag) => (y) {
            y = If(flag) <then_branch = a () => (p) { p = Det(x) },
                          else_branch = b () => (q) { q = ReduceSum<keepdims = 0>(x) }>
        }"""
    )
    with pytest.raises(InvalidError, match="If > Det"):
        imported(model)


def test_a_branch_on_computed_data_may_give_a_shape():
    model = from_text(
        """g (float[n] x) => (y) {
            total = ReduceSum(x)
            is_positive = Greater(total, zero)
            shape = If(is_positive) <
                then_branch = a () => (p) { p = Shape(x) },
                else_branch = b () => (q) { q = Constant<value_ints = [2]>() }>
            y = Expand(total, shape)
        }""",
        zero=np.float32(0),
    )
    agreeing(model, [{"x": np.full(5, sign, np.float32)} for sign in (1, -1)])


def test_a_synthesiser_repeats_each_token_for_its_predicted_duration(engine):
    model = from_text(
        """g (float[tokens] x) => (y) {
            raw = Exp(x) rounded = Ceil(raw) durations = Cast<to = 7>(rounded)
            ends = CumSum(durations, zero)
            total = ReduceMax<keepdims = 0>(ends)
            frames = Range(zero, total, one)
            column = Unsqueeze(frames, last)
            has_ended = GreaterOrEqual(column, ends) counts = Cast<to = 7>(has_ended)
            token = ReduceSum<keepdims = 0>(counts, last)
            repeated = Gather(x, token)
            length = Unsqueeze(total, last) shape = Concat<axis = 0>(last, length)
            y = Reshape(repeated, shape)
        }""",
        zero=np.array(0),
        one=np.array(1),
        last=np.array([-1]),
    )
    graph = agreeing(model, [{"x": noise(n)} for n in (6, 11)], engine)
    assert graph.outputs["y"].to_json()["shape"][1] is None


@pytest.mark.parametrize(
    ("op_type", "choices"),
    [
        ("Reshape", [[[4, 3, 2]], [[0, -1, 2]], [[-1, 0, 0]], [[1, 1, -1]]]),
        ("Expand", [[[5, 1, 1, 1]], [[1, 2, 3, 4]], [[0, 2, 1, 4]]]),
        ("Tile", [[[1, 2, 3]], [[2, 0, 1]]]),
        ("Pad", [[[0, 1, 2, 1, 0, 3]], [[0, -1, 2, 1, 0, -3]]]),
        ("Slice", [[[0, 1], [1, 9]], [[-1, -9], [2**62, -1]], [[1, 2], [0, -(2**63)]]]),
    ],
)
def test_an_input_may_hold_any_sizes_that_onnx_allows(op_type, choices):
    model, feeds = one_node(op_type, noise(2, 3, 4), *map(np.array, choices[0]))
    calls = [dict(zip(feeds, (feeds["x0"], *map(np.array, each)), strict=True)) for each in choices]
    agreeing(model, calls)


def test_an_input_may_hold_scales_or_a_depth():
    scales = np.array([[1, 1, 2, 1.5], [1, 1, 0.5, 3]], np.float32)
    model, feeds = one_node("Resize", noise(1, 2, 4, 6), None, scales[0], mode="linear")
    agreeing(model, [feeds | {"x2": each} for each in scales])
    model, feeds = one_node("OneHot", np.array([0, 2, -1]), np.array(3, np.float32), [0.0, 1.0])
    agreeing(model, [feeds, feeds | {"x1": np.array(5, np.float32)}])


def test_a_size_that_must_be_a_constant_names_its_input():
    model, _ = one_node(
        "Resize", noise(4, 4), None, None, np.array([2, 2]), keep_aspect_ratio_policy="not_larger"
    )
    with pytest.raises(InvalidError, match="--set x3=VALUE") as caught:
        imported(model)
    assert "x0" not in caught.value.detail and "--dim" not in caught.value.detail


def test_the_results_of_unique_feed_later_nodes_and_keep_their_types_as_outputs():
    model = from_text(
        """g (int64[n] x) => (y, counts) {
            values, first, inverse, counts = Unique(x)
            y = Mul(values, counts)
        }"""
    )
    graph = agreeing(model, [{"x": np.array(x)} for x in ([3, 1, 3, 3], [2], [5, 4, 5, 4, 7])])
    assert [x.data_type for x in graph.outputs.values()] == ["int64", "uint32"]
