"""A small model of each family in `families`, imported with no flag, at many sizes."""

import numpy as np
import pytest

from tests.importer.families.ocr import page
from tests.importer.families.text import STEPS, TEXTS
from tests.importer.families.vision import PICTURES
from tests.importer.models import (
    AGREEMENT,
    computed,
    difference,
    from_text,
    imported,
    noise,
    onnxruntime_of,
)

NUMBERS = {"zero": [0], "one": [1], "two": [2], "minus": [-1], "first": 0, "second": 1, "hop": 2}


def with_weights(text, opset, **shapes):
    generator = np.random.default_rng(0)
    weights = {n: generator.normal(0, 0.3, shape).astype("f4") for n, shape in shapes.items()}
    numbers = {name: np.array(number) for name, number in NUMBERS.items()}
    floats = {"unit": 1, "square": 2, "tiny": 1e-5, "lowest": -1e4, "nought": 0, "six": 6}
    numbers |= {name: np.array(number, "f4") for name, number in floats.items()}
    return from_text(text, opset, **weights, **numbers)


def attention(opset, mask, keys="k = Identity(q)"):
    """From x to `mixed`, with two heads and a norm, as tracing exporters spell them."""
    unsqueezed = "Unsqueeze(length, zero)" if opset > 12 else "Unsqueeze <axes = [0]> (length)"
    return f"""
        shape = Shape(x)  batch = Slice(shape, zero, one)
        length = Gather(shape, second)  lengths = {unsqueezed}
        apart = Concat <axis = 0> (batch, lengths, two, minus)
        projected = MatMul(x, projection)  heads = Reshape(projected, apart)
        q = Transpose <perm = [0, 2, 1, 3]> (heads)
        {keys}
        turned = Transpose <perm = [0, 1, 3, 2]> (k)  scores = MatMul(q, turned)
        {mask}
        odds = Softmax <axis = 3> (masked)  values = MatMul(odds, k)
        back = Transpose <perm = [0, 2, 1, 3]> (values)  joined = Reshape(back, shape)
        sum = Add(joined, x)  mean = ReduceMean <axes = [-1]> (sum)  centred = Sub(sum, mean)
        squares = Pow(centred, square)  variance = ReduceMean <axes = [-1]> (squares)
        safe = Add(variance, tiny)  deviation = Sqrt(safe)  mixed = Div(centred, deviation)
    """


def encoder():
    mask = """wide = Unsqueeze <axes = [1, 2]> (attention_mask)  seen = Cast <to = 1> (wide)
        unseen = Sub(unit, seen)  penalty = Mul(unseen, lowest)  masked = Add(scores, penalty)"""
    text = f"""g (int64[batch,tokens] ids, int64[batch,tokens] attention_mask) => (states) {{
        sizes = Shape(ids)  count = Slice(sizes, one, two)  used = Slice(places, zero, count)
        words = Gather(table, ids)  x = Add(words, used)
        {attention(11, mask)}
        curve = Erf(mixed)  states = Mul(mixed, curve)
    }}"""
    return with_weights(text, 11, table=(50, 8), places=(512, 8), projection=(8, 8))


def tokens(batch, length):
    return noise(batch, length, dtype=np.int64) % 50


def texts(batch, length):
    mask = np.arange(length) <= length // np.arange(1, batch + 1)[:, None]
    return {"ids": tokens(batch, length), "attention_mask": mask.astype(np.int64)}


def decoder():
    mask = """every = Range(first, total, second)  own = Unsqueeze(positions, one)
        seen = LessOrEqual(every, own)  masked = Where(seen, scores, lowest)"""
    text = f"""g (int64[batch,new] ids, float[batch,2,cached,4] past) => (logits, k) {{
        sizes = Shape(ids)  new = Gather(sizes, second)
        olds = Shape <start = 2, end = 3> (past)  old = Squeeze(olds)  total = Add(old, new)
        positions = Range(old, total, second)
        words = Gather(table, ids)  used = Gather(places, positions)  x = Add(words, used)
        {attention(17, mask, "k = Concat <axis = 2> (past, q)")}
        head = Transpose(table)  logits = MatMul(mixed, head)
    }}"""
    return with_weights(text, 17, table=(50, 8), places=(1024, 8), projection=(8, 8))


def steps(batch, new, cached):
    return {"ids": tokens(batch, new), "past": noise(batch, 2, cached, 4)}


def classifier():
    """ResNet's stem and shortcut, then MobileNet's block."""
    text = """g (float[batch,3,height,width] x) => (logits) {
        a = Conv <strides = [2, 2], pads = [3, 3, 3, 3]> (x, stem, bias)  b = Relu(a)
        c = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (b)
        d = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (c, full, bias)
        e = Conv <strides = [2, 2]> (c, point)  f = Add(d, e)
        h = Conv <group = 4, pads = [1, 1, 1, 1]> (f, deep)  i = Clip(h, nought, six)
        j = Add(i, f)  k = GlobalAveragePool(j)  l = Flatten(k)  logits = Gemm(l, head)
    }"""
    filters = {"stem": (4, 3, 7, 7), "full": (4, 4, 3, 3), "point": (4, 4, 1, 1)}
    return with_weights(text, 17, **filters, deep=(4, 1, 3, 3), bias=4, head=(4, 5))


def detector():
    """A pyramid whose levels fit only where the sides are multiples of 4."""
    text = """g (float[batch,3,height,width] x) => (ink) {
        fine = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, stem)
        coarse = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (fine)
        mean = GlobalAveragePool(coarse)  gate = HardSigmoid(mean)  gated = Mul(coarse, gate)
        none = Constant <value = float[0] {}> ()  twice = Constant <value = float[4] {1,1,2,2}> ()
        up = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
            (gated, none, twice)
        both = Concat <axis = 1> (up, fine)
        full = ConvTranspose <strides = [2, 2]> (both, head)  ink = Sigmoid(full)
    }"""
    return with_weights(text, 11, stem=(4, 3, 3, 3), head=(8, 1, 2, 2))


def recogniser():
    """A picture's columns become a sequence."""
    text = f"""g (float[?,3,48,?] line) => (letters) {{
        a = Conv <strides = [16, 4], pads = [1, 1, 1, 1]> (line, stem)
        b = AveragePool <kernel_shape = [3, 2], strides = [3, 2]> (a)
        c = Squeeze <axes = [2]> (b)  x = Transpose <perm = [0, 2, 1]> (c)
        {attention(11, "masked = Identity(scores)")}
        logits = MatMul(mixed, head)  letters = Softmax <axis = 2> (logits)
    }}"""
    return with_weights(text, 11, stem=(8, 3, 3, 3), projection=(8, 8), head=(8, 37))


# From `durations` and `features` of each token to `frames`, which repeat them.
ALIGNMENT = """
    ends = CumSum(durations, second)  starts = Sub(ends, durations)
    longest = ReduceMax <keepdims = 0> (ends)  total = Cast <to = 7> (longest)
    counted = Range(first, total, second)  times = Cast <to = 1> (counted)
    end = Unsqueeze(ends, two)  start = Unsqueeze(starts, two)
    begun = GreaterOrEqual(times, start)  unfinished = Less(times, end)
    during = And(begun, unfinished)  path = Cast <to = 1> (during)  frames = MatMul(features, path)
"""


def piper():
    """Noise scaled by an input, and a flow that changes only the elements that a mask picks."""
    text = f"""g (int64[batch,phonemes] ids, float[3] scales) => (sound) {{
        words = Gather(table, ids)  features = Transpose <perm = [0, 2, 1]> (words)
        logs = ReduceMax <axes = [2], keepdims = 0> (words)
        drawn = RandomNormalLike(logs)  spread = Gather(scales, first)
        jitter = Mul(drawn, spread)  noisy = Add(logs, jitter)
        inside = Greater(noisy, nought)  found = NonZero(inside)  places = Transpose(found)
        picked = GatherND(noisy, places)  bent = Softplus(picked)
        flowed = ScatterND(noisy, places, bent)  lengths = Exp(flowed)
        pace = Gather(scales, second)  paced = Mul(lengths, pace)  durations = Ceil(paced)
        {ALIGNMENT}
        samples = ConvTranspose <strides = [4], pads = [2, 2]> (frames, up)  sound = Tanh(samples)
    }}"""
    return with_weights(text, 15, table=(50, 2), up=(2, 1, 8))


def kokoro():
    """A recurrent encoder, and a sine of the predicted pitch that goes through a spectrogram."""
    text = f"""g (int64[1,phonemes] ids, float[1] speed) => (sound, durations) {{
        words = Gather(table, ids)  steps = Transpose <perm = [1, 0, 2]> (words)
        states = LSTM <hidden_size = 1, direction = "bidirectional"> (steps, w, r)
        flat = Squeeze(states, minus)  features = Transpose <perm = [2, 1, 0]> (flat)
        odds = Sigmoid(features)  lengths = ReduceSum <keepdims = 0> (odds, one)
        paced = Div(lengths, speed)  rounded = Round(paced)  durations = Clip(rounded, unit)
        {ALIGNMENT}
        pitch = Slice(frames, zero, one, one)  phases = CumSum(pitch, hop)
        longer = Constant <value = float[3] {{1, 1, 6}}> ()
        smooth = Resize <mode = "linear"> (phases, "", longer)  sine = Sin(smooth)
        signal = Squeeze(sine, one)  parts = STFT(signal, hop, window)
        powers = ReduceSumSquare <keepdims = 0> (parts, minus)
        bands = Transpose <perm = [0, 2, 1]> (powers)
        sound = ConvTranspose <strides = [2]> (bands, up)
    }}"""
    return with_weights(text, 20, table=(50, 2), w=(2, 4, 2), r=(2, 4, 1), window=4, up=(3, 1, 4))


def spoken(**settings):
    """The last size sets the pace."""
    return lambda batch, length, pace: (
        {"ids": tokens(batch, length)}
        | {name: np.array(values, "f4") * np.float32(pace) for name, values in settings.items()}
    )


@pytest.mark.parametrize(
    ("model", "inputs", "sizes"),
    [
        (encoder, texts, TEXTS),
        (decoder, steps, STEPS),
        (classifier, lambda batch, *sides: {"x": noise(batch, 3, *sides)}, PICTURES),
        (detector, page, [(1, 48, 64), (2, 20, 36)]),
        (recogniser, lambda *size: {"line": page(*size)["x"]}, [(2, 48, 64), (1, 48, 101)]),
        (piper, spoken(scales=[0, 1, 0]), [(2, 7, 1), (1, 1, 1), (1, 30, 2.5)]),
        (kokoro, spoken(speed=[1]), [(1, 7, 0.3), (1, 1, 1), (1, 30, 0.45)]),
    ],
)
def test_one_import_serves_every_size(engine, model, inputs, sizes):
    """Shaders take long to compile, so the reference computes all but the first size."""
    graph, expected = imported(model()), onnxruntime_of(model())
    for at, size in enumerate(sizes):
        arrays = inputs(*size)
        actual = computed(None if at else engine, graph, arrays)
        assert difference(actual, expected(arrays)) <= AGREEMENT, size
