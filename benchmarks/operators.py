"""The operator sweep: each case through HTTP, the socket and in process, against ONNX Runtime.

`python -m benchmarks.operators [TEXT...]` runs the cases whose title has any of the texts, such as
"large float32" or "`gelu`", and writes no docs.
"""

import json
import os
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks import peer
from benchmarks.contenders import Arrays, Client, in_child, our_server
from benchmarks.operator_cases import SIDES, Case, all_cases, check_results
from benchmarks.tables import table
from webnn_server import create_context
from webnn_server.app.engine.engine import Engine
from webnn_server.app.graph import safetensors
from webnn_server.app.graph.bundle import write_bundle
from webnn_server.app.graph.reference import evaluate
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import Array

DIRECT, SOCKET, HTTP, PEER = "in process", "socket", "HTTP", "ORT WebGPU"
WAYS = (DIRECT, SOCKET, HTTP)
NO_TWIN, NO_KERNEL = "ONNX has no such operator", "has no WebGPU kernel"
CRASHED, WRONG = "crashes", "gives another result"
ROUNDS = 3
WANTED_SPEEDUP = 1.5
WORST_ROWS = 8
Run = Callable[[], Sequence[Array]]


@dataclass(frozen=True)
class Row:
    title: str
    operator: str
    data_type: str
    size: str
    seconds: Mapping[str, float]  # the best round of each engine that ran
    peer_fault: str | None

    def speedup(self, way: str = DIRECT) -> float:
        return self.seconds[PEER] / self.seconds[way]

    def times(self) -> list[str]:
        return [f"{seconds * 1000:.2f}" for seconds in self.seconds.values()]

    def cells(self) -> list[str]:
        speedups = ["" if self.peer_fault else f"{self.speedup(way):.1f}×" for way in WAYS]
        return [self.title, *speedups, *self.times(), *filter(None, [self.peer_fault])]


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


class _PeerSessions:
    """Runs one model at a time on ONNX Runtime's WebGPU provider, in a child process."""

    def __init__(self) -> None:
        self._open_session = peer.webgpu_sessions()

    def load(self, model: Any, feeds: Arrays) -> list[Array] | None:
        """Return the first results, or None if a node has no WebGPU kernel."""
        options = peer.options()
        options.log_severity_level = 4
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.add_session_config_entry(
            "optimization.disable_specified_optimizers", "ConstantFolding"
        )
        try:
            self._session, self._feeds = self._open_session(model, options), feeds
            return list(self._session.run(None, feeds))
        except Exception:  # its errors have no base class of their own
            return None

    def run(self) -> float:
        return _seconds(lambda: self._session.run(None, self._feeds))


class _Peer(ExitStack):
    """The peer's process, which is started again if a case ends it."""

    def __init__(self) -> None:
        super().__init__()
        self.ask = self.enter_context(in_child(_PeerSessions))

    def load(self, case: Case, expected: Sequence[Tensor]) -> str | None:
        """Load and check a case. Return what keeps the peer from running it, if anything does."""
        if not (twin := case.twin()):
            return NO_TWIN
        try:
            results = self.ask("load", *twin)
        except (EOFError, ConnectionError):
            self.close()
            self.ask = self.enter_context(in_child(_PeerSessions))
            return CRASHED
        if results is None:
            return NO_KERNEL
        try:
            check_results(results, expected, is_peer=True)
        except AssertionError:
            return WRONG
        return None


class _Ours:
    """Runs a case in this process, and on a server through both of its protocols."""

    def __init__(self, engine: Engine, port: int) -> None:
        self._engine, self._client = engine, Client(port)
        self.context = create_context(f"http://127.0.0.1:{port}")

    @contextmanager
    def loaded(self, case: Case, expected: Mapping[str, Tensor]) -> Iterator[dict[str, Run]]:
        client, feeds = self._client, case.feeds
        client.reconnect()
        stored = json.loads(bytes(client.post("/v1/graphs", list(write_bundle(case.graph)))))["id"]
        graph, arrays = self.context.load(stored), {name: x.array for name, x in feeds.items()}

        def in_process() -> list[Array]:
            results = self._engine.compute(model, feeds)
            return [results[name].array for name in expected]

        def by_socket() -> list[Array]:
            results = graph.compute(arrays)
            return [results[name] for name in expected]

        def by_http() -> list[Array]:
            reply = client.post(f"/v1/graphs/{stored}/compute", list(safetensors.write(feeds)))
            raw, _ = safetensors.read(reply)
            return [raw[name].to_tensor(name, x.descriptor).array for name, x in expected.items()]

        with self._engine.holding(case.graph) as model:
            yield {DIRECT: in_process, SOCKET: by_socket, HTTP: by_http}
        graph.destroy()


def _race(case: Case, ours: _Ours, theirs: _Peer, rounds: int) -> Row:
    expected = evaluate(case.graph, case.feeds)
    peer_fault = theirs.load(case, list(expected.values()))
    with ours.loaded(case, expected) as runs:
        first = runs[DIRECT]()
        check_results(first, list(expected.values()), title=case.title)
        for way in (SOCKET, HTTP):
            for got, wanted in zip(runs[way](), first, strict=True):
                if not np.array_equal(got, wanted):
                    raise AssertionError(f"{case.title}: the results differ by {way}")
        laps = [
            {way: _seconds(run) for way, run in runs.items()}
            | ({} if peer_fault else {PEER: theirs.ask("run")})
            for _ in range(rounds)
        ]
    seconds = {name: min(lap[name] for lap in laps) for name in laps[0]}
    return Row(case.title, case.operator, case.data_type, case.size, seconds, peer_fault)


def sweep(engine: Engine, cases: Iterable[Case], rounds: int = ROUNDS) -> list[Row]:
    """Race each case, and print its row."""
    rows = []
    with our_server(os.environ) as (port, _), _Peer() as theirs:
        ours = _Ours(engine, port)
        with ours.context:
            for case in cases:
                rows.append(_race(case, ours, theirs, rounds))
                print(*rows[-1].cells(), sep=" | ", flush=True)
    return rows


def _overview(size: str, rows: Sequence[Row]) -> list[str]:
    means = (statistics.geometric_mean(row.speedup(way) for row in rows) for way in WAYS)
    ahead = sum(row.speedup() >= WANTED_SPEEDUP for row in rows)
    return [size, str(len(rows)), str(ahead), *(f"{mean:.1f}×" for mean in means)]


def _peer_faults(rows: Sequence[Row]) -> Iterator[str]:
    """Count the cases that the peer did not run, by the reason that their printed rows give."""
    counts = Counter(row.peer_fault for row in rows)
    for fault in (NO_KERNEL, CRASHED, WRONG):
        if counts[fault]:
            yield f"{PEER} {fault} in {counts[fault]} cases."
    if counts[NO_TWIN]:
        yield f"ONNX cannot express {counts[NO_TWIN]} cases."


def summary(rows: Sequence[Row]) -> str:
    """Write the means, the worst rows and what the peer could not run, as Markdown."""
    raced = sorted((row for row in rows if not row.peer_fault), key=Row.speedup)
    by_size = {size: [row for row in raced if row.size == size] for size in SIDES}
    worst = [*by_size["large"][:WORST_ROWS], *by_size["small"][: WORST_ROWS // 4]]
    counted = f"There are {len(rows):,} cases of {len({row.operator for row in rows})} operators."
    means = "The speed-ups are geometric means over the others."
    speedups = [f"Speed-up, {way}" for way in WAYS]
    return "\n\n".join(
        [
            " ".join([counted, *_peer_faults(rows), means]),
            table(
                ["Size", "Cases", f"At least {WANTED_SPEEDUP}× in process", *speedups],
                (_overview(size, some) for size, some in by_size.items() if some),
            ),
            table(["Our worst cases, ms", *WAYS, PEER], ([x.title, *x.times()] for x in worst)),
        ]
    )


def every_operator(engine: Engine) -> str:
    return summary(sweep(engine, all_cases()))


def main(
    texts: Annotated[list[str] | None, typer.Argument(help="By default, all cases.")] = None,
    rounds: int = ROUNDS,
) -> None:
    cases = (case for case in all_cases() if any(text in case.title for text in texts or [""]))
    print(summary(sweep(Engine(), cases, rounds)))


if __name__ == "__main__":
    typer.run(main)
