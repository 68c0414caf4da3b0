"""How attention's work is divided, for SmolLM2's heads and named dimensions."""

import re

import pytest

from tests.device.test_patterns import writer
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.shaders.target import Target

TARGETS = {"cpu": Target("cpu", 8, has_subgroups=True), "gpu": Target("gpu")}
WORKGROUP_BYTES = 16384  # that WebGPU guarantees


def layer(target, tokens, keys, *, head=64):
    cache = [3, 1, "keys", head]
    w = writer(query=[3, 3, "tokens", head], key=cache, value=cache, mask=["tokens", "keys"])
    flipped = w.transpose(input="key", options={"permutation": [0, 1, 3, 2]})
    scores = w.add(a=w.matmul(a="query", b=flipped), b="mask")
    graph = w.finish(w.relu(input=w.matmul(a=w.softmax(input=scores, axis=3), b="value")))
    return compile_graph(graph, TARGETS[target], {"tokens": tokens, "keys": keys})


def threads(plan, step):
    (size,) = re.findall(r"@workgroup_size\((\d+)\)", step.kernel.source)
    return plan.evaluate(step.kernel.groups) * int(size)


@pytest.mark.parametrize("head", [64, 256])
def test_a_token_at_1024_keys_has_4096_threads(head):
    plan = layer("gpu", 1, 33, head=head).at({"tokens": 1, "keys": 1024})
    (step,) = (step for step in plan.steps if step.kernel.name == "attention_step")
    assert threads(plan, step) >= 4096


@pytest.mark.parametrize("target", TARGETS)
def test_a_token_takes_one_dispatch_after_few_keys_and_two_after_many(target):
    plan = layer(target, 1, 33)
    for keys, dispatches in (2, 1), (256, 1), (1024, 2), (100_000, 2):
        assert plan.at({"tokens": 1, "keys": keys}).dispatches == dispatches + 1  # and the relu


@pytest.mark.parametrize("head", [4, 64, 68, 128, 256])
@pytest.mark.parametrize(("tokens", "name"), [(1, "attention_step"), (512, "attention_staged")])
def test_a_tile_fits_workgroup_memory(tokens, name, head):
    plan = layer("gpu", tokens, 512, head=head)
    (source,) = (x.kernel.source for x in plan.steps if x.kernel.name == name)
    arrays = re.findall(r"var<workgroup> \w+: array<vec(\d)f, (\d+)>", source)
    assert len(arrays) == source.count("var<workgroup>") > 0
    assert sum(4 * int(width) * int(count) for width, count in arrays) <= WORKGROUP_BYTES
