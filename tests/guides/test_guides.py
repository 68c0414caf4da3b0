"""The manual's examples, run as written. Those for PyTorch are in check_pytorch.py."""

import re

import httpx
import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from benchmarks.models import MINILM
from tests.browsers import browser, page  # noqa: F401
from tests.hub import mock_hub
from tests.importer.models import from_text
from tests.pages import DOCS, blocks, terminal
from tests.polyfill.sites import minilm_folder

WAIT = "curl localhost:8000/readyz localhost:8080 --retry 120 --retry-delay 1 --retry-connrefused"


def test_webnn_in_any_browser(page, tmp_path):  # noqa: F811
    start, restart = blocks("browsers.md", "sh")
    html, tag = blocks("browsers.md", "html")
    measuring, count = blocks("browsers.md", "js")[0].split("// at least")
    answer = re.search(r"The page shows `(.*?)`", (DOCS / "browsers.md").read_text("utf-8"))[1]
    guarded = re.sub(r"<script src.*\n", tag, html)
    with terminal(tmp_path) as shell:
        for commands, name, source in (start, "index.html", html), (restart, "token.html", guarded):
            (tmp_path / name).write_text(shell.with_ports(source))
            shell.run("sh", commands + WAIT)
            page.goto(shell.with_ports(f"http://localhost:8080/{name}"))
            expect(page.locator("output")).to_have_text(answer, timeout=120_000)
            assert page.evaluate(f"async () => {{ return {measuring} }}") >= int(count)

        def status(origin, token):
            headers = {"Origin": origin, "Authorization": f"Bearer {token}"}
            url = shell.with_ports("http://localhost:8000/v1/limits")
            return httpx.get(url, headers=headers).status_code

        origin, token = re.search(r"https://\S+", restart)[0], re.search(r'token=(.*?)"', tag)[1]
        assert status(origin, token) == 200
        assert (status(origin, "wrong"), status("https://other.example", token)) == (401, 403)


def test_serve_a_model(tmp_path):
    minilm_folder()
    with terminal(tmp_path) as shell:
        shell.follow("serving.md")


def test_size_and_watch_a_server(tmp_path, monkeypatch):
    """The page shows none of MiniLM's values, so a small model with its inputs stands in for it."""
    names = "input_ids", "attention_mask", "token_type_ids"
    inputs = ", ".join(f"int64[batch_size, sequence_length] {name}" for name in names)
    nodes = "x = Mul(input_ids, attention_mask) y = Add(x, token_type_ids)"
    model = from_text(f"g ({inputs}) => (y) {{ {nodes} }}")
    with mock_hub(tmp_path / "cache") as hub:
        hub.publish(MINILM, {"onnx/model.onnx": model.SerializeToString()})
        for name, value in hub.env.items():
            monkeypatch.setenv(name, value)
        with terminal(tmp_path) as shell:
            shell.follow("sizing.md")


def test_the_http_api_and_the_graphs_that_it_takes(tmp_path):
    model = from_text("g (float[3] x) => (y) { y = Add(x, w) }", w=np.ones(3, np.float32))
    options = {"save_as_external_data": True, "location": "model.onnx.data", "size_threshold": 0}
    onnx.save(model, tmp_path / "model.onnx", **options)
    minilm_folder()
    with terminal(tmp_path) as shell:
        shell.run("sh", blocks("serving.md", "sh")[0])
        shell.follow("api.md")
        shell.follow("graphs.md")


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("sh", "echo 12\n# 1\n"),
        ("sh", "echo 1; echo 2\n# 2\n# 1\n"),
        ("sh", "false\necho 1\n# 1\n"),
        ("python", "print(1)  # 2\n"),
        ("python", "print(1)  # 1\nraise SystemExit(1)\n"),
    ],
)
def test_a_wrong_output_or_a_failed_command_is_noticed(language, code, tmp_path):
    with terminal(tmp_path) as shell:
        shell.run("sh", "echo 1 2 3\n# 1 … 3\n")
        with pytest.raises(AssertionError):
            shell.run(language, code)
