"""Real `webnn-server` processes on loopback."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-m", "webnn_server"]
START_SECONDS = 120


@dataclass
class Server:
    url: str
    client: httpx.Client
    process: subprocess.Popen
    log: Path

    @property
    def worker_pid(self):
        """`process` is the supervisor; this child of it serves."""
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return next(
            int(c) for c in children if b"spawn_main" in Path(f"/proc/{c}/cmdline").read_bytes()
        )

    def memory(self, field="VmRSS"):
        """A size in the worker's /proc status, in bytes."""
        status = Path(f"/proc/{self.worker_pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) << 10

    def _samples(self):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        samples = self._samples()
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def held_bytes(self):
        """Device memory without the scratch, which other tests' graphs give back at any time."""
        values = {sample.name: sample.value for sample in self._samples()}
        return values["webnn_device_bytes"] - values["webnn_scratch_bytes"]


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


def running_server(store, *flags, env=None, port=None, launcher=()):
    port = port or free_port()
    serve = ["serve", "--port", port, "--store", store, *flags]
    return running_process([*launcher, *COMMAND, *serve], port, env)


@contextmanager
def running_process(command, port, env=None, cwd=None):
    url, command, env = (
        f"http://127.0.0.1:{port}",
        list(map(str, command)),
        os.environ | (env or {}),
    )
    with (
        tempfile.NamedTemporaryFile() as log,
        httpx.Client(base_url=url, timeout=600) as client,
        subprocess.Popen(command, stdout=log, stderr=log, env=env, cwd=cwd) as process,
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
