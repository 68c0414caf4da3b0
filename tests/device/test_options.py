"""Options at the ends of their ranges."""

import numpy as np
import pytest

from tests.device.checks import assert_matches_reference, run
from tests.graphs import call, graph_on
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.bundle import read_bundle, write_bundle

LARGEST = 2**32 - 1
IMAGE = np.arange(1, 19, dtype=np.float32).reshape(1, 2, 3, 3)


@pytest.mark.parametrize(("dtype", "alpha"), [("float16", 2**32), ("float32", 1e39)])
def test_an_option_that_overflows_its_type_is_infinite_and_can_be_stored(engine, dtype, alpha):
    operator = call("leakyRelu", "y", input="x", options={"alpha": alpha})
    graph, feeds = graph_on({"x": np.array([-(2.0**-20), 2], dtype)}, operator)
    bundle = b"".join(write_bundle(graph))
    stored = read_bundle(bundle)
    assert b"".join(write_bundle(stored)) == bundle
    assert run(engine, stored, feeds)["y"].array.tolist() == [-np.inf, 2]


def test_a_scale_beyond_float32_is_refused():
    with pytest.raises(InvalidError, match=r"scales\[0\] .* range of float32"):
        graph_on({"x": IMAGE}, call("resample2d", "y", input="x", options={"scales": [1e39, 1]}))


@pytest.mark.parametrize(
    ("name", "window", "options"),
    [
        ("maxPool2d", [2, 2], {"strides": [LARGEST, 1]}),
        ("maxPool2d", [2, 2], {"strides": [LARGEST, LARGEST], "outputShapeRounding": "ceil"}),
        (
            "averagePool2d",
            [2, 2],
            {"padding": [10**5] * 4, "dilations": [10**5, 2 * 10**5], "strides": [10**5, 1]},
        ),
        ("l2Pool2d", [1, 1], {"padding": [10**9] * 4, "strides": [10**9] * 2}),
        ("conv2d", [1, 1], {"dilations": [LARGEST] * 2, "strides": [1, LARGEST]}),
        ("conv2d", [2, 2], {"padding": [10**5] * 4, "strides": [10**5] * 2}),
    ],
)
def test_huge_strides_dilations_and_padding(engine, name, window, options):
    arrays = {"input": IMAGE}
    if name.startswith("conv"):
        arrays["filter"] = np.ones((2, 2, *window), np.float32)
    else:
        options = options | {"windowDimensions": window}
    operator = call(name, "y", **{key: key for key in arrays}, options=options)
    assert_matches_reference(engine, *graph_on(arrays, operator))
