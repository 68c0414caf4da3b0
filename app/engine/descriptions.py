"""What clients are told of stored graphs. It blocks, so call it from a worker thread."""

import json
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from cachetools import LRUCache

from webnn_server.app.errors import InvalidError, NotFoundError, ServiceError, UnreadableError
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.bundle import read_bundle
from webnn_server.app.graph.model import Graph
from webnn_server.app.store import Store
from webnn_server.app.store.base import CorruptBundleError, Entry
from webnn_server.ops.tensor import Descriptor

REMEMBERED_BYTES = 32 << 20
_RELEASE = version("webnn-server")


def described(ports: Mapping[str, Descriptor]) -> dict[str, Any]:
    return {name: descriptor.to_json() for name, descriptor in ports.items()}


def described_ports(graph: Graph) -> dict[str, Any]:
    """Describe a graph's inputs and outputs, and its optional inputs if it has any."""
    optional = {"optionalInputs": described(graph.optional)} if graph.optional else {}
    return {"inputs": described(graph.inputs), **optional, "outputs": described(graph.outputs)}


def describe(graph_id: str, graph: Graph) -> dict[str, Any]:
    return {
        "id": graph_id,
        **described_ports(graph),
        **({"booleans": sorted(graph.booleans)} if graph.booleans else {}),
    }


def _heading(entry: Entry) -> bytes:
    """Return a note's first line, which ties it to one state of the file and one release."""
    return f"{_RELEASE} {entry.version}\n".encode()


def _description_in(note: bytes, entry: Entry) -> dict[str, Any] | None:
    with suppress(ValueError):
        if note.startswith(heading := _heading(entry)):
            return dict(json.loads(note[len(heading) :]))
    return None


class Descriptions:
    """Describes stored graphs. That checks every operator, so it is cached here and in notes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._notes: LRUCache[str, bytes] = LRUCache(REMEMBERED_BYTES, len)
        self._lock = threading.Lock()

    def of_upload(self, graph_id: str, graph: Graph, names: Sequence[str] = ()) -> dict[str, Any]:
        description = describe(graph_id, graph)
        with suppress(ServiceError):  # the graph is stored, whatever becomes of its note
            as_in_bundle = {"inputs": dict(sorted(description["inputs"].items()))}
            self._note(graph_id, self._store.entry(graph_id), description | as_in_bundle)
            names = [*names, *self._store.names.of(graph_id)]
        return description | {"names": sorted(set(names))}

    def of(self, graph_id: str) -> dict[str, Any]:
        description = self._of_entry(graph_id, self._store.entry(graph_id))
        return description | {"names": self._store.names.of(graph_id)}

    def of_all(self) -> list[dict[str, Any]]:
        listed = []
        for graph_id, entry in self._store.entries().items():
            try:
                listed.append(self._of_entry(graph_id, entry))
            except NotFoundError:
                continue  # deleted meanwhile
            except CorruptBundleError as error:
                no_ports: dict[str, Any] = {"inputs": {}, "outputs": {}}
                listed.append({"id": graph_id, **no_ports, "error": error.detail})
        names = defaultdict(list)
        for name, graph_id in self._store.names.all().items():
            names[graph_id].append(name)
        return [description | {"names": names[description["id"]]} for description in listed]

    def _of_entry(self, graph_id: str, entry: Entry) -> dict[str, Any]:
        if description := _description_in(self._recall(graph_id), entry):
            return description
        if description := _description_in(note := self._store.note(graph_id), entry):
            self._remember(graph_id, note)
            return description
        try:
            description = describe(graph_id, read_bundle(self._store.outline(graph_id)))
        except (InvalidError, UnreadableError) as error:
            raise CorruptBundleError(
                f"the stored bundle of graph {graph_id} cannot be read: {error.detail}"
            ) from None
        self._note(graph_id, entry, description)
        return description

    def _note(self, graph_id: str, entry: Entry, description: dict[str, Any]) -> None:
        note = _heading(entry) + strict_json.dumps(description)
        if note != self._recall(graph_id):
            self._store.keep_note(graph_id, note)
            self._remember(graph_id, note)

    def _recall(self, graph_id: str) -> bytes:
        with self._lock:
            return self._notes.get(graph_id, b"")

    def _remember(self, graph_id: str, note: bytes) -> None:
        with self._lock, suppress(ValueError):  # it is larger than the whole cache
            self._notes[graph_id] = note
