"""Running a call: the only code that takes a model from its graph to its results.

Every method is a job's slices, or is called from them, and so is for the device thread only.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import zip_longest
from time import monotonic

import wgpu

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.engine.batcher import Batcher
from webnn_server.app.engine.call import Call
from webnn_server.app.engine.early_shaders import EarlyShaders
from webnn_server.app.engine.loops import Held, Loops
from webnn_server.app.engine.metrics import Metrics
from webnn_server.app.engine.model import Model, StoredModel
from webnn_server.app.engine.planner import Planner
from webnn_server.app.engine.residency import Residency
from webnn_server.app.engine.scheduler import Scheduler
from webnn_server.app.graph.feeds import sizes_read
from webnn_server.app.graph.iterations import operands_on_host
from webnn_server.app.graph.model import Cut, Graph
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.execution import Data, count_in, tensor_in
from webnn_server.app.runtime.precompile import precompile
from webnn_server.app.runtime.slices import Slices
from webnn_server.app.store.files import evict_pages
from webnn_server.ops.sizes import Sizes

Carried = dict[str, wgpu.GPUBuffer]  # the operands that earlier parts of a call left for later ones


def _buffers_of(plan: Plan, outputs: Iterable[str]) -> list[int]:
    """List the buffers that hold these outputs, and the lengths of those that are counted."""
    ports = [plan.outputs[name] for name in outputs]
    return [n for port in ports for n in (port.buffer, port.count_buffer) if n is not None]


class Runner:
    def __init__(
        self,
        device: Device,
        planner: Planner,
        residency: Residency,
        scheduler: Scheduler,
        metrics: Metrics,
    ) -> None:
        self._device, self._planner, self._residency = device, planner, residency
        self._scheduler, self._metrics = scheduler, metrics
        self._graph_hits = metrics.cache.labels("graphs", "hit")
        self._batcher = Batcher(
            device, planner, residency, scheduler, metrics, self._prepare_helper
        )
        self._loops = Loops(device, planner, residency, self._run_parts)

    def run(self, call: Call) -> Slices[Call]:
        """Run a call part by part. Only a graph whose sizes depend on data has several parts."""
        with self._holding(call.model, call):
            yield from self._run_parts(call)
        seconds = monotonic() - call.created_at
        graph_id = call.model.id if isinstance(call.model, StoredModel) else ""
        self._metrics.count_call(call.name, seconds)
        self._metrics.load.add(graph_id, seconds, call.batch_size)
        return call

    def prepare(
        self, model: Model, sizes: Sizes, admit: Callable[[Plan], None] | None = None
    ) -> Slices[Plan]:
        """Put a model on the device for these sizes, ahead of a call."""
        with self._holding(model, object()):
            plan = yield from self._find_plan(model, sizes, admit)
            with model.program.using(plan):
                yield from self._make_ready(model, plan, keep_weights=True)
        return plan

    def compile(self, model: Model, sizes: Sizes) -> Slices[None]:
        """Compile a plan and its shaders, and load nothing."""
        yield from self._compile_shaders((yield from self._find_plan(model, sizes)))

    def release(self, model: Model, holder: Hashable) -> None:
        """End one hold on a model, and unload it if that was the last."""
        model.holders.discard(holder)
        if not model.holders:
            for each in model, *model.helpers:
                self._residency.unload(each.program)

    def _prepare_helper(self, model: Model, helper: Model, sizes: Sizes) -> Slices[None]:
        helper.holders.add(self)  # for good: it is unloaded with its model
        with self._holding(model, helper):
            yield from self.prepare(helper, sizes)
            self._residency.mark_used(helper.program, is_listed=False)
            if isinstance(model, StoredModel):
                evict_pages(model.bundle)

    def _find_plan(
        self, model: Model, sizes: Sizes, admit: Callable[[Plan], None] | None = None
    ) -> Slices[Plan]:
        """Return the model's plan for these sizes, which a worker thread compiles if need be."""
        if not (plan := model.plans.find(sizes)):
            return (yield from model.planning.holding(self._add_plan(model, sizes, admit)))
        if admit:
            admit(plan)
        return plan

    def _compile_shaders(self, plan: Plan) -> Slices[None]:
        """Compile the plan's missing shaders, one in each slice."""
        missing = self._device.pipelines.missing(plan.shaders)
        self._metrics.cache.labels("pipelines", "hit").inc(len(plan.shaders) - len(missing))
        for kernel, following in zip_longest(missing, missing[1:]):
            self._metrics.cache.labels("pipelines", "miss").inc()
            precompile(self._device, kernel, following)
            yield None

    @contextmanager
    def _holding(self, model: Model, holder: Hashable) -> Iterator[None]:
        model.holders.add(holder)
        try:
            yield
        finally:
            self.release(model, holder)

    def _add_plan(
        self, model: Model, sizes: Sizes, admit: Callable[[Plan], None] | None
    ) -> Slices[Plan]:
        known = model.plans.find(sizes)  # the job that had the lock may have compiled it
        plan = known or (yield from self._compile_plan(model.graph, sizes))
        if admit:
            admit(plan)
        model.plans.add(plan)
        if isinstance(model, StoredModel) and not known:
            self._scheduler.in_background(lambda: model.on_new_plan(model))
        return plan

    def _compile_plan(self, graph: Graph, sizes: Sizes) -> Slices[Plan]:
        """Have a worker thread compile a plan, and meanwhile compile the shaders that it writes."""
        early = EarlyShaders(self._planner.early_shaders_allowed(graph))
        planning = self._scheduler.in_background(
            lambda: self._planner.compile(graph, sizes, early.offer)
        )
        planning.add_done_callback(lambda _: early.close())
        for arrival in early.arrivals:
            yield arrival
            if planning.done() or not (kernel := arrival.result()):
                break
            if self._device.pipelines.missing([kernel]):
                self._metrics.cache.labels("pipelines", "miss").inc()
                precompile(self._device, kernel)
        yield planning
        return planning.result()

    def _make_ready(self, model: Model, plan: Plan, *, keep_weights: bool) -> Slices[None]:
        """Compile the plan's shaders and load its weights, unless they are on the device."""
        if plan in model.program and not self._device.pipelines.missing(plan.shaders):
            self._graph_hits.inc(isinstance(model, StoredModel))
        else:
            yield from model.loading.holding(self._load(model, plan, keep_weights))
        if isinstance(model, StoredModel):
            self._residency.mark_used(model.program)

    def _load(self, model: Model, plan: Plan, keep_weights: bool) -> Slices[None]:
        yield from self._compile_shaders(plan)
        if plan not in model.program:
            yield from model.program.load(plan, model.graph.constants, model.owner, keep_weights)
            model.program.unload(but=model.plans)
            if isinstance(model, StoredModel):
                self._metrics.cache.labels("graphs", "miss").inc()
                evict_pages(model.bundle)

    def _run_parts(self, call: Call) -> Slices[None]:
        carried: Carried = {}
        try:
            while (yield from self._run_part(call, carried)):
                pass
        finally:
            self._free(carried)

    def _run_part(self, call: Call, carried: Carried) -> Slices[bool]:
        """Run the call's next part, and tell whether another follows."""
        model = call.model
        plan = yield from self._find_plan(model, call.sizes, call.admit_plan)
        if call.sizes or call.spent.work:  # otherwise the compile has checked all there is to check
            self._planner.admit(plan, call.spent.work, call.spent.dispatches)
        if call.admit_reply and not plan.cut:
            call.admit_reply({name: plan.results[name] for name in call.fetched})
        with model.program.using(plan):
            # A model that only this call holds is for one use, and so are its weights.
            yield from self._make_ready(model, plan, keep_weights=len(model.holders) > 1)
            if plan.cut:
                yield from self._run_to_cut(call, plan, plan.cut, carried)
            else:
                yield from self._run_to_outputs(call, plan, carried)
        return plan.cut is not None

    def _run_to_outputs(self, call: Call, plan: Plan, carried: Carried) -> Slices[None]:
        placed = (yield from call.place_outputs(plan)) if call.place_outputs else {}
        outputs = {name: tensor.buffer for name, tensor in placed.items()}
        data = yield from self._execute(
            call, plan, carried, outputs, _buffers_of(plan, call.fetched)
        )
        call.results = {name: tensor_in(data, plan, name) for name in call.fetched}

    def _run_to_cut(self, call: Call, plan: Plan, cut: Cut, carried: Carried) -> Slices[None]:
        """Read back the values that the rest of the graph needs as sizes, and run its loops."""
        for_loops = {name for loop in cut.loops for name in operands_on_host(loop)}
        fetched = cut.readings.keys() | for_loops
        ports = plan.outputs.items()
        sizes = {name: plan.sizes[x.buffer] for name, x in ports if name not in fetched}
        yield from self._residency.make_room(sum(sizes.values()))
        outputs: Carried = {}
        try:
            for name, size in sizes.items():
                outputs[name] = self._device.create_buffer(size)
            counters = [plan.outputs[name].count_buffer or 0 for name in cut.counts]
            wanted = [*_buffers_of(plan, fetched), *counters]
            data = yield from self._execute(call, plan, carried, outputs, wanted)
            read = {name: tensor_in(data, plan, name) for name in fetched}
            counts = {count: count_in(data, plan, name) for name, count in cut.counts.items()}
            call.sizes = {**plan.evaluate.sizes, **sizes_read(cut.readings, read), **counts}
            call.feeds = {**call.feeds, **read}
            given = {name: Held(x, plan.results[name]) for name, x in outputs.items()} | read
            for loop in cut.loops:
                yield from self._loops.run(call, loop, given, carried)
            carried |= {name: outputs.pop(name) for name in outputs.keys() - carried.keys()}
        finally:
            self._free(outputs)
        self._free(carried, but=cut.held)

    def _execute(
        self,
        call: Call,
        plan: Plan,
        carried: Carried,
        outputs: Mapping[str, wgpu.GPUBuffer],
        wanted: list[int],
    ) -> Slices[Data]:
        inputs = {name: tensor.buffer for name, tensor in call.inputs.items()} | carried
        ports = {x.buffer: inputs[name] for name, x in plan.inputs.items() if name in inputs}
        ports |= {plan.outputs[name].buffer: buffer for name, buffer in outputs.items()}
        times = [0.0] * len(plan.steps) if call.is_profiled else None
        if (data := (yield from self._batcher.run(call, plan, ports, wanted))) is None:
            self._metrics.batch_size.observe(1)
            data = yield from call.model.program.run(plan, call.feeds, ports, wanted, times)
        call.spent.add(plan)
        call.parts.append((plan, times or []))
        return data

    def _free(self, carried: Carried, but: frozenset[str] = frozenset()) -> None:
        for name in carried.keys() - but:
            self._device.destroy_buffer(carried.pop(name))
