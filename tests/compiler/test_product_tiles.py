"""How products of real models' sizes are divided among threads. None of this needs a device."""

import re
from itertools import pairwise

import pytest

from tests.weights import NARROW_TYPES, Net
from webnn_server.app.compiler.compile import compile_graph
from webnn_server.ops.sizes import current
from webnn_server.shaders.target import Target

MESA = {"max_bindings": 32, "has_subgroups": True, "has_int64": True}
CPU, OLD_CPU = Target("cpu", 8, **MESA), Target("cpu", 8, has_slow_loads=True, **MESA)
GPU = Target("gpu")
# As (depth, columns). SmolLM2 has one weight for its queries, keys and values.
SMOLLM2 = [(576, 960), (576, 576), (576, 1536), (1536, 576)]
MINILM = [(384, 384), (384, 1536), (1536, 384)]


def product_of(depth, columns, data_type):
    """A product of an input of the shape [batch, length, depth] with a weight."""
    net = Net()
    weight = net.blocked_rows(data_type, depth, columns)
    x = net.named_input("batch", "length", depth)
    return net.finish(net.call("matmul", a=x, b=weight))


def plan_at(graph, target, length, batch=1):
    return compile_graph(graph, target, {"batch": batch, "length": length})


def only_kernel(graph, target, length, batch=1):
    (step,) = plan_at(graph, target, length, batch).steps
    return step.kernel


def groups(kernel):
    return current(kernel.groups)


def threads(kernel):
    return groups(kernel) * int(re.search(r"@workgroup_size\((\d+)\)", kernel.source)[1])


@pytest.mark.parametrize("data_type", ["float32", *NARROW_TYPES])
@pytest.mark.parametrize(("depth", "columns"), SMOLLM2)
def test_a_token_fills_a_gpu_in_one_dispatch(depth, columns, data_type):
    assert threads(only_kernel(product_of(depth, columns, data_type), GPU, 1)) >= 8192


@pytest.mark.parametrize("target", [CPU, OLD_CPU, GPU], ids=["cpu", "old cpu", "gpu"])
@pytest.mark.parametrize(("depth", "columns"), SMOLLM2)
def test_a_batch_of_tokens_takes_one_dispatch(target, depth, columns):
    graph = product_of(depth, columns, "uint4")
    assert [len(plan_at(graph, target, 1, batch).steps) for batch in (1, 3, 16)] == [1, 1, 1]


@pytest.mark.parametrize("target", [CPU, GPU], ids=["cpu", "gpu"])
def test_the_depth_of_a_large_model_takes_one_dispatch(target):
    assert len(plan_at(product_of(14336, 128, "uint4"), target, 1).steps) == 1


def test_a_vocabulary_fills_a_gpu_with_fewer_slices():
    count = threads(only_kernel(product_of(576, 49152, "uint4"), GPU, 1))
    assert GPU.busy_threads <= count <= 8 * GPU.busy_threads


@pytest.mark.parametrize(("depth", "columns"), MINILM)
def test_a_sentence_fills_a_gpu_in_one_dispatch(depth, columns):
    kernel = only_kernel(product_of(depth, columns, "float32"), GPU, 128)
    assert groups(kernel) >= 48 and threads(kernel) >= 8192


def test_tiles_grow_with_named_rows():
    graph = product_of(384, 384, "float32")
    rows_per_group = [n * 64 / groups(only_kernel(graph, GPU, n, 64)) for n in (2, 512)]
    assert rows_per_group[1] >= 8 * rows_per_group[0]


def test_a_deep_product_with_few_tiles_is_split_at_named_rows():
    graph = product_of(8192, 64, "float32")
    assert threads(plan_at(graph, GPU, 100).steps[0].kernel) >= 8192
    assert len(plan_at(graph, GPU, 5000).steps) == 1


@pytest.mark.parametrize(("target", "most"), [(CPU, 3), (OLD_CPU, 4), (GPU, 5)])
def test_a_few_plans_serve_every_number_of_rows(target, most):
    net, traces = Net(), []
    x = net.named_input("batch", "length", 576)
    for depth, columns in (576, 1536), (1536, 192), (192, 576):
        x = net.call("matmul", a=x, b=net.blocked_rows("uint4", depth, columns))
    graph = net.finish(x)
    for length in *range(1, 70), *range(70, 10_000, 97):
        if not any(trace.at({"batch": 1, "length": length}) for trace in traces):
            traces.append(plan_at(graph, target, length).trace)
    assert len(traces) <= most


def test_the_work_of_a_batch_grows_by_at_most_four_rows_at_a_time():
    graph = product_of(576, 1536, "uint4")
    steps = [plan_at(graph, CPU, 1, batch).steps[0] for batch in (1, 4, 6, 12, 16, 18)]
    counts = [current(step.multiplications) for step in steps]
    assert [(more - fewer) / counts[0] for fewer, more in pairwise(counts)] == [3, 4, 4, 4, 4]
