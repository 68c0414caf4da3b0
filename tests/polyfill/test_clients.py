"""Unmodified onnxruntime-web, Transformers.js and LiteRT.js on the polyfill."""

import json

import numpy as np
import pytest

from benchmarks.models import MINILM as MODEL
from tests.importer.models import from_text, noise
from tests.polyfill.sites import examples_site, minilm_folder
from tests.polyfill.tflite import dense_layer
from tests.servers import running_server
from webnn_server.app.web import built


@pytest.fixture(scope="module")
def clients_site(server, tmp_path_factory):
    with examples_site(tmp_path_factory.mktemp("site"), server.url, {MODEL: minilm_folder()}) as at:
        yield at


def check_minilm(library, clients_site, page, server):
    page.goto(f"{clients_site}/examples/embeddings.html?models=/models/")
    page.get_by_label("Library").select_option(library)

    def run(weights):
        before = server.metric("webnn_dispatches_total")
        page.get_by_label("Weights").select_option(weights)
        page.get_by_role("button").click()
        page.locator("button:enabled").wait_for()
        assert page.get_by_role("status").inner_text() == "Done."
        dispatches, millions, *_ = map(float, page.locator("dd").all_inner_texts())
        assert dispatches == server.metric("webnn_dispatches_total") - before
        states = page.evaluate("""async () => {
          const { webnn, wasm } = (await import("./embeddings.js")).latest;
          return JSON.stringify([[...webnn], [...wasm]]);
        }""")
        return dispatches, millions, *np.array(json.loads(states))

    dispatches, millions, webnn, exact = run("fp32")
    print(library, "float32:", dispatches, millions, np.abs(webnn - exact).max())
    assert (dispatches, exact.size) == (1, 32 * 384)
    assert millions > 32 * 10  # its layers have 10.6 million weights
    assert np.abs(webnn - exact).max() < 1e-4
    # Rounding to 8 bits turns a last-bit difference into a whole step, so two correct quantized
    # runs differ from each other. Each must lie about as close to the float32 model.
    dispatches, millions, *quantized = run("q8")
    ours, theirs = (np.linalg.norm(x - exact) / np.linalg.norm(exact) for x in quantized)
    print(library, "quantized:", dispatches, millions, ours, theirs)
    assert dispatches > 0
    assert ours == pytest.approx(theirs, rel=0.1)


def test_minilm_runs_on_the_server_and_agrees_with_wasm(clients_site, page, server):
    check_minilm("onnxruntime-web", clients_site, page, server)


IMPORT_MAP = """() => {
  const imports = { "@litertjs/wasm-utils": "/node_modules/@litertjs/wasm-utils/dist/index.js" };
  const map = { type: "importmap", textContent: JSON.stringify({ imports }) };
  document.head.append(Object.assign(document.createElement("script"), map));
}"""
RUN_LITERT = """async ([bytes, row]) => {
  const litert = await import("/node_modules/@litertjs/core/dist/index.js");
  await litert.loadLiteRt("/node_modules/@litertjs/core/wasm/", { jspi: true });
  const model = await litert.loadAndCompile(new Uint8Array(bytes), { accelerator: "webnn" });
  const x = new litert.Tensor(new Float32Array(row), [1, row.length]);
  const { result, dispatches } = await webnnServer.measure(async () => {
    const [y] = await model.run([x]);
    return [...(await y.data())];
  });
  return [model.isFullyAccelerated, dispatches, result];
}"""


def test_litert_runs_a_model_as_one_graph(clients_site, page, server):
    weights, bias, row = noise(6, 16), noise(6), noise(16)
    page.goto(f"{clients_site}/examples/")
    page.evaluate(IMPORT_MAP)
    page.add_script_tag(url=f"{server.url}/webnn.js")
    *how, y = page.evaluate(RUN_LITERT, [list(dense_layer(weights, bias)), row.tolist()])
    assert how == [True, 1]
    assert y == pytest.approx(1 / (1 + np.exp(-(weights @ row + bias))), rel=1e-4)


CREATE_AND_RUN = """async ([bytes, executionProviders]) => {
  const ort = await import("/node_modules/onnxruntime-web/dist/ort.all.min.mjs");
  try {
    const model = new Uint8Array(bytes);
    const session = await ort.InferenceSession.create(model, { executionProviders });
    const x = new ort.Tensor(Float32Array.of(-1, 0));
    const { result, dispatches } = await webnnServer.measure(() => session.run({ x }));
    return [[...result.y.data], dispatches];
  } catch (error) {
    return String(error);
  }
}"""


def test_onnxruntime_web_keeps_what_the_limits_lack_in_webassembly(clients_site, page, server):
    model = from_text("g (float[2] x) => (float[2] y) { a = Abs(x) b = Floor(a) y = Neg(b) }")
    limits = server.client.get("/v1/limits").json()
    for given, graphs in [
        ("minimum", 1),
        ({name: x for name, x in limits.items() if name != "floor"}, 2),
        (limits | {"floor": {"input": {"dataTypes": ["float16"]}}}, 2),
    ]:
        page.goto(f"{clients_site}/examples/")
        page.add_script_tag(url=f"{server.url}/webnn.js")
        page.evaluate("limits => webnnServer.install({ limits })", given)
        outcome = page.evaluate(CREATE_AND_RUN, [list(model.SerializeToString()), ["webnn"]])
        assert outcome == [[-1, 0], graphs]


def test_onnxruntime_web_is_told_of_a_refusal_and_may_fall_back(clients_site, page, tmp_path):
    def run(operators, *providers):
        steps = " ".join(f"x{at + 1} = Softplus(x{at})" for at in range(operators - 2))
        text = f"g (float[2] x) => (float[2] y) {{ x0 = Abs(x) {steps} y = Neg(x{operators - 2}) }}"
        model = list(from_text(text).SerializeToString())
        return page.evaluate(CREATE_AND_RUN, [model, providers])

    logged = []
    page.on("console", lambda message: logged.append(message.text))
    with running_server(tmp_path, "--max-operators", 6) as limited:
        page.goto(f"{clients_site}/examples/")
        page.add_script_tag(url=f"{limited.url}/webnn.js?fallback=true")
        assert "Failed to build WebNN graph" in run(9, "webnn", "wasm")
        assert any("--max-operators" in line for line in logged)
        assert run(2, "webnn", "wasm") == [[-1, 0], 1]
    assert run(2, "webnn", "wasm") == [[-1, 0], 0]  # with the context that it has cached
    page.reload()
    page.add_script_tag(content=built("webnn.js"))
    page.evaluate("url => webnnServer.install({ url, fallback: true })", limited.url)
    assert run(2, "webnn", "wasm") == [[-1, 0], 0]
    assert any("supports no operator" in line for line in logged)
