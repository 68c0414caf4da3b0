"""The package, built in every way and installed beside a project that has its own `app`."""

import os
import shutil
import site
import subprocess
import sys
import tomllib
import venv
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.library.test_guide import guide_examples
from tests.servers import running_server
from webnn_server.app.api.openapi import EXAMPLE_GRAPH

ROOT = Path(__file__).parents[2]
FOLDERS = ("app", "ops", "shaders", "wpt_fixtures")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
THEIR_FILES = {"app/__init__.py": "", "app/settings.py": "OWNER = 'them'\n"}
THEIR_PROJECT = """
[project]
name = "theirs"
version = "1"
[tool.setuptools]
packages = ["app"]
"""
# As Ray finds an entry point. Ray itself is too large for this test: check_ray.py has it.
ENTRY_POINT = """
import importlib, sys, unittest.mock
sys.modules["ray"] = unittest.mock.MagicMock()
print(importlib.import_module("webnn_server.app.service.ray_serve").build.__code__.co_filename)
"""
# Under --strict, a needless `ignore` is an error too. So none of these types is Any.
TYPING_MISTAKES = """
import webnn_server as ml

builder = ml.MLGraphBuilder(ml.create_context())
x = builder.input("x", "float64", [1])  # type: ignore[arg-type]
builder.conv2d(x, x, input_layout="hwcn")  # type: ignore[arg-type]
builder.softmax(x)  # type: ignore[call-arg]
builder.relu(builder.split(x, 2))  # type: ignore[arg-type]
builder.build({"y": x}).compute({})["y"].destroy()  # type: ignore[attr-defined]
ml.absent  # type: ignore[attr-defined]
"""


def run(*command, cwd=None):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def pip_wheel(source, folder):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def build(target, source, folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder, cwd=source)
    return next(folder.iterdir())


def contents(wheel):
    with ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@dataclass
class Environment:
    """A venv that sees the tests' dependencies, but not their install of this package."""

    folder: Path

    def __post_init__(self):
        venv.create(self.folder, symlinks=True)
        (self.site,) = self.folder.glob("lib/*/site-packages")
        (self.site / "dependencies.pth").write_text("\n".join(site.getsitepackages()))

    def python(self, *arguments, cwd=None):
        return run(self.folder / "bin" / "python", *arguments, cwd=cwd or self.folder)

    def install(self, *source):
        self.python("-m", "pip", "install", *OFFLINE, "--no-compile", "--ignore-installed", *source)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, with its changes, as one commit."""
    folder = tmp_path_factory.mktemp("repository")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, names.split("\0")):
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "test"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheels(repository, tmp_path_factory):
    """The wheel that pip installs from each kind of source."""
    new = tmp_path_factory.mktemp
    return {
        "wheel": build("wheel", ROOT, new("wheel")),
        "sdist": pip_wheel(build("sdist", ROOT, new("sdist")), new("wheel")),
        "git": pip_wheel(f"git+{repository.as_uri()}", new("wheel")),
    }


@pytest.fixture(scope="module")
def alone(wheels, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("alone"))
    environment.install(wheels["wheel"])
    return environment


def test_the_wheel_is_whole_and_owns_one_name(wheels, repository):
    files = [path for name in FOLDERS for path in (repository / name).rglob("*")]
    expected = {f"webnn_server/{p.relative_to(repository)}" for p in files if p.is_file()}
    expected |= {f"webnn_server/{p.name}" for p in (repository / "src/webnn_server").glob("*.py")}
    expected |= {"webnn_server/py.typed"}
    metadata = f"webnn_server-{PROJECT['project']['version']}.dist-info/"
    assert {name for name in contents(wheels["wheel"]) if not name.startswith(metadata)} == expected


@pytest.mark.parametrize("source", ["sdist", "git"])
def test_every_source_gives_the_same_wheel(wheels, source):
    assert contents(wheels[source]) == contents(wheels["wheel"])


def test_links_checked_out_as_text_give_the_same_wheel(wheels, repository, tmp_path):
    run("git", "clone", "--config", "core.symlinks=false", repository, tmp_path / "clone")
    assert (tmp_path / "clone/src/webnn_server/app").is_file()
    wheel = build("wheel", tmp_path / "clone", tmp_path / "dist")
    assert contents(wheel) == contents(wheels["wheel"])


def test_the_images_context_gives_the_same_wheel(wheels, repository, tmp_path):
    kept = [line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"]
    (context := tmp_path / "context").mkdir()
    run("cp", "-a", *kept, context, cwd=repository)
    assert contents(build("wheel", context, tmp_path / "dist")) == contents(wheels["wheel"])


# The sources give the same wheel, so each need meet only one order.
@pytest.mark.parametrize(
    ("source", "theirs"), [("wheel", "before"), ("sdist", "after"), ("git", "editable")]
)
def test_a_project_with_its_own_app_works_beside_ours(wheels, tmp_path, source, theirs):
    project = write(tmp_path / "project", THEIR_FILES | {"pyproject.toml": THEIR_PROJECT})
    environment = Environment(tmp_path / "venv")
    installs = [["--editable", project] if theirs == "editable" else [project], [wheels[source]]]
    for arguments in reversed(installs) if theirs == "after" else installs:
        environment.install(*arguments)
    home = project if theirs == "editable" else environment.site
    their_import = "import app.settings; print(app.settings.__file__)"

    ours, their_file = environment.python("-c", ENTRY_POINT + their_import).splitlines()
    assert Path(ours).is_relative_to(environment.site / "webnn_server")
    assert their_file == environment.python("-c", their_import) == str(home / "app/settings.py")
    assert {f"app/{p.name}": p.read_text() for p in (home / "app").glob("*.py")} == THEIR_FILES


def test_an_editable_install_runs_the_checkout(repository, tmp_path):
    environment = Environment(tmp_path)
    environment.install("--editable", repository)
    assert environment.python("-Bc", ENTRY_POINT).startswith(str(repository))


def test_starting_python_and_importing_the_package_load_nothing_heavy(alone):
    script = """
import sys
assert "webnn_server" not in sys.modules
import webnn_server
print({"numpy", "wgpu", "fastapi", "pydantic"} & set(sys.modules))"""
    assert alone.python("-c", script) == "set()"


def test_the_installed_server_computes_and_serves_its_pages(alone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr("tests.servers.COMMAND", [alone.folder / "bin" / "webnn-server"])
    with running_server(tmp_path / "store") as server:
        answer = server.client.post("/v1/compute", json=EXAMPLE_GRAPH).json()
        assert answer["outputs"]["y"]["data"] == [0, 5, 2, 3, 1, 7]
        assert "MLGraphBuilder" in server.client.get("/webnn.js").text
        assert "InferenceSession" in server.client.get("/onnxruntime.mjs").text
        assert "<script" in server.client.get("/").text


def test_the_examples_pass_mypy_against_the_installed_wheel(alone, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    write(tmp_path, {"guide.py": "\n".join(guide_examples()), "mistakes.py": TYPING_MISTAKES})
    assert "no issues found" in alone.python("-m", "mypy", "--strict", ".", cwd=tmp_path)


def test_the_installed_command_runs_the_built_in_fixtures(alone):
    assert "cosh" in alone.python("-m", "webnn_server", "wpt", "--filter", "cosh")


def test_every_requirement_is_a_range_with_its_exact_version_in_the_constraints():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    exact = dict(line.split("==") for line in lines if not line.startswith("#"))
    extras = PROJECT["project"]["optional-dependencies"]
    texts = PROJECT["build-system"]["requires"] + PROJECT["project"]["dependencies"]
    texts += [text for name in extras.keys() - {"export", "optimum"} for text in extras[name]]
    ranges = [(canonicalize_name(r.name), r.specifier) for r in map(Requirement, texts)]
    for name, allowed in ranges:
        if name != "webnn-server":
            assert ">=" in str(allowed) and exact[name] in allowed, name
    assert "2.3.5" in dict(ranges)["numpy"] and "0.28.1" in dict(ranges)["httpx"]
