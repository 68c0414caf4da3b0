"""A token through onnxruntime-web and the polyfill."""

import os
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array

from benchmarks.browser import ASK
from benchmarks.contenders import our_server
from benchmarks.decoders import HEAD_SIZE, KEY_HEADS
from webnn_server.app.conformance.browser_launch import chromium
from webnn_server.app.conformance.browser_site import QuietFiles, site

CAPACITY = 128
_HERE = Path(__file__).parent
# From a token and its place, to the most likely next one and the seconds that it took.
Step = Callable[[int, int], tuple[int, float]]


def _with_plain_embedding(path: Path) -> onnx.ModelProto:
    """onnxruntime-web 1.31 cannot give WebNN a GatherBlockQuantized, so its table is decoded."""
    model = onnx.load(path)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = model.graph.node
    (node,) = (node for node in nodes if node.op_type == "GatherBlockQuantized")
    (reshape,) = (other for other in nodes if node.input[0] in other.output)
    pairs, scales = (to_array(constants[name]) for name in (reshape.input[0], node.input[2]))
    codes = np.stack([pairs & 15, pairs >> 4], 3).reshape(*scales.shape, -1)
    table = (codes.astype(scales.dtype) - 8) * scales[:, :, None]
    model.graph.initializer.append(from_array(table.reshape(len(table), -1), "embedding"))
    node.CopyFrom(onnx.helper.make_node("Gather", ["embedding", node.input[1]], node.output))
    nodes.remove(reshape)
    return model


@contextmanager
def decoder_in_browser(model: Path) -> Iterator[Step]:
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        onnx.save(_with_plain_embedding(model), root / "model.onnx")
        (root / "worker.js").symlink_to(_HERE / "polyfill_decoder.js")
        (root / "onnxruntime-web").symlink_to(_HERE.parent / "node_modules" / "onnxruntime-web")
        origin = stack.enter_context(site(partial(QuietFiles, directory=root)))
        page = stack.enter_context(chromium()).new_page()
        page.goto(origin)
        port, _ = stack.enter_context(our_server(os.environ))
        sizes = {"capacity": CAPACITY, "heads": KEY_HEADS, "headSize": HEAD_SIZE}
        url = f"/worker.js?{urlencode({'server': f'http://127.0.0.1:{port}', **sizes})}"
        worker = page.evaluate_handle("url => new SharedWorker(url, { type: 'module' })", url)
        yield lambda token, place: tuple(worker.evaluate(ASK, [token, place]))


def token_seconds(model: Path, count: int) -> float:
    """Return the median time of so many tokens, after the first."""
    with decoder_in_browser(model) as step:
        token, times = 1, []
        for place in range(1 + count):
            token, seconds = step(token, place)
            times.append(seconds)
    return statistics.median(times[1:])
