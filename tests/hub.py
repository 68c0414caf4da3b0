"""A stand-in for Hugging Face's Hub on loopback, with what its client needs to download files."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub
import pytest
from huggingface_hub import constants

_ROUTES = (
    r"/api/models/(?P<repository>[^/]+/[^/]+)(/revision/(?P<revision>[^/]+))?",
    r"/(?P<repository>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<file>.+)",
)


class Hub(ThreadingHTTPServer):
    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"HF_ENDPOINT": self.url, "HF_HOME": str(cache), "HF_HUB_CACHE": str(cache)}
        self.repositories, self.gated, self.requests, self.is_down = {}, set(), [], False

    def publish(self, repository, files, revision="main"):
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        revisions = self.repositories.setdefault(repository, {})
        revisions[revision] = revisions[commit] = commit, files

    def downloads(self):
        return [
            path.split("/", 5)[5]
            for method, path in self.requests
            if method == "GET" and "/resolve/" in path
        ]

    def answer(self, path):
        route = next(filter(None, (re.fullmatch(x, path) for x in _ROUTES)), None)
        if self.is_down or not route:
            return 400, {}, b""
        repository, revision = route["repository"], unquote(route["revision"] or "main")
        if repository not in self.repositories:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if revision not in self.repositories[repository]:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        commit, files = self.repositories[repository][revision]
        if "file" not in route.groupdict():
            listing = {"id": repository, "siblings": [{"rfilename": name} for name in files]}
            return 200, {}, json.dumps(listing).encode()
        if route["file"] == "mirrored.onnx":  # a mirror may give no reason
            return 404, {}, b""
        if repository in self.gated:
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if (content := files.get(unquote(route["file"]))) is None:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        return 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(content).hexdigest()}, content


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path))
        status, headers, body = self.server.answer(urlsplit(self.path).path)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def mock_hub(cache):
    """Point this process's client at an empty Hub and cache. `env` does so for another process."""
    with Hub(cache) as hub, pytest.MonkeyPatch.context() as patch:
        patch.setattr(huggingface_hub.model_info.__self__, "endpoint", hub.url)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        patch.setattr(constants, "ENDPOINT", hub.url)
        patch.setattr(constants, "HF_HUB_CACHE", str(cache))
        assert huggingface_hub.hf_hub_url("a/b", "c").startswith(hub.url)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
