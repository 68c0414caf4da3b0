"""Matches attention: two products around a softmax, with element-wise scaling and masking of the
scores.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from pydantic import InstanceOf

from webnn_server.app.compiler.patterns.dataflow import RESHAPES, Dataflow, StandIn, operand
from webnn_server.app.compiler.primitives import lower_node
from webnn_server.app.graph.model import Node
from webnn_server.ops.ir.arithmetic import cast, widen
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.ir.views import broadcast, flipped, reshape
from webnn_server.ops.reduction import Softmax
from webnn_server.ops.schedules.attention import attend, fits_registers
from webnn_server.ops.sizes import same, same_shape
from webnn_server.ops.tensor import Descriptor
from webnn_server.shaders.target import Target

_ON_SCORES = ("add", "sub", "mul", "div", "max", "min", "clamp", "linear", "tanh", "where", "cast")
_MOST_STEPS = 8
_MOST_MASKS = 4  # each takes a binding


@dataclass(frozen=True)
class _Route:
    """The path of attention's scores from the first product, through `steps`, to the softmax.

    `result` names the output of the second product.
    """

    scores: str
    steps: tuple[Node, ...]
    result: str
    descriptors: Mapping[str, Descriptor]

    @property
    def masks(self) -> tuple[str, ...]:
        """The other operands of the steps, including scalars."""
        own = {self.scores, *(step.outputs[0] for step in self.steps)}
        return tuple({x: None for step in self.steps for x in step.operand_names if x not in own})

    @property
    def is_monotonic(self) -> bool:
        """Whether each score only rises, or only falls, as its product rises."""
        latest = self.scores
        for step in self.steps:
            is_divisor = step.operator.name == "div" and operand(step, "b") == latest
            if is_divisor or step.operand_names.count(latest) > 1:
                return False
            (latest,) = step.outputs
        return True

    def adjust(self, target: Target, masks: list[Value], products: Value) -> Value:
        """Apply the steps to the first product.

        Each is rounded to its type as usual, since that decides what a fully masked row gives.
        """
        latest = cast(products, self.descriptors[self.scores].data_type)
        values = {self.scores: latest, **dict(zip(self.masks, masks, strict=True))}
        for step in self.steps:
            (latest,) = lower_node(step, self.descriptors, target, values)
            values[step.outputs[0]] = latest
        return widen(latest)


class Attention(StandIn):
    name = "attention"
    widens = False

    route: InstanceOf[_Route]
    zeroes_nan: bool

    def lower(
        self, target: Target, query: Value, key: Value, value: Value, masks: list[Value]
    ) -> Value:
        route = self.route
        scores, result = (route.descriptors[name].shape for name in (route.scores, route.result))
        query, key, value = (
            broadcast(widen(x), (*whole[:-2], *x.shape[-2:]))
            for x, whole in ((query, scores), (flipped(key), scores), (value, result))
        )
        adjust = partial(route.adjust, target, masks)
        options = {"zeroes_nan": self.zeroes_nan, "is_monotonic": route.is_monotonic}
        return reshape(attend(target, query, key, value, adjust, **options), result)


def _has_same_places(flow: Dataflow, a: str, b: str) -> bool:
    """Return whether two operands are floats with the same number of matrices of the same shape."""
    first, second = flow.descriptors[a], flow.descriptors[b]
    is_like = same(first.size, second.size) and same_shape(first.shape[-2:], second.shape[-2:])
    return is_like and flow.is_float(a) and flow.is_float(b)


def _routes_back(flow: Dataflow, name: str, steps: tuple[Node, ...]) -> Iterator[tuple[Node, ...]]:
    """Yield each matmul that leads to an operand, followed by the steps from it to the softmax."""
    if product := flow.maker(name, "matmul"):
        yield product, *steps
    elif len(steps) < _MOST_STEPS and (step := flow.maker(name, *_ON_SCORES, *RESHAPES)):
        for source in dict.fromkeys(step.operand_names):
            if _has_same_places(flow, source, name) and len(flow.readers[source]) == 1:
                yield from _routes_back(flow, source, (step, *steps))


def _past_casts(flow: Dataflow, shares: str) -> str:
    while (step := flow.sole_reader(shares, "cast", *RESHAPES)) and _has_same_places(
        flow, shares, step.outputs[0]
    ):
        (shares,) = step.outputs
    return shares


def _past_zeroing(flow: Dataflow, shares: str) -> str | None:
    """Return the operand that is `shares` with NaN replaced by 0, if there is one.

    PyTorch exports that for the sake of fully masked rows.
    """
    for reader in (flow.nodes[at] for at in flow.readers[shares]):
        if reader.operator.name == "where" and operand(reader, "falseValue") == shares:
            test = flow.maker(operand(reader, "condition"), "isNaN")
            is_zero = flow.scalar(operand(reader, "trueValue")) == 0
            if test and test.operand_names == [shares] and is_zero:
                return reader.outputs[0] if flow.are_alike(shares, reader.outputs[0]) else None
    return None


def around_softmax(flow: Dataflow, softmax: Node) -> Iterator[Node]:
    """Yield the attention nodes that could replace a softmax and the products around it."""
    assert isinstance(softmax.operator, Softmax)
    shares = _past_casts(flow, softmax.outputs[0])
    zeroed = _past_zeroing(flow, shares)
    shares = _past_casts(flow, zeroed or shares)
    second = flow.sole_reader(shares, "matmul")
    if not second or softmax.operator.axis != len(flow.shape(softmax.outputs[0])) - 1:
        return
    (left, value), (result,) = second.operand_names, second.outputs
    if value == shares or not same_shape(flow.shape(left)[:-1], flow.shape(result)[:-1]):
        return
    for first, *steps in _routes_back(flow, operand(softmax, "input"), ()):
        query, key = first.operand_names
        route = _Route(first.outputs[0], tuple(steps), result, flow.descriptors)
        if (
            fits_registers(flow.target, flow.shape(query)[-1], flow.shape(value)[-1])
            and not any(same(flow.descriptors[x].size, 0) for x in (query, key, value))
            and sum(flow.scalar(mask) is None for mask in route.masks) <= _MOST_MASKS
        ):
            operands = {"query": query, "key": key, "value": value}
            attention = Attention(route=route, zeroes_nan=zeroed is not None)
            yield Node(attention, {**operands, "masks": route.masks}, (result,))
