"""The tensors that converters work with, and the WebNN graph that grows as they do."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic.alias_generators import to_camel

from webnn_server.app.graph.check import GraphBuilder
from webnn_server.app.graph.documents import OperatorDocument
from webnn_server.app.graph.model import Graph, as_list
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import EXTENSION_TYPES
from webnn_server.ops.tensor import Array, DataType, Descriptor, Shape

# Equal constants up to this many elements become one operand.
SHARED_CONSTANT_SIZE = 2**16


class UnsupportedError(Exception):
    """A node has no WebNN form. The message says why."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def webnn_type(dtype: np.dtype[Any]) -> DataType:
    """WebNN holds truth values as uint8."""
    name = {"bool": "uint8", "object": "string"}.get(dtype.name, dtype.name)
    require(name in list(DataType), f"WebNN has no type {name}")
    return DataType(name)


@dataclass(eq=False)
class OnnxValue:
    """A tensor with its ONNX type. One that is known on import has its `array`."""

    draft: "Draft"
    dtype: np.dtype[Any]
    shape: Shape
    operand: str | None = None  # a constant has none until an operator uses it
    array: Array | None = None
    origin: tuple[str, dict[str, Any]] | None = (
        None  # the operator that gives it, and its arguments
    )

    @property
    def data_type(self) -> DataType:
        return webnn_type(self.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def arguments_of(self, operator: str) -> dict[str, Any] | None:
        """The arguments of the call that gives this value, if it is a call of `operator`."""
        return self.origin[1] if self.origin and self.origin[0] == operator else None

    def like(self, data: Any) -> "OnnxValue":
        """A constant of this type."""
        return self.draft.constant(np.asarray(data).astype(self.dtype))

    def full(self, number: float, shape: Sequence[int]) -> "OnnxValue":
        return self.draft.constant(np.broadcast_to(np.array(number, self.dtype), shape))

    def reshape(self, *sizes: int) -> "OnnxValue":
        """One size may be -1."""
        rest = math.prod(size for size in sizes if size != -1)
        shape = tuple(self.size // max(rest, 1) if size == -1 else size for size in sizes)
        if shape == self.shape:
            return self
        if self.array is not None and self.size <= SHARED_CONSTANT_SIZE:
            return self.draft.constant(self.array.reshape(shape))
        return emit("reshape", self, shape)

    def along(self, axis: int, rank: int) -> "OnnxValue":
        """A vector, shaped to broadcast along one axis."""
        return self.reshape(*(self.size if other == axis else 1 for other in range(rank)))

    def expand(self, shape: Sequence[int]) -> "OnnxValue":
        return self if tuple(shape) == self.shape else emit("expand", self, shape)

    def transpose(self, *order: int) -> "OnnxValue":
        is_same = order == tuple(range(self.rank))
        return self if is_same else emit("transpose", self, permutation=order)

    def narrow(self, axis: int, start: int, size: int, stride: int = 1) -> "OnnxValue":
        """Every `stride`-th of `size` elements along one axis."""
        if (start, size, stride) == (0, self.shape[axis], 1):
            return self
        starts, sizes, strides = [0] * self.rank, list(self.shape), [1] * self.rank
        starts[axis], sizes[axis], strides[axis] = start, size, stride
        return emit("slice", self, starts, sizes, strides=strides)

    def take(self, indices: Array, axis: int) -> "OnnxValue":
        return emit("gather", self, indices.astype(np.int32), axis=axis)

    def cast(self, data_type: DataType) -> "OnnxValue":
        return self if data_type == self.data_type else emit("cast", self, data_type.value)

    def __add__(self, other: Any) -> "OnnxValue":
        return emit("add", self, other)

    def __sub__(self, other: Any) -> "OnnxValue":
        return emit("sub", self, other)

    def __mul__(self, other: Any) -> "OnnxValue":
        return emit("mul", self, other)

    def __truediv__(self, other: Any) -> "OnnxValue":
        return emit("div", self, other)

    def __neg__(self) -> "OnnxValue":
        return emit("neg", self)

    def __lt__(self, other: Any) -> "OnnxValue":
        return emit("lesser", self, other)

    def __gt__(self, other: Any) -> "OnnxValue":
        return emit("greater", self, other)


def emit_many(name: str, count: int, *positional: Any, **options: Any) -> list[OnnxValue]:
    """Call a WebNN operator. A number in place of an operand takes the other operands' type."""
    kind = OPERATORS[name]
    given = dict(zip(kind.positional, positional, strict=True))
    given |= {to_camel(key): value for key, value in options.items() if value is not None}
    candidates = sorted(given, key=lambda key: key == "condition")
    model = next(x for key in candidates for x in as_list(given[key]) if isinstance(x, OnnxValue))
    draft = model.draft

    def spell(key: str, value: Any) -> Any:
        if key not in kind.operands:
            return np.asarray(value).tolist()
        if isinstance(value, list):
            return [draft.operand(item) for item in value]
        if isinstance(value, np.ndarray):
            value = draft.constant(value)
        return draft.operand(value if isinstance(value, OnnxValue) else model.like(value))

    spelled = {key: spell(key, value) for key, value in given.items()}
    arguments = {key: spelled.pop(key) for key in kind.positional}
    results = draft.call(name, arguments | {"options": spelled}, count)
    return [replace(result, origin=(name, given)) for result in results]


def emit(name: str, *positional: Any, **options: Any) -> OnnxValue:
    return emit_many(name, 1, *positional, **options)[0]


def where(condition: OnnxValue, chosen: OnnxValue | float, other: OnnxValue | float) -> OnnxValue:
    return emit("where", condition, chosen, other)


def concat(parts: Iterable[OnnxValue], axis: int) -> OnnxValue:
    first, *others = parts
    return emit("concat", [first, *others], axis) if others else first


class Draft:
    """A graph under construction. Its own names avoid the `reserved` ones."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._builder = GraphBuilder(extensions=True)
        taken = set(reserved)
        self._names = (name for n in itertools.count() if (name := f"%{n}") not in taken)
        self._shared: dict[tuple[DataType, Shape, bytes], str] = {}
        self.label = ""  # of the operators that are added next

    def input(self, name: str, dtype: np.dtype[Any], shape: Shape) -> OnnxValue:
        self._builder.add_input(name, Descriptor(webnn_type(dtype), shape))
        return OnnxValue(self, dtype, shape, name)

    def stand_in(self, dtype: np.dtype[Any], shape: Shape) -> OnnxValue:
        """An operand that nothing gives. A draft that has one can be checked but not finished."""
        name = next(self._names)
        self._builder.descriptors[name] = Descriptor(webnn_type(dtype), shape)
        return OnnxValue(self, dtype, shape, name)

    def constant(self, array: Array) -> OnnxValue:
        return OnnxValue(self, array.dtype, array.shape, array=array)

    def operand(self, value: OnnxValue) -> str:
        if value.operand is None:
            assert value.array is not None
            data_type, name = value.data_type, next(self._names)
            array = value.array.astype(data_type.numpy, copy=False)
            value.operand = name
            if array.size <= SHARED_CONSTANT_SIZE:
                key = data_type, array.shape, array.tobytes()
                value.operand = self._shared.setdefault(key, name)
            if value.operand == name:
                self._builder.add_constant(name, Tensor(data_type, array))
        return value.operand

    def call(self, operator: str, arguments: dict[str, Any], count: int) -> list[OnnxValue]:
        names = list(itertools.islice(self._names, count))
        arguments["options"]["label"] = self.label
        self._builder.add_operator(
            OperatorDocument(name=operator, arguments=arguments, outputs=names)
        )
        results = []
        for name in names:
            descriptor = self._builder.descriptors[name]
            results.append(OnnxValue(self, np.dtype(descriptor.data_type), descriptor.shape, name))
        return results

    def has_counted_size(self, value: OnnxValue) -> bool:
        descriptor = self._builder.descriptors.get(value.operand or "")
        return descriptor is not None and descriptor.counted_axis is not None

    def as_result(self, value: OnnxValue, others: Iterable[OnnxValue]) -> OnnxValue:
        """Each output of a WebNN graph is an operator's result, and no two are the same one."""
        taken = {*self._builder.inputs, *(other.operand for other in others)}
        is_own = value.array is None and value.operand not in taken
        return value if is_own else emit("identity", value)

    def finish(self, outputs: dict[str, OnnxValue]) -> Graph:
        """The graph with these results as its outputs, without whatever they do not need."""
        builder = self._builder
        new_names = {self.operand(value): name for name, value in outputs.items()}

        def renamed(name: str) -> str:
            return new_names.get(name, name)

        nodes = tuple(
            replace(
                node,
                outputs=tuple(map(renamed, node.outputs)),
                operands={
                    key: renamed(names) if isinstance(names, str) else tuple(map(renamed, names))
                    for key, names in node.operands.items()
                },
            )
            for _, node in builder.finish(list(new_names)).live_nodes()
        )
        used = {name for node in nodes for name in (*node.operand_names, *node.outputs)}
        descriptors = {
            renamed(name): descriptor
            for name, descriptor in builder.descriptors.items()
            if renamed(name) in used or name in builder.inputs
        }
        return Graph(
            inputs=builder.inputs,
            constants={name: tensor for name, tensor in builder.constants.items() if name in used},
            nodes=nodes,
            outputs={name: descriptors[name] for name in outputs},
            descriptors=descriptors,
            extensions=any(node.operator.is_extension for node in nodes)
            or any(d.data_type in EXTENSION_TYPES or not d.size for d in descriptors.values()),
        )
