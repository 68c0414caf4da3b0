"""How many dispatches real networks take, counted without a device."""

from functools import cache

import pytest

from benchmarks import synthetic
from tests.compiler.test_caches import BOTH_SETS, step_sizes
from tests.compiler.test_default_limits import TARGETS
from tests.decoders import Decoder
from tests.importer.models import imported
from webnn_server.app.compiler.compile import compile_graph

SMOLLM2_LAYERS = 30
# What its export does besides the layers and the logits: look up and check the tokens.
EMBEDDING_DISPATCHES = 4


@cache
def smollm2(layers):
    sizes = {"heads": 9, "groups": 3, "size": 64, "inner": 1536, "words": 4916}
    return imported(Decoder("GroupQueryAttention", layers, **sizes).model)


@cache
def resnet18():
    net = synthetic.Network()
    x = net.node("Relu", net.conv(net.input(1, 3, 224, 224), 3, 64, 7, stride=2))
    x, inputs = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // inputs
        y = net.conv(net.node("Relu", net.conv(x, inputs, outputs, 3, stride)), outputs, outputs, 3)
        x = net.conv(x, inputs, outputs, 1, stride) if stride > 1 else x
        x, inputs = net.node("Relu", net.node("Add", y, x)), outputs
    pooled = net.node("Flatten", net.node("GlobalAveragePool", x))
    net.node("Gemm", pooled, net.weight(1000, 512), net.weight(1000), transB=1)
    return imported(net.model(synthetic.PICTURES))


def picture_plan(graph, target, height, width):
    sizes = {"batch_size": 1, "height": height, "width": width}
    return compile_graph(graph, TARGETS[target], sizes)


def names_in(steps):
    return [operator.name for step in steps for operator in step.operators]


@pytest.mark.parametrize("target", BOTH_SETS)
@pytest.mark.parametrize("cached", [32, 1024, 2000])
def test_a_token_of_smollm2_takes_at_most_275(target, cached):
    two, three = (
        compile_graph(smollm2(layers), TARGETS[target], step_sizes(cached)).dispatches
        for layers in (2, 3)
    )
    assert three - two <= 7
    assert two + (SMOLLM2_LAYERS - 2) * (three - two) + EMBEDDING_DISPATCHES <= 275


@pytest.mark.parametrize(("height", "width"), [(224, 224), (160, 333)])
def test_resnet18_takes_at_most_35_on_a_gpu(height, width):
    plan = picture_plan(resnet18(), BOTH_SETS[1], height, width)
    assert plan.dispatches <= 35
    assert [names_in(plan.steps).count(name) for name in ("relu", "add")] == [17, 8]


@pytest.mark.parametrize("spare", [0, 1], ids=["whole vec4s", "odd channels"])
def test_no_element_wise_kernel_stands_between_separable_layers(spare):
    synthetic.mobilenet(net := synthetic.Network(), 224, spare)
    plan = picture_plan(imported(net.model(synthetic.PICTURES)), BOTH_SETS[0], 224, 224)
    assert [step.kernel.name for step in plan.steps].count("map") <= 2
    assert names_in(plan.steps).count("clamp") == 35
