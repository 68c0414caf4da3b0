"""Made-up inputs, for timing a graph."""

from collections.abc import Iterator

import numpy as np

from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.sizes import Size, Sizes, foreseen, is_fixed


def sample_feeds(graph: Graph, sizes: Sizes, seed: int = 0) -> dict[str, Tensor]:
    """Make up inputs for a graph: floats from 0 to 1, and integers of 1.

    A 1 is valid both as an index and in a mask. Where an input's values decide a size or a branch,
    `sizes` may give them.
    """
    random, feeds = np.random.default_rng(seed), {}
    for name, described in graph.inputs.items():
        data_type = described.data_type
        shape = [n if is_fixed(n) else sizes[repr(n)] for n in described.shape]
        values = random.random(shape) if data_type.is_float else np.ones(shape)
        array = np.array(values, data_type.numpy)
        for at, element in enumerate(graph.readings.get(name, ())):
            array.flat[at] = sizes.get(element, array.flat[at])
        feeds[name] = Tensor(data_type, array)
    return feeds


def plausible_sizes(graph: Graph) -> Iterator[Sizes]:
    """Guess sizes that the graph may accept: a batch of 1, with short, long or single rows.

    Where checking the graph has tied a dimension to others, it gets the value that follows.
    """
    shapes = [descriptor.shape for descriptor in graph.inputs.values()]
    named = {repr(n): n for shape in shapes for n in shape if isinstance(n, Size)}
    batches = {repr(shape[0]) for shape in shapes if len(shape) > 1}
    for length in 16, 224, 1:
        free = {name: 1 if name in batches else length for name in named}
        tied = {name: foreseen(n.sizing.simplified(n), free) for name, n in named.items()}
        yield {name: free[name] if size is None else max(size, 0) for name, size in tied.items()}
