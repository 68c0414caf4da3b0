"""SmolLM2 in int4: prompts, tokens, the host's share of a token, and a cold start."""

import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import decoders, models, polyfill_decoder, released
from benchmarks.contenders import Ask, in_child, our_server
from benchmarks.decoders import Timed
from benchmarks.race import COLD_STARTS, CPU, WEBGPU
from benchmarks.tables import milliseconds, table
from webnn_server.app.engine.engine import Engine

OURS = "ours"
PROMPTS = {32: 5, 256: 3}  # lengths, and their rounds
CACHED = (32, 1024)
TOKENS = 21
# ONNX Runtime rounds this file's activations to 8 bits. `make test-models` has the close check.
ALLOWED_ERROR = 0.1


def _tokens(count: int) -> list[int]:
    return [int(token) for token in np.random.default_rng(count).integers(1000, 30000, count)]


@contextmanager
def _ours() -> Iterator[Ask]:
    with our_server(os.environ) as (port, _), in_child(partial(decoders.on_server, port)) as ask:
        yield ask


def _peer(*, is_webgpu: bool) -> AbstractContextManager[Ask]:
    return in_child(partial(decoders.on_peer, is_webgpu=is_webgpu))


def _lap(
    engines: Mapping[str, Ask], tokens: list[int], text: str | None = None
) -> dict[str, float]:
    lap: dict[str, Timed] = {name: ask("write", tokens, text) for name, ask in engines.items()}
    expected = lap[CPU].logits
    for name, timed in lap.items():
        allowed = ALLOWED_ERROR * np.abs(expected).max()
        np.testing.assert_allclose(timed.logits, expected, rtol=0, atol=allowed, err_msg=name)
    return {name: timed.seconds for name, timed in lap.items()}


def _row(title: str, laps: list[dict[str, float]]) -> list[str]:
    """The first lap compiles."""
    times = {name: statistics.median(lap[name] for lap in laps[1:]) for name in laps[0]}
    row = [title, f"**{times[WEBGPU] / times[OURS]:.1f}×**", *map(milliseconds, times.values())]
    print(*row, sep=" | ", flush=True)
    return row


def _warm_rows(model: Path) -> Iterator[list[str]]:
    starts = {OURS: _ours(), WEBGPU: _peer(is_webgpu=True), CPU: _peer(is_webgpu=False)}
    with ExitStack() as stack:
        engines = {name: stack.enter_context(start) for name, start in starts.items()}
        for ask in engines.values():
            ask("load", model)
        for cached in CACHED:
            _lap(engines, _tokens(cached), str(cached))
            laps = [_lap(engines, [token], str(cached)) for token in _tokens(1 + TOKENS)]
            yield _row(f"a token after {cached:,}", laps)
        for length, rounds in PROMPTS.items():
            laps = [_lap(engines, _tokens(length)) for _ in range(1 + rounds)]
            yield _row(f"a prompt of {length}", laps)


def _host_seconds(model: Path) -> float:
    with (
        tempfile.TemporaryDirectory() as store,
        in_child(partial(decoders.beside_server, store)) as ask,
    ):
        ask("load", model)
        ask("write", _tokens(CACHED[0]), "text")
        steps: list[Timed] = [ask("write", [token], "text") for token in _tokens(4 * TOKENS)]
    return statistics.median(step.host_seconds for step in steps)


def _first_token(start: Callable[[], AbstractContextManager[Ask]], model: Path) -> float:
    with start() as ask:
        return float(ask("load", model) + ask("write", _tokens(min(PROMPTS))).seconds)


def _cold_starts(model: Path) -> list[float]:
    """Ours from the ONNX file and from a bundle, and the peer's."""
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "model.safetensors")
        subprocess.check_output([*released.OURS, "import", model, "-o", bundle])
        starts = (_ours, model), (_ours, bundle), (partial(_peer, is_webgpu=True), model)
        laps = [[_first_token(*start) for start in starts] for _ in range(COLD_STARTS)]
    return [statistics.median(times) for times in zip(*laps, strict=True)]


def language_model(_: Engine) -> str:
    model = models.smollm2()
    warm = table(["Median ms", "Speed-up", OURS, WEBGPU, CPU], _warm_rows(model))
    from_onnx, from_bundle, theirs = _cold_starts(model)
    now, before = polyfill_decoder.token_seconds(model, TOKENS)
    return (
        f"{warm}\n\n"
        f"- The host's time is **{milliseconds(_host_seconds(model))} ms** a token, for the client "
        "and the server together.\n"
        f"- From a cold start, the first token takes {from_onnx:.1f} s from the ONNX file and "
        f"{from_bundle:.1f} s from a bundle. {WEBGPU} takes {theirs:.1f} s.\n"
        f"- Through onnxruntime-web and the polyfill, a token takes {milliseconds(now)} ms. "
        f"That is **{before / now:.1f}×** as fast as with release {released.COMMIT}."
    )
