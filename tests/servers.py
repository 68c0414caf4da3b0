"""Real `webnn-server` processes on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

COMMAND = [sys.executable, "-m", "app"]
START_SECONDS = 120


@dataclass
class Server:
    url: str
    client: httpx.Client
    process: subprocess.Popen
    log: Path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_command(*arguments, env=None):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {"COLUMNS": "200"} | (env or {}),
        timeout=600,
    )


@contextmanager
def running_server(store, *flags, env=None):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [*COMMAND, "serve", "--port", str(port), "--store", str(store), *map(str, flags)]
    with (
        tempfile.NamedTemporaryFile() as log,
        httpx.Client(base_url=url, timeout=600) as client,
        subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {})) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_ready(client):
                assert process.poll() is None and time.monotonic() < deadline, Path(
                    log.name
                ).read_text()
                time.sleep(0.05)
            yield Server(url, client, process, Path(log.name))
        finally:
            process.terminate()


def _is_ready(client):
    try:
        return client.get("/readyz").is_success
    except httpx.TransportError:
        return False
