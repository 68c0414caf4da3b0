"""Unmodified onnxruntime-web and Transformers.js, through the example page."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.outside import unavailable
from webnn_server.app.conformance.browser_site import QuietFiles, site

ROOT = Path(__file__).parents[2]
MODEL = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def model_folder():
    from huggingface_hub import snapshot_download

    files = ["*.json", "onnx/model.onnx", "onnx/model_quantized.onnx"]
    try:
        return snapshot_download(MODEL, allow_patterns=files)
    except OSError as error:
        unavailable(f"cannot download {MODEL}: {error}")


@pytest.fixture(scope="module")
def example(server, model_folder, tmp_path_factory):
    if not (ROOT / "node_modules" / "onnxruntime-web").exists():
        unavailable("needs `npm install`")
    root = tmp_path_factory.mktemp("site")
    (root / "node_modules").symlink_to(ROOT / "node_modules")
    (root / "models" / MODEL).parent.mkdir(parents=True)
    (root / "models" / MODEL).symlink_to(model_folder)
    (root / "examples").mkdir()
    for source in (ROOT / "examples").glob("embeddings.*"):
        text = source.read_text().replace("http://localhost:8000", server.url)
        (root / "examples" / source.name).write_text(text)
    with site(partial(QuietFiles, directory=root)) as origin:
        yield f"{origin}/examples/embeddings.html?models=/models/"


@pytest.mark.parametrize("library", ["onnxruntime-web", "Transformers.js"])
def test_minilm_runs_on_the_server_and_agrees_with_wasm(library, example, page, server):
    page.goto(example)
    page.get_by_label("Library").select_option(library)

    def run(weights):
        before = server.metric("webnn_dispatches_total")
        page.get_by_label("Weights").select_option(weights)
        page.get_by_role("button").click()
        page.locator("button:enabled").wait_for()
        assert page.get_by_role("status").inner_text() == "Done."
        graphs, dispatches, *_ = map(float, page.locator("dd").all_inner_texts())
        assert dispatches == server.metric("webnn_dispatches_total") - before
        states = page.evaluate("""async () => {
          const { webnn, wasm } = (await import("./embeddings.js")).latest;
          return JSON.stringify([[...webnn], [...wasm]]);
        }""")
        return graphs, dispatches, *np.array(json.loads(states))

    graphs, dispatches, webnn, exact = run("fp32")
    print(library, "float32:", graphs, dispatches, np.abs(webnn - exact).max())
    assert (graphs, dispatches, exact.size) == (1, 1, 32 * 384)
    assert np.abs(webnn - exact).max() < 1e-4
    # Rounding to 8 bits turns a last-bit difference into a whole step, so two correct quantized
    # runs differ from each other. Each must lie about as close to the float32 model.
    graphs, dispatches, *quantized = run("q8")
    ours, theirs = (np.linalg.norm(x - exact) / np.linalg.norm(exact) for x in quantized)
    print(library, "quantized:", graphs, dispatches, ours, theirs)
    assert dispatches == graphs > 0
    assert ours == pytest.approx(theirs, rel=0.1)
