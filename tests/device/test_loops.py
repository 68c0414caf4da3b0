"""`loopStart` and `loopEnd`: their rules, their limits, and what a long loop costs."""

import pytest

from tests.device.test_decisions import constant, extended, feeds_for
from tests.graphs import call, operand
from webnn_server.app.engine.call import Call
from webnn_server.app.engine.callers import CALLER, Caller
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import GoneError, InvalidError, TooLargeError
from webnn_server.app.graph.bundle import read_bundle, write_bundle
from webnn_server.app.settings import Limits

INPUTS = {"n": operand("int64", []), "x": operand("int32", ["m"]), "zero": constant(0)}
START = call("loopStart", ["i", "v"], count="n", options={"state": ["x"]})
DOUBLE = call("add", "twice", a="v", b="v")


def end(outputs, **options):
    return call("loopEnd", outputs, iteration="i", options=options)


def doubling(**options):
    """With a condition it is called for each iteration, and without one it is a single plan."""
    last = end(["y", "all"], state=["twice"], rows=["v"], **options)
    return extended(INPUTS | {"yes": constant(1, "uint8")}, START, DOUBLE, last)


either_way = pytest.mark.parametrize("options", [{}, {"condition": "yes"}])


def endless():
    """It keeps its state as it is, and goes on while that is not negative."""
    least = call("reduceMin", "least", input="v")
    holds = call("greaterOrEqual", "holds", a="least", b="zero")
    last = end(["y", "all"], state=["v"], rows=["v"], condition="holds")
    return extended(INPUTS, START, least, holds, last)


def computed(engine, graph, **values):
    results = engine.compute_once(graph, feeds_for(graph, values))
    return {name: x.array.tolist() for name, x in results.items()}


@either_way
def test_a_loop_from_a_bundle_gives_its_last_state_and_its_rows(engine, options):
    graph = read_bundle(b"".join(write_bundle(doubling(**options))))
    assert bool(engine.plan(graph, {"m": 2, "n": 3}).cut) == bool(options)
    assert [x.to_json()["shape"] for x in graph.outputs.values()] == [["m"], [None]]
    assert computed(engine, graph, n=3, x=[1, 5]) == {"y": [8, 40], "all": [1, 5, 2, 10, 4, 20]}
    assert computed(engine, graph, n=0, x=[1, 5]) == {"y": [1, 5], "all": []}


@either_way
def test_more_iterations_need_no_more_plans_or_shaders_and_leave_no_memory(engine, options):
    graph = doubling(**options)
    with engine.holding(graph) as model:

        def after(count):
            steps = engine.profile(model, feeds_for(graph, {"n": count, "x": [0, 0, 0, 0]}))
            plans = [len(each.plans) for each in (model, *model.helpers)]
            loose = engine.device.live_bytes - engine.residency.scratch.total_bytes
            return plans, len(steps), len(engine.device.pipelines), loose - own_bytes(model)

        assert after(3) == after(60)


def own_bytes(model):
    return sum(each.program.own_bytes for each in (model, *model.helpers))


@pytest.mark.parametrize(
    ("options", "size", "reason"),
    [
        ({"limits": Limits(max_work=1e6)}, 1, "--max-work"),
        ({"limits": Limits(max_primitives=200)}, 1, "--max-primitives"),
        ({"limits": Limits(max_context_bytes=1 << 20)}, 9000, "--max-context-bytes"),
        ({"deadline": 0.2}, 1, "--deadline-seconds"),
    ],
)
def test_an_endless_loop_is_stopped_by_each_limit(options, size, reason):
    engine = Engine(**options)
    try:
        with pytest.raises(TooLargeError, match=reason):
            computed(engine, endless(), n=2**62, x=[1] * size)
    finally:
        engine.close()


def test_a_long_loop_within_one_plan_runs_in_slices_that_a_deadline_can_end():
    engine = Engine(deadline=1)
    try:
        with pytest.raises(TooLargeError, match="--deadline-seconds"):
            computed(engine, doubling(), n=100_000, x=[1])
    finally:
        engine.close()


def test_a_count_that_is_past_the_limits_is_refused_at_once(engine):
    with pytest.raises(TooLargeError, match="with a loop of 1000000000000 iterations"):
        computed(engine, doubling(), n=10**12, x=[1])


def test_others_get_their_turns_beside_an_endless_loop_which_ends_with_its_caller(engine):
    graph, token = endless(), CALLER.set(caller := Caller())
    started = Call.from_feeds(engine.new_model(graph), feeds_for(graph, {"n": 2**62, "x": [1]}))
    running = engine.start(started)
    CALLER.reset(token)
    while started.spent.dispatches < 20 and not running.done():
        assert computed(engine, doubling(), n=1, x=[2])["y"] == [4]
    caller.cancel()
    with pytest.raises(GoneError):
        running.result()


def test_a_state_may_change_its_size_only_on_an_open_axis(engine):
    joined, last = call("concat", "w", inputs=["v", "x"], axis=0), end(["y"], state=["w"])
    with pytest.raises(InvalidError, match=r"loopEnd: it gives int32 \[2\], wh"):
        computed(engine, extended(INPUTS, START, joined, last), n=2, x=[7])
    start = call("loopStart", ["i", "v"], count="n", options={"state": ["x"], "openAxes": [[0]]})
    assert computed(engine, extended(INPUTS, start, joined, last), n=2, x=[7]) == {"y": [7] * 3}


@pytest.mark.parametrize(
    ("operators", "outputs", "reason"),
    [
        ([START, DOUBLE], None, "the loop that gives 'i' has no loopEnd"),
        ([START, DOUBLE, end(["y"], state=["twice"])], ["twice"], "only within a loop"),
        ([START, end(["y"], state=["v"]), DOUBLE], None, "'v' exists only within a loop"),
        ([START, end(["y"], state=["n"])], None, r"state has int64 \[\] where the loop starts"),
        ([START, end(["y"], rows=["v"])], None, "state has 0 values, not 1"),
        ([call("neg", "i", input="n"), end(["y"], rows=["x"])], None, "the latest loopStart"),
    ],
)
def test_a_malformed_loop_is_refused(operators, outputs, reason):
    with pytest.raises(InvalidError, match=reason):
        extended(INPUTS, *operators, outputs=outputs)
