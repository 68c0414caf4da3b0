"""What a side of a comparison must do, and two of them: this engine and a server."""

from collections.abc import Mapping
from typing import Any, Protocol

import httpx
import numpy as np
from pydantic_core import from_json, to_json

from webnn_server.app.comparison.piece import Piece
from webnn_server.app.conformance.implementations import JSON, Remote, as_refusal
from webnn_server.app.conformance.runner import RefusedError
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import ServiceError, TooLargeError
from webnn_server.app.graph.documents import DescriptorDocument, read_document
from webnn_server.app.graph.tensors import Tensor

GRAPH_SECONDS = 600  # that a side may take for one graph
_NOT_ABOUT_THE_GRAPH = (401, 403, 404, 405, 429, 502, 503)
_FLOAT32_DIGITS = 9


class Side(Protocol):
    name: str

    def run(self, piece: Piece) -> dict[str, Tensor]:
        """Compute a piece's outputs.

        Raises `RefusedError` if this piece cannot run, `TooLargeError` if a smaller one might, and
        any other `ServiceError` if the comparison cannot go on.
        """


def read_outputs(outputs: Any) -> dict[str, Tensor]:
    """Read an implementation's `{name: {descriptor, data}}`. The data may be an array."""
    try:
        tensors = {}
        for name, output in outputs.items():
            descriptor = read_document(DescriptorDocument, output["descriptor"]).to_descriptor()
            data, data_type = output["data"], descriptor.data_type
            with np.errstate(over="ignore"):  # NumPy also reads "NaN" and integers as strings
                array = (
                    np.asarray(data).astype(float) if data_type.is_float else np.array(data, object)
                )
                array = array.astype(data_type.numpy)
            shaped = array.reshape(descriptor.shape) if array.ndim else array
            tensors[name] = Tensor(data_type, np.broadcast_to(shaped, descriptor.shape))
    except Exception as error:  # it may be any object at all
        reason = f"the answer is not {{output: {{descriptor, data}}}}: {error!r}"
        raise RefusedError("DataError", reason) from None
    return tensors


class Here:
    name = "webnn-server"

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def run(self, piece: Piece) -> dict[str, Tensor]:
        graph = piece.graph()
        with as_refusal():
            return self._engine.compute_once(graph, {x: piece.given[x] for x in graph.inputs})


def _briefly(tensor: Tensor) -> dict[str, Any]:
    """Write a tensor with only the digits that identify a float32, which halves a model's JSON."""
    if not tensor.data_type.is_float:
        return tensor.to_json()
    numbers = tensor.array.astype(float)
    with np.errstate(all="ignore"):
        scale = 10 ** (_FLOAT32_DIGITS - 1 - np.floor(np.log10(abs(numbers))))
        rounded = np.where((scale >= 1) & (scale < 1e22), np.rint(numbers * scale) / scale, numbers)
    return Tensor(tensor.data_type, rounded).to_json()


class Server:
    def __init__(self, name: str, remote: Remote) -> None:
        self.name, self._remote = name, remote

    def run(self, piece: Piece) -> dict[str, Tensor]:
        body = to_json(piece.to_request(_briefly))
        headers = {"content-type": JSON, "accept": JSON}
        response = self._remote.request("POST", "/v1/compute", content=body, headers=headers)
        status = response.status_code
        try:
            reply = from_json(response.content)
        except ValueError:
            reply = None
        members = reply if isinstance(reply, Mapping) else {}
        if response.is_success:
            return read_outputs(members.get("outputs"))
        detail = str(members.get("detail") or response.text[:300])
        if status in _NOT_ABOUT_THE_GRAPH:
            raise ServiceError(f"POST {response.url} answered {status}: {detail}")
        if status == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            raise TooLargeError(detail)
        raise RefusedError(str(members.get("name") or f"HTTP {status}"), detail)
