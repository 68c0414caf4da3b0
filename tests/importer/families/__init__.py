"""The large models that `make test-models` runs. Each module here lists its own in `MODELS`."""

import importlib
import os
import pkgutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.models import cache_path
from tests.importer.models import AGREEMENT, difference
from webnn_server.app.store import write_atomically

ROOT = Path(__file__).parents[3]


@dataclass(frozen=True)
class RealModel:
    """`compare(ours, theirs)` yields a label and a difference for each size that it tries.

    Both are functions from inputs to outputs: this server, and ONNX Runtime's CPU provider.
    Each has `with_results(*tensors)`, the same function for the model cut at inner tensors.
    """

    name: str
    title: str  # for the table
    path: Callable[[], Path]  # fetches or makes the file
    compare: Callable[..., Iterable[tuple[object, float]]]
    within: float = AGREEMENT
    reference: Callable[[], Path] | None = None  # another file for ONNX Runtime to run
    most_device_bytes: float = float("inf")


def at_sizes(inputs, sizes=((),)):
    """The usual comparison: of every output, for `inputs(*size)` at each size."""

    def compare(ours, theirs):
        for size in sizes:
            arrays = inputs(*size)
            yield size, difference(ours(arrays), theirs(arrays))

    return compare


def all_models():
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return {model.name: model for name in names for model in importlib.import_module(name).MODELS}


def export_python(extra="export"):
    """An interpreter that has this extra: EXPORT_PYTHON or the like, or else a venv made for it."""
    if given := os.environ.get(f"{extra.upper()}_PYTHON"):
        return given
    subprocess.run(["make", f"build/{extra}/installed"], cwd=ROOT, stdout=sys.stderr, check=True)
    return ROOT / f"build/{extra}/bin/python"


def exported(name, module="benchmarks.export"):
    """A model that the module writes. It is run if the cache lacks the model."""
    if not cache_path(name).exists():
        command = [export_python(), "-m", module, name]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    return cache_path(name)


def from_package(requirement, member):
    """A model inside its makers' wheel, which is not installed."""
    path = cache_path(f"{requirement.replace('==', '-')}-{Path(member).stem}")
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder]
            subprocess.run([sys.executable, "-m", "pip", *download, requirement], check=True)
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                write_atomically(path, [wheel.read(member)])
    return path
