"""SmolLM2 in q4f16, whose norms square numbers past float16's range. For `make test-clients`."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import webnn_server as ml
from benchmarks.decoders import HEAD_SIZE, KEY_HEADS, PRESENT
from benchmarks.models import SMOLLM2
from benchmarks.polyfill_decoder import decoder_in_browser
from tests.importer.families import exported
from tests.importer.models import onnxruntime_of
from tests.polyfill.transformers import greedy

PROMPT = "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n"
TOKENS = 32
EMPTY_CACHE = dict.fromkeys(PRESENT, np.zeros((1, KEY_HEADS, 0, HEAD_SIZE), np.float16))


@pytest.fixture(scope="module")
def case():
    """The file, the prompt, and what ONNX Runtime's CPU provider writes."""
    path = exported("smollm2_q4f16", module="benchmarks.variants")
    tokenizer = Tokenizer.from_file(hf_hub_download(SMOLLM2, "tokenizer.json")).compile()
    prompt = list(tokenizer.encode(PROMPT).ids)
    expected = greedy(onnxruntime_of(path), prompt, EMPTY_CACHE, TOKENS)
    print(f"\n{tokenizer.decode(expected)}")
    assert len(set(expected)) > TOKENS // 2
    return path, prompt, expected


def test_imported_it_writes_the_same_text(case):
    path, prompt, expected = case
    with ml.create_context() as context:
        assert greedy(context.load(path).compute, prompt, EMPTY_CACHE, TOKENS) == expected


def test_through_onnxruntime_web_it_writes_the_same_text(case):
    path, prompt, expected = case
    with decoder_in_browser(path) as step:
        text = prompt + expected[:-1]
        written = [step(token, place)[0] for place, token in enumerate(text)]
    assert written[-TOKENS:] == expected
