"""Ranks sentences by how close in meaning they are to the first, with MiniLM."""

import argparse
import os

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import webnn_server as ml

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("query")
parser.add_argument("sentences", nargs="+")
parser.add_argument("--url", help="a server's; without one the model runs in this process")
given = parser.parse_args()

tokenizer = Tokenizer.from_pretrained(REPOSITORY).compile()
context = ml.create_context(given.url, os.environ.get("WEBNN_TOKEN"))
model = context.load(f"hf://{REPOSITORY}/onnx/model.onnx")


def embed(sentence: str) -> NDArray[np.float32]:
    """Return the mean of the tokens' states, as a unit vector."""
    ids = np.array([tokenizer.encode(sentence, padding=None).ids], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    mean = model.compute(inputs)["last_hidden_state"][0].mean(0)
    return np.asarray(mean / np.linalg.norm(mean))


query = embed(given.query)
for score, sentence in sorted(((embed(x) @ query, x) for x in given.sentences), reverse=True):
    print(f"{score:6.3f}  {sentence}")
