"""Finds a graph's caches: the inputs that an output may repeat, with more rows after them.

A caller can give caches in buffers that have room along their growing axis, by adding that
capacity to the sizes of a call. `appending` then plans to write the new rows alone.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from webnn_server.app.graph.model import Graph, Node
from webnn_server.ops.movement import Concat, Pad
from webnn_server.ops.sizes import current, is_fixed, same
from webnn_server.ops.tensor import Descriptor

# Operators that may turn out to change nothing, once a call's sizes are known.
PASSING = ("identity", "cast", "reshape", "branch")


class Cache(NamedTuple):
    """An input, the output that may extend it, and the axis along which it would."""

    past: str
    present: str
    axis: int
    length: int  # of the output along that axis, as an expression of the checked graph's sizes


# By the name of the size that gives their capacity. Caches of one named length share a capacity.
CacheGroups = Mapping[str, tuple[Cache, ...]]


def has_whole_words(descriptor: Descriptor, axis: int) -> bool:
    """Return whether the rows along an axis can be written and copied without their neighbours."""
    bits = descriptor.data_type.bits
    return bits >= 32 or (bits >= 8 and math.prod(descriptor.shape[axis + 1 :]) % 4 == 0)


def _origins(makers: Mapping[str, Node], name: str) -> Iterator[str]:
    """Yield the operands that `name` may be an unchanged copy of."""
    seen, pending = {name}, [name]
    while pending:
        name = pending.pop()
        if (node := makers.get(name)) and node.operator.name in PASSING:
            pending += [x for x in node.operand_names if x not in seen]
            seen.update(node.operand_names)
        else:
            yield name


def _extended(makers: Mapping[str, Node], node: Node) -> Iterator[tuple[str, int]]:
    """Yield the operand that a node may put first along an axis, with that axis."""
    if isinstance(node.operator, Concat) and len(node.operand_names) == 2:
        yield node.operand_names[0], node.operator.axis
    elif node.operator.name == "where":
        padding = makers.get(str(node.operands["trueValue"]))
        if padding and isinstance(padding.operator, Pad):
            amounts = padding.operator.ending_padding
            axes = [axis for axis, amount in enumerate(amounts) if not same(amount, 0)]
            if len(axes) == 1:
                yield padding.operand_names[0], axes[0]


def _candidates(graph: Graph) -> Iterator[Cache]:
    makers = {name: node.static for node in graph.nodes for name in node.outputs}
    for present in graph.outputs:
        for result in filter(makers.__contains__, _origins(makers, present)):
            shape = graph.descriptors[result].shape
            for first, axis in _extended(makers, makers[result]):
                for past in filter(graph.inputs.__contains__, _origins(makers, first)):
                    given = graph.inputs[past]
                    if given.rank == len(shape) and not is_fixed(given.shape[axis]):
                        yield Cache(past, present, axis, shape[axis])


def find_caches(graph: Graph) -> CacheGroups:
    """Return the caches of a checked graph. Only a plan can tell whether each really grows."""
    groups: dict[str, list[Cache]] = defaultdict(list)
    taken: set[str] = set()
    for cache in _candidates(graph) if graph.dimensions else ():
        capacity = f"capacity for {graph.inputs[cache.past].shape[cache.axis]!r}"
        names = graph.dimensions, graph.read_names, graph.override_names
        is_free = not any(capacity in each for each in names)
        if is_free and taken.isdisjoint((cache.past, cache.present)):
            groups[capacity].append(cache)
            taken.update((cache.past, cache.present))
    return {capacity: tuple(caches) for capacity, caches in groups.items()}


def growing_lengths(graph: Graph, groups: CacheGroups) -> list[int]:
    """Return the lengths of a traced graph's caches before and after a call, if they hold rows."""
    lengths: list[int] = []
    for past, present, axis, _ in chain.from_iterable(groups.values()):
        if past in graph.inputs and present in graph.outputs:
            before, after = graph.inputs[past].shape, graph.outputs[present].shape
            if len(before) == len(after) and current(before[axis]):
                lengths += before[axis], after[axis]
    return lengths
