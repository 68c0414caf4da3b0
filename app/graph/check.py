"""Checks a graph's JSON against the specification, and turns it into a `Graph`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from webnn_server.app.errors import InvalidError, lookalike_hint, shown, within
from webnn_server.app.graph.bodies import Bodies
from webnn_server.app.graph.calls import WrittenCall
from webnn_server.app.graph.collector import collecting_rarely
from webnn_server.app.graph.documents import (
    GraphDocument,
    InputDescriptorDocument,
    OperandDocument,
    OperatorDocument,
    read_document,
)
from webnn_server.app.graph.inference import NO_BYTE_LIMIT, Inference, decodes_weight, size_fault
from webnn_server.app.graph.model import Graph, Node, as_list
from webnn_server.app.graph.overrides import with_overrides_allowed
from webnn_server.app.graph.readings import Readings
from webnn_server.app.graph.safetensors import RawTensor
from webnn_server.app.graph.shape_values import ShapeValues
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.settings import Limits
from webnn_server.ops.decisions import Branch
from webnn_server.ops.errors import ArgumentError
from webnn_server.ops.loops import LoopStart
from webnn_server.ops.operator import EXTENSION_HINT, EXTENSION_TYPES
from webnn_server.ops.sizes import Sizing, is_fixed
from webnn_server.ops.tensor import DataType, Descriptor

MAX_NAMED_DIMENSIONS = 256
CONDITIONAL = (Branch.name, LoopStart.name)  # with these, a call may leave some operators out


def descriptor_fault(
    descriptor: Descriptor, *, extensions: bool, max_bytes: int, may_be_empty: bool = False
) -> str | None:
    """Return what is wrong with a descriptor, if anything, as the end of a sentence."""
    if not extensions and descriptor.data_type in EXTENSION_TYPES:
        return f"is {descriptor.data_type}, which WebNN lacks; {EXTENSION_HINT}"
    if not (extensions or may_be_empty) and descriptor.is_always_empty:
        return f"is {descriptor}, and WebNN has no dimension of size 0; {EXTENSION_HINT}"
    return size_fault(descriptor, max_bytes)


def read_data(name: str, descriptor: Descriptor, data: Any, *, is_wpt_case: bool = False) -> Tensor:
    try:
        if is_wpt_case and descriptor.data_type.bits == 4 and isinstance(data, list):
            # WPT's harness keeps the low four bits of each value, and one case relies on it.
            return Tensor.from_bytes(descriptor, Tensor.from_wpt(descriptor, data).to_bytes())
        return Tensor.from_json(descriptor, data)
    except InvalidError as error:
        raise InvalidError(f"{shown(name)}: {error.detail}") from None


@dataclass
class GraphBuilder:
    """Checks a graph piece by piece. Paths in its errors are relative to the piece."""

    extensions: bool = False
    max_tensor_bytes: int = NO_BYTE_LIMIT
    descriptors: dict[str, Descriptor] = field(default_factory=dict)
    inputs: dict[str, Descriptor] = field(default_factory=dict)
    constants: dict[str, Tensor] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    sizing: Sizing = field(default_factory=Sizing)

    def __post_init__(self) -> None:
        self.readings = Readings(self.sizing, self.descriptors)
        read = self.readings.read if self.extensions else None
        self.values = ShapeValues(self.descriptors, self.constants, read)
        self.bodies = Bodies(self.readings, self.values)
        self._inference = Inference()
        self._sound: set[tuple[Descriptor, bool]] = set()  # the arguments that had no fault
        self._weights: set[str] = set()  # the constants, and the steps that decode them

    def _fault(
        self, name: str, descriptor: Descriptor, may_be_empty: bool = False, is_weight: bool = False
    ) -> str | None:
        if name in self.descriptors:
            return f"{shown(name)} is defined twice"
        if is_weight:
            fault = size_fault(descriptor, NO_BYTE_LIMIT)
            return fault and f"{shown(name)} {fault}"
        if (descriptor, may_be_empty) in self._sound:
            return None
        fault = descriptor_fault(
            descriptor,
            extensions=self.extensions,
            max_bytes=self.max_tensor_bytes,
            may_be_empty=may_be_empty,
        )
        if not fault:
            self._sound.add((descriptor, may_be_empty))
        return fault and f"{shown(name)} {fault}"

    def check_new(self, name: str, descriptor: Descriptor) -> None:
        if fault := self._fault(name, descriptor):
            raise InvalidError(fault, ("descriptor",))

    def add_input(self, name: str, descriptor: Descriptor) -> None:
        self.check_new(name, descriptor)
        self.inputs[name] = self.descriptors[name] = descriptor
        self.readings.add_input(name)

    def add_constant(self, name: str, tensor: Tensor) -> None:
        self.check_new(name, tensor.descriptor)
        self.constants[name], self.descriptors[name] = tensor, tensor.descriptor
        self._weights.add(name)

    def add_operator(self, document: OperatorDocument) -> None:
        call, names = WrittenCall.read(document), tuple(as_list(document.outputs))
        if call.kind.is_extension and not self.extensions:
            raise call.error(f"WebNN lacks this operator; {EXTENSION_HINT}", None, "name")
        node, results = call.check(
            names, self.descriptors, self.values, self.readings.count, self._inference
        )
        fewest = 1 if call.kind.name == "unique" else len(results)
        if not fewest <= len(names) <= len(results):
            count = " to ".join(map(str, sorted({fewest, len(results)})))
            raise call.error(
                f"outputs has {len(names)} names; it must have {count}", None, "outputs"
            )
        try:
            results = self.bodies.add(node, results)
        except ArgumentError as error:
            raise call.error(str(error), error.argument) from None
        may_be_empty = call.kind.is_proposed or any(
            self.descriptors[name].is_always_empty for name in node.operand_names
        )
        is_weight = self.extensions and decodes_weight(node, self._weights)
        for name, descriptor in zip(names, results, strict=False):
            if fault := self._fault(name, descriptor, may_be_empty, is_weight):
                raise call.error(f"the output {fault}", None, "outputs")
            self.descriptors[name] = descriptor
        self._weights.update(names if is_weight else ())
        self.nodes.append(node)
        self.values.add(node)
        self.readings.add(node)

    def count_all(self, names: list[str]) -> None:
        try:
            for name in filter(self.descriptors.__contains__, names):
                self.readings.count(name)
        except ArgumentError as error:
            raise InvalidError(str(error)) from None

    @property
    def rule_outputs(self) -> tuple[str, ...]:
        return tuple(self.bodies.open[0].rules)

    def finish(self, outputs: list[str]) -> Graph:
        if not outputs:
            raise InvalidError("the graph has no outputs")
        if start := self.bodies.open[-1].start:
            raise InvalidError(f"the loop that gives {shown(start.outputs[0])} has no loopEnd")
        described: dict[str, Descriptor] = {}
        for index, name in enumerate(outputs):
            if name not in self.descriptors:
                hint = lookalike_hint(name, self.descriptors)
                raise InvalidError(f"no operator gives the output {shown(name)}{hint}", (index,))
            if name in self.constants or (name in self.inputs and not self.extensions):
                message = "is an input or a constant; pass it through identity"
                raise InvalidError(f"the output {shown(name)} {message}", (index,))
            if name in self.bodies.hidden:
                raise InvalidError(f"the output {shown(name)} exists only within a loop", (index,))
            if name in described:
                raise InvalidError(f"the output {shown(name)} is listed twice", (index,))
            described[name] = self.descriptors[name]
            if name in self._weights and (
                fault := size_fault(described[name], self.max_tensor_bytes)
            ):
                raise InvalidError(f"the output {shown(name)} {fault}", (index,))
        graph = Graph(
            self.inputs,
            self.constants,
            tuple(self.nodes),
            described,
            self.descriptors,
            self.extensions,
            readings=self.readings.elements,
            counts=self.readings.counts,
            rules=self.rule_outputs,
        )
        loops = self.bodies.loops_of(graph)  # which may evaluate more constants
        return replace(graph, loops=loops, shape_constants=self.values.constants_read)


def _named(builder: GraphBuilder, document: InputDescriptorDocument) -> Descriptor:
    descriptor = document.to_descriptor(builder.sizing.named)
    if len(builder.sizing.names) > MAX_NAMED_DIMENSIONS:
        message = f"a graph may have {MAX_NAMED_DIMENSIONS} named dimensions"
        raise InvalidError(message, ("descriptor", "shape"))
    return descriptor


def _take_default(builder: GraphBuilder, name: str, shape: tuple[int | str, ...]) -> Tensor:
    """Turn a constant into an input, and return its data. The graph is checked for any value."""
    if name not in builder.constants:
        raise InvalidError(f"optionalInputs has {shown(name)}, which is not a constant")
    data_type = builder.descriptors.pop(name).data_type
    document = InputDescriptorDocument.model_construct(data_type=data_type, shape=shape)
    builder.add_input(name, _named(builder, document))
    return builder.constants.pop(name)


def _add_operand(
    builder: GraphBuilder,
    name: str,
    operand: OperandDocument,
    attached: RawTensor | None,
    is_wpt_case: bool,
) -> None:
    descriptor = _named(builder, operand.descriptor)
    if not operand.constant:
        builder.add_input(name, descriptor)
        return
    if not is_fixed(*descriptor.shape):
        message = f"the constant {shown(name)} is {descriptor}; only inputs have named dimensions"
        raise InvalidError(message, ("descriptor", "shape"))
    builder.check_new(name, descriptor)
    if operand.data is not None:
        with within("data"):
            builder.add_constant(
                name, read_data(name, descriptor, operand.data, is_wpt_case=is_wpt_case)
            )
    elif attached is not None:
        builder.add_constant(name, attached.to_tensor(name, descriptor))
    else:
        raise InvalidError(f"the constant {shown(name)} has no data, nor a tensor in a bundle")


def check_counts(document: Any, limits: Limits) -> None:
    """Refuse a graph with too many operators or inputs, before `check_graph` spends time."""
    for member in ("operators", "inputs"):
        if isinstance(document, dict) and isinstance(document.get(member), list | dict):
            count = len(document[member])
            limits.require("max_operators", count, f"the graph has {{}} {member}", (member,))


@collecting_rarely()
def check_graph(
    document: Any,
    attached: Mapping[str, RawTensor] | None = None,
    max_tensor_bytes: int = NO_BYTE_LIMIT,
    *,
    counts_outputs: bool = False,
    check_wanted: Callable[[], None] = lambda: None,
) -> Graph:
    """Return the checked graph for a JSON document, or raise `InvalidError`.

    `attached` holds a bundle's tensors. The data of runtime inputs is left unread. With
    `counts_outputs`, an output whose size the data decides has that size read back before it is
    written. `check_wanted` is called often, and cancels the work by raising.
    """
    graph, attached = read_document(GraphDocument, document), attached or {}
    for name in attached:
        operand = graph.inputs.get(name)
        if operand is None or not operand.constant or operand.data is not None:
            message = "is not a constant without data in the graph"
            raise InvalidError(f"the bundle's tensor {shown(name)} {message}", ("inputs",))
    builder = GraphBuilder(graph.extensions, max_tensor_bytes)
    builder.sizing.has_branches = any(each.name in CONDITIONAL for each in graph.operators)
    for name, operand in graph.inputs.items():
        check_wanted()
        with within("inputs", name):
            _add_operand(
                builder, name, operand, attached.get(name), graph.expected_outputs is not None
            )
    defaults = {}
    for name, shape in graph.optional_inputs.items():
        with within("optionalInputs", name):
            defaults[name] = _take_default(builder, name, shape)
    for index, operator in enumerate(graph.operators):
        check_wanted()
        with within("operators", index):
            builder.add_operator(operator)
    if counts_outputs:
        builder.count_all(graph.outputs or list(graph.expected_outputs or ()))
    checked = _with_booleans(_finish(builder, graph), graph.booleans)
    checked = replace(checked, metadata=graph.metadata)
    return with_overrides_allowed(checked, defaults, graph.dimension_hints)


def _finish(builder: GraphBuilder, graph: GraphDocument) -> Graph:
    if graph.outputs is not None or graph.expected_outputs is None:
        with within("outputs"):
            return builder.finish(graph.outputs or [])
    try:
        return builder.finish(list(graph.expected_outputs))
    except InvalidError as error:
        raise InvalidError(error.detail, ("expectedOutputs",)) from None


def _with_booleans(graph: Graph, names: list[str]) -> Graph:
    for index, name in enumerate(names):
        port = graph.inputs.get(name) or graph.outputs.get(name)
        if port is None or port.data_type is not DataType.UINT8:
            message = f"booleans has {shown(name)}, which is not a uint8 input or output"
            raise InvalidError(message, ("booleans", index))
    return replace(graph, booleans=frozenset(names))
