"""Whole models, imported once with no `--dim`, against ONNX Runtime's CPU provider at 20 sizes.

`python -m tests.importer.open_models [--sizes COUNT] [NAME ...]` gives docs/onnx.md's figures.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.models import OPEN_MODELS, minilm
from tests.importer.models import AGREEMENT, difference, onnxruntime_of, served, upload
from tests.importer.real_models import SENTENCES, embeddings, padded, tokenized
from tests.servers import running_server
from webnn_server.app.cli.import_model import import_model

# Batch and length.
_TEXTS = [(3, 17), (1, 1), (1, 512), (2, 2), (1, 128), (4, 32), (1, 2), (1, 7), (12, 12), (2, 31)]
_TEXTS += [
    (1, 33),
    (5, 1),
    (1, 63),
    (2, 64),
    (1, 65),
    (7, 13),
    (1, 127),
    (1, 257),
    (1, 384),
    (8, 5),
]
# Batch, height and width.
_PICTURES = [
    (2, 45, 70),
    (1, 1, 1),
    (1, 224, 224),
    (1, 32, 32),
    (1, 31, 33),
    (3, 3, 3),
    (1, 7, 200),
]
_PICTURES += [(1, 200, 7), (4, 64, 64), (1, 63, 65), (1, 97, 101), (2, 128, 96), (1, 150, 150)]
_PICTURES += [
    (1, 223, 225),
    (1, 240, 320),
    (5, 16, 17),
    (1, 2, 1),
    (1, 129, 127),
    (8, 33, 1),
    (1, 256, 256),
]
# Batch, new tokens and cached tokens.
_STEPS = [(1, 5, 0), (1, 1, 127), (2, 3, 7), (1, 1, 0), (1, 1, 1), (1, 1, 2), (3, 1, 0), (1, 32, 0)]
_STEPS += [(2, 2, 2), (1, 1, 11), (1, 1, 63), (1, 1, 64), (4, 1, 31), (1, 12, 12), (1, 17, 100)]
_STEPS += [(2, 13, 1), (1, 1, 255), (1, 1, 512), (1, 65, 3), (1, 1, 1023)]
SIZES = {
    "minilm": _TEXTS,
    "resnet18": _PICTURES,
    "mobilenet": _PICTURES,
    "distilgpt2_cached": _STEPS,
}


def _uploaded(client, path, folder):
    import_model(path, folder / "bundle")
    return upload(client, folder / "bundle")


def differences(client, name, sizes, folder):
    path = OPEN_MODELS[name]().path
    graph_id, expected = _uploaded(client, path, folder), onnxruntime_of(path)
    for each in sizes:
        inputs = OPEN_MODELS[name](*each).inputs
        yield difference(served(client, graph_id, inputs), expected(inputs))


def quantized_cosines(client, sizes, folder):
    """For each size, the mean cosine to the float model's embeddings: ours, and ONNX Runtime's."""
    path = minilm(file="model_quantized").path
    graph_id = _uploaded(client, path, folder)
    theirs, exact = onnxruntime_of(path), onnxruntime_of(minilm().path)
    rows = tokenized(SENTENCES)
    words = [token for row in rows for token in row[1:-1]]
    for batch, length in sizes:
        texts = (np.resize(np.roll(words, 7 * at), length).tolist() for at in range(batch))
        inputs = padded([[rows[0][0], *text[2:], rows[0][-1]][:length] for text in texts])
        wanted = embeddings(exact(inputs), inputs)
        yield [
            (embeddings(outputs, inputs) * wanted).sum(1).mean()
            for outputs in (served(client, graph_id, inputs), theirs(inputs))
        ]


def is_as_close(ours, theirs):
    return ours > max(theirs - 0.005, 0.98)


def _agrees(client, name, count, folder):
    if name == "minilm_quantized":
        cosines = []
        for sizes, pair in zip(
            _TEXTS, quantized_cosines(client, _TEXTS[:count], folder), strict=False
        ):
            print(f"  {sizes}: {pair[0]:.4f}; ONNX Runtime's {pair[1]:.4f}", flush=True)
            cosines.append(pair)
        ours, theirs = np.mean(cosines, 0)
        print(f"{name}: mean cosine to float {ours:.4f}; ONNX Runtime's {theirs:.4f}")
        return is_as_close(ours, theirs)
    shares, chosen = [], SIZES[name][:count]
    for sizes, share in zip(chosen, differences(client, name, chosen, folder), strict=True):
        print(f"  {sizes}: {share:.1e}", flush=True)
        shares.append(share)
    print(f"{name}: largest difference {np.max(shares):.1e} at {len(shares)} sizes")
    return np.max(shares) <= AGREEMENT


def main():
    names = [*SIZES, "minilm_quantized"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, default=20, choices=range(1, 21), metavar="COUNT")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    given = parser.parse_args()
    if unknown := set(given.names) - set(names):
        parser.error(f"no model is called {min(unknown)}")
    failed = []
    for name in given.names or names:
        with tempfile.TemporaryDirectory() as folder, running_server(Path(folder, "s")) as server:
            failed += [] if _agrees(server.client, name, given.sizes, Path(folder)) else [name]
    return f"not in agreement: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
