"""Graphs onto the device, within the limits. All calls of wgpu are queued through here."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from time import monotonic
from typing import TypeVar

import wgpu

from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.compiler.plan import Plan
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.adapters import choose_adapter, list_adapters
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.precompile import precompile
from webnn_server.app.runtime.program import Program
from webnn_server.app.service.callers import CALLER
from webnn_server.app.service.device_thread import DeviceThread
from webnn_server.app.service.metrics import Metrics
from webnn_server.app.service.quotas import Slots
from webnn_server.app.service.residency import Residency
from webnn_server.app.settings import Limits
from webnn_server.shaders.target import Variants

T = TypeVar("T")
logger = logging.getLogger("webnn")
SOFTWARE_MAX_WORK = 2.5e11
GPU_MAX_WORK = 5e13
_COMPILES_PER_CLIENT = 4
# Dispatches are waited for once they add up to this part of the most work allowed.
_UNAWAITED_PART = 1e-4


class Engine:
    def __init__(
        self,
        adapter: str | None = None,
        variants: Variants | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.metrics = Metrics()
        self.thread = DeviceThread(self.metrics)
        self.device = self.submit(
            lambda: Device(choose_adapter(list_adapters(), adapter), variants)
        ).result()
        self.target = self.device.target
        limits, bindable = limits or Limits(), self.target.max_tensor_bytes
        self.max_tensor_bytes = min(int(limits.max_tensor_bytes or bindable), bindable)
        is_software = self.device.adapter.is_software
        self.max_work = limits.max_work or (SOFTWARE_MAX_WORK if is_software else GPU_MAX_WORK)
        self.limits = limits.model_copy(update={"max_work": self.max_work})
        self.residency = Residency(self.device, self.limits, self.metrics)
        self.slots = Slots(_COMPILES_PER_CLIENT)
        self._unawaited_work = 0
        self.metrics.gauge("pipelines", "Cached pipelines.", lambda: self.device.pipeline_count)
        logger.info("Adapter: %s, with the %s kernels", self.device.adapter, self.target.variants)

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Jobs run one at a time. Callers take turns, and each one's jobs keep their order."""
        return self.thread.submit(job)

    async def run(self, job: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.submit(job))

    def plan(self, graph: Graph) -> Plan:
        """Compile a graph, unless it is past a limit. It is slow: call it from a worker thread."""
        caller, require, started = CALLER.get(), self.limits.require, monotonic()
        require("max_operators", len(graph.nodes), "the graph has {} operators", ("operators",))
        with self.slots.hold():
            plan = compile_graph(graph, self.target, max_values=self.limits.max_primitives)
        caller.seconds["compile"] += monotonic() - started
        self.metrics.compile_seconds.observe(monotonic() - started)
        require("max_work", plan.work, "one compute takes about {} operations")
        require("max_work", plan.setup_work, "folding the constants takes about {} operations")
        for limit in ("max_context_bytes", "max_device_bytes"):
            require(limit, self.bytes_to_load(plan), "the graph needs {} bytes of device memory")
        return plan

    def bytes_to_load(self, plan: Plan) -> int:
        staging = 0 if self.device.shares_host_memory else plan.bytes_of("output")
        return max(plan.load_bytes, plan.resident_bytes + staging)

    def compile_shaders(self, plan: Plan) -> None:
        """One job a shader, so that other callers get their turns meanwhile. It blocks."""
        caller = CALLER.get()
        for kernel in {s.kernel.source: s.kernel for s in plan.setup + plan.steps}.values():
            caller.require_present()
            is_cached = self.device.has_pipeline(kernel)
            self.metrics.cache.labels("pipelines", "hit" if is_cached else "miss").inc()
            if not is_cached:
                self.submit(partial(precompile, self.device, kernel)).result()
        caller.require_present()

    def create_program(self, plan: Plan, graph: Graph) -> Program:
        """For the device thread."""
        self.residency.make_room(self.bytes_to_load(plan))
        return Program(self.device, plan, graph.constants)

    def load(self, graph: Graph, plan: Plan | None = None) -> Program:
        """Compile a graph for repeated use. It blocks, so call it from a worker thread."""
        plan = plan or self.plan(graph)
        self.compile_shaders(plan)
        return self.submit(lambda: self.create_program(plan, graph)).result()

    def compute_once(self, graph: Graph, feeds: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Compile, compute and free. It blocks, so call it from a worker thread."""
        plan = self.plan(graph)
        self.compile_shaders(plan)

        def job() -> dict[str, Tensor]:
            program = self.create_program(plan, graph)
            try:
                return program.compute(feeds)
            finally:
                program.destroy()

        return self.submit(job).result()

    def dispatch(
        self,
        program: Program,
        inputs: Mapping[str, wgpu.GPUBuffer],
        outputs: Mapping[str, wgpu.GPUBuffer],
    ) -> None:
        """For the device thread. It waits for all but slight work, which would otherwise pile up
        in the driver, out of the fair queue's reach and against the next job's deadline."""
        program.dispatch(inputs, outputs)
        self.metrics.dispatches.inc()
        self._unawaited_work += program.plan.work + 10_000 * len(program.plan.steps)
        if self._unawaited_work > self.max_work * _UNAWAITED_PART:
            self.device.wait()
            self._unawaited_work = 0

    def close(self) -> None:
        self.thread.close()
