"""Matches SiLU and the spellings of gelu, which are x times an S-shaped curve of x."""

import math
from collections.abc import Iterator

from numpy.polynomial import Polynomial

from webnn_server.app.compiler.patterns.dataflow import Dataflow, StandIn, operand, other_operand
from webnn_server.app.graph.model import Node
from webnn_server.ops.ir.arithmetic import call
from webnn_server.ops.ir.nodes import Value
from webnn_server.shaders.target import Target

_DEEPEST = 6
# With constants of this kind no term cancels, underflows or turns an infinity into NaN.
_LEAST_CONSTANT, _GREATEST_CONSTANT = 2**-8, 2**4


class Gate(StandIn):
    """A fused gelu or SiLU: the library's `function`, called with the graph's own constants."""

    name = "gate"

    function: str
    constants: tuple[float, ...]

    def lower(self, target: Target, input: Value) -> Value:
        return call(self.function, input, *self.constants)


def _constant(flow: Dataflow, name: str) -> float | None:
    number = flow.scalar(name)
    return number if number and _LEAST_CONSTANT <= number <= _GREATEST_CONSTANT else None


def _polynomial(flow: Dataflow, name: str, x: str, depth: int = _DEEPEST) -> Polynomial | None:
    if name == x:
        return Polynomial([0, 1])
    if constant := _constant(flow, name):
        return Polynomial([constant])
    if not depth or not (node := flow.maker(name, "add", "mul", "div", "pow")):
        return None
    a, b = (_polynomial(flow, each, x, depth - 1) for each in node.operand_names)
    if a is None or b is None:
        return None
    number = _constant(flow, operand(node, "b"))
    match node.operator.name:
        case "add":
            return a + b
        case "mul":
            return a * b
        case "div" if number:
            return a / number
        case "pow" if number in (2, 3) and a.degree() == 1:
            return a ** int(number)
    return None


def _scaled_on(flow: Dataflow, name: str) -> tuple[str, float]:
    """Follow an operand through a scaling by a constant, if that is its only use.

    Return the operand reached and the factor.
    """
    node = flow.sole_reader(name, "mul", "div")
    number = node and _constant(flow, other_operand(node, name))
    if node and number and node.operator.name == "mul":
        return node.outputs[0], number
    if node and number and operand(node, "a") == name:
        return node.outputs[0], 1 / number
    return name, 1


def _gate(kind: str, argument: Polynomial, factor: float) -> Gate | None:
    """Return the gate for a curve of this kind and argument, or None if the library has none.

    1 + erf(u) is twice the normal distribution at u sqrt(2), and 1 + tanh(u) is 2 sigmoid(2u).
    """
    offset, slope, square, bend, *higher = *map(float, argument.coef), 0.0, 0.0, 0.0
    if offset or square or any(higher) or not slope or (bend and kind == "erf"):
        return None
    if kind == "erf":
        return Gate(function="normal_gate", constants=(2 * factor, slope * math.sqrt(2)))
    times = 2 if kind == "tanh" else 1
    return Gate(function="logistic_gate", constants=(times * factor, times * slope, times * bend))


def around_curve(flow: Dataflow, curve: Node) -> Iterator[Node]:
    """Yield the gates that could replace an erf, sigmoid or tanh and the operators around it."""
    kind, (level,) = curve.operator.name, curve.outputs
    if kind != "sigmoid":
        raised = flow.sole_reader(level, "add")
        if not raised or flow.scalar(other_operand(raised, level)) != 1:
            return
        (level,) = raised.outputs
    level, before = _scaled_on(flow, level)
    if not (product := flow.sole_reader(level, "mul")):
        return
    result, after = _scaled_on(flow, product.outputs[0])
    multiple = other_operand(product, level)
    scaling = flow.maker(multiple, "mul", "div")
    for x in multiple, *(scaling.operand_names if scaling else ()):
        line, argument = (
            _polynomial(flow, name, x, 1 if name == multiple else _DEEPEST)
            for name in (multiple, operand(curve, "input"))
        )
        if line is None or argument is None or line.degree() != 1 or not flow.are_alike(x, result):
            continue
        if gate := _gate(kind, argument, before * line.coef[1] * after):
            yield Node(gate, {"input": x}, (result,))
