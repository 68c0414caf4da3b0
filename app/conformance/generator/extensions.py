"""Calls of the extensions."""

import numpy as np

from webnn_server.app.conformance.generator.calls import BUILDERS, Arguments, builds
from webnn_server.app.conformance.generator.draw import Draw, tensor
from webnn_server.ops.operator import INDICES
from webnn_server.ops.tensor import DataType, Descriptor


@builds("argSort")
def _arg_sort(draw: Draw, name: str, x: Descriptor) -> Arguments:
    pool = draw.anything(x.with_shape((draw.pick([3, x.size + 1]),))).array
    axis = draw.integer(0, x.rank - 1) if draw.deal("axis", (True, True, False)) else None
    options = draw.options(descending=(True, False))
    return {"input": draw.among(x, pool.tolist()), "axis": axis, **options}


@builds("nonZero")
def _non_zero(draw: Draw, name: str, x: Descriptor) -> Arguments:
    zeros = tensor(x.data_type, np.zeros(x.shape))
    return {"input": draw.blend(draw.anything(x), zeros, draw.deal("zeros", (0, 0.5, 0.5, 1)))}


@builds("random")
def _random(draw: Draw, name: str, x: Descriptor) -> Arguments:
    options = draw.options(distribution=("uniform", "normal"))
    return {"input": draw.anything(x), "seed": draw.integer(0, 2**32 - 1), **options}


@builds("scatterReduce")
def _scatter_reduce(draw: Draw, name: str, x: Descriptor) -> Arguments:
    """Draw indices that repeat, and updates that combine exactly in any order."""
    indices = BUILDERS["gatherND"](draw, "gatherND", x)["indices"]
    *outer, depth = indices.array.shape
    like = x.with_shape((*outer, *x.shape[depth:]))
    reduction = draw.optional("reduction", "add", "mul", "max", "min")
    if x.data_type.is_float and reduction == "mul":
        base, updates = draw.numbers(x, 1, 2), draw.among(like, (1, -1, 2))
    elif x.data_type.is_float and reduction in (None, "add"):
        base, updates = draw.numbers(x, -16, 16), draw.numbers(like, -16, 16)
    else:
        base, updates = draw.anything(x), draw.anything(like)
    return {"input": base, "indices": indices, "updates": updates, "reduction": reduction}


@builds("nonMaxSuppression")
def _suppression(draw: Draw, name: str, x: Descriptor) -> Arguments:
    """Draw boxes that overlap, some of them empty, and scores that tie."""
    batch, classes, count = *x.shape[:2], x.shape[2] * draw.pick([1, 3])
    halves = x.with_shape((batch, count, 2))
    least, sides = draw.numbers(halves, -1, 1).array, draw.numbers(halves, -0.25, 4).array
    scalar = x.with_shape(())
    most = draw.numbers(Descriptor(DataType.UINT32, ()), 0, count)
    return {
        "boxes": tensor(x.data_type, np.concatenate([least, least + sides], 2)),
        "scores": draw.numbers(x.with_shape((batch, classes, count)), -1, 1),
        "iouThreshold": draw.numbers(scalar, 0, 0.75),
        **draw.options(scoreThreshold=[draw.numbers(scalar, -1, 0.5)], maxPerClass=[most]),
    }


@builds("roiAlign")
def _roi_align(draw: Draw, name: str, x: Descriptor) -> Arguments:
    """Draw boxes that may leave the image or be inverted, and pixels whose sums cannot cancel."""
    count, reach = draw.pick(draw.sizes[:4]), min(max(x.shape[2:]), 40)
    halves = Descriptor(DataType.FLOAT32, (count, 2))
    least, sides = draw.numbers(halves, -2, reach / 2).array, draw.numbers(halves, -1, reach).array
    index_type = draw.deal("index type", INDICES.data_types)
    return {
        "input": draw.numbers(x, 1, 16),
        "boxes": tensor(DataType.FLOAT32, np.concatenate([least, least + sides], 1)),
        "batchIndices": draw.numbers(Descriptor(index_type, (count,)), -x.shape[0], x.shape[0]),
        **draw.options(
            outputHeight=(2, 3),
            outputWidth=(2, 3),
            samplingRatio=(0, 1, 2, 3),
            mode=("average", "max"),
            atLeastAPixel=(True, False),
        ),
    }


@builds("groupedMatmul")
def _grouped_matmul(draw: Draw, name: str, x: Descriptor) -> Arguments:
    """Draw indices that repeat and leave their range, and factors whose sums are exact."""
    (tokens, picks, depth), count = x.shape, draw.pick([1, 2, 5])
    picks = draw.pick([1, 3]) if picks == 1 else picks
    indices = Descriptor(draw.deal("index type", INDICES.data_types), (tokens, picks))
    return {
        "a": draw.numbers(x, -2, 2),
        "b": draw.numbers(
            x.with_shape((count, depth, draw.size(max(depth, tokens * picks)))), -2, 2
        ),
        "indices": draw.numbers(indices, -count - 1, count + 1),
    }


@builds("linearAttention")
def _linear_attention(draw: Draw, name: str, x: Descriptor) -> Arguments:
    """Draw keys that are at most of length 1, so that a state stays small."""
    x = x.with_shape((*x.shape[:3], min(x.shape[3], 40)))
    (batch, tokens, heads, depth), width = x.shape, draw.size(x.size // 4)
    scale = 0.5 ** depth.bit_length()
    decays = [x.with_shape((batch, tokens, heads, n)) for n in (1, depth)]
    return {
        "query": tensor(x.data_type, draw.numbers(x, -1, 1).array * scale),
        "key": tensor(x.data_type, draw.numbers(x, -1, 1).array * scale),
        "value": draw.numbers(x.with_shape((batch, tokens, heads, width)), -1, 1),
        "state": draw.numbers(x.with_shape((batch, heads, depth, width)), -1, 1),
        **draw.options(
            decay=[draw.numbers(each, 0, 1) for each in decays],
            beta=[draw.numbers(x.with_shape(x.shape[:3]), 0, 1)],
            returnSequence=(True, False),
        ),
    }


@builds("requireRange", "requireSize")
def _rule(draw: Draw, name: str, x: Descriptor) -> Arguments:
    """Limits that every element meets, since a fixture cannot expect a refusal."""
    lowest, highest = (tensor(DataType.INT64, np.array(n, object)) for n in x.data_type.bounds)
    message = draw.options(message=("{value} is not from {min} to {max}",))
    return {"input": draw.anything(x), "minValue": lowest, "maxValue": highest, **message}
