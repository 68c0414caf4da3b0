"""Chats through Transformers.js with a tiny decoder: examples/chat.html, and the docs' worker."""

import json
import re
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from playwright.sync_api import expect

from tests.importer.contrib.test_attention import angles
from tests.importer.contrib.test_families import language_model
from tests.importer.models import onnxruntime_of
from tests.pages import blocks
from tests.polyfill.sites import examples_site, install_package, node_modules, run
from tests.polyfill.transformers import chat, greedy, no_wasm, watch_traffic
from tests.servers import running_server
from webnn_server.app.conformance.browser_site import QuietFiles
from webnn_server.app.conformance.browser_site import site as serve_files

WORDS = [f"w{number}" for number in range(300)]
CACHE = "past_key_values.0.key", "past_key_values.0.value"
PATIENCE = 120_000
PAGE = "examples/chat.html?models=/models/&model=decoder"


def decoder():
    """With the dimensions that Transformers.js expects of a cache, and room for a long prompt."""
    model = language_model()
    for info in model.graph.input:
        info.type.tensor_type.shape.dim[0].dim_param = "batch_size"
        if info.name in CACHE:
            info.type.tensor_type.shape.dim[3].dim_value = 16
    tables = dict(zip(("cos", "sin"), angles(2048, 8), strict=True))
    for tensor in model.graph.initializer:
        if tensor.name in tables:
            tensor.CopyFrom(numpy_helper.from_array(tables[tensor.name], tensor.name))
    return model


def write_decoder(folder):
    (folder / "onnx").mkdir()
    onnx.save(decoder(), folder / "onnx" / "model_q4.onnx")
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}
    files = {
        "config": {"model_type": "llama", "hidden_size": 32, **sizes},
        "tokenizer_config": {"chat_template": "{% for m in messages %}{{m.content}} {% endfor %}"},
        "tokenizer": {
            "model": {"type": "WordPiece", "vocab": vocabulary, "unk_token": WORDS[0]},
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "decoder": {"type": "WordPiece", "prefix": "##"},
            "added_tokens": [],
            "normalizer": None,
            "post_processor": None,
        },
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def continuation(text, count):
    """The words that ONNX Runtime's CPU provider puts after these."""
    empty_cache = dict.fromkeys(CACHE, np.zeros((1, 1, 0, 16), np.float32))
    ids = [WORDS.index(word) for word in text.split()]
    return " ".join(WORDS[at] for at in greedy(onnxruntime_of(decoder()), ids, empty_cache, count))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_decoder(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def site(server, model, tmp_path_factory):
    with examples_site(tmp_path_factory.mktemp("site"), server.url, {"decoder": model}) as origin:
        yield origin


def test_a_token_of_the_chat_page_costs_one_small_round_trip(page, site, server):
    question = " ".join(np.random.default_rng(0).choice(WORDS, 1300))  # its mask has over 10 kB
    before = server.metric("webnn_device_seconds_sum")
    watch_traffic(page)
    with no_wasm(page):
        page.goto(f"{site}/{PAGE}&tokens=6")
        reply, (_, *steps) = chat(page, question)
    assert reply.strip() == continuation(question, 6)
    assert len(steps) == 5 and max(steps) < 1000
    assert server.metric("webnn_device_seconds_sum") > before


def test_stop_and_the_end_of_a_long_reply_stay_in_view(page, site):
    page.set_viewport_size({"width": 320, "height": 480})
    page.goto(f"{site}/{PAGE}&tokens=2000")
    page.get_by_label("Message").fill("w1 w2")
    page.get_by_role("button", name="Send").click()
    log, stop = page.get_by_role("log"), page.get_by_role("button", name="Stop")
    page.wait_for_function("log => log.scrollTop > log.clientHeight", arg=log.element_handle())
    expect(stop).to_be_in_viewport(ratio=1)
    stop.click()
    expect(stop).to_be_disabled(timeout=PATIENCE)
    assert len(page.locator(".assistant").inner_text().split()) < 2000
    assert log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 2


def test_the_chat_takes_a_server_and_a_token_and_outlasts_a_failed_send(page, site, tmp_path):
    status = page.get_by_role("status")
    watch_traffic(page)
    with running_server(tmp_path, "--token", "secret") as guarded:
        page.goto(f"{site}/{PAGE}&tokens=3&server={guarded.url}#token=wrong")
        expect(status).to_contain_text(f"no context from {guarded.url}", timeout=PATIENCE)
        expect(page.get_by_label("Token")).to_have_value("wrong")
        assert "wrong" not in page.url
        page.get_by_label("Token").fill("secret")
        page.get_by_role("button", name="Connect").click()
        first, _ = chat(page, "w1 w2")
    page.get_by_label("Message").fill("w3")
    page.get_by_role("button", name="Send").click()
    expect(status).to_contain_text("Failed", timeout=PATIENCE)
    expect(page.get_by_role("log").locator("p")).to_have_text(["w1 w2", first])
    expect(page.get_by_label("Message")).to_have_value("w3")
    with running_server(tmp_path, "--token", "secret", port=guarded.client.base_url.port):
        second, _ = chat(page, "w3")
    assert second.strip() == continuation(f"w1 w2 {first} w3", 3) != continuation("w3", 3)


def documented(server):
    """The docs' worker, its Vite settings, and the first lines of a bundled one."""
    scripts = blocks("polyfill.md", "js")[:3]
    return [script.replace("http://localhost:8000", server.url) for script in scripts]


START = """const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
worker.postMessage("w1 w2");
self.reply = new Promise((resolve, reject) => {
  worker.onmessage = ({ data }) => resolve(data[0].generated_text.at(-1).content);
  worker.onerror = ({ message }) => reject(new Error(message));
});"""


def assert_first_message_is_answered(page, folder, model):
    """The tiny decoder stands in for the model on the Hub, so the page reaches no other host."""

    def from_hub(route):
        path = model / route.request.url.split("/resolve/main/")[1]
        route.fulfill(**({"path": path} if path.exists() else {"status": 404}))

    page.context.route(re.compile("^https:"), from_hub)
    with serve_files(partial(QuietFiles, directory=folder)) as origin:
        page.goto(origin)
        reply = page.evaluate("reply")
    assert reply.strip() == continuation("w1 w2", 32)


def write_app(folder, worker):
    (folder / "index.html").write_text(f'<script type="module">{START}</script>')
    (folder / "worker.js").write_text(worker)


def test_the_documented_worker_answers_its_first_message(page, server, model, tmp_path):
    (tmp_path / "node_modules").symlink_to(node_modules())
    # A worker has no import map, so without a bundler the package's name becomes its path.
    library = "/node_modules/@huggingface/transformers/dist/transformers.js"
    write_app(tmp_path, documented(server)[0].replace("@huggingface/transformers", library))
    assert_first_message_is_answered(page, tmp_path, model)


def test_the_documented_bundle_has_no_webassembly(page, server, model, tmp_path):
    worker, settings, first_lines = documented(server)
    write_app(tmp_path, first_lines + worker.split("\n", 1)[1])
    (tmp_path / "vite.config.mjs").write_text(settings)
    install_package(tmp_path, "@huggingface")
    run(node_modules() / ".bin/vite", "build", cwd=tmp_path)
    assert sum(path.stat().st_size for path in (tmp_path / "dist").rglob("*")) < 1e6
    assert_first_message_is_answered(page, tmp_path / "dist", model)
