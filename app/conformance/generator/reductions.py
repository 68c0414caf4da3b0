"""Calls of the reductions, scans and normalizations."""

import math

import numpy as np

from webnn_server.app.conformance.generator.calls import Arguments, builds
from webnn_server.app.conformance.generator.draw import Draw, tensor
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import Descriptor

_KEEP = (True, False)


def _terms(draw: Draw, name: str, x: Descriptor) -> Tensor:
    """Draw values whose partial results stay in range in whatever order they are combined."""
    count, is_float = max(x.size, 1), x.data_type.is_float
    if draw.is_wild() and (not is_float or name in ("reduceMax", "reduceMin")):
        return draw.anything(x)
    if name.endswith("Product"):
        factors = draw.numbers(x, 1, 2, 0.25) if is_float else draw.numbers(x, -3, 3)
        ones = draw.among(x, (1, -1) if x.data_type.bounds[0] < 0 else (1,))
        return draw.blend(ones, factors, 8 / count)
    if "LogSum" in name:
        return draw.numbers(x, 2, 6)
    if is_float:
        return draw.numbers(x, -4, 4, 0.25)
    most = int(x.data_type.bounds[1]) // (1 if name in ("reduceMax", "reduceMin") else count)
    most = math.isqrt(most) if name == "reduceSumSquare" else most
    return draw.numbers(x, -most, most)


@builds(
    *(f"reduce{kind}" for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min")),
    *(f"reduce{kind}" for kind in ("Product", "Sum", "SumSquare")),
)
def _reduction(draw: Draw, name: str, x: Descriptor) -> Arguments:
    data = _terms(draw, name, x)
    if name == "reduceMean" and draw.portable:  # dividing each term first must not cancel
        data = tensor(x.data_type, np.abs(data.array))
    return {"input": data, "axes": draw.axes(x.rank), **draw.options(keepDimensions=_KEEP)}


@builds("argMin", "argMax")
def _arg_extreme(draw: Draw, name: str, x: Descriptor) -> Arguments:
    if draw.portable:  # which of two equal extremes is found is up to the implementation
        lowest = -(x.size // 2) if x.data_type.bounds[0] < 0 else 0
        data = draw.among(x, range(lowest, lowest + x.size))
    else:
        data = draw.anything(x) if draw.is_wild() else draw.numbers(x, -50, 50)
    return {
        "input": data,
        "axis": draw.pick([draw.integer(0, x.rank - 1), int(np.argmax(x.shape))]),
        **draw.options(keepDimensions=_KEEP, outputDataType=("int32", "int64")),
    }


@builds("cumulativeSum", "cumulativeProduct", "cumulativeLogSumExp")
def _cumulative(draw: Draw, name: str, x: Descriptor) -> Arguments:
    return {
        "input": _terms(draw, name, x),
        "axis": draw.pick([draw.integer(0, x.rank - 1), int(np.argmax(x.shape))]),
        **draw.options(exclusive=(True, False), reversed=(True, False)),
    }


@builds("softmax")
def _softmax(draw: Draw, name: str, x: Descriptor) -> Arguments:
    centre = draw.deal("centre", (0, 0, 100, -100))  # too far out for a plain exp
    return {
        "input": draw.numbers(x, centre - 1, centre + 1),
        "axis": draw.pick([draw.integer(0, x.rank - 1), int(np.argmax(x.shape))]),
    }


def _affine(draw: Draw, like: Descriptor) -> Arguments:
    """Draw a scale and a bias. The bias is too small to cancel a normalized value."""
    return {
        "scale": draw.numbers(like, 1, 2) if draw.deal("scale", (True, False)) else None,
        "bias": draw.numbers(like, 0, 0.125, 1 / 64) if draw.deal("bias", (True, False)) else None,
        **draw.options(epsilon=(0.25, 2**-10)),
    }


@builds("batchNormalization")
def _batch_normalization(draw: Draw, name: str, x: Descriptor) -> Arguments:
    has_axis = x.rank < 2 or draw.deal("axis", (True, False))
    axis = draw.integer(0, x.rank - 1) if has_axis else 1
    vector = x.with_shape((x.shape[axis],))
    return {
        "input": draw.numbers(x, 0.5, 8),
        "mean": draw.numbers(vector, -4, 0),
        "variance": draw.numbers(vector, 0.5, 4),
        "axis": axis if has_axis else None,
        **_affine(draw, vector),
    }


def _far_from_mean(draw: Draw, x: Descriptor) -> Tensor:
    """Draw values whose signs alternate along every axis, so none is near its group's mean."""
    signs = 1 - 2 * (np.indices(x.shape).sum(0) % 2)
    return tensor(x.data_type, draw.numbers(x, 2, 3).array * signs)


@builds("instanceNormalization")
def _instance_normalization(draw: Draw, name: str, x: Descriptor) -> Arguments:
    layout = draw.optional("layout", "nchw", "nhwc")
    vector = x.with_shape((x.shape[(layout or "nchw").index("c")],))
    return {"input": _far_from_mean(draw, x), "layout": layout, **_affine(draw, vector)}


@builds("layerNormalization")
def _layer_normalization(draw: Draw, name: str, x: Descriptor) -> Arguments:
    axes = draw.axes(x.rank)
    shape = x.shape[1:] if axes is None else tuple(x.shape[axis] for axis in axes)
    return {"input": _far_from_mean(draw, x), "axes": axes, **_affine(draw, x.with_shape(shape))}
