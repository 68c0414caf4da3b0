import json
import re

import pytest
from playwright.sync_api import expect

from tests.conformance.samples import MARKUP
from tests.console.matrix import conformance, report, run

RED = "rgb(210, 40, 54)"
# Debian's Chromium has no WebNN, so the polyfill stands in, with a max that computes the minimum.
FAULTY_NATIVE = """;MLGraphBuilder.prototype.max = MLGraphBuilder.prototype.min;"""


def test_a_wrong_fixture_shows_red_and_opens_to_its_graph_and_values(console, page):
    conformance(console, page, "trial")
    for target in ("Server", "Polyfill"):
        expect(run(page, target)).to_contain_text("2 passed 1 failed")
    cell = page.get_by_role("button", name="max float32,").first
    expect(cell.locator(".lane")).to_have_text(["✕1", "✕1"])
    expect(cell.locator(".lane").first).to_have_css("background-color", RED)
    page.get_by_label("Failures only").check()
    expect(page.locator(".matrix tbody th:visible")).to_have_text(["max"])

    cell.click()
    case = page.get_by_role("dialog").locator(".case[open]")
    expect(case.locator(".name")).to_have_text(f"wrong {MARKUP}")
    differing = case.locator("tbody").first.locator("td")
    expect(differing).to_have_text([f"y{MARKUP}", "[1, 1]", "4", "5", "2097152"])
    expect(case.locator("svg .input .title")).to_contain_text(MARKUP[:20])
    case.get_by_role("button", name="Open in playground").click()
    expect(page.locator("#outputs td")).to_have_text(["2", "2.5", "3", "4"])


def test_a_test_with_runs_is_judged_and_opens_at_the_sizes_of_one(console, page):
    conformance(console, page, "several sizes")
    expect(page.get_by_role("rowheader", name="several sizes")).to_contain_text("proposed")
    for target in ("Server", "Polyfill"):
        expect(run(page, target)).to_contain_text("1 passed 3 failed")
    page.get_by_role("button", name="several sizes float32,").click()
    case = page.get_by_role("dialog").locator(".case[open]")
    expect(case).to_contain_text("Polyfill failed: run 3, with 'a' [2], 'b' [1]")
    expect(case.locator("svg")).to_be_visible()
    case.get_by_role("button", name="Open in playground").click()
    expect(page.locator("#outputs td")).to_have_text(["2", "3"])


def test_removed_features_and_broken_suites_are_never_shown_as_passed(console, page):
    conformance(console, page, "bygone")
    expect(page.locator("#suite-problems")).to_contain_text("bygone broken.json#/tests/0 lacks")
    for target in ("Server", "Polyfill"):
        expect(run(page, target)).to_contain_text("1 passed 0 failed 1 unsupported 1 broken suite")
    assert report(page, "Polyfill") == {
        "bygone.pad": ("OK", ["PASS", "NOTRUN"]),
        "bygone broken": ("ERROR", []),
    }


@pytest.mark.spoils_tab
def test_the_native_lane_runs_on_the_browsers_own_navigator_ml(console, page, site):
    # The script finds its server from its own URL, which an injected copy reads from a stack.
    source = site.client.get("/webnn.js").text
    page.add_init_script(
        f"eval({json.dumps(f'{source}{FAULTY_NATIVE}//# sourceURL={site.url}/webnn.js')})"
    )
    conformance(console, page, "trial right")
    expect(run(page, "Polyfill")).to_contain_text("2 passed 0 failed")
    expect(run(page, "Native")).to_contain_text("1 passed 1 failed")
    expect(page.locator("#matrix-lanes")).to_have_text("Each cell: Polyfill | Native")


def test_the_matrix_works_by_keyboard(console):
    page = console("conformance")
    expect(page.locator(".matrix tbody th").first).to_have_text("abs")
    assert page.locator(".matrix tbody tr").count() >= 97
    page.get_by_label("Failures only").focus()
    for key in ("Tab", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog").get_by_role("heading")).to_contain_text("add · float16")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".case[open] svg")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator(":focus")).to_have_accessible_name(re.compile("^add float16"))


def test_the_arrow_keys_reach_every_cell_of_a_sparse_matrix(console, page):
    cells = conformance(console, page, "dimensionPatterns").locator("button.cell")
    page.get_by_label("Failures only").focus()
    page.keyboard.press("Tab")
    reached = set()
    for _ in range(page.locator(".matrix tbody tr").count()):
        for key in (*["ArrowLeft"] * 4, *["ArrowRight"] * 4, "ArrowDown"):
            reached.add(page.locator(":focus").get_attribute("aria-label"))
            page.keyboard.press(key)
    assert reached == {cell.get_attribute("aria-label") for cell in cells.all()}
    assert any(label.startswith("dimensionPatterns float32") for label in reached)


def test_results_outlast_back_and_the_api_reference(console, page):
    card = run(conformance(console, page, "trial right"), "Server")
    cell, panel = page.get_by_role("button", name="max float32,"), page.get_by_role("dialog")
    for leave in (page.go_back, lambda: page.keyboard.press("Escape"), page.go_back):
        cell.click()
        expect(panel).to_contain_text("exact")
        leave()
        expect(panel).to_be_hidden()
        expect(cell).to_be_focused()
    with page.expect_popup():
        page.get_by_role("link", name="API reference").click()
    expect(card).to_contain_text("2 passed 0 failed")
    page.go_back()  # the closed panels have left nothing to step through
    assert page.url == "about:blank"
