import pytest
from playwright.sync_api import expect

from tests.browsers import browser, page  # noqa: F401
from tests.conformance.samples import (
    MARKUP,
    max_test,
    outdated_pad_file,
    refusal_test,
    runs_file,
    write,
)
from tests.servers import running_server

expect.set_options(timeout=120_000)
WATCH_POLICY = """addEventListener("securitypolicyviolation", (event) => {
  throw new Error(`the page broke its own ${event.violatedDirective}`);
})"""


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A server with two suites named `trial…`, one of them wrong on purpose."""
    folder = tmp_path_factory.mktemp("suites")
    write(folder / "trial right.json", [max_test("exact"), refusal_test("refused")])
    wrong = max_test(f"wrong {MARKUP}", (2, 2.5, 3, 5), names=(MARKUP, "b", f"y{MARKUP}"))
    write(folder / "trial wrong.json", [wrong])
    write(folder / "several sizes.json", runs_file())
    write(folder / "bygone" / "pad.json", outdated_pad_file())
    write(folder / "bygone broken.json", [{}])
    with running_server(tmp_path_factory.mktemp("store"), "--fixtures", folder) as server:
        yield server


@pytest.fixture
def console(page, site):  # noqa: F811
    """Opens a page of the console. It must load nothing from elsewhere, nor make text markup."""
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.add_init_script(WATCH_POLICY)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])

    def open_page(name):
        page.goto(f"{site.url}/#{name}")
        return page

    yield open_page
    assert [url for url in requested if not url.startswith(f"{site.url}/")] == []
    assert page.locator("main img, dialog img").count() == 0
