"""Infers a graph's shapes, both for all sizes while it is checked and for one call's sizes."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from dataclasses import replace
from typing import Any

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.graph.model import Graph, Node, as_keywords, as_list, message_prefix
from webnn_server.app.graph.overrides import overridden
from webnn_server.app.graph.parts import Cutter
from webnn_server.app.graph.shape_values import ShapeValues
from webnn_server.ops.errors import ArgumentError
from webnn_server.ops.operator import Operator
from webnn_server.ops.sizes import MAX_DIMENSION, Sizes, Trace, is_fixed, same
from webnn_server.ops.tensor import MAX_RANK, Descriptor

NO_BYTE_LIMIT = 8 * MAX_DIMENSION
_DECODING = ("cast", "dequantizeLinear", "reshape", "slice", "transpose")


def decodes_weight(node: Node, weights: Set[str]) -> bool:
    """Return whether a node is a step in decoding a weight, given the constants and earlier steps.

    The kernel that reads a narrow weight decodes it, so such a result takes no memory. With
    extensions it is exempt from the limit on a tensor, which a large vocabulary would pass.
    """
    return node.operator.name in _DECODING and all(x in weights for x in node.operand_names)


def size_fault(descriptor: Descriptor, max_bytes: float) -> str | None:
    """Return what is too large in a descriptor, if anything, as the end of a sentence."""
    if descriptor.rank > MAX_RANK:
        return f"has rank {descriptor.rank}; allowed: 0 to {MAX_RANK}"
    # An empty tensor's other dimensions must still be addressable.
    filled = descriptor.with_shape(tuple(1 if same(n, 0) else n for n in descriptor.shape))
    least = filled.with_shape(tuple(n for n in filled.shape if is_fixed(n)))
    if not (least.size <= MAX_DIMENSION and filled.size <= MAX_DIMENSION):
        return f"is {descriptor}; a tensor holds at most {MAX_DIMENSION} elements"
    if not descriptor.byte_length <= max_bytes:
        return (
            f"is {descriptor}, {descriptor.byte_length} bytes; maxTensorByteLength is {max_bytes}"
        )
    return None


def _spelled(value: Any) -> Hashable:
    """Return a key for an operator's field or a size, which tells 1.0 from 1 and -0.0 from 0.0."""
    if isinstance(value, tuple | list):
        return tuple(map(_spelled, value))
    return repr(value) if isinstance(value, float) else value


class Inference:
    """Infers the nodes of one graph, and works out only once what its layers repeat.

    A `Size` is a key by its identity, so looking one up records no guard.
    """

    def __init__(self) -> None:
        self._inferred: dict[Hashable, tuple[Operator, list[Descriptor]]] = {}
        self._faults: dict[tuple[Descriptor, float], str | None] = {}

    def size_fault(self, descriptor: Descriptor, max_bytes: float) -> str | None:
        if (key := (descriptor, max_bytes)) not in self._faults:
            self._faults[key] = size_fault(descriptor, max_bytes)
        return self._faults[key]

    def of_node(
        self, node: Node, descriptors: Mapping[str, Descriptor], values: ShapeValues
    ) -> tuple[Node, list[Descriptor]]:
        """Check one node, and return it with the descriptors of its results.

        A node that takes sizes as operands gains its static twin. Raises `ArgumentError`.
        """
        operator, has_twin = node.operator, bool(node.operator.size_operands)
        sizes = {
            argument: values.of(name, argument).ravel().tolist()
            for argument, name in node.operands.items()
            if argument in operator.size_operands and isinstance(name, str)
        }
        given = tuple(map(descriptors.__getitem__, node.operand_names))
        fields = [value for name, value in vars(operator).items() if name != "label"]
        key = type(operator), tuple(node.operands), given, _spelled([*fields, *sizes.values()])
        if known := self._inferred.get(key):
            twin = known[0].model_copy(update={"label": operator.label}) if has_twin else operator
        else:
            twin = operator.twin(given[0].data_type, **as_keywords(sizes)) if has_twin else operator
        if has_twin:
            operands = {key: name for key, name in node.operands.items() if key in twin.operands}
            node = replace(node, twin=Node(twin, operands, node.outputs))
        if not known:
            results = twin.infer(**node.static.arguments(descriptors.__getitem__))
            known = self._inferred[key] = twin, as_list(results)
        return node, known[1]


def spell_sizes(sizes: Sizes) -> str:
    """Return a call's sizes as a suffix for a message, such as " (with n = 3)"."""
    pairs = [f"{name[:80]} = {size}" for name, size in list(sizes.items())[:32]]
    return f" (with {', '.join(pairs)})" if pairs else ""


def call_refusal(operator: Operator, index: int, reason: object, sizes: Sizes) -> InvalidError:
    """Return the error for a call that the graph's operator at `index` does not accept."""
    prefix = message_prefix(operator.name, operator.label)
    return InvalidError(f"{prefix}{reason}{spell_sizes(sizes)}", ("operators", index))


def infer_all(
    graph: Graph,
    sizes: Sizes,
    trace: Trace | None,
    max_bytes: int,
    check_wanted: Callable[[], None],
) -> Graph:
    """Infer every shape at these sizes: as numbers or, with a trace, as its expressions.

    `check_wanted` is called before each operator.
    """
    graph = overridden(graph, sizes)
    look_up = sizes.__getitem__ if trace is None else trace.named
    inputs = {
        name: d.with_shape(tuple(n if is_fixed(n) else look_up(repr(n)) for n in d.shape))
        for name, d in graph.inputs.items()
    }
    for name, descriptor in inputs.items():
        if fault := size_fault(descriptor, max_bytes):
            message = f"the input {shown(name)} {fault}{spell_sizes(sizes)}"
            raise InvalidError(message, ("inputs", name))
    descriptors, inference = {**graph.descriptors, **inputs}, Inference()

    def infer(index: int, given: Node, values: ShapeValues) -> Node:
        check_wanted()
        try:
            node, results = inference.of_node(given, descriptors, values)
            for name, result in zip(node.outputs, results, strict=False):
                # An inner result may never be stored: see `require_results_fit`.
                most = max_bytes if name in graph.outputs else math.inf
                if fault := inference.size_fault(result, most):
                    raise ArgumentError(f"the output {shown(name)} {fault}")
                shape = tuple(map(trace.settled, result.shape)) if trace else result.shape
                # Open sizes that cancelled in the check may not once the trace has pinned one.
                if trace and is_fixed(*graph.descriptors[name].shape):
                    shape = tuple(map(int, shape))
                descriptors[name] = Descriptor(result.data_type, shape, result.counted_axis)
        except ArgumentError as error:
            raise call_refusal(given.operator, graph.place_of(index), error, sizes) from None
        values.add(node)
        return node

    if graph.has_decisions:
        part = Cutter(graph, descriptors, sizes, look_up, infer, trace is not None).next_part()
        if trace is not None:  # a plan is spared the inputs that it does not use
            return part
        return replace(
            part, inputs={**inputs, **part.inputs}, descriptors={**inputs, **part.descriptors}
        )
    values = ShapeValues(descriptors, graph.constants)
    nodes = tuple(infer(index, node, values) for index, node in enumerate(graph.nodes))
    outputs = {name: descriptors[name] for name in graph.outputs}
    return replace(graph, inputs=inputs, nodes=nodes, outputs=outputs, descriptors=descriptors)


def require_results_fit(
    graph: Graph, nodes: Iterable[tuple[int, Node]], sizes: Sizes, max_bytes: int
) -> None:
    """Refuse a call at whose sizes a result of one of these nodes is too large for a tensor.

    The compiler passes the nodes that its patterns leave, so attention's scores are exempt.
    """
    inference, weights = Inference(), set(graph.constants)
    for index, node in nodes:
        if decodes_weight(node, weights):  # its size is fixed, and was checked with the graph
            weights.update(node.outputs)
            continue
        for name in node.outputs:
            if fault := inference.size_fault(graph.descriptors[name], max_bytes):
                operator, reason = graph.nodes[index].operator, f"the output {shown(name)} {fault}"
                raise call_refusal(operator, graph.place_of(index), reason, sizes)


def with_sizes(
    graph: Graph,
    sizes: Sizes,
    max_bytes: int = NO_BYTE_LIMIT,
    check_wanted: Callable[[], None] = lambda: None,
) -> Graph:
    """Return the graph with its named dimensions fixed, or raise `InvalidError`.

    If it needs values that are not among `sizes`, return the part of it that computes them.
    """
    return infer_all(graph, sizes, None, max_bytes, check_wanted) if graph.is_open else graph


def traced(
    graph: Graph,
    trace: Trace,
    max_bytes: int = NO_BYTE_LIMIT,
    check_wanted: Callable[[], None] = lambda: None,
) -> Graph:
    """Return the graph with symbolic sizes that record guards in `trace`.

    The graph is valid at all sizes that meet those guards.
    """
    if not graph.is_open:
        return graph
    with_sizes(graph, trace.sizes, max_bytes, check_wanted)  # plain numbers are refused quickest
    # The first pass finds the names that must be equal, and the second uses one for them all.
    infer_all(graph, trace.sizes, trace, max_bytes, check_wanted)
    return infer_all(graph, trace.sizes, trace, max_bytes, check_wanted)
