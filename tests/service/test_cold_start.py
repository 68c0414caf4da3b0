"""What shortens a first call: shaders that overlap planning, and work that is done only once."""

import gc

import numpy as np
import pytest

from tests.graphs import call, document, operand
from tests.service.support import assert_problem, compute, upload, wait_until
from webnn_server.app.engine import planner
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.collector import collecting_rarely
from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.runtime import folding
from webnn_server.ops.movement import Reshape

FUNCTIONS = ("abs", "neg", "floor", "ceil", "sign", "relu")


def long_graph():
    """It has enough operators for shaders to overlap its planning, and seven shaders."""
    steps = [call(name, name, input="x") for name in FUNCTIONS]
    steps += [call("identity", f"x{i + 1}", input=f"x{i}" if i else "x") for i in range(200)]
    steps.append(call("add", "y", a="x200", b="x"))
    return document({"x": operand("float32", [4], 1)}, *steps, outputs=[*FUNCTIONS, "y"])


def hold_plans_until(monkeypatch, condition):
    compile_graph = planner.compile_graph

    def held(*arguments, **options):
        plan = compile_graph(*arguments, **options)
        wait_until(condition)
        return plan

    monkeypatch.setattr(planner, "compile_graph", held)


def test_shaders_are_compiled_while_their_plan_is_unfinished(serve, monkeypatch):
    client = serve(max_pipelines=128)
    pipelines = client.services.engine.device.pipelines
    hold_plans_until(monkeypatch, lambda: len(pipelines) == 7)
    assert compute(client, upload(client, long_graph())) == [2] * 4
    assert len(pipelines) == 7


def test_a_plan_that_is_refused_costs_only_a_small_part_of_the_shader_cache(serve, monkeypatch):
    client = serve(max_pipelines=32, max_work=1000)
    pipelines = client.services.engine.device.pipelines
    hold_plans_until(monkeypatch, lambda: len(pipelines) >= 2)
    assert_problem(client.post("/v1/graphs", json=long_graph()), 413, "--max-work")
    assert len(pipelines) == 2


def test_small_constants_are_folded_in_one_submit(serve, monkeypatch):
    submits, submit = [], folding.submit

    def counted(device, dispatches):
        submits.append(len(dispatches))
        submit(device, dispatches)

    monkeypatch.setattr(folding, "submit", counted)
    inputs, steps = {"x": operand("float32", [4])}, []
    for i in range(8):
        inputs[f"w{i}"] = operand("float32", [4], [i, i + 1, i + 2, i + 3], constant=True)
        steps.append(call("cumulativeSum", f"c{i}", input=f"w{i}", axis=0))
        steps.append(
            call("add", "y" if i == 7 else f"s{i}", a=f"s{i - 1}" if i else "x", b=f"c{i}")
        )
    client = serve()
    expected = 1 + sum(np.cumsum(range(i, i + 4)) for i in range(8))
    assert compute(client, upload(client, document(inputs, *steps))) == expected.tolist()
    assert len(submits) == 1 and submits[0] >= 8


def reshapes(*shapes):
    inputs, steps = {"x": operand("float32", ["n", 6])}, []
    for i, shape in enumerate(shapes):
        inputs[f"s{i}"] = operand("uint32", [len(shape)], shape, constant=True)
        options = {"label": f"layer {i}"}
        steps.append(call("reshapeDynamic", f"y{i}", input="x", newShape=f"s{i}", options=options))
    return check_graph(document(inputs, *steps, outputs=[step["outputs"] for step in steps]))


def test_repeated_layers_are_inferred_once_and_keep_their_labels(monkeypatch):
    graph, inferred, infer = reshapes(*[[3, 4], [4, 3]] * 5), [], Reshape.infer
    monkeypatch.setattr(Reshape, "infer", lambda *x, **y: inferred.append(x) or infer(*x, **y))
    sized = with_sizes(graph, {"n": 2})
    assert len(inferred) == 2
    assert [output.shape for output in sized.outputs.values()] == [(3, 4), (4, 3)] * 5
    assert [node.static.operator.label for node in sized.nodes] == [f"layer {i}" for i in range(10)]
    with pytest.raises(InvalidError, match="layer 0"):
        with_sizes(graph, {"n": 3})


def test_the_collector_is_as_it_was_after_overlapping_blocks_and_errors():
    usual = gc.get_threshold()
    first, second = collecting_rarely(), collecting_rarely()
    first.__enter__()
    second.__enter__()
    assert gc.get_threshold()[0] > usual[0]
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert gc.get_threshold() == usual
    with pytest.raises(InvalidError):
        check_graph({})
    assert gc.get_threshold() == usual
