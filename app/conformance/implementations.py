"""What the runner can test: this process's engine, or a server at a URL."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx
from pydantic import BaseModel

from webnn_server.app.conformance.runner import Built, RefusedError
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.model import Model
from webnn_server.app.errors import ServiceError
from webnn_server.app.graph import safetensors, strict_json
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.documents import DescriptorDocument, TensorDocument, read_document
from webnn_server.app.graph.feeds import feeds_from_graph, feeds_from_json
from webnn_server.app.graph.tensors import Tensor

# Larger results are fetched as safetensors.
LARGEST_JSON_RESULT = 1 << 20
MOST_ATTEMPTS = 10
LONGEST_WAIT_SECONDS = 30
JSON = "application/json"


@contextmanager
def as_refusal() -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise RefusedError(error.name, error.detail, error.status) from None


def input_shapes(run: dict[str, Any]) -> dict[str, Any]:
    return {name: x["descriptor"]["shape"] for name, x in run["inputs"].items()}


class _BuiltHere:
    """A model in this process. As in a server, one plan serves all sizes that meet its guards."""

    def __init__(self, engine: Engine, model: Model) -> None:
        self._engine, self._model = engine, model

    def describe(self, run: dict[str, Any]) -> dict[str, Any]:
        shapes = {name: tuple(map(int, shape)) for name, shape in input_shapes(run).items()}
        with as_refusal():
            results = self._model.plans.output_shapes(shapes, self._engine.max_tensor_bytes)
        outputs = self._model.graph.outputs
        return {name: x.to_json() | {"shape": results[name]} for name, x in outputs.items()}

    def compute(self, run: dict[str, Any]) -> dict[str, Tensor]:
        with as_refusal():
            feeds = feeds_from_json({"inputs": run["inputs"]}, self._model.graph)
            return self._engine.compute(self._model, feeds)


class InProcess:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def describe(self, graph: dict[str, Any]) -> dict[str, Any]:
        with as_refusal():
            checked = check_graph(graph, max_tensor_bytes=self._engine.max_tensor_bytes)
            if not checked.is_open:
                self._engine.plan(checked)
        return {name: descriptor.to_json() for name, descriptor in checked.outputs.items()}

    def compute(self, graph: dict[str, Any]) -> dict[str, Tensor]:
        with as_refusal():
            checked = check_graph(graph, max_tensor_bytes=self._engine.max_tensor_bytes)
            return self._engine.compute_once(checked, feeds_from_graph(graph, checked))

    @contextmanager
    def build(self, graph: dict[str, Any]) -> Iterator[Built]:
        with as_refusal():
            checked = check_graph(graph, max_tensor_bytes=self._engine.max_tensor_bytes)
        with self._engine.holding(checked) as model:
            yield _BuiltHere(self._engine, model)


class _Problem(BaseModel):
    name: str
    detail: str


class _Descriptions(BaseModel):
    outputs: dict[str, dict[str, Any]]


class _Description(_Descriptions):
    id: str


class _Shapes(BaseModel):
    outputs: dict[str, list[int | None]]


class _Outputs(BaseModel):
    outputs: dict[str, TensorDocument]


class Remote:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a request. A busy server is waited for, a few times."""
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
        status = self.request("GET", "/v1/limits").status_code
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise ServiceError(
                f"{self._client.base_url} answered {status}; give its --token or set WEBNN_TOKEN"
            )

    def post(self, path: str, graph: dict[str, Any], accept: str = JSON) -> bytes:
        headers = {"content-type": JSON, "accept": accept}
        response = self.request("POST", path, content=strict_json.dumps(graph), headers=headers)
        if response.is_success:
            return response.content
        if not response.headers.get("content-type", "").startswith("application/problem+json"):
            raise ServiceError(f"{response.url} answered {response.status_code}")
        problem = read_document(_Problem, strict_json.loads(response.content))
        raise RefusedError(problem.name, problem.detail, response.status_code)

    def describe(self, graph: dict[str, Any]) -> dict[str, Any]:
        """Not by storing it: ids come from content, so deleting it might delete a user's graph."""
        reply = strict_json.loads(self.post("/v1/inspect", graph))
        return read_document(_Descriptions, reply).outputs

    def compute(self, graph: dict[str, Any]) -> dict[str, Tensor]:
        return self.outputs_of("/v1/compute", graph, graph["expectedOutputs"])

    @contextmanager
    def build(self, graph: dict[str, Any]) -> Iterator[Built]:
        """An unused constant gives it an id that no user's graph has, so it can be deleted."""
        mark = {"descriptor": {"dataType": "float32", "shape": []}, "data": 0, "constant": True}
        marked = graph | {"inputs": {**graph.get("inputs", {}), f"test {uuid.uuid4()}": mark}}
        stored = read_document(_Description, strict_json.loads(self.post("/v1/graphs", marked)))
        path = f"/v1/graphs/{stored.id}"
        try:
            yield _Stored(self, path, stored.outputs)
        finally:
            self.request("DELETE", path)

    def outputs_of(
        self, path: str, request: dict[str, Any], wanted: dict[str, Any]
    ) -> dict[str, Tensor]:
        expected = {
            name: read_document(DescriptorDocument, output["descriptor"]).to_descriptor()
            for name, output in wanted.items()
        }
        if sum(descriptor.size for descriptor in expected.values()) > LARGEST_JSON_RESULT:
            raw, _ = safetensors.read(self.post(path, request, "application/octet-stream"))
            return {
                name: raw[name].to_tensor(name, expected[name]) for name in expected if name in raw
            }
        reply = read_document(_Outputs, strict_json.loads(self.post(path, request)))
        return {
            name: Tensor.from_json(output.descriptor.to_descriptor(), output.data)
            for name, output in reply.outputs.items()
        }


@dataclass(frozen=True)
class _Stored:
    server: Remote
    path: str
    outputs: dict[str, dict[str, Any]]

    def describe(self, run: dict[str, Any]) -> dict[str, Any]:
        reply = self.server.post(f"{self.path}/shapes", {"inputs": input_shapes(run)})
        shapes = read_document(_Shapes, strict_json.loads(reply)).outputs
        return {name: self.outputs[name] | {"shape": shape} for name, shape in shapes.items()}

    def compute(self, run: dict[str, Any]) -> dict[str, Tensor]:
        request = {"inputs": run["inputs"]}
        return self.server.outputs_of(f"{self.path}/compute", request, run["expectedOutputs"])
