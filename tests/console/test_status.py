import pytest
from playwright.sync_api import expect

from tests.conformance.samples import MARKUP, max_test, write
from tests.servers import run_command, running_server
from webnn_server.ops import OPERATORS

TOKEN = "a~b.c-d"
OPERATOR_COUNT = f"{sum(not kind.is_extension for kind in OPERATORS.values())} operators"


def test_status_shows_adapter_limits_and_stored_graphs(console, site):
    graph = max_test("t", names=(MARKUP, "b", "y"))["graph"]
    graph_id = site.client.post("/v1/graphs", json=graph).json()["id"]
    page = console("status")
    expect(page.locator("#adapter")).to_contain_text(
        site.client.get("/readyz").json()["adapter"]["name"]
    )
    page.get_by_text(OPERATOR_COUNT).click()
    expect(page.locator("#limits").get_by_role("row", name="softmax input")).to_contain_text(
        "float32, float16"
    )
    expect(page.get_by_role("row", name=graph_id)).to_contain_text(f"{MARKUP} float32 [2, 2]")


def test_the_script_tag_is_copied(console, site):
    page = console("status")
    page.get_by_role("button", name="Copy the script tag").click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    assert (
        page.evaluate("navigator.clipboard.readText()")
        == f'<script src="{site.url}/webnn.js"></script>'
    )


def test_no_page_is_wider_than_a_phone(console):
    for name, ready in {
        "status": "#limits dl",
        "playground": "#drawing svg",
        "conformance": ".matrix",
    }.items():
        page = console(name)
        page.set_viewport_size({"width": 360, "height": 740})
        page.wait_for_selector(ready)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_only_the_consoles_own_files_are_served(site):
    assert "default-src 'none'" in site.client.get("/").headers["content-security-policy"]
    assert site.client.get("/console/main.js").headers["content-type"].startswith("text/javascript")
    assert site.client.get("/console/..%2Fpolyfill%2Findex.js").status_code == 404


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):

    store = tmp_path_factory.mktemp("store")
    with running_server(store, env={"WEBNN_TOKEN": TOKEN}) as server:
        yield server


def test_a_token_is_asked_for_until_it_is_right_and_then_kept(page, guarded):
    page.goto(guarded.url)
    field = page.get_by_label("Token", exact=True)
    field.fill("wrong")
    field.press("Enter")
    expect(page.get_by_text("That token was refused.")).to_be_visible()
    field.fill(TOKEN)
    field.press("Enter")
    expect(page.locator("#limits")).to_contain_text(OPERATOR_COUNT)
    page.reload()
    expect(page.locator("#graphs")).to_contain_text("None yet")
    expect(page.locator("#script-tag")).to_contain_text("?token=YOUR_TOKEN")


def test_a_token_in_the_link_leaves_the_address_and_reaches_the_polyfill(page, guarded):
    page.goto(f"{guarded.url}/#token={TOKEN}")
    expect(page).to_have_url(f"{guarded.url}/")
    page.get_by_role("link", name="Conformance").click()
    page.get_by_role("searchbox").fill("logicalXor")
    page.get_by_role("button", name="Run Polyfill").click()
    count = len(
        guarded.client.get(
            "/v1/wpt/logicalXor", headers={"authorization": f"Bearer {TOKEN}"}
        ).json()["tests"]
    )
    expect(page.locator("#target-polyfill")).to_contain_text(f"{count} passed")


def test_the_runner_needs_the_token_too(guarded, tmp_path):
    command = ("wpt", write(tmp_path / "s.json", [max_test("t")]), "--url", guarded.url)
    assert "answered 401; give its --token" in run_command(*command).stderr
    assert "1 passed" in run_command(*command, "--token", TOKEN).stdout
