"""Softmax and norms along rows: long ones in chunks, and shared ones with or without subgroups."""

from dataclasses import replace

import numpy as np
import pytest

from tests.device.checks import assert_matches_reference, ulp
from tests.device.test_patterns import assert_like_reference, writer
from webnn_server.app.compiler.compile import compile_graph


@pytest.mark.parametrize("length", [4097, 50_257, 151_936])
def test_a_long_softmax_takes_two_dispatches(either_engine, length):
    w, x = writer(), np.random.default_rng(0).integers(-8, 8, (6, length)).astype(np.float32)
    x[1, :-3], x[2], x[3, -1], x[4, 600], x[5, 2000] = -np.inf, -np.inf, np.nan, np.inf, 3e38
    graph = w.finish(w.softmax(input=w.given(x), axis=1))
    assert compile_graph(graph, either_engine.target).dispatches == 2
    assert_matches_reference(either_engine, graph, w.feeds, ulp(16))


@pytest.mark.parametrize("has_subgroups", [True, False])
def test_a_workgroup_reduces_by_subgroup_where_it_can(engine, has_subgroups):
    w, by_subgroup = writer(), has_subgroups and engine.target.has_subgroups
    x = w.noise(5, 577, mean=3)
    graph = w.finish(w.softmax(input=x, axis=1), w.layerNormalization(input=x))
    target = replace(engine.target, variants="gpu", has_subgroups=by_subgroup)
    for step in compile_graph(graph, target).steps:
        assert ("subgroupAdd" in step.kernel.source) == by_subgroup
    assert_like_reference(engine, w, graph, target=target)
