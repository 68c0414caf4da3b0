"""A Ray cluster of one machine, started by the documented command, that stays on loopback."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import yaml

from tests.servers import free_port

ROOT = Path(__file__).parents[2]
TOKEN = "token-for-the-cluster"
WAIT_SECONDS = 300


def _offline_environment(home):
    # Without a cluster file, Ray asks the clouds' metadata services where it is, even with usage
    # statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        # On any system this binds to 127.0.0.1, instead of finding an address by way of 8.8.8.8.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_DEDUP_LOGS": "0",
        "RAY_worker_niceness": "0",  # at Ray's low priority, replicas starve on a busy machine
    }


@dataclass
class Cluster:
    url: str
    client: httpx.Client
    process: subprocess.Popen
    log: Path

    def wait_for(self, condition):
        deadline = time.monotonic() + WAIT_SECONDS
        while not (result := condition()):
            is_running = self.process.poll() is None
            assert is_running and time.monotonic() < deadline, self.log.read_text()[-5000:]
            time.sleep(0.1)
        return result

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.client.get("/readyz").is_success

    def post(self, path, document):
        """The response, and the process id of the replica that logged the request."""
        request_id = uuid.uuid4().hex
        response = self.client.post(path, json=document, headers={"x-request-id": request_id})
        assert response.is_success, response.text
        line = re.compile(rf"ServeReplica:\S+ pid=(\d+).*{request_id}")
        return response.json(), int(self.wait_for(lambda: line.search(self.log.read_text()))[1])


@contextmanager
def running_cluster(store, variables, replicas=None):
    config, port = yaml.safe_load((ROOT / "ray-serve.yaml").read_text()), free_port()
    config["http_options"]["port"] = port
    if replicas:
        config["applications"][0]["deployments"][0]["num_replicas"] = replicas
    url, serve = f"http://127.0.0.1:{port}", Path(sys.executable).with_name("serve")
    # A background job ignores Ctrl-C. Ray would inherit that, and never stop.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Not pytest's folder: Ray keeps sockets here, and their paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        home, log = Path(folder), Path(folder, "log")
        (home / "serve.yaml").write_text(yaml.safe_dump(config))
        settings = {"WEBNN_STORE": store, "WEBNN_TOKEN": TOKEN, "PYTHONUNBUFFERED": "1"}
        with (
            log.open("wb") as output,
            httpx.Client(
                base_url=url, headers={"authorization": f"Bearer {TOKEN}"}, timeout=WAIT_SECONDS
            ) as client,
            subprocess.Popen(
                [serve, "run", "--address", "local", home / "serve.yaml"],
                env=os.environ | _offline_environment(home) | settings | variables,
                cwd=home,
                stdout=output,
                stderr=output,
            ) as process,
        ):
            try:
                cluster = Cluster(url, client, process, log)
                cluster.wait_for(cluster.is_ready)
                yield cluster
            finally:
                process.send_signal(signal.SIGINT)
