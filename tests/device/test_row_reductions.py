"""Reductions of long rows, which a workgroup shares on a GPU, and the search for extremes."""

from dataclasses import replace

import numpy as np
import pytest

from tests.device.checks import assert_matches_reference, bits, ulp
from tests.graphs import call, compute, graph_on
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.shaders.target import Target


def along_rows(name):
    if name.startswith("arg"):
        return call(name, "y", input="x", axis=1)
    return call(name, "y", input="x", options={"axes": [1]})


@pytest.fixture(params=[True, False], ids=["subgroups", "no subgroups"])
def shares_rows(request, engine):
    usual = engine.target
    engine.target = replace(
        usual,
        tuned=usual.tuning.but(shares_rows=True, interleaves=True),
        has_subgroups=usual.has_subgroups and request.param,
    )
    yield engine
    engine.target = usual


@pytest.mark.parametrize("name", ["reduceSum", "reduceMax", "reduceMean", "reduceL2", "argMin"])
def test_a_gpu_gives_a_long_row_to_a_workgroup_and_its_subgroups(name):
    graph, _ = graph_on({"x": np.zeros((9, 1024), np.float32)}, along_rows(name))
    for has_subgroups in (True, False):
        plan = compile_graph(graph, Target("gpu", has_subgroups=has_subgroups))
        (kernel,) = (step.kernel for step in plan.steps if step.kernel.name != "map")
        assert kernel.groups == 9 and ("subgroupAdd" in kernel.source) == has_subgroups


@pytest.mark.parametrize(
    ("name", "dtype", "length"),
    [
        ("reduceSum", "float32", 2049),
        ("reduceSum", "int64", 70),
        ("reduceProduct", "int32", 65),
        ("reduceProduct", "float32", 65),
        ("reduceMin", "int8", 260),
        ("reduceMax", "uint64", 67),
        ("argMax", "int32", 8196),
        ("argMin", "uint32", 2049),
    ],
)
def test_shared_rows_are_exact(shares_rows, name, dtype, length):
    x = np.random.default_rng(0).integers(-2, 3, (3, length))
    x = (x | 1 if name == "reduceProduct" else x).astype(dtype)
    assert_matches_reference(shares_rows, *graph_on({"x": x}, along_rows(name)), ulp(0))


def edge_rows(length):
    x = np.zeros((7, length), np.float32)
    x[0] = -0.0
    x[1, [5, length - 1]] = -np.nan, np.nan
    x[2, [length - 2, 9]] = 1e-45, -1e-45
    x[3], x[4] = np.inf, -np.inf
    x[5, 3::7], x[5, 4::5] = 2, -2
    x[6] = 3e38
    return x


@pytest.mark.parametrize("name", ["reduceMax", "reduceMin", "reduceMean", "argMax"])
def test_shared_rows_keep_nan_subnormals_and_range(shares_rows, name):
    graph, feeds = graph_on({"x": edge_rows(260)}, along_rows(name))
    assert_matches_reference(shares_rows, graph, feeds, ulp(4 if name == "reduceMean" else 0))


@pytest.mark.parametrize("name", ["reduceMax", "reduceMin"])
def test_any_nan_is_the_extreme_and_the_neutral_infinity_is_not(engine, name):
    nans = np.uint32([0x7F800001, 0x7FFFFFFF, 0xFF800001, 0xFFFFFFFF]).view(np.float32)
    x = np.stack([np.full(4, np.inf, np.float32), nans, np.full(4, -np.inf, np.float32)], 1)
    assert np.array_equal(bits(compute(engine, {"x": x}, along_rows(name))["y"]), bits(nans))


def test_a_shared_sum_of_negative_zeros_is_negative(shares_rows):
    x = np.full((1, 300), -0.0, np.float32)
    assert bits(compute(shares_rows, {"x": x}, along_rows("reduceSum"))["y"]) == bits(x[:, 0])


@pytest.mark.parametrize("name", ["argMax", "argMin"])
@pytest.mark.parametrize(("length", "inner"), [(23, 1), (600, 1), (600, 4)])
def test_the_first_extreme_is_found_in_one_read(engine, name, length, inner):
    x = np.repeat(edge_rows(length)[..., None], inner, 2)
    graph, feeds = graph_on({"x": x}, along_rows(name))
    plan = engine.plan(graph)
    assert sum(plan.inputs["x"].buffer in step.buffers for step in plan.steps) == 1
    assert_matches_reference(engine, graph, feeds, ulp(0))
