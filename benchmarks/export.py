"""Exports Hugging Face models to ONNX. It needs the extra `export`.

`python -m benchmarks.export [NAME ...]` writes the named models, or else the missing ones.
"""

import sys
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found]
import transformers  # type: ignore[import-not-found]

from benchmarks.models import CACHE_PARTS, CACHED_TOKENS, GPT2_LAYERS, cache_path

OPSET = 18


class Traced(torch.nn.Module):  # type: ignore[misc]
    """A model behind a function of plain tensors."""

    def __init__(self, model: Any, function: Any) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *tensors: Any) -> Any:
        return self.function(self.model, *tensors)


def _export(
    path: Path, traced: Traced, inputs: dict[str, Any], *outputs: str, open_axes: Any = None
) -> None:
    program = torch.onnx.export(
        traced.eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=open_axes and (open_axes,),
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


def _decode(model: Any, tokens: Any, *past: Any) -> tuple[Any, ...]:
    """The logits, and the longer cache."""
    cache = transformers.DynamicCache()
    for layer in range(GPT2_LAYERS):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    logits = model(tokens, past_key_values=cache).logits
    return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def _decoder_inputs(batch: int, tokens: int) -> dict[str, Any]:
    past = {f"past.{part}": torch.zeros(batch, 12, CACHED_TOKENS, 64) for part in CACHE_PARTS}
    return {"input_ids": torch.zeros(batch, tokens, dtype=torch.int64), **past}


def distilgpt2_step(path: Path) -> None:
    traced = Traced(_gpt2(), lambda *arguments: _decode(*arguments)[0])
    _export(path, traced, _decoder_inputs(1, 1), "logits")


def distilgpt2_cached(path: Path) -> None:
    axes = {0: "batch_size", 1: "new_tokens"}, {0: "batch_size", 2: "cached_tokens"}
    _export(
        path,
        Traced(_gpt2(), _decode),
        _decoder_inputs(2, 3),  # PyTorch fixes a size whose example is 1
        "logits",
        *(f"present.{part}" for part in CACHE_PARTS),
        open_axes=(axes[0], *[axes[1]] * len(CACHE_PARTS)),
    )


if __name__ == "__main__":
    for export in distilgpt2_step, distilgpt2_cached, distilgpt2, vit, whisper_encoder:
        path = cache_path(export.__name__)
        if export.__name__ in sys.argv[1:] or not (sys.argv[1:] or path.exists()):
            export(path)
            print(path)
