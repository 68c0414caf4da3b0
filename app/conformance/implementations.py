"""What the runner can test: this process's engine, or a server at a URL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from app.conformance.runner import RefusedError
from app.errors import ServiceError
from app.graph import safetensors, strict_json
from app.graph.check import check_graph
from app.graph.documents import TensorDocument, read_document
from app.graph.feeds import feeds_from_graph
from app.graph.tensors import Tensor
from app.runtime.engine import Engine

# Larger results are fetched as safetensors.
LARGEST_JSON_RESULT = 1 << 20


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
            checked = check_graph(graph, max_tensor_bytes=self._engine.target.max_tensor_bytes)
            self._engine.plan(checked)
        return {name: descriptor.to_json() for name, descriptor in checked.outputs.items()}

    def compute(self, graph: dict[str, Any]) -> dict[str, Tensor]:
        with _as_refusal():
            checked = check_graph(graph, max_tensor_bytes=self._engine.target.max_tensor_bytes)
            return self._engine.compute_once(checked, feeds_from_graph(graph, checked))


class Remote:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._client.request(method, path, **options)
        except httpx.HTTPError as error:
            raise ServiceError(f"{self._client.base_url}: {error}") from None
        if response.is_success:
            return response
        if response.headers.get("content-type") != "application/problem+json":
            raise ServiceError(f"{response.url} answered {response.status_code}")
        raise RefusedError(response.json()["name"], response.json()["detail"])

    def describe(self, graph: dict[str, Any]) -> dict[str, Any]:
        response = self._send("POST", "/v1/graphs", content=strict_json.dumps(graph))
        description: dict[str, Any] = strict_json.loads(response.content)
        self._send("DELETE", f"/v1/graphs/{description['id']}")
        return dict(description["outputs"])

    def compute(self, graph: dict[str, Any]) -> dict[str, Tensor]:
        expected = {
            name: read_document(
                TensorDocument, {"descriptor": output["descriptor"]}
            ).descriptor.to_descriptor()
            for name, output in graph["expectedOutputs"].items()
        }
        is_large = sum(descriptor.size for descriptor in expected.values()) > LARGEST_JSON_RESULT
        accept = "application/octet-stream" if is_large else "application/json"
        body = self._send(
            "POST", "/v1/compute", content=strict_json.dumps(graph), headers={"accept": accept}
        ).content
        if is_large:
            raw, _ = safetensors.read(body)
            return {
                name: raw[name].to_tensor(name, expected[name]) for name in expected if name in raw
            }
        outputs = {
            name: read_document(TensorDocument, x)
            for name, x in strict_json.loads(body)["outputs"].items()
        }
        return {
            name: Tensor.from_json(x.descriptor.to_descriptor(), x.data)
            for name, x in outputs.items()
        }
