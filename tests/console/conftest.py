import subprocess

import pytest
from playwright.sync_api import expect

from tests.browsers import launched, watched
from tests.conformance.samples import (
    MARKUP,
    max_test,
    outdated_pad_file,
    refusal_test,
    runs_file,
    write,
)
from tests.servers import running_server

expect.set_options(timeout=120_000)  # a worker may have to start again
TOKEN = "a~b.c-d"
DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
WATCH_POLICY = """addEventListener("securitypolicyviolation", (event) => {
  throw new Error(`the page broke its own ${event.violatedDirective}`);
})"""


@pytest.fixture(scope="session")
def suites(tmp_path_factory):
    """Two are named `trial…`, one of them wrong on purpose. Tests rewrite the `scratch…` ones."""
    folder = tmp_path_factory.mktemp("suites")
    write(folder / "trial right.json", [max_test("exact"), refusal_test("refused")])
    wrong = max_test(f"wrong {MARKUP}", (2, 2.5, 3, 5), names=(MARKUP, "b", f"y{MARKUP}"))
    write(folder / "trial wrong.json", [wrong])
    write(folder / "several sizes.json", runs_file())
    write(folder / "bygone" / "pad.json", outdated_pad_file())
    write(folder / "bygone broken.json", [{}])
    for letter in "ab":
        write(folder / f"scratch {letter}.json", [max_test("first")])
    return folder


@pytest.fixture(scope="session")
def site(tmp_path_factory, suites):
    with running_server(tmp_path_factory.mktemp("store"), "--fixtures", suites) as server:
        yield server


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("store"), env={"WEBNN_TOKEN": TOKEN}) as server:
        yield server


@pytest.fixture(scope="package")
def profile():
    with launched() as browser:
        shared = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
        shared.add_init_script(WATCH_POLICY)
        yield shared


@pytest.fixture
def page(profile, request):
    """One tab, wiped after each test: a new one costs more than most of these tests."""
    with watched(profile.pages[0] if profile.pages else profile.new_page()) as tab:
        tab.set_viewport_size({"width": 1280, "height": 720})
        yield tab
        tab.evaluate("if (location.host) { localStorage.clear(); sessionStorage.clear(); }")
        tab.goto("about:blank")
        tab.unroute_all(behavior="ignoreErrors")
        profile.set_offline(False)
    for spent in profile.pages[0 if request.node.get_closest_marker("spoils_tab") else 1 :]:
        spent.close()


@pytest.fixture
def console(page, site):
    """Opens a page of the console. It must load nothing from elsewhere, nor make text markup."""
    requested = []

    def note(request):
        requested.append(request.url)

    page.on("request", note)

    def open_page(name):
        page.goto(f"{site.url}/#{name}")
        return page

    yield open_page
    page.remove_listener("request", note)
    assert [url for url in requested if not url.startswith(f"{site.url}/")] == []
    assert page.locator("main img, dialog img").count() == 0


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def names(site):
    return site.client.get("/v1/names").json()["names"]


def copied(page, button):
    page.evaluate("navigator.clipboard.writeText('')")
    press(page, button)
    expect(page.get_by_role("status")).to_have_text("Copied")
    while not (text := page.evaluate("navigator.clipboard.readText()")):
        pass
    return text


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value.path().read_bytes()


def pasted_into(command, code, env=None):
    done = subprocess.run(command, input=code, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def only_suites(page, *prefixes):
    """Spares a test the loading of all the built-in suites."""

    def shorten(route):
        listed = route.fetch().json()["suites"]
        route.fulfill(json={"suites": [x for x in listed if x["name"].startswith(prefixes)]})

    page.route("**/v1/wpt?versions=true", shorten)
