"""A model's own functions: an attribute that a call leaves out takes the function's default."""

import numpy as np
import onnx
import pytest

from tests.importer.models import computed, from_text, imported, in_onnxruntime
from webnn_server.app.importer.converters import CONVERTERS
from webnn_server.app.importer.folding import FOLDED_OPERATORS

FUNCTIONS = {
    "Leaky": "<leak: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @leak> (a) }",
    "Omits": "(a) => (b) { b = local.Leaky(a) }",
    "Forwards": "<slope> (a) => (b) { b = local.Leaky <leak: float = @slope> (a) }",
    "Overrides": "<leak: float = 0.25> (a) => (b) { b = local.Leaky <leak: float = @leak> (a) }",
    "Hides": "<leak: float = 0.25> (a) => (b) { b = local.Leaky(a) }",
    "Scales": """<by: tensor = float[1] {3}, axes: ints = [0]> (a) => (b) {
        k = Constant <value: tensor = @by> ()
        over = Constant <value_ints: ints = @axes> ()
        scaled = Mul(a, k)
        b = ReduceSum(scaled, over)
    }""",
    "Chooses": """<leak: float = 0.125> (a, flag) => (b) {
        b = If (flag) <then_branch = t () => (p) { p = LeakyRelu <alpha: float = @leak> (a) },
                       else_branch = e () => (q) { q = local.Leaky(a) }>
    }""",
}
IN_A_BRANCH = """If (flag) <then_branch = t () => (p) { p = local.Leaky(x) },
                            else_branch = e () => (q) { q = local.Overrides(x) }>"""


@pytest.mark.parametrize(
    ("call", "if_true", "if_false"),
    [
        ("local.Leaky(x)", -4, -4),
        ("local.Leaky <leak = 0.0> (x)", 0, 0),
        ("local.Omits(x)", -4, -4),
        ("local.Forwards(x)", -4, -4),
        ("local.Forwards <slope = 2.0> (x)", -16, -16),
        ("local.Overrides(x)", -2, -2),
        ("local.Hides(x)", -4, -4),
        ("local.Scales(x)", -24, -24),
        ("local.Chooses(x, flag)", -1, -4),
        pytest.param(IN_A_BRANCH, -4, -2, id="called in a branch"),
    ],
)
@pytest.mark.parametrize("opset", [13, 22])
def test_a_default_attribute(call, if_true, if_false, opset):
    model = from_text(f"g (float[1] x, bool flag) => (float[1] y) {{ y = {call} }}", opset)
    header = f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]>'
    for name, text in FUNCTIONS.items():
        model.functions.append(onnx.parser.parse_function(f"{header} {name} {text}"))
    graph = imported(model)
    for flag, expected in (True, if_true), (False, if_false):
        feeds = {"x": np.array([-8], "f4"), "flag": np.array(flag)}
        assert computed(None, graph, feeds)["y"].tolist() == [expected]
        assert in_onnxruntime(model, feeds)["y"].tolist() == [expected]


def test_every_folded_operator_has_a_converter_for_larger_constants():
    assert CONVERTERS.keys() >= FOLDED_OPERATORS
