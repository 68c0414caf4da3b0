"""The examples as a web site, with the npm packages and some models."""

import json
import subprocess
import tarfile
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.models import MINILM
from tests.outside import unavailable
from webnn_server.app.conformance.browser_site import QuietFiles, site

ROOT = Path(__file__).parents[2]


def node_modules():
    if not (ROOT / "node_modules" / "esbuild").exists():
        unavailable("needs `npm install`")
    return ROOT / "node_modules"


def run(*command, cwd=ROOT, given=None):
    done = subprocess.run(command, cwd=cwd, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def install_package(app, *others):
    """Packs our npm package into an app's node_modules, with its dependencies and these others."""
    run("npm", "pack", "--pack-destination", app)
    with tarfile.open(app / f"webnn-server-{version('webnn-server')}.tgz") as packed:
        packed.extractall(app / "node_modules", filter="data")
    package = (app / "node_modules/package").rename(app / "node_modules/webnn-server")
    for name in (*json.loads((package / "package.json").read_text())["dependencies"], *others):
        (app / "node_modules" / name).symlink_to(node_modules() / name)


def hub_folder(model, *files):
    """By name, since not every mirror of the Hub can list a folder."""
    try:
        for name in (*files, "tokenizer.json", "tokenizer_config.json"):
            hf_hub_download(model, name)
        return Path(hf_hub_download(model, "config.json")).parent
    except OSError as error:
        unavailable(f"cannot download {model}: {error}")


def minilm_folder():
    return hub_folder(MINILM, "onnx/model.onnx", "onnx/model_quantized.onnx")


@contextmanager
def examples_site(root, server_url, models):
    """Gives the origin. `models` maps the names under /models/ to folders."""
    (root / "node_modules").symlink_to(node_modules())
    (root / "tests").symlink_to(Path(__file__).parent)
    (root / "app" / "web").mkdir(parents=True)
    (root / "app" / "web" / "built").symlink_to(ROOT / "app" / "web" / "built")
    for name, folder in models.items():
        (root / "models" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "models" / name).symlink_to(folder)
    (root / "examples").mkdir()
    for source in (ROOT / "examples").iterdir():
        if source.suffix in (".html", ".js"):
            text = source.read_text().replace("http://localhost:8000", server_url)
            (root / "examples" / source.name).write_text(text)
    with site(partial(QuietFiles, directory=root)) as origin:
        yield origin
