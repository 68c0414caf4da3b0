"""Converts a `Loop` that reduces one stretch of rows in each iteration, as `EmbeddingBag` does.

Such iterations are independent, so all are computed at once. As a loop, each would wait for the
device to say where its rows are. A body with anything else in it is left to the general loop.
"""

import math
from collections import ChainMap
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import onnx
from onnx import helper

from webnn_server.app.importer.containers import Stacked, TensorSequence, chained, size_in
from webnn_server.app.importer.converters.indexing import positions
from webnn_server.app.importer.converters.loops import only_appends
from webnn_server.app.importer.draft import Draft
from webnn_server.app.importer.standard import NodeValues
from webnn_server.app.importer.values import (
    OnnxValue,
    UnsupportedError,
    emit,
    require,
    where,
)
from webnn_server.ops.sizes import larger, same, same_shape, smaller
from webnn_server.ops.tensor import DataType

_REDUCTIONS = {"ReduceSum": "add", "ReduceMean": "add", "ReduceMax": "max", "ReduceMin": "min"}
_NEUTRAL = {"add": 0, "max": -math.inf, "min": math.inf}
_ELEMENTWISE = {"Add", "Cast", "Div", "Equal", "Greater", "Less", "Mul", "Sub"}
# Both sides of an If are computed, so they may hold only what refuses no data.
_ON_A_SIDE = {"CastLike", "Constant", "Identity", "If", "Shape", "Slice"}
_ON_A_SIDE |= {*_ELEMENTWISE, *_REDUCTIONS}
_KNOWN = {"Gather", "Reshape", "SequenceInsert", "Unsqueeze", *_ON_A_SIDE}
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _Each:
    """A tensor of the body, for all iterations along a new first axis."""

    all: OnnxValue
    offset: int | None = None  # if it is the iteration's number plus this


@dataclass(frozen=True, eq=False)
class _Bags:
    """Each iteration's rows from `start` to `end`, of a source that has `length` rows."""

    start: _Each
    end: _Each
    length: int
    take: Callable[[OnnxValue], OnnxValue]  # from places in the source to the rows

    @cached_property
    def gathered(self) -> tuple[OnnxValue, OnnxValue, OnnxValue]:
        """The rows of all bags one after the other, each row's bag, and each bag's size."""
        start, end = (
            x.all.reshape(x.all.shape[0]).cast(DataType.INT64) for x in (self.start, self.end)
        )
        start, end = (
            emit("min", emit("max", where(x < 0, x + self.length, x), 0), self.length)
            for x in (start, end)
        )
        sizes = emit("max", end - start, 0)
        firsts = emit("cumulativeSum", sizes, 0, exclusive=True)
        total = size_in(emit("reduceSum", sizes))
        # A row's bag is the last one that starts at it or before.
        starting = emit(
            "scatterReduce",
            sizes.full(0, (total + 1,)),
            firsts.reshape(firsts.size, 1),
            sizes.full(1, sizes.shape),
        )
        bags = emit("cumulativeSum", starting, 0).narrow(0, 0, total) - 1
        places = positions(sizes, (total,), 0) + emit("gather", start - firsts, bags)
        return self.take(places), bags.reshape(total, 1), sizes


@dataclass(frozen=True)
class _Growing:
    """A sequence of the state, with what each iteration has appended."""

    appended: _Each | None = None


_Scope = MutableMapping[str, Any]
# Converts one node in the usual way, with these inputs.
ConvertNode = Callable[[onnx.NodeProto, NodeValues], OnnxValue]


def _as(kind: type[T], value: object) -> T:
    if not isinstance(value, kind):
        raise UnsupportedError("a value is of another kind")
    return value


def _aligned(value: _Each | OnnxValue, rank: int) -> OnnxValue:
    """Shape an operand so that it broadcasts as it would within one iteration."""
    if isinstance(value, OnnxValue):
        return value
    count, *shape = value.all.shape
    return value.all.reshape(count, *[1] * (rank - len(shape)), *shape)


def _shape(value: _Each | OnnxValue) -> tuple[int, ...]:
    return value.shape if isinstance(value, OnnxValue) else _as(_Each, value).all.shape[1:]


def _numbers(value: object) -> list[int] | None:
    return value.elements() if isinstance(value, OnnxValue) and value.array is not None else None


def _all_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    inner = (x for node in graph.node for each in node.attribute for x in _all_nodes(each.g))
    return [*graph.node, *inner]


class BagBody:
    """Evaluates a body for all iterations. It raises `UnsupportedError` where it cannot."""

    def __init__(
        self,
        draft: Draft,
        convert: ConvertNode,
        add_initializers: Callable[[onnx.GraphProto, _Scope], None],
    ) -> None:
        self.draft, self._convert, self._add_initializers = draft, convert, add_initializers
        self._open_sides = 0
        self._takers: dict[OnnxValue, Callable[[OnnxValue], OnnxValue]] = {}

    def outputs(self, graph: onnx.GraphProto, scope: _Scope) -> list[Any]:
        for node in graph.node:
            given = [scope.get(name) for name in node.input]
            require(all(given) and node.output, "it lacks an input or an output")
            if node.op_type == "If":
                results = self._both_sides(node, _as(_Each, next(iter(given), None)), scope)
            elif all(isinstance(x, OnnxValue) for x in given):
                results = [self._convert(node, given)]
            else:
                options = {x.name: helper.get_attribute_value(x) for x in node.attribute}
                results = [self._varying(node, options, given)]
            scope.update(zip(node.output, results, strict=False))
        return [scope.get(info.name) for info in graph.output]

    def _both_sides(self, node: onnx.NodeProto, condition: _Each, scope: _Scope) -> list[Any]:
        sides = {}
        for each in node.attribute:
            kinds = {inner.op_type for inner in _all_nodes(each.g)}
            require(kinds <= _ON_A_SIDE, "it has rules")
            self._add_initializers(each.g, own := ChainMap({}, scope))
            self._open_sides += 1
            sides[each.name] = self.outputs(each.g, own)
            self._open_sides -= 1
        require(same(math.prod(_shape(condition)), 1), "the condition is no scalar")
        pairs = zip(sides.get("then_branch", ()), sides.get("else_branch", ()), strict=False)
        return [self._chosen(condition, *pair) for pair in pairs]

    def _chosen(self, condition: _Each, a: Any, b: Any) -> Any:
        if isinstance(a, _Bags) and isinstance(b, _Bags):
            require(a.take is b.take, "the sides slice different tensors")
            start, end = (
                self._chosen(condition, a.start, b.start),
                self._chosen(condition, a.end, b.end),
            )
            return replace(a, start=start, end=end)
        require(same_shape(shape := _shape(a), _shape(b)), "the sides differ in shape")
        mask = condition.all.reshape(condition.all.shape[0], *[1] * len(shape))
        return _Each(where(mask, _aligned(a, len(shape)), _aligned(b, len(shape))))

    def _varying(self, node: onnx.NodeProto, options: dict[str, Any], given: list[Any]) -> Any:
        kind, axes = node.op_type, options.get("axes") or _numbers(given[-1])
        match cast(Any, (kind, *given)):
            case "Identity", x:
                return x
            case "SequenceInsert", _Growing(None), _Each() as x:
                return _Growing(x)
            case "CastLike", OnnxValue() as x, _Each() as model:
                return self._convert(node, [x, model.all.full(0, ())])
            case "Slice", OnnxValue() as x, start, end, *rest:
                plain = ([0], [1])[: len(rest)]
                require([*map(_numbers, rest)] == list(plain), "it slices another axis")
                return self._sliced(x, _as(_Each, start), end)
            case "Gather", OnnxValue() as table, _Each() as indices if not options.get("axis"):
                return _Each(self._convert(node, [table, indices.all]))
            case "Gather", OnnxValue() as table, _Bags() as bags if not options.get("axis"):
                return replace(bags, take=lambda at: self._convert(node, [table, bags.take(at)]))
            case "Unsqueeze" | "Reshape", _Each() as x, *_ if axes == [-1] or (kind, axes) == (
                "Unsqueeze",
                [0],
            ):
                require(x.all.rank == 1, "it reshapes more than a scalar")
                return replace(x, all=x.all.reshape(x.all.size, 1))
            case "Unsqueeze", _Bags() as bags, *rest if axes == [1]:
                return replace(bags, take=lambda at: self._convert(node, [bags.take(at), *rest]))
            case "Mul", _Bags() as a, _Bags() as b if (a.start, a.end) == (b.start, b.end):
                self.draft.rules.require_equal(b.length, a.length, "the number of weights")
                return replace(a, take=lambda at: self._product(a.take(at), b.take(at)))
            case _, _Bags() as bags, *_ if kind in _REDUCTIONS and axes == [0]:
                return self._reduced(kind, bags, bool(options.get("keepdims", 1)))
        require(kind in _ELEMENTWISE, "it is not element-wise")
        rank = max(len(_shape(x)) for x in given)
        result = self._convert(node, [_aligned(x, rank) for x in given])
        require(kind != "Div" or result.data_type.is_float, "it has a rule")
        step = _numbers(given[-1]) if kind == "Add" and isinstance(given[0], _Each) else None
        is_counting = step and len(step) == 1 and given[0].offset is not None
        return _Each(result, given[0].offset + step[0] if step and is_counting else None)

    @staticmethod
    def _product(a: OnnxValue, b: OnnxValue) -> OnnxValue:
        require(a.rank == b.rank, "the rows do not line up")
        return a * b

    def _sliced(self, x: OnnxValue, start: _Each, end: _Each | OnnxValue) -> _Each | _Bags:
        require(
            x.rank and all(same_shape(_shape(each), (1,)) for each in (start, end)),
            "it has more axes",
        )
        count, first = start.all.shape[0], start.offset
        end = end if isinstance(end, _Each) else _Each(end.expand((count, 1)))
        require(first is None or end.offset is not None, "its rows may grow with the count squared")
        if first is None or first < 0 or end.offset != first + 1:
            return _Bags(
                start, end, x.shape[0], self._takers.setdefault(x, lambda at: emit("gather", x, at))
            )
        require(not self._open_sides, "an iteration that takes the other side may have no offset")
        skipped = first * smaller(count, 1)  # no iteration needs no offset
        message = "there are only {value} offsets"
        self.draft.rules.require_size(x.shape[0], skipped + count, 2**62, message)
        return _Each(x.narrow(0, skipped, count).reshape(count, 1, *x.shape[1:]))

    def _reduced(self, kind: str, bags: _Bags, keeps_axis: bool) -> _Each:
        (rows, owners, sizes), reduction = bags.gathered, _REDUCTIONS[kind]
        require(rows.data_type.is_float, "it reduces integers")
        wide, shape = rows.cast(DataType.FLOAT32), (sizes.size, *rows.shape[1:])
        empty = wide.full(_NEUTRAL[reduction], shape)
        result = emit("scatterReduce", empty, owners, wide, reduction=reduction)
        if kind == "ReduceMean":
            result /= emit("max", sizes, 1).cast(DataType.FLOAT32).along(0, rows.rank)
        return _Each(result.cast(rows.data_type).reshape(sizes.size, *[1] * keeps_axis, *shape[1:]))


def _count(limit: OnnxValue, condition: OnnxValue | None, least: int) -> int:
    """Return the number of iterations, which is at least `least` if the condition holds."""
    count, test = size_in(limit), condition and condition.arguments_of("lesser")
    if test and _numbers(test["a"]) == [0] and same(size_in(test["b"]), count):
        return count
    return larger(count, least) * (size_in(condition.cast(DataType.INT64)) if condition else 1)


def _counter_limit(graph: onnx.GraphProto, place: int, scope: _Scope) -> OnnxValue:
    """Return `limit`, if the body goes on while `state[place] < limit`."""
    tests = {
        x.input[0]: x.input[1]
        for x in graph.node
        if x.op_type == "Less" and graph.output[0].name in x.output
    }
    return _as(OnnxValue, scope.get(tests.get(graph.output[1 + place].name, "")))


def convert_bags(
    body: BagBody, graph: onnx.GraphProto, inputs: NodeValues, outer: _Scope
) -> NodeValues:
    """Return a loop's outputs, or raise `UnsupportedError` if it is not of this kind.

    It may count by `M`, or by a state that starts at 0 and stays below a limit.
    """
    kinds = {node.domain + node.op_type for node in _all_nodes(graph)}
    require("Slice" in kinds and kinds & _REDUCTIONS.keys() and kinds <= _KNOWN, "it has no bags")
    require(2 <= len(inputs) == len(graph.input) <= len(graph.output) + 1, "it is invalid")
    draft, (most, condition, *initial) = body.draft, inputs
    counters = [at for at, x in enumerate(initial) if not isinstance(x, TensorSequence)]
    require(len(counters) == (most is None), "it has other state")
    count = _count(most or _counter_limit(graph, counters[0], outer), condition, len(counters))
    number = _Each(positions(draft.sizes(0), (count,), 0), offset=0)
    state = []
    for at, x in enumerate(initial):
        is_counter = x and x.dtype == np.int64 and not x.rank and _numbers(x) == [0]
        require(
            is_counter if at in counters else only_appends(graph, 2 + at, 1 + at), "other state"
        )
        state.append(number if at in counters else _Growing())
    require(not graph.input[0].type.tensor_type.shape.dim, "the iteration is no scalar")
    given = number, draft.constant(np.array(True)), *state
    scope = ChainMap(dict(zip((x.name for x in graph.input), given, strict=True)), outer)
    goes_on, *results = body.outputs(graph, scope)
    counts_up = (
        _as(_Each, results[counters[0]]).offset == 1 if counters else _numbers(goes_on) == [1]
    )
    require(counts_up, "it may end early")
    finals = [
        chained(x, Stacked(_as(_Each, _as(_Growing, result).appended).all))
        if isinstance(x, TensorSequence)
        else draft.sizes(count)
        for x, result in zip(initial, results, strict=False)
    ]
    return [*finals, *(_as(_Each, result).all for result in results[len(initial) :])]
