"""Many clients on one stored model, with batching and with `--max-batch 1`."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np

import webnn_server
from benchmarks import models, released
from benchmarks.contenders import Client, as_tensors, our_server
from benchmarks.decoders import HEAD_SIZE, KEY_HEADS, PRESENT
from benchmarks.tables import milliseconds, table
from webnn_server.app.engine.engine import Engine
from webnn_server.app.graph import safetensors
from webnn_server.ops.tensor import Array

COUNTS = (1, 2, 4, 16, 64)
ROUNDS = 3
MOST_WARMING_ROUNDS = 8
ALLOWED_ERROR = 1e-3
Caller = Callable[[], Array]  # makes one client's next call


class Load(NamedTuple):
    title: str
    model: Callable[[], Path]
    flags: Sequence[str]
    caller: Callable[[ExitStack, int, int], Caller]  # from a port and the client's number
    calls: int  # in a round, by all clients together; at least three each


class Lap(NamedTuple):
    seconds: float
    latencies: list[float]
    results: list[Array]  # each client's last


def _sentences(stack: ExitStack, port: int, number: int) -> Caller:
    """Over HTTP. Of 19 clients, each has another length, from 6 to 24 tokens."""
    client, feeds = Client(port), models.minilm((6 + (9 + 7 * number) % 19,)).inputs
    body = [b"".join(safetensors.write(as_tensors(feeds)))]

    def call() -> Array:
        client.reconnect()
        raw, _ = safetensors.read(client.post("/v1/graphs/model/compute", body))
        return np.frombuffer(raw["last_hidden_state"].data, np.float32)

    return call


def _tokens(stack: ExitStack, port: int, number: int) -> Caller:
    """Through the library. Each client decodes after a prompt of another length."""
    context = stack.enter_context(webnn_server.create_context(f"http://127.0.0.1:{port}"))
    model, random = context.load("model"), np.random.default_rng(number)
    empty = np.zeros((1, KEY_HEADS, 0, HEAD_SIZE), np.float32)
    cache, length = dict[str, Any].fromkeys(PRESENT, empty), 0

    def call(count: int = 1) -> Array:
        nonlocal length
        length += count
        ids, mask = random.integers(1000, 30000, (1, count)), np.ones((1, length), np.int64)
        feeds: dict[str, Any] = {"input_ids": ids, "attention_mask": mask, **cache}
        outputs = model.compute(feeds, keep=PRESENT.values())
        cache.update({past: outputs[name] for past, name in PRESENT.items()})
        return np.asarray(outputs["logits"])

    call(8 + number)
    return call


LOADS = (
    Load("MiniLM, sentences", lambda: models.minilm().path, (), _sentences, 128),
    Load(
        "SmolLM2, tokens",
        models.smollm2,
        [f"--result={name}" for name in ("logits[:,-1:]", *PRESENT.values())],
        _tokens,
        48,
    ),
)


def _lap(callers: Sequence[Caller], calls: int) -> Lap:
    latencies: list[float] = []

    def repeat(call: Caller) -> Array:
        for _ in range(calls):
            started, result = time.perf_counter(), call()
            latencies.append(time.perf_counter() - started)
        return result

    with ThreadPoolExecutor(len(callers)) as pool:
        started, results = time.perf_counter(), list(pool.map(repeat, callers))
    return Lap(time.perf_counter() - started, latencies, results)


def _compiled(port: int) -> list[str]:
    metrics = httpx.get(f"http://127.0.0.1:{port}/metrics").text
    return re.findall(r"^webnn_(?:compile_seconds_count|pipelines) .*", metrics, re.MULTILINE)


def _round(sides: Sequence[Sequence[Caller]], calls: int) -> list[Lap]:
    """Give both servers the same calls in turn, and check that they answer alike."""
    batched, alone = laps = [_lap(callers, calls) for callers in sides]
    for got, expected in zip(batched.results, alone.results, strict=True):
        np.testing.assert_allclose(got, expected, rtol=0, atol=ALLOWED_ERROR * abs(expected).max())
    return laps


def _cells(laps: Sequence[Lap]) -> tuple[float, list[str]]:
    rate = float(np.median([len(lap.latencies) / lap.seconds for lap in laps]))
    latencies = np.percentile([x for lap in laps for x in lap.latencies], [50, 95])
    return rate, [f"{rate:.0f}", "/".join(map(milliseconds, latencies))]


def _rows(load: Load, counts: Sequence[int]) -> Iterator[list[str]]:
    with ExitStack() as stack:
        bundle = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model.safetensors")
        subprocess.check_output([*released.OURS, "import", load.model(), *load.flags, "-o", bundle])
        environment = {**os.environ, "WEBNN_MODEL": f"model={bundle}"}
        ports = [
            stack.enter_context(our_server(environment | extra))[0]
            for extra in ({}, {"WEBNN_MAX_BATCH": "1"})
        ]
        sides: list[list[Caller]] = [[], []]
        for count in counts:
            for port, callers in zip(ports, sides, strict=True):
                callers += [load.caller(stack, port, n) for n in range(len(callers), count)]
            calls = max(load.calls // count, 3)
            for _ in range(MOST_WARMING_ROUNDS):
                before = _compiled(ports[0])
                _round(sides, calls)
                if _compiled(ports[0]) == before:
                    break
            rounds = zip(*(_round(sides, calls) for _ in range(ROUNDS)), strict=True)
            (batched, ours), (alone, theirs) = map(_cells, rounds)
            row = [load.title, str(count), f"**{batched / alone:.2f}×**", *ours, *theirs]
            print(*row, sep=" | ", flush=True)
            yield row


def many_clients(_: Engine) -> str:
    heads = ["Model", "Clients", "Gain", "Calls a second", "Latency, ms"]
    heads += ["Unbatched calls a second", "Unbatched latency, ms"]
    return table(heads, (row for load in LOADS for row in _rows(load, COUNTS)))
