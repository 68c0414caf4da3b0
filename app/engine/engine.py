"""Graphs onto the device, within the limits. All calls of wgpu are queued through here."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from time import monotonic
from typing import TypeVar

from webnn_server.app.compiler.compile import compile_graph
from webnn_server.app.compiler.plan import Plan
from webnn_server.app.compiler.plans import Plans
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.computation import Computation
from webnn_server.app.engine.device_thread import DeviceThread
from webnn_server.app.engine.metrics import Metrics
from webnn_server.app.engine.quotas import Slots
from webnn_server.app.engine.residency import Residency
from webnn_server.app.graph.inference import spell_sizes
from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.adapters import choose_adapter, list_adapters
from webnn_server.app.runtime.bindings import Buffers
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.precompile import precompile
from webnn_server.app.runtime.program import Program, Tensors
from webnn_server.app.runtime.scratch import IDLE_SECONDS
from webnn_server.app.settings import Limits
from webnn_server.app.tuning.cache import TuningCache
from webnn_server.ops.sizes import Sizes
from webnn_server.shaders.target import Variants

T = TypeVar("T")
logger = logging.getLogger("webnn")
SOFTWARE_MAX_WORK = 1e13
GPU_MAX_WORK = 1e15
_COMPILES_PER_CLIENT = 4
# Dispatches are waited for once they add up to this part of the most work allowed.
_UNAWAITED_PART = 1e-4


class Engine:
    def __init__(
        self,
        adapter: str | None = None,
        variants: Variants | None = None,
        limits: Limits | None = None,
        tuning: Path | None = None,
    ) -> None:
        """`tuning` is the folder of what `tune` has found. Without it, the defaults hold."""
        self.metrics = Metrics()
        self.thread = DeviceThread(self.metrics)
        limits = limits or Limits()
        self.device = self.submit(
            lambda: Device(choose_adapter(list_adapters(), adapter), variants, limits.max_pipelines)
        ).result()
        self.target = self.device.target
        if tuning:
            tuned = TuningCache(tuning, self.device.adapter, self.target.variants).load()
            self.target = replace(self.target, tuned=tuned)
        bindable = self.target.max_tensor_bytes
        self.max_tensor_bytes = min(int(limits.max_tensor_bytes or bindable), bindable)
        is_software = self.device.adapter.is_software
        self.max_work = limits.max_work or (SOFTWARE_MAX_WORK if is_software else GPU_MAX_WORK)
        self.limits = limits.model_copy(update={"max_work": self.max_work})
        self.residency = Residency(self.device, self.thread, self.limits, self.metrics)
        self.slots = Slots(_COMPILES_PER_CLIENT)
        self._unawaited_work = 0
        self.metrics.gauge("pipelines", "Cached pipelines.", self.device.pipelines.__len__)
        kernels = f"{self.target.variants} kernels{', tuned' if self.target.tuned else ''}"
        logger.info("Adapter: %s, with the %s", self.device.adapter, kernels)

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Jobs run one at a time, but long ones pause. Each caller's jobs keep their order."""
        return self.thread.submit(job)

    async def run(self, job: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.submit(job))

    def check_length(self, graph: Graph) -> None:
        count, path = len(graph.nodes), ("operators",)
        self.limits.require("max_operators", count, "the graph has {} operators", path)

    def plan(self, graph: Graph, sizes: Sizes | None = None) -> Plan:
        """Compile a graph, unless it is past a limit. It is slow: call it from a worker thread."""
        caller, started = CALLER.get(), monotonic()
        self.check_length(graph)
        with self.slots.hold():
            plan = compile_graph(
                graph,
                self.target,
                sizes,
                max_values=self.limits.max_primitives,
                max_tensor_bytes=self.max_tensor_bytes,
                check_wanted=caller.require_present,
            )
        caller.seconds["compile"] += monotonic() - started
        self.metrics.compile_seconds.observe(monotonic() - started)
        work = sum(step.work for step in plan.setup)
        self.limits.require("max_work", work, "folding the constants takes about {} operations")
        self.limits.require("max_pipelines", len(plan.shaders), "the graph needs {} shaders")
        self._require_bytes(plan.bytes_to_make(plan.sizes_by_role["constant"].keys()))
        return self._admitted(plan)

    def add_plan(self, plans: Plans, graph: Graph, sizes: Sizes) -> Plan:
        """Compile one more, with its shaders. It blocks."""
        plan = self.plan(graph, sizes)
        self.compile_shaders(plan)
        plans.add(plan)
        return plan

    def find_plan(self, plans: Plans, sizes: Sizes) -> Plan | None:
        """One that is compiled already, unless these sizes are past a limit. It is quick."""
        plan = plans.find(sizes)
        return self._admitted(plan) if plan and sizes else plan

    def _admitted(self, plan: Plan) -> Plan:
        call = spell_sizes(plan.evaluate.sizes)
        self.limits.require("max_work", plan.work, f"one compute{call} takes about {{}} operations")
        self.limits.require(
            "max_primitives", plan.dispatches, f"one compute{call} runs {{}} kernels"
        )
        staging = 0 if self.device.shares_host_memory else plan.bytes_of("output")
        self._require_bytes(
            plan.bytes_of("constant", "intermediate", "input", "output") + staging, call
        )
        return plan

    def _require_bytes(self, size: int, call: str = "") -> None:
        for limit in ("max_context_bytes", "max_device_bytes"):
            self.limits.require(limit, size, f"the graph{call} needs {{}} bytes of device memory")

    def compile_shaders(self, plan: Plan) -> None:
        """One job a shader, so that other callers get their turns meanwhile. It blocks."""
        caller, missing = CALLER.get(), self.device.pipelines.missing(plan.shaders)
        self.metrics.cache.labels("pipelines", "hit").inc(len(plan.shaders) - len(missing))
        for kernel, following in zip_longest(missing, missing[1:]):
            caller.require_present()
            self.metrics.cache.labels("pipelines", "miss").inc()
            self.submit(partial(precompile, self.device, kernel, following)).result()
        caller.require_present()

    def has_shaders(self, plan: Plan) -> bool:
        """A job would compile any that have given way itself, holding up everyone else."""
        return not self.device.pipelines.missing(plan.shaders)

    def run_once(self, graph: Graph, plan: Plan, action: Callable[[Program], T]) -> T:
        """Load, act and keep nothing. It blocks, so call it from a worker thread."""
        self.compile_shaders(plan)
        client = CALLER.get().client

        def job() -> T:
            program = self.residency.new_program()
            try:
                program.load(plan, graph.constants, client, keep=False)
                return action(program)
            finally:
                program.destroy()

        return self.submit(job).result()

    def call_once(
        self, graph: Graph, call: Computation, admit: Callable[[Plan], None] = lambda plan: None
    ) -> Computation:
        """`admit` may refuse the plan that gives the outputs."""
        with call:
            while not call.is_done:
                plan = self.plan(graph, call.sizes)
                if not plan.cut:
                    admit(plan)
                self.run_once(graph, plan, partial(call.advance, plan))
        return call

    def compute_once(self, graph: Graph, feeds: Tensors) -> dict[str, Tensor]:
        return self.call_once(graph, Computation.of(self, graph, feeds)).results

    def dispatch(self, program: Program, plan: Plan, feeds: Tensors, ports: Buffers) -> None:
        """For the device thread. It waits for all but slight work, which would otherwise pile up
        in the driver, out of the fair queue's reach and against the next job's deadline."""
        program.run(plan, feeds, ports)
        self.metrics.dispatches.inc()
        self._unawaited_work += plan.work
        if self._unawaited_work > self.max_work * _UNAWAITED_PART:
            self.device.wait()
            self._unawaited_work = 0

    def free_idle_scratch(self) -> None:
        scratch = self.residency.scratch
        if scratch.total_bytes and monotonic() - scratch.oldest_use > IDLE_SECONDS:
            scratch.oldest_use = monotonic()  # or it would be queued again and again
            self.submit(scratch.forget_idle)
            self.submit(self.device.wait)  # the driver gives memory back only when polled

    def close(self) -> None:
        self.thread.close()
