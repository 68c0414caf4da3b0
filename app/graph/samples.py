"""Made-up inputs, for timing a graph."""

import numpy as np

from webnn_server.app.graph.model import Graph
from webnn_server.app.graph.overrides import overridden
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.sizes import Sizes, is_fixed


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
