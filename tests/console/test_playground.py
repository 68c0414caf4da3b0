import json

import pytest
from playwright.sync_api import expect

from tests.conformance.samples import MARKUP
from tests.console.conftest import copied, downloaded, pasted_into, press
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


def test_what_the_parser_refuses_is_marked(playground):
    for text, words, marked in (
        ('{"x": {"a": "a", "b": {"a": 1},\n "\\u0062": 2}}', "'b' is defined twice", '"\\u0062"'),
        ('{"1e999": 1,\n "x": [0, -1e999]}', "no type holds", "-1e999"),
        ('{"x": 1,\n "y": [2],\n}', "trailing comma", ","),
        ('{"x": [{"}": 1}],\n "y": [2]\n', "found the end of the text", "]"),
    ):
        run(playground, text)
        expect(playground.get_by_role("alert")).to_contain_text(words)
        expect(playground.get_by_role("alert").get_by_role("button")).to_have_text("Line 2")
        expect(playground.locator(".editor mark")).to_have_text(marked)


def test_a_misspelled_member_is_named_with_the_one_that_is_missing(playground):
    run(playground, json.dumps(CHAIN).replace("dataType", "dtype"))
    expect(playground.get_by_role("alert")).to_contain_text(
        "dtype is not a known member; its object lacks 'dataType'"
    )


def test_every_operator_is_in_a_kernel_or_is_shown_to_need_none(playground):
    for name in "Convolution block", "Attention":
        playground.get_by_label("Example").select_option(name)
        expect(playground.locator("#results")).to_have_attribute("aria-busy", "false")
        notes = playground.locator("#drawing .operator .note").all_text_contents()
        titles = playground.locator("#drawing .operator .title").all_text_contents()
        members = " ".join(playground.locator(".kernel .members").all_text_contents())
        for title, note in zip(titles, notes, strict=True):
            assert title == "transpose" if note == "no kernel" else title in members
    reshaped = call("reshape", "r", input="x", newShape=[4]), call("neg", "y", input="r")
    run(playground, document({"x": operand("int8", [4], 1)}, *reshaped))
    expect(playground.locator("#drawing .operator .note")).to_have_text(["no kernel", "K1"])
    expect(playground.get_by_text("An operator needs no kernel if")).to_be_visible()


def test_open_wgsl_stays_open_when_the_times_arrive(console, page):
    held = []
    page.route("**/v1/inspect?profile=true&plans=true", lambda route: held.append(route))
    kernel = console("playground").locator(".kernel").first
    kernel.locator("summary").press("Enter")
    expect(kernel.locator("pre")).to_be_visible()
    held[0].continue_()
    expect(kernel.locator(".bar")).to_be_visible()
    expect(kernel.locator("pre")).to_be_visible()
    expect(kernel.locator("summary")).to_be_focused()


def test_the_drawing_gives_a_named_dimension_with_its_size(playground):
    x = operand("int8", ["batch", 2], [[1, 2]] * 3)
    twice = call("concat", "both", inputs=["x", "x"], axis=0)
    run(playground, document({"x": x}, twice, call("neg", "y", input="both")))
    expect(playground.locator("#drawing .input .note")).to_have_text("int8 [batch=3, 2]")
    expect(playground.locator("#drawing .link text").last).to_have_text("int8 [(2*batch)=6, 2]")


def test_the_copied_curl_command_computes_the_graph_whatever_its_length(playground):
    for padding in ("", "JSON" + "x" * (1 << 17)):
        graph = CHAIN | {"inputs": CHAIN["inputs"] | {f"_{padding}": operand("int8", [], 0)}}
        playground.get_by_label("Graph as JSON").fill(json.dumps(graph, indent=1))
        reply = pasted_into(["sh"], copied(playground, "Copy as curl"))
        assert json.loads(reply)["outputs"][MARKUP]["data"][1:] == [-2, "NaN", -3]


def test_every_value_can_be_reached_by_its_index_and_saved(playground):
    values = [*range(2 * 7 * 20 - 1), 65504]
    x = operand("float16", [2, 7, 20], values)
    run(playground, document({"x": x}, call("identity", "y", input="x")))
    press(playground, "Next rows")
    playground.get_by_label("Page of columns").fill("2")
    playground.get_by_label("Page of columns").press("Enter")
    rows = playground.locator("#outputs tr")
    expect(rows.first.locator("th")).to_have_text(["", "16", "17", "18", "19"])
    expect(rows.last.locator("th, td")).to_have_text(["[1, 6, :]", "276", "277", "278", "65504"])
    assert json.loads(downloaded(playground, "Save y")) == x


def test_nothing_from_before_an_edit_looks_current(playground):
    editor, results = playground.get_by_label("Graph as JSON"), playground.locator("#results.stale")
    run(playground, "{")
    press(playground, "Copy as curl")
    editor.fill("{ ")
    expect(playground.locator("#graph-error, #curl")).to_have_text(["", ""])
    run(playground, CHAIN)
    expect(results).to_have_count(0)
    editor.press("Space")
    expect(results).to_be_visible()
    expect(playground.locator("#run-state")).to_have_text("Edited since the last run")
    editor.press("Backspace")
    expect(results).to_have_count(0)


def test_a_kernels_time_is_the_median_of_several(playground):
    times = [900, 1, 3, 3, 70]  # a slow machine stops after three or four

    def retime(route):
        reply = route.fetch().json()
        reply["profile"]["kernels"][0]["milliseconds"] = times.pop(0)
        route.fulfill(json=reply)

    playground.route("**/v1/inspect?profile=true*", retime)
    run(playground, CHAIN)
    expect(playground.locator(".kernel .time")).to_have_text("3 ms")


def test_operands_are_drawn_in_order_and_their_arrows_named(playground):
    inputs = {name: operand("float32", [1], 1) for name in ("z", "y", "x")}
    calls = call("sub", "less", b="y", a="x"), call("prelu", "out", input="less", slope="z")
    run(playground, document(inputs, *calls, outputs=["out"]))
    boxes = {x.text_content(): x.bounding_box() for x in playground.locator("#drawing text").all()}
    for left, right in (("x", "y"), ("a", "b"), ("input: float32 [1]", "slope")):
        assert boxes[left]["x"] < boxes[right]["x"]


def test_graphs_that_run_in_parts_or_lack_their_sizes_are_drawn(playground):
    calls = call("nonZero", "places", input="x"), call("add", "y", a="places", b="places")
    run(playground, document({"x": operand("int8", [3], [0, 1, 1])}, *calls, extensions=True))
    expect(playground.locator("#outputs td")).to_have_text(["2", "4"])
    expect(playground.locator(".kernel .members").last).to_contain_text("add")
    run(playground, document({"x": operand("int8", ["n"])}, call("neg", "y", input="x")))
    expect(playground.locator("#drawing .output .note")).to_have_text("int8 [n]")
