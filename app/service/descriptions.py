"""What clients are told of stored graphs. It blocks, so call it from a worker thread."""

from typing import Any

from webnn_server.app.errors import InvalidError, NotFoundError, UnreadableError
from webnn_server.app.graph.bundle import read_bundle
from webnn_server.app.graph.model import Graph
from webnn_server.app.store import Store
from webnn_server.app.store.base import CorruptBundleError


def describe(graph_id: str, graph: Graph) -> dict[str, Any]:
    return {
        "id": graph_id,
        "inputs": {name: descriptor.to_json() for name, descriptor in graph.inputs.items()},
        "outputs": {name: descriptor.to_json() for name, descriptor in graph.outputs.items()},
    }


class Descriptions:
    def __init__(self, store: Store) -> None:
        self._store = store

    def of(self, graph_id: str) -> dict[str, Any]:
        try:
            return describe(graph_id, read_bundle(self._store.outline(graph_id)))
        except (InvalidError, UnreadableError) as error:
            raise CorruptBundleError(
                f"the stored bundle of graph {graph_id} cannot be read: {error.detail}"
            ) from None

    def of_all(self) -> list[dict[str, Any]]:
        described = []
        for graph_id in self._store.ids():
            try:
                described.append(self.of(graph_id))
            except NotFoundError:
                continue  # deleted meanwhile
            except CorruptBundleError as error:
                no_ports: dict[str, Any] = {"inputs": {}, "outputs": {}}
                described.append({"id": graph_id, **no_ports, "error": error.detail})
        return described
