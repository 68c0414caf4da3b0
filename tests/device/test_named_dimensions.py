"""One graph at many sizes, against the reference and against the graph compiled for each."""

import numpy as np
import pytest
from hypothesis import given, note

from tests.device.checks import (
    EFFORT,
    assert_close,
    examples,
    own_tolerance,
    run,
    seeded,
    seeds,
    ulp,
    within,
)
from tests.device.named_graphs import named_graph, soil_scratch
from tests.device.networks import convolutional, decoder, feeds_for
from tests.device.random_graphs import EXACT
from tests.graphs import call, document, operand
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.conformance.formats import BUILT_IN, read_suite
from webnn_server.app.conformance.implementations import InProcess
from webnn_server.app.conformance.runner import run_case
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.graph.reference import evaluate
from webnn_server.ops import OPERATORS
from webnn_server.ops.sizes import Trace

DRAWN_SIZES = (2, 3, 4, 5, 6, 8, 12)
# Drawn arguments leave their input no room to vary. The networks have them with computed ones.
WITH_FIXED_INPUT = {"expand", "expandDynamic", "range", "requireSize", "reshape", "reshapeDynamic"}


def check_trials(engine, named, tolerance, twins_compiled):
    graph, twins = named.checked(), named.fixed()
    with engine.holding(graph) as model:
        for at, (sizes, twin) in enumerate(zip(named.trials, twins, strict=True)):
            if twin is None:
                continue
            feeds = named.feeds(twin)
            soil_scratch(engine)
            try:
                outputs = engine.compute(model, feeds)
                assert_close(outputs, evaluate(twin, feeds), tolerance(twin))
                if at in twins_compiled:
                    assert_close(outputs, run(engine, twin, feeds), tolerance(twin))
            except Exception as error:
                error.add_note(f"at {sizes}: {named.inputs} {named.operators}")
                raise


@pytest.mark.parametrize("name", sorted(set(OPERATORS) - WITH_FIXED_INPUT))
def test_every_operator_takes_named_dimensions(either_engine, name):
    for seed in range(EFFORT):
        draw = seeded(f"named {name} {either_engine.target.variants}", seed, DRAWN_SIZES, 300)
        candidates = (named_graph(draw, [name], 1) for _ in range(20))
        named = next(each for each in candidates if each and each.checked().dimensions)
        check_trials(either_engine, named, own_tolerance, twins_compiled=[2])


@pytest.mark.parametrize("suite", ["dimensions", "dimensionPatterns", "dimensionExtensions"])
def test_the_built_in_suites_pass(engine, suite):
    """`dimensions` has every standard operator, and the patterns the rest of `WITH_FIXED_INPUT`."""
    cases = read_suite(BUILT_IN / f"{suite}.json").cases
    verdicts = [run_case(case, InProcess(engine)) for case in cases]
    assert verdicts and [verdict for verdict in verdicts if verdict.status != "PASS"] == []


def test_only_the_operators_that_the_operator_page_names_pin_a_size(engine, monkeypatch):
    pinning, pin = set(), Trace.pin

    def noted(trace, size):
        if size.current > 1:  # 0 and 1 are pinned for every operator
            pinning.add(name)
        return pin(trace, size)

    monkeypatch.setattr(Trace, "pin", noted)
    for name in sorted(set(OPERATORS) - WITH_FIXED_INPUT):
        draw = seeded(f"pinned {name}", 0, DRAWN_SIZES, 300)
        candidates = (named_graph(draw, [name], 1, trials=4) for _ in range(20))
        named = next(each for each in candidates if each and each.checked().dimensions)
        for sizes, twin in zip(named.trials, named.fixed(), strict=True):
            if twin:
                compile_graph(named.checked(), engine.target, sizes)
    assert pinning == {"unique"}


@examples(12)
@given(seed=seeds)
def test_random_graphs_equal_the_reference_and_their_fixed_twins(either_engine, seed):
    draw = seeded("named chains", seed, DRAWN_SIZES, 300)
    named = named_graph(draw, EXACT, draw.integer(3, 8))
    note(named)
    check_trials(either_engine, named, lambda twin: ulp(0), range(len(named.trials)))


def across_guards(graph, target, sizes, name, most):
    """Both sides of each value of one name at which a plan stops serving, but for remainders."""
    found, start = [], 0
    while start <= most:
        try:
            plan = compile_graph(graph, target, sizes | {name: start})
        except InvalidError:
            start += 1
            continue
        served = [n for n in range(start, most + 1) if plan.at(sizes | {name: n})]
        found += {start, served[-1]}
        start = served[-1] + 1
    return [sizes | {name: n} for n in found]


@pytest.mark.parametrize(
    ("network", "sizes", "limits"),
    [
        (decoder, {"batch": 2, "tokens": 3, "past": 5}, {"tokens": 20, "past": 4200}),
        (convolutional, {"batch": 1, "height": 9, "width": 9}, {"width": 70, "batch": 3}),
    ],
)
@pytest.mark.parametrize("seed", range(EFFORT))
def test_networks_are_right_on_both_sides_of_every_guard(
    either_engine, network, sizes, limits, seed
):
    random = np.random.default_rng(seed)
    graph = network(random)
    trials = [
        trial
        for name, most in limits.items()
        for trial in across_guards(graph, either_engine.target, sizes, name, most)
    ]
    trials += [dict.fromkeys(sizes, n) for n in (4, 7)]
    with either_engine.holding(graph) as model:
        for trial in (*trials, *reversed(trials)):
            twin = with_sizes(graph, trial)
            feeds = feeds_for(twin, random)
            soil_scratch(either_engine)
            outputs = either_engine.compute(model, feeds)
            assert_close(outputs, evaluate(twin, feeds), within(1e-5, 1e-4))
        assert_close(outputs, run(either_engine, twin, feeds), within(1e-5, 1e-4))


def plans_for(graph, target, trials):
    plans = []
    for sizes in trials:
        if not any(plan.at(sizes) for plan in plans):
            plans.append(compile_graph(graph, target, sizes))
    return len(plans)


def test_a_decoder_needs_two_plans_for_its_first_thousand_tokens(either_engine):
    trials = ({"batch": 1, "tokens": 1, "past": past} for past in range(1, 1000))
    assert plans_for(decoder(np.random.default_rng(0)), either_engine.target, trials) == 2


def test_a_convolutional_network_needs_few_plans_for_any_picture(either_engine):
    random = np.random.default_rng(0)
    trials = (
        {"batch": 1, "height": h, "width": w}
        for h, w in random.integers(32, 700, (200, 2)).tolist()
    )
    # The largest pictures are computed in pieces, which takes a plan of its own.
    assert plans_for(convolutional(random), either_engine.target, trials) <= 3


@pytest.mark.filterwarnings("error")
def test_dividing_a_size_by_zero_gives_no_warning():
    spelled = document(
        {"x": operand("float32", ["n", 2]), "zero": operand("uint32", [], [0], constant=True)},
        call("shape", "sizes", input="x"),
        call("div", "ratio", a="sizes", b="zero"),
        call("min", "at_most", a="ratio", b="sizes"),
        call("max", "same", a="at_most", b="sizes"),
        call("reshapeDynamic", "y", input="x", newShape="same"),
    )
    assert with_sizes(check_graph(spelled), {"n": 3}).descriptors["y"].shape == (3, 2)
