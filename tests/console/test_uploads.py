import json
import time

import numpy as np
import safetensors.numpy
from playwright.sync_api import expect

from tests.console.conftest import DROP, names, press
from tests.importer.models import from_text
from tests.service.support import adder

RELU = from_text("m (float[3] x) => (float[3] y) { y = Relu(x) }").SerializeToString()


def choose(page, files):
    page.get_by_label("Model files").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )


def test_a_refused_model_gives_its_reasons_and_goes_in_with_the_flags_that_they_name(console):
    text = 'm (float["my size", 1, 3] x) => (float[] y) { y = Squeeze(x) }'
    page = console("status")
    page.evaluate(DROP, ["squeezer.onnx", list(from_text(text).SerializeToString())])
    press(page, "Add model")
    expect(page.get_by_role("alert")).to_contain_text("--dim 'my size=SIZE'")
    page.get_by_label("Import options").fill("my size=2")
    press(page, "Add model")
    expect(page.get_by_role("alert")).to_contain_text("“my” is not an option")
    page.get_by_label("Import options").fill("--dim 'my size=2'")
    press(page, "Add model")
    expect(page.get_by_role("region", name="Ports")).to_contain_text("y float32 [2, 3]")


def test_an_upload_shows_its_progress_and_can_be_cancelled(console, site):
    page = console("models")
    held = []  # only the first, since `unroute` would race with both uploads
    page.route("**/v1/graphs?name=*", lambda sent: sent.fallback() if held else held.append(sent))
    page.evaluate(DROP, ["slow.json", list(json.dumps(adder(7)).encode())])
    expect(page.get_by_label("Name", exact=True)).to_have_value("slow")
    press(page, "Add model")
    expect(page.get_by_role("progressbar", name="Uploading")).to_be_visible()
    deadline = time.monotonic() + 120
    while not held:
        assert time.monotonic() < deadline, "the upload was never sent"
        page.wait_for_timeout(10)
        expect(page.get_by_role("progressbar")).to_be_visible()
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("Cancelled. No model was added")
    assert "slow" not in names(site)
    press(page, "Add model")
    expect(page.get_by_role("heading", level=1)).to_have_text("slow")


def test_a_cancel_that_came_too_late_says_where_the_name_went(console, site):
    old = site.client.post("/v1/graphs?name=late", json=adder(8)).json()["id"]
    page, held = console("models"), []
    page.route("**/v1/graphs?name=late", lambda route: held.append(route))
    page.evaluate(DROP, ["late.json", list(json.dumps(adder(9)).encode())])
    expect(page.get_by_label("Name", exact=True)).to_have_value("late-2")
    page.get_by_label("Name", exact=True).fill("late")
    press(page, "Add model")
    with page.expect_request("**/v1/graphs?name=late"):
        press(page.get_by_role("dialog"), "Move")
    site.client.post("/v1/graphs?name=late", json=adder(9))  # as if only the reply were missing
    press(page, "Cancel")
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("already stored the model as late. That name was moved from")
    alert.get_by_role("link", name="Unnamed").click()
    page.wait_for_url(f"**/{old}")


def test_an_upload_that_was_cut_off_says_so_after_reconnecting(console):
    page = console("models")
    page.route("**/v1/imports?*", lambda route: route.abort())
    choose(page, {"cut.onnx": RELU})
    with page.expect_event("requestfailed"):
        press(page, "Add model")
    expect(page.get_by_role("alert")).to_contain_text("cut off. No model was added")
    expect(page.locator("#connection")).to_have_text("Connected")
    expect(page.get_by_role("alert")).to_contain_text("cut off")


def test_files_that_are_no_model_get_a_reason_that_helps(console, tmp_path):
    page = console("models")
    alert = page.get_by_role("alert")
    zone = page.locator("#drop-zone").bounding_box()
    browser = page.context.new_cdp_session(page)
    for kind in "dragEnter", "dragOver", "drop":
        data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
        event = {"type": kind, "x": zone["x"] + 9, "y": zone["y"] + 9, "data": data}
        browser.send("Input.dispatchDragEvent", event)
    expect(alert).to_contain_text(f"{tmp_path.name} is a folder. Open it")

    choose(page, {"model.onnx_data": bytes(64)})
    expect(alert).to_contain_text("External data needs its .onnx file")
    press(page, "Remove model.onnx_data")

    weights = safetensors.numpy.save({"w": np.ones(2, np.float32)}, {"format": "pt"})
    settings = b'{"vocab": {"inputs": 7}}'
    for files, blamed in (
        ({"model.safetensors": weights, "vocab.txt": b"a"}, "model.safetensors"),
        ({"1.safetensors": weights, "2.safetensors": weights}, "1.safetensors, 2.safetensors"),
        ({"tokenizer.json": settings}, "tokenizer.json"),
    ):
        choose(page, files)
        expect(alert).to_contain_text(f"no graph in {blamed}, and")
        expect(alert).to_contain_text("Export a PyTorch model to ONNX")

    choose(page, {"a.onnx": RELU, "b.onnx": RELU})
    expect(alert).to_contain_text("one model at a time. Each of these may be one: a.onnx, b.onnx")
    press(page, "Remove a.onnx")
    expect(alert).to_have_count(0)
    expect(page.get_by_label("Name", exact=True)).to_have_value("b")


def test_a_model_goes_in_without_the_json_files_that_came_with_it(console):
    page = console("models")
    choose(page, {"config.json": b"{}", "plain.onnx": RELU, "tokenizer.json": b"{}"})
    expect(page.get_by_role("alert")).to_contain_text("Left out: config.json, tokenizer.json.")
    expect(page.get_by_label("Name", exact=True)).to_have_value("plain")
    press(page, "Add model")
    expect(page.get_by_role("heading", level=1)).to_have_text("plain")
    expect(page.get_by_role("heading", level=1)).to_be_focused()
