"""Starts the system's Chromium under Playwright, and a server for it to call."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import httpx

from webnn_server.app.errors import NotFoundError, ServiceError

if TYPE_CHECKING:
    from playwright.sync_api import Browser

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_START_SECONDS = 120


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
        raise NotFoundError('this needs Playwright: pip install -e ".[browser]"') from None
    path = find_chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic", *flags]
        )
        try:
            yield browser
        finally:
            browser.close()


def _is_ready(url: str) -> bool:
    try:
        return httpx.get(f"{url}/readyz", trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def own_server(env: Mapping[str, str] | None = None) -> Iterator[str]:
    """Run a server process on loopback with an empty store, and yield its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + _START_SECONDS
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        flags = ["--host", "127.0.0.1", "--port", str(port), "--store", f"{folder}/store"]
        with subprocess.Popen(
            [sys.executable, "-m", "webnn_server", "serve", *flags],
            env={**os.environ, **(env or {})},
            stdout=log,
            stderr=log,
        ) as process:
            try:
                while not _is_ready(url):
                    if process.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        raise ServiceError(f"the server did not start:\n{log.read()}")
                    time.sleep(0.1)
                yield url
            finally:
                process.terminate()
