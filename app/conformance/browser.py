"""Runs the WebNN pages of a web-platform-tests checkout in Chromium, through the polyfill."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import httpx

from webnn_server.app.conformance.browser_launch import chromium, own_server
from webnn_server.app.conformance.browser_site import WptFiles, pages_of, site
from webnn_server.app.conformance.judge import Verdict
from webnn_server.app.errors import NotFoundError

if TYPE_CHECKING:
    from playwright.sync_api import Page

FOLDERS = ("conformance_tests", "validation_tests")
PAGE_SECONDS = 600
HARNESS = "(the page itself)"
_STATUSES = ("passed", "failed", "timed out", "did not run", "lacks a precondition")


def list_pages(checkout: Path, text: str = "") -> list[str]:
    """List the pages under webnn/ whose names contain `text`, once for each variant."""
    tests = [t for f in FOLDERS for t in sorted((checkout / "webnn" / f).rglob("*.any.js"))]
    if not tests or not (checkout / "resources" / "testharness.js").is_file():
        raise NotFoundError(f"{checkout} is not a WPT checkout with webnn/ and resources/")
    pages = [
        f"{test.parent.relative_to(checkout / 'webnn').as_posix()}/{page}"
        for test in tests
        for page in pages_of(test)
    ]
    if matching := [page for page in pages if text in page]:
        return matching
    raise NotFoundError(f"no page matches {text!r}")


def _verdict(test: dict[str, Any]) -> Verdict:
    if test["status"] == 0:
        return Verdict(test["name"], "PASS")
    return Verdict(test["name"], "FAIL", test["message"] or _STATUSES[test["status"]])


def _run_page(tab: "Page", url: str) -> list[Verdict]:
    from playwright.sync_api import Error

    try:
        tab.goto(url, wait_until="commit", timeout=PAGE_SECONDS * 1000)
        finished = tab.wait_for_function("self.wptReport", polling=25, timeout=PAGE_SECONDS * 1000)
        report = json.loads(finished.json_value())
    except Error as error:
        tab.close()
        return [Verdict(HARNESS, "FAIL", error.message)]
    verdicts = [_verdict(test) for test in report["tests"]]
    if report["harness"]["status"] != 0:
        verdicts.append(Verdict(HARNESS, "FAIL", report["harness"]["message"]))
    return verdicts


def _polyfill_url(server: str) -> str:
    script = f"{server.rstrip('/')}/webnn.js"
    try:
        httpx.get(script).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise NotFoundError(f"cannot load {script}: {error}") from None
    token = os.environ.get("WEBNN_TOKEN", "").strip()
    return f"{script}?{urlencode({'install': 'force'} | ({'token': token} if token else {}))}"


def run_listed_pages(
    checkout: Path, url: str, pages: Sequence[str]
) -> Iterator[tuple[str, list[Verdict]]]:
    files = partial(WptFiles, polyfill=_polyfill_url(url), directory=checkout)
    with site(files) as origin, chromium() as browser:
        tab = browser.new_page()
        for page in pages:
            # A new tab costs more than most pages do, so only one that hung or crashed is replaced.
            tab = browser.new_page() if tab.is_closed() else tab
            yield page, _run_page(tab, f"{origin}/webnn/{page}")


def run_pages(
    checkout: Path, url: str | None, text: str = "", *, env: Mapping[str, str] | None = None
) -> Iterator[tuple[str, list[Verdict]]]:
    """Yield each page's verdicts. Without `url`, start a server with `env` in its environment."""
    pages = list_pages(checkout, text)
    with nullcontext(url) if url else own_server(env) as server:
        yield from run_listed_pages(checkout, server, pages)
