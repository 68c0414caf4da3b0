import hashlib
import json
import os
import re
import sys

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from tests.conformance.samples import MARKUP
from tests.console.conftest import DROP, TOKEN, copied, downloaded, names, pasted_into, press
from tests.decoders import Decoder
from tests.graphs import call, document, operand
from tests.importer.models import from_text, imported
from tests.service.support import adder, upload
from webnn_server.app.graph.bundle import write_bundle

WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)
ROW = [9, 11, 13]  # of the output, for an input that is 0.5 throughout


def opened(console, site, graph):
    page = console(f"models/{upload(site.client, graph)}")
    page.wait_for_selector(".shapes > *")
    return page


def profiled(page):
    press(page, "Run")
    card = page.get_by_role("region", name="Profile")
    expect(card).to_have_attribute("aria-busy", "false")
    return card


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
    site.client.post("/v1/graphs?name=shown-1", json=adder(4))
    page = opened(console, site, adder(4))
    site.client.put("/v1/names/shown-2", json={"id": "shown-1"})
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("Calls of shown-1, shown-2 will fail")
    site.client.put("/v1/names/unseen", json={"id": "shown-1"})
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was deleted")
    expect(page.get_by_role("button", name="Remove the name unseen")).to_be_visible()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    page.wait_for_url("**/#models")
    assert not {"shown-1", "shown-2", "unseen"} & names(site).keys()


def test_a_name_that_has_moved_is_not_removed_from_its_new_model(console, site):
    site.client.post("/v1/graphs?name=moving", json=adder(11))
    page = opened(console, site, adder(11))
    press(page, "Remove the name moving")
    other = site.client.post("/v1/graphs?name=moving", json=adder(12)).json()["id"]
    press(page.get_by_role("dialog"), "Remove")
    expect(page.get_by_role("alert")).to_contain_text("has moved to another model")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Unnamed")
    assert names(site)["moving"] == other


def test_a_page_keeps_to_the_name_and_the_model_that_were_opened(console, site):
    graph_id = site.client.post("/v1/graphs?name=al&name=mo&name=zed", json=adder(13)).json()["id"]
    page, title = console("models"), "h1:visible"
    page.get_by_role("link", name="zed").click()
    expect(page.locator(title)).to_have_text("zed")
    expect(page.locator(title)).to_be_focused()
    expect(page.locator(".call-code")).to_contain_text("/v1/graphs/zed/compute")
    press(page, "Remove the name zed")
    press(page.get_by_role("dialog"), "Remove")
    expect(page.locator(title)).to_have_text("al")
    expect(page.locator(".call-code")).to_contain_text("/v1/graphs/al/compute")
    assert page.url.endswith(graph_id)

    console("models/mo")
    expect(page.locator(title)).to_have_text("mo")
    site.client.post("/v1/graphs?name=mo", json=adder(14))
    page.wait_for_url(f"**/{graph_id}")  # with no action of the user's
    expect(page.get_by_role("button", name="Remove the name")).to_have_count(1)


def test_a_name_whose_model_was_deleted_leads_to_its_next_model(console, site):
    site.client.post("/v1/graphs?name=reborn", json=adder(16))
    page = console("models/reborn")
    page.wait_for_selector(".shapes > *")
    site.client.delete("/v1/graphs/reborn")
    expect(page.locator("#model")).to_contain_text("no such model")
    graph_id = site.client.post("/v1/graphs?name=reborn", json=adder(17)).json()["id"]
    expect(page.locator(".graph-id")).to_have_text(graph_id)


def test_a_decoder_is_offered_sizes_that_run_and_told_which_must_follow(console, site):
    model = Decoder("GroupQueryAttention", 1, size=64).model
    for cache in model.graph.input[1:3]:  # SmolLM2 names the size of a head
        cache.type.tensor_type.shape.dim[3].dim_param = "kv_cache_dim"
    graph = imported(model)
    binary = {"content-type": "application/octet-stream"}
    site.client.post("/v1/graphs?name=lm", content=b"".join(write_bundle(graph)), headers=binary)
    page = console("models/lm")
    expect(page.locator(".shapes")).to_contain_text("y float32 [1, 16,")
    expect(page.get_by_label("kv_cache_dim")).to_have_value("64")
    expect(page.get_by_role("region", name="Ports")).not_to_contain_text("(size")
    page.get_by_label("tokens", exact=True).fill("40")
    expect(page.locator(".remedy")).to_contain_text("change total to 40.")
    press(page, "Change")
    expect(page.locator(".shapes")).to_contain_text("y float32 [1, 40,")
    page.get_by_label("kv_cache_dim").fill("16")
    page.get_by_label("past", exact=True).fill("4")  # an empty cache may have any width
    expect(page.locator(".remedy")).to_contain_text("kv_cache_dim to 64")
    press(page, "Change")
    expect(profiled(page).locator(".figures")).to_contain_text("on the device")


def test_the_focus_stays_where_the_user_was_working(console, site):
    site.client.post("/v1/graphs?name=focused", json=adder(15))
    page = opened(console, site, adder(15))
    for button in "Run", "Download":
        (control := page.get_by_role("button", name=button, exact=True)).press("Enter")
        expect(control).to_be_enabled()
        expect(control).to_be_focused()
    press(page, "Remove the name focused")
    press(page.get_by_role("dialog"), "Remove")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Unnamed")
    expect(page.get_by_role("region", name="About").locator(":focus")).to_have_count(1)
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("heading", name="Models")).to_be_focused()
    page.evaluate(DROP, ["chosen.onnx", [0]])
    press(page, "Remove chosen.onnx")
    expect(page.get_by_role("region", name="Add a model")).to_be_focused()


def test_a_profile_that_an_outage_cuts_short_is_repeated(console, site):
    page = opened(console, site, adder(4))
    page.route("**/profile?*", lambda route: route.abort(), times=1)
    expect(profiled(page).locator(".figures")).to_contain_text("on the device")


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
    expect(page.get_by_label("length", exact=True)).to_have_value("3")
    page.get_by_label("length", exact=True).fill("16")
    expect(page.locator(".call-code")).to_contain_text("no call to copy")
    expect(profiled(page).get_by_role("alert")).to_contain_text("[16] and [3] do not broadcast")
    expect(page.locator(".remedy")).to_contain_text("change length to 3.")
    press(page, "Change")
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
    page = opened(
        console, site, document(inputs, *calls, outputs=["y", "z"], metadata={"by": "me"})
    )
    graph_id = page.url[-64:]
    press(page, "Open in playground")
    page.wait_for_url("**/#playground")
    page.reload()
    expect(page.locator("#examples :checked")).to_contain_text("Model Unnamed")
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
