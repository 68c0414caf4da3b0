"""A client of webnn-server in a few lines, which the examples share."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import safetensors.numpy
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]
BINARY = "application/octet-stream"


def _with_progress(path: Path) -> Iterator[bytes]:
    size = path.stat().st_size
    with path.open("rb") as file:
        while chunk := file.read(4 << 20):
            yield chunk
            print(f"\rUploading {path.name}: {file.tell() / size:.0%}", end="", file=sys.stderr)
    print("; compiling", file=sys.stderr)


class Model:
    """A bundle on a server. WEBNN_TOKEN holds the token, if the server needs one."""

    def __init__(self, url: str, bundle: Path) -> None:
        headers = {"Content-Type": BINARY}
        if token := os.environ.get("WEBNN_TOKEN"):
            headers["Authorization"] = f"Bearer {token}"
        self._http = httpx.Client(base_url=url, headers=headers, timeout=600)
        length = {"Content-Length": str(bundle.stat().st_size)}
        described = self._post("/v1/graphs", _with_progress(bundle), length).json()
        self.id: str = described["id"]
        self.shapes = {name: tensor["shape"] for name, tensor in described["inputs"].items()}

    def _post(self, path: str, body: Any, headers: dict[str, str]) -> httpx.Response:
        try:
            reply = self._http.post(path, content=body, headers=headers)
        except httpx.TransportError as error:
            sys.exit(f"no answer from {self._http.base_url} ({error}); is `webnn-server serve` up?")
        if reply.is_error:
            sys.exit(f"the server answered {reply.status_code}: {reply.text}")
        return reply

    def compute(self, inputs: Tensors) -> Tensors:
        body = safetensors.numpy.save(inputs)
        reply = self._post(f"/v1/graphs/{self.id}/compute", body, {"Accept": BINARY})
        return safetensors.numpy.load(reply.content)
