"""Tracks which of a model's inputs each tensor's values depend on, even past a refused node."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import onnx

from webnn_server.app.importer.values import OnnxValue
from webnn_server.ops.sizes import is_fixed

_READ_ONLY_SHAPES = {"Shape", "Size", "EyeLike"}
_MOST_TYPED = 16  # elements of an input that someone would give with --set


def names_read(node: onnx.NodeProto) -> Iterable[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (info.name for info in attribute.g.output)
        for inner in attribute.g.node:
            yield from names_read(inner)


class Origins:
    def __init__(self) -> None:
        self._inputs: dict[str, frozenset[str]] = {}
        self.settings: set[str] = set()  # the inputs that are a number or a few

    def of(self, names: Iterable[str]) -> frozenset[str]:
        return frozenset().union(*(self._inputs.get(name, ()) for name in names))

    def add_input(self, name: str, value: OnnxValue | None) -> None:
        self._inputs[name] = frozenset([name])
        if value and is_fixed(value.size) and value.size <= _MOST_TYPED:
            self.settings.add(name)

    def add_node(self, node: onnx.NodeProto, results: Iterable[OnnxValue | None]) -> None:
        read = self.of([] if node.op_type in _READ_ONLY_SHAPES else names_read(node))
        for name, value in zip(node.output, results, strict=False):
            if name and (value is None or value.array is None):
                self._inputs[name] = read

    def add_body(self, loop: onnx.NodeProto, inputs: Iterable[str]) -> None:
        self._inputs |= dict.fromkeys(inputs, self.of(names_read(loop)))

    @contextmanager
    def inside(self, arguments: Iterable[tuple[str, str]]) -> Iterator[None]:
        """Switch to the names of a function's body. `arguments` pairs inner and outer names."""
        outer = self._inputs
        self._inputs = {there: self.of([here]) for there, here in arguments}
        try:
            yield
        finally:
            self._inputs = outer
