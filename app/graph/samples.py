"""Made-up inputs, for timing a graph."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.overrides import overridden
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.sizes import Sizes, is_fixed, same


def sample_feeds(graph: Graph, sizes: Sizes, seed: int = 0) -> dict[str, Tensor]:
    """Make up inputs for a graph: floats from 0 to 1, and integers of 1.

    A 1 is valid both as an index and in a mask. Where an input's values decide a size or a branch,
    `sizes` may give them.
    """
    random, feeds = np.random.default_rng(seed), {}
    for name, described in overridden(graph, sizes).inputs.items():
        data_type = described.data_type
        shape = [n if is_fixed(n) else sizes[repr(n)] for n in described.shape]
        values = random.random(shape) if data_type.is_float else np.ones(shape)
        array = np.array(values, data_type.numpy)
        for at, element in enumerate(graph.readings.get(name, ())):
            array.flat[at] = sizes.get(element, array.flat[at])
        feeds[name] = Tensor(data_type, array)
    return feeds


def _sizes_fixed_by_outputs(graph: Graph) -> dict[str, int]:
    """Find the dimensions of a state, such as a cache, that the matching output has as numbers."""
    found: dict[str, int] = {}
    for given, result in product([x.shape for x in graph.inputs.values()], graph.outputs.values()):
        pairs = list(zip(given, result.shape, strict=False))
        fixed = [same(a, b) for a, b in pairs if is_fixed(a)]
        if len(given) == result.rank and fixed and all(fixed):
            found |= {repr(a): b for a, b in pairs if is_fixed(b) and not is_fixed(a)}
    return found


def plausible_sizes(graph: Graph) -> Iterator[Sizes]:
    """Guess sizes that the graph may accept: a batch of 1, with short, long or single rows.

    Beside inputs of rank 2, such as tokens, one of higher rank is first taken for an empty cache.
    """
    shapes = [descriptor.shape for descriptor in graph.inputs.values()]
    batches = dict.fromkeys((repr(shape[0]) for shape in shapes if len(shape) > 1), 1)
    of_rows = {repr(shape[1]) for shape in shapes if len(shape) == 2} & set(graph.dimensions)
    empty = {name: 0 for name in graph.dimensions if of_rows and name not in of_rows}
    known = _sizes_fixed_by_outputs(graph)
    for length in 16, 224, 1:
        for guess in [empty | known, {}] if empty.keys() - batches.keys() else [{}]:
            yield {name: (guess | batches).get(name, length) for name in graph.dimensions}
