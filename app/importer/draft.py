"""The WebNN graph that grows as a model's nodes are converted."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from webnn_server.app.graph.check import CONDITIONAL, GraphBuilder
from webnn_server.app.graph.documents import OperatorDocument
from webnn_server.app.graph.model import Graph, Node
from webnn_server.app.graph.tensors import Tensor
from webnn_server.app.importer.dimensions import StrictSizing, names_in, require_fixed
from webnn_server.app.importer.element_types import (
    allow_float32,
    converted,
    fits_float32,
    from_bits,
)
from webnn_server.app.importer.rules import Rules
from webnn_server.app.importer.size_operands import SizeOperands
from webnn_server.app.importer.values import (
    SHARED_CONSTANT_SIZE,
    Emitter,
    OnnxValue,
    UnsupportedError,
    emit,
    is_carried,
    webnn_type,
)
from webnn_server.ops.errors import ArgumentError
from webnn_server.ops.operator import EXTENSION_TYPES
from webnn_server.ops.sizes import is_fixed
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape
from webnn_server.shaders.target import Target

# Arithmetic on sizes is followed through results of up to this many elements.
_MOST_SIZES = 64


def _needs_extensions(operand: Descriptor) -> bool:
    """Return whether an operand is one that WebNN lacks, or may be a large decoded weight.

    Only with extensions may such a weight pass a device's limit on a tensor.
    """
    is_large = is_fixed(*operand.shape) and operand.byte_length > Target().max_tensor_bytes
    return is_large or operand.data_type in EXTENSION_TYPES or operand.is_always_empty


class Draft(Emitter):
    """A graph under construction, which is checked as it grows.

    The operand names that it makes up avoid the `reserved` ones.
    """

    def __init__(self, reserved: Iterable[str], float64_as_float32: bool = False) -> None:
        self.float64_as_float32 = float64_as_float32
        self.sizing = StrictSizing()
        self._builder = GraphBuilder(extensions=True, sizing=self.sizing)
        self._size_operands = SizeOperands(self)
        self.rules = Rules(self)
        # The operands that no input's data reaches, with the open dimensions that decide each.
        self._deciders: dict[str, set[str]] = {}
        self._shared_calls: dict[str, list[OnnxValue]] = {}
        taken = set(reserved)
        self._names = (name for n in itertools.count() if (name := f"%{n}") not in taken)
        self._shared: dict[tuple[DataType, Shape, bytes], str] = {}
        self._is_sharing = False
        self.label = ""
        self.inputs: dict[str, OnnxValue] = {}  # as the caller gives them

    def input(self, name: str, dtype: np.dtype[Any], shape: Shape) -> OnnxValue:
        """Add an input. One of a carried type takes the carrier's, and is rounded as it enters."""
        data_type = DataType.INT16 if dtype == np.int16 else webnn_type(dtype)
        with self.sizing.checking():
            self._builder.add_input(name, Descriptor(data_type, shape))
        self._size_operands.note(value := OnnxValue(self, dtype, shape, name))
        self.inputs[name] = value
        if dtype == np.int16:
            return replace(emit("cast", value, "int32"), dtype=dtype)
        is_rounded = is_carried(dtype) and dtype != np.float64
        return converted(value.carrier(), dtype, saturate=False) if is_rounded else value

    def stand_in(self, dtype: np.dtype[Any], shape: Shape) -> OnnxValue:
        """Return a placeholder for a refused node's result, so that later nodes can be checked.

        A draft whose outputs need one cannot be finished.
        """
        name = next(self._names)
        self._builder.descriptors[name] = Descriptor(webnn_type(dtype), shape)
        return OnnxValue(self, dtype, shape, name)

    def constant(self, array: Array) -> OnnxValue:
        return OnnxValue(self, array.dtype, array.shape, array=array)

    def packed(self, data_type: DataType, shape: Shape, data: Array) -> OnnxValue:
        tensor = Tensor.from_bytes(Descriptor(data_type, shape), np.ascontiguousarray(data))
        key = data_type, shape, tensor.digest
        if key not in self._shared:
            self._shared[key] = next(self._names)
            self._builder.add_constant(self._shared[key], tensor)
            self._deciders[self._shared[key]] = set()
        return OnnxValue(self, np.dtype(data_type), shape, self._shared[key])

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """Remember the calls made within the block, so that an equal later call reuses them."""
        self._is_sharing = True
        try:
            yield
        finally:
            self._is_sharing = False

    def filled(self, element: Array, shape: Sequence[int]) -> OnnxValue:
        if is_fixed(*shape):
            return self.constant(np.broadcast_to(element, shape))
        return self.constant(np.asarray(element)).expand(shape)

    def sizes(self, sizes: int | Sequence[int] | Array) -> OnnxValue:
        array = np.array(sizes, object)
        if is_fixed(*array.flat):
            return self.constant(array.astype(np.int64))
        return OnnxValue(self, np.dtype(np.int64), array.shape, sizes=array)

    def deciders(self, value: OnnxValue) -> set[str]:
        """Return the open dimensions that, once fixed, would make this value a constant."""
        if value.sizes is not None:
            return names_in(value.sizes.flat)
        return self._deciders.get(value.operand or "", set())

    def operand(self, value: OnnxValue) -> str:
        if value.operand is None and value.sizes is not None:
            return self.operand(self._size_operands.array(value.sizes))
        if value.operand is None and (decoded := self._decoded(value)):
            return decoded
        if value.operand is None:
            assert value.array is not None
            data_type, name = value.data_type, next(self._names)
            with np.errstate(over="ignore"):
                array = value.array.astype(data_type.numpy, copy=False)
            value.operand = name
            if array.size <= SHARED_CONSTANT_SIZE:
                key = data_type, array.shape, array.tobytes()
                value.operand = self._shared.setdefault(key, name)
            if value.operand == name:
                self._builder.add_constant(name, Tensor(data_type, array))
                self._deciders[name] = set()
        return value.operand

    def _decoded(self, weight: OnnxValue) -> str | None:
        """Store a weight that is narrower than its carrier as bits, for its readers to decode."""
        is_narrow = is_carried(weight.dtype) and weight.dtype.itemsize <= 2
        if weight.array is None or not is_narrow or weight.size <= SHARED_CONSTANT_SIZE:
            return None
        stored = DataType.INT16 if weight.dtype.itemsize == 2 else DataType.UINT8
        data = np.ascontiguousarray(weight.array).view(np.uint8)
        bits = emit("cast", self.packed(stored, weight.shape, data), "int32")
        return from_bits(bits, weight.dtype).operand

    def call(self, operator: str, arguments: dict[str, Any], count: int) -> list[OnnxValue]:
        key = repr((operator, arguments, count))
        if key in self._shared_calls:
            return self._shared_calls[key]
        names = list(itertools.islice(self._names, count))
        arguments["options"]["label"] = self.label
        with self.sizing.checking():
            self._builder.add_operator(
                OperatorDocument(name=operator, arguments=arguments, outputs=names)
            )
            node = self._builder.nodes[-1]
            self._builder.count_all(names)
        deciders = self._deciders_of(node)
        if deciders is not None:
            self._deciders |= dict.fromkeys(names, deciders)
        results = [self._result(name) for name in names]
        if deciders or self._is_sharing:
            self._shared_calls[key] = results
        return results

    def _deciders_of(self, node: Node) -> set[str] | None:
        if node.operator.is_random:
            return None
        if node.operator.name == "shape":
            return names_in(self._builder.descriptors[node.operand_names[0]].shape)
        if all(name in self._deciders for name in node.operand_names):
            return set().union(*(self._deciders[name] for name in node.operand_names))
        return None

    def _result(self, name: str) -> OnnxValue:
        descriptor = self._builder.descriptors[name]
        value = OnnxValue(self, np.dtype(descriptor.data_type), descriptor.shape, name)
        if self._deciders.get(name) and is_fixed(value.size) and value.size <= _MOST_SIZES:
            with self.sizing.checking(), self._builder.readings.refused(), suppress(ArgumentError):
                value.sizes = self._builder.values.of(name, "")
        if value.sizes is not None and is_fixed(*value.sizes.flat):
            return self.constant(value.sizes.astype(value.dtype))
        self.note(value)
        return value

    def note(self, value: OnnxValue) -> None:
        """Record a value as a source of its dimensions, and of the sizes that it holds."""
        self._size_operands.note(value, None if value.data_type.is_float else value.sizes)

    def read(self, value: OnnxValue) -> Array:
        require_fixed(*value.shape)
        name, builder = self.operand(value), self._builder
        try:
            with self.sizing.checking():
                sizes = builder.values.of(name, "a size")
        except ArgumentError as error:
            raise UnsupportedError(str(error)) from None
        for step, elements in builder.values.steps_to(name).items():
            dtype = np.dtype(builder.descriptors[step].data_type)
            self.note(OnnxValue(self, dtype, elements.shape, step, sizes=elements))
        return sizes

    def with_operand(self, value: OnnxValue) -> OnnxValue:
        return value if value.sizes is None else replace(value, operand=self.operand(value))

    def on_one_side(self) -> AbstractContextManager[None]:
        """Return a context for converting one side of a branch, which only some calls take."""
        self.sizing.has_branches = True
        return self._size_operands.on_one_side()

    @contextmanager
    def in_loop(self) -> Iterator[Callable[[int], bool]]:
        """Return a context for a loop's operators. A loop that has not ended by then is dropped.

        It gives a test of whether a size is the same in every iteration.
        """
        self.sizing.has_branches, bodies = True, self._builder.bodies
        depth, shared_calls = len(bodies.open), dict(self._shared_calls)
        try:
            with self.rules.in_loop(), self._size_operands.in_loop() as is_invariant:
                yield is_invariant
        finally:
            self._shared_calls = shared_calls
            if len(bodies.open) > depth:
                bodies.leave()

    @property
    def operator_count(self) -> int:
        return len(self._builder.nodes)

    def simplified(self, value: OnnxValue) -> OnnxValue:
        """Replace a tensor of known sizes by the sizes alone.

        The model's own arithmetic for them is then often unused, and is dropped.
        """
        return (
            self.sizes(value.sizes)
            if value.sizes is not None and value.dtype == np.int64
            else value
        )

    def as_result(self, value: OnnxValue, others: Iterable[OnnxValue]) -> OnnxValue:
        """Return a value in a form that can be a graph output, adding `identity` if need be.

        Each output of a WebNN graph must be an operator's result, and no two may be the same one.
        """
        if value.dtype == np.float64 and not fits_float32(value):
            allow_float32(value, "giving it exactly")
        if value.dtype == np.int16:
            self._shared_calls.clear()
            return emit("cast", value, "int16")
        value = value.as_output or value
        builder = self._builder
        taken = {*builder.inputs, *builder.constants, *(other.operand for other in others)}
        if value.array is None and value.sizes is None and value.operand not in taken:
            return value
        self._shared_calls.clear()
        return replace(emit("identity", value), dtype=value.dtype)

    def as_passed_through(self, name: str) -> OnnxValue:
        """Return an input that is an output too."""
        if (value := self.inputs[name]).dtype == np.float64:
            allow_float32(value, "giving it exactly")
        return value

    def _final_names(
        self, outputs: Mapping[str, OnnxValue], named: Mapping[str, OnnxValue | None]
    ) -> dict[str, str]:
        """Map operand names to the model's tensor names.

        Where several tensors are one operand, it takes the name of the first.
        """
        names = {name: name for name in self._builder.inputs}
        names |= {self.operand(value): name for name, value in outputs.items()}
        for name, value in named.items():
            if name and value and value.operand and name not in outputs and name not in names:
                names.setdefault(value.operand, name)
        return names

    def finish(
        self,
        outputs: Mapping[str, OnnxValue],
        named: Mapping[str, OnnxValue | None],
        hints: Mapping[str, str],
    ) -> Graph:
        """Return the checked graph, with only what these outputs and the rules need.

        `hints` gives some of its dimensions other names.
        """
        builder, new_names = self._builder, self._final_names(outputs, named)

        def renamed(name: str) -> str:
            return new_names.get(name, name)

        needed, nodes = {self.operand(value) for value in outputs.values()}, []
        needed.update(builder.rule_outputs)
        for node in reversed(builder.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.operand_names, node.outputs)
                if body := builder.bodies.ended.get(node.outputs[0]):
                    needed.update(body.rules)
                operands = {
                    key: renamed(names) if isinstance(names, str) else tuple(map(renamed, names))
                    for key, names in node.operands.items()
                }
                nodes.append(Node(node.operator, operands, tuple(map(renamed, node.outputs))))
        descriptors = (builder.descriptors[name] for name in (*needed, *builder.inputs))
        reads_data = not needed.isdisjoint(builder.readings.elements)
        # Checked afresh, as a server will, to learn which constants decide its shapes.
        final = GraphBuilder(
            extensions=reads_data
            or not outputs.keys().isdisjoint(builder.inputs)
            or any(node.operator.is_extension for node in nodes)
            or any(map(_needs_extensions, descriptors))
        )
        final.sizing.has_branches = any(node.operator.name in CONDITIONAL for node in nodes)
        for name, descriptor in builder.inputs.items():
            shape = (
                n if is_fixed(n) else final.sizing.named(hints.get(repr(n), repr(n)))
                for n in descriptor.shape
            )
            final.add_input(name, replace(descriptor, shape=tuple(shape)))
        for name, tensor in builder.constants.items():
            if name in needed:
                final.add_constant(renamed(name), tensor)
        for node in reversed(nodes):
            final.add_operator(OperatorDocument(**json.loads(json.dumps(node.to_json()))))
        return final.finish(list(outputs))
