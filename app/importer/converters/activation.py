"""Activations, and the functions that are built from exp, log and atan."""

import math
from collections.abc import Sequence

from webnn_server.app.importer.table import Site, converts, in_float32, needs
from webnn_server.app.importer.values import OnnxValue, emit, where
from webnn_server.ops.tensor import DataType

# Below this, 1 + x loses too many of the digits of x, and five terms of a series are exact.
_SERIES_BELOW = 1 / 32
# Above this, x² + 1 and x² - 1 are x² in float32.
_HUGE = 2.0**14


def log1p(x: OnnxValue) -> OnnxValue:
    series = x * (x * (x * (x * (x * (1 / 5) - 1 / 4) + 1 / 3) - 1 / 2) + 1)
    return where(emit("abs", x) < _SERIES_BELOW, series, emit("log", x + 1))


@converts("Elu")
def elu(site: Site, x: OnnxValue, *, alpha: float = 1.0) -> OnnxValue:
    return emit("elu", x, alpha=alpha)


@converts("LeakyRelu")
def leaky_relu(site: Site, x: OnnxValue, *, alpha: float = 0.01) -> OnnxValue:
    return emit("leakyRelu", x, alpha=alpha)


@converts("HardSigmoid")
def hard_sigmoid(site: Site, x: OnnxValue, *, alpha: float = 0.2, beta: float = 0.5) -> OnnxValue:
    return emit("hardSigmoid", x, alpha=alpha, beta=beta)


@converts("Celu")
@in_float32
def celu(site: Site, x: OnnxValue, *, alpha: float = 1.0) -> OnnxValue:
    return where(x > 0, x, _expm1(x / alpha) * alpha)


@converts("Selu")
@in_float32
def selu(
    site: Site, x: OnnxValue, *, alpha: float = 1.6732632, gamma: float = 1.050701
) -> OnnxValue:
    return emit("elu", x, alpha=alpha) * gamma


@converts("Gelu")
@in_float32
def gelu(site: Site, x: OnnxValue, *, approximate: str = "none") -> OnnxValue:
    if approximate != "tanh":
        return emit("gelu", x)
    # (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its digits for negative x.
    return x * emit("sigmoid", (x + x * x * x * 0.044715) * math.sqrt(8 / math.pi))


@converts("Mish")
@in_float32
def mish(site: Site, x: OnnxValue) -> OnnxValue:
    return x * emit("tanh", emit("softplus", x))


@converts("Softmax")
def softmax(site: Site, x: OnnxValue, *, axis: int = -1) -> OnnxValue:
    return emit("softmax", x, axis % x.rank)


def _log_sum_exp(x: OnnxValue, axes: Sequence[int]) -> tuple[OnnxValue, OnnxValue]:
    """Return log(sum(exp(x))) as two terms: the maximum, and the rest.

    Leaving the maximum's own 1 out of the sum keeps the digits of a small rest.
    """
    along = {"axes": axes, "keep_dimensions": True}
    peak = emit("reduceMax", x, **along)
    is_peak = emit("equal", x, peak)
    ties = emit("reduceSum", is_peak.cast(x.data_type), **along) - 1
    others = emit("reduceSum", where(is_peak, 0, emit("exp", x - peak)), **along)
    return peak, log1p(others + ties)


@converts("LogSoftmax")
@in_float32
def log_softmax(site: Site, x: OnnxValue, *, axis: int = -1) -> OnnxValue:
    peak, rest = _log_sum_exp(x, [axis % x.rank])
    return x - peak - rest


@converts("Log")
def log(site: Site, x: OnnxValue) -> OnnxValue:
    """Convert Log. That of a sum of exponentials is taken in one step, which loses no digits."""
    if (total := x.arguments_of("reduceSum")) and (power := total["input"].arguments_of("exp")):
        peak, rest = _log_sum_exp(power["input"].cast(DataType.FLOAT32), total["axes"])
        return (peak + rest).reshape(*x.shape).cast(x.data_type)
    return emit("log", x)


def _expm1(x: OnnxValue) -> OnnxValue:
    return where(
        emit("abs", x) < 1, emit("tanh", x * 0.5) * (emit("exp", x) + 1), emit("exp", x) - 1
    )


@converts("Expm1")
@in_float32
def exp_minus_one(site: Site, x: OnnxValue) -> OnnxValue:
    return _expm1(x)


@converts("Log1p")
@in_float32
def log_of_one_plus(site: Site, x: OnnxValue) -> OnnxValue:
    return log1p(x)


@converts("Atan", note=needs("atan"))
def atan(site: Site, x: OnnxValue) -> OnnxValue:
    return emit("atan", x)


@converts("Asin", note=needs("atan"))
@in_float32
def asin(site: Site, x: OnnxValue) -> OnnxValue:
    return emit("atan", x / emit("sqrt", emit("sub", 1, x) * (x + 1)))


@converts("Acos", note=needs("atan"))
@in_float32
def acos(site: Site, x: OnnxValue) -> OnnxValue:
    return emit("atan", emit("sqrt", emit("sub", 1, x) / (x + 1))) * 2


@converts("Sinh")
@in_float32
def sinh(site: Site, x: OnnxValue) -> OnnxValue:
    root = emit("exp", emit("abs", x) * 0.5)  # exp(x) itself overflows before sinh(x) does
    return emit("tanh", x) * (root * 0.5 + emit("exp", emit("abs", x) * -1.5) * 0.5) * root


@converts("Asinh")
@in_float32
def asinh(site: Site, x: OnnxValue) -> OnnxValue:
    size = emit("abs", x)
    moderate = log1p(size + x * x / (emit("sqrt", x * x + 1) + 1))
    return emit("sign", x) * where(size > _HUGE, emit("log", size) + math.log(2), moderate)


@converts("Acosh")
@in_float32
def acosh(site: Site, x: OnnxValue) -> OnnxValue:
    moderate = log1p(x - 1 + emit("sqrt", x - 1) * emit("sqrt", x + 1))
    return where(x > _HUGE, emit("log", x) + math.log(2), moderate)


@converts("Atanh")
@in_float32
def atanh(site: Site, x: OnnxValue) -> OnnxValue:
    return (log1p(x) - log1p(-x)) * 0.5
