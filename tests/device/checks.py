"""Running graphs on the device, and comparing the results with the reference."""

import os
import zlib

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.conformance.cases import Tolerance
from webnn_server.app.conformance.generator.draw import Draw
from webnn_server.app.conformance.judge import compare
from webnn_server.app.conformance.tolerances import tolerance_for
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.feeds import sizes_from_feeds
from webnn_server.app.graph.reference import evaluate
from webnn_server.ops.tensor import DataType

# EFFORT=30 runs thirty times as many examples of each property.
EFFORT = int(os.environ.get("EFFORT", 1))
SMALL_SIZES = (1, 2, 3, 4, 5, 7, 8, 9)
# Primes, and the neighbours of a word, a tile, a chunk and a workgroup.
AWKWARD_SIZES = (*SMALL_SIZES, 12, 13, 16, 17, 31, 32, 33, 64, 65, 67, 128, 129, 257, 513, 1031)


def examples(count):
    return settings(max_examples=count * EFFORT)


def seeded(topic, seed=0, sizes=SMALL_SIZES, most_elements=100):
    random = np.random.default_rng([seed, zlib.crc32(topic.encode())])
    return Draw(random, portable=False, sizes=sizes, most_elements=most_elements)


seeds = st.integers(0, 2**32 - 1)
scales = st.sampled_from([(AWKWARD_SIZES, 3000), (SMALL_SIZES, 100), (AWKWARD_SIZES, 30000)])


def ulp(value):
    return Tolerance(metric_type="ULP", value=value)


def within(absolute, relative=0):
    return Tolerance(metric_type="ATOL", value=absolute, relative=relative)


def own_tolerance(graph):
    """WPT's tolerance for one operator, tightened to what this engine achieves."""
    allowed, name = tolerance_for(graph), graph.nodes[0].static.operator.name
    data_type = next(iter(graph.outputs.values())).data_type
    is_half = data_type is DataType.FLOAT16
    if name.startswith(("gru", "lstm", "linearAttention")):
        return within(1e-5, 1e-3 if is_half else 1e-5)
    if not data_type.is_float:
        return ulp(allowed.value if name == "resample2d" else 0)
    most = 1 if is_half else 16
    return ulp(min(most, 4 if allowed.metric_type == "ATOL" else allowed.value))


def run(engine, graph, feeds, *, target=None, fuse=True, plan=None):
    """`target` may claim less than the device has."""
    feeds = {name: feeds[name] for name in graph.inputs}
    sizes = sizes_from_feeds(feeds, graph)
    plan = plan or compile_graph(graph, target or engine.target, sizes, fuse=fuse)
    model = engine.new_model(graph)
    model.plans.add(plan)
    return engine.compute(model, feeds)


def assert_close(outputs, expected, tolerance):
    assert outputs.keys() == expected.keys()
    for name, tensor in expected.items():
        assert outputs[name].descriptor == tensor.descriptor, name
        fault = compare(name, outputs[name], tensor, tolerance).fault
        assert fault is None, f"{name} {fault}"


def assert_matches_reference(engine, graph, feeds, tolerance=None, **options):
    outputs = run(engine, graph, feeds, **options)
    assert_close(outputs, evaluate(graph, feeds), tolerance or own_tolerance(graph))
    return outputs


def checked(call, constants=()):
    """A drawn call as a graph and its feeds."""
    return check_graph(call.graph(constants)), call.tensors()


def described(call):
    return f"{call.to_json()} on {[str(x.descriptor) for x in call.tensors().values()]}"


def bits(array):
    return np.ascontiguousarray(array).view(f"u{array.itemsize}")


def assert_same_bits(outputs, expected):
    """Which NaN an operation gives is up to the driver."""
    for name, tensor in expected.items():
        got, wanted = (
            np.where(np.isnan(x), x.dtype.type(1), x) for x in (outputs[name].array, tensor.array)
        )
        np.testing.assert_array_equal(np.isnan(outputs[name].array), np.isnan(tensor.array), name)
        np.testing.assert_array_equal(bits(got), bits(wanted), name)
