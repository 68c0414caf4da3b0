"""Plans caches that grow in place: the output is the input's buffer, with new rows in its room.

Such a plan never writes a row that its input already has, so the input stays valid whatever happens
to the call. A `concat` appends by definition. Where the data decides which rows are new, as in
GroupQueryAttention, the plan assumes an append and adds a rule that refuses any other call.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from webnn_server.app.compiler.caches import PASSING, Cache, CacheGroups, has_whole_words
from webnn_server.app.compiler.patterns.dataflow import RESHAPES, Dataflow, StandIn, operand
from webnn_server.app.errors import InvalidError
from webnn_server.app.graph.model import Graph, Node, needed_for, unused_name
from webnn_server.ops.indexing import Gather
from webnn_server.ops.ir.arithmetic import cast, test
from webnn_server.ops.ir.nodes import Position, Value
from webnn_server.ops.ir.views import narrow, reshape, transpose
from webnn_server.ops.ir.writing import append, whole_buffer
from webnn_server.ops.movement import Concat, Pad, Transpose
from webnn_server.ops.rules import DataRule
from webnn_server.ops.shapes import replace_axis
from webnn_server.ops.sizes import Trace, same, same_shape
from webnn_server.ops.tensor import DataType, Descriptor, Shape
from webnn_server.shaders.target import Target

_BY_HEAD = (0, 2, 1, 3)
_TOKEN_AXIS = 2  # of [batch, head, token, size]


class Growth(NamedTuple):
    """A graph's nodes, rewritten so that its caches grow in place."""

    graph: Graph
    nodes: list[tuple[int, Node]]
    buffer_shapes: Mapping[str, Shape]  # of the inputs that have room
    appended: Mapping[str, str]  # for each output that stays in its input's buffer, the operand


class AppendRows(StandIn):
    """Writes new rows after those of one cache, or of two that are alike."""

    name = "appendRows"
    widens = False

    axis: int
    length: int  # of the results
    is_by_token: bool  # the rows come as [batch * token, head, size]

    def lower(self, target: Target, pasts: list[Value], rows: list[Value]) -> list[Value]:
        buffers, start = [whole_buffer(x) for x in pasts], pasts[0].shape[self.axis]
        if self.is_by_token:
            batch, heads, _, size = buffers[0].shape
            by_token = batch, rows[0].shape[0] // batch, heads, size
            rows = [transpose(reshape(x, by_token), _BY_HEAD) for x in rows]
        updated = append(buffers, rows, self.axis, start)
        return [narrow(x, self.axis, 0, self.length) for x in updated]


class RequireAppend(DataRule):
    """Refuses a call unless each sequence's tokens go right after its `cached` rows, in order."""

    cached: int
    tokens: int  # of all sequences together

    def lower(  # type: ignore[override]
        self, target: Target, first: Value, is_new: Value, rows: Value
    ) -> Value:
        added = self.tokens // rows.shape[0]
        is_new, rows = (
            narrow(reshape(x, rows.shape), 1, self.cached, added) for x in (is_new, rows)
        )
        is_in_order = test("equal", cast(rows, DataType.UINT32), Position(rows.shape))
        holds = test("and", test("equal", first, self.cached), test("and", is_new, is_in_order))
        return reshape(test("not", holds), (rows.size,))


class _Append(NamedTuple):
    """A node whose result is a cache followed by `rows`."""

    result: str
    cache: Cache
    rows: str
    deciders: tuple[str, ...] = ()  # the operands of `RequireAppend`, if the data decides


def _origin(flow: Dataflow, name: str) -> str:
    """Return the earliest operand that `name` is an unchanged copy of."""
    while node := flow.maker(name, *PASSING):
        (source,) = node.operand_names
        before, after = flow.descriptors[source], flow.descriptors[name]
        if before.data_type is not after.data_type or before.shape != after.shape:
            break
        name = source
    return name


def _before(flow: Dataflow, name: str, *kinds: str) -> str:
    """Return the operand from which a chain of these operators leads to `name`."""
    while node := flow.maker(name, *kinds):
        name = operand(node, "input")
    return name


def _match_concat(flow: Dataflow, result: str, cache: Cache) -> _Append | None:
    if (node := flow.maker(result, "concat")) and len(node.operand_names) == 2:
        assert isinstance(node.operator, Concat)
        past, rows = node.operand_names
        if node.operator.axis == cache.axis and _origin(flow, past) == cache.past:
            return _Append(result, cache, rows)
    return None


def _first_new_place(flow: Dataflow, is_old: str, batch: int, total: int) -> str | None:
    """Return `first`, of shape [batch, 1], if `is_old` is `range(total) - first < 0` in int32."""
    if not (
        (less := flow.maker(_before(flow, is_old, *RESHAPES), "lesser"))
        and flow.integer(operand(less, "b")) == 0
        and same_shape(flow.shape(less.outputs[0]), (batch, total))
        and (difference := flow.maker(operand(less, "a"), "sub"))
        and flow.descriptors[difference.outputs[0]].data_type is DataType.INT32
    ):
        return None
    places, first = operand(difference, "a"), operand(difference, "b")
    counted = _before(flow, places, *RESHAPES)
    widened = flow.maker(counted, "cast")
    counting = flow.maker(operand(widened, "input") if widened else counted, "range")
    is_match = (
        counting
        and [flow.integer(operand(counting, x)) for x in ("start", "delta")] == [0, 1]
        and same_shape(flow.shape(places), (1, total))
        and same_shape(flow.shape(first), (batch, 1))
    )
    return first if is_match else None


def _match_placed_tokens(flow: Dataflow, result: str, cache: Cache) -> _Append | None:
    """Match `where(is_old, pad(past), where(is_new, transpose(gather(tokens, rows)), 0))`."""
    if not (
        cache.axis == _TOKEN_AXIS
        and (outer := flow.maker(result, "where"))
        and (padding := flow.maker(operand(outer, "trueValue"), "pad"))
        and (inner := flow.maker(operand(outer, "falseValue"), "where"))
        and (by_head := flow.maker(operand(inner, "trueValue"), "transpose"))
        and (gather := flow.maker(operand(by_head, "input"), "gather"))
        and _origin(flow, operand(padding, "input")) == cache.past
    ):
        return None
    assert isinstance(padding.operator, Pad) and isinstance(gather.operator, Gather)
    assert isinstance(by_head.operator, Transpose)
    if len(shape := flow.shape(result)) != 4 or by_head.operator.permutation != _BY_HEAD:
        return None
    batch, _, total, _ = shape
    tokens, rows = operand(gather, "input"), operand(gather, "indices")
    conditions = operand(outer, "condition"), operand(inner, "condition")
    is_match = (
        gather.operator.axis == 0
        and flow.descriptors[rows].data_type is DataType.INT32
        and same_shape(padding.operator.beginning_padding, (0,) * 4)
        and flow.are_alike(padding.outputs[0], result)
        and same_shape(flow.shape(by_head.outputs[0]), shape)
        and same_shape(flow.shape(rows), (batch, total))
        and all(same_shape(flow.shape(x), (batch, 1, total, 1)) for x in conditions)
        and flow.shape(tokens)[0] == batch * (total - flow.shape(cache.past)[_TOKEN_AXIS])
    )
    first = _first_new_place(flow, conditions[0], batch, total) if is_match else None
    return _Append(result, cache, tokens, (first, conditions[1], rows)) if first else None


def _match(flow: Dataflow, cache: Cache, capacity: int) -> _Append | None:
    result, axis = _origin(flow, cache.present), cache.axis
    past, present = flow.descriptors[cache.past], flow.descriptors[result]
    is_longer = (
        past.rank == present.rank
        and replace_axis(past.shape, axis) == replace_axis(present.shape, axis)
        and not same(past.size, 0)
        and past.shape[axis] < present.shape[axis] <= capacity
    )
    if not (is_longer and has_whole_words(present, axis)):
        return None
    return _match_concat(flow, result, cache) or _match_placed_tokens(flow, result, cache)


def _joint_place(flow: Dataflow, a: _Append, b: _Append, shapes: Mapping[str, Shape]) -> int | None:
    """Return a place among the nodes at which one dispatch can do both appends, if there is one."""
    buffer = flow.descriptors[a.result].with_shape(shapes[a.cache.past])
    if not (
        (a.deciders, a.cache.axis) == (b.deciders, b.cache.axis)
        and buffer.data_type is flow.descriptors[b.result].data_type
        and same_shape(buffer.shape, shapes[b.cache.past])
        and flow.are_alike(a.result, b.result)
        and flow.are_alike(a.rows, b.rows)
        and buffer.byte_length <= flow.target.segment_bytes  # so that the bindings suffice
    ):
        return None
    first, second = flow.places[a.result], flow.places[b.result]
    if all(reader > second for reader in flow.readers[a.result]):
        return second
    return first if flow.places.get(b.rows, -1) < first else None


def _paired(
    flow: Dataflow, appends: list[_Append], shapes: Mapping[str, Shape]
) -> Iterator[tuple[int, list[_Append]]]:
    """Yield each append with its place, or two together, such as a layer's keys and values."""
    pending = appends[::-1]
    while pending:
        first = pending.pop()
        if pending and (place := _joint_place(flow, first, pending[-1], shapes)) is not None:
            yield place, [first, pending.pop()]
        else:
            yield flow.places[first.result], [first]


def _append_node(flow: Dataflow, appends: list[_Append]) -> Node:
    first, axis = appends[0], appends[0].cache.axis
    operator = AppendRows.model_construct(
        axis=axis, length=flow.shape(first.result)[axis], is_by_token=bool(first.deciders)
    )
    operands = {
        "pasts": tuple(x.cache.past for x in appends),
        "rows": tuple(x.rows for x in appends),
    }
    return Node(operator, operands, tuple(x.result for x in appends))


def _rule_nodes(flow: Dataflow, appends: list[_Append]) -> Iterator[tuple[int, Node, Descriptor]]:
    """Yield each distinct rule that the appends rest on, with its place and its result."""
    distinct = {(x.deciders, id(flow.shape(x.cache.past)[x.cache.axis])): x for x in appends}
    for each in distinct.values():
        if each.deciders:
            name = unused_name(f"{each.result} is not appended", flow.descriptors)
            rule = RequireAppend.model_construct(
                message="the new rows of a cache do not follow its old ones",
                min_value=0,
                max_value=0,
                tokens=flow.shape(each.rows)[0],
                cached=flow.shape(each.cache.past)[each.cache.axis],
            )
            operands = dict(zip(("first", "isNew", "rows"), each.deciders, strict=True))
            flags = Descriptor(DataType.UINT8, flow.shape(each.rows)[:1])
            yield flow.places[each.result], Node(rule, operands, (name,)), flags


def plan_growth(
    graph: Graph, nodes: list[tuple[int, Node]], groups: CacheGroups, trace: Trace, target: Target
) -> Growth:
    """Rewrite the nodes of a traced graph for the caches in `groups`, whose capacities are sizes.

    Every such cache is read from a buffer with room. Where its output is no append at these sizes,
    that output gets a buffer of its own, as usual.
    """
    if not groups:
        return Growth(graph, nodes, {}, {})
    flow = Dataflow(graph, target, dict(nodes))
    shapes: dict[str, Shape] = {}
    appends: dict[str, _Append] = {}
    for name, caches in groups.items():
        capacity = trace.named(name)
        for cache in (x for x in caches if x.past in graph.inputs):
            shape = graph.inputs[cache.past].shape
            if not shape[cache.axis] <= capacity:
                raise InvalidError(f"the {name} is less than that dimension")
            is_output = not graph.cut and cache.present in graph.outputs
            if is_output and (found := _match(flow, cache, capacity)):
                appends.setdefault(found.result, found)
                shape = flow.shape(found.result)  # equal but for the axis, and with fewer names
            shapes[cache.past] = replace_axis(shape, cache.axis, capacity)
    ordered = sorted(appends.values(), key=lambda x: flow.places[x.result])
    rewritten = dict(nodes)
    for place, together in _paired(flow, ordered, shapes):
        rewritten[place] = _append_node(flow, together)
        for left in {flow.places[x.result] for x in together} - {place}:
            del rewritten[left]
    rules = list(_rule_nodes(flow, ordered))
    flags = {node.outputs[0]: descriptor for _, node, descriptor in rules}
    graph = replace(graph, descriptors={**graph.descriptors, **flags}, rules=(*graph.rules, *flags))
    nodes = needed_for(graph, [*rewritten.items(), *((at, node) for at, node, _ in rules)])
    return Growth(graph, nodes, shapes, {x.cache.present: x.result for x in ordered})
