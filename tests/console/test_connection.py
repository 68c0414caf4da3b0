import os
import signal
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.conformance.samples import max_test, write
from tests.console.conftest import TOKEN, only_suites, press
from tests.servers import run_command


@contextmanager
def hung(server):
    worker = server.worker_pid
    os.kill(worker, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(worker, signal.SIGCONT)


def test_the_console_notices_the_server_going_and_coming_back(console):
    page = console("status")
    state, banner = page.locator("#connection"), page.locator("#outage")
    expect(state).to_have_text("Connected")
    page.wait_for_selector("#adapter dl")
    page.context.set_offline(True)
    expect(state).to_have_text("Offline")
    page.get_by_role("link", name="Playground").click()
    expect(page.locator("#run-state")).to_have_text("Waiting for the server…")
    page.get_by_role("link", name="Status").click()
    expect(banner).to_contain_text("cannot be reached")
    expect(page.locator("#adapter")).to_have_text("Waiting for the server…")
    page.context.set_offline(False)
    expect(page.locator("#adapter")).to_contain_text("Driver")
    expect(state).to_have_text("Connected")
    expect(banner).to_be_hidden()
    expect(page.locator("#run-state")).to_have_text("Done")


def test_a_run_is_repeated_only_once_since_it_may_be_the_cause(console, page):
    sent = []
    page.route("**/v1/compute", lambda route: (sent.append(route), route.abort()))
    console("playground")
    expect(page.locator("#run-state")).to_have_text("Interrupted")
    assert len(sent) == 2


def test_a_run_on_a_hung_server_says_so_and_can_be_cancelled(console, site):
    page = console("playground")
    state = page.locator("#run-state")
    expect(state).to_have_text("Done")
    with hung(site):
        press(page, "Run")
        expect(page.locator("#connection")).to_have_text("Not answering")
        expect(state).to_have_text("Running…")
        press(page, "Cancel")
        expect(state).to_have_text("Cancelled")
    expect(page.locator("#connection")).to_have_text("Connected")
    press(page, "Run")
    expect(state).to_have_text("Done")


def test_a_token_is_asked_for_until_it_is_right_and_then_kept(page, guarded):
    page.goto(guarded.url)
    field = page.get_by_label("Token", exact=True)
    field.fill("wrong")
    field.press("Enter")
    expect(page.get_by_text("That token was refused.")).to_be_visible()
    field.fill(TOKEN)
    field.press("Enter")
    expect(page.locator("#limits")).to_contain_text("operators")
    page.reload()
    expect(page.locator("#graphs")).to_contain_text("None yet")
    expect(page.locator("#script-tag")).to_contain_text("?token=YOUR_TOKEN")
    expect(page.locator("#script-advice")).to_contain_text("Replace YOUR_TOKEN with the server")


def test_there_is_a_way_back_in_after_dismissing_the_token_prompt(page, guarded):
    page.goto(f"{guarded.url}/#playground")
    page.get_by_label("Token", exact=True).press("Escape")
    expect(page.locator("#connection")).to_have_text("Needs a token")
    expect(page.locator("#run-state")).to_have_text("Waiting for the token…")
    page.get_by_role("link", name="Status").click()
    expect(page.locator("#limits")).to_have_text("Waiting for the token…")
    expect(page.locator("#script-tag")).to_contain_text("YOUR_TOKEN")
    page.go_back()
    press(page, "Enter the token")
    page.get_by_label("Token", exact=True).fill(TOKEN)
    press(page, "Continue")
    expect(page.locator("#run-state")).to_have_text("Done")
    press(page, "Copy as curl")
    expect(page.locator("#curl")).to_contain_text("First run export WEBNN_TOKEN=")


def test_the_right_link_takes_down_the_prompt(page, guarded):
    page.goto(guarded.url)
    expect(page.get_by_role("dialog")).to_be_visible()
    page.goto(f"{guarded.url}/#token=wrong")
    expect(page.get_by_text("That token was refused.")).to_be_visible()
    page.goto(f"{guarded.url}/#token={TOKEN}")
    expect(page.locator("#limits")).to_contain_text("operators")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#connection")).to_have_text("Connected")


def test_no_token_is_asked_for_once_the_server_needs_none(console, page):
    page.route("**/v1/*", lambda route: route.fulfill(status=401))
    console("status").get_by_label("Token", exact=True).press("Escape")
    expect(page.locator("#connection")).to_have_text("Needs a token")
    page.unroute("**/v1/*")
    expect(page.locator("#connection")).to_have_text("Connected")
    expect(page.locator("#limits")).to_contain_text("operators")
    expect(page.locator("#script-tag")).not_to_contain_text("YOUR_TOKEN")


def test_a_token_in_the_link_leaves_the_address_and_reaches_the_polyfill(page, guarded):
    only_suites(page, "logicalXor")
    page.goto(f"{guarded.url}/#token={TOKEN}")
    expect(page).to_have_url(f"{guarded.url}/")
    page.get_by_role("link", name="Conformance").click()
    press(page, "Run Polyfill")
    suite = guarded.client.get("/v1/wpt/logicalXor", headers={"authorization": f"Bearer {TOKEN}"})
    expect(page.locator("#target-polyfill")).to_contain_text(f"{len(suite.json()['tests'])} passed")


def test_the_runner_needs_the_token_too(guarded, tmp_path):
    command = ("wpt", write(tmp_path / "s.json", [max_test("t")]), "--url", guarded.url)
    assert "answered 401; give its --token" in run_command(*command).stderr
    assert "1 passed" in run_command(*command, "--token", TOKEN).stdout
