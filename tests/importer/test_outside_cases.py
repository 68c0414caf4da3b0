"""Small outside models that were once answered wrongly, with the right result of each call."""

import numpy as np
import pytest

from tests.importer.models import computed, imported
from tests.outside import outside
from webnn_server.app.errors import InvalidError
from webnn_server.app.importer.files import load_model

CASES = ["cache_behind_its_mask", "conv_with_outliers", "function_default", "index_out_of_range"]
CASES += ["embedding_bag", "loop", "lstm_lengths", "sequence"]
CASES += ["borrowed_cache", "experts_int4", "tiny_lfm2", "tiny_qwen3_5"]
CASES += ["dimensions_called_none", "input_with_default", "unsorted_nodes"]
CASES += ["int8_operator_form", "int8_large_window", "bfloat16", "float64_table"]
CASES += ["col2im", "max_unpool", "antialias_open_sizes"]


def arrays_under(recorded, prefix):
    return {key.removeprefix(prefix): x for key, x in recorded.items() if key.startswith(prefix)}


@pytest.mark.parametrize("name", CASES)
def test_each_call_gives_its_outputs_or_is_refused_if_it_has_none(either_engine, name):
    path = outside(f"../cases/{name}.onnx")
    graph, recorded = imported(load_model(path)), dict(np.load(path.with_suffix(".npz")))
    tolerances = {key: recorded.pop(key) for key in ("rtol", "atol")}
    calls = sorted({key.partition("/")[0] for key in recorded})
    assert calls
    for call in calls:
        inputs, expected = (arrays_under(recorded, f"{call}/{role}/") for role in ("in", "out"))
        if not expected:
            with pytest.raises(InvalidError, match="allow"):
                computed(either_engine, graph, inputs)
            continue
        actual = computed(either_engine, graph, inputs)
        for output, array in expected.items():
            np.testing.assert_allclose(actual[output], array, **tolerances, strict=True)
