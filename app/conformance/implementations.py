"""What the runner can test: this process's engine, or a server at a URL."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from pydantic import BaseModel

from webnn_server.app.conformance.runner import RefusedError
from webnn_server.app.errors import ServiceError
from webnn_server.app.graph import safetensors, strict_json
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.documents import DescriptorDocument, TensorDocument, read_document
from webnn_server.app.graph.feeds import feeds_from_graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.service.engine import Engine

# Larger results are fetched as safetensors.
LARGEST_JSON_RESULT = 1 << 20
MOST_ATTEMPTS = 10
LONGEST_WAIT_SECONDS = 30
JSON = "application/json"


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise RefusedError(error.name, error.detail) from None


class InProcess:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def describe(self, graph: dict[str, Any]) -> dict[str, Any]:
        with _as_refusal():
            checked = check_graph(graph, max_tensor_bytes=self._engine.max_tensor_bytes)
            if not checked.is_open:
                self._engine.plan(checked)
        return {name: descriptor.to_json() for name, descriptor in checked.outputs.items()}

    def compute(self, graph: dict[str, Any]) -> dict[str, Tensor]:
        with _as_refusal():
            checked = check_graph(graph, max_tensor_bytes=self._engine.max_tensor_bytes)
            return self._engine.compute_once(checked, feeds_from_graph(graph, checked))


class _Problem(BaseModel):
    name: str
    detail: str


class _Descriptions(BaseModel):
    outputs: dict[str, dict[str, Any]]


class _Outputs(BaseModel):
    outputs: dict[str, TensorDocument]


class Remote:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """A busy server is waited for, a few times."""
        for _ in range(MOST_ATTEMPTS):
            try:
                response = self._client.request(method, path, **options)
            except httpx.HTTPError as error:
                raise ServiceError(f"no answer from {self._client.base_url}: {error}") from None
            delay = response.headers.get("retry-after", "")
            if response.status_code != httpx.codes.SERVICE_UNAVAILABLE or not delay.isdecimal():
                break
            time.sleep(min(int(delay), LONGEST_WAIT_SECONDS))
        return response

    def check_access(self) -> None:
        """So that a wrong address or token is one message, not a failure of every case."""
        status = self._request("GET", "/v1/limits").status_code
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise ServiceError(
                f"{self._client.base_url} answered {status}; give its --token or set WEBNN_TOKEN"
            )

    def _post(self, path: str, graph: dict[str, Any], accept: str = JSON) -> bytes:
        headers = {"content-type": JSON, "accept": accept}
        response = self._request("POST", path, content=strict_json.dumps(graph), headers=headers)
        if response.is_success:
            return response.content
        if not response.headers.get("content-type", "").startswith("application/problem+json"):
            raise ServiceError(f"{response.url} answered {response.status_code}")
        problem = read_document(_Problem, strict_json.loads(response.content))
        raise RefusedError(problem.name, problem.detail)

    def describe(self, graph: dict[str, Any]) -> dict[str, Any]:
        """Not by storing it: ids come from content, so deleting it might delete a user's graph."""
        reply = strict_json.loads(self._post("/v1/inspect", graph))
        return read_document(_Descriptions, reply).outputs

    def compute(self, graph: dict[str, Any]) -> dict[str, Tensor]:
        expected = {
            name: read_document(DescriptorDocument, output["descriptor"]).to_descriptor()
            for name, output in graph["expectedOutputs"].items()
        }
        if sum(descriptor.size for descriptor in expected.values()) > LARGEST_JSON_RESULT:
            raw, _ = safetensors.read(self._post("/v1/compute", graph, "application/octet-stream"))
            return {
                name: raw[name].to_tensor(name, expected[name]) for name in expected if name in raw
            }
        reply = read_document(_Outputs, strict_json.loads(self._post("/v1/compute", graph)))
        return {
            name: Tensor.from_json(output.descriptor.to_descriptor(), output.data)
            for name, output in reply.outputs.items()
        }
