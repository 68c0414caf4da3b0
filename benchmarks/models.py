"""Pretrained models as ONNX files with sample inputs, kept in the user's cache folder.

`python -m benchmarks.models NAME` prints a model's path.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from platformdirs import user_cache_path

MINILM = "Xenova/all-MiniLM-L6-v2"
GPT2_LAYERS = 6
CACHED_TOKENS = 127


@dataclass(frozen=True)
class Model:
    path: Path
    inputs: dict[str, NDArray[Any]]
    dimensions: dict[str, int] = field(default_factory=dict)  # what `import` needs as --dim


class NotExportedError(Exception):
    pass


def cache_path(name: str) -> Path:
    return user_cache_path("webnn-server", ensure_exists=True) / f"{name}.onnx"


def _exported(name: str) -> Path:
    if not cache_path(name).exists():
        raise NotExportedError(
            f"{name} is not exported yet: install the extra `export` and run "
            f"`python -m benchmarks.export {name}`"
        )
    return cache_path(name)


def _noise(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _tokens(*shape: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(1000, 30000, shape)


def minilm(lengths: tuple[int, ...] = (128,), file: str = "model") -> Model:
    """A batch of sentences with these numbers of tokens, padded to the longest."""
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    return Model(
        Path(hf_hub_download(MINILM, f"onnx/{file}.onnx")),
        {
            "input_ids": _tokens(*mask.shape) * mask,
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(mask),
        },
        {"batch_size": len(lengths), "sequence_length": max(lengths)},
    )


def resnet18() -> Model:
    path = cache_path("resnet18")
    if not path.exists():
        # The export runs in an environment of its own, which has none of these.
        from safetensors.numpy import load_file

        from benchmarks.resnet import resnet18_model
        from webnn_server.app.store import write_atomically

        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        write_atomically(path, [resnet18_model(weights).SerializeToString()])
    return Model(path, {"pixel_values": _noise(1, 3, 224, 224)}, {"batch_size": 1})


def vit() -> Model:
    return Model(_exported("vit"), {"pixel_values": _noise(1, 3, 224, 224)})


def whisper_encoder() -> Model:
    return Model(_exported("whisper_encoder"), {"input_features": _noise(1, 80, 3000)})


def distilgpt2() -> Model:
    """The logits of a whole prompt."""
    return Model(_exported("distilgpt2"), {"input_ids": _tokens(1, 32)})


def distilgpt2_step() -> Model:
    """The logits of one new token, after a key/value cache."""
    names = [f"past.{layer}.{part}" for layer in range(GPT2_LAYERS) for part in ("key", "value")]
    past = {name: _noise(1, 12, CACHED_TOKENS, 64, seed=seed) for seed, name in enumerate(names)}
    return Model(_exported("distilgpt2_step"), {"input_ids": _tokens(1, 1), **past})


MODELS: dict[str, Callable[[], Model]] = {
    "minilm": minilm,
    "minilm_padded": lambda: minilm((32, 7, 19, 1)),
    "resnet18": resnet18,
    "vit": vit,
    "whisper_encoder": whisper_encoder,
    "distilgpt2": distilgpt2,
    "distilgpt2_step": distilgpt2_step,
}


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in MODELS:
        sys.exit(f"usage: python -m benchmarks.models {'|'.join(MODELS)}")
    print(MODELS[sys.argv[1]]().path)
