"""What a run claims when it is filtered, stopped or interrupted, or its files change."""

import os
import signal

import pytest
from playwright.sync_api import expect

from tests.conformance.samples import identity_test, max_test, refusal_test, write
from tests.console.conftest import only_suites, press
from tests.console.matrix import card_of, conformance, report, run
from tests.graphs import call
from webnn_server.app.conformance.formats import BUILT_IN, read_suite

WRONG = (2, 2.5, 3, 5)
TARGETS = ("Server", "Polyfill")


@pytest.fixture
def scratch(suites):
    paths = [write(suites / f"scratch {x}.json", [max_test("first")]) for x in "ab"]
    yield paths
    for path in paths:
        write(path, [max_test("first")])


def hold(page, pattern):
    """Requests wait in the list that this gives."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def next_held(page, held):
    while not held:
        page.wait_for_timeout(20)
    return held.pop(0)


def test_that_none_failed_is_said_only_of_tests_that_ran(console, page):
    note = conformance(console, page, "trial").locator("#matrix > .empty")
    page.get_by_label("Failures only").check()
    expect(note).to_have_text("None of these tests has run.")
    page.context.set_offline(True)
    page.route("**/run?*", lambda route: route.abort())
    press(page, "Run Server")
    expect(card_of(page, "Server")).to_contain_text("Waiting for the server…Not run")
    press(page, "Stop Server")
    expect(note).to_have_text("None of these tests has run.")
    page.unroute("**/run?*")
    page.context.set_offline(False)

    held = hold(page, "**/trial%20wrong/run?*")
    press(page, "Run Server")
    expect(card_of(page, "Server")).to_contain_text("2 passed 0 failed 1 to go")
    next_held(page, held)
    press(page, "Stop Server")
    expect(card_of(page, "Server")).to_contain_text("2 passed 0 failed 1 not run")
    expect(note).to_have_text("Of the tests that match, 2 ran and passed. 1 test did not run.")
    assert report(page, "Server") == {
        "trial right": ("OK", ["PASS", "PASS"]),
        "trial wrong": ("SKIP", ["NOTRUN"]),
    }

    expect(run(page, "Polyfill")).to_contain_text("1 failed")
    page.get_by_role("searchbox").fill("right")
    expect(note).to_contain_text("2 ran and passed. 1 test outside this filter failed.")


@pytest.mark.spoils_tab
def test_a_worker_that_dies_in_a_polyfill_run_fails_no_case(console, page, site):
    conformance(console, page, "trial right")
    worker, builds = site.worker_pid, []

    def relay(socket):
        server = socket.connect_to_server()

        def forward(message):
            if b'"build"' in message and not builds:
                builds.append(message)
                os.kill(worker, signal.SIGKILL)
            server.send(message)

        socket.on_message(forward)

    page.route_web_socket("**/v1/context", relay)
    page.reload()
    expect(run(page, "Polyfill")).to_contain_text("2 passed 0 failed")
    assert site.worker_pid != worker
    assert report(page, "Polyfill") == {"trial right": ("OK", ["PASS", "PASS"])}


@pytest.mark.spoils_tab
def test_cases_whose_context_is_always_lost_are_not_run(console, page):
    def relay(socket):
        socket.connect_to_server()
        socket.on_message(lambda _: socket.close())

    page.route_web_socket("**/v1/context", relay)
    card = run(conformance(console, page, "trial right"), "Polyfill")
    expect(card).to_contain_text("0 passed 0 failed 2 not run")
    expect(card).to_contain_text("trial right could not be run: the context was lost in “exact”")
    assert report(page, "Polyfill") == {"trial right": ("ERROR", ["NOTRUN", "NOTRUN"])}


def test_an_edited_file_is_run_as_it_is_now(console, page, scratch):
    expect(run(conformance(console, page, "scratch a"), "Server")).to_contain_text("1 passed")
    changed = max_test("first", (9, 2.5, 3, 4))
    changed["graph"]["inputs"]["a"]["data"][0] = 9
    write(scratch[0], [changed, max_test("new", WRONG)])
    expect(run(page, "Polyfill")).to_contain_text("1 passed 1 failed")
    expect(card_of(page, "Server")).to_contain_text("0 passed 0 failed 2 not run")

    held = hold(page, "**/run?*")
    press(page, "Run Server")
    request = next_held(page, held)
    write(scratch[0], [changed, max_test("new", WRONG), max_test("newer", WRONG)])
    request.continue_()
    next_held(page, held).continue_()
    expect(card_of(page, "Server")).to_contain_text("1 passed 2 failed")


def test_a_file_that_changes_once_its_suite_has_run_is_run_again(console, page, scratch):
    held = hold(conformance(console, page, "scratch"), "**/scratch%20b/run?*")
    press(page, "Run Server")
    request = next_held(page, held)
    expect(card_of(page, "Server")).to_contain_text("1 passed 0 failed 1 to go")
    write(scratch[0], [max_test("first", WRONG)])
    request.continue_()
    expect(card_of(page, "Server")).to_have_attribute("aria-busy", "false")
    assert report(page, "Server") == {"scratch a": ("OK", ["FAIL"]), "scratch b": ("OK", ["PASS"])}


def test_an_open_panel_follows_its_file(console, page, scratch):
    write(scratch[0], [max_test("first"), max_test("second")])
    run(conformance(console, page, "scratch a"), "Server")
    lists, runs = hold(page, "**/v1/wpt?versions=true"), hold(page, "**/run?*")
    press(page, "Run Server")
    page.get_by_role("button", name="max float32,").click()
    page.get_by_text("first", exact=True).click()
    expect(page.locator(".case .lane")).to_have_text(["Server passed"] * 2)
    write(scratch[0], [max_test("first", WRONG), max_test("third")])
    next_held(page, lists).fallback()
    expect(page.locator(".case .name")).to_have_text(["first", "third"])
    expect(page.locator(".case .lane")).to_have_count(0)
    next_held(page, runs).continue_()
    expect(page.locator(".case[open] .verdict")).to_contain_text("Server failed")
    scratch[0].write_text("{")
    next_held(page, lists).fallback()
    expect(page.get_by_role("dialog")).to_contain_text("This cell has no tests any more.")


def test_an_edit_shows_on_coming_back_to_the_window(console, page, scratch):
    card = run(conformance(console, page, "scratch a"), "Server")
    write(scratch[0], [max_test("first", WRONG)])
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(card).to_contain_text("0 passed 0 failed 1 not run")


def test_a_filtered_report_has_every_broken_file_as_the_commands_has(console, page):
    conformance(console, page, "trial right", "bygone broken")
    page.get_by_role("searchbox").fill("exact")
    expect(page.locator("#matrix-scope")).to_have_text("1 test in 1 suite")
    expect(run(page, "Server")).to_contain_text("1 passed 0 failed 1 broken suite")
    assert report(page, "Server") == {
        "trial right": ("OK", ["PASS"]),
        "bygone broken": ("ERROR", []),
    }


def test_a_wrong_test_fails_alone_and_on_every_target(console, page, scratch):
    unfillable, invalid = max_test("unfillable", expected=None), max_test("invalid", expected=None)
    unfillable["graph"]["expectedOutputs"]["y"]["descriptor"]["shape"] = [4]
    invalid["graph"]["operators"] = [call("max", "y", a="a", b="bb")]
    wrapped = identity_test("wrapped", "uint8", [300], [44])
    truncated = identity_test("truncated", "int32", [1.5], [1])
    write(scratch[0], [unfillable, invalid, wrapped, truncated, max_test("right", expected=None)])
    conformance(console, page, "scratch a")
    for target in TARGETS:
        run(page, target)
        assert report(page, target) == {"scratch a": ("OK", [*["FAIL"] * 4, "PASS"])}
    page.get_by_role("button", name="identity uint8,").click()
    expect(page.locator(".verdict")).to_contain_text(["is 300; uint8 holds integers from"] * 2)


def test_a_file_that_breaks_during_a_run_hides_no_other(console, page, scratch):
    held = hold(conformance(console, page, "scratch"), "**/scratch%20a/run?*")
    page.get_by_role("searchbox").fill("first")
    press(page, "Run Server")
    request = next_held(page, held)
    scratch[0].write_text("{")
    request.continue_()
    expect(card_of(page, "Server")).to_contain_text("1 passed 0 failed 1 broken suite")
    expect(page.locator("#suite-problems")).to_contain_text("scratch a.json: not valid JSON")
    assert report(page, "Server") == {"scratch a": ("ERROR", []), "scratch b": ("OK", ["PASS"])}


def test_the_filter_means_what_the_flag_means_and_a_suite_can_be_chosen_alone(console, page):
    names = ("max", "maxPool2d", "argMax", "softmax", "clamp")
    conformance(console, page, *names, "trial right")
    scope, search = page.locator("#matrix-scope"), page.get_by_role("searchbox")
    built_in = {name: read_suite(BUILT_IN / f"{name}.json") for name in names}
    for text in ("max", "Max", "float16"):
        search.fill(text)
        count = sum(len(suite.matching(text)) for suite in built_in.values())
        expect(scope).to_contain_text(f"{count} tests in")
    search.fill("")
    page.get_by_label("Only this suite").select_option("max")
    expect(scope).to_have_text(f"{len(built_in['max'].cases)} tests in 1 suite")

    page.get_by_label("Only this suite").select_option("trial right")
    search.fill("exa")
    for target in TARGETS:
        expect(run(page, target)).to_contain_text(
            "1 passed 0 failed Suite trial right, filter “exa”"
        )
        assert report(page, target) == {"trial right": ("OK", ["PASS"])}
    expect(page.locator(".matrix .lane")).to_have_text(["✓1", "✓1"])


def test_results_outlast_a_filter_that_matches_nothing_and_a_double_click(console, page):
    card = run(conformance(console, page, "trial"), "Server")
    page.get_by_role("searchbox").fill("nothing")
    expect(run(page, "Server")).to_contain_text("No test matches, so nothing was run.")
    expect(card).to_contain_text("2 passed 1 failed All tests")
    page.get_by_role("searchbox").fill("right")
    page.get_by_role("button", name="Run Server").dblclick()
    expect(card).to_contain_text("2 passed 0 failed Filter “right”")


def test_a_mistake_in_a_test_is_never_put_down_to_the_implementation(console, page, scratch):
    mistyped, unnamed, extended = refusal_test("mistyped"), refusal_test("unnamed"), max_test("ext")
    mistyped["graph"]["operators"] = [call("maxx", "y", a="a", b="b")]
    unnamed["graph"]["operators"] = [call("max", "y", a="a", b="bb")]
    extended["graph"]["extensions"] = True
    extended["graph"]["inputs"]["b"] |= {
        "descriptor": {"dataType": "float32", "shape": [3]},
        "data": 0,
    }
    lacking = max_test("lacking")
    lacking["graph"] |= {"extensions": True, "operators": [call("atan", "y", input="a")]}
    write(scratch[0], [mistyped, unnamed, extended, lacking])
    conformance(console, page, "scratch a")
    for target, last in zip(TARGETS, ("FAIL", "NOTRUN"), strict=True):
        run(page, target)
        assert report(page, target) == {"scratch a": ("OK", ["FAIL", "FAIL", "FAIL", last])}
    page.get_by_role("button", name="maxx invalid,").click()
    expect(page.locator(".verdict")).to_contain_text(["test itself is wrong: unknown operator"] * 2)


def test_the_panel_gives_an_outputs_own_tolerance_and_follows_a_run(console, page, scratch):
    test = max_test("loose", WRONG)
    test["graph"]["expectedOutputs"]["y"]["tolerance"] = {"metricType": "ATOL", "value": 2}
    write(scratch[0], [test])
    held = hold(conformance(console, page, "scratch a"), "**/run?*")
    press(page, "Run Server")
    page.get_by_role("button", name="max float32,").click()
    page.get_by_text("loose").click()
    expect(page.locator(".case")).to_contain_text("Tolerance: 2 ATOL for y.")
    next_held(page, held).continue_()
    expect(page.locator(".case .lane")).to_have_text("Server passed")
    expect(page.locator(".verdict")).to_have_text("Server passed, using 50% of the tolerance")


def test_a_cut_while_loading_is_one_notice_and_loading_goes_on_after_it(console, page):
    only_suites(page, "trial", "reduce")
    page.route("**/v1/wpt/*", lambda route: route.abort())
    console("conformance")
    expect(page.locator("#outage")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.unroute("**/v1/wpt/*")
    expect(page.locator("#matrix-scope")).to_contain_text("in 12 suites")
    expect(page.get_by_role("alert")).to_have_count(0)
