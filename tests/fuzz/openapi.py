"""Schemathesis against a server of its own. The long form: python -m tests.fuzz.openapi"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers import running_server
from webnn_server.app.api.openapi import EXAMPLE_GRAPH

# Not the checks that call a refusal a fault: JSON Schema cannot say which graphs are valid.
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "use_after_free",
    "ensure_resource_availability",
]


def run_schemathesis(*flags, **how):
    with tempfile.TemporaryDirectory() as folder, running_server(Path(folder, "store")) as server:
        server.client.post("/v1/graphs", json=EXAMPLE_GRAPH).raise_for_status()
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *("--checks", ",".join(CHECKS), "--request-timeout", "120", "--max-redirects", "0"),
            *("--suppress-health-check", "all", *flags),
        ]
        worker = server.worker_pid
        done = subprocess.run(command, cwd=folder, text=True, **how)
        assert server.worker_pid == worker, f"the worker died:\n{server.log.read_text()[-3000:]}"
        return done


if __name__ == "__main__":
    sys.exit(run_schemathesis(*(sys.argv[1:] or ["--max-time", "600", "--seed", "1"])).returncode)
