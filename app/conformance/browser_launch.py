"""The system's Chromium, driven by Playwright."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from app.errors import NotFoundError

if TYPE_CHECKING:
    from playwright.sync_api import Browser

_NAMES = ("chromium", "chromium-browser", "google-chrome")


def find_chromium() -> str:
    setting = os.environ.get("WEBNN_CHROMIUM")
    names = (setting,) if setting else _NAMES
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise NotFoundError(
        f"found no {' or '.join(names)}; install Chromium, or set WEBNN_CHROMIUM to its path"
    )


@contextmanager
def chromium(*flags: str) -> Iterator["Browser"]:
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        raise NotFoundError('this needs Playwright: pip install ".[browser]"') from None
    path = find_chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic", *flags]
        )
        try:
            yield browser
        finally:
            browser.close()
