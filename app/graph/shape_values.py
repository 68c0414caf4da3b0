"""Arithmetic on shapes: the values of the small operands that decide other operands' sizes.

They come from `shape`, from constants, and with extensions from values that a call reads. An
element is a number or a `Size`, in an array of objects.
"""

import math
import operator
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from webnn_server.app.errors import shown
from webnn_server.app.graph.model import Node, as_list
from webnn_server.app.graph.node_reference import evaluate_node
from webnn_server.app.graph.tensors import Tensor
from webnn_server.ops import activation, binary, indexing, logical, movement, proposed, unary
from webnn_server.ops.boxes import RoiAlign
from webnn_server.ops.errors import ArgumentError
from webnn_server.ops.linear_attention import LinearAttention
from webnn_server.ops.operator import EXTENSION_HINT
from webnn_server.ops.recurrent import Cell
from webnn_server.ops.reduction import ReduceProduct, ReduceSum
from webnn_server.ops.sizes import (
    UnknownSizeError,
    apply,
    bounds,
    depends_on_data,
    has_value,
    is_fixed,
    larger,
    same,
    smaller,
)
from webnn_server.ops.sliding import Sliding
from webnn_server.ops.tensor import MAX_RANK, MAX_TENSOR_COUNT, Array, DataType, Descriptor

MAX_ELEMENTS = MAX_TENSOR_COUNT
MAX_ELEMENTS_IN_ALL = 1 << 20  # each is a Python object
# Each element that varies is an expression, which every call with new sizes evaluates. Those of
# long results, and those that only the reference can work out, share one allowance.
_LONGEST_LIST, MAX_COSTLY_ELEMENTS = 2 * MAX_RANK, 4096
ELEMENTWISE = (
    *(unary.Unary, unary.Cast, binary.Binary, logical.Predicate, logical.Where),
    *(activation.Clamp, activation.Prelu),
)
# These only pick among the elements of their first operand, or add or multiply them.
STRUCTURAL = (movement.Movement, indexing.Gathering, unary.Identity)
# Their options and steps make any amount of work of small operands, and no limit sees the host's.
LAYERS = (Sliding, Cell, LinearAttention, RoiAlign)
_TOTALS = (ReduceSum, ReduceProduct)
_READING_HINT = f". A size from the data is an extension; {EXTENSION_HINT}"


def is_small(operand: Descriptor) -> bool:
    """Return whether the host may compute with an operand of this size.

    An empty operand's other axes count too, since NumPy may make indices for them.
    """
    return is_fixed(*operand.shape) and math.prod(n or 1 for n in operand.shape) <= MAX_ELEMENTS


def _compared(relation: Callable[[int, int], bool]) -> Callable[[int, int], int | None]:
    def compare(a: int, b: int) -> int | None:
        if has_value(a - b):
            return int(relation(a, b))
        low, high = bounds(a - b)
        outcomes = {relation(gap, 0) for gap in (low, high, min(max(0, low), high))}  # type: ignore[arg-type]
        return int(outcomes.pop()) if len(outcomes) == 1 else None

    return compare


def _is_natural(size: int) -> bool:
    return size >= 0 if has_value(size) else bounds(size)[0] >= 0


def _divides(a: int, b: int) -> bool:
    return _is_natural(a) and _is_natural(b) and b != 0


def _chosen(test: int, yes: int, no: int) -> int | None:
    if same(yes, no):
        return yes
    return (yes if test else no) if has_value(test) else None


# What keeps an integer expression transparent. None leaves the element to the reference.
_INTEGER_RULES: dict[str, Callable[..., int | None]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "cast": lambda x: x,
    "abs": lambda x: x if _is_natural(x) else None,
    "div": lambda a, b: a // b if _divides(a, b) else None,
    "modulusTruncate": lambda a, b: a % b if _divides(a, b) else None,
    "modulusFloor": lambda a, b: a % b if _is_natural(b - 1) else None,
    "min": lambda a, b: min(a, b) if has_value(a, b) else smaller(a, b),
    "max": lambda a, b: max(a, b) if has_value(a, b) else larger(a, b),
    "where": _chosen,
    "equal": _compared(operator.eq),
    "notEqual": _compared(operator.ne),
    "lesser": _compared(operator.lt),
    "lesserOrEqual": _compared(operator.le),
    "greater": _compared(operator.gt),
    "greaterOrEqual": _compared(operator.ge),
}


def _wrapped(size: int, data_type: DataType) -> int:
    """Wrap a size around as its integer type does on overflow.

    While sizes have no values, one that may fit the type is assumed to.
    """
    low, high = (int(end) for end in data_type.bounds)
    if has_value(size):
        fits = low <= size <= high
    else:
        least, most = bounds(size)
        fits = low <= least <= most <= high or (
            data_type.bits >= 32 and most > low and least < high
        )
    return size if fits else (size - low) % (high - low + 1) + low


def _objects(array: Array) -> Array:
    return np.asarray(array).astype(object)


@dataclass(frozen=True, eq=False)
class _ByReference:
    """Computes a node with the NumPy reference, where `_INTEGER_RULES` has no entry."""

    node: Node
    descriptors: Mapping[str, Descriptor]

    def results(self, values: Mapping[str, Any]) -> list[Array]:
        def tensor(name: str) -> Tensor:
            data_type = self.descriptors[name].data_type
            wide = np.asarray(values[name], float if data_type.is_float else object)
            if not data_type.is_float:  # sizes that no guard has held yet may not fit
                wide = np.asarray(wide % 2**64, np.uint64)
            return Tensor(data_type, wide.astype(data_type.numpy))

        return [_objects(x.array) for x in evaluate_node(self.node, tensor, self.descriptors)]

    def __call__(self, *elements: Any) -> Any:
        return self.results(dict(zip(self.node.operand_names, elements, strict=True)))[0].item()


def _unforeseen(*arguments: Any) -> int:
    raise UnknownSizeError("this size exists only while a graph is checked for all sizes")


class AwaitedError(Exception):
    """A size depends on a value that the call has not read back yet."""


class ShapeValues:
    """Evaluates arithmetic on shapes on demand, so a model's weights are never read.

    `read` is offered each operand with its producer, and returns the elements of one that a call
    reads back.
    """

    def __init__(
        self,
        descriptors: Mapping[str, Descriptor],
        constants: Mapping[str, Tensor],
        read: Callable[[str, Node | None], Array | None] | None = None,
    ):
        self._descriptors, self._constants, self._read = descriptors, constants, read
        self._producers: dict[str, Node] = {}
        self._values: dict[str, Array] = {}
        self._unknown: set[str] = set()
        self._elements = self._costly_elements = 0

    def add(self, node: Node) -> None:
        self._producers.update(dict.fromkeys(node.outputs, node.static))

    @property
    def constants_read(self) -> frozenset[str]:
        return frozenset(name for name in self._values if name in self._constants)

    @property
    def evaluated(self) -> Container[str]:
        return self._values.keys()

    def of(self, name: str, argument: str) -> Array:
        """Return an operand's elements, which must come from arithmetic on shapes.

        Otherwise raise `ArgumentError` for `argument`.
        """
        self.is_known(name, argument)
        return self._values[name]

    def is_known(self, name: str, argument: str) -> bool:
        """Try to evaluate an operand, and return whether that succeeded.

        Either way, `read` has then been offered every operand that it depends on.
        """
        pending = [name]
        while pending:
            if (wanted := pending[-1]) in self._values or wanted in self._unknown:
                pending.pop()
                continue
            try:
                missing = self._work_out(wanted, argument)
            except AwaitedError:
                self._unknown.add(wanted)
                continue
            if missing and self._unknown.issuperset(missing):
                self._unknown.add(wanted)
            pending += missing
        return name in self._values

    def forget_unknown(self) -> None:
        """Allow another try at the operands that failed, once more values have been read."""
        self._unknown.clear()

    def steps_to(self, name: str) -> dict[str, Array]:
        """Return the elements of an evaluated operand and of all that it was computed from."""
        steps, pending = {}, [name]
        while pending:
            if (step := pending.pop()) in self._values and step not in steps:
                steps[step] = self._values[step]
                pending += self._producers[step].operand_names if step in self._producers else []
        return steps

    def _work_out(self, name: str, argument: str) -> list[str]:
        """Evaluate one operand, or else return the operands that must be evaluated first."""
        described, node = self._descriptors[name], self._producers.get(name)
        if node is None and name not in self._constants and not self._read:
            raise ArgumentError(
                f"{argument} depends on the data of the input {shown(name)}; it may come only "
                f"from shapes and constants{_READING_HINT}",
                argument,
            )
        if not is_small(described):
            raise ArgumentError(
                f"{argument} depends on {shown(name)}, which is {described}; arithmetic on shapes "
                f"takes operands of a fixed size, with at most {MAX_ELEMENTS} elements"
                + _READING_HINT
                * (not self._read),
                argument,
            )
        if self._elements + described.size > MAX_ELEMENTS_IN_ALL:
            raise ArgumentError(
                f"{argument} depends on {shown(name)}, which is too much arithmetic on shapes: "
                f"its operands may have {MAX_ELEMENTS_IN_ALL} elements in all",
                argument,
            )
        if name in self._constants:
            self._values[name] = _objects(self._constants[name].array)
        elif self._read and (elements := self._read(name, node)) is not None:
            self._values[name] = elements
        elif node is None:
            raise AssertionError("an input is always read")
        elif isinstance(node.operator, proposed.ShapeOf):
            self._values[name] = np.array(self._descriptors[node.operand_names[0]].shape, object)
        elif isinstance(node.operator, LAYERS):
            raise ArgumentError(
                f"{argument} depends on {shown(name)}, and {node.operator.name} is not arithmetic "
                f"on shapes{_READING_HINT}",
                argument,
            )
        elif missing := [each for each in node.operand_names if each not in self._values]:
            return missing
        else:
            results = (np.asarray(result, object) for result in self._results(node, argument))
            self._values.update(zip(node.outputs, results, strict=False))
        self._elements += described.size
        return []

    def _charge(self, count: int, node: Node, argument: str) -> None:
        if self._costly_elements + count > MAX_COSTLY_ELEMENTS:
            raise ArgumentError(
                f"{argument} depends on {shown(node.outputs[0])}, which is too much arithmetic on "
                f"shapes: floats and lists of over {_LONGEST_LIST} may have {MAX_COSTLY_ELEMENTS} "
                "elements in all that vary with the sizes",
                argument,
            )
        self._costly_elements += count

    def _charge_if_long(self, node: Node, argument: str) -> None:
        count = sum(self._descriptors[name].size for name in node.outputs)
        self._charge(count if count > _LONGEST_LIST else 0, node, argument)

    def _results(self, node: Node, argument: str) -> list[Any]:
        kind, described = node.operator, self._descriptors[node.outputs[0]]
        own = {name: self._descriptors[name] for name in (*node.operand_names, *node.outputs)}
        reference = _ByReference(node, own)
        given = {name: self._values[name] for name in node.operand_names}
        fields = [x for _, field in kind for x in (field if isinstance(field, tuple) else [field])]
        open_ones = {name for name, array in given.items() if not is_fixed(*array.flat)}
        if open_ones and isinstance(kind, ELEMENTWISE):
            self._charge_if_long(node, argument)
            return [self._elementwise(node, reference, argument)]
        if open_ones and is_fixed(*fields) and node.operands.get("indices") not in open_ones:
            is_total = isinstance(kind, _TOTALS) and not described.data_type.is_float
            if is_total:
                self._charge_if_long(node, argument)
            if is_total or isinstance(kind, STRUCTURAL):
                arguments = node.arguments(given.__getitem__)
                results = as_list(kind.reference(**arguments))
                wrap = np.frompyfunc(lambda x: _wrapped(x, described.data_type), 1, 1)
                return [wrap(results[0])] if is_total else results
        sizes = [x for name in open_ones for x in given[name].flat] + fields
        if has_value(*sizes):
            pin = np.frompyfunc(lambda x: x if is_fixed(x) else x.pinned(), 1, 1)
            return reference.results({name: pin(array) for name, array in given.items()})
        self._charge_if_long(node, argument)
        any_size = max((size for size in sizes if not is_fixed(size)), key=depends_on_data)
        return [
            np.array(
                [apply(_unforeseen, any_size, name, at) for at in range(math.prod(shape))], object
            ).reshape(shape)
            for name, shape in ((name, own[name].shape) for name in node.outputs)
        ]

    def _elementwise(self, node: Node, reference: _ByReference, argument: str) -> Any:
        described = self._descriptors[node.outputs[0]]
        data_type = described.data_type
        is_integer = not any(d.data_type.is_float for d in reference.descriptors.values())
        rule = _INTEGER_RULES.get(node.operator.name) if is_integer else None
        limits = (-math.inf, math.inf) if data_type.is_float else data_type.bounds

        def element(*operands: Any) -> Any:
            result = rule(*operands) if rule and data_type is not DataType.BOOL else None
            if result is None:
                self._charge(int(described.size <= _LONGEST_LIST), node, argument)  # or paid for
                return apply(reference, *operands, limits=limits)
            return _wrapped(result, data_type)

        arrays = [self._values[name] for name in node.operand_names]
        with np.errstate(all="ignore"):  # or NumPy reports the flags that the reference left set
            return np.frompyfunc(element, len(arrays), 1)(*arrays)
