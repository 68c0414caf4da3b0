import hashlib
import json
import os
import re
import sys
import time

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from tests.conformance.samples import MARKUP
from tests.console.conftest import TOKEN, copied, downloaded, pasted_into, press
from tests.graphs import call, document, operand
from tests.importer.models import from_text
from tests.service.support import adder, upload

WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)
ROW = [9, 11, 13]  # of the output, for an input that is 0.5 throughout
DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def opened(console, site, graph):
    page = console(f"models/{upload(site.client, graph)}")
    page.wait_for_selector(".shapes > *")
    return page


def profiled(page):
    press(page, "Run")
    card = page.get_by_role("region", name="Profile")
    expect(card).to_have_attribute("aria-busy", "false")
    return card


def names(site):
    return site.client.get("/v1/names").json()["names"]


def test_from_an_onnx_file_to_working_code_with_a_token_on_a_phone(page, guarded, tmp_path):
    text = 'dense (float[batch, 4] x) => (float[batch, 3] y) { ["/head/MatMul"] y = MatMul(x, w) }'
    model, data = tmp_path / "My model.onnx", tmp_path / "weights.data"
    options = {"save_as_external_data": True, "location": data.name, "size_threshold": 0}
    onnx.save(from_text(text, w=WEIGHTS), model, **options)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{guarded.url}/#models")
    page.get_by_label("Token", exact=True).fill(TOKEN)
    press(page, "Continue")
    page.get_by_label("Model files").set_input_files([data, model])
    expect(page.get_by_label("Name", exact=True)).to_have_value("My-model")
    page.get_by_label("Name", exact=True).fill("dense")
    press(page, "Add model")

    expect(page.get_by_role("heading", level=1)).to_have_text("dense")
    expect(page.get_by_role("region", name="Ports")).to_contain_text("x float32 [batch, 4]")
    expect(page.get_by_role("region", name="About")).to_contain_text("Not loaded")
    page.get_by_label("batch").fill("2")
    card = profiled(page)
    expect(card).to_contain_text(re.compile("medians of [345] runs"))
    expect(card.get_by_role("region", name="By operator")).to_contain_text("matmul")
    expect(page.get_by_role("region", name="About")).to_contain_text(re.compile(r"device\d"))
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    def code_in(language):
        page.get_by_label("Language").select_option(language)
        code = copied(page, "Copy the call")
        assert TOKEN not in code and "dense" in code
        return code

    env = os.environ | {"WEBNN_TOKEN": TOKEN}
    reply = json.loads(pasted_into(["sh"], code_in("curl"), env))
    assert reply["outputs"]["y"] == operand("float32", [2, 3], ROW * 2)
    expect(page.locator(".call-code")).to_contain_text("export WEBNN_TOKEN=")
    printed = pasted_into([sys.executable], code_in("Python"), env)
    assert str({"y": np.float32([ROW, ROW])}) == printed.strip()
    script = code_in("JavaScript").replace("YOUR_TOKEN", TOKEN).replace("console.log", "return ")
    assert page.evaluate(f"async () => {{ {script} }}") == reply["outputs"]
    expect(page.locator(".call-code")).to_contain_text("Replace YOUR_TOKEN")

    page.get_by_label("batch").fill("3")
    expect(card.locator(".stale")).to_be_visible()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.locator("#models")).to_have_text("No models yet.")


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
    expect(page.get_by_role("progressbar")).to_be_hidden()
    assert "slow" not in names(site)
    press(page, "Add model")
    expect(page.get_by_role("heading", level=1)).to_have_text("slow")


def test_names_are_given_moved_and_removed_only_with_consent(console, site):
    other = site.client.post("/v1/graphs?name=taken", json=adder(1)).json()["id"]
    page = opened(console, site, adder(2))
    expect(page.get_by_role("heading", level=1)).to_contain_text("Unnamed")
    page.get_by_label("New name").fill("taken")
    press(page, "Add name")
    press(page.get_by_role("dialog"), "Cancel")
    assert names(site)["taken"] == other
    press(page, "Add name")
    press(page.get_by_role("dialog"), "Move")
    expect(page.get_by_role("heading", level=1)).to_have_text("taken")
    expect(page.locator(".call-code")).to_contain_text("/v1/graphs/taken/compute")
    assert page.url.endswith(names(site)["taken"])
    press(page, "Remove the name taken")
    press(page.get_by_role("dialog"), "Remove")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Unnamed")
    assert "taken" not in names(site)


def test_delete_takes_only_the_names_that_were_shown(console, site):
    site.client.post("/v1/graphs?name=shown-1&name=shown-2", json=adder(4))
    page = opened(console, site, adder(4))
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("Calls of shown-1, shown-2 will fail")
    site.client.put("/v1/names/unseen", json={"id": "shown-1"})
    press(page.get_by_role("dialog"), "Delete")
    expect(page.locator("#model")).to_contain_text("is named shown-1, shown-2, unseen")
    expect(page.get_by_role("button", name="Remove the name unseen")).to_be_visible()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    page.wait_for_url("**/#models")
    assert not {"shown-1", "shown-2", "unseen"} & names(site).keys()


def test_a_downloaded_bundle_goes_back_in_and_is_listed_with_its_sizes(console, site):
    page = opened(console, site, adder(3))
    graph_id, bundle = page.url[-64:], downloaded(page, "Download")
    assert hashlib.sha256(bundle).hexdigest() == graph_id
    site.client.delete(f"/v1/graphs/{graph_id}")
    page.reload()
    expect(page.locator("#model")).to_contain_text("no such model")
    page.evaluate(DROP, ["again.safetensors", list(bundle)])
    expect(page.get_by_label("Name", exact=True)).to_have_value("again")
    press(page, "Add model")
    page.get_by_role("link", name="All models").first.click()
    entry = page.get_by_role("listitem").filter(has=page.get_by_role("link", name="again"))
    held = site.client.get("/v1/usage").json()["graphs"][graph_id]["deviceBytes"]
    expect(entry).to_contain_text(f"Size{len(bundle)} BOn the device{held} B")


def test_no_code_is_offered_for_sizes_that_the_model_refuses(console, site):
    inputs = {MARKUP: operand("float32", ["length"]), "b": operand("float32", [3])}
    page = opened(console, site, document(inputs, call("add", "y", a=MARKUP, b="b")))
    expect(page.locator(".call-code")).to_contain_text("no call to copy")
    expect(profiled(page).get_by_role("alert")).to_contain_text("[16] and [3] do not broadcast")
    page.get_by_label("length", exact=True).fill("3")
    expect(page.locator(".shapes li")).to_have_text("y float32 [3]")
    expect(page.get_by_role("alert")).to_have_count(0)
    reply = json.loads(pasted_into(["sh"], copied(page, "Copy the call")))
    assert reply["outputs"]["y"]["data"] == [1, 1, 1]


def test_a_small_model_opens_in_the_playground_with_its_constants(console, site):
    inputs = {
        "x": operand("float16", ["batch", 3]),
        "half": operand("float16", [3], [0.1, "-Infinity", 65504], constant=True),
        "wide": operand("int64", [2], [-1, str(2**63 - 1)], constant=True),
    }
    calls = call("min", "y", a="x", b="half"), call("identity", "z", input="wide")
    page = opened(console, site, document(inputs, *calls, outputs=["y", "z"]))
    graph_id = page.url[-64:]
    press(page, "Open in playground")
    expect(page.locator("#outputs td")).to_have_text(
        ["0.1", "-Infinity", "0.5", "-1", f"{2**63 - 1}"]
    )
    assert (
        upload(site.client, json.loads(page.get_by_label("Graph as JSON").input_value()))
        == graph_id
    )


@pytest.mark.parametrize("label", ["/body/layer.{layer}/part.{part}/Op", ""])
def test_a_profile_of_thousands_of_kernels_stays_short_and_adds_up(console, site, label):
    def kernel(at):
        operator = {"name": f"kind{at % 10}", "label": label.format(layer=at // 20, part=at % 4)}
        return {"name": "map", "operators": [operator], "wgsl": f"// {at}", "workgroups": 1}

    roles = ("input", "output", "constant", "intermediate")
    plan = {"kernels": list(map(kernel, range(2000))), "operands": {}}
    plan["memory"] = {f"{role}Bytes": 4 for role in roles}
    page = opened(console, site, adder(4))
    profile = {"kernels": [{"milliseconds": 0.5}] * 2000, "plans": [plan]}
    page.route("**/profile?*", lambda route: route.fulfill(json=profile))
    card = profiled(page)
    expect(card.locator(".figures")).to_contain_text("1 s on the device")
    by_operator = card.get_by_role("region", name="By operator").locator(".time:not(.muted)")
    expect(by_operator).to_have_text(["100 ms"] * 6 + ["400 ms"])
    by_operator.first.click()
    expect(by_operator).to_have_text(
        ["100 ms", *["500 µs"] * 10, "95 ms", *["100 ms"] * 5, "400 ms"]
    )
    level = card.get_by_role("region", name="By layer" if label else "In order")
    while (first := level.locator("details").first).get_attribute("class").endswith("group"):
        assert first.locator("xpath=../details").count() <= 40
        first.locator("summary").click()
        level = first
    first.locator("summary").click()
    expect(first.locator("pre")).to_have_text("// 0")
