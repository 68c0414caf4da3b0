"""Exports Hugging Face models to ONNX. It needs the extra `export`.

`python -m benchmarks.export [NAME ...]` writes the named models, or else the missing ones.
"""

import sys
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found]
import transformers  # type: ignore[import-not-found]

from benchmarks.models import CACHED_TOKENS, GPT2_LAYERS, cache_path

OPSET = 18


class Traced(torch.nn.Module):  # type: ignore[misc]
    """A model behind a function of plain tensors."""

    def __init__(self, model: Any, function: Any) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *tensors: Any) -> Any:
        return self.function(self.model, *tensors)


def _export(path: Path, traced: Traced, inputs: dict[str, Any], output: str) -> None:
    program = torch.onnx.export(
        traced.eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=[output],
        opset_version=OPSET,
        verbose=False,
    )
    partial = path.with_suffix(".partial")
    program.save(partial, external_data=False)
    partial.replace(path)


def vit(path: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    traced = Traced(model, lambda model, pixels: model(pixels).logits)
    _export(path, traced, {"pixel_values": torch.zeros(1, 3, 224, 224)}, "logits")


def whisper_encoder(path: Path) -> None:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    traced = Traced(model, lambda model, features: model(features).last_hidden_state)
    _export(path, traced, {"input_features": torch.zeros(1, 80, 3000)}, "last_hidden_state")


def _gpt2() -> Any:
    return transformers.GPT2LMHeadModel.from_pretrained(
        "distilbert/distilgpt2", attn_implementation="eager"
    )


def distilgpt2(path: Path) -> None:
    traced = Traced(_gpt2(), lambda model, tokens: model(tokens, use_cache=False).logits)
    _export(path, traced, {"input_ids": torch.zeros(1, 32, dtype=torch.int64)}, "logits")


def distilgpt2_step(path: Path) -> None:
    def step(model: Any, token: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(GPT2_LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        return model(token, past_key_values=cache).logits

    inputs = {"input_ids": torch.zeros(1, 1, dtype=torch.int64)}
    for layer in range(GPT2_LAYERS):
        for part in ("key", "value"):
            inputs[f"past.{layer}.{part}"] = torch.zeros(1, 12, CACHED_TOKENS, 64)
    _export(path, Traced(_gpt2(), step), inputs, "logits")


if __name__ == "__main__":
    for export in distilgpt2_step, distilgpt2, vit, whisper_encoder:
        path = cache_path(export.__name__)
        if export.__name__ in sys.argv[1:] or not (sys.argv[1:] or path.exists()):
            export(path)
            print(path)
