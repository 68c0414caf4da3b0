"""Finds the values that the host must read back since they decide sizes, and names them."""

from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager

import numpy as np

from webnn_server.app.errors import shown
from webnn_server.app.graph.model import Node
from webnn_server.app.graph.shape_values import ELEMENTWISE, LAYERS, STRUCTURAL, is_small
from webnn_server.ops.errors import ArgumentError
from webnn_server.ops.proposed import ShapeOf
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.sizes import MAX_DIMENSION, Sizing, bounds
from webnn_server.ops.tensor import MAX_RANK, Array, Descriptor

MAX_READ_VALUES = 1024
_MOST_COMPUTED_ON_HOST = 2 * MAX_RANK  # as many as pad a tensor


class Readings:
    """Chooses the operands to read while a graph is checked, so all calls cut it alike."""

    def __init__(self, sizing: Sizing, descriptors: MutableMapping[str, Descriptor]) -> None:
        self.elements: dict[str, tuple[str, ...]] = {}
        self.counts: dict[str, str] = {}
        self._sizing, self._descriptors = sizing, descriptors
        self._is_refused = False
        self._from_data: set[str] = set()
        self._counted_with: dict[str, list[str]] = {}

    @contextmanager
    def refused(self) -> Iterator[None]:
        self._is_refused = True
        try:
            yield
        finally:
            self._is_refused = False

    def add_input(self, name: str) -> None:
        self._from_data.add(name)

    def is_from_data(self, name: str) -> bool:
        return name in self._from_data

    def add(self, node: Node) -> None:
        counted = [x for x in node.outputs if self._descriptors[x].counted_axis is not None]
        self._counted_with.update(dict.fromkeys(counted, counted))
        reads_data = not isinstance(node.operator, ShapeOf)
        is_source = counted or node.operator.is_random
        if is_source or (reads_data and self._from_data.intersection(node.operand_names)):
            self._from_data.update(node.outputs)

    def new_names(self, wanted: list[str]) -> tuple[str, ...]:
        if len(self._sizing.read_names) + len(wanted) > MAX_READ_VALUES:
            raise ArgumentError(
                f"its sizes depend on {shown(wanted[-1])}, and a graph's sizes may depend on at "
                f"most {MAX_READ_VALUES} values of the data"
            )
        return tuple(map(self._sizing.unused_name, wanted))

    def with_new_sizes(
        self, name: str, described: Descriptor, axes: Sequence[int]
    ) -> tuple[Descriptor, dict[int, str]]:
        """Give an operand sizes that a call decides on these axes. Also return their names."""
        names = dict(zip(axes, self.new_names([f"{name[:64]}:{x}" for x in axes]), strict=True))
        shape = (
            self._sizing.read(names[axis], (0, MAX_DIMENSION)) if axis in names else size
            for axis, size in enumerate(described.shape)
        )
        return described.with_shape(tuple(shape)), names

    def count(self, name: str) -> None:
        """Give a counted operand its true size, for the operators that take it."""
        if self._descriptors[name].counted_axis is None:
            return
        group = self._counted_with[name]
        (count,) = self.new_names([f"count({group[0][:64]})"])
        for each in group:
            padded = self._descriptors[each]
            axis = padded.counted_axis or 0
            size = self._sizing.read(count, (0, min(bounds(padded.shape[axis])[1], MAX_DIMENSION)))
            self._descriptors[each] = padded.with_shape(replace_axis(padded.shape, axis, size))
            self.counts[each] = count

    def _is_computed_on_host(self, node: Node) -> bool:
        """Return whether the host can do this step of arithmetic on sizes, exactly and cheaply."""
        if isinstance(node.operator, ShapeOf):
            return True
        are_small = all(is_small(self._descriptors[name]) for name in node.operand_names)
        if node.operator.is_random or isinstance(node.operator, LAYERS) or not are_small:
            return False
        data = [self._descriptors[x] for x in node.operand_names if x in self._from_data]
        if not data:
            return True
        if any(
            x.size > _MOST_COMPUTED_ON_HOST for x in (*data, self._descriptors[node.outputs[0]])
        ):
            return False
        if isinstance(node.operator, STRUCTURAL):
            return node.operands.get("indices") not in self._from_data
        return isinstance(node.operator, ELEMENTWISE) and not any(
            x.data_type.is_float for x in data
        )

    def read(self, name: str, producer: Node | None) -> Array | None:
        """Return an operand's elements as named sizes, or None if the host can work them out."""
        if producer and self._is_computed_on_host(producer):
            return None
        if self._is_refused:
            raise ArgumentError(f"{shown(name)} is not arithmetic on shapes")
        described, stem = self._descriptors[name], name[:64]
        wanted = [stem] if described.size == 1 else [f"{stem}[{i}]" for i in range(described.size)]
        self.elements[name] = self.new_names(wanted)
        sizes = [self._sizing.read(x, described.data_type.bounds) for x in self.elements[name]]
        return np.array(sizes, object).reshape(described.shape)
