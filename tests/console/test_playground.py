import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.conformance.samples import MARKUP
from tests.graphs import call, document, operand

AWKWARD = f"it's {MARKUP} $(id) ~/"
CHAIN = document(
    {AWKWARD: operand("float32", [2, 2], [-0.1, 2, "NaN", -3])},
    call("abs", "size", input=AWKWARD, options={"label": MARKUP}),
    call("neg", MARKUP, input="size"),
)


@pytest.fixture
def playground(console):
    page = console("playground")
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    return page


def run(page, graph):
    editor = page.get_by_label("Graph as JSON")
    editor.fill(graph if isinstance(graph, str) else json.dumps(graph, indent=1))
    editor.press("Control+Enter")
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")


def test_a_run_shows_outputs_drawing_times_and_wgsl(playground):
    run(playground, CHAIN)
    expect(playground.locator("#outputs h3")).to_have_text(f"{MARKUP} float32 [2, 2]")
    expect(playground.locator("#outputs td")).to_have_text(["-0.1", "-2", "NaN", "-3"])
    expect(playground.locator("#drawing .operator .title")).to_have_text(["abs", "neg"])
    expect(playground.locator("#drawing .link text")).to_have_text(["float32 [2, 2]"])
    expect(playground.locator("#drawing .input > title")).to_contain_text(AWKWARD)
    expect(playground.locator("#drawing .fused")).to_have_count(1)
    kernel = playground.locator(".kernel")
    expect(kernel.locator(".members")).to_have_text("abs + neg")
    expect(kernel.locator(".bar")).to_be_visible()
    kernel.locator("summary").press("Enter")
    expect(kernel.locator("pre")).to_contain_text("@compute")


def test_the_store_is_left_as_it_was(playground, site):
    site.client.post("/v1/graphs", json=CHAIN)
    before = site.client.get("/v1/graphs").json()
    run(playground, CHAIN)
    run(playground, document({"x": operand("int8", [], 1)}, call("neg", "y", input="x")))
    expect(playground.locator("#outputs td")).to_have_text(["-1"])
    assert site.client.get("/v1/graphs").json() == before


def test_every_example_runs_but_the_mistake(playground):
    names = playground.locator("#examples option:enabled").all_inner_texts()
    failing = []
    for name in names:
        playground.get_by_label("Example").select_option(name)
        expect(playground.locator("#results")).to_have_attribute("aria-busy", "false")
        if not (
            playground.locator("#outputs td").count() and playground.locator("#drawing svg").count()
        ):
            failing.append(name)
    assert len(names) > 3
    assert failing == ["A mistake"]


def test_an_error_points_at_its_place(playground):
    alert, mark = playground.get_by_role("alert"), playground.locator(".editor mark")
    inputs = {AWKWARD: operand("float32", [2], [1, 2]), "b": operand("float32", [3], 0)}
    faulty = call("max", "y", a="r", b="b", options={"label": MARKUP})
    run(playground, document(inputs, call("relu", "r", input=AWKWARD), faulty))
    expect(alert).to_contain_text(f"[{MARKUP}] max: shapes [2] and [3] do not broadcast")
    assert json.loads(mark.inner_text()) == faulty
    alert.get_by_role("button", name="Operator 2").click()
    expect(playground.get_by_label("Graph as JSON")).to_be_focused()

    run(
        playground,
        document({AWKWARD: operand("float32", [2], [1])}, call("relu", "y", input=AWKWARD)),
    )
    expect(alert).to_contain_text("data has 1 values")
    assert json.loads(mark.inner_text()) == [1]
    expect(playground.locator("#drawing svg")).to_be_visible()

    run(playground, '{"😀": 1,\n ?}')
    expect(alert).to_contain_text("Line 2")
    expect(mark).to_have_text("?")


def test_the_copied_curl_command_computes_the_graph(playground):
    run(playground, CHAIN)
    playground.get_by_role("button", name="Copy as curl").click()
    expect(playground.get_by_role("status")).to_have_text("Copied")
    command = playground.evaluate("navigator.clipboard.readText()")
    reply = subprocess.run(command, shell=True, capture_output=True, check=True).stdout
    assert json.loads(reply)["outputs"][MARKUP]["data"][1:] == [-2, "NaN", -3]
