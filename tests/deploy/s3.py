"""A real S3-compatible server on loopback: SeaweedFS, from conda-forge."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from tests.outside import unavailable

BUCKET = "graphs"
KEY, SECRET = "test-key", "test-secret"
START_SECONDS = 120


def _free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def _weed():
    installed = Path(__file__).parents[2] / ".drivers" / "seaweedfs" / "bin"
    found = shutil.which("weed", path=f"{installed}{os.pathsep}{os.environ['PATH']}")
    return found or unavailable("needs SeaweedFS's `weed` on PATH (conda-forge: seaweedfs)")


def environment(endpoint):
    """With a key and an endpoint given, the client looks for credentials nowhere else."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }


@contextmanager
def running_s3(folder):
    """Gives the variables that reach it."""
    flags = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    config, log = folder / "s3.json", folder / "weed.log"
    config.write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
    command = [
        *(_weed(), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=256"),
        *("-volume.max=32", "-volume.minFreeSpace=1MiB"),
        *("-s3", f"-s3.config={config}", "-s3.port.iceberg=0"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output, cwd=folder) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _make_bucket(ports["filer.port"], ports["s3.port"]):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield environment(f"http://127.0.0.1:{ports['s3.port']}")
        finally:
            process.kill()


def _make_bucket(filer_port, s3_port):
    """To SeaweedFS a bucket is a folder, which comes into being with its first file."""
    try:
        httpx.get(f"http://127.0.0.1:{s3_port}/status")
        url = f"http://127.0.0.1:{filer_port}/buckets/{BUCKET}/ready"
        return httpx.put(url, content=b"ready").is_success
    except httpx.TransportError:
        return False
