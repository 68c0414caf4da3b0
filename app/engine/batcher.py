"""Running the waiting calls of one model together. For the device thread only.

A call joins a batch only if others are waiting already, and only if the plans for that are loaded.
Otherwise it runs alone while they are compiled, so nobody waits for company or for a compile.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from time import monotonic

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.compiler.sharing import BatchSplit
from webnn_server.app.engine.call import Call
from webnn_server.app.engine.metrics import Metrics
from webnn_server.app.engine.model import Batching, Model
from webnn_server.app.engine.planner import Planner
from webnn_server.app.engine.residency import Residency
from webnn_server.app.engine.scheduler import Job, Scheduler
from webnn_server.app.errors import ServiceError
from webnn_server.app.runtime.batch import DeadlockError, interleave
from webnn_server.app.runtime.bindings import Buffers
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.execution import Data, execute
from webnn_server.app.runtime.slices import Slices, SubmitSlicer
from webnn_server.ops.sizes import Sizes

logger = logging.getLogger("webnn")
_FEW_ROWS = 8
_MOST_SHARED_GRAPHS = 4  # of one model. A prompt and a token may need different ones.
_MOST_KEPT_LANES = 64
_RETRY_SECONDS = 30  # after a plan for batching could not be made
# Compiles and loads a model's helper for some sizes, on behalf of that model.
Prepare = Callable[[Model, Model, Sizes], Slices[None]]


@dataclass(eq=False)
class _Member:
    """A call that has joined a batch."""

    call: Call
    job: Job
    plan: Plan  # of its own part
    split: BatchSplit
    work: int  # of the whole call
    is_light: bool
    ports: Buffers
    wanted: Collection[int]
    done: Future[Data | None] = field(default_factory=Future)  # None if it must run alone

    def sizes(self, expressions: Mapping[str, int]) -> dict[str, int]:
        return {name: self.plan.evaluate(size) for name, size in expressions.items()}


def _is_light(model: Model, plan: Plan) -> bool:
    """Tell whether a call has so few rows that it adds little to a batch, as a token does."""
    return plan.multiplications <= _FEW_ROWS * model.weight_count


def _renumbering(plan: Plan, part: Plan) -> dict[int, int]:
    """Map the buffers of a plan's ports to those of the same ports in its member's part."""
    numbers = {port.buffer: part.inputs[name].buffer for name, port in plan.inputs.items()}
    for name, port in plan.outputs.items():
        numbers[port.buffer] = part.outputs[name].buffer
        if port.count_buffer is not None:
            numbers[port.count_buffer] = part.outputs[name].count_buffer or 0
    return numbers


class Batcher:
    def __init__(
        self,
        device: Device,
        planner: Planner,
        residency: Residency,
        scheduler: Scheduler,
        metrics: Metrics,
        prepare: Prepare,
    ) -> None:
        self._device, self._planner, self._residency = device, planner, residency
        self._scheduler, self._metrics, self._prepare = scheduler, metrics, prepare
        self._forming: dict[Model, list[_Member]] = {}

    def run(
        self, call: Call, plan: Plan, ports: Buffers, wanted: Collection[int]
    ) -> Slices[Data | None]:
        """Run a call's plan in a batch, and return what it reads back, or None to run it alone."""
        scheduler, job, model = self._scheduler, self._scheduler.running, call.model
        while job.group and (scheduler.has_peers or model in self._forming):
            if not (part := self._member_plan(call, plan)) or not part.split:
                break
            numbers = _renumbering(plan, part)
            own_ports = {numbers[number]: buffer for number, buffer in ports.items()}
            own_wanted = [numbers[number] for number in wanted]
            member = _Member(
                call,
                job,
                part,
                part.split,
                plan.work,
                _is_light(model, plan),
                own_ports,
                own_wanted,
            )
            if self._admit(member):
                job.group = None
                with self._batching(model).member.program.using(part):
                    yield member.done
                if (data := member.done.result()) is None:
                    return None
                part.check_verdict(data)
                return {number: data[numbers[number]] for number in wanted}
            yield None  # the batch is full, so wait for the next
        job.group = None
        if job.is_out_of_turn:
            yield None
        return None

    def _batching(self, model: Model) -> Batching:
        if not model.batching:
            graph = replace(model.graph, is_batch_member=True)
            member = Model(graph, self._residency.new_program(), model.owner)
            model.batching = Batching(member, SubmitSlicer(self._device))
        return model.batching

    def _member_plan(self, call: Call, plan: Plan) -> Plan | None:
        """Return the plan for a call's own part, if that is loaded and would hold up nobody.

        A long call may join only if it has few rows, and what it cannot share is short.
        """
        model = call.model
        most = model.program.most_in_one_submit(plan)
        is_long = plan.work > most
        if is_long and not _is_light(model, plan):
            return None
        part = self._loaded_plan(model, self._batching(model).member, call.sizes)
        if part and is_long and part.work > most:
            return None
        # The call's buffers were placed for `plan`, so the same caches must grow in place.
        return part if part and part.appended_outputs == plan.appended_outputs else None

    def _loaded_plan(self, model: Model, helper: Model, sizes: Sizes) -> Plan | None:
        """Return a helper's plan if it can run at once. Otherwise start preparing it."""
        plan, batching = helper.plans.find(sizes), self._batching(model)
        if plan and helper is batching.member and not plan.split:
            return None  # there is nothing to share
        if plan and plan in helper.program and not self._device.pipelines.missing(plan.shaders):
            self._residency.mark_used(helper.program, is_listed=False)
            return plan
        if not batching.is_preparing and monotonic() > batching.retry_at:
            batching.is_preparing = True
            self._scheduler.start_detached(self._prepare_helper(model, helper, sizes))
        return None

    def _prepare_helper(self, model: Model, helper: Model, sizes: Sizes) -> Slices[None]:
        batching = self._batching(model)
        try:
            yield from self._prepare(model, helper, sizes)
        except Exception as error:  # the calls still run alone
            batching.retry_at = monotonic() + _RETRY_SECONDS
            logger.info("No batch: %s", error, exc_info=not isinstance(error, ServiceError))
        finally:
            batching.is_preparing = False

    def _admit(self, member: _Member) -> bool:
        """Add a call to its model's next batch, unless that would take over two slices."""
        model = member.call.model
        if model not in self._forming:
            self._forming[model] = []
            self._scheduler.start_detached(self._run_batches(model), is_urgent=True)
        members, most = self._forming[model], 2 * self._batching(model).slicer.most_in_one_submit
        fits = (
            member.is_light or len(members) < 2 or sum(x.work for x in (member, *members)) <= most
        )
        if fits := fits and len(members) < self._scheduler.max_group:
            members.append(member)
        return fits

    def _run_batches(self, model: Model) -> Slices[None]:
        """Run the calls that have joined: one batch for each kind that can share a graph."""
        joined, kinds = self._forming.pop(model), defaultdict[Hashable, list[_Member]](list)
        try:
            for member in joined:
                kinds[member.split.key, *member.sizes(member.split.extents).values()].append(member)
            for members in kinds.values():
                try:
                    yield from self._run_batch(model, members)
                except DeadlockError:
                    self._batching(model).shared[members[0].split.key] = None
                except ServiceError:  # such as too little memory for them all at once
                    pass
                _dismiss(members)
        finally:
            _dismiss(joined)

    def _shared_plan(self, model: Model, members: list[_Member]) -> tuple[Model, Plan] | None:
        """Find the shared plan for as many members as have one ready, and dismiss the others."""
        shared, split = self._batching(model).shared, members[0].split
        if split.key not in shared and len(shared) < _MOST_SHARED_GRAPHS:
            shared[split.key] = Model(split.shared, self._residency.new_program(), model.owner)
        helper, rows = shared.get(split.key), [x.sizes(x.split.rows) for x in members]
        while helper and len(members) > 1:
            sizes = {name: sum(each[name] for each in rows) for name in split.rows}
            plan = self._loaded_plan(model, helper, sizes | members[0].sizes(split.extents))
            if plan and self._planner.admits(plan):
                return helper, plan
            rows.pop()
            _dismiss([members.pop()])
        return None

    def _run_batch(self, model: Model, members: list[_Member]) -> Slices[None]:
        if not (found := self._shared_plan(model, members)):
            return
        (helper, plan), batching = found, self._batching(model)
        program, scratch = batching.member.program, self._residency.scratch
        with ExitStack() as stack:
            stack.enter_context(helper.program.using(plan))
            stack.callback(self._scheduler.share_time, {x.job: x.work for x in members})
            shared = helper.program.new_run(plan, {}, {}, ())
            runs = [
                program.new_run(x.plan, x.call.feeds, x.ports, x.wanted, lane)
                for x, lane in zip(members, _lanes(batching, members), strict=True)
            ]
            _, *results = yield from execute(
                self._device,
                scratch,
                program,
                batching.slicer,
                [shared, *runs],
                lambda: interleave(shared, runs),
            )
        self._metrics.batch_size.observe(len(members))
        for member, data in zip(members, results, strict=True):
            member.call.batch_size = len(members)
            member.job.is_urgent = True  # it has only its reply left to make
            member.done.set_result(data)


def _dismiss(members: list[_Member]) -> None:
    """Send those that have no result yet back to the queue, to run alone."""
    for member in members:
        if not member.done.done():
            member.done.set_result(None)


def _lanes(batching: Batching, members: list[_Member]) -> list[int]:
    """Number the members from 1. A context keeps its lane, whose bind groups hold its tensors."""
    kept, lanes = batching.lanes, dict[_Member, int]()
    for member in members:
        if member.ports and (lane := kept.get(member.job.caller)) and lane not in lanes.values():
            lanes[member] = lane
    for member in members:
        if member not in lanes:
            free = set(range(1, _MOST_KEPT_LANES + len(members))) - set(lanes.values())
            unclaimed = free - set(kept.values()) if member.ports else free
            lanes[member] = min(unclaimed or free)
            if member.ports:
                kept[member.job.caller] = lanes[member]
    return [lanes[member] for member in members]
