"""The engines under test. Each has its own process, and so its own shader caches and memory."""

import http.client
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx
import numpy as np

from benchmarks.released import OURS
from webnn_server.app.graph import safetensors
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.tensor import Array, DataType, Descriptor
from webnn_server.shaders.target import Variants

BINARY = "application/octet-stream"
COLD_CACHES = {"MESA_SHADER_CACHE_DISABLE": "true"}
START_SECONDS = 60
Arrays = dict[str, Array]
Compute = Callable[[Arrays], Arrays]


@dataclass(frozen=True)
class Job:
    """One model in both formats, with its inputs."""

    onnx: Path
    dimensions: dict[str, int]
    bundle: Path
    feeds: Arrays


@dataclass(frozen=True)
class Contender:
    """`load` builds a job and gives its first outputs; `run` computes again. Both are timed."""

    load: Callable[[Job], tuple[float, Arrays]]
    run: Callable[[], float]
    pid: int = 0
    ask: "Ask | None" = None  # if it runs in a child of ours

    def peak_bytes(self) -> int:
        """The peak resident memory of the process, or of its largest child."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in (self.pid, *children))
        return max(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) * 1024


class _Timer:
    def __init__(self, build: Callable[[Job], Compute]) -> None:
        self._build = build

    def load(self, job: Job) -> tuple[float, Arrays]:
        start = time.perf_counter()
        self._compute, self._feeds = self._build(job), job.feeds
        outputs = self._compute(job.feeds)
        return time.perf_counter() - start, outputs

    def run(self) -> float:
        start = time.perf_counter()
        self._compute(self._feeds)
        return time.perf_counter() - start


def as_tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {name: Tensor(DataType(array.dtype.name), array) for name, array in arrays.items()}


def in_process(variants: Variants | None = None) -> Callable[[Job], Compute]:
    # Imported here to keep wgpu out of the peer's process.

    from webnn_server.app.engine.engine import Engine
    from webnn_server.app.graph.bundle import read_bundle
    from webnn_server.app.store import map_file

    engine, held = Engine(variants=variants), []

    def build(job: Job) -> Compute:
        with job.bundle.open("rb") as file:
            model = engine.hold(read_bundle(map_file(file)))
        held.append(model)
        if len(held) > 1:
            engine.release(held.pop(0)).result()

        def compute(feeds: Arrays) -> Arrays:
            outputs = engine.compute(model, as_tensors(feeds))
            return {name: tensor.array for name, tensor in outputs.items()}

        return compute

    return build


def _answer(pipe: Connection, start: Callable[[], object]) -> None:
    os.environ.update(COLD_CACHES)
    engine = start()
    pipe.send(os.getpid())
    while request := pipe.recv():
        what, *arguments = request
        pipe.send((getattr(engine, what) if isinstance(what, str) else what)(*arguments))


@dataclass(frozen=True)
class Ask:
    """Calls a function in another process, or by its name a method of that process's object."""

    pipe: Connection
    pid: int

    def __call__(self, *request: object) -> Any:
        self.pipe.send(request)
        return self.pipe.recv()


@contextmanager
def in_child(start: Callable[[], object], import_path: Path | None = None) -> Iterator[Ask]:
    """Make an object in a new process, which looks for its imports in `import_path` first."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_answer, args=(theirs, start))
    with patch.object(sys, "path", [str(import_path), *sys.path] if import_path else sys.path):
        process.start()
    theirs.close()
    try:
        yield Ask(ours, ours.recv())
    finally:
        process.kill()
        process.join()


def _timer(start: Callable[[], Callable[[Job], Compute]]) -> _Timer:
    return _Timer(start())


@contextmanager
def child(start: Callable[[], Callable[[Job], Compute]]) -> Iterator[Contender]:
    """An engine timed inside its own process, from host arrays to host arrays."""
    with in_child(partial(_timer, start)) as ask:
        yield Contender(partial(ask, "load"), partial(ask, "run"), ask.pid, ask)


def _wait_until_listening(port: int, process: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.ConnectError):
            httpx.get(f"http://127.0.0.1:{port}/readyz", timeout=START_SECONDS)
            return
        time.sleep(0.1)
    raise RuntimeError(f"the server did not start: {process.args!r}")


@contextmanager
def listening(command: list[str], environment: Mapping[str, str]) -> Iterator[tuple[int, int]]:
    """Start a server with `--port` added. Gives the port and the pid, once it answers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [*command, "--port", str(port)], env=environment, stdout=log, stderr=log
        ) as process,
    ):
        try:
            _wait_until_listening(port, process)
            yield port, process.pid
        finally:
            process.terminate()


@contextmanager
def our_server(
    environment: Mapping[str, str], command: list[str] = OURS
) -> Iterator[tuple[int, int]]:
    with tempfile.TemporaryDirectory() as store:
        # The store has no tuning in it either, so the figures are the defaults'.
        environment = {**environment, **COLD_CACHES, "WEBNN_TUNING": store}
        with listening([*command, "serve", "--store", store], environment) as server:
            yield server


class Client:
    """The standard library's client, which unlike httpx does not copy large bodies."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port)

    def reconnect(self) -> None:
        """The server closes a connection that idles while the others take their turns."""
        self._connection.close()

    def post(self, path: str, pieces: list[Any], media_type: str = BINARY) -> memoryview:
        length = sum(map(len, pieces))
        headers = {"content-type": media_type, "accept": media_type, "content-length": str(length)}
        self._connection.request("POST", path, pieces[0] if len(pieces) == 1 else pieces, headers)
        response = self._connection.getresponse()
        body = np.empty(response.length or 0, np.uint8).data
        response.readinto(body)
        if response.status >= 300:
            raise RuntimeError(bytes(body).decode())
        return body


def on_port(port: int, pid: int = 0) -> Contender:
    """A running server, timed by a client on loopback from its arrays to its arrays."""
    client = Client(port)

    def build(job: Job) -> Compute:
        client.reconnect()
        graph = json.loads(bytes(client.post("/v1/graphs", [job.bundle.read_bytes()])))
        outputs = {
            name: Descriptor(DataType(output["dataType"]), tuple(output["shape"]))
            for name, output in graph["outputs"].items()
        }

        def compute(feeds: Arrays) -> Arrays:
            client.reconnect()
            request = list(safetensors.write(as_tensors(feeds)))
            raw, _ = safetensors.read(client.post(f"/v1/graphs/{graph['id']}/compute", request))
            return {name: raw[name].to_tensor(name, d).array for name, d in outputs.items()}

        return compute

    timer = _Timer(build)
    return Contender(timer.load, timer.run, pid)


@contextmanager
def over_http(environment: Mapping[str, str], command: list[str] = OURS) -> Iterator[Contender]:
    """Start our server, and time it as `on_port` does."""
    with our_server(environment, command) as (port, pid):
        yield on_port(port, pid)
