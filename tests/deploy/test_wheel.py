"""The wheel, installed and run away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import running_server
from webnn_server.app.api.openapi import EXAMPLE_GRAPH

ROOT = Path(__file__).parents[2]
PACKAGES = ("app", "ops", "shaders", "wpt_fixtures")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files(root):
    paths = (path for package in PACKAGES for path in (root / package).rglob("*"))
    return {p.relative_to(root) for p in paths if p.is_file() and "__pycache__" not in p.parts}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    install = ("install", "--no-deps", "--no-index", "--no-compile", "--target", folder / "site")
    run(sys.executable, "-m", "pip", *install, wheel)
    return folder / "site"


@pytest.fixture
def installed(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert run(sys.executable, "-c", "import app; print(app.__file__)").startswith(str(site))
    return site


def test_the_wheel_has_every_file_of_the_packages(site):
    assert files(site) == files(ROOT)


def test_the_installed_server_computes_and_serves_its_pages(installed, tmp_path):
    with running_server(tmp_path / "store") as server:
        answer = server.client.post("/v1/compute", json=EXAMPLE_GRAPH).json()
        assert answer["outputs"]["y"]["data"] == [0, 5, 2, 3, 1, 7]
        assert "MLGraphBuilder" in server.client.get("/webnn.js").text
        assert "<script" in server.client.get("/").text


def test_the_installed_command_runs_the_built_in_fixtures(installed):
    assert "cosh" in run(installed / "bin" / "webnn-server", "wpt", "--filter", "cosh")
