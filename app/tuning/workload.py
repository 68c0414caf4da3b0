"""A graph that candidates are timed on, with the inputs and outputs that check their results."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from webnn_server.app.graph.inference import with_sizes
from webnn_server.app.graph.model import Graph, Node
from webnn_server.app.graph.samples import sample_feeds
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops.sizes import Sizes
from webnn_server.ops.tensor import Descriptor

HostTensors = Mapping[str, Tensor]


@dataclass(eq=False)
class Workload:
    name: str
    graph: Graph
    sizes: Sizes
    tolerance: float  # as a part of an output's largest value
    expected: HostTensors | None = None  # for `checked_feeds`

    @cached_property
    def checked_feeds(self) -> HostTensors:
        return sample_feeds(self.graph, self.sizes, seed=0)

    @cached_property
    def timed_feeds(self) -> HostTensors:
        """The inputs for timing.

        They differ from `checked_feeds`, or a kernel that wrote nothing would pass the check on
        what the last timed run left behind.
        """
        return sample_feeds(self.graph, self.sizes, seed=1)

    def wrong_outputs(self, outputs: HostTensors) -> list[str]:
        return [
            name
            for name, wanted in (self.expected or {}).items()
            if not _agrees(outputs[name], wanted, self.tolerance)
        ]

    @cached_property
    def operations(self) -> int | None:
        """The graph's floating-point operations, or None if the data decides what runs."""
        graph = with_sizes(self.graph, self.sizes)
        counts = (_operations(node.static, graph.descriptors) for _, node in graph.live_nodes())
        return None if graph.cut else sum(counts)


def _agrees(got: Tensor, wanted: Tensor, tolerance: float) -> bool:
    if got.descriptor != wanted.descriptor:
        return False
    ours, theirs = got.array.astype(np.float64), wanted.array.astype(np.float64)
    largest = np.max(np.abs(theirs), where=np.isfinite(theirs), initial=0)
    return np.allclose(ours, theirs, rtol=0, atol=tolerance * largest, equal_nan=True)


def _operations(node: Node, descriptors: Mapping[str, Descriptor]) -> int:
    """Count two operations for each term of a product, and otherwise one for each element read."""
    result, operands = descriptors[node.outputs[0]], [descriptors[x] for x in node.operand_names]
    if not result.size or not result.data_type.is_float:
        return 0
    match node.operator.name:
        case "matmul":
            return 2 * result.size * operands[0].shape[-1]
        case "gemm":
            return 2 * result.shape[1] * operands[0].size
        case "conv2d" | "convTranspose2d" as name:
            image = result if name == "conv2d" else operands[0]
            channels = image.shape[node.operator.input_layout.index("c")]  # type: ignore[attr-defined]
            return 2 * (image.size // max(channels, 1)) * operands[1].size
        case "dequantizeLinear" | "reshape" | "transpose" | "gather" | "slice" | "concat" | "cast":
            return 0
    return max((operand.size for operand in operands), default=0)
