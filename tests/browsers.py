"""Real Chromium. Import the fixtures `browser` and `page` into a conftest.py or a test file."""

from contextlib import ExitStack, contextmanager

import pytest

from tests.outside import unavailable
from webnn_server.app.conformance.browser_launch import chromium
from webnn_server.app.errors import NotFoundError


@contextmanager
def launched(*flags):
    with ExitStack() as stack:
        try:
            started = stack.enter_context(chromium("--js-flags=--expose-gc", *flags))
        except NotFoundError as error:
            unavailable(error.detail)
        yield started


@contextmanager
def watched(opened):
    """An uncaught exception in the page fails the test."""
    errors = []

    def note(error):  # Playwright 1.55 takes no builtin
        errors.append(error)

    opened.context.set_default_timeout(300_000)
    opened.on("pageerror", note)
    yield opened
    opened.remove_listener("pageerror", note)
    assert errors == []


# Playwright keeps an event loop running in this thread, which would break asyncio.run() in other
# tests if it stayed for the whole session.
@pytest.fixture(scope="module")
def browser():
    with launched() as started:
        yield started


@pytest.fixture
def page(browser):
    """A blank page in a fresh profile."""
    with browser.new_context() as profile, watched(profile.new_page()) as opened:
        yield opened
