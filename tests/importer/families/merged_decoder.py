"""Whisper as Optimum exports it: one decoder, with an `If` that tells the first step apart."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.models import cache_path
from tests.importer.families import RealModel, at_sizes, export_python
from tests.importer.families.voice_activity import vowels
from tests.importer.models import difference, in_onnxruntime

MODEL, LAYERS, HEADS, HEAD_SIZE = "openai/whisper-tiny", 4, 6, 64
PARTS = "encoder_model", "decoder_model_merged"
PROMPT = [50258, 50259, 50359, 50363]  # transcribe English, without timestamps
STEPS = 8
# Batch, the prompt's tokens, and how many of the encoder's frames are used.
PROMPTS = [(1, 4, 1500), (2, 3, 250)]


def _path(part):
    paths = {each: cache_path(f"whisper-tiny-optimum-{each}") for each in PARTS}
    if not paths[part].exists():
        with tempfile.TemporaryDirectory(dir=paths[part].parent) as folder:
            task = "automatic-speech-recognition-with-past"
            command = ["-m", "optimum.exporters.onnx", "--model", MODEL, "--task", task, folder]
            subprocess.run([export_python("optimum"), *command], stdout=sys.stderr, check=True)
            for each, path in paths.items():
                Path(folder, f"{each}.onnx").replace(path)
    return paths[part]


def _features(batch):
    """The log-mel spectrogram of 4 s of sound, which is padded to 30 s."""
    sound = np.pad(vowels(batch, 16000, 4 * 16000), ((0, 0), (200, 26 * 16000 + 199)))
    frames = np.lib.stride_tricks.sliding_window_view(sound, 400, 1)[:, ::160]
    power = abs(np.fft.rfft(frames * np.hanning(400))) ** 2
    corners = np.geomspace(700, 8700, 82) - 700
    bands = [
        np.interp(np.arange(201) * 40, edges, [0, 2 / np.ptp(edges), 0])
        for edges in np.lib.stride_tricks.sliding_window_view(corners, 3)
    ]
    levels = np.log10(np.array(bands) @ power.swapaxes(1, 2) + 1e-10)
    return {"input_features": (np.maximum(levels, levels.max() - 8) / 4 + 1).astype(np.float32)}


def _decode(function, encoded, tokens):
    """Greedily, from an empty cache, as Transformers.js calls it. Gives each step's outputs."""
    empty = np.zeros((len(tokens), HEADS, 0, HEAD_SIZE), np.float32)
    cache = {
        f"{layer}.{side}.{part}": empty
        for layer in range(LAYERS)
        for side in ("decoder", "encoder")
        for part in ("key", "value")
    }
    for step in range(1 + STEPS):
        inputs = {"input_ids": tokens, "encoder_hidden_states": encoded}
        inputs |= {f"past_key_values.{name}": x for name, x in cache.items()}
        yield (outputs := function(inputs | {"use_cache_branch": np.array([step > 0])}))
        cache |= {x: outputs[f"present.{x}"] for x in cache if "decoder" in x or not step}
        tokens = outputs["logits"][:, -1:].argmax(2)


def _compare(ours, theirs):
    for batch, length, frames in PROMPTS:
        states = in_onnxruntime(_path(PARTS[0]), _features(batch))["last_hidden_state"]
        given = states[:, :frames].copy(), np.array([PROMPT[:length]] * batch)
        steps = map(difference, _decode(ours, *given), _decode(theirs, *given))
        yield (batch, length, frames), np.max(list(steps))


MODELS = [
    RealModel(
        "whisper_optimum_encoder",
        f"`{MODEL}` from Optimum: the encoder",
        partial(_path, PARTS[0]),
        at_sizes(_features, [(1,), (2,)]),
    ),
    RealModel(
        "whisper_merged",
        "The same: the merged decoder",
        partial(_path, PARTS[1]),
        _compare,
    ),
]
