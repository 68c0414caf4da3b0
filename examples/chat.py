"""A chat with SmolLM2, which answers each line of the input. docs/python.md has the steps."""

import argparse
import os
import sys
import time
from functools import partial
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import webnn_server as ml

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="an ONNX file, a bundle, hf://OWNER/REPO/FILE or a stored name")
parser.add_argument("--url", help="a server's; without one the model runs in this process")
parser.add_argument("--tokens", type=int, default=256, help="the most in a reply")
given, note = parser.parse_args(), partial(print, file=sys.stderr, flush=True, end="")
sys.tracebacklimit = 0  # the library's messages say enough
tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").compile()

note("Loading")
context = ml.create_context(given.url, os.environ.get("WEBNN_TOKEN"))
caches = [f"{layer}.{part}" for layer in range(30) for part in ("key", "value")]
kept = {f"past_key_values.{x}": f"present.{x}" for x in caches}
# Only the last token's logits are needed. A bundle or a stored model has its outputs already.
results = ["logits[:,-1:]", *kept.values()] if given.model.endswith(".onnx") else []
model = context.load(
    given.model, results=results, on_progress=lambda n, of: note(f"\rLoading: {n / of:.0%}")
)
port = model.outputs["present.0.key"]  # [batch, heads, tokens, width]
empty = np.zeros([1, int(port.shape[1] or 0), 0, int(port.shape[3] or 0)], port.data_type)
cache, seen = dict.fromkeys(kept, empty), 0
unread = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"

note("\n> ")
for line in sys.stdin:
    ids = [
        *tokenizer.encode(f"{unread}<|im_end|>\n<|im_start|>user\n").ids,
        *tokenizer.encode(line.strip(), encode_special_tokens=True).ids,  # these stay text
        *tokenizer.encode("<|im_end|>\n<|im_start|>assistant\n").ids,
    ]
    stream, times = tokenizer.decode_stream(skip_special_tokens=True), [time.monotonic()]
    while len(times) <= max(given.tokens, 1) and ids != [tokenizer.token_to_id("<|im_end|>")]:
        seen += len(ids)
        step: dict[str, Any] = {"input_ids": [ids], "attention_mask": [[1] * seen], **cache}
        if "position_ids" in model.inputs:
            step["position_ids"] = [range(seen - len(ids), seen)]
        outputs = model.compute(step, keep=kept.values())  # the cache stays on the device
        cache = {past: outputs[present] for past, present in kept.items()}
        ids = [int(outputs["logits"][0, -1].argmax())]
        print(stream.step(ids[0]) or "", end="", flush=True)
        times.append(time.monotonic())
    print(flush=True)
    unread, rate = tokenizer.decode(ids), (len(times) - 2) / (times[-1] - times[1] or 1)
    note(f"({times[1] - times[0]:.1f} s to the first token, then {rate:.1f} a second)\n> ")
