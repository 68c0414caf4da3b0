"""Matches layer norms and root-mean-square norms, with the sum that feeds them."""

from collections.abc import Iterator

from webnn_server.app.compiler.patterns.dataflow import Dataflow, StandIn, operand, other_operand
from webnn_server.app.graph.model import Node
from webnn_server.ops.ir.nodes import Value
from webnn_server.ops.normalization import LayerNormalization, normalize
from webnn_server.ops.reduction import ReduceMean
from webnn_server.ops.sizes import same
from webnn_server.ops.tensor import Shape
from webnn_server.shaders.target import Target


class Norm(StandIn):
    """A fused norm, computed in float32.

    With `keeps_input`, a second output replaces the input for later readers.
    """

    name = "norm"

    axes: tuple[int, ...]
    epsilon: float
    is_centered: bool
    keeps_input: bool

    def lower(self, target: Target, input: Value, **parameters: Value) -> list[Value]:
        options = {"is_centered": self.is_centered, "keeps_input": self.keeps_input}
        return [*normalize(target, input, self.axes, self.epsilon, parameters, **options)]


def _mean_axes(flow: Dataflow, mean: Node | None) -> Shape | None:
    if mean and isinstance(mean.operator, ReduceMean) and mean.operator.keep_dimensions:
        axes, rank = mean.operator.axes, len(flow.shape(mean.outputs[0]))
        return tuple(range(rank) if axes is None else sorted(axes))
    return None


def _squared(flow: Dataflow, name: str) -> str | None:
    if node := flow.maker(name, "mul", "pow"):
        a, b = node.operand_names
        return a if (a == b if node.operator.name == "mul" else flow.scalar(b) == 2) else None
    return None


def _divided_by_root(flow: Dataflow, x: str, variance: str) -> str | None:
    inverse = None
    if power := flow.sole_reader(variance, "pow"):
        inverse = power if flow.scalar(operand(power, "b")) == -0.5 else None
    elif root := flow.sole_reader(variance, "sqrt"):
        inverse = flow.sole_reader(root.outputs[0], "div", "reciprocal")
        if inverse and inverse.operand_names == [x, root.outputs[0]]:
            return inverse.outputs[0]
        if inverse and inverse.operator.name == "div" and flow.scalar(operand(inverse, "a")) != 1:
            return None
    product = inverse and flow.sole_reader(inverse.outputs[0], "mul")
    if inverse and product and other_operand(product, inverse.outputs[0]) == x:
        return product.outputs[0]
    return None


def _varies_only_along(flow: Dataflow, parameter: str, result: str, axes: Shape) -> bool:
    own, whole = flow.shape(parameter), flow.shape(result)
    return len(own) <= len(whole) and all(
        same(size, 1) or (axis in axes and same(size, whole[axis]))
        for axis, size in enumerate(own, len(whole) - len(own))
    )


def _with_parameters(flow: Dataflow, result: str, axes: Shape) -> tuple[str, dict[str, str]]:
    """Follow a normalized operand through its scale and its bias."""
    parameters = {}
    for name, kind in ("scale", "mul"), ("bias", "add"):
        cast = flow.sole_reader(result, "cast")
        last = cast.outputs[0] if cast and flow.is_float(cast.outputs[0]) else result
        if node := flow.sole_reader(last, kind):
            parameter = other_operand(node, last)
            if parameter != last and _varies_only_along(flow, parameter, last, axes):
                result, parameters[name] = node.outputs[0], parameter
    return result, parameters


def _stand_in(
    flow: Dataflow, norm: Norm, operands: dict[str, str], result: str, first: int
) -> Node:
    """Return the node for a norm that first reads its input at node `first`.

    If that input is a sum which later operators read too, the norm also stores it.
    """
    x = operands["input"]
    readers, last = flow.readers[x], flow.places[result]
    if (
        flow.maker(x, "add")
        and x not in flow.outputs
        and min(readers) >= first
        and max(readers) > last
    ):
        return Node(norm.model_copy(update={"keeps_input": True}), operands, (result, x))
    return Node(norm, operands, (result,))


def around_mean_square(flow: Dataflow, mean: Node) -> Iterator[Node]:
    """Yield the norms that could replace a mean of squares and the operators around it."""
    axes, squares = _mean_axes(flow, mean), operand(mean, "input")
    x, variance, epsilon = _squared(flow, squares), mean.outputs[0], 0.0
    if total := flow.sole_reader(variance, "add"):
        if (addend := flow.scalar(other_operand(total, variance))) is None:
            return
        variance, epsilon = total.outputs[0], addend
    normal = x and axes and _divided_by_root(flow, x, variance)
    if not (x and axes and normal and flow.are_alike(x, squares) and flow.are_alike(x, normal)):
        return
    result, parameters = _with_parameters(flow, normal, axes)
    sources = [(x, squares, False)]
    if gaps := flow.maker(x, "sub"):
        source, center = gaps.operand_names
        average = flow.maker(center, "reduceMean")
        if average and average.operand_names == [source] and _mean_axes(flow, average) == axes:
            sources.insert(0, (source, center, True))
    for source, first, is_centered in sources:
        norm = Norm(axes=axes, epsilon=epsilon, is_centered=is_centered, keeps_input=False)
        yield _stand_in(flow, norm, {"input": source, **parameters}, result, flow.places[first])


def with_residual(flow: Dataflow, node: Node) -> Iterator[Node]:
    """Yield a `layerNormalization` as a fused norm, which can also store the sum that feeds it."""
    assert isinstance(node.operator, LayerNormalization)
    (result,), rank = node.outputs, len(flow.shape(node.outputs[0]))
    axes = node.operator.parameter_axes(rank)
    if axes and axes == tuple(range(rank - len(axes), rank)):  # its parameters then broadcast
        norm = Norm(axes=axes, epsilon=node.operator.epsilon, is_centered=True, keeps_input=False)
        operands = {name: operand(node, name) for name in node.operands}
        yield _stand_in(flow, norm, operands, result, flow.places[result])
