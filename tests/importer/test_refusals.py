"""A refusal tells everything at once, and the flags that it names work."""

import re
import shlex

import numpy as np
import onnx
import pytest

from tests.importer.models import computed, from_text, imported, noise, one_node
from webnn_server.app.errors import InvalidError


def refusal(model, *choices):
    with pytest.raises(InvalidError) as caught:
        imported(model, *choices)
    return caught.value.detail.splitlines()


def listed(model, *choices):
    return [line.strip() for line in refusal(model, *choices) if line.startswith("  ")]


@pytest.mark.parametrize("opset", [13, 22])
def test_it_names_the_inputs_to_set(opset):
    model = from_text(
        """g (float[n,3] x, int64[1] axis, int64[1] shift, int64[1] start) => (y, z) {
            moved = Add(axis, shift)
            [total] y = ReduceSum(x, moved)
            [sparse] z = Slice(x, start, start, axis, shift)
        }""",
        opset,
    )
    assert listed(model, ["start=0"]) == [
        "--set axis=VALUE  (ReduceSum 'total', Slice 'sparse')",
        "--set shift=VALUE  (ReduceSum 'total', Slice 'sparse')",
    ]
    y = computed(None, imported(model, ["start=0", "axis=0", "shift=1"]), {"x": noise(2, 3)})["y"]
    np.testing.assert_allclose(y, noise(2, 3).sum(1, keepdims=True), atol=1e-6)


def test_nodes_after_one_of_unknown_shape_are_still_checked():
    model = from_text(
        """g (float[n,3] x, int64[1] axis) => (a, b, c, d, e) {
            [foreign] lost = local.Fused(x)
            place = ArgMax(lost)
            [picked] a = ReduceSum(x, place)
            [given] b = ReduceSum(lost, axis)
            [odd] c = Softmax <sharpness = 2> (lost)
            sizes = Shape(lost)
            [fine] d = ReduceSum(x, sizes)
            [called] e = local.Twice(lost)
        }"""
    )
    body = """<domain: "local", opset_import: ["" : 22]>
        Twice <slope> (p) => (r) {
            k = Constant <value_float: float = @slope> ()  q = Mul(p, k)  r = Det(q)
        }"""
    model.functions.append(onnx.parser.parse_function(body))
    assert listed(model) == [
        "--set axis=VALUE  (ReduceSum 'given')",
        "ReduceSum: its input axes must be a constant; it depends on 'x'  ('picked')",
        "local.Fused: not an operator of the ONNX standard in the model's opset  ('foreign')",
        "Softmax: the attribute sharpness is not supported  ('odd')",
        "local.Twice > Det: WebNN has no such operator  ('called')",
    ]
    assert "hide the types and shapes of 9 more" in refusal(model)[-1]


def test_both_sides_of_a_branch_are_checked_though_its_condition_is_unknown():
    model = from_text(
        """g (float[3,3] x, int64[1] axis) => (y) {
            [foreign] lost = local.Fused(x)
            y = If (lost) <then_branch = t () => (p) { [left] p = Det(x) },
                           else_branch = e () => (q) { [right] q = ReduceSum(x, axis) }>
        }"""
    )
    lines = listed(model)
    assert lines[0] == "--set axis=VALUE  (ReduceSum 'right')"
    assert lines[2] == "If > Det: WebNN has no such operator  ('left')"


def test_a_callers_attribute_outside_any_function():
    model = from_text("g (float[3] x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }")
    assert listed(model) == ["LeakyRelu: it takes an attribute from no function  ('y')"]


def test_it_tells_how_to_import_the_part_before_the_first_refused_node():
    model = from_text(
        """g (float[n,3] x) => (y) {
            "one half" = Relu(x)  other = Neg(x)  w = Constant <value = float {2}> ()
            [foreign] y = local.Fused(x, "one half", w, other, other)
        }"""
    )
    advice, flags = refusal(model)[-1].split(": ")
    assert advice == "To import what comes before 'foreign', use"
    assert shlex.split(flags) == ["--result", "one half", "--result", "other"]
    assert list(imported(model, [], shlex.split(flags)[1::2]).outputs) == ["one half", "other"]


@pytest.mark.parametrize(
    ("domain", "op_type", "dtype", "advice"),
    [
        ("ai.onnx.ml", "TreeEnsembleRegressor", "f4", "classical machine learning.*ONNX Runtime"),
        ("com.microsoft", "BeamSearch", "i4", "choose tokens in your program"),
        ("com.microsoft", "WhisperBeamSearch", "f4", "choose tokens in your program"),
        ("", "StringNormalizer", "O", "turn text into numbers in your program"),
        ("", "Identity", "O", "turn text into numbers in your program"),
    ],
)
def test_what_stays_out_says_what_to_do_instead(domain, op_type, dtype, advice):
    model, _ = one_node(op_type, np.zeros(3, dtype), domain=domain)
    lines = listed(model)
    assert lines and all(re.search(advice, line) for line in lines)
