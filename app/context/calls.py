"""A context's `dispatch` and `compute`, each as a `Call`. For the device thread only."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.context import frames
from webnn_server.app.context.frames import ProtocolError, Reply
from webnn_server.app.context.handles import ContextGraph, ContextTensor, Handles
from webnn_server.app.context.host import ContextHost
from webnn_server.app.context.kept import KeptOutputs
from webnn_server.app.engine.call import Call, DeviceTensors
from webnn_server.app.errors import BusyError, InvalidError, ServiceError, TooLargeError, shown
from webnn_server.app.graph.feeds import chosen_outputs, sizes_from_descriptors, sizes_read
from webnn_server.app.graph.inference import size_fault, spell_sizes
from webnn_server.app.graph.overrides import inputs_among
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.runtime.slices import Slices
from webnn_server.ops.sizes import Sizes
from webnn_server.ops.tensor import Descriptor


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


def _sizes_of(
    held: ContextGraph, feeds: Mapping[str, Tensor], inputs: Mapping[str, ContextTensor]
) -> Sizes:
    """Return a call's sizes. An input that an earlier refusal spoiled raises that refusal."""
    for tensor in inputs.values():
        if tensor.error:
            raise tensor.error.without_traceback()
    graph = held.model.graph
    given = {name: tensor.descriptor for name, tensor in inputs.items()}
    given |= {name: tensor.descriptor for name, tensor in feeds.items()}
    return sizes_from_descriptors(given, graph) | sizes_read(graph.readings, feeds)


def _misfit(tensors: DeviceTensors, ports: Mapping[str, Descriptor]) -> str | None:
    """Describe the first tensor that differs from its port."""
    for name, tensor in tensors.items():
        if tensor.descriptor != ports[name]:
            return f"{shown(name)} is {tensor.descriptor}, not {ports[name]}"
    return None


class Calls:
    """Runs one context's calls. `admit_reply` may refuse so many bytes for the host."""

    def __init__(
        self, host: ContextHost, handles: Handles, admit_reply: Callable[[int], None]
    ) -> None:
        self.count = self.multiplications = 0
        self._engine, self._handles, self._admit_reply = host.engine, handles, admit_reply
        self._recorder = host.recorder

    def dispatch(self, request: frames.Dispatch) -> Slices[None]:
        """Run a graph on the client's own tensors. A refusal also spoils the outputs."""
        held = self._handles.get_as(ContextGraph, request.graph)
        graph, handles = held.model.graph, [*request.inputs.values(), *request.outputs.values()]
        inputs = self._tensors(request.inputs, inputs_among(graph, request.inputs))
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
            sizes = _sizes_of(held, {}, inputs)
            yield from self._handles.make_dense((*inputs.values(), *outputs.values()))
            yield from self._run(held, sizes, {}, inputs, (), place_outputs)
        except ServiceError as refusal:
            error = refusal.without_traceback()
            raise
        finally:
            for tensor in outputs.values():
                tensor.error = error

    def compute(self, request: frames.Compute, payload: memoryview) -> Slices[Reply]:
        """Run a graph whose outputs the server sizes, and sends back or keeps."""
        kept = KeptOutputs(self._engine, self._handles, request)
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
            call = yield from self._run_keeping(held, feeds, inputs, fetched, kept)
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

    def _run_keeping(
        self,
        held: ContextGraph,
        feeds: Mapping[str, Tensor],
        inputs: Mapping[str, ContextTensor],
        fetched: list[str],
        kept: KeptOutputs,
    ) -> Slices[Call]:
        """Run a compute with its caches growing in place or, if that is refused, with copies.

        The first attempt changes no tensor. So any refusal that the client sees is the second's.
        """
        sizes = _sizes_of(held, feeds, inputs)
        try:
            roomy = {**sizes, **(yield from kept.arrange(held.model, inputs, sizes))}
            return (yield from self._run(held, roomy, feeds, inputs, fetched, kept.place))
        except (InvalidError, TooLargeError, BusyError):
            if not kept.is_growing:
                raise
        yield from kept.stop_growing(inputs)
        return (yield from self._run(held, sizes, feeds, inputs, fetched, kept.place))

    def _run(
        self,
        held: ContextGraph,
        sizes: Sizes,
        feeds: Mapping[str, Tensor],
        inputs: Mapping[str, ContextTensor],
        fetched: Iterable[str],
        place_outputs: Callable[[Plan], Slices[DeviceTensors]],
    ) -> Slices[Call]:
        call = Call(
            held.model,
            sizes,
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
        self.multiplications += call.spent.multiplications
        if self._recorder and held.awaits_recording:
            held.awaits_recording = False
            read = {name: Tensor.from_bytes(x.descriptor, x.read()) for name, x in inputs.items()}
            save = partial(self._recorder.save, held.model.graph, {**feeds, **read})
            yield from self._engine.scheduler.off_device(save)
        return call
