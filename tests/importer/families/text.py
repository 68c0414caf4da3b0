"""Text models in float32, and MiniLM in 8 bits."""

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.models import MINILM, distilgpt2_cached, minilm, minilm_batch
from tests.importer.families import RealModel, at_sizes, exported
from tests.importer.models import in_onnxruntime

SENTENCES = [
    "A man is playing the guitar.",
    "Someone strums an instrument on a stage.",
    "The stock market fell sharply after the central bank raised its rates.",
    "Heavy rain is expected tomorrow.",
]
# Batch and length.
TEXTS = [
    (3, 17), (1, 1), (1, 512), (2, 2), (1, 128), (4, 32), (1, 2), (1, 7), (12, 12), (2, 31),
    (1, 33), (5, 1), (1, 63), (2, 64), (1, 65), (7, 13), (1, 127), (1, 257), (1, 384), (8, 5),
]  # fmt: skip
# Batch, new tokens and cached tokens.
STEPS = [
    (1, 5, 0), (1, 1, 127), (2, 3, 7), (1, 1, 0), (1, 1, 1), (1, 1, 2), (3, 1, 0), (1, 32, 0),
    (2, 2, 2), (1, 1, 11), (1, 1, 63), (1, 1, 64), (4, 1, 31), (1, 12, 12), (1, 17, 100),
    (2, 13, 1), (1, 1, 255), (1, 1, 512), (1, 65, 3), (1, 1, 1023),
]  # fmt: skip


def tokenized(sentences):
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json")).compile()
    return [list(tokenizer.encode(sentence, padding=None).ids) for sentence in sentences]


def padded(rows):
    ids = np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])
    return {
        "input_ids": ids,
        "attention_mask": (ids > 0).astype(np.int64),
        "token_type_ids": ids * 0,
    }


def embeddings(outputs, inputs):
    totals = (outputs["last_hidden_state"] * inputs["attention_mask"][..., None]).sum(1)
    return totals / np.linalg.norm(totals, axis=1, keepdims=True)


def cosines_to_float(inputs, *functions):
    """For each function, the mean cosine of its sentence embeddings to the float model's."""
    exact = embeddings(in_onnxruntime(minilm().path, inputs), inputs)
    return [(embeddings(each(inputs), inputs) * exact).sum(1).mean() for each in functions]


def _compare_cosines(ours, theirs):
    """It quantizes its activations, so a change in the last bit moves an output by a whole step."""
    for sentences in SENTENCES, SENTENCES[:1]:
        own, other = cosines_to_float(padded(tokenized(sentences)), ours, theirs)
        yield f"cosine to float {own:.4f}, and ONNX Runtime's {other:.4f}", abs(own - other)


MODELS = [
    RealModel(
        "minilm",
        f"`{MINILM}`",
        lambda: minilm().path,
        at_sizes(lambda *size: minilm_batch(*size).inputs, TEXTS),
    ),
    RealModel(
        "minilm_quantized",
        "MiniLM in 8 bits, by its embeddings' cosine to the float model's",
        lambda: minilm(file="model_quantized").path,
        _compare_cosines,
        within=0.005,
    ),
    RealModel(
        "distilgpt2_cached",
        "`distilbert/distilgpt2` with its cache",
        lambda: exported("distilgpt2_cached"),
        at_sizes(lambda *size: distilgpt2_cached(*size).inputs, STEPS),
    ),
]
