"""Imports large models with no flag, and holds them to ONNX Runtime's CPU provider over HTTP.

It prints the table in docs/onnx.md. Linux only.
"""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
import traceback
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx

from tests.importer.families import all_models
from tests.importer.models import onnxruntime_of, served, upload
from tests.servers import running_server

HEADINGS = (
    "Model", "File, MB", "Device, MB", "Sizes", "Plans", "Difference", "Import, MB", "Server, MB"
)  # fmt: skip
# The command, which reports its own peak: a child's ru_maxrss would start from its parent's.
_MEASURED = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read()))
runpy.run_module("webnn_server", run_name="__main__")
"""


class Ours:
    """A model on a server, as a function from inputs to outputs."""

    def __init__(self, server, path, results=()):
        self._server, self._path, self.device_bytes = server, path, 0
        with tempfile.TemporaryDirectory() as folder:
            bundle = Path(folder, "bundle")
            arguments = ["import", path, *(f"--result={name}" for name in results), "-o", bundle]
            status = subprocess.check_output([sys.executable, "-c", _MEASURED, *arguments])
            self.import_bytes = int(re.search(rb"VmHWM:\s+(\d+) kB", status)[1]) << 10
            self._id = upload(server.client, bundle)

    def __call__(self, arrays):
        outputs = served(self._server.client, self._id, arrays)
        self.device_bytes = max(self.device_bytes, self._server.metric("webnn_device_bytes"))
        return outputs

    def with_results(self, *tensors):
        return Ours(self._server, self._path, tensors)


class Theirs:
    """The same in ONNX Runtime."""

    def __init__(self, path):
        self._path = path

    @cached_property
    def _function(self):
        return onnxruntime_of(self._path)

    def __call__(self, arrays):
        return self._function(arrays)

    def with_results(self, *tensors):
        model = onnx.load(self._path)
        del model.graph.output[:]
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, tensors))
        return onnxruntime_of(model)


def _file_bytes(path):
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    names = {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}
    return sum((path.parent / name).stat().st_size for name in {path.name, *names})


def _run(model, most_sizes):
    """The model's row in the table, and whether it is within its limits."""
    path, shares = model.path(), []
    theirs = Theirs(model.reference() if model.reference else path)
    with tempfile.TemporaryDirectory() as folder, running_server(Path(folder)) as server:
        ours = Ours(server, path)
        for label, share in itertools.islice(model.compare(ours, theirs), most_sizes):
            print(f"{model.name} {label}: {share:.1e}", file=sys.stderr)
            shares.append(share)
        counts = _file_bytes(path), ours.device_bytes, ours.import_bytes, server.memory("VmHWM")
        plans = int(server.metric("webnn_compile_seconds_count"))
    file, device, *peaks = (f"{count / 1e6:.{int(count < 1e7)}f}" for count in counts)
    largest = f"{np.max(shares):.1e}".replace("e-0", "e-")
    return (
        (model.title, file, device, len(shares), plans, largest, *peaks),
        np.max(shares) <= model.within and ours.device_bytes <= model.most_device_bytes,
    )


def main():
    models = all_models()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, metavar="COUNT", help="stop after so many sizes")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(models))
    given = parser.parse_args()
    if unknown := set(given.names) - set(models):
        parser.error(f"no model is called {min(unknown)}; there are {', '.join(models)}")
    table, failed = [HEADINGS, ("---", *["---:"] * (len(HEADINGS) - 1))], []
    for name in given.names or models:
        try:
            row, agrees = _run(models[name], given.sizes)
            table.append(row)
        except Exception:  # the other models still have something to tell
            traceback.print_exc()
            agrees = False
        failed += [] if agrees else [name]
    for row in table:
        print("|", " | ".join(map(str, row)), "|")
    return f"failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
