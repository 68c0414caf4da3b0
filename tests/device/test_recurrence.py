"""The two ways to run the steps of gru and lstm: inside one kernel, and as a loop of kernels."""

import numpy as np
import pytest

from tests.device.checks import assert_matches_reference, within
from tests.graphs import call, graph_on
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.ops.schedules.recurrence import MOST_UNITS, STRETCH
from webnn_server.shaders.target import Target


def layer(name, steps, batch, units, **options):
    """A layer with every optional operand."""
    is_lstm, sides = name == "lstm", 1 + (options.get("direction") == "both")
    gates, state = (sides, (3 + is_lstm) * units), (sides, batch, units)
    required = {"input": (steps, batch, 3), "weight": (*gates, 3)}
    required["recurrentWeight"] = (*gates, units)
    optional = {"bias": gates, "recurrentBias": gates, "initialHiddenState": state}
    if is_lstm:
        optional |= {"initialCellState": state, "peepholeWeight": (sides, 3 * units)}
    random = np.random.default_rng(0)
    arrays = {k: random.uniform(-1, 1, x).astype("f4") for k, x in (required | optional).items()}
    arrays["recurrentWeight"] /= np.float32(units**0.5)
    outputs = ["hidden", *["cell"] * is_lstm, *["sequence"] * options.get("returnSequence", False)]
    options |= {key: key for key in optional}
    operands = {key: key for key in required}
    return graph_on(
        arrays, call(name, outputs, **operands, steps=steps, hiddenSize=units, options=options)
    )


def kernels(plan):
    return [step.kernel.name for step in plan.steps]


@pytest.mark.parametrize(
    ("name", "sizes", "options"),
    [
        ("lstm", (7, 3, 13), {"layout": "ifgo", "direction": "both", "returnSequence": True}),
        ("lstm", (STRETCH + 1, 2, 24), {"activations": ["tanh", "sigmoid", "relu"]}),
        ("gru", (2 * STRETCH, 2, 6), {"layout": "rzn", "returnSequence": True}),
        ("gru", (3, 1, 1), {"direction": "backward"}),
    ],
)
def test_a_small_layer_runs_its_steps_in_one_kernel(engine, name, sizes, options):
    graph, feeds = layer(name, *sizes, **options)
    assert "recurrence" in kernels(engine.plan(graph))
    assert_matches_reference(engine, graph, feeds, within(1e-5, 1e-5))


@pytest.mark.parametrize("either_engine", ["gpu"], indirect=True)
def test_the_longest_loops_stay_below_the_cap_of_mesa_22(either_engine):
    graph, feeds = layer("gru", STRETCH, 1, MOST_UNITS - 1)
    assert "recurrence" in kernels(either_engine.plan(graph))
    assert_matches_reference(either_engine, graph, feeds, within(1e-5, 1e-5))


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_a_wide_layer_runs_as_a_loop_of_products(engine, name):
    graph, feeds = layer(name, 3, 2, MOST_UNITS + 4, direction="backward", returnSequence=True)
    assert "recurrence" not in kernels(engine.plan(graph))
    assert_matches_reference(engine, graph, feeds, within(1e-5, 1e-5))


@pytest.mark.parametrize("variants", ["cpu", "gpu"])
def test_a_hundred_steps_of_a_small_layer_are_no_loop(variants):
    graph, _ = layer("lstm", 100, 1, 128, returnSequence=True)
    plan = compile_graph(graph, Target(variants))
    assert not any(step.loop for step in plan.steps) and len(plan.steps) <= 10
