import pytest
from playwright.sync_api import expect

from tests.console.conftest import only_suites, press

DRAFT = '{"mine": "unfinished'
FILL_STORAGE = """() => {
  for (let size = 1 << 23; size; size >>= 1) {
    try { localStorage[`ballast ${size}`] = "x".repeat(size); } catch {}
  }
}"""


@pytest.fixture
def drafted(console):
    page = console("playground")
    page.get_by_label("Graph as JSON").fill(DRAFT)
    return page


def editor(page):
    return page.get_by_label("Graph as JSON")


def choose(page, **option):
    page.get_by_label("Example").select_option(**option)


def test_a_draft_outlasts_examples_reloads_and_a_case(drafted):
    page = drafted
    page.reload()
    expect(editor(page)).to_have_value(DRAFT)

    choose(page, label="Broadcast max")
    expect(editor(page)).not_to_have_value(DRAFT)
    choose(page, label="Your graph")
    expect(editor(page)).to_have_value(DRAFT)

    only_suites(page, "trial right")
    page.get_by_role("link", name="Conformance").click()
    page.get_by_role("button", name="max float32,").click()
    page.get_by_text("exact").click()
    press(page, "Open in playground")
    expect(page.locator("#examples :checked")).to_have_text("Test exact")
    choose(page, label="Your graph")
    expect(editor(page)).to_have_value(DRAFT)


def test_editing_an_example_starts_another_draft_and_only_discarding_ends_one(drafted):
    choose(drafted, label="Broadcast max")
    editor(drafted).fill("second")
    expect(drafted.locator("#examples :checked")).to_have_text("Your graph")
    choose(drafted, index=1)
    expect(editor(drafted)).to_have_value(DRAFT)
    press(drafted, "Discard draft")
    press(drafted.get_by_role("dialog"), "Discard")
    expect(editor(drafted)).to_have_value("second")
    expect(drafted.locator("#examples > option")).to_have_text(["Your graph"])


def test_undo_does_not_make_an_example_your_graph(drafted):
    editor(drafted).press_sequentially("ly")
    choose(drafted, label="Broadcast max")
    example = editor(drafted).input_value()
    for keys in ["Control+z", "Control+Shift+z"], ["x", "Control+z", "Control+z"]:
        for key in keys:
            editor(drafted).press(key)
        expect(editor(drafted)).to_have_value(example)
        expect(drafted.locator("#examples :checked")).to_have_text("Broadcast max")
    choose(drafted, label="Your graph")
    expect(editor(drafted)).to_have_value(f"{DRAFT}ly")


def test_two_tabs_keep_both_their_edits_of_one_draft(drafted):
    other = drafted.context.new_page()
    other.goto(drafted.url)
    expect(editor(other)).to_have_value(DRAFT)
    editor(other).fill("there")
    drafted.wait_for_function("() => Object.values(localStorage).join().includes('there')")
    editor(drafted).fill("here")
    for page, text in ((drafted, "here"), (other, "there")):
        page.reload()
        expect(editor(page)).to_have_value(text)


def test_a_draft_that_the_browser_has_no_room_for_is_announced_and_held(drafted):
    drafted.evaluate(FILL_STORAGE)
    editor(drafted).fill("too long" * 20)
    expect(drafted.get_by_text("no room for the draft")).to_be_visible()
    choose(drafted, label="Broadcast max")
    choose(drafted, label="Your graph")
    expect(editor(drafted)).to_have_value("too long" * 20)
