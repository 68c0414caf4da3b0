"""What a call may override: an optional input's default, and a dimension whose name is a hint.

A call's sizes say what it overrides, so each combination gets plans of its own. A call that
overrides nothing runs as if the defaults were constants and the hints were rules.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.graph.model import Graph, axis_name, given_name
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.sizes import Sizes, Sizing, is_fixed
from webnn_server.ops.tensor import Descriptor


def with_overrides_allowed(
    graph: Graph, defaults: dict[str, Tensor], hints: Iterable[str]
) -> Graph:
    """Give some of a checked graph's inputs a default, and declare some of its names hints."""
    optional = {name: graph.inputs[name] for name in defaults}
    for name, wanted in optional.items():
        if not wanted.admits_shape(defaults[name].descriptor.shape):
            message = f"the default of {shown(name)} is {defaults[name].descriptor}, not {wanted}"
            raise InvalidError(message, ("optionalInputs", name))
    graph = replace(
        graph,
        inputs={name: x for name, x in graph.inputs.items() if name not in optional},
        constants={**graph.constants, **defaults},
        optional=optional,
        hints=frozenset(hints),
    )
    if unknown := graph.hints.difference(graph.dimensions):
        message = f"dimensionHints has {shown(min(unknown))}, which is no input's dimension"
        raise InvalidError(message, ("dimensionHints",))
    reserved = {*graph.hinted_axes, *map(given_name, optional)}
    if taken := reserved & {*graph.dimensions, *graph.read_names, *graph.optional_dimensions}:
        raise InvalidError(f"the name {shown(min(taken))} is needed for a call's own sizes")
    return graph


def inputs_among(graph: Graph, names: Collection[str]) -> dict[str, Descriptor]:
    """Return the inputs that every call needs, and the optional ones that `names` has."""
    return {**graph.inputs, **{name: x for name, x in graph.optional.items() if name in names}}


def overridden(graph: Graph, sizes: Sizes) -> Graph:
    """Return the graph with the inputs of one call. Its other shapes must be inferred again.

    An optional input becomes an input or a constant, and an overridden axis gets its own name.
    """
    if not graph.optional and graph.hinted_axes.keys().isdisjoint(sizes):
        return graph
    sizing = Sizing()

    def named(name: str, axis: int, size: int) -> int:
        is_own = (own := axis_name(name, axis)) in sizes and own in graph.hinted_axes
        return sizing.named(own if is_own else repr(size))

    given = {name for name in graph.optional if given_name(name) in sizes}
    inputs = {
        name: x.with_shape(
            tuple(n if is_fixed(n) else named(name, axis, n) for axis, n in enumerate(x.shape))
        )
        for name, x in inputs_among(graph, given).items()
    }
    defaults = {name: graph.constants[name].descriptor for name in graph.optional.keys() - given}
    return replace(
        graph,
        inputs=inputs,
        constants={name: x for name, x in graph.constants.items() if name not in given},
        descriptors={**graph.descriptors, **defaults},
        readings={name: x for name, x in graph.readings.items() if name not in defaults},
        optional={},
        hints=frozenset(),
    )


def unambiguous(graph: Graph, sizes: Sizes) -> Sizes:
    """Return a call's sizes without the names that stand for more than one size in it."""
    several = {graph.hinted_axes[name] for name in sizes if name in graph.hinted_axes}
    return {name: size for name, size in sizes.items() if name not in several} if several else sizes
