"""The tolerance that web-platform-tests allows each operator."""

import math
from collections.abc import Callable
from typing import Any

from webnn_server.app.conformance.cases import Tolerance
from webnn_server.app.graph.model import Graph, as_list
from webnn_server.ops.tensor import DataType, Descriptor

# In ULP, for float32 and float16. Operators that no table lists must be exact.
_FIXED = {
    **dict.fromkeys(("add", "sub", "mul", "sqrt", "prelu", "cast", "dequantizeLinear"), (1, 1)),
    **dict.fromkeys(("div", "reciprocal", "linear", "hardSigmoid"), (2, 2)),
    **dict.fromkeys(("elu", "gelu", "softplus"), (18, 18)),
    "atan": (4, 1),  # an extension
    "batchNormalization": (6, 6),
    "cosh": (32, 1),  # an extension, held to exp's
    "exp": (32, 1),
    "gru": (6, 6),
    "gruCell": (3, 3),
    "hardSwish": (4, 4),
    "instanceNormalization": (840, 8400),
    "layerNormalization": (14, 14),
    "leakyRelu": (1, 2),
    "lstm": (3, 3),
    "lstmCell": (1, 1),
    "pow": (32, 2),
    "random": (8, 8),  # an extension; the normal distribution takes a logarithm and a sine
    "range": (2, 1),  # proposed; held to a product and a sum
    "roiAlign": (32, 1),  # an extension
    "sigmoid": (34, 10),
    "softsign": (3, 3),
}
_ABSOLUTE = {
    **dict.fromkeys(("cos", "erf", "sin", "tan", "tanh"), (2**-10, 2**-9)),
    "linearAttention": (2**-16, 2**-8),  # an extension
    "log": (2**-10, 2**-10),
}
# The ULP allowed for each reduced element, and a fixed number on top.
_REDUCTIONS = {
    **dict.fromkeys(("reduceL1", "reduceProduct", "reduceSum"), (1, 0)),
    "reduceL2": (2, 1),
    "reduceLogSum": (1, 18),
    "reduceLogSumExp": (2, 18),
    "reduceMean": (1, 2),
    "reduceSumSquare": (2, 0),
}


def _gemm(call: Any, a: Descriptor, c: Descriptor | None = None, **_: Descriptor) -> int:
    addend = 0 if c is None or call.beta == 0 else 1 + (call.beta != 1)
    return int(2 * a.shape[0 if call.a_transpose else 1] + (call.alpha != 1) + addend)


def _convolution(call: Any, input: Descriptor, filter: Descriptor, **_: Descriptor) -> int:
    window = math.prod(filter.shape[call.filter_layout.index(letter)] for letter in "hw")
    return int(2 * window * input.shape[call.input_layout.index("c")] // call.groups)


def _pooling(call: Any, input: Descriptor) -> int:
    image = [input.shape[call.layout.index(letter)] for letter in "hw"]
    return int(math.prod(call.window_dimensions or image) + 2)


_COMPUTED: dict[str, Callable[..., int]] = {
    "averagePool2d": _pooling,
    "conv2d": _convolution,
    "convTranspose2d": _convolution,
    "cumulativeLogSumExp": lambda call, input: 2 * input.shape[call.axis] + 18,  # an extension
    "cumulativeProduct": lambda call, input: input.shape[call.axis] - 1,  # an extension
    "cumulativeSum": lambda call, input: input.shape[call.axis] - 1,
    "gemm": _gemm,
    "groupedMatmul": lambda call, a, **_: 2 * a.shape[-1],
    "l2Pool2d": _pooling,
    "matmul": lambda call, a, b: 2 * a.shape[-1],
    "resample2d": lambda call, input: (
        0 if call.mode != "linear" else 84 if input.data_type is DataType.FLOAT32 else 10
    ),
    "scatterReduce": lambda call, indices, **_: indices.size * (call.reduction in ("add", "mul")),
    "softmax": lambda call, input: 3 * input.shape[call.axis] + 3,
}


def _smooth_activations(call: Any) -> int:
    """Count how many times in a row a recurrent operator applies sigmoid or tanh."""
    smooth = sum(name != "relu" for name in getattr(call, "activations", ()))
    return int(smooth * getattr(call, "steps", 1))


def tolerance_for(graph: Graph) -> Tolerance:
    """Return the tolerance of a graph that has exactly one operator."""
    (node,) = (node.static for node in graph.nodes)
    call, operands = node.operator, node.arguments(graph.descriptors.__getitem__)
    first, output = as_list(next(iter(operands.values())))[0], graph.descriptors[node.outputs[0]]
    is_half = output.data_type is DataType.FLOAT16
    if call.name in _ABSOLUTE:
        return Tolerance(metric_type="ATOL", value=_ABSOLUTE[call.name][is_half])
    if count := _smooth_activations(call):
        # A few ULP suit relu, but WPT allows a single tanh far more. Each function gets that.
        return Tolerance(metric_type="ATOL", value=count * _ABSOLUTE["tanh"][is_half])
    if not output.data_type.is_float:
        ulp = int(call.name == "quantizeLinear" or getattr(call, "mode", None) == "linear")
    elif call.name in _REDUCTIONS:
        each, extra = _REDUCTIONS[call.name]
        ulp = each * first.size // max(output.size, 1) + extra
    elif call.name in _COMPUTED:
        ulp = _COMPUTED[call.name](call, **operands)
    else:
        ulp = _FIXED.get(call.name, (0, 0))[is_half]
    return Tolerance(metric_type="ULP", value=max(ulp, 0))
