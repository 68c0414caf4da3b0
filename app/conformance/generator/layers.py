"""Calls of the matrix products, the operators on images, and the recurrent operators."""

import math

from webnn_server.app.conformance.generator.calls import Arguments, builds
from webnn_server.app.conformance.generator.draw import Draw
from webnn_server.app.conformance.generator.elementwise import partner_shape
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS
from webnn_server.ops.shapes import relabel
from webnn_server.ops.tensor import MAX_RANK, Descriptor, Shape

_FLAG = (True, False)
_ATTEMPTS = 3


def _factors(draw: Draw, like: Descriptor, shape: Shape) -> Tensor:
    """Draw values so coarse that a fixture's sums of products are exact even in float16."""
    return draw.numbers(like.with_shape(shape), -2, 2, 0.5)


def _maybe(draw: Draw, topic: str, like: Descriptor, shape: Shape) -> Tensor | None:
    return _factors(draw, like, shape) if draw.deal(topic, _FLAG) else None


@builds("matmul")
def _matmul(draw: Draw, name: str, a: Descriptor) -> Arguments:
    batch = partner_shape(draw, a.shape[:-2])[2 - MAX_RANK :]
    columns = draw.size(math.prod(batch) * max(a.shape[-2:]) // 2)
    return {"a": _factors(draw, a, a.shape), "b": _factors(draw, a, (*batch, a.shape[-1], columns))}


@builds("gemm")
def _gemm(draw: Draw, name: str, a: Descriptor) -> Arguments:
    options = draw.options(aTranspose=_FLAG, bTranspose=_FLAG, alpha=(0.5, -2), beta=(0, 0.25, -1))
    rows, depth = a.shape[::-1] if options["aTranspose"] else a.shape
    columns = draw.size(max(a.shape))
    addends = [None, (), (1,), (columns,), (1, columns), (rows, 1), (rows, columns)]
    addend = addends[draw.deal("c", range(len(addends)))]
    return {
        "a": _factors(draw, a, a.shape),
        "b": _factors(draw, a, (columns, depth) if options["bTranspose"] else (depth, columns)),
        "c": None if addend is None else _factors(draw, a, addend),
        **options,
    }


def _pair(draw: Draw, topic: str) -> list[int] | None:
    return draw.shuffled([2, draw.integer(1, 3)]) if draw.deal(topic, _FLAG) else None


def _sliding(draw: Draw, image: Shape, widest: int) -> tuple[Arguments, list[int], list[float]]:
    """Draw options, a window that fits the padded [n, h, w, c] image, and its position counts."""
    strides, dilations = _pair(draw, "strides"), _pair(draw, "dilations")
    most = 1 if draw.portable else 3
    padding = [draw.integer(0, most) for _ in range(4)] if draw.deal("padding", _FLAG) else None
    window, fits = [], []
    for i in range(2):
        padded = image[i + 1] + sum((padding or [])[2 * i : 2 * i + 2])
        dilation = (dilations or (1, 1))[i]
        longest = min(widest, max(padded - 1, 0) // dilation + 1)
        window.append(draw.pick([longest, draw.integer(1, longest)]))
        fits.append((padded - (window[i] - 1) * dilation - 1) / (strides or (1, 1))[i] + 1)
    return {"padding": padding, "strides": strides, "dilations": dilations}, window, fits


def _groups(draw: Draw, channels: int) -> int | None:
    choices = {"one": 1, "some": draw.divisor(channels), "depthwise": max(channels, 1)}
    kind = draw.optional("groups", *choices) if channels > 1 else None
    return None if kind is None else choices[kind]


@builds("conv2d")
def _conv2d(draw: Draw, name: str, x: Descriptor) -> Arguments:
    layouts = draw.options(
        inputLayout=("nchw", "nhwc"), filterLayout=("oihw", "hwio", "ohwi", "ihwo")
    )
    image = relabel(x.shape, layouts["inputLayout"] or "nchw", "nhwc")
    options, window, _ = _sliding(draw, image, 3 if draw.portable else 5)
    groups = _groups(draw, image[3])
    outputs = (groups or 1) * draw.pick([1, draw.size(math.prod(image[:3]) * (groups or 1))])
    weights = (*window, image[3] // (groups or 1), outputs)
    return {
        "input": _factors(draw, x, x.shape),
        "filter": _factors(draw, x, relabel(weights, "hwio", layouts["filterLayout"] or "oihw")),
        "bias": _maybe(draw, "bias", x, (outputs,)),
        "groups": groups,
        **options,
        **layouts,
    }


@builds("convTranspose2d")
def _conv_transpose2d(draw: Draw, name: str, x: Descriptor) -> Arguments:
    layouts = draw.options(inputLayout=("nchw", "nhwc"), filterLayout=("iohw", "hwoi", "ohwi"))
    image = relabel(x.shape, layouts["inputLayout"] or "nchw", "nhwc")
    strides, dilations = _pair(draw, "strides"), _pair(draw, "dilations")
    widest, padded = 2 if draw.portable else 4, draw.deal("padding", _FLAG)
    window = draw.shuffled([draw.integer(2, widest), draw.integer(1, widest)])
    padding, extra, sizes = [], [], []
    for i, (stride, dilation) in enumerate(
        zip(strides or (1, 1), dilations or (1, 1), strict=True)
    ):
        size = (image[i + 1] - 1) * stride + (window[i] - 1) * dilation + 1
        padding += [draw.integer(0, min(max(size - 1, 0) // 2, 2)) * padded for _ in range(2)]
        extra.append(draw.integer(0, stride - 1))
        sizes.append(size - sum(padding[-2:]) + extra[i])
    groups = _groups(draw, image[3])
    outputs = draw.size(math.prod(image[:3]) * (groups or 1))
    weights = relabel((*window, image[3], outputs), "hwio", layouts["filterLayout"] or "iohw")
    sizing = draw.optional("output", "padding", "sizes") if strides else None
    return {
        "input": _factors(draw, x, x.shape),
        "filter": _factors(draw, x, weights),
        "bias": _maybe(draw, "bias", x, (outputs * (groups or 1),)),
        "groups": groups,
        "padding": padding if padded else None,
        "strides": strides,
        "dilations": dilations,
        "outputPadding": extra if sizing == "padding" else None,
        "outputSizes": sizes if sizing == "sizes" else None,
        **layouts,
    }


def _has_empty_window(
    options: Arguments, image: Shape, window: list[int], fits: list[float]
) -> bool:
    """Return whether rounding the output size up adds a window that holds only padding."""
    strides, dilations = options["strides"] or (1, 1), options["dilations"] or (1, 1)
    before = (options["padding"] or (0,) * 4)[::2]
    return any(
        not any(
            0 <= place * strides[i] + tap * dilations[i] - before[i] < image[i + 1]
            for tap in range(window[i])
        )
        for i in range(2)
        for place in range(math.ceil(fits[i]))
    )


@builds("averagePool2d", "l2Pool2d", "maxPool2d")
def _pooling(draw: Draw, name: str, x: Descriptor) -> Arguments:
    layout = draw.optional("layout", "nchw", "nhwc")
    image = relabel(x.shape, layout or "nchw", "nhwc")
    if name != "maxPool2d":
        data = draw.numbers(x, 0, 4, 0.25)
    else:
        data = draw.anything(x) if draw.is_wild() else draw.numbers(x, -100, 100)
    if draw.deal("global", (True, False, False, False)):
        return {"input": data, "layout": layout}
    for _ in range(_ATTEMPTS):  # at a geometry in which the rounding matters
        options, window, fits = _sliding(draw, image, 3 if draw.portable else 7)
        is_settled = not draw.portable or not _has_empty_window(options, image, window, fits)
        if is_settled and any(count % 1 for count in fits):
            break
    if not is_settled:
        return {"input": data, "layout": layout}
    options |= {"input": data, "layout": layout, "windowDimensions": window}
    sizing = draw.optional("rounding", "floor", "ceil", "floor sizes", "ceil sizes")
    if sizing is None or "sizes" not in sizing:
        return options | {"outputShapeRounding": sizing}
    rounded = math.ceil if "ceil" in sizing else math.floor
    return options | {"outputSizes": [rounded(count) for count in fits]}


@builds("resample2d")
def _resample2d(draw: Draw, name: str, x: Descriptor) -> Arguments:
    mode = draw.optional("mode", "nearest-neighbor", "linear", "linear")
    axes = draw.optional("axes", [2, 3], [1, 2], [0, 1], [3, 2], [0, 3])
    old = [x.shape[axis] for axis in axes or (2, 3)]
    # With these scales no centre falls halfway between two elements, where rounding would decide.
    scales = draw.shuffled([draw.pick([2, 3]), draw.pick([1, 1, 2])])
    sizes = [size * scale for size, scale in zip(old, scales, strict=True)]
    halves = [0.5 if size % 2 == 0 else 1 for size in old]
    if not draw.portable:
        sizes = [draw.integer(1, 2 * size + 1) for size in old]
    by = draw.deal("by", ("scales", "sizes", "both", "shrinking"))
    if by == "shrinking" and (mode == "linear" or not draw.portable):
        return {"input": draw.numbers(x, 1, 100, 1), "mode": mode, "axes": axes, "scales": halves}
    return {
        "input": draw.numbers(x, 1, 100, 1),
        "mode": mode,
        "axes": axes,
        "scales": None if by == "sizes" else halves if by == "both" else scales,
        "sizes": sizes if by in ("sizes", "both") else None,
    }


@builds("gru", "gruCell", "lstm", "lstmCell")
def _recurrent(draw: Draw, name: str, x: Descriptor) -> Arguments:
    kind, is_gru = OPERATORS[name], name.startswith("gru")
    *steps, batch, features = x.shape
    size = draw.integer(1, 3) if draw.portable else draw.size(draw.most_elements // 17)
    gates, functions = (3, 2) if is_gru else (4, 3)
    options = draw.options(layout=("zrn", "rzn") if is_gru else ("iofg", "ifgo"))
    # With relu alone and whole numbers, one step is exact; more would leave float16's range.
    bounded = draw.shuffled(["sigmoid", "tanh", "tanh"])[:functions]
    mixes = [None, bounded, ["sigmoid", "relu", "tanh"][:functions], ["relu"] * functions]
    activations = mixes[draw.deal("activations", range(3 if steps else 4))]
    most, step = (1, 1.0) if activations == ["relu"] * functions else (0.5, 0.125)
    if not draw.portable and step < 1:
        most, step = most / 4, step / 4  # wide layers would otherwise be chaotic
    if is_gru:
        options |= draw.options(resetAfter=_FLAG)
    lead: Shape = ()
    if steps:
        options |= draw.options(returnSequence=_FLAG, direction=("forward", "backward", "both"))
        options, lead = options | {"steps": steps[0]}, (2 if options["direction"] == "both" else 1,)
    shapes = {
        "weight": (gates * size, features),
        "recurrentWeight": (gates * size, size),
        "bias": (gates * size,),
        "recurrentBias": (gates * size,),
        "peepholeWeight": (3 * size,),
    }
    operands = {
        key: draw.numbers(x.with_shape(lead + shapes.get(key, (batch, size))), -most, most, step)
        for key in kind.operands
        if key != "input" and (key in kind.positional or draw.deal(key, _FLAG))
    }
    data = draw.numbers(x, -1, 1, step)
    return {"input": data, **operands, "hiddenSize": size, "activations": activations, **options}
