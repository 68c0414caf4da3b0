"""Lowers one operator to primitives."""

from collections.abc import Mapping

from webnn_server.app.graph.model import Node, as_list
from webnn_server.ops.ir.arithmetic import cast, widen
from webnn_server.ops.ir.nodes import Literal, Value
from webnn_server.ops.tensor import Descriptor
from webnn_server.shaders.target import Target


def lower_node(
    node: Node, descriptors: Mapping[str, Descriptor], target: Target, values: Mapping[str, Value]
) -> list[Value]:
    """Return the node's outputs, followed by the size that the data decides, if it has one."""
    described = [descriptors[name] for name in node.outputs]
    is_counted = described[0].counted_axis is not None
    if not is_counted and not any(descriptor.size for descriptor in described):
        return [Literal(descriptor.data_type, descriptor.shape, 0) for descriptor in described]
    operator = node.operator
    arguments = node.arguments(
        lambda name: widen(values[name]) if operator.widens else values[name]
    )
    results = as_list(operator.lower(target, **arguments))
    # Rounding every result to its own type makes the bits independent of what gets fused.
    outputs = [cast(x, d.data_type) for x, d in zip(results, described, strict=False)]
    return outputs + results[-1:] if is_counted else outputs
