"""Whisper's encoder, as PyTorch exports it."""

from benchmarks.models import whisper_encoder
from tests.importer.families import RealModel, at_sizes, exported

MODELS = [
    RealModel(
        "whisper_encoder",
        "The encoder of `openai/whisper-tiny`",
        lambda: exported("whisper_encoder"),
        at_sizes(lambda: whisper_encoder().inputs),
    )
]
