import re

from playwright.sync_api import expect

from tests.console.conftest import only_suites
from tests.service.support import adder
from webnn_server.ops import OPERATORS

OPERATOR_COUNT = f"{sum(not kind.is_extension for kind in OPERATORS.values())} operators"


def test_status_shows_the_adapter_and_each_operators_limits(console, site):
    page = console("status")
    expect(page.locator("#adapter")).to_contain_text(
        site.client.get("/readyz").json()["adapter"]["name"]
    )
    page.get_by_text(OPERATOR_COUNT).click()
    expect(page.locator("#limits").get_by_role("row", name="softmax input")).to_contain_text(
        "float32, float16"
    )
    page.get_by_label("Filter operators").fill("Soft")
    expect(page.locator("#limits td strong")).to_have_text(
        [x for x in site.client.get("/v1/limits").json() if "soft" in x]
    )


def test_status_follows_each_models_load(console, site):
    site.client.post("/v1/graphs?name=watched", json=adder(21))
    page = console("status")
    cells = page.get_by_role("row", name="watched").get_by_role("cell")
    expect(cells).to_have_text(["watched", "0", "–", "–", re.compile(r"\d+ B")])
    (link := cells.get_by_role("link")).focus()

    def call_first(route):  # so that there is always a recent call
        site.client.post("/v1/graphs/watched/compute", json={"inputs": {"x": 1}})
        route.continue_()

    page.route("**/v1/usage", call_first)
    rate, latency = re.compile(r"^0\.\d$"), re.compile(r"\d .?s")
    expect(cells).to_have_text(["watched", rate, latency, "1", re.compile("B")])
    expect(link).to_be_focused()


def test_the_api_reference_links_back(console):
    status = console("status")
    with status.expect_popup() as opened:
        status.get_by_role("link", name="API reference").click()
    page = opened.value
    page.get_by_text("/v1/compute").wait_for()
    page.get_by_role("link", name="Back to the console").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Status")


def test_the_script_tag_is_copied(console, site):
    page = console("status")
    page.get_by_role("button", name="Copy the script tag").click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    assert (
        page.evaluate("navigator.clipboard.readText()")
        == f'<script src="{site.url}/webnn.js"></script>'
    )


def test_no_page_is_wider_than_a_phone(console, page):
    only_suites(page, "trial", "cast")
    for name, ready in {
        "status": "#limits dl",
        "models": "#models > *",
        "playground": "#drawing svg",
        "conformance": ".matrix",
    }.items():
        console(name)
        page.set_viewport_size({"width": 360, "height": 740})
        page.wait_for_selector(ready)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_only_the_consoles_own_files_are_served(site):
    assert "default-src 'none'" in site.client.get("/").headers["content-security-policy"]
    assert site.client.get("/console/main.js").headers["content-type"].startswith("text/javascript")
    assert site.client.get("/console/..%2Fpolyfill%2Findex.js").status_code == 404
