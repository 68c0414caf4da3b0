"""Random numbers. With a seed they have ONNX's distribution, but not ONNX Runtime's values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from webnn_server.app.importer.element_types import allow_float32, converted
from webnn_server.app.importer.table import Site, converts, needs
from webnn_server.app.importer.values import OnnxValue, emit, webnn_type
from webnn_server.ops.tensor import DataType

_NOTE = needs("random")


def _drawn(site: Site, shape: Sequence[int], distribution: str, seed: float | None) -> OnnxValue:
    """Return random numbers of this shape. The expanded 0 that gives it takes no memory."""
    like = site.draft.constant(np.zeros((), np.uint8)).expand(shape)
    key = None if seed is None else int(np.float32(seed + 0.0).view(np.uint32))
    return emit("random", like, distribution=distribution, seed=key)


def _spread(site: Site, x: OnnxValue, scale: float, shift: float) -> OnnxValue:
    x = x if (scale, shift) == (1, 0) else emit("linear", x, alpha=scale, beta=shift)
    if site.dtype == np.float64:
        allow_float32(x, "drawing it")
    return converted(x, site.dtype)


@converts("RandomUniform", "RandomUniformLike", note=_NOTE, knows_types=True)
def uniform(
    site: Site,
    like: OnnxValue | None = None,
    *,
    shape: Sequence[int] = (),
    dtype: int = 0,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> OnnxValue:
    drawn = _drawn(site, like.shape if like else shape, "uniform", seed)
    result = _spread(site, drawn, high - low, low)
    number = np.float32 if site.dtype == np.float64 else site.dtype.type
    start, end = number(low), number(high)
    if not start < end:
        return result
    below = emit("min", result, np.nextafter(end, start))  # rounding may have reached `high`
    return replace(below, dtype=site.dtype)


@converts("RandomNormal", "RandomNormalLike", note=_NOTE)
def normal(
    site: Site,
    like: OnnxValue | None = None,
    *,
    shape: Sequence[int] = (),
    dtype: int = 0,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> OnnxValue:
    return _spread(site, _drawn(site, like.shape if like else shape, "normal", seed), scale, mean)


@converts("Bernoulli", note=_NOTE)
def bernoulli(
    site: Site, chance: OnnxValue, *, dtype: int = 0, seed: float | None = None
) -> OnnxValue:
    is_hit = _drawn(site, chance.shape, "uniform", seed) < chance.cast(DataType.FLOAT32)
    return is_hit.cast(webnn_type(site.dtype))


@converts("Multinomial", note=_NOTE)
def multinomial(
    site: Site,
    logits: OnnxValue,
    *,
    dtype: int = 0,
    sample_size: int = 1,
    seed: float | None = None,
) -> OnnxValue:
    """Pick the first class at which the running sum of weights passes a uniform draw."""
    batch, classes = logits.shape
    weights = emit("softmax", logits.cast(DataType.FLOAT32), 1).reshape(batch, 1, classes)
    sums = emit("cumulativeSum", weights, 2)
    share = _drawn(site, (batch, sample_size, 1), "uniform", seed)
    total = emit(
        "reduceMax", sums * (weights > 0).cast(DataType.FLOAT32), axes=[2], keep_dimensions=True
    )
    is_past = emit("logicalAnd", sums > share * total, weights > 0)
    return emit("argMax", is_past, 2, output_data_type=webnn_type(site.dtype).value)
