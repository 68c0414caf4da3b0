from functools import partial
from pathlib import Path

import pytest

from tests.browsers import browser, page  # noqa: F401
from webnn_server.app.conformance.browser_site import QuietFiles, site


@pytest.fixture(scope="session")
def origin():
    """This folder as a site of its own, so that every call of the server is cross-origin."""
    with site(partial(QuietFiles, directory=Path(__file__).parent)) as served:
        yield served


@pytest.fixture
def open_page(page, origin):  # noqa: F811
    """Loads a script into an empty page, and the helpers of driver.js as globals."""

    def load(script):
        page.goto(f"{origin}/empty.html")
        page.add_script_tag(url=script)
        page.evaluate("async () => void Object.assign(self, await import('/driver.js'))")
        return page

    return load


@pytest.fixture
def webnn(open_page, server):
    return open_page(f"{server.url}/webnn.js")
