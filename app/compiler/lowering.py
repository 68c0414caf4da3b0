"""Lowers a graph's operators to primitives."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from webnn_server.app.compiler.appending import Growth
from webnn_server.app.compiler.primitives import lower_node
from webnn_server.app.compiler.verdict import PlannedRule, lower_verdict
from webnn_server.app.errors import TooLargeError
from webnn_server.app.graph.model import Graph, message_prefix
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.errors import CapacityError
from webnn_server.ops.ir.arithmetic import copy
from webnn_server.ops.ir.loops import end_loop
from webnn_server.ops.ir.nodes import Literal, Source, Value
from webnn_server.ops.ir.views import crop, fill, stored, underlying
from webnn_server.ops.ir.writing import whole_buffer
from webnn_server.ops.rules import DataRule
from webnn_server.ops.sizes import same_shape
from webnn_server.ops.tensor import Shape
from webnn_server.shaders.target import Target


@dataclass(frozen=True)
class Lowered:
    """A graph's inputs and outputs as primitives.

    Each output has a buffer of its own, unless it is a cache that grows in place.
    `counts` holds the sizes that the data decides.
    """

    inputs: dict[str, Source]
    outputs: dict[str, Value]
    counts: dict[str, Value]
    rules: tuple[PlannedRule, ...]
    verdict: Value | None  # on the rules, if there are any
    # For an operator, those whose work its kernels may do without their primitives: the decoding of
    # its narrow weights or, for the last rule, the checks of the others.
    absorbed: dict[int, set[int]]

    @property
    def results(self) -> list[Value]:
        """The values that leave the plan."""
        return [*self.outputs.values(), *self.counts.values(), *filter(None, [self.verdict])]


def past_capacity(graph: Graph, index: int | None, reason: object) -> TooLargeError:
    """Return the error for a graph that is too large, naming the operator if it is known."""
    if index is None:
        return TooLargeError(str(reason))
    operator = graph.nodes[index].operator
    return TooLargeError(
        f"{message_prefix(operator.name, operator.label)}{reason}",
        ("operators", graph.place_of(index)),
    )


def _constant(name: str, tensor: Tensor) -> Value:
    if tensor.is_filled:
        return fill(tensor.data_type, tensor.array.flat[0], tensor.descriptor.shape)
    return Source(tensor.data_type, tensor.descriptor.shape, name, is_constant=True)


def _counted(source: Source, shape: Shape) -> Value:
    """Crop an input to its real size.

    An earlier part of the graph leaves an operand whose size the data decides in a buffer of its
    largest size, and a cache may come in a buffer with room to grow.
    """
    if same_shape(source.shape, shape):
        return source
    return (
        crop(source, (0,) * len(shape), shape)
        if all(shape)
        else Literal(source.data_type, shape, 0)
    )


def _mark_origin(results: Iterable[Value], index: int) -> int:
    """Mark the new values behind these results as made by operator `index`, and count them."""
    pending, marked = list(results), 0
    while pending:
        value = pending.pop()
        if value.origin is None and not isinstance(value, Source | Literal):
            value.origin, marked = index, marked + 1
            pending.extend(value.inputs)
    return marked


def lower(
    growth: Growth,
    target: Target,
    *,
    fuse: bool,
    max_values: int,
    check_wanted: Callable[[], None],
) -> Lowered:
    """Lower a graph's nodes, in order, making at most `max_values` primitives."""
    graph, nodes, buffer_shapes, appended = growth
    inputs = {
        name: Source(x.data_type, buffer_shapes.get(name, x.shape), name, is_constant=False)
        for name, x in graph.inputs.items()
    }
    values = {name: _constant(name, tensor) for name, tensor in graph.constants.items()}
    values |= {name: _counted(x, graph.descriptors[name].shape) for name, x in inputs.items()}
    outputs: dict[str, Value] = {}
    counts: dict[str, Value] = {}
    rules: dict[Hashable, tuple[PlannedRule, Value]] = {}
    rule_places: set[int] = set()
    taken: set[Value] = set()
    made = last_rule = 0
    absorbed: dict[int, set[int]] = {}
    decodings: dict[str, set[int]] = {}  # the operators behind each constant that is not folded

    def own_buffer(value: Value, index: int | None) -> Value:
        holder = underlying(value)
        if isinstance(holder, Source | Literal) or holder.is_constant or holder in taken:
            holder = copy(value)
            holder.is_constant, holder.origin = False, index
        taken.add(holder)
        return stored(holder)

    for name in filter(values.__contains__, graph.outputs):  # a part may give what it was given
        outputs[name] = own_buffer(values[name], None)
    for index, node in nodes:
        check_wanted()
        try:
            results = lower_node(node, graph.descriptors, target, values)
        except CapacityError as error:
            raise past_capacity(graph, index, error) from None
        made += _mark_origin(results, index)
        if made > max_values:
            reason = f"the graph lowers to more than {max_values} primitives (--max-primitives)"
            raise past_capacity(graph, index, reason)
        absorbed[index] = {at for name in node.operand_names for at in decodings.get(name, ())}
        if isinstance(rule := node.operator, DataRule) and (checked := results[0]).size:
            if checked.loop:  # it is checked afterwards, for all iterations together
                (checked,) = end_loop(checked.loop, [], [], [checked])
                _mark_origin([checked], index)
            key = checked, rule.min_value, rule.max_value  # equal rules are checked once
            rules.setdefault(key, (PlannedRule(graph.place_of(index), rule), checked))
            rule_places.add(last_rule := index)
        for name, value in zip(node.outputs, results, strict=False):
            values[name] = value if fuse else stored(value)
            if value.grows and not isinstance(value, Literal):
                decodings[name] = {index, *absorbed[index]}
            if name in appended:
                outputs[name] = whole_buffer(values[appended[name]])
            elif name in graph.outputs:
                outputs[name] = own_buffer(value, index)
                if graph.outputs[name].counted_axis is not None:
                    counts[name] = own_buffer(results[-1], index)
    planned, verdict = tuple(rule for rule, _ in rules.values()), None
    if planned:
        verdict = own_buffer(lower_verdict(target, list(rules.values())), last_rule)
        _mark_origin([verdict, *verdict.inputs], last_rule)
        absorbed[last_rule] = rule_places
    ordered = {name: outputs[name] for name in graph.outputs}
    return Lowered(inputs, ordered, counts, planned, verdict, absorbed)
