"""The default limits admit the large work that people bring, and refuse what would never end."""

from functools import cache

import pytest

from tests.graphs import call, document, operand
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.check import check_graph
from webnn_server.app.settings import GPU_MAX_WORK, SOFTWARE_MAX_WORK, Limits
from webnn_server.shaders.target import Target

MESA = {"max_bindings": 32, "max_buffer_bytes": 2**31 - 1, "has_subgroups": True}
TARGETS = {
    "Mesa 22": Target("cpu", 8, has_slow_loads=True, **MESA),
    "Mesa 26": Target("cpu", 8, **MESA),
    "Mesa 26 without AVX-512": Target("cpu", 8, has_few_registers=True, **MESA),
    "the gpu kernels on Mesa": Target("gpu", 8, **MESA),
}
MOST_BYTES = 4 << 30  # the default for one graph, on a machine that has the memory


def transformer(layers, heads, head, inner, *, is_gated, vocabulary=None, returns_scores=False):
    """A model's products, attention and norms, with its weights as inputs."""
    width, operators = heads * head, []
    inputs = {"x": operand("float32", ["batch", "length", width])}
    inputs["split"] = operand("uint32", [2], [heads, head], constant=True)

    def add(name, **arguments):
        operators.append(call(name, f"v{len(operators)}", **arguments))
        return operators[-1]["outputs"]

    def dense(x, *shape):
        inputs[weight := f"w{len(inputs)}"] = operand("float32", shape)
        return add("matmul", a=x, b=weight)

    def by_heads(x, *order):
        cut = add("reshapeDynamic", input=dense(x, width, width), newShape=headed)
        return add("transpose", input=cut, options={"permutation": list(order)})

    def residual(x, y):
        return add("layerNormalization", input=add("add", a=x, b=y), options={"axes": [2]})

    x, shape = "x", add("shape", input="x")
    leading = add("slice", input=shape, starts=[0], sizes=[2])
    headed = add("concat", inputs=[leading, "split"], axis=0)
    for _ in range(layers):
        scores = add("matmul", a=by_heads(x, 0, 2, 1, 3), b=by_heads(x, 0, 2, 3, 1))
        mixed = add("matmul", a=add("softmax", input=scores, axis=3), b=by_heads(x, 0, 2, 1, 3))
        mixed = add("transpose", input=mixed, options={"permutation": [0, 2, 1, 3]})
        x = residual(x, dense(add("reshapeDynamic", input=mixed, newShape=shape), width, width))
        hidden = add("gelu", input=dense(x, width, inner))
        hidden = add("mul", a=hidden, b=dense(x, width, inner)) if is_gated else hidden
        x = residual(x, dense(hidden, inner, width))
    result = dense(x, width, vocabulary) if vocabulary else x
    if returns_scores:
        result = add("reduceMax", input=scores)
    return check_graph(document(inputs, *operators, outputs=[result]))


def products(side, count):
    steps = (call("matmul", f"x{i + 1}", a=f"x{i}", b="x0") for i in range(count))
    return check_graph(document({"x0": operand("float32", [side, side])}, *steps))


@cache
def ordinary_work():
    smollm2 = transformer(30, 9, 64, 1536, is_gated=True, vocabulary=49152)
    return {
        "SmolLM2": (smollm2, {"batch": 1, "length": 4096}),
        "MiniLM": (transformer(6, 12, 32, 1536, is_gated=False), {"batch": 256, "length": 512}),
        "product": (products(8192, 1), {}),
    }


def plan_for(target, graph, sizes=None):
    return compile_graph(graph, target, sizes, max_tensor_bytes=target.max_tensor_bytes)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["SmolLM2", "MiniLM", "product"])
def test_ordinary_work_passes_every_limit(name, target):
    plan, limits = (
        plan_for(TARGETS[target], *ordinary_work()[name]),
        Limits(max_memory_bytes="16GiB"),
    )
    assert 1e12 < plan.work < SOFTWARE_MAX_WORK / 2 < GPU_MAX_WORK
    assert plan.dispatches <= limits.max_primitives and len(plan.shaders) <= limits.max_pipelines
    staged = plan.bytes_of("output")
    assert plan.bytes_of("constant", "intermediate", "input", "output") + staged <= MOST_BYTES


def test_scores_that_must_be_stored_are_held_to_the_limit_on_a_tensor():
    graph = transformer(1, 12, 32, 1536, is_gated=False, returns_scores=True)
    with pytest.raises(InvalidError, match=r"maxTensorByteLength.*batch = 256"):
        plan_for(TARGETS["Mesa 26"], graph, {"batch": 256, "length": 512})


@pytest.mark.parametrize(("count", "limit"), [(10, SOFTWARE_MAX_WORK), (1000, GPU_MAX_WORK)])
def test_hopeless_work_is_past_the_limit(count, limit):
    assert plan_for(TARGETS["Mesa 26"], products(8192, count)).work > limit


@pytest.mark.parametrize(
    ("count", "side", "is_admitted"), [(1000, 256, True), (10**5, 1000, False)]
)
def test_adaptive_boxes_are_charged_for_the_pixels_that_they_may_cover(count, side, is_admitted):
    inputs = {
        "input": operand("float32", [1, 256, side, side]),
        "boxes": operand("float32", [count, 4]),
        "batchIndices": operand("int32", [count]),
    }
    layer = call("roiAlign", "y", **{name: name for name in inputs})
    plan = plan_for(TARGETS["Mesa 26"], check_graph(document(inputs, layer, extensions=True)))
    assert (plan.work < SOFTWARE_MAX_WORK) == is_admitted
    passes = [step.work for step in plan.steps if step.kernel.name == "roi_align"]
    assert max(passes) < 1.1 * min(passes)  # or the later ones would not be cut into slices
