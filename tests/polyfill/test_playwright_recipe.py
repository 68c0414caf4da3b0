"""The recipe for CI in examples/playwright/, run as docs/testing.md says."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from tests.outside import unavailable
from tests.polyfill.sites import ROOT, node_modules
from webnn_server.app.conformance.browser_launch import find_chromium
from webnn_server.app.errors import NotFoundError


def test_the_recipe_passes_as_written(tmp_path):
    project = shutil.copytree(ROOT / "examples/playwright", tmp_path / "project")
    (project / "node_modules").symlink_to(node_modules())
    try:
        chromium = find_chromium()
    except NotFoundError as error:
        unavailable(error.detail)
    address = ("127.0.0.1", 0)
    with socket.create_server(address) as first, socket.create_server(address) as second:
        ports = {"WEBNN_PORT": first.getsockname()[1], "SITE_PORT": second.getsockname()[1]}
    settings = {name: str(port) for name, port in ports.items()} | {
        "WEBNN_CHROMIUM": chromium,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    done = subprocess.run(
        ["npx", "playwright", "test"],
        cwd=project,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed" in done.stdout
    for port in ports.values():
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", port)), "a server outlived the tests"
