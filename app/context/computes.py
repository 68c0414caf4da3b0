"""A `compute` request: a call whose outputs the server sizes, and sends back or keeps."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.context import frames
from webnn_server.app.context.built import BuiltGraph
from webnn_server.app.context.frames import ProtocolError, Reply
from webnn_server.app.context.graphs import Graphs
from webnn_server.app.context.holdings import Cost, Holdings
from webnn_server.app.engine.computation import Computation
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import BusyError, InvalidError, TooLargeError, shown
from webnn_server.app.graph.feeds import sizes_from_descriptors, sizes_read
from webnn_server.app.graph.inference import size_fault
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.device import Device
from webnn_server.app.runtime.tensor_buffer import TensorBuffer, device_bytes
from webnn_server.ops.tensor import Descriptor
from webnn_server.shaders.counting import round_up


class KeptOutput(TensorBuffer):
    """Its buffer passes to the same output of the compute that destroys it.

    So a decoder takes turns between two sets of buffers, whose bind groups stay cached.
    """

    def __init__(self, device: Device, name: str, descriptor: Descriptor, capacity: int) -> None:
        super().__init__(device, descriptor, readable=True, writable=True, capacity=capacity)
        self.name, self.capacity = name, capacity


def _read_feeds(
    sent: Mapping[str, frames.SentInput], payload: memoryview, max_bytes: int
) -> dict[str, Tensor]:
    written = {}
    for name, given in sent.items():
        descriptor = given.to_descriptor()
        if fault := size_fault(descriptor, max_bytes):
            raise InvalidError(f"the input {shown(name)} {fault}")
        written[name] = descriptor.with_shape(()) if given.repeated else descriptor
    feeds, parts = {}, frames.unpack(payload, (x.byte_length for x in written.values()))
    for (name, given), data in zip(sent.items(), parts, strict=True):
        feeds[name] = tensor = Tensor.from_bytes(written[name], data)
        if given.repeated:
            feeds[name] = Tensor(given.data_type, np.broadcast_to(tensor.array, given.shape))
    return feeds


class ComputeJob:
    def __init__(
        self, engine: Engine, holdings: Holdings, graphs: Graphs, request: frames.Compute
    ) -> None:
        self._engine, self._holdings, self._graphs = engine, holdings, graphs
        self._request = request
        self._spent = {handle: holdings.get(handle) for handle in request.destroy}
        self._made: list[int] = []
        self._inputs = {name: x for name, x in request.inputs.items() if isinstance(x, int)}
        if len(self._spent) < len(request.destroy):
            raise ProtocolError("a compute destroys one handle twice")
        if not self._spent.keys().isdisjoint([request.graph, *self._inputs.values()]):
            raise ProtocolError("a compute destroys a handle that it uses")
        if len(set(request.keep.values())) < len(request.keep):
            raise ProtocolError("a compute keeps two outputs under one handle")

    async def run(self, payload: memoryview, admit_reply: Callable[[int], None]) -> Reply:
        """`admit_reply` may refuse the bytes for the host. After a refusal, `undo` must follow."""
        request, graphs = self._request, self._graphs
        built = self._holdings.get_as(BuiltGraph, request.graph, is_fatal=False)
        for name in (*request.keep, *(request.outputs or ())):
            if name not in built.graph.outputs:
                known = shown(list(built.graph.outputs))
                raise InvalidError(f"the graph has no output {shown(name)}; it has {known}")
        if both := request.keep.keys() & set(request.outputs or ()):
            raise InvalidError(f"the output {shown(min(both))} is both kept and sent back")
        inputs = {
            name: self._holdings.get_as(TensorBuffer, handle, is_fatal=False)
            for name, handle in self._inputs.items()
        }
        graphs.require_sound(inputs.values())
        with self._begin(built, inputs, payload) as call:
            while not call.is_done:
                plan = graphs.ready_plan(built, call.sizes) or await asyncio.to_thread(
                    graphs.compiled_plan, built, call.sizes
                )
                if not plan.cut:
                    fetched = (x for name, x in plan.results.items() if name not in request.keep)
                    admit_reply(sum(x.byte_length for x in fetched))
                await self._engine.run(partial(self._advance, plan, inputs, call))
        return self._reply(plan, call.results)

    def undo(self) -> None:
        """For the device thread. What was to be destroyed is, and nothing is kept."""
        for handle in (*self._spent, *self._made):
            self._holdings.destroy(handle)

    def _begin(
        self, built: BuiltGraph, inputs: Mapping[str, TensorBuffer], payload: memoryview
    ) -> Computation:
        given = self._request.inputs.items()
        sent = {name: x for name, x in given if not isinstance(x, int)}
        feeds = _read_feeds(sent, payload, self._engine.max_tensor_bytes)
        described = {name: tensor.descriptor for name, tensor in inputs.items()}
        described |= {name: tensor.descriptor for name, tensor in feeds.items()}
        sizes = sizes_from_descriptors(described, built.graph.inputs)
        return Computation(self._engine, sizes | sizes_read(built.graph.readings, feeds), feeds)

    def _advance(self, plan: Plan, inputs: Mapping[str, TensorBuffer], call: Computation) -> None:
        kept = {} if plan.cut else self._make_outputs(plan)
        self._graphs.advance(self._request.graph, plan, {**inputs, **kept}, call)

    def _make_outputs(self, plan: Plan) -> dict[str, TensorBuffer]:
        holdings, keep, spent = self._holdings, self._request.keep, self._spent
        before = {x.name: (handle, x) for handle, x in spent.items() if isinstance(x, KeptOutput)}
        results, sizes = plan.results, plan.sizes_by_role["output"]
        outputs: dict[str, TensorBuffer] = {}
        reused, grown = {}, set()
        for name in keep.keys() & before.keys():
            (handle, tensor), size = before[name], sizes[plan.outputs[name].buffer]
            if size > tensor.capacity:
                grown.add(name)
            elif 2 * size >= tensor.capacity:
                tensor.descriptor, outputs[name], reused[handle] = results[name], tensor, keep[name]
        self._graphs.unspoil(outputs.values())
        for handle in spent.keys() - reused.keys():
            holdings.destroy(handle)
        for handle in set(reused.values()) - reused.keys():
            holdings.require_unused(handle)
        holdings.rename(reused)
        self._spent, self._made = {}, list(reused.values())
        for name, handle in keep.items():
            if name not in outputs:
                holdings.require_unused(handle)
                self._add_output(name, handle, results[name], is_growing=name in grown)
                self._made.append(handle)
                outputs[name] = holdings.get_as(TensorBuffer, handle)
        return outputs

    def _add_output(
        self, name: str, handle: int, descriptor: Descriptor, *, is_growing: bool
    ) -> None:
        """One that grows, as a cache does with every token, gets a margin if there is room."""
        engine, size = self._engine, device_bytes(descriptor)
        if is_growing:
            size = max(size, min(round_up(size * 3 // 2, 16), engine.max_tensor_bytes // 16 * 16))

        def create() -> KeptOutput:
            engine.residency.make_room(size)
            return KeptOutput(engine.device, name, descriptor, size)

        try:
            self._holdings.add(handle, Cost(device_bytes=size), create)
        except (TooLargeError, BusyError):
            if not is_growing:
                raise
            self._add_output(name, handle, descriptor, is_growing=False)

    def _reply(self, plan: Plan, results: Mapping[str, Tensor]) -> Reply:
        request = self._request
        wanted = results.keys() if request.outputs is None else set(request.outputs)
        sent = {name: tensor for name, tensor in results.items() if name in wanted}
        header = {
            "outputs": [{"name": name, **x.descriptor.to_json()} for name, x in sent.items()],
            "kept": {name: plan.results[name].shape for name in request.keep},
        }
        return Reply(header, frames.pack([tensor.to_bytes() for tensor in sent.values()]))
