"""What a decoder's step costs when its caches grow in place, counted without a device."""

from functools import cache

import pytest

from tests.compiler.test_default_limits import TARGETS
from tests.decoders import SPELLINGS, Decoder
from tests.importer.models import imported
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.compiler.plans import Plans

BOTH_SETS = ["Mesa 26", "the gpu kernels on Mesa"]
LAYERS = 3


@cache
def graph_of(spelling):
    """A tenth of SmolLM2: so many of its layers, and of its vocabulary."""
    return imported(
        Decoder(spelling, LAYERS, heads=9, groups=3, size=64, inner=1536, words=4916).model
    )


def step_sizes(cached):
    sizes = {"batch": 1, "tokens": 1, "past": cached, "total": cached + 1}
    return sizes | {"capacity for past": 2 * cached}


@cache
def step_plan(spelling, target, cached):
    return compile_graph(graph_of(spelling), TARGETS[target], step_sizes(cached))


def appends_of(plan):
    caches = {plan.outputs[name].buffer for name in plan.appended_outputs}
    return [step for step in plan.steps if step.kernel.writes[0].buffer in caches]


def written_bytes(plan):
    """Add up the intermediate values, the outputs with buffers of their own, and the appends."""
    own = plan.outputs.keys() - plan.appended_outputs
    total = sum(life.size for life in plan.lifetimes)
    total += sum(plan.buffers[plan.outputs[name].buffer].size for name in own)
    for kernel in (step.kernel for step in appends_of(plan)):
        threads = kernel.parameters[-2]  # each stores a vec4 at most
        total += 16 * threads * len(kernel.writes)
    return plan.evaluate(total)


@pytest.mark.parametrize("target", BOTH_SETS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_token_writes_little_more_after_a_long_text(spelling, target):
    short, long = (step_plan(spelling, target, cached) for cached in (32, 1024))
    assert long.appended_outputs == graph_of(spelling).outputs.keys() - {"y"}
    assert written_bytes(long) <= 1.5 * written_bytes(short)


@pytest.mark.parametrize("target", BOTH_SETS)
@pytest.mark.parametrize("spelling", SPELLINGS[:3])
def test_one_dispatch_appends_a_layers_keys_and_values(spelling, target):
    assert len(appends_of(step_plan(spelling, target, 1024))) == LAYERS


@pytest.mark.parametrize("target", BOTH_SETS)
def test_few_plans_serve_a_growing_cache(target):
    graph = graph_of("GroupQueryAttention")
    plans = Plans(graph)
    for cached in range(2, 2000, 7):
        if not plans.find(sizes := step_sizes(cached)):
            plans.add(compile_graph(graph, TARGETS[target], sizes))
    assert len(plans) <= 2
    del sizes["capacity for past"]
    assert plans.find(sizes) is None


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_one_plan_serves_a_reply_at_every_remainder_of_its_length(spelling, batch):
    graph = imported(Decoder(spelling, 1).model)
    plans = Plans(graph)
    steps = [
        step_sizes(cached) | {"batch": batch, "capacity for past": 99} for cached in range(40, 48)
    ]
    plans.add(compile_graph(graph, TARGETS["Mesa 26"], steps[0]))
    assert all(plans.find(sizes) for sizes in steps)
