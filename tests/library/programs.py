"""Published programs that were written for ONNX Runtime, each used as its own manual says.

`python -m tests.library.programs NAME OUTPUT.npz [PLACE]` saves one's results. PLACE is `local` or
a server's address, and without it the program runs on ONNX Runtime.
"""

import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import webnn_server
from benchmarks.models import MINILM

LINES = "The quick brown fox", "Invoice 2048: 17.50 EUR", "jumps over the lazy dog"
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def rapidocr():
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page = Image.new("RGB", (480, 360), "white")
    ImageDraw.Draw(page).text((24, 60), "\n".join(LINES), "black", font_size=36, spacing=50)
    found = RapidOCR()(page)
    return {"texts": found.txts, "boxes": found.boxes, "scores": found.scores}


def piper():
    from piper import PiperVoice, SynthesisConfig

    hf_hub_download(VOICE[0], f"{VOICE[1]}.json")
    voice = PiperVoice.load(hf_hub_download(*VOICE))
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = voice.synthesize("Hello, world. The rain has stopped at last.", without_noise)
    return {"samples": np.concatenate([chunk.audio_float_array for chunk in chunks])}


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    for file in "onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "config.json":
        folder = Path(hf_hub_download(MINILM, file)).parent
    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), 384)
    return {"vectors": list(TextEmbedding(MINILM, specific_model_path=str(folder)).embed(LINES))}


if __name__ == "__main__":
    name, output, *places = sys.argv[1:]
    for place in places:
        webnn_server.replace_onnxruntime(None if place == "local" else place)
    np.savez(output, **globals()[name]())
