"""What /metrics reports, and the recent load that /v1/usage reports."""

from collections import defaultdict, deque
from collections.abc import Callable
from statistics import fmean, median
from time import monotonic
from types import SimpleNamespace
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.registry import Collector

_SECONDS = (0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 25, 120)
_CALLS = (1, 2, 4, 8, 16, 32, 64)
LOAD_SECONDS = 10


class _FinishedCall(NamedTuple):
    ended_at: float
    graph_id: str
    seconds: float
    batch_size: int


class RecentLoad:
    """The calls that ended in the last `LOAD_SECONDS`. For the device thread only."""

    def __init__(self) -> None:
        self._calls: deque[_FinishedCall] = deque()

    def add(self, graph_id: str, seconds: float, batch_size: int) -> None:
        self._forget_old()
        self._calls.append(_FinishedCall(monotonic(), graph_id, seconds, batch_size))

    def report(self) -> dict[str, dict[str, float]]:
        """Sum up the calls by stored graph's id. Those of all other graphs are under ""."""
        self._forget_old()
        by_graph = defaultdict(list)
        for call in self._calls:
            by_graph[call.graph_id].append(call)
        return {
            graph_id: {
                "callsPerSecond": len(calls) / LOAD_SECONDS,
                "medianMilliseconds": 1e3 * median(call.seconds for call in calls),
                "meanBatchSize": fmean(call.batch_size for call in calls),
            }
            for graph_id, calls in by_graph.items()
        }

    def _forget_old(self) -> None:
        oldest = monotonic() - LOAD_SECONDS
        while self._calls and self._calls[0].ended_at < oldest:
            self._calls.popleft()


class Metrics:
    def __init__(self) -> None:
        self.load = RecentLoad()
        self.registry = CollectorRegistry()
        self._gauges: dict[str, Gauge] = {}
        ProcessCollector(registry=self.registry)
        self.requests = self._counter("requests", "Finished requests.", "method", "route", "status")
        self.request_seconds = self._histogram("request", "From request to reply.", "route")
        self.queue_seconds = self._histogram("queue", "Each job's wait for the device.")
        self.device_seconds = self._histogram("device", "Each job's time on the device thread.")
        self.compile_seconds = self._histogram("compile", "From checked graph to plan.")
        self.dropped_jobs = self._counter("dropped_jobs", "Jobs whose client had gone.")
        self.dispatches = self._counter("dispatches", "Graphs dispatched by contexts.")
        self._model_calls = self._counter("model_calls", "Finished calls.", "model")
        self._model_seconds = self._histogram("model", "From a call to its results.", "model")
        self.batch_size = Histogram(
            "webnn_batch_size", "Calls that ran together.", registry=self.registry, buckets=_CALLS
        )
        self.cache = self._counter("cache", "Hits, misses and evictions.", "cache", "event")

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        """Report `read()` as webnn_<name>, in place of any earlier gauge of that name."""
        if name not in self._gauges:
            self._gauges[name] = Gauge(f"webnn_{name}", meaning, registry=self.registry)
        self._gauges[name].set_function(read)

    def count_call(self, model: str, seconds: float) -> None:
        self._model_calls.labels(model).inc()
        self._model_seconds.labels(model).observe(seconds)

    def for_guests(self) -> Collector:
        """Leave out models' names, and memory, whose growth tells whether others hold a weight."""
        families = [
            each
            for each in self.registry.collect()
            if not (each.name.endswith("_bytes") or each.name.startswith("webnn_model_"))
        ]
        return SimpleNamespace(collect=lambda: families)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"webnn_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        return Histogram(
            f"webnn_{name}_seconds", meaning, labels, registry=self.registry, buckets=_SECONDS
        )
