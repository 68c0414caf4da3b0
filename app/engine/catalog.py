"""Stored graphs by id or name, and the cache of their models."""

import json
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, suppress
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from webnn_server.app.engine.descriptions import Descriptions
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.model import StoredModel
from webnn_server.app.errors import BusyError, NotFoundError, StoreUnavailableError
from webnn_server.app.graph.bundle import read_bundle, write_bundle
from webnn_server.app.graph.model import Graph
from webnn_server.app.store import Store, content_id
from webnn_server.app.store.base import SIZES_NOTE, CorruptBundleError
from webnn_server.app.store.files import Content, evict_pages
from webnn_server.app.store.names import NAME, unknown_name

# Another replica may delete a graph. Asking the store on every compute would double a small one.
TRUST_SECONDS = 1
_UPLOAD_ATTEMPTS = 4
_LARGEST_COPIED = 1 << 20
# Raises `GoneError` if the client has disconnected. It is called before the store is changed.
RequireClient = Callable[[], None]


def _kept(bundle: Content) -> Content:
    """Copy a small bundle, since each mapping holds a file descriptor."""
    return bundle[:] if len(bundle) <= _LARGEST_COPIED else bundle


class Catalog:
    """The store is the truth, and the models here are a cache of it.

    Every method but `find` and `name_of` may block, so call them from a worker thread.
    """

    def __init__(self, engine: Engine, store: Store) -> None:
        self.store, self.descriptions, self._engine = store, Descriptions(store), engine
        self._cached: OrderedDict[str, StoredModel] = OrderedDict()  # the last used comes last
        self._alive: WeakValueDictionary[str, StoredModel] = WeakValueDictionary()  # in contexts
        self._ids: dict[str, str] = {}  # by name, as last seen
        self._graph_locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._lock = threading.Lock()
        engine.metrics.gauge("plan_bytes", "Host memory of stored graphs' plans.", self._plan_bytes)

    def add(
        self, graph: Graph, names: Sequence[str] = (), require_client: RequireClient = lambda: None
    ) -> dict[str, Any]:
        """Store a graph and point names at it. One with fixed sizes must compile first."""
        engine = self._engine
        engine.planner.check_length(graph)
        graph_id = content_id(write_bundle(graph))
        with self._graph_lock(graph_id):
            model = self._unchanged(graph_id) or self._new_model(graph_id, graph)
            if not graph.is_open:
                engine.scheduler.start(engine.runner.compile(model, {})).result()
            self._put(graph_id, graph, names, require_client)
            self._cache(model)
            self._load_if_fixed(model)
            with suppress(NotFoundError, StoreUnavailableError):  # the next call will find out
                if (version := self.store.entry(graph_id).version) != model.version:
                    model.move_constants_to(_kept(self.store.get(graph_id, is_checked=False)))
                    model.version = version
            description = self.descriptions.of_upload(graph_id, graph, names)
        self._ids |= dict.fromkeys(description["names"], graph_id)
        return description

    def _put(
        self, graph_id: str, graph: Graph, names: Sequence[str], require_client: RequireClient
    ) -> None:
        """Write the bundle and its names, and again if another server deletes it meanwhile."""
        for _ in range(_UPLOAD_ATTEMPTS):
            require_client()
            self.store.put(graph_id, write_bundle(graph))
            with suppress(NotFoundError):
                for name in names:
                    require_client()
                    self.store.set_name(name, graph_id)
                return
        raise BusyError("another server keeps deleting this graph while it is uploaded")

    def resolve(self, id_or_name: str) -> str:
        """Return a graph's id. The store is asked for a name each time, so no replica lags."""
        if not NAME.fullmatch(name := id_or_name):
            return id_or_name
        try:
            graph_id = self.store.names.get(name)
        except StoreUnavailableError:
            if not (graph_id := self._ids.get(name)):  # what is loaded outlasts an outage
                raise
        if not graph_id:
            self._ids.pop(name, None)
            raise unknown_name(name)
        self._ids[name] = graph_id
        return graph_id

    def name_of(self, id_or_name: str) -> str:
        """Return the name that a call is counted under, or "" for a graph without one."""
        if NAME.fullmatch(id_or_name):
            return id_or_name
        return min((name for name, x in list(self._ids.items()) if x == id_or_name), default="")

    def set_name(
        self, name: str, graph_id: str, require_client: RequireClient = lambda: None
    ) -> dict[str, Any]:
        with self._graph_lock(graph_id):
            description = self.descriptions.of(graph_id)  # so an unreadable graph gets no name
            require_client()
            self.store.set_name(name, graph_id)
        self._ids[name] = graph_id
        return description | {"names": sorted({name, *description["names"]})}

    def remove_name(self, name: str, graph_id: str | None = None) -> None:
        self.store.names.remove(name, graph_id)
        self._ids.pop(name, None)

    def delete(self, graph_id: str, mentioned: Collection[str] = ()) -> None:
        """Delete a graph, unless it has a name that is not in `mentioned`."""
        with self._graph_lock(graph_id):
            self.store.delete(graph_id, mentioned)
            self._forget(graph_id)
        while name := self.name_of(graph_id):
            self._ids.pop(name, None)

    def usage(self) -> dict[str, dict[str, int]]:
        """Report each graph's bytes. Weights that several share count for each of them."""

        def on_device() -> dict[str, int]:
            programs = {x.id: x.program for x in list(self._alive.values())}
            return {key: each.own_bytes + each.weight_bytes() for key, each in programs.items()}

        entries, loaded = self.store.entries(), self._engine.submit(on_device).result()
        return {
            graph_id: {"bundleBytes": entry.size, "deviceBytes": loaded.get(graph_id, 0)}
            for graph_id, entry in entries.items()
        }

    def find(self, graph_id: str) -> StoredModel | None:
        """Return a cached model if the store confirmed it just now. This never blocks."""
        with self._lock:
            model = self._cached.get(graph_id)
            if not model or monotonic() - model.confirmed_at > TRUST_SECONDS:
                return None
            self._cached.move_to_end(graph_id)
            return model

    def open(self, graph_id: str) -> StoredModel:
        """Return a stored graph's model. Its bundle is read and checked only the first time."""
        engine = self._engine
        with self._graph_lock(graph_id):
            if model := self.find(graph_id) or self._unchanged(graph_id):
                return self._cache(model)
            version = self.store.entry(graph_id).version
            bundle = _kept(self.store.get(graph_id))
            with engine.planner.slot():
                graph = read_bundle(bundle, engine.max_tensor_bytes, engine.planner.checkpoint)
            model = self._new_model(graph_id, graph)
            model.bundle, model.version = bundle, version
            evict_pages(model.bundle)
            self._ids |= dict.fromkeys(self.store.names.of(graph_id), graph_id)
            self._cache(model)
            self._load_if_fixed(model)
            return model

    def _graph_lock(self, graph_id: str) -> AbstractContextManager[object]:
        """Return a lock for one graph, so that it is read once and holds up no other."""
        with self._lock:
            lock: threading.Lock = self._graph_locks.setdefault(graph_id, threading.Lock())
            return lock

    def _new_model(self, graph_id: str, graph: Graph) -> StoredModel:
        return StoredModel(graph, self._engine.residency.new_program(), graph_id, self._note_plan)

    def _load_if_fixed(self, model: StoredModel) -> None:
        if not model.graph.is_open:
            with suppress(BusyError):  # a call loads it when there is room
                self._engine.prepare(model, {})

    def _unchanged(self, graph_id: str) -> StoredModel | None:
        """Return the graph's model, unless its file has been deleted or changed since."""
        if not (model := self._alive.get(graph_id)):
            return None
        try:
            version = self.store.entry(graph_id).version
        except StoreUnavailableError:  # what is loaded outlasts an outage
            version = model.version
        except (NotFoundError, CorruptBundleError):
            version = None
        if version != model.version:
            self._forget(graph_id)
            return None
        model.confirmed_at = monotonic()
        return model

    def _cache(self, model: StoredModel) -> StoredModel:
        with self._lock:
            self._cached[model.id] = self._alive[model.id] = model
            self._cached.move_to_end(model.id)
            model.holders.add(self)
        self._trim()
        return model

    def _plan_bytes(self) -> int:
        return sum(model.host_bytes for model in list(self._cached.values()))

    def _trim(self) -> None:
        """Evict the least recently used models while they are too many, or their plans too big."""
        limits = self._engine.limits
        with self._lock:
            while len(self._cached) > limits.max_loaded_graphs or (
                len(self._cached) > 1 and self._plan_bytes() > limits.max_host_bytes // 4
            ):
                self._engine.release(self._cached.popitem(last=False)[1], self)
                self._engine.metrics.cache.labels("graphs", "eviction").inc()

    def _forget(self, graph_id: str) -> None:
        with self._lock:
            self._alive.pop(graph_id, None)
            model = self._cached.pop(graph_id, None)
        if model:
            self._engine.release(model, self).exception()  # a lost device has nothing to free

    def _note_plan(self, model: StoredModel) -> None:
        """Count a new plan, and note a named model's sizes for the server's next start."""
        self._trim()
        if model.graph.is_open and self.name_of(model.id):
            with self._graph_lock(model.id + SIZES_NOTE):
                note = json.dumps(model.plans.compiled_sizes()).encode()
                self.store.keep_note(model.id, note, SIZES_NOTE)
