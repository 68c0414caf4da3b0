"""Pretrained models against ONNX Runtime's CPU provider, through the command and over HTTP.

`python -m tests.importer.real_models [NAME ...]` gives the figures in docs/onnx.md. Linux only.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.models import MINILM, MODELS, minilm
from tests.importer.models import (
    AGREEMENT,
    difference,
    import_arguments,
    in_onnxruntime,
    served,
    upload,
)
from tests.servers import running_server

SENTENCES = [
    "A man is playing the guitar.",
    "Someone strums an instrument on a stage.",
    "The stock market fell sharply after the central bank raised its rates.",
    "Heavy rain is expected tomorrow.",
]
# The command, which reports its own peak: a child's ru_maxrss would start from its parent's.
_MEASURED = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read()))
runpy.run_module("webnn_server", run_name="__main__")
"""


def import_measured(model, bundle):
    """Returns the peak resident bytes of the import."""
    arguments = import_arguments(model.path, model.dimensions, bundle)
    status = subprocess.check_output([sys.executable, "-c", _MEASURED, *arguments], text=True)
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) << 10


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


def quantized_cosines(client, folder):
    """Of each sentence's embedding to the float model's: ours, and ONNX Runtime's."""
    rows = tokenized(SENTENCES)
    model, inputs = minilm(tuple(map(len, rows)), "model_quantized"), padded(rows)
    import_measured(model, folder / "quantized")
    ours = served(client, upload(client, folder / "quantized"), inputs)
    exact = embeddings(in_onnxruntime(minilm().path, inputs), inputs)
    return [
        (embeddings(outputs, inputs) * exact).sum(1)
        for outputs in (ours, in_onnxruntime(model.path, inputs))
    ]


def _report(name, server, folder):
    """Prints one model's figures, and tells whether it agrees."""
    if name == "minilm_quantized":
        ours, theirs = quantized_cosines(server.client, folder)
        print(f"{name}: mean cosine to float {ours.mean():.4f}; ONNX Runtime's {theirs.mean():.4f}")
        return True
    model = MODELS[name]()
    size, import_peak = model.path.stat().st_size, import_measured(model, folder / name)
    graph_id = upload(server.client, folder / name)
    compile_peak = server.memory("VmHWM")
    actual = served(server.client, graph_id, model.inputs)
    share = difference(actual, in_onnxruntime(model.path, model.inputs))
    peaks = {"import": import_peak, "compile": compile_peak, "compute": server.memory("VmHWM")}
    memory = (f"{step} {peak / 1e6:.0f} MB ({peak / size:.2f}×)" for step, peak in peaks.items())
    print(f"{name}: {size / 1e6:.0f} MB, difference {share:.1e}; peak of", ", ".join(memory))
    return share <= AGREEMENT


def main(names):
    agreed = []
    for name in names or [*MODELS, "minilm_quantized"]:
        with tempfile.TemporaryDirectory() as folder, running_server(Path(folder, "s")) as server:
            agreed.append(_report(name, server, Path(folder)))
    return not all(agreed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
