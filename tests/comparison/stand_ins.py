"""Implementations of WebNN in NumPy, for `compare --with`: honest ones, and ones with faults.

Each is the reference with some operators replaced. A replacement gets the call, its operands in
float64, and the operators before it whose results stay inside the graph.
"""

import os
import sys
import threading

import numpy as np

from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.feeds import feeds_from_graph
from webnn_server.app.graph.model import as_list
from webnn_server.app.graph.node_reference import evaluate_node
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.convolution import permutation


def implementation(**replacements):
    def run(document):
        graph = check_graph(document)
        known, inner = {**graph.constants, **feeds_from_graph(document, graph)}, {}

        def operand(name):
            return known[name].array.astype(float if known[name].data_type.is_float else int)

        for node in graph.nodes:
            results, result = None, None
            if replacement := replacements.get(node.operator.name):
                fused = [inner[name] for name in node.operand_names if name in inner]
                with np.errstate(all="ignore"):
                    result = replacement(node.operator, fused, **node.arguments(operand))
                    if result is not None:
                        kind = graph.descriptors[node.outputs[0]].data_type
                        results = [Tensor(kind, np.asarray(x, kind.numpy)) for x in as_list(result)]
            results = results or evaluate_node(node, known.__getitem__, graph.descriptors)
            known.update(zip(node.outputs, results, strict=True))
            inner |= {x: node.operator.name for x in node.outputs if x not in graph.outputs}
        return {name: known[name].to_json() for name in document["expectedOutputs"]}

    return run


def summing(kind, step, *, is_backwards=False):
    """Products and sums that add `step` terms at a time to a total of this type."""

    def in_steps(count, part):
        starts, total = range(0, count, step), kind(0)
        for start in reversed(starts) if is_backwards else starts:
            total = (total + part(slice(start, start + step)).astype(kind)).astype(kind)
        return total

    def product(a, b):
        a, b = a.astype(np.float32), b.astype(np.float32)
        return in_steps(a.shape[-1], lambda terms: a[..., terms] @ b[..., terms, :])

    def conv2d(call, _, input, filter, bias=0):
        image = input.transpose(permutation(call.input_layout, "nhwc"))
        weights = filter.transpose(permutation(call.filter_layout, "hwio"))
        if call.groups > 1:
            return None
        shape = call.output_shape(image.shape, weights.shape)
        patches, _ = call.reference_windows(image, shape[1:3], weights.shape[:2])
        sums = product(patches.reshape(-1, weights[..., 0].size), weights.reshape(-1, shape[3]))
        result = sums.reshape(shape) + np.asarray(bias, kind)
        return result.transpose(permutation("nhwc", call.input_layout))

    def reduce_sum(call, _, input):
        axes = tuple(range(input.ndim)) if call.axes is None else call.axes
        rows = np.moveaxis(input, axes, range(len(axes)))
        rows = rows.reshape(-1, *rows.shape[len(axes) :]).astype(np.float32)
        sums = in_steps(len(rows), lambda terms: rows[terms].sum(0))
        divisor = len(rows) if call.name == "reduceMean" else 1
        return np.reshape(sums.astype(float) / divisor, np.shape(call.reference(input)))

    return {
        "matmul": lambda call, _, a, b: product(a, b),
        "conv2d": conv2d,
        "reduceSum": reduce_sum,
        "reduceMean": reduce_sum,
    }


def _tanh_for_erf(call, _, input):
    return np.tanh(input)


def _without_strides(call, _, **operands):
    """The right shape, but from neighbouring positions."""
    height, width = call.reference(**operands).shape[2:]
    return call.model_copy(update={"strides": (1, 1)}).reference(**operands)[..., :height, :width]


def _relu_lost_after_a_convolution(call, fused, input):
    return input if fused == ["conv2d"] else None


def _softmax_of_the_first_axis(call, _, input):
    return call.model_copy(update={"axis": 0}).reference(input)


def refused(call, _, **operands):
    raise TypeError(f"{call.name} is not supported")


honest = implementation()
backwards = implementation(**summing(np.float32, 16, is_backwards=True))
wrong_operator = implementation(erf=_tanh_for_erf)
wrong_option = implementation(conv2d=_without_strides)
wrong_when_fused = implementation(relu=_relu_lost_after_a_convolution)
float16_sums = implementation(matmul=summing(np.float16, 16)["matmul"])
exits = implementation(erf=lambda *_, **operands: sys.exit(0))
is_killed = implementation(erf=lambda *_, **operands: os.kill(os.getpid(), 9))
hangs = implementation(erf=lambda *_, **operands: threading.Event().wait())
two_faults = implementation(erf=_tanh_for_erf, softmax=_softmax_of_the_first_axis)
