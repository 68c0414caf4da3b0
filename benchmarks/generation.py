"""SmolLM2 in int4: prompts, tokens, the host's share of a token, and a cold start."""

import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import decoders, models, polyfill_decoder, released
from benchmarks.contenders import Ask, in_child, our_server
from benchmarks.decoders import Timed
from benchmarks.race import CPU, GPU_SET, WEBGPU
from benchmarks.rounds import medians
from benchmarks.tables import milliseconds, table
from webnn_server.app.engine.engine import Engine

OURS = "Ours"
LENGTHS = (32, 256, 1024)  # of the prompts, and of the caches that tokens follow
PROMPT_ROUNDS, PROMPT_SECONDS = 5, 8
COLD_STARTS = 3
TOKENS = 21
# ONNX Runtime rounds this file's activations to 8 bits. `make test-models` has the close check.
ALLOWED_ERROR = 0.1


def _tokens(count: int) -> list[int]:
    return [int(token) for token in np.random.default_rng(count).integers(1000, 30000, count)]


@contextmanager
def _ours(**environment: str) -> Iterator[Ask]:
    with (
        our_server(os.environ | environment) as (port, _),
        in_child(partial(decoders.on_server, port)) as ask,
    ):
        yield ask


def _peer(*, is_webgpu: bool) -> AbstractContextManager[Ask]:
    return in_child(partial(decoders.on_peer, is_webgpu=is_webgpu))


def _require_agreement(lap: Mapping[str, Timed], reference: str) -> None:
    expected = lap[reference].logits
    for name, timed in lap.items():
        allowed = ALLOWED_ERROR * np.abs(expected).max()
        np.testing.assert_allclose(timed.logits, expected, rtol=0, atol=allowed, err_msg=name)


def _ask_all(engines: Mapping[str, Ask], *request: object) -> dict[str, Timed]:
    """Ask every engine at once, which is only for work whose time does not count."""
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda ask: ask(*request), engines.values())
        return dict(zip(engines, answers, strict=True))


def load_all(engines: Mapping[str, Ask], model: Path) -> None:
    _ask_all(engines, "load", model)


def _prompt_seconds(ask: Ask, length: int) -> float:
    return float(ask("write", _tokens(length)).seconds)


def warm_times(
    engines: Mapping[str, Ask], reference: str, lengths: Sequence[int] = LENGTHS
) -> Iterator[tuple[str, dict[str, float]]]:
    """Give a title and each engine's seconds for a prompt of each length, and a token after it."""
    for length in lengths:
        # The first prompt and the first token compile, and are only checked.
        first, *later = _tokens(1 + TOKENS)
        for tokens in _tokens(length), [first]:
            _require_agreement(_ask_all(engines, "write", tokens, str(length)), reference)
        laps = [{x: ask("write", [t], str(length)) for x, ask in engines.items()} for t in later]
        for lap in laps:
            _require_agreement(lap, reference)
        times = {name: statistics.median(lap[name].seconds for lap in laps) for name in engines}
        yield f"a token after {length:,}", times
        prompts = {name: partial(_prompt_seconds, ask, length) for name, ask in engines.items()}
        yield f"a prompt of {length:,}", medians(prompts, PROMPT_ROUNDS, PROMPT_SECONDS)


def _warm_table(model: Path) -> str:
    starts = {
        OURS: _ours(),
        GPU_SET: _ours(WEBNN_VARIANTS="gpu"),
        WEBGPU: _peer(is_webgpu=True),
        CPU: _peer(is_webgpu=False),
    }
    rows = []
    with ExitStack() as stack:
        engines = {name: stack.enter_context(start) for name, start in starts.items()}
        load_all(engines, model)
        for title, times in warm_times(engines, CPU):
            speedup = f"**{times[WEBGPU] / times[OURS]:.1f}×**"
            rows.append([title, speedup, *map(milliseconds, times.values())])
            print(*rows[-1], sep=" | ", flush=True)
    return table(["Median ms", "Speed-up", *starts], rows[::2] + rows[1::2])


def _host_seconds(model: Path) -> float:
    with (
        tempfile.TemporaryDirectory() as store,
        in_child(partial(decoders.beside_server, store)) as ask,
    ):
        ask("load", model)
        ask("write", _tokens(LENGTHS[0]), "text")
        steps: list[Timed] = [ask("write", [token], "text") for token in _tokens(4 * TOKENS)]
    return statistics.median(step.host_seconds for step in steps)


def _first_token(start: Callable[[], AbstractContextManager[Ask]], model: Path) -> float:
    with start() as ask:
        return float(ask("load", model) + _prompt_seconds(ask, LENGTHS[0]))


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
    warm = _warm_table(model)
    from_onnx, from_bundle, theirs = _cold_starts(model)
    in_browser = polyfill_decoder.token_seconds(model, TOKENS)
    return (
        f"{warm}\n\n"
        f"- Each token costs **{milliseconds(_host_seconds(model))} ms** of CPU time in the Python "
        "threads of the client and the server, wgpu calls included.\n"
        f"- From a cold start, the first token takes {from_onnx:.1f} s from the ONNX file and "
        f"{from_bundle:.1f} s from a bundle. {WEBGPU} takes {theirs:.1f} s.\n"
        f"- Through onnxruntime-web and the polyfill, a token takes {milliseconds(in_browser)} ms."
    )
