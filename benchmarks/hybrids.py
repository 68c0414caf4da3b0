"""Layers of LFM2, LFM2-MoE and Qwen3.5 at their real sizes, and what more experts cost."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks import peer
from benchmarks.hybrid_models import Config, empty_states, language_model, next_states, text_inputs
from benchmarks.rounds import medians, timed
from benchmarks.tables import milliseconds, table
from webnn_server.app.engine.engine import Engine
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.importer.choices import Choices
from webnn_server.app.importer.model import convert_model
from webnn_server.ops.tensor import Array

PROMPT, ROUNDS, MOST_SECONDS = 128, 15, 8
_MIXTURE = Config(("conv",), hidden=2048, inner=1792, experts=32, picks=4)
_FEW, _MANY = "the same with 4 experts", "LFM2-8B-A1B, a layer with 32 experts"
CONFIGS = {
    "LFM2-350M, two layers": Config(("conv", "attention"), 1024, 4608, heads=16, head=64),
    "Qwen3.5, two layers of width 1,024": Config(("delta", "attention"), 1024, 3584, 16, 128),
    _MANY: _MIXTURE,
    _FEW: replace(_MIXTURE, experts=4),
}
Arrays = dict[str, Array]
Timers = dict[str, Callable[[], float]]


def _ours(engine: Engine, model: onnx.ModelProto) -> Callable[[Arrays], Arrays]:
    graph = convert_model(model, Choices.read((), (), ()), {})
    held = engine.hold(graph)

    def compute(arrays: Arrays) -> Arrays:
        feeds = {name: Tensor(x.data_type, arrays[name]) for name, x in graph.inputs.items()}
        return {name: x.array for name, x in engine.compute(held, feeds).items()}

    return compute


def _timers(engine: Engine, title: str, config: Config) -> Iterator[Timers]:
    """Yield each engine's timer for a prompt, and then for the token after it."""
    model = language_model(config)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder) / "model.onnx")
        sessions = (
            peer.webgpu_sessions()(path, peer.options()),
            peer.cpu_session(path, peer.options()),
        )
    computes = [_ours(engine, model), *map(peer.compute_with, sessions)]
    states, random = empty_states(model), np.random.default_rng(0)
    for earlier, tokens in (0, PROMPT), (PROMPT, 1):
        ids = random.integers(0, config.vocabulary, (1, tokens))
        feeds = text_inputs(config, ids, earlier) | states
        actual, _, expected = (compute(feeds) for compute in computes)
        np.testing.assert_allclose(actual["logits"], expected["logits"], atol=1e-3, err_msg=title)
        states = next_states(expected, states)
        yield {
            f"{title} {tokens} {at}": partial(timed, partial(x, feeds))
            for at, x in enumerate(computes)
        }


def hybrid_layers(engine: Engine) -> str:
    timers: Timers = {}
    for title, config in CONFIGS.items():
        for each in _timers(engine, title, config):
            timers |= each
    seconds = medians(timers, ROUNDS, MOST_SECONDS)
    engines = ["ours", "ORT WebGPU", "ORT CPU"]
    heads = [f"{call}: {name}" for call in ("A token", f"{PROMPT} tokens") for name in engines]
    rows = (
        [
            title,
            *(milliseconds(seconds[f"{title} {n} {at}"]) for n in (1, PROMPT) for at in range(3)),
        ]
        for title in CONFIGS
    )
    ratio = seconds[f"{_MANY} 1 0"] / seconds[f"{_FEW} 1 0"]
    return (
        f"{table(['ms, with 4-bit weights', *heads], rows)}\n\n"
        f"A token takes {ratio:.2f} times as long with 32 experts as with 4."
    )
