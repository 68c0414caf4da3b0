"""Runs a session's model in a context that all sessions with the same server share."""

import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache

from webnn_server.app.errors import shown
from webnn_server.app.importer.values import is_carried
from webnn_server.app.library.context import MLContext, create_context
from webnn_server.app.library.errors import (
    ContextLostError,
    InvalidError,
    LimitError,
    UnavailableError,
    translated,
)
from webnn_server.app.library.graph import MLGraph, require_known
from webnn_server.app.library.loading import upload
from webnn_server.app.library.onnxruntime import caches
from webnn_server.app.library.onnxruntime.caches import KeptArray
from webnn_server.app.library.onnxruntime.metadata import Port
from webnn_server.app.library.onnxruntime.options import check_run_options, check_session_options
from webnn_server.app.library.onnxruntime.sources import Source, Variant, ports_of
from webnn_server.app.library.tensor import MLTensor
from webnn_server.ops.tensor import Array

T = TypeVar("T")
Feeds = Mapping[str, Array | KeptArray]
_MOST_GRAPHS = 8  # of one session; most models need one
# Sessions share a context so that one's cache can feed another.
_contexts: WeakValueDictionary[tuple[object, ...], MLContext] = WeakValueDictionary()


class _Loaded(NamedTuple):
    context: MLContext
    graph: MLGraph
    outputs: dict[str, Port]


def _shared_context(url: str | None, token: str | None) -> MLContext:
    key = url, token, os.getpid()
    context = _contexts.get(key)
    if not context or context._link.channel.why_ended:
        context = _contexts[key] = create_context(url, token)
    return context


def _as_fed(value: Array | KeptArray, context: MLContext, data_type: str) -> Array | MLTensor:
    """Return a feed as the graph takes it: a type that WebNN lacks goes in its carrier."""
    fed = value.feed_for(context) if isinstance(value, KeptArray) else value
    return fed.astype(data_type) if isinstance(fed, np.ndarray) and is_carried(fed.dtype) else fed


def _checked_feed(name: str, value: Any, port: Port) -> Array | KeptArray:
    """Convert a list to the input's type, as ONNX Runtime does, and refuse any other type."""
    if not isinstance(value, np.ndarray):
        if type(value).__name__ == "OrtValue":
            value = value.numpy()
        is_python = isinstance(value, list | tuple) or type(value) in (bool, int, float)
        try:
            value = np.asarray(value, port.dtype if is_python else None)
        except (TypeError, ValueError, OverflowError, RuntimeError) as error:
            raise InvalidError(
                f"the input {name!r} is not an array of {port.dtype}: {error}"
            ) from None
    if port.dtype is not None and value.dtype != port.dtype:
        raise InvalidError(f"the input {name!r} is {value.dtype}; the model takes {port.dtype}")
    # The graph cannot check an input that it has as a constant, or a size that was fixed for it.
    if port.shape and not (
        value.ndim == len(port.shape)
        and all(a == b for a, b in zip(value.shape, port.shape, strict=True) if isinstance(b, int))
    ):
        raise InvalidError(
            f"the input {name!r} is {list(value.shape)}; the model takes {port.shape}"
        )
    return cast("Array | KeptArray", value)


class Runner:
    """What stands behind an `InferenceSession`. Threads may share it."""

    def __init__(
        self, model: bytes | Path, options: Any, url: str | None, token: str | None
    ) -> None:
        check_session_options(options)
        with translated():
            self._source = Source(model, options)
        self.signature = declared = self._source.signature
        self._url, self._token, self._lock = url, token, threading.Lock()
        self._context = _shared_context(url, token)
        self._graphs: LRUCache[Variant, _Loaded] = LRUCache(_MOST_GRAPHS)
        self._feedable = declared.inputs | declared.defaults
        self._caches = caches.cache_names(declared.inputs, declared.outputs)
        # Import now, if no run is needed for it, so that a refusal comes from the constructor.
        has_ranks = all(port.shape is not None for port in declared.inputs.values())
        if has_ranks and (loaded := self._retried(lambda: self._load(Variant()), ())):
            self.signature = replace(declared, outputs=loaded.outputs)

    def run(self, names: Sequence[str] | None, given: Mapping[str, Any], options: Any) -> list[Any]:
        """Check a run's arguments, and return the outputs in `names`, or else all of them."""
        if options is not None:
            check_run_options(options)
        if isinstance(names, str) or not isinstance(given, Mapping):
            raise InvalidError(
                "run takes a list of the outputs' names or None, and a dict of inputs"
            )
        names = list(names or self.signature.outputs)
        require_known(names, self.signature.outputs, "output")
        require_known(given, self._feedable, "input")
        feeds = {
            name: _checked_feed(name, value, self._feedable[name])
            for name, value in given.items()
            if value is not None
        }
        if missing := [name for name in self.signature.inputs if name not in feeds]:
            raise InvalidError(f"the inputs {shown(missing)} are missing")
        results = self._retried(lambda: self._compute(names, feeds), feeds.values())
        # A name that is repeated gets an array of its own each time.
        unclaimed = dict(results)
        return [unclaimed.pop(x) if x in unclaimed else np.array(results[x]) for x in names]

    def _retried(self, work: Callable[[], T], in_use: Collection[object]) -> T:
        """Do `work`, and once more after a lost connection, or after making room on the device."""
        try:
            return work()
        except ContextLostError:
            with self._lock:
                self._context = _shared_context(self._url, self._token)
        except (LimitError, UnavailableError):
            if not caches.spill(self._context, in_use):
                raise
        return work()

    def _load(self, variant: Variant) -> _Loaded | None:
        """Return a variant's graph in the present context, or None if it needs more to be fixed."""
        loaded = self._graphs.get(variant)
        if not (loaded and loaded.context is self._context):
            with translated():
                graph = self._source.graph(variant)
            if not graph:
                return None
            built = upload(self._context._link, graph)
            found, declared = ports_of(graph, graph.outputs), self._source.signature.outputs
            outputs = {name: port.refined(found[name]) for name, port in declared.items()}
            loaded = self._graphs[variant] = _Loaded(self._context, built, outputs)
        return loaded

    def _compute(self, names: Sequence[str], feeds: Feeds) -> dict[str, Any]:
        with self._lock:
            loaded, variant = None, None  # an import may show that more must be fixed
            while (wanted := self._source.variant_for(feeds)) != variant or not loaded:
                loaded = self._load(variant := wanted)
        context, graph, ports = loaded
        taken = {**graph.inputs, **graph.optional_inputs}
        inputs = {
            name: _as_fed(value, context, taken[name].data_type)
            for name, value in feeds.items()
            if name in taken
        }
        cached = self._caches.intersection(names)
        kept = cached if cached and caches.may_keep(feeds.values()) else ()
        results = graph.compute(inputs, kept, outputs=names)
        for name, value in results.items():
            dtype = np.dtype(ports[name].dtype)
            if name in kept:
                results[name] = KeptArray(context, value, dtype)
            else:
                results[name] = value.astype(dtype, copy=False)
        caches.note_returned(results[name] for name in cached)
        return results
