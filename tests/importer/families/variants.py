"""Models that are quantized, fused or in float16, as ONNX Runtime's tools write them."""

from functools import partial

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.models import SMOLLM2, cache_path, minilm_batch
from tests.importer.families import RealModel, at_sizes, exported
from tests.importer.models import AGREEMENT, difference
from webnn_server.app.store import write_atomically

# ONNX Runtime computes most of a float16 model in float32, and WebNN rounds after each operator.
FLOAT16_AGREEMENT = 1e-2
STEPS = 16
QUESTIONS = ["What is the capital of France?", "Explain in a few sentences why the sky is blue."]

_variant = partial(exported, module="benchmarks.variants")


def _minilm(form, title, within=AGREEMENT):
    name = f"minilm_{form}"
    compare = at_sizes(lambda *size: minilm_batch(*size).inputs, [(1, 128), (3, 17)])
    return RealModel(name, f"MiniLM as {title}", partial(_variant, name), compare, within)


def _without_accuracy_level():
    """With it, ONNX Runtime rounds activations to 8 bits, which moves the logits by 3%."""
    path = cache_path("smollm2_int4_unrounded")
    if not path.exists():
        model = onnx.load(_variant("smollm2_int4"))
        for node in model.graph.node:
            for attribute in node.attribute:
                if attribute.name == "accuracy_level":
                    attribute.i = 0
        write_atomically(path, [model.SerializeToString()])
    return path


def generation(ours, theirs, ids, empty_cache, steps=STEPS):
    """Both outputs for a prompt and for each step. Each side keeps its own cache."""
    caches, mask = [empty_cache] * 2, np.ones_like(ids)
    for _ in range(1 + steps):
        outputs = [
            function({"input_ids": ids, "attention_mask": mask, **cache})
            for function, cache in zip((ours, theirs), caches, strict=True)
        ]
        yield outputs
        caches = [
            {name: each[name.replace("past_key_values", "present")] for name in empty_cache}
            for each in outputs
        ]
        ids = outputs[1]["logits"][:, -1:].argmax(2)
        mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)


def _compare_logits(ours, theirs):
    tokenizer = Tokenizer.from_file(hf_hub_download(SMOLLM2, "tokenizer.json")).compile()
    names = [f"past_key_values.{layer}.{part}" for layer in range(30) for part in ("key", "value")]
    empty_cache = dict.fromkeys(names, np.zeros((1, 3, 0, 64), np.float32))
    for question in QUESTIONS:
        prompt = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
        ids, gaps = np.array([list(tokenizer.encode(prompt).ids)]), []
        for actual, expected in generation(ours, theirs, ids, empty_cache):
            gaps += [abs(actual["logits"] - expected["logits"]).max(), difference(actual, expected)]
        yield f"{ids.size} tokens, then {STEPS} steps", np.max(gaps)


MODELS = [
    _minilm("fp16", "fp16", FLOAT16_AGREEMENT),
    _minilm("q4", "q4"),
    _minilm("q4f16", "q4f16", FLOAT16_AGREEMENT),
    _minilm("bnb4", "bnb4"),
    _minilm("o2", "O2"),
    _minilm("o3", "O3"),
    _minilm("o4", "O4", FLOAT16_AGREEMENT),
    RealModel(
        "smollm2_int4",
        f"`{SMOLLM2}` in int4",
        partial(_variant, "smollm2_int4"),
        _compare_logits,
        within=1e-3,
        reference=_without_accuracy_level,
        most_device_bytes=160e6,
    ),
]
