"""A context's requests about graphs: building, shapes and dispatch."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from webnn_server.app.compiler.plan import Plan
from webnn_server.app.context import frames
from webnn_server.app.context.built import BuiltGraph
from webnn_server.app.context.constants import Constant, Content, Remembered
from webnn_server.app.context.frames import ProtocolError
from webnn_server.app.context.holdings import Cost, Holdings
from webnn_server.app.engine.callers import CALLER, require_caller
from webnn_server.app.engine.computation import Computation
from webnn_server.app.engine.engine import Engine
from webnn_server.app.errors import InvalidError, ServiceError, shown
from webnn_server.app.graph import strict_json
from webnn_server.app.graph.bundle import open_bundle
from webnn_server.app.graph.check import check_counts, check_graph
from webnn_server.app.graph.feeds import sizes_from_shapes
from webnn_server.app.graph.inference import spell_sizes
from webnn_server.app.graph.safetensors import RawTensor
from webnn_server.app.runtime.tensor_buffer import TensorBuffer
from webnn_server.ops.sizes import Sizes
from webnn_server.ops.tensor import Descriptor


def _described(ports: Mapping[str, Descriptor]) -> dict[str, Any]:
    return {name: descriptor.to_json() for name, descriptor in ports.items()}


class Graphs:
    """The slow half of a request is for a worker thread, and the other for the device thread."""

    def __init__(
        self, engine: Engine, holdings: Holdings, remembered: Remembered, max_tensor_bytes: int
    ) -> None:
        # The outputs of refused dispatches, and why. Nobody waits for a dispatch, so a read tells.
        self.spoiled: WeakKeyDictionary[TensorBuffer, ServiceError] = WeakKeyDictionary()
        self._engine, self._holdings, self._remembered = engine, holdings, remembered
        self._max_tensor_bytes = max_tensor_bytes
        self._client = CALLER.get().client
        self.dispatches = self.multiplications = 0

    def compile(self, request: frames.Build, text: memoryview) -> BuiltGraph:
        """The slow half of a build."""
        attached, contents = {}, []
        for name, handle in request.constants.items():
            constant = self._holdings.get_as(Constant, handle, is_fatal=False)
            attached[name], content = constant.share(self._client, self._remembered)
            contents.append(content)
        return self._compile(
            strict_json.loads(bytes(text), self._engine.limits), attached, contents
        )

    def compile_bundle(self, bundle: Any) -> BuiltGraph:
        """The slow half of a load. A `Content` can be found for as long as the graph needs it."""
        if isinstance(bundle, Content):
            return self._compile(*open_bundle(bundle.data), [bundle])
        return self._compile(*open_bundle(bundle), ())

    def _compile(
        self, document: Any, attached: Mapping[str, RawTensor], contents: Collection[Content]
    ) -> BuiltGraph:
        engine = self._engine
        check_counts(document, engine.limits)
        graph = check_graph(
            document,
            attached,
            self._max_tensor_bytes,
            counts_outputs=True,
            check_wanted=require_caller,
        )
        built = BuiltGraph(graph, contents, engine.residency.new_program())
        if not graph.is_open:
            engine.add_plan(built.plans, graph, {})
        return built

    def build(self, handle: int, built: BuiltGraph, *, is_known: bool) -> dict[str, Any]:
        """Gives the descriptors that the client, if the graph `is_known` to it, cannot work out."""
        graph, plan = built.graph, None if built.graph.is_open else built.plans.find({})

        def load() -> BuiltGraph:
            if plan:
                built.load(plan, self._client)
                built.drop_constants()
            return built

        if plan:
            constants = plan.sizes_by_role["constant"].keys()
            self._holdings.require_room(Cost(device_bytes=plan.bytes_to_make(constants)))
        self._holdings.add(handle, self._cost(built, plan), load)
        if not is_known:
            return {"inputs": _described(graph.inputs), "outputs": _described(graph.outputs)}
        is_plain = not (graph.is_open or any(node.twin for node in graph.nodes))
        return {} if is_plain else {"outputs": _described(graph.outputs)}

    def shapes(self, request: frames.Shapes) -> dict[str, Any]:
        """For a worker thread."""
        plans = self._holdings.get_as(BuiltGraph, request.graph, is_fatal=False).plans
        shapes = plans.output_shapes(request.inputs, self._max_tensor_bytes, require_caller)
        return {"outputs": shapes}

    def _cost(self, built: BuiltGraph, plan: Plan | None) -> Cost:
        return Cost(built.device_bytes(plan) if plan else 0, built.host_bytes, built.operators)

    def _tensors(
        self, handles: Mapping[str, int], ports: Mapping[str, Descriptor]
    ) -> dict[str, TensorBuffer]:
        if handles.keys() != ports.keys():
            raise ProtocolError(f"a dispatch names {shown(list(handles))} for {shown(list(ports))}")
        return {name: self._holdings.get_as(TensorBuffer, handles[name]) for name in ports}

    def require_sound(self, inputs: Iterable[TensorBuffer]) -> None:
        for tensor in inputs if self.spoiled else ():
            if error := self.spoiled.get(tensor):
                raise type(error)(error.detail)

    def unspoil(self, overwritten: Iterable[TensorBuffer]) -> None:
        for tensor in overwritten if self.spoiled else ():
            self.spoiled.pop(tensor, None)

    def _sizes(self, request: frames.Dispatch, built: BuiltGraph) -> Sizes:
        inputs = self._tensors(request.inputs, built.graph.inputs)
        self.require_sound(inputs.values())
        if not built.graph.is_open:
            return {}
        shapes = {name: tensor.descriptor.shape for name, tensor in inputs.items()}
        return sizes_from_shapes(shapes, built.graph.inputs)

    def find_plan(self, request: frames.Dispatch) -> Plan | None:
        """One that is ready to run, and gives the outputs."""
        built = self._holdings.get_as(BuiltGraph, request.graph)
        plan = self.ready_plan(built, self._sizes(request, built))
        return plan if plan and not plan.cut else None

    def ready_plan(self, built: BuiltGraph, sizes: Sizes) -> Plan | None:
        plan = self._engine.find_plan(built.plans, sizes)
        return plan if plan and self._engine.has_shaders(plan) else None

    def new_plan(self, request: frames.Dispatch, call: Computation) -> Plan:
        """The slow half of a dispatch that has no plan ready."""
        built = self._holdings.get_as(BuiltGraph, request.graph)
        return self.compiled_plan(built, call.sizes or self._sizes(request, built))

    def compiled_plan(self, built: BuiltGraph, sizes: Sizes) -> Plan:
        """For a worker thread. A new one is kept once charged for."""
        plan = self._engine.find_plan(built.plans, sizes) or self._engine.plan(built.graph, sizes)
        self._engine.compile_shaders(plan)
        return plan

    def dispatch(
        self, request: frames.Dispatch, plan: Plan | ServiceError, call: Computation
    ) -> None:
        """One part of the call. A refusal is raised, once it has spoiled the outputs."""
        built = self._holdings.get_as(BuiltGraph, request.graph)
        handles = [*request.inputs.values(), *request.outputs.values()]
        if len(set(handles)) < len(handles):
            raise ProtocolError("a dispatch names one tensor twice")
        outputs = self._tensors(request.outputs, built.graph.outputs)
        try:
            if isinstance(plan, ServiceError):
                raise plan
            self._run(request, built, plan, outputs, call)
        except ServiceError as error:
            # A copy, since the traceback would keep a whole graph alive.
            self.spoiled.update(dict.fromkeys(outputs.values(), type(error)(error.detail)))
            raise
        self.unspoil(outputs.values())

    def _run(
        self,
        request: frames.Dispatch,
        built: BuiltGraph,
        plan: Plan,
        outputs: Mapping[str, TensorBuffer],
        call: Computation,
    ) -> None:
        inputs = self._tensors(request.inputs, built.graph.inputs)
        tensors = inputs if plan.cut else {**inputs, **outputs}
        for name, wanted in plan.ports.items():
            if name in tensors and (given := tensors[name].descriptor) != wanted:
                # Only with open sizes may a client be unable to tell.
                refusal = InvalidError if built.graph.is_open else ProtocolError
                sizes = spell_sizes(plan.evaluate.sizes)
                raise refusal(f"{shown(name)} is {given}, not {wanted}{sizes}")
        self.advance(request.graph, plan, tensors, call)

    def advance(
        self, handle: int, plan: Plan, tensors: Mapping[str, TensorBuffer], call: Computation
    ) -> None:
        built = self._holdings.get_as(BuiltGraph, handle)
        if plan is not built.charged_for:
            self._recharge(handle, built, plan, call)
        call.advance(plan, built.program, {name: x.buffer for name, x in tensors.items()})
        self.dispatches += call.is_done
        self.multiplications += plan.multiplications

    def _recharge(self, handle: int, built: BuiltGraph, plan: Plan, call: Computation) -> None:
        cost = self._cost(built, plan)
        held = call.held_bytes + (plan.bytes_of("output") if plan.cut else 0)
        cost = cost._replace(device_bytes=cost.device_bytes + held)
        if plan not in built.program:
            cost = cost._replace(host_bytes=cost.host_bytes + plan.host_bytes)
        self._holdings.recharge(handle, cost)
        built.load(plan, self._client)
        built.plans.add(plan)
