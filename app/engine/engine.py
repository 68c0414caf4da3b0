"""The engine: one device, and the parts that turn models and calls into work for it."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import Context
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from webnn_server.app.compiler.plan import Plan, Step
from webnn_server.app.engine.call import Call
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.headroom import Headroom
from webnn_server.app.engine.metrics import Metrics
from webnn_server.app.engine.model import Model
from webnn_server.app.engine.planner import Planner
from webnn_server.app.engine.residency import Residency
from webnn_server.app.engine.runner import Runner
from webnn_server.app.engine.scheduler import Scheduler
from webnn_server.app.engine.tuning_cache import TuningCache
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.adapters import choose_adapter, list_adapters
from webnn_server.app.runtime.device import Device
from webnn_server.app.settings import Limits
from webnn_server.ops.sizes import Sizes
from webnn_server.shaders.target import Target, Variants

T = TypeVar("T")
logger = logging.getLogger("webnn")


class Engine:
    """Any thread but the device's may use it. The methods that return no future block."""

    def __init__(
        self,
        adapter: str | None = None,
        variants: Variants | None = None,
        limits: Limits | None = None,
        tuning: Path | None = None,
        deadline: float | None = None,
    ) -> None:
        """`tuning` is the folder of what `tune` has found. Without it, the defaults hold."""
        limits, self.metrics = limits or Limits(), Metrics()
        self.scheduler = Scheduler(self.metrics, deadline, limits.max_batch)
        self.device = device = self.submit(
            lambda: Device(choose_adapter(list_adapters(), adapter), variants, limits.max_pipelines)
        ).result()
        target = device.target
        if tuning:
            tuned = TuningCache(tuning, device.adapter, target.variants).load()
            target = replace(target, tuned=tuned)
        self.limits = limits.for_adapter(device.adapter.kind)
        self.headroom = headroom = Headroom(limits.max_memory_bytes)
        stages = not device.shares_host_memory
        self.planner = Planner(target, self.limits, headroom, self.metrics, stages_outputs=stages)
        self.max_tensor_bytes = self.planner.max_tensor_bytes
        self.residency = Residency(device, self.limits, headroom, self.metrics)
        self.runner = Runner(device, self.planner, self.residency, self.scheduler, self.metrics)
        self.metrics.gauge("pipelines", "Cached pipelines.", device.pipelines.__len__)
        kernels = f"{target.variants} kernels{', tuned' if target.tuned else ''}"
        logger.info("Adapter: %s, with the %s", device.adapter, kernels)

    @property
    def target(self) -> Target:
        return self.planner.target

    @target.setter
    def target(self, target: Target) -> None:
        self.planner.target = target

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Queue a short function for the device thread."""
        return self.scheduler.submit(work)

    def new_model(self, graph: Graph) -> Model:
        """Wrap a graph as a model of the present caller's own."""
        return Model(graph, self.residency.new_program(), CALLER.get().owner)

    def hold(self, graph: Graph) -> Model:
        """Create a model that stays on the device, once loaded, until `release`."""
        model = self.new_model(graph)
        model.holders.add(self)
        return model

    def release(self, model: Model, holder: Hashable = None) -> Future[None]:
        """End a hold on a model, by default that of `hold`. The last one unloads it."""
        return Context().run(self.submit, lambda: self.runner.release(model, holder or self))

    @contextmanager
    def holding(self, graph: Graph) -> Iterator[Model]:
        """Give a model that stays on the device for the length of a `with` block."""
        model = self.hold(graph)
        try:
            yield model
        finally:
            self.release(model).result()

    def start(self, call: Call) -> Future[Call]:
        may_batch = call.model.may_batch and not call.is_profiled
        return self.scheduler.start(self.runner.run(call), call.model if may_batch else None)

    async def run(self, call: Call) -> Call:
        return await asyncio.wrap_future(self.start(call))

    def plan(self, graph: Graph, sizes: Sizes | None = None) -> Plan:
        """Compile a graph within the limits, and keep nothing."""
        return self.planner.compile(graph, sizes)

    def prepare(self, model: Model, sizes: Sizes) -> Plan:
        """Compile and load what a call at these sizes needs."""
        return self.scheduler.start(self.runner.prepare(model, sizes)).result()

    def compute(self, model: Model, feeds: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return self.start(Call.from_feeds(model, feeds)).result().results

    def compute_once(self, graph: Graph, feeds: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Compile and run a graph, and keep nothing."""
        return self.compute(self.new_model(graph), feeds)

    def profile(self, model: Model, feeds: Mapping[str, Tensor]) -> list[tuple[Step, float]]:
        """Run a model, and return each step with its milliseconds."""
        parts = self.start(Call.from_feeds(model, feeds, is_profiled=True)).result().parts
        return [each for plan, times in parts for each in zip(plan.steps, times, strict=True)]

    def free_idle_scratch(self) -> None:
        """Queue the freeing of scratch that has lain unused. Call it every so often."""

        def free() -> None:
            self.residency.scratch.forget_idle()
            self.device.wait()  # the driver gives memory back only when polled

        if self.residency.scratch.is_due_for_sweep():
            self.submit(free)

    def close(self) -> None:
        self.scheduler.close()
