"""Runs a graph's loops, with a call of the body for each iteration. For the device thread only."""

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import wgpu

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.engine.call import Call, DeviceTensors
from webnn_server.app.engine.model import Model
from webnn_server.app.engine.planner import Planner
from webnn_server.app.engine.residency import Residency
from webnn_server.app.graph.feeds import sizes_from_shapes, sizes_read
from webnn_server.app.graph.iterations import Iterations, results_on_host
from webnn_server.app.graph.model import Loop
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.bindings import submit
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.native import Copy
from webnn_server.app.runtime.slices import Slices
from webnn_server.app.runtime.tensor_buffer import device_bytes
from webnn_server.ops.tensor import Descriptor

# What an iteration is charged beside its kernels, since it takes time even if they do nothing.
ITERATION_WORK = 10_000


class Held(NamedTuple):
    """A tensor at the start of a device buffer."""

    buffer: wgpu.GPUBuffer
    descriptor: Descriptor


Operand = Held | Tensor


class _Buffers:
    """The buffers of one run of a loop. Each is used again and again, and grows when it must."""

    def __init__(self, device: Device, planner: Planner, residency: Residency) -> None:
        self._device, self._planner, self._residency = device, planner, residency
        self.by_key: dict[Hashable, wgpu.GPUBuffer] = {}

    def reserve(self, key: Hashable, described: Descriptor, kept_bytes: int = 0) -> Slices[Held]:
        """Return a buffer with room for a tensor. Its first `kept_bytes` stay as they were."""
        old, size = self.by_key.get(key), device_bytes(described)
        if not old or old.size < size:
            if old:  # doubling keeps the copies of a growing result linear
                size = max(size, min(2 * old.size, self._planner.max_tensor_bytes // 16 * 16))
            self._planner.require_bytes(size + sum(x.size for x in self.by_key.values()))
            yield from self._residency.make_room(size)
            self.by_key[key] = self._device.create_buffer(size)
            if old:
                self._copy(old, self.by_key[key], 0, kept_bytes)
                self._device.destroy_buffer(old)
        return Held(self.by_key[key], described)

    def append(self, key: Hashable, joined: Descriptor, last: Operand) -> Slices[None]:
        """Write the last bytes of a tensor, whose earlier ones are in its buffer already."""
        size = device_bytes(joined) if joined == last.descriptor else last.descriptor.byte_length
        offset = joined.byte_length - last.descriptor.byte_length
        target = (yield from self.reserve(key, joined, offset)).buffer
        if isinstance(last, Tensor):
            self._device.write(target, last.to_bytes(), offset)
        else:
            self._copy(last.buffer, target, offset, size)

    def _copy(self, source: wgpu.GPUBuffer, target: wgpu.GPUBuffer, at: int, size: int) -> None:
        if size:
            submit(self._device, [Copy(source, 0, target, at, size)])

    def free(self) -> None:
        while self.by_key:
            self._device.destroy_buffer(self.by_key.popitem()[1])


def _add_to_profile(call: Call, parts: list[tuple[Plan, list[float]]]) -> None:
    """Add an iteration's times to those of the same plans, so that each kernel is listed once."""
    totals = {plan.trace: times for plan, times in call.parts}
    for plan, times in parts:
        if (total := totals.get(plan.trace)) is None:
            call.parts.append((plan, times))
        else:
            total[:] = map(sum, zip(total, times, strict=True))


class Loops:
    """Runs loops between two parts of a call. `run_parts` runs one call of a body."""

    def __init__(
        self,
        device: Device,
        planner: Planner,
        residency: Residency,
        run_parts: Callable[[Call], Slices[None]],
    ) -> None:
        self._device, self._planner, self._residency = device, planner, residency
        self._run_parts = run_parts

    def run(
        self,
        call: Call,
        loop: Loop,
        given: Mapping[str, Operand],
        carried: dict[str, wgpu.GPUBuffer],
    ) -> Slices[None]:
        """Run a loop. Add its results to `carried`, and their sizes to the call's."""
        run = Iterations(loop, given, self._planner.max_tensor_bytes)
        body, spent = self._body(call.model, loop), call.spent
        if run.goes_on and not loop.end.listed("condition"):  # nothing can end it earlier
            least = spent.work + run.count * ITERATION_WORK, spent.dispatches + run.count
            self._planner.require_work(*least, f" with a loop of {run.count} iterations")
        buffers, results = _Buffers(self._device, self._planner, self._residency), loop.end.outputs
        row_names = list(zip(results[len(run.state) :], loop.end.listed("rows"), strict=True))
        fetched = results_on_host(loop)
        try:
            while run.goes_on:
                spent.work += ITERATION_WORK
                outputs = yield from self._iterate(call, body, run, fetched, buffers)
                run.advance(outputs)
                for (result, name), joined in zip(row_names, run.rows, strict=True):
                    yield from buffers.append(result, joined, outputs[name])
                yield None
            for (result, _), joined in zip(row_names, run.rows, strict=True):
                yield from buffers.reserve(result, joined)
            for result, value in zip(results, run.state, strict=False):
                yield from buffers.append(result, value.descriptor, value)
            carried |= {result: buffers.by_key.pop(result) for result in results}
        finally:
            buffers.free()
        call.sizes = {**call.sizes, **run.sizes()}

    def _body(self, model: Model, loop: Loop) -> Model:
        if loop not in model.bodies:
            body = Model(model.graph.body_of(loop), self._residency.new_program(), model.owner)
            body.holders, model.bodies[loop] = model.holders, body  # it lives as its model does
        return model.bodies[loop]

    def _iterate(
        self,
        call: Call,
        body: Model,
        run: Iterations[Operand],
        fetched: set[str],
        buffers: _Buffers,
    ) -> Slices[dict[str, Operand]]:
        """Call the body once, and return its outputs."""
        given, graph = run.inputs(), body.graph
        feeds = {name: x for name, x in given.items() if isinstance(x, Tensor)}
        shapes = {name: x.descriptor.shape for name, x in given.items()}
        placed: dict[str, Operand] = {}

        def place_outputs(plan: Plan) -> Slices[DeviceTensors]:
            # Two sets of buffers take turns, since this iteration reads what the last one wrote.
            held = {}
            for name in plan.results.keys() - fetched:
                held[name] = yield from buffers.reserve((run.done % 2, name), plan.results[name])
            placed.update(held)
            return held

        def admit_plan(plan: Plan) -> None:
            if call.admit_plan and plan not in body.program:
                call.admit_plan(plan)

        inner = Call(
            body,
            sizes_from_shapes(shapes, graph) | sizes_read(graph.readings, feeds),
            feeds,
            {name: x for name, x in given.items() if isinstance(x, Held)},
            fetched,
            is_profiled=call.is_profiled,
            admit_plan=admit_plan,
            place_outputs=place_outputs,
            spent=call.spent,
        )
        try:
            yield from self._run_parts(inner)
        finally:
            self._residency.mark_used(body.program, is_listed=False)
        if call.is_profiled:
            _add_to_profile(call, inner.parts)
        return placed | inner.results
