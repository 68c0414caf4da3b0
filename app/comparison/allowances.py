"""How far one operator's result may be from the reference's in an honest implementation.

WPT's tolerance is a number of ULP of the result. That assumes that no terms cancel, so the
rounding of the terms is allowed for as well. docs/comparing.md gives the formula.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from webnn_server.app.comparison.piece import Piece
from webnn_server.app.conformance.tolerances import tolerance_for
from webnn_server.app.graph.model import Node
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import indexing, normalization, recurrent, reduction
from webnn_server.ops.convolution import Convolution
from webnn_server.ops.tensor import Array, DataType
from webnn_server.ops.unary import Cast

Operands = Mapping[str, Any]
# From the call, the size of its result and its operands, to the size of its terms.
Terms = Callable[[Any, Array, Operands], Array | float]

_TERM_ROUNDINGS = 4  # of an element-wise formula
_LEAST_POWER = 1e-24  # a quick exponential clamps its argument some way above underflow
_WINOGRAD_ROUNDINGS = 32  # of the largest sum, since such a convolution mixes neighbouring pixels


def _absolute(call: Any, result: Array, x: Operands) -> Array:
    """Compute a linear operator with every term made positive."""
    factors = {key: abs(getattr(call, key)) for key in ("alpha", "beta") if hasattr(call, key)}
    return call.model_copy(update=factors).reference(**{k: abs(v) for k, v in x.items()})


def _normalized(call: normalization.Normalization, result: Array, x: Operands) -> Array:
    """Allow for the variance being the mean square less the square of the mean."""
    data = x["input"]
    if "mean" in x:
        positive = {key: abs(value) for key, value in x.items()}
        return call.reference(**positive | {"mean": -positive["mean"]})
    axes = call.statistics_axes(data.ndim)
    variance = data.var(axes, keepdims=True) + call.epsilon
    offset = (data * data).mean(axes, keepdims=True) / variance
    spread = abs(data - data.mean(axes, keepdims=True)) / np.sqrt(variance)
    scale, bias = (abs(x[key]).max() if key in x else 1 for key in ("scale", "bias"))
    return (2 * np.sqrt(offset) + spread * offset) * scale + bias * ("bias" in x)


def _logarithm_of_sum(call: Any, result: Array, x: Operands) -> Array:
    logarithms = call.reference(abs(x["input"])) - call.reference(x["input"])
    return np.exp(logarithms)


def _softmax(call: Any, result: Array, x: Operands) -> Array:
    exponents = abs(x["input"]) + abs(x["input"].max(call.axis, keepdims=True))
    return result * exponents + _LEAST_POWER


def _dequantized(call: Any, result: Array, x: Operands) -> Array:
    stored, zero = (abs(x[key].astype(float)) for key in ("input", "zero_point"))
    return call.reference(stored, abs(x["scale"]), -zero)


# Operators whose error grows with the number of terms.
_SUMS: dict[str, Terms] = {
    **dict.fromkeys(("matmul", "gemm", "conv2d", "convTranspose2d"), _absolute),
    **dict.fromkeys(("reduceSum", "reduceMean", "cumulativeSum", "averagePool2d"), _absolute),
    **dict.fromkeys(("instanceNormalization", "layerNormalization"), _normalized),
    **dict.fromkeys(("gru", "gruCell", "lstm", "lstmCell"), lambda _, result, x: result.max()),
    "reduceLogSum": _logarithm_of_sum,
    "reduceLogSumExp": lambda *_: 1,
}
# Formulas that cancel, or that magnify the rounding of their argument.
_FORMULAS: dict[str, Terms] = {
    **dict.fromkeys(("gelu", "hardSwish"), lambda _, result, x: abs(x["input"])),
    **dict.fromkeys(("sigmoid", "softplus"), lambda *_: 1),
    **dict.fromkeys(
        ("linear", "hardSigmoid"), lambda c, _, x: abs(c.alpha * x["input"]) + abs(c.beta)
    ),
    **dict.fromkeys(("sin", "cos", "tan"), lambda _, result, x: abs(x["input"]) * (1 + result**2)),
    "batchNormalization": _normalized,
    "dequantizeLinear": _dequantized,
    "elu": lambda call, _, x: abs(call.alpha) * (x["input"] < 0),
    "exp": lambda _, result, x: result * abs(x["input"]),
    "pow": lambda _, result, x: result * abs(np.log(result)),
    "resample2d": lambda _, result, x: abs(x["input"]).max() * max(x["input"].shape) / 4,
    "softmax": _softmax,
}


def _is_undefined(call: Any, x: Operands, result: Array) -> Array | bool:
    """Return where the specification leaves the result to the implementation."""
    if isinstance(call, reduction.ArgExtreme):
        data = x["input"] if call.kind == "max" else -x["input"].astype(float)
        extremes = (data == data.max(call.axis, keepdims=True)).sum(call.axis)
        return np.reshape(extremes != 1, result.shape)
    if isinstance(call, indexing.Scattering):
        places = np.arange(result.size).reshape(result.shape)
        written = call.gather().reference(places, x["indices"]).ravel()
        return (np.bincount(written, minlength=result.size) > 1).reshape(result.shape)
    if isinstance(call, Cast) and x["input"].dtype.kind == "f":
        low, high = call.data_type.bounds
        return np.logical_not((x["input"] >= low) & (x["input"] <= high))
    if call.name == "sign":
        return np.asarray(np.isnan(x["input"]))
    if call.name == "quantizeLinear":  # no integer stands for a NaN
        has_no_scale = not (np.isfinite(x["scale"]) & (x["scale"] != 0)).all()
        return np.asarray(np.isnan(x["input"]) | has_no_scale)
    if isinstance(call, Convolution) or (call.name == "resample2d" and call.mode == "linear"):
        # Some methods multiply neighbours by zero, and so turn an infinity into NaN around it.
        return not all(np.isfinite(operand).all() for operand in x.values())
    if call.name == "div" and result.dtype.kind != "f":
        return np.broadcast_to(x["b"] == 0, result.shape)
    return False


def _roundings(call: Any, ulp: float, x: Operands, data_type: DataType) -> float:
    """Count the roundings that may add up in one result."""
    if call.name in ("instanceNormalization", "layerNormalization"):
        shape = x["input"].shape
        ulp = max(ulp, math.prod(shape[axis] for axis in call.statistics_axes(len(shape))))
    if isinstance(call, recurrent.Cell):
        ulp += 2 * (x["weight"].shape[-1] + x["recurrent_weight"].shape[-1])
    if data_type is DataType.FLOAT16 and ulp > 64:
        # The worst case of a long float16 sum is no answer at all, so errors count as independent.
        ulp = max(64, 2 * math.sqrt(ulp))
    return ulp + 2


def _rounding_error(call: Any, ulp: float, x: Operands, result: Tensor) -> Array:
    size = np.nan_to_num(abs(result.array.astype(float)), posinf=0)
    count = _roundings(call, ulp, x, result.data_type)
    error = count * size
    if terms := _SUMS.get(call.name) or _FORMULAS.get(call.name):
        finite = {key: np.nan_to_num(value, posinf=0, neginf=0) for key, value in x.items()}
        total = np.nan_to_num(terms(call, size, finite), posinf=0)
        error += total * (count / 4 + 2 if call.name in _SUMS else _TERM_ROUNDINGS)
        if isinstance(call, Convolution) and result.data_type is DataType.FLOAT32:
            error += _WINOGRAD_ROUNDINGS * np.max(total)
    limits = np.finfo(result.data_type.numpy)
    error *= float(limits.eps)
    if call.name in ("reduceL2", "l2Pool2d"):  # small squares underflow before their root is taken
        lost = ulp * float(limits.smallest_subnormal)
        error += lost / np.maximum(size, math.sqrt(lost))
    return error + float(limits.tiny)  # a subnormal may become zero


def allowances(node: Node, piece: Piece) -> dict[str, Array]:
    """Return the largest honest error of each element of each of the operator's results.

    It is infinite where any value is right.
    """

    def operand(name: str) -> Array:
        tensor = piece.values[name]
        return tensor.array.astype(np.float64) if tensor.data_type.is_float else tensor.array

    call, x, found = node.operator, node.arguments(operand), {}
    tolerance = tolerance_for(piece.only([node]).graph())
    for name in node.outputs:
        result = piece.values[name]
        allowed: Array | float = tolerance.value
        with np.errstate(all="ignore"):
            if result.data_type.is_float and tolerance.metric_type == "ATOL":
                allowed += _rounding_error(call, 0, x, result)
            elif result.data_type.is_float and tolerance.value:
                allowed = _rounding_error(call, tolerance.value, x, result)
            elif call.name == "quantizeLinear":  # the quotient is rounded first
                epsilon = np.finfo(piece.values[node.operand_names[0]].array.dtype).eps
                allowed += 2 * float(epsilon) * abs(result.array.astype(float))
            is_open = _is_undefined(call, x, result.array) | np.isnan(result.array)
            allowed = np.where(is_open, np.inf, allowed)
        found[name] = np.broadcast_to(allowed, result.array.shape)
    return found
