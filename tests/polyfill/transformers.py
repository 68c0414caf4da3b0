"""Transformers.js in a page, on /onnxruntime.mjs."""

import itertools
from contextlib import contextmanager
from pathlib import Path

import numpy as np

# What a user writes, but for where the models are.
_LOAD = """async (server) => {
  self.ort = await import(`${server}/onnxruntime.mjs`);
  self.library = await import("/node_modules/@huggingface/transformers/dist/transformers.js");
  Object.assign(library.env, { localModelPath: "/models/", allowLocalModels: true });
  Object.assign(library.env, { allowRemoteModels: false, useBrowserCache: false });
}"""


def watch_traffic(page):
    page.add_init_script(path=Path(__file__).with_name("traffic.js"))


def open_library(page, site, server):
    watch_traffic(page)
    page.goto(f"{site}/examples/")
    page.evaluate(_LOAD, server.url)


@contextmanager
def no_wasm(page):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    yield
    assert any(url.endswith(".onnx") for url in urls)
    assert not [url for url in urls if "wasm" in url]


def round_trips(traffic):
    """The bytes that went up before each wait for the server."""
    turns = itertools.groupby(traffic, lambda size: size > 0)
    return [sum(sizes) for is_upward, sizes in turns if is_upward]


def chat(page, question):
    """The reply on examples/chat.html, and what each of its round trips sent."""
    page.wait_for_function("document.querySelector('progress').hidden")
    status = page.get_by_role("status")
    assert page.get_by_role("button", name="Send").is_enabled(), status.inner_text()
    page.evaluate("traffic.length = 0")
    page.get_by_label("Message").fill(question)
    page.get_by_role("button", name="Send").click()
    page.get_by_role("button", name="Send", disabled=False).wait_for()
    assert "tokens a second" in status.inner_text()
    # The cache is freed afterwards, which nobody waits for.
    traffic = page.evaluate("traffic.slice(0, traffic.findLastIndex((size) => size < 0))")
    return page.locator(".assistant").last.inner_text(), round_trips([*traffic, -1])


def greedy(function, ids, empty_cache, count):
    """The next tokens by ONNX Runtime's CPU provider."""
    ids, new, cache = list(ids), list(ids), empty_cache
    for _ in range(count):
        mask = np.ones((1, len(ids)), np.int64)
        outputs = function({"input_ids": np.array([new]), "attention_mask": mask, **cache})
        cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
        ids += (new := [int(outputs["logits"][0, -1].argmax())])
    return ids[-count:]
