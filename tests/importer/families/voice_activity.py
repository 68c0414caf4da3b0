"""Silero's voice detector, which holds a network for each sample rate."""

from functools import partial

import numpy as np

from tests.importer.families import RealModel, from_package
from tests.importer.models import difference, noise

CHUNKS = 24
# Batch and sample rate.
STREAMS = [(1, 16000), (3, 8000), (2, 16000), (1, 8000)]


def vowels(batch, rate, samples):
    """Harmonics of a gliding pitch under two formants, in bursts, over faint noise."""
    time = np.arange(samples) / rate
    pitch = 110 + 30 * np.arange(batch)[:, None] + 40 * time
    phase, wave = 2 * np.pi * np.cumsum(pitch, 1) / rate, 0
    for n in range(1, 16):
        gain = sum(np.exp(-(((n * pitch - formant) / 250) ** 2)) for formant in (650, 1200))
        wave = wave + gain * np.sin(n * phase)
    bursts = np.maximum(np.sin(2 * np.pi * 2.5 * time), 0)
    return (0.1 * wave * bursts + 0.002 * noise(batch, samples)).astype(np.float32)


def _stream(function, batch, rate):
    """Each chunk of 32 ms comes with the 4 ms before it, and with the state that the last left."""
    step, context = rate * 32 // 1000, rate * 4 // 1000
    sound, chances = vowels(batch, rate, CHUNKS * step + context), []
    state = np.zeros((2, batch, 128), np.float32)
    for start in range(0, CHUNKS * step, step):
        chunk = sound[:, start : start + step + context].copy()
        outputs = function({"input": chunk, "state": state, "sr": np.array(rate)})
        state = outputs["stateN"]
        chances.append(outputs["output"])
    return {"chances": np.array(chances), "state": state}


def _compare(ours, theirs):
    for size in STREAMS:
        yield size, difference(_stream(ours, *size), _stream(theirs, *size))


MODELS = [
    RealModel(
        f"silero_vad_{version}",
        f"`silero_vad.onnx` of `silero-vad` {version}",
        partial(from_package, f"silero-vad=={version}", "silero_vad/data/silero_vad.onnx"),
        _compare,
    )
    for version in ("6.2.0", "6.3")  # the older one also has an `If` for each `squeeze`
]
