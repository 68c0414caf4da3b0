"""`--result` with NumPy's basic slices."""

import numpy as np
import pytest

from tests.importer.models import from_text, imported, noise
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import DataType

W = noise(8, 12)
TEXT = "g (float[b, n, 8] x) => (logits) { h = Relu(x)  logits = MatMul(h, w) }"
INDEXES = [
    *("[:,-1:]", "[0]", "[ -1 , 2 ]", "[..., 3:9:2]", "[:, ::-1]", "[:, 3:0:-2]", "[:, -99::-1]"),
    *("[None, :, 1:99]", "[:, 4:2]", "[:, :-2, ..., None, -1]", "[:]", "[:, -10000000000000:]"),
]


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("dimensions", [{}, {"b": 2, "n": 5}], ids=["open", "fixed"])
def test_an_index_means_what_it_does_in_numpy(engine, index, dimensions):
    graph, x = imported(from_text(TEXT, w=W), (), [f"logits{index}"], **dimensions), noise(2, 5, 8)
    outputs = engine.compute_once(graph, {"x": Tensor(DataType.FLOAT32, x)})
    expected = eval(f"whole{index}", {"whole": np.maximum(x, 0) @ W})
    assert outputs["logits"].array.shape == expected.shape
    np.testing.assert_allclose(outputs["logits"].array, expected, atol=1e-5)


def test_only_the_last_row_is_multiplied(engine):
    graph = imported(from_text(TEXT, w=W), (), ["logits[:,-1:]"])
    long, single = (engine.plan(graph, {"b": 1, "n": n}) for n in (4096, 1))
    assert long.multiplications == single.multiplications


def test_a_tensor_with_the_exact_name_wins():
    model = from_text(TEXT, w=W)
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "logits[0]"
    assert imported(model, (), ["logits[0]"]).outputs["logits[0]"].shape[-1] == 8


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["logit[:,-1:]"], "no tensor 'logit'; the nearest names are 'logits'"),
        *(([f"logits{x}"], "whole numbers") for x in ("[", "[1.5]", "[a]", "[True]", "[0].x")),
        (["logits[::0]"], "step is 0"),
        (["logits[0,0,0,0]"], "4 axes"),
        (["logits[...,12]"], "outside an axis of 12"),
        (["logits[0]", "logits[1]"], "two parts"),
    ],
)
def test_a_bad_index_is_explained(flags, words):
    with pytest.raises(InvalidError, match=words):
        imported(from_text(TEXT, w=W), (), flags)


@pytest.mark.parametrize("index", [3, -4])
def test_a_call_that_lacks_the_indexed_row_is_refused(engine, index):
    graph = imported(from_text(TEXT, w=W), (), [f"logits[:,{index}]"])
    with pytest.raises(InvalidError, match="n = 3"):
        engine.compute_once(graph, {"x": Tensor(DataType.FLOAT32, noise(1, 3, 8))})
