"""Speech synthesisers, whose output's length depends on the durations that they predict."""

import json
import subprocess
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from benchmarks.models import cache_path
from tests.importer.families import RealModel, at_sizes
from tests.importer.models import AGREEMENT, difference
from webnn_server.app.store import write_atomically

PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
PHRASES = ["həlˈoʊ wˈɜːld."], ["ðə ɹˈeɪn hæz stˈɑːpt æt lˈæst."]
DURATIONS, PITCH = "/encoder/Cast_output_0", "/encoder/Squeeze_output_0"


def _fetched(*place):
    return Path(hf_hub_download(*place))


def piper_inputs(phonemes):
    numbers = json.loads(_fetched(PIPER[0], f"{PIPER[1]}.json").read_bytes())["phoneme_id_map"]
    ids = [number for sign in f"^_{'_'.join(phonemes)}_$" for number in numbers[sign]]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),  # noise, length, and noise in the durations
    }


def _voice():
    """A style for each length of text, from the makers' package. Noise gives no speech."""
    path = cache_path("kokoro-af_heart").with_suffix(".bin")
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            command = ["npm", "pack", "--silent", "kokoro-js@1.2.1"]
            subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
            with tarfile.open(next(Path(folder).glob("*.tgz"))) as package:
                write_atomically(path, [package.extractfile("package/voices/af_heart.bin").read()])
    return np.fromfile(path, np.float32).reshape(-1, 1, 256)


def kokoro_inputs(phonemes):
    numbers = json.loads(_fetched(KOKORO, "tokenizer.json").read_bytes())["model"]["vocab"]
    return {
        "input_ids": np.array([[0, *(numbers[sign] for sign in phonemes), 0]]),
        "style": _voice()[len(phonemes)],
        "speed": np.ones(1, np.float32),
    }


def spectrum(waveform):
    frames = np.lib.stride_tricks.sliding_window_view(waveform.ravel(), 1024)[::256]
    return abs(np.fft.rfft(frames * np.hanning(1024)))


def spectral_distance(actual, expected):
    assert actual["waveform"].shape == expected["waveform"].shape
    a, b = spectrum(actual["waveform"]), spectrum(expected["waveform"])
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def _compare_kokoro(ours, theirs):
    """It takes the phase of nearly silent bands, so a last bit's change alters its waveform."""
    own, other = (each.with_results(DURATIONS, PITCH) for each in (ours, theirs))
    for [phonemes] in PHRASES:
        inputs = kokoro_inputs(phonemes)
        actual, expected = own(inputs), other(inputs)
        assert np.array_equal(actual[DURATIONS], expected[DURATIONS])
        pitch = difference(actual, expected)
        assert pitch <= AGREEMENT, pitch
        sound = theirs(inputs)
        nudged = theirs(inputs | {"style": np.nextafter(inputs["style"], 1)})
        label = (
            f"{expected[DURATIONS].sum()} frames, pitch {pitch:.1e}, ONNX Runtime's own spectrum "
            f"after a nudge {spectral_distance(nudged, sound):.1e}"
        )
        yield label, spectral_distance(ours(inputs), sound)


MODELS = [
    RealModel(
        "piper",
        "Piper's `en_US-ljspeech-medium`, without noise",
        lambda: _fetched(*PIPER),
        at_sizes(piper_inputs, PHRASES),
        within=5e-4,  # ONNX Runtime's own is up to 2.5e-4 from the model computed in float64
    ),
    RealModel(
        "kokoro",
        f"`{KOKORO}`, by its spectrum",
        lambda: _fetched(KOKORO, "onnx/model.onnx"),
        _compare_kokoro,
        within=0.1,
    ),
]
