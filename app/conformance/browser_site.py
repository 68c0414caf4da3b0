"""Serves a WPT checkout as `wpt serve` would, with the polyfill added to each test."""

import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from html import escape
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

# For each global that `META: global=` names, the pages that WPT makes.
_WORKERS = {
    "dedicatedworker": "worker.html",
    "sharedworker": "sharedworker.html",
    "serviceworker": "serviceworker.html",
}
_GLOBALS = {
    "window": ["html"],
    "worker": list(_WORKERS.values()),
    **{name: [ending] for name, ending in _WORKERS.items()},
}
_STARTERS = {
    "worker.html": "fetch_tests_from_worker(new Worker(source))",
    "sharedworker.html": "fetch_tests_from_worker(new SharedWorker(source))",
    "serviceworker.html": "navigator.serviceWorker.register(source)"
    ".then((found) => fetch_tests_from_worker((self.registration = found).installing))",
}
_GENERATED = re.compile(r"(.+\.any)\.((?:(?:|shared|service)worker\.)?html|worker\.js)")
# The runner keeps the time itself: WPT's limits assume a faster device than a software one.
_REPORTER = """
setup({explicit_timeout: true, output: false});
add_completion_callback(async (tests, harness) => {
  await self.registration?.unregister();
  const brief = ({name, status, message}) => ({name, status, message});
  self.wptReport = JSON.stringify({tests: tests.map(brief), harness: brief(harness)});
});
"""


class QuietFiles(SimpleHTTPRequestHandler):
    extensions_map = dict.fromkeys((".js", ".mjs"), "text/javascript; charset=utf-8")

    def handle(self) -> None:
        with suppress(ConnectionError):  # a page may want only a file's headers
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def site(handler: Callable[..., SimpleHTTPRequestHandler]) -> Iterator[str]:
    """Run an HTTP server on loopback, and yield its origin."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _meta(test: Path, key: str) -> list[str]:
    return re.findall(rf"^// *META: *{key}=(.*?)\s*$", test.read_text("utf-8-sig"), re.MULTILINE)


def pages_of(test: Path) -> list[str]:
    """List the file names of the pages that WPT makes of a `.any.js` test, with each variant."""
    names = (",".join(_meta(test, "global")) or "window,dedicatedworker").split(",")
    endings = dict.fromkeys(ending for name in names for ending in _GLOBALS.get(name.strip(), []))
    variants = _meta(test, "variant") or [""]
    return [f"{test.stem}.{ending}{variant}" for ending in endings for variant in variants]


def _global_object(is_window: bool) -> str:
    window, worker = json.dumps(is_window), json.dumps(not is_window)
    return (
        f"self.GLOBAL = {{isWindow: () => {window}, isWorker: () => {worker}, "
        "isShadowRealm: () => false};"
    )


def _generate_page(test: Path, ending: str, polyfill: str) -> str:
    scripts = [*_meta(test, "script"), test.name]
    if ending == "worker.js":
        urls = (polyfill, "/resources/testharness.js", *scripts)
        imports = "".join(f"importScripts({json.dumps(url)});\n" for url in urls)
        return f"{_global_object(False)}\n{imports}done();\n"
    head = (
        '<!doctype html><meta charset="utf-8"><script src="/resources/testharness.js"></script>'
        f"<script>{_REPORTER}</script>"
    )
    if ending == "html":
        tags = "".join(f'<script src="{escape(url)}"></script>' for url in (polyfill, *scripts))
        return f"{head}<script>{_global_object(True)}</script>{tags}"
    source = 'location.pathname.replace(/\\w+\\.html$/, "worker.js") + location.search'
    return f"{head}<script>const source = {source}; {_STARTERS[ending]};</script>"


class WptFiles(QuietFiles):
    def __init__(self, *args: Any, polyfill: str, directory: Path) -> None:
        self._polyfill = polyfill
        super().__init__(*args, directory=str(directory))

    def do_GET(self) -> None:
        # WPT's server has this alias too.
        self.path = self.path.replace(
            "/resources/WebIDLParser.js", "/resources/webidl2/lib/webidl2.js"
        )
        match = _GENERATED.fullmatch(urlsplit(self.path).path)
        if not match or not (test := Path(self.translate_path(f"{match[1]}.js"))).is_file():
            super().do_GET()
            return
        body = _generate_page(test, match[2], self._polyfill).encode()
        self.send_response(200)
        self.send_header("Content-Type", self.guess_type(match[0]))
        self.send_header("Content-Length", str(len(body)))
        headers = test.with_name(f"{test.name}.headers")
        for line in headers.read_text("utf-8-sig").splitlines() if headers.is_file() else []:
            name, _, value = line.partition(":")
            if value:
                self.send_header(name, value.strip())
        self.end_headers()
        self.wfile.write(body)
