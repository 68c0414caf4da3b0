"""A context's `dispatch` and `compute`, each as a `Call`. For the device thread only."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.context import frames
from webnn_server.app.context.frames import ProtocolError, Reply
from webnn_server.app.context.handles import ContextGraph, ContextTensor, Handles
from webnn_server.app.engine.call import Call, DeviceTensors
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import BusyError, InvalidError, ServiceError, TooLargeError, shown
from webnn_server.app.graph.feeds import chosen_outputs, sizes_from_descriptors, sizes_read
from webnn_server.app.graph.inference import size_fault, spell_sizes
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.slices import Slices
from webnn_server.app.runtime.tensor_buffer import device_bytes
from webnn_server.ops.tensor import Descriptor
from webnn_server.shaders.counting import round_up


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


def _require_unspoiled(inputs: Iterable[ContextTensor]) -> None:
    for tensor in inputs:
        if tensor.error:
            raise tensor.error.without_traceback()


def _misfit(tensors: DeviceTensors, ports: Mapping[str, Descriptor]) -> str | None:
    """Describe the first tensor that differs from its port."""
    for name, tensor in tensors.items():
        if tensor.descriptor != ports[name]:
            return f"{shown(name)} is {tensor.descriptor}, not {ports[name]}"
    return None


class Calls:
    """Runs one context's calls. `admit_reply` may refuse so many bytes for the host."""

    def __init__(
        self, engine: Engine, handles: Handles, admit_reply: Callable[[int], None]
    ) -> None:
        self.count = self.multiplications = 0
        self._engine, self._handles, self._admit_reply = engine, handles, admit_reply

    def dispatch(self, request: frames.Dispatch) -> Slices[None]:
        """Run a graph on the client's own tensors. A refusal also spoils the outputs."""
        held = self._handles.get_as(ContextGraph, request.graph)
        graph, handles = held.model.graph, [*request.inputs.values(), *request.outputs.values()]
        inputs = self._tensors(request.inputs, graph.inputs)
        outputs = self._tensors(request.outputs, graph.outputs)
        if len(set(handles)) < len(handles):
            raise ProtocolError("a dispatch names one tensor twice")
        # Only with open sizes may a client be unable to tell what fits.
        if not graph.is_open and (
            fault := _misfit(inputs, graph.inputs) or _misfit(outputs, graph.outputs)
        ):
            raise ProtocolError(fault)

        def place_outputs(plan: Plan) -> Slices[DeviceTensors]:
            if graph.is_open and (fault := _misfit(outputs, plan.results)):
                raise InvalidError(fault + spell_sizes(plan.evaluate.sizes))
            yield from ()
            return outputs

        error = None
        try:
            yield from self._run(held, {}, inputs, (), place_outputs)
        except ServiceError as refusal:
            error = refusal.without_traceback()
            raise
        finally:
            for tensor in outputs.values():
                tensor.error = error

    def compute(self, request: frames.Compute, payload: memoryview) -> Slices[Reply]:
        """Run a graph whose outputs the server sizes, and sends back or keeps."""
        kept = _KeptOutputs(self._engine, self._handles, request)
        try:
            held = self._handles.get_as(ContextGraph, request.graph, is_fatal=False)
            outputs = held.model.graph.outputs
            chosen_outputs(outputs, list(request.keep))
            if both := request.keep.keys() & set(request.outputs or ()):
                raise InvalidError(f"the output {shown(min(both))} is both kept and sent back")
            fetched = [x for x in chosen_outputs(outputs, request.outputs) if x not in request.keep]
            sent = {name: x for name, x in request.inputs.items() if not isinstance(x, int)}
            inputs = {
                name: self._handles.get_as(ContextTensor, handle, is_fatal=False)
                for name, handle in request.inputs.items()
                if isinstance(handle, int)
            }
            feeds = _read_feeds(sent, payload, self._engine.max_tensor_bytes)
            call = yield from self._run(held, feeds, inputs, fetched, kept.place)
        except ServiceError:
            kept.undo()
            raise
        results, plan = call.results, call.parts[-1][0]
        header = {
            "outputs": [{"name": name, **x.descriptor.to_json()} for name, x in results.items()],
            "kept": {name: plan.results[name].shape for name in request.keep},
        }
        return Reply(header, frames.pack([tensor.to_bytes() for tensor in results.values()]))

    def _tensors(
        self, handles: Mapping[str, int], ports: Mapping[str, Descriptor]
    ) -> dict[str, ContextTensor]:
        if handles.keys() != ports.keys():
            raise ProtocolError(f"a dispatch names {shown(list(handles))} for {shown(list(ports))}")
        return {name: self._handles.get_as(ContextTensor, handles[name]) for name in ports}

    def _run(
        self,
        held: ContextGraph,
        feeds: Mapping[str, Tensor],
        inputs: Mapping[str, ContextTensor],
        fetched: Iterable[str],
        place_outputs: Callable[[Plan], Slices[DeviceTensors]],
    ) -> Slices[Call]:
        _require_unspoiled(inputs.values())
        graph = held.model.graph
        given = {name: tensor.descriptor for name, tensor in inputs.items()}
        given |= {name: tensor.descriptor for name, tensor in feeds.items()}
        call = Call(
            held.model,
            sizes_from_descriptors(given, graph.inputs) | sizes_read(graph.readings, feeds),
            feeds,
            inputs,
            list(fetched),
            held.name,
            admit_plan=partial(self._handles.admit_plan, held),
            admit_reply=lambda ports: self._admit_reply(sum(x.byte_length for x in ports.values())),
            place_outputs=place_outputs,
        )
        yield from self._engine.runner.run(call)
        self._engine.metrics.dispatches.inc()
        self.count += 1
        self.multiplications += sum(plan.multiplications for plan, _ in call.parts)
        return call


class _KeptOutputs:
    """The tensors that one compute destroys and keeps.

    A destroyed output's buffer passes to the new output of the same name. So a decoder alternates
    between two sets of buffers, whose bind groups stay cached.
    """

    def __init__(self, engine: Engine, handles: Handles, request: frames.Compute) -> None:
        self._engine, self._handles, self._keep = engine, handles, request.keep
        self._spent = {handle: handles.get(handle) for handle in request.destroy}
        self._made: list[int] = []
        used = [request.graph, *(x for x in request.inputs.values() if isinstance(x, int))]
        if len(self._spent) < len(request.destroy):
            raise ProtocolError("a compute destroys one handle twice")
        if not self._spent.keys().isdisjoint(used):
            raise ProtocolError("a compute destroys a handle that it uses")
        if len(set(request.keep.values())) < len(request.keep):
            raise ProtocolError("a compute keeps two outputs under one handle")

    def undo(self) -> None:
        """After a refusal, destroy what was to be destroyed, and keep nothing."""
        for handle in (*self._spent, *self._made):
            self._handles.destroy(handle)

    def place(self, plan: Plan) -> Slices[DeviceTensors]:
        handles, keep, results = self._handles, self._keep, plan.results
        before = {
            x.output_name: (handle, x)
            for handle, x in self._spent.items()
            if isinstance(x, ContextTensor) and x.output_name in keep
        }
        outputs, reused, grown = {}, {}, set()
        for name in keep.keys() & before.keys():
            (handle, tensor), size = before[name], plan.sizes[plan.outputs[name].buffer]
            if size > tensor.buffer.size:
                grown.add(name)
            elif 2 * size >= tensor.buffer.size:
                tensor.descriptor, tensor.error = results[name], None
                outputs[name], reused[handle] = tensor, keep[name]
        for handle in self._spent.keys() - reused.keys():
            handles.destroy(handle)
        self._spent, self._made = {}, list(reused)
        for handle in set(reused.values()) - reused.keys():
            handles.require_unused(handle)
        handles.rename(reused)
        self._made = list(reused.values())
        for name, handle in keep.items():
            if name not in outputs:
                handles.require_unused(handle)
                outputs[name] = yield from self._add(handle, results[name], name in grown)
                outputs[name].output_name = name
                self._made.append(handle)
        return outputs

    def _add(self, handle: int, descriptor: Descriptor, is_growing: bool) -> Slices[ContextTensor]:
        """Create an output. One that grows with every call gets a margin, if there is room."""
        add = partial(self._handles.add_tensor, handle, descriptor, readable=True, writable=True)
        if is_growing:
            size, most = device_bytes(descriptor), self._engine.max_tensor_bytes // 16 * 16
            try:
                return (yield from add(max(size, min(round_up(size * 3 // 2, 16), most))))
            except (TooLargeError, BusyError):
                pass
        return (yield from add())
